/* Plain text, one of a few words, and lists of names. */
#include <strings.h>

#include "base/text.h"
#include "config/parsers.h"

bool parse_text(const struct field *field, void *target)
{
    const char **text = target;
    if (!field_text(field, text))
        return false;
    if (!*text)
        *text = field->option->fallback;
    return true;
}

bool parse_setting(const struct field *field, void *target)
{
    struct setting *setting = target;
    setting->where = field_where(field);
    return field_text(field, &setting->text);
}

static bool refuse_choice(const struct field *field, const char *text)
{
    const char *const *choices = field->option->choices;
    const char *listed = choices[0];
    size_t count = 1;
    for (; choices[count]; count++)
        listed = arena_format(field->arena, "%s, %s", listed, choices[count]);
    field_refuse(field, "%s is not one of %s", field_shown(field), listed);
    bool close;
    const char *nearest = text_nearest(text, choices, count, &close);
    return close && error_hint(field->err, "did you mean \"%s\"?", nearest);
}

bool parse_choice(const struct field *field, void *target)
{
    const char *text;
    if (!field_text(field, &text))
        return false;
    if (!text)
        return true;
    for (unsigned i = 0; field->option->choices[i]; i++) {
        if (strcasecmp(text, field->option->choices[i]) == 0) {
            *(unsigned *)target = i;
            return true;
        }
    }
    return refuse_choice(field, text);
}

static void split_names(struct arena *arena, const char *text, struct names *names)
{
    size_t most = 1;
    for (const char *c = text; *c; c++)
        most += *c == ',';
    names->items = arena_array(arena, const char *, most);
    while (*text) {
        size_t length = strcspn(text, ",");
        const char *name = trimmed(arena, (struct slice){ text, length });
        if (*name)
            names->items[names->count++] = name;
        text += length + (text[length] == ',');
    }
}

static bool list_names(const struct field *field, struct names *names)
{
    names->items = arena_array(field->arena, const char *, field->node->count);
    for (const struct node_entry *entry = field->node->entries; entry; entry = entry->next) {
        struct field item = field_entry(field, entry);
        const char *name;
        if (!field_text(&item, &name))
            return false;
        if (name)
            names->items[names->count++] = name;
    }
    return true;
}

bool parse_names(const struct field *field, void *target)
{
    struct names *names = target;
    names->where = field_where(field);
    if (field->node->kind != NODE_SCALAR)
        return field_expect(field, NODE_LIST) && list_names(field, names);
    split_names(field->arena, field->node->text, names);
    return true;
}
