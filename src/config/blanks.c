#include "config/blanks.h"

#include "base/text.h"

struct search {
    struct arena *arena;
    struct error *err;
    FILE *others;
    size_t found;
};

static void search_under(struct search *search, const struct node *node, const struct node *key)
{
    for (const struct node_entry *entry = node->entries; entry; entry = entry->next)
        search_under(search, entry->value, entry->key ?: key);
    if (!key || node->kind != NODE_SCALAR || !strstr(node->text, BLANK))
        return;
    const char *name = node_key_shown(search->arena, key);
    if (search->found++ == 0)
        refuse_at(search->err, node->position, "%s: " BLANK " is still to be replaced", name);
    else
        fprintf(search->others, "%s %s (line %zu)", search->found == 2 ? ", and so is that of" : ",", name,
                node->position.line);
}

bool blanks_refuse(struct arena *arena, const struct node *root, struct error *err)
{
    struct writer writer;
    struct search search = { arena, err, writer_open(&writer), 0 };
    search_under(&search, root, NULL);
    scoped(char) others = writer_close(&writer);
    if (search.found == 0)
        return true;
    size_t length = strlen(err->message);
    text_copy(err->message + length, sizeof err->message - length, others);
    return error_hint(err, "init could not know %s says what goes there",
                      *others ? "these; the comment above each" : "this; the comment above it");
}
