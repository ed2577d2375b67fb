#include "avro/codec.h"
#include "avro/scalars.h"
#include "base/text.h"

enum {
    /* Unions inside unions could be tried in more ways than there is time for. */
    STEPS_PER_BYTE = 64,
    SPARE_STEPS = 100000,
    LONGEST_NAME_SHOWN = 60,
};

/* One step of a path. It has no name if it is an index, and neither if it is a map's key, which is data. */
struct step {
    struct slice name;
    size_t index;
    bool is_key;
};

struct failure {
    const char *problem; /* NULL if the value is of the wrong kind */
    const struct avro_type *type;
    const struct avro_type *rival; /* that fits as well as `type` */
    const struct json_node *value;
    size_t depth;
    struct step path[MAX_JSON_DEPTH + 1];
};

struct avro_encoder {
    struct output *out;
    size_t most_bytes;
    size_t steps_left;
    bool has_given_up; /* no other branch of a union is worth trying */
    bool is_default;
    size_t depth;
    struct step path[MAX_JSON_DEPTH + 1];
    struct failure failure;
};

static enum fit encode(struct avro_encoder *encoder, const struct avro_type *type,
                       const struct json_node *value);

static enum fit fail(struct avro_encoder *encoder, const struct avro_type *type,
                     const struct json_node *value, const char *problem)
{
    struct failure *failure = &encoder->failure;
    failure->problem = problem;
    failure->type = type;
    failure->rival = NULL;
    failure->value = value;
    failure->depth = encoder->depth;
    memcpy(failure->path, encoder->path, encoder->depth * sizeof *encoder->path);
    return FIT_NONE;
}

static enum fit fail_at(struct avro_encoder *encoder, struct slice name, const char *problem)
{
    encoder->path[encoder->depth++] = (struct step){ .name = name };
    fail(encoder, NULL, NULL, problem);
    encoder->depth--;
    return FIT_NONE;
}

static enum fit give_up(struct avro_encoder *encoder, const char *problem)
{
    encoder->has_given_up = true;
    return fail(encoder, NULL, NULL, problem);
}

static enum fit encode_at(struct avro_encoder *encoder, struct step step, const struct avro_type *type,
                          const struct json_node *value)
{
    encoder->path[encoder->depth++] = step;
    enum fit fit = encode(encoder, type, value);
    encoder->depth--;
    return fit;
}

static bool takes_null(const struct avro_type *type)
{
    array_foreach(branch, type->parts, type->kind == AVRO_UNION ? type->part_count : 0)
        if (branch->type->kind == AVRO_NULL)
            return true;
    return type->kind == AVRO_NULL;
}

static enum fit encode_field(struct avro_encoder *encoder, const struct avro_part *field,
                             const struct json_node *member)
{
    static const struct json_node null = { .kind = KIND_NULL };
    if (!member && !field->fallback && !takes_null(field->type))
        return fail_at(encoder, field->name, "is missing, and has no default");
    bool was_default = encoder->is_default;
    encoder->is_default |= !member;
    enum fit fit = encode_at(encoder, (struct step){ .name = field->name }, field->type, member ?: field->fallback ?: &null);
    encoder->is_default = was_default;
    return fit;
}

/* Puts each member beside its field. Members mostly come in the fields' order. */
static bool match_members(struct avro_encoder *encoder, const struct avro_type *type,
                          const struct json_node *value, const struct json_node **members)
{
    size_t at = 0;
    children_foreach(member, value) {
        size_t tried = 0;
        for (; tried < type->part_count && !slice_equal(type->parts[at].name, member->name); tried++)
            at = at + 1 < type->part_count ? at + 1 : 0;
        if (tried == type->part_count || members[at])
            return fail_at(encoder, member->name,
                           tried == type->part_count ? "is not in the schema" : "is there twice");
        members[at] = member;
    }
    return true;
}

