#include "avro/schema.h"

#include <math.h>

#include "avro/decimal.h"

enum {
    MOST_NAMES = 10000,
    LARGEST_FIXED = 1 << 24,
};

struct avro_name {
    struct avro_name *next;
    struct avro_type type;
};

const char *const avro_kind_names[] = { "null",   "boolean", "int",  "long",  "float", "double", "bytes",
                                        "string", "record",  "enum", "fixed", "array", "map",    "union" };

static const struct {
    const char *name;
    enum avro_kind kind;
    enum logical_type logical;
    int scale;
    size_t size;
} logical_types[] = {
    { "decimal", AVRO_BYTES, LOGICAL_DECIMAL, 0, 0 },
    { "decimal", AVRO_FIXED, LOGICAL_DECIMAL, 0, 0 },
    { "big-decimal", AVRO_BYTES, LOGICAL_BIG_DECIMAL, 0, 0 },
    { "uuid", AVRO_STRING, LOGICAL_UUID, 0, 0 },
    { "uuid", AVRO_FIXED, LOGICAL_UUID, 0, 16 },
    { "duration", AVRO_FIXED, LOGICAL_DURATION, 0, 12 },
    { "date", AVRO_INT, LOGICAL_DATE, 0, 0 },
    { "time-millis", AVRO_INT, LOGICAL_TIME, 3, 0 },
    { "time-micros", AVRO_LONG, LOGICAL_TIME, 6, 0 },
    { "timestamp-millis", AVRO_LONG, LOGICAL_TIMESTAMP, 3, 0 },
    { "timestamp-micros", AVRO_LONG, LOGICAL_TIMESTAMP, 6, 0 },
    { "timestamp-nanos", AVRO_LONG, LOGICAL_TIMESTAMP, 9, 0 },
    { "local-timestamp-millis", AVRO_LONG, LOGICAL_LOCAL_TIMESTAMP, 3, 0 },
    { "local-timestamp-micros", AVRO_LONG, LOGICAL_LOCAL_TIMESTAMP, 6, 0 },
    { "local-timestamp-nanos", AVRO_LONG, LOGICAL_LOCAL_TIMESTAMP, 9, 0 },
};

static const struct avro_type *read_type(struct avro_names *names, const struct json_node *json,
                                         const char *space, struct error *err);

static void *refuse(struct error *err, const char *what, const char *name)
{
    error_set(err, FAULT_TOPIC, "%s%s%.100s", what, name ? ": " : "", name ?: "");
    return NULL;
}

/* `absent` if there is no such member, and -1 if it is no count up to `most`. */
static int64_t count_in(const struct json_node *json, const char *name, int64_t absent, int64_t most)
{
    const struct json_node *member = json_member(json, name);
    int64_t count;
    if (!member)
        return absent;
    return member->text.data && decimal_to_long(member->text, &count) && count >= 0 && count <= most ? count
                                                                                                     : -1;
}

static void read_logical_type(struct avro_type *type, const struct json_node *json)
{
    const char *name = json_member_text(json, "logicalType") ?: "";
    array_foreach(each, logical_types, LENGTH(logical_types))
        if (strcmp(each->name, name) == 0 && each->kind == type->kind &&
            (!each->size || each->size == type->size)) {
            type->logical = each->logical;
            type->scale = each->scale;
        }
    if (type->logical != LOGICAL_DECIMAL)
        return;
    int64_t precision = count_in(json, "precision", -1, INT32_MAX);
    int64_t scale = count_in(json, "scale", 0, precision);
    bool fits =
        type->kind == AVRO_BYTES || (double)precision <= (8 * (double)type->size - 1) * M_LN2 / M_LN10;
    type->logical = precision > 0 && scale >= 0 && fits ? LOGICAL_DECIMAL : LOGICAL_NONE;
    type->precision = (int)precision;
    type->scale = (int)scale;
}

static const char *full_name(struct arena *arena, const char *name, const char *space)
{
    return strchr(name, '.') || !*space ? name + (*name == '.') : arena_format(arena, "%s.%s", space, name);
}

static const struct avro_type *find_name(const struct avro_names *names, const char *name)
{
    for (const struct avro_name *each = names->first; each; each = each->next)
        if (strcmp(each->type.name, name) == 0)
            return &each->type;
    return NULL;
}

