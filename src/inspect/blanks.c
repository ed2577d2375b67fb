#include "inspect/blanks.h"

#include "base/text.h"
#include "config/tree.h"

static size_t list_under(struct arena *arena, const struct node *node, const char *key)
{
    if (node->kind == NODE_SCALAR && strstr(node->text, BLANK)) {
        scoped(char) line = text_printable(
            slice_of(arena_format(arena, "%s:%zu:%zu: %s: " BLANK " is still to be replaced",
                                  node->position.path, node->position.line, node->position.column, key)));
        fprintf(stderr, "%s\n", line);
        return 1;
    }
    size_t count = 0;
    for (const struct node_entry *entry = node->entries; entry; entry = entry->next)
        count += list_under(arena, entry->value, entry->key ? node_key_shown(arena, entry->key) : key);
    return count;
}

size_t blanks_list(const char *path, struct slice yaml)
{
    scoped_struct(arena) arena = arena_new();
    struct error left_to_the_loader;
    const struct node *root = tree_parse(arena, &real_surroundings, path, yaml, &left_to_the_loader);
    return root ? list_under(arena, root, "the config") : 0;
}
