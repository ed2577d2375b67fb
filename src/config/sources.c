#include "config/sources.h"

#include "config/bind.h"
#include "config/options.h"

/* The kind whose section the option is in, or NULL. */
static const char *owner_of(const char *option)
{
    for (const char *const *name = source_names; *name; name++)
        if (strncmp(option, *name, strlen(*name)) == 0 && option[strlen(*name)] == '.')
            return *name;
    return NULL;
}

bool refuse_for_source(const struct binding *binding, const struct outbox_config *outbox, const char *key,
                       const char *reason)
{
    binding_refuse(binding, key, "\"source: %s\" %s", source_names[outbox->source], reason);
    return error_hint(binding->err, "remove this, or use \"source: %s\"", source_names[0]);
}

bool finish_source(const struct binding *binding, struct outbox_config *outbox)
{
    array_foreach(option, outbox_options.options, outbox_options.count) {
        const char *owner = owner_of(option->name);
        if (owner && owner != source_names[outbox->source] && binding_has(binding, option->name)) {
            binding_refuse(binding, option->name, "this needs \"source: %s\"", owner);
            return error_hint(binding->err, "add that, or remove this");
        }
    }
    const struct source_kind *kind = source_kind_of(outbox);
    for (const struct unused_key *key = kind->unused_keys; key && key->name; key++)
        if (binding_has(binding, key->name))
            return refuse_for_source(binding, outbox, key->name, key->reason);
    return kind->finish_config(binding, outbox);
}