static enum fit encode_record(struct avro_encoder *encoder, const struct avro_type *type,
                              const struct json_node *value)
{
    const struct json_node **members = allocate(const struct json_node *, type->part_count);
    bool fits = match_members(encoder, type, value, members);
    for (size_t i = 0; fits && i < type->part_count; i++)
        fits = encode_field(encoder, &type->parts[i], members[i]);
    free((void *)members);
    return !fits ? FIT_NONE : value->count < type->part_count ? FIT_LOOSE : FIT_EXACT;
}

static enum fit encode_items(struct avro_encoder *encoder, const struct avro_type *type,
                             const struct json_node *value)
{
    struct step step = { .is_key = type->kind == AVRO_MAP };
    if (value->count > 0)
        put_long(encoder->out, (int64_t)value->count);
    children_foreach(item, value) {
        if (step.is_key) {
            put_long(encoder->out, (int64_t)item->name.size);
            put_bytes(encoder->out, item->name);
        }
        if (!encode_at(encoder, step, type->items, item))
            return FIT_NONE;
        step.index++;
    }
    put_long(encoder->out, 0);
    /* An object that is also some record of its union is that. */
    return step.is_key ? FIT_LOOSE : FIT_EXACT;
}

static enum fit encode_branch(struct avro_encoder *encoder, const struct avro_type *type,
                              const struct avro_part *branch, const struct json_node *value, size_t start)
{
    encoder->out->size = start;
    put_long(encoder->out, branch - type->parts);
    return encode(encoder, branch->type, value);
}

/* As the specification's own JSON has it: {"shop.Paid": {...}}. */
static const struct avro_part *named_branch(const struct avro_type *type, const struct json_node *value)
{
    array_foreach(branch, type->parts, value->kind == KIND_OBJECT && value->count == 1 ? type->part_count : 0)
        if (slice_equal(value->first->name, slice_of(branch->type->name)))
            return branch;
    return NULL;
}

/* What has come of trying a union's branches. */
struct choice {
    const struct avro_part *best;
    enum fit fit;
    const struct avro_part *rival;
    const struct avro_part *written; /* is in the output */
    const struct avro_part *nearest; /* of those that fail, the one that gets furthest */
    size_t nearest_depth;
};

static void try_branch(struct avro_encoder *encoder, const struct avro_type *type,
                       const struct avro_part *branch, const struct json_node *value, size_t start,
                       struct choice *choice)
{
    enum fit fit = encode_branch(encoder, type, branch, value, start);
    choice->written = branch;
    size_t depth = 2 * encoder->failure.depth + (encoder->failure.problem != NULL);
    if (!fit && depth > choice->nearest_depth) {
        choice->nearest = branch;
        choice->nearest_depth = depth;
    }
    if (!fit || fit < choice->fit)
        return;
    /* A float rounds more than a double. */
    if (fit > choice->fit || (branch->type->kind == AVRO_DOUBLE && choice->best->type->kind == AVRO_FLOAT)) {
        choice->best = branch;
        choice->fit = fit;
        choice->rival = NULL;
    } else if (branch->type->kind == AVRO_RECORD && choice->best->type->kind == AVRO_RECORD) {
        choice->rival = branch;
    }
}

static bool is_container(const struct avro_type *type)
{
    return type->kind == AVRO_RECORD || type->kind == AVRO_ARRAY || type->kind == AVRO_MAP;
}

static enum fit encode_union(struct avro_encoder *encoder, const struct avro_type *type,
                             const struct json_node *value)
{
    size_t start = encoder->out->size;
    struct choice choice = { .nearest_depth = 2 * encoder->depth };
    array_foreach(branch, type->parts, type->part_count) {
        bool is_settled =
            encoder->is_default ? choice.fit : choice.fit == FIT_EXACT && branch->type->kind != AVRO_RECORD;
        /* Trying one that cannot fit would only cost the output of the best. */
        bool is_hopeless = value->kind == KIND_ARRAY ? branch->type->kind != AVRO_ARRAY
                           : value->kind == KIND_OBJECT
                               ? !is_container(branch->type) && branch->type->logical != LOGICAL_DURATION
                               : is_container(branch->type);
        if (!is_settled && !is_hopeless && !encoder->has_given_up)
            try_branch(encoder, type, branch, value, start, &choice);
    }
    if (encoder->has_given_up)
        return FIT_NONE;
    if (choice.rival) {
        fail(encoder, choice.best->type, value, NULL);
        encoder->failure.rival = choice.rival->type;
        return FIT_NONE;
    }
    const struct avro_part *named = choice.best ? NULL : named_branch(type, value);
    if (named)
        return encode_branch(encoder, type, named, value->first, start);
    const struct avro_part *branch = choice.best ?: choice.nearest;
    if (!branch)
        return fail(encoder, type, value, NULL);
    return branch == choice.written ? choice.fit : encode_branch(encoder, type, branch, value, start);
}

