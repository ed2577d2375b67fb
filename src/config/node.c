#include "config/node.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/text.h"

enum {
    MAX_KEY_SHOWN = 80,
};

bool node_is_empty(const struct node *node)
{
    if (node->kind == NODE_SCALAR)
        return node->text[strspn(node->text, " \t\r\n\v\f")] == '\0';
    return node->count == 0;
}

const char *node_kind_name(const struct node *node)
{
    static const char *const names[] = {
        [NODE_NULL] = "nothing",
        [NODE_SCALAR] = "a single value",
        [NODE_LIST] = "a list",
        [NODE_MAP] = "a map",
    };
    return names[node->kind];
}

const char *node_key_shown(struct arena *arena, const struct node *key)
{
    size_t length = MIN(strcspn(key->text, ":= \t\n"), MAX_KEY_SHOWN);
    scoped(char) shown = text_printable((struct slice){ key->text, length });
    return arena_format(arena, "%s%s", shown, key->text[length] ? "..." : "");
}

const char *trimmed(struct arena *arena, struct slice text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = (struct slice){ text.data + 1, text.size - 1 };
    return arena_copy(arena, text).data;
}
