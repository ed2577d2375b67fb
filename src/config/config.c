#include "config/config.h"

#include <errno.h>

#include "base/text.h"
#include "config/option.h"
#include "config/tenants.h"

struct blanks {
    struct arena *arena;
    struct error *err;
    FILE *others;
    size_t found;
};

static void find_blanks(struct blanks *blanks, const struct node *node, const struct node *key)
{
    for (const struct node_entry *entry = node->entries; entry; entry = entry->next)
        find_blanks(blanks, entry->value, entry->key ?: key);
    if (!key || node->kind != NODE_SCALAR || !strstr(node->text, BLANK))
        return;
    const char *name = node_key_shown(blanks->arena, key);
    if (blanks->found++ == 0)
        refuse_at(blanks->err, node->position, "%s: " BLANK " is still to be replaced", name);
    else
        fprintf(blanks->others, "%s %s (line %zu)", blanks->found == 2 ? ", and so is that of" : ",", name,
                node->position.line);
}

/* Fails at the first blank, and names the others. Some, as in `queue = '<FILL IN>'`, would pass for SQL. */
static bool refuse_blanks(struct arena *arena, const struct node *root, struct error *err)
{
    struct writer writer;
    struct blanks blanks = { arena, err, writer_open(&writer), 0 };
    find_blanks(&blanks, root, NULL);
    scoped(char) others = writer_close(&writer);
    if (blanks.found == 0)
        return true;
    size_t length = strlen(err->message);
    text_copy(err->message + length, sizeof err->message - length, others);
    return error_hint(err, "init could not know %s says what goes there",
                      *others ? "these; the comment above each" : "this; the comment above it");
}

static struct config *parse(struct config_files files, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct config *config = arena_array(arena, struct config, 1);
    config->files = arena_array(arena, struct config_files, 1);
    *config->files = (struct config_files){ files.environment, arena, arena_format(arena, "%s", files.path),
                                            arena_copy(arena, files.yaml), .earlier = files.earlier };
    const struct node *root = tree_parse(arena, config->files, err);
    if (!root || !refuse_blanks(arena, root, err) || !bind_map(arena, &top_level_options, root, config, err))
        return NULL;
    config->files->earlier = NULL;
    config->arena = take(arena);
    return config;
}

struct config *config_parse_in(const struct environment *environment, const char *path, struct slice yaml,
                               struct error *err)
{
    return parse((struct config_files){ environment, .path = path, .yaml = yaml }, err);
}

struct config *config_renew_secrets(const struct config *config, struct error *err)
{
    struct config_files files = *config->files;
    files.earlier = config->files;
    return parse(files, err);
}

struct config *config_parse(const char *path, struct slice yaml, struct error *err)
{
    return config_parse_in(&real_environment, path, yaml, err);
}

struct config *config_load(const char *path, struct error *err)
{
    size_t size;
    scoped(char) yaml = real_environment.file(path, &size);
    if (!yaml) {
        error_set(err, FAULT_CONFIG, "%s: cannot read the config: %s", path, strerror(errno));
        error_hint(err, "-c FILE names another file");
        return NULL;
    }
    return config_parse(path, (struct slice){ yaml, size }, err);
}

/* It may be OUTBOX/TENANT, or the tenant alone if only one outbox could have it. */
static bool narrow_to_tenant(struct config *config, const char *name, bool *is_tenant, struct error *err)
{
    struct outbox_config *found = NULL;
    const char *tenant = NULL;
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        bool is_named = text_starts_with(name, outbox->name) && name[strlen(outbox->name)] == '/';
        const char *rest = is_named ? name + strlen(outbox->name) + 1 : name;
        if (!outbox_may_have_tenant(outbox, rest))
            continue;
        *is_tenant = true;
        if (found) {
            error_set(err, FAULT_CONFIG, "\"%s\" may be a tenant of %s or of %s", name, found->name,
                      outbox->name);
            return error_hint(err, "write %s/%s", found->name, name);
        }
        found = outbox;
        tenant = rest;
    }
    if (!found)
        return false;
    found->only_tenant = arena_copy(config->arena, slice_of(tenant)).data;
    config->outboxes = found;
    config->outbox_count = 1;
    config->inbox_count = 0;
    return true;
}

bool config_narrow(struct config *config, const char *name, struct error *err)
{
    if (!name)
        return true;
    struct names names = { .items = arena_array(config->arena, const char *,
                                                config->outbox_count + config->inbox_count) };
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        names.items[names.count++] = outbox->name;
        if (strcmp(outbox->name, name) == 0) {
            config->outboxes = outbox;
            config->outbox_count = 1;
            config->inbox_count = 0;
            return true;
        }
    }
    array_foreach(inbox, config->inboxes, config->inbox_count) {
        names.items[names.count++] = inbox->name;
        if (strcmp(inbox->name, name) == 0) {
            config->inboxes = inbox;
            config->inbox_count = 1;
            config->outbox_count = 0;
            return true;
        }
    }
    bool is_tenant = false;
    bool is_narrowed = narrow_to_tenant(config, name, &is_tenant, err);
    if (is_tenant)
        return is_narrowed;
    error_set(err, FAULT_CONFIG, "the config has no outbox %snamed \"%s\"",
              config->inbox_count > 0 ? "or inbox " : "", name);
    const char *nearest = text_nearest(name, names.items, names.count, NULL);
    return nearest && error_hint(err, "did you mean \"%s\"?", nearest);
}

void config_free(struct config *config)
{
    if (config)
        arena_free(config->arena);
}
