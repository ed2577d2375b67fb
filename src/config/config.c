#include "config/config.h"

#include <errno.h>

#include "base/text.h"
#include "config/bind.h"
#include "config/blanks.h"
#include "config/options.h"
#include "config/surroundings.h"
#include "config/tree.h"

struct config *config_parse_in(const struct surroundings *surroundings, const char *path, struct slice yaml,
                               struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct config *config = arena_array(arena, struct config, 1);
    const struct node *root = tree_parse(arena, surroundings, path, yaml, err);
    if (!root || !blanks_refuse(arena, root, err) || !bind_map(arena, &top_level_options, root, config, err))
        return NULL;
    config->arena = take(arena);
    return config;
}

struct config *config_parse(const char *path, struct slice yaml, struct error *err)
{
    return config_parse_in(&real_surroundings, path, yaml, err);
}

struct config *config_load(const char *path, struct error *err)
{
    size_t size;
    scoped(char) yaml = real_surroundings.file(path, &size);
    if (!yaml) {
        error_set(err, FAULT_CONFIG, "%s: cannot read the config: %s", path, strerror(errno));
        error_hint(err, "-c FILE names another file");
        return NULL;
    }
    return config_parse(path, (struct slice){ yaml, size }, err);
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
