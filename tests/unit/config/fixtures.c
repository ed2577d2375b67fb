/* tests/system/test_fixtures.py runs these configs. */
#include <glob.h>

#include "config/option.h"
#include "config/tree.h"
#include "loading.h"

/* A dot in the name means nesting, and a list stands for any of its items. */
static bool uses(const struct node *node, const char *name)
{
    size_t length = strcspn(name, ".");
    for (const struct node_entry *entry = node->entries; entry; entry = entry->next) {
        if (!entry->key && uses(entry->value, name))
            return true;
        if (entry->key && slice_equal(slice_of(entry->key->text), (struct slice){ name, length }))
            return name[length] ? uses(entry->value, name + length + 1) : !node_is_empty(entry->value);
    }
    return false;
}

static bool a_fixture_uses(const char *name)
{
    scoped_struct(arena) arena = arena_new();
    glob_t found;
    ck_assert_int_eq(glob("tests/fixtures/*/every-key*.yaml", 0, NULL, &found), 0);
    bool used = false;
    array_foreach(path, found.gl_pathv, found.gl_pathc) {
        struct error err = { 0 };
        scoped_struct(config) config = config_load(*path, &err);
        ck_assert_msg(config, "%s", err.message);
        const struct node *root = tree_parse(arena, config->files, &err);
        used |= uses(root, name);
    }
    globfree(&found);
    return used;
}

static const char *prefix_of(const struct option_table *table)
{
    return table == &outbox_options ? "outboxes." : table == &inbox_options ? "inboxes." : "";
}

TEST(every_key_is_in_a_fixture)
{
    for (const struct option_table *const *table = option_tables; *table; table++)
        array_foreach(option, (*table)->options, (*table)->count) {
            scoped(char) name = text_format("%s%s", prefix_of(*table), option->name);
            scoped(char) in_outbox = text_format("outboxes.%s", name);
            scoped(char) in_inbox = text_format("inboxes.%s", name);
            bool is_in_own_section =
                *table == &kafka_options && (a_fixture_uses(in_outbox) || a_fixture_uses(in_inbox));
            ck_assert_msg(is_in_own_section || a_fixture_uses(name),
                          "no tests/fixtures/*/every-key.yaml uses %s", name);
        }
}
