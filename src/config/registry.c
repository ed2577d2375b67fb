/* The keys of a schema registry, checked against each other. */
#include <strings.h>

#include "config/option.h"

bool finish_encoding(const struct binding *binding, struct outbox_config *outbox)
{
    static const char *const keys[] = { "subject", "schema_version", "message" };
    array_foreach(key, keys, LENGTH(keys))
        if (outbox->encode == CODING_NONE && binding_has(binding, *key))
            return binding_refuse(binding, *key, "this needs \"encode: registry\"");
    struct value *version = &outbox->schema_version;
    if (version->setting.text && strcasecmp(version->setting.text, "latest") == 0)
        *version = (struct value){ .setting.where = version->setting.where };
    return true;
}

static bool check_login(const struct binding *binding, const struct registry_config *registry)
{
    if (registry->token && registry->username)
        return binding_refuse(binding, "registry.token", "give either this or registry.username");
    return (!registry->password || binding_require(binding, "registry.username")) &&
           (!registry->tls.key_file || binding_require(binding, "registry.certificate_file"));
}

bool finish_registry(const struct binding *binding, struct config *config)
{
    bool is_wanted = false;
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        outbox->registry = outbox->encode == CODING_REGISTRY ? &config->registry : NULL;
        is_wanted |= outbox->registry != NULL;
    }
    array_foreach(inbox, config->inboxes, config->inbox_count) {
        inbox->registry = inbox->decode == CODING_REGISTRY ? &config->registry : NULL;
        is_wanted |= inbox->registry != NULL;
    }
    return (!is_wanted || binding_require(binding, "registry.url")) &&
           check_login(binding, &config->registry);
}
