#include "avro/json_tree.h"

#include <unistr.h>
#include <yajl/yajl_parse.h>

struct builder {
    struct arena *arena;
    struct json_node *root;
    struct slice name;
    size_t depth;
    struct json_node *open[MAX_JSON_DEPTH];
    struct json_node *last[MAX_JSON_DEPTH]; /* child of each */
};

static struct json_node *add(struct builder *builder, enum json_kind kind, struct slice text)
{
    struct json_node *node = arena_array(builder->arena, struct json_node, 1);
    *node = (struct json_node){ kind, builder->name, .text = arena_copy(builder->arena, text) };
    builder->name = (struct slice){ 0 };
    if (builder->depth == 0)
        return builder->root = node;
    struct json_node *parent = builder->open[builder->depth - 1];
    *(parent->count++ > 0 ? &builder->last[builder->depth - 1]->next : &parent->first) = node;
    return builder->last[builder->depth - 1] = node;
}

static int on_null(void *builder)
{
    return add(builder, KIND_NULL, (struct slice){ 0 }) != NULL;
}

static int on_boolean(void *builder, int is_true)
{
    return add(builder, is_true ? KIND_TRUE : KIND_FALSE, (struct slice){ 0 }) != NULL;
}

static int on_number(void *builder, const char *text, size_t size)
{
    return add(builder, KIND_NUMBER, (struct slice){ text, size }) != NULL;
}

static int on_string(void *builder, const unsigned char *text, size_t size)
{
    return add(builder, KIND_STRING, (struct slice){ (const char *)text, size }) != NULL;
}

static int on_name(void *context, const unsigned char *text, size_t size)
{
    struct builder *builder = context;
    builder->name = arena_copy(builder->arena, (struct slice){ (const char *)text, size });
    return true;
}

static int open_node(struct builder *builder, enum json_kind kind)
{
    if (builder->depth == MAX_JSON_DEPTH)
        return false;
    struct json_node *node = add(builder, kind, (struct slice){ 0 });
    builder->open[builder->depth++] = node;
    return true;
}

static int on_object(void *builder)
{
    return open_node(builder, KIND_OBJECT);
}

static int on_array(void *builder)
{
    return open_node(builder, KIND_ARRAY);
}

static int on_end(void *builder)
{
    ((struct builder *)builder)->depth--;
    return true;
}

static bool is_surrogate_escape(const char *at, const char *end, const char *third_digits)
{
    return end - at >= 6 && at[0] == '\\' && at[1] == 'u' && (at[2] | 0x20) == 'd' && at[3] &&
           strchr(third_digits, at[3]);
}

/* yajl would make a question mark of one. */
static bool has_lone_surrogate(struct slice text)
{
    const char *end = text.data + text.size;
    for (const char *at = text.data; at < end && (at = memchr(at, '\\', (size_t)(end - at)));) {
        bool is_high = is_surrogate_escape(at, end, "89abAB");
        if (is_high != is_surrogate_escape(is_high ? at + 6 : at, end, "cdefCDEF"))
            return true;
        at += is_high ? 12 : end - at < 2 ? 1 : 2;
    }
    return false;
}

const struct json_node *json_tree_parse(struct arena *arena, struct slice text, struct error *err)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_name,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    if (u8_check((const uint8_t *)text.data, text.size) || has_lone_surrogate(text)) {
        error_set(err, FAULT_ROW, "it is not valid Unicode");
        return NULL;
    }
    struct builder builder;
    memset(&builder, 0, offsetof(struct builder, open));
    builder.arena = arena;
    yajl_handle parser = must(yajl_alloc(&callbacks, NULL, &builder));
    yajl_config(parser, yajl_dont_validate_strings, 1);
    yajl_status status = yajl_parse(parser, (const unsigned char *)text.data, text.size);
    size_t read = status ? yajl_get_bytes_consumed(parser) : text.size;
    status = status ?: yajl_complete_parse(parser);
    yajl_free(parser);
    if (status == yajl_status_client_canceled)
        error_set(err, FAULT_ROW, "it is nested more than %d deep", MAX_JSON_DEPTH);
    else if (status)
        error_set(err, FAULT_ROW, "it is not JSON, as of byte %zu", read);
    return status ? NULL : builder.root;
}

const struct json_node *json_member(const struct json_node *object, const char *name)
{
    if (object && object->kind == KIND_OBJECT)
        children_foreach(member, object)
            if (slice_equal(member->name, slice_of(name)))
                return member;
    return NULL;
}

const char *json_member_text(const struct json_node *object, const char *name)
{
    const struct json_node *member = json_member(object, name);
    return member && member->kind == KIND_STRING ? member->text.data : NULL;
}