static enum fit encode(struct avro_encoder *encoder, const struct avro_type *type,
                       const struct json_node *value)
{
    size_t cost = 1 + value->count + value->text.size / STEPS_PER_BYTE + type->part_count / STEPS_PER_BYTE;
    if (encoder->depth == MAX_JSON_DEPTH)
        return give_up(encoder, "is nested too deep");
    if (cost > encoder->steps_left)
        return give_up(encoder, "takes too long to match with the schema's unions and defaults");
    if (encoder->out->size + type->size > encoder->most_bytes)
        return give_up(encoder, "makes the record larger than max_event_bytes allows");
    encoder->steps_left -= cost;

    if (type->kind == AVRO_UNION)
        return encode_union(encoder, type, value);
    if (is_container(type) && value->kind != (type->kind == AVRO_ARRAY ? KIND_ARRAY : KIND_OBJECT))
        return fail(encoder, type, value, NULL);
    if (is_container(type))
        return (type->kind == AVRO_RECORD ? encode_record : encode_items)(encoder, type, value);
    const char *problem;
    return scalar_encode(type, value, encoder->is_default, encoder->out, &problem)
               ?: fail(encoder, type, value, problem);
}

static void explain(const struct failure *failure, struct error *err)
{
    static const char *const kinds[] = { "null",     "a boolean", "a boolean", "a number",
                                         "a string", "an array",  "an object" };
    struct writer writer;
    FILE *out = writer_open(&writer);
    fputs(failure->depth == 0 ? "the payload" : "", out);
    array_foreach(step, failure->path, failure->depth) {
        scoped(char) name = text_printable((struct slice){
            step->name.data, step->name.size < LONGEST_NAME_SHOWN ? step->name.size : LONGEST_NAME_SHOWN });
        if (step->name.data)
            fprintf(out, "%s%s", step == failure->path ? "" : ".", name);
        else if (step->is_key)
            fputs("[*]", out);
        else
            fprintf(out, "[%zu]", step->index);
    }
    const struct avro_type *type = failure->type;
    if (failure->problem)
        fprintf(out, " %s", failure->problem);
    else if (failure->rival)
        fprintf(out, " fits both %s and %s; say which, as {\"%s\": {...}}", type->name, failure->rival->name,
                type->name);
    else
        fprintf(out, " is %s, and the schema wants %s", kinds[failure->value->kind],
                type->kind == AVRO_UNION ? "one of:" : type->name);
    array_foreach(branch, type ? type->parts : NULL, type && type->kind == AVRO_UNION ? type->part_count : 0)
        fprintf(out, " %s", branch->type->name);
    scoped(char) text = writer_close(&writer);
    error_set(err, FAULT_ROW, "%s", text);
}

bool avro_encode(const struct avro_type *type, struct slice json, size_t most_bytes, struct output *out,
                 struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    const struct json_node *value = json_tree_parse(arena, json, err);
    if (!value)
        return error_wrap(err, "the payload");
    struct avro_encoder encoder;
    memset(&encoder, 0, offsetof(struct avro_encoder, path));
    encoder.out = out;
    encoder.most_bytes = most_bytes;
    encoder.steps_left = SPARE_STEPS + STEPS_PER_BYTE * json.size;
    fail(&encoder, type, value, NULL);
    if (encode(&encoder, type, value))
        return true;
    explain(&encoder.failure, err);
    return false;
}