static bool read_parts(struct avro_names *names, struct avro_type *type, const struct json_node *list,
                       const char *space, struct error *err)
{
    if (!list || list->kind != KIND_ARRAY)
        return refuse(err, "a type lacks its fields or its symbols", type->name);
    type->parts = arena_array(names->arena, struct avro_part, list->count);
    children_foreach(json, list) {
        struct avro_part *part = &type->parts[type->part_count++];
        const struct json_node *name = type->kind == AVRO_ENUM ? json : json_member(json, "name");
        if (type->kind != AVRO_UNION && (!name || name->kind != KIND_STRING))
            return refuse(err, "a field or a symbol lacks its name, in", type->name);
        part->name = type->kind == AVRO_UNION ? (struct slice){ 0 } : name->text;
        if (type->kind == AVRO_ENUM)
            continue;
        part->type =
            read_type(names, type->kind == AVRO_UNION ? json : json_member(json, "type"), space, err);
        if (!part->type)
            return false;
        if (type->kind == AVRO_UNION && part->type->kind == AVRO_UNION)
            return refuse(err, "a union is a branch of another", NULL);
        part->fallback = type->kind == AVRO_RECORD ? json_member(json, "default") : NULL;
    }
    return true;
}

/* It is known by its name before its fields are read, as they may be of itself. */
static const struct avro_type *read_named(struct avro_names *names, enum avro_kind kind,
                                          const struct json_node *json, const char *space, struct error *err)
{
    const char *name = json_member_text(json, "name");
    if (!name || !*name)
        return refuse(err, "a type lacks its name", avro_kind_names[kind]);
    if (names->count++ == MOST_NAMES)
        return refuse(err, "it has too many named types", NULL);
    struct avro_name *named = arena_array(names->arena, struct avro_name, 1);
    struct avro_type *type = &named->type;
    *type = (struct avro_type){ kind, .name = full_name(names->arena, name,
                                                        json_member_text(json, "namespace") ?: space) };
    named->next = names->first;
    names->first = named;

    const char *dot = strrchr(type->name, '.');
    space = arena_format(names->arena, "%.*s", dot ? (int)(dot - type->name) : 0, type->name);
    if (kind != AVRO_FIXED)
        return read_parts(names, type, json_member(json, kind == AVRO_ENUM ? "symbols" : "fields"), space,
                          err)
                   ? type
                   : NULL;
    int64_t size = count_in(json, "size", -1, LARGEST_FIXED);
    type->size = (size_t)size;
    read_logical_type(type, json);
    return size >= 0 ? type : refuse(err, "a fixed lacks its size", name);
}

static const struct avro_type *read_type(struct avro_names *names, const struct json_node *json,
                                         const char *space, struct error *err)
{
    const struct json_node *inner = json_member(json, "type");
    if (inner && inner->kind != KIND_STRING)
        return read_type(names, inner, space, err);
    const struct json_node *word = inner ?: json;
    if (!word || (word->kind != KIND_STRING && word->kind != KIND_ARRAY))
        return refuse(err, "a type is missing", NULL);
    const char *name = word->kind == KIND_ARRAY                         ? ""
                       : strcmp(word->text.data, "error") == 0 && inner ? "record"
                                                                        : word->text.data;
    enum avro_kind kind = AVRO_NULL;
    while (kind < AVRO_UNION && strcmp(avro_kind_names[kind], name) != 0)
        kind++;
    if (word->kind == KIND_STRING && (kind == AVRO_UNION || (kind > AVRO_STRING && !inner)))
        return find_name(names, full_name(names->arena, name, space)) ?: find_name(names, name) ?: refuse(err, "a type is unknown", name);
    if (kind >= AVRO_RECORD && kind <= AVRO_FIXED)
        return read_named(names, kind, json, space, err);

    struct avro_type *type = arena_array(names->arena, struct avro_type, 1);
    *type = (struct avro_type){ kind, .name = avro_kind_names[kind] };
    if (kind == AVRO_UNION)
        return read_parts(names, type, json, space, err) ? type : NULL;
    read_logical_type(type, json);
    if (kind <= AVRO_STRING)
        return type;
    type->items = read_type(names, json_member(json, kind == AVRO_ARRAY ? "items" : "values"), space, err);
    return type->items ? type : NULL;
}

const struct avro_type *avro_schema_read(struct avro_names *names, struct slice text, struct error *err)
{
    const struct json_node *json = json_tree_parse(names->arena, text, err);
    return json ? read_type(names, json, "", err) : NULL;
}
