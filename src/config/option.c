#include "config/option.h"

#include <sys/param.h>

#include "base/text.h"

enum {
    MAX_VALUE_SHOWN = 60,
};

struct field field_entry(const struct field *field, const struct node_entry *entry)
{
    struct field inner = *field;
    inner.node = entry->value;
    if (entry->key)
        inner.name =
            arena_format(field->arena, "%s.%s", field->name, node_key_shown(field->arena, entry->key));
    return inner;
}

const char *field_where(const struct field *field)
{
    struct position at = field->node->position;
    return arena_format(field->arena, "%s:%zu:%zu: %s", at.path, at.line, at.column, field->name);
}

bool field_refuse(const struct field *field, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    scoped(char) message = text_vformat(format, arguments);
    va_end(arguments);
    return refuse_at(field->err, field->node->position, "%s: %s", field->name, message);
}

bool field_expect(const struct field *field, enum node_kind kind)
{
    if (field->node->kind == kind || field->node->kind == NODE_NULL)
        return true;
    field_refuse(field, "expected %s, but got %s", node_kind_name(&(struct node){ .kind = kind }),
                 node_kind_name(field->node));
    if (kind == NODE_LIST)
        return error_hint(field->err, "start each item with \"- \"");
    if (kind == NODE_MAP)
        return error_hint(field->err,
                          "write each \"name: value\" on its own line, with a space after the colon");
    return error_hint(field->err,
                      "if it is one value that starts with a bracket or holds \": \", put it in quotes");
}

bool field_text(const struct field *field, const char **text)
{
    if (!field_expect(field, NODE_SCALAR))
        return false;
    *text = node_is_empty(field->node) ? NULL : trimmed(field->arena, slice_of(field->node->text));
    return true;
}

const char *field_shown(const struct field *field)
{
    if (field->node->substituted)
        return "the substituted value";
    const char *text = trimmed(field->arena, slice_of(field->node->text));
    size_t length = MIN(strcspn(text, ":="), MAX_VALUE_SHOWN);
    scoped(char) shown = text_printable((struct slice){ text, length });
    return arena_format(field->arena, "\"%s%s\"", shown, text[length] ? "..." : "");
}

bool field_refuse_stray_key(const struct field *field, const struct node_entry *entry)
{
    refuse_at(field->err, entry->key->position, "%s: this is no known name, and has no value", field->name);
    return error_hint(field->err, "write \"name: value\"; inside {...}, put a value with a comma in quotes");
}
