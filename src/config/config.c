#include "config/config.h"

#include <errno.h>

#include "base/text.h"
#include "config/bind.h"
#include "config/options.h"
#include "config/surroundings.h"
#include "config/tree.h"

struct config *config_parse_in(const struct surroundings *surroundings, const char *path, struct slice yaml,
                               struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct config *config = arena_array(arena, struct config, 1);
    const struct node *root = tree_parse(arena, surroundings, path, yaml, err);
    if (!root || !bind_map(arena, &top_level_options, root, config, err))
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
    const char **names = arena_array(config->arena, const char *, config->outbox_count);
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        names[outbox - config->outboxes] = outbox->name;
        if (strcmp(outbox->name, name) == 0) {
            config->outboxes = outbox;
            config->outbox_count = 1;
            return true;
        }
    }
    error_set(err, FAULT_CONFIG, "the config has no outbox named \"%s\"", name);
    const char *nearest = text_nearest(name, names, config->outbox_count, NULL);
    return nearest && error_hint(err, "did you mean \"%s\"?", nearest);
}

void config_free(struct config *config)
{
    if (config)
        arena_free(config->arena);
}
