/* The keys under `kafka`, checked against each other. No error here quotes a value. */
#include <ctype.h>
#include <strings.h>

#include "config/option.h"

#define OIDC_PREFIX "sasl.oauthbearer."
#define OAUTH(member) offsetof(struct oauth_config, member)

/* Hosted clusters' own instructions give these. */
static const struct {
    const char *name;
    size_t offset;
} oidc_properties[] = {
    { OIDC_PREFIX "token.endpoint.url", OAUTH(token_url.text) },
    { OIDC_PREFIX "client.id", OAUTH(client_id) },
    { OIDC_PREFIX "client.secret", OAUTH(client_secret) },
    { OIDC_PREFIX "scope", OAUTH(scope) },
    { OIDC_PREFIX "extensions", OAUTH(extensions) },
};

bool is_oidc_property(const char *name)
{
    array_foreach(known, oidc_properties, LENGTH(oidc_properties))
        if (strcmp(known->name, name) == 0)
            return true;
    return strcmp(name, OIDC_PREFIX "method") == 0;
}

/* Any other of that family was accepted by librdkafka, which then has a way of its own to get tokens. */
static bool leaves_tokens_to_library(const struct kafka_config *kafka)
{
    array_foreach(property, kafka->properties.items, kafka->properties.count)
        if ((text_starts_with(property->name, OIDC_PREFIX) && !is_oidc_property(property->name)) ||
            text_starts_with(property->name, "https.ca.") ||
            strcmp(property->name, "enable.sasl.oauthbearer.unsecure.jwt") == 0)
            return true;
    return false;
}

static void take_oidc_properties(struct kafka_config *kafka)
{
    array_foreach(known, oidc_properties, LENGTH(oidc_properties)) {
        const char **ours = (const char **)((char *)&kafka->oauth + known->offset);
        *ours = *ours ?: property_value(kafka->properties, known->name);
    }
    size_t kept = 0;
    array_foreach(property, kafka->properties.items, kafka->properties.count)
        if (!is_oidc_property(property->name))
            kafka->properties.items[kept++] = *property;
    kafka->properties.count = kept;
}

bool is_aws_region(const char *text)
{
    return strchr(text, '-') && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789-")];
}

static bool check_aws(const struct binding *binding, const struct kafka_config *kafka)
{
    const struct aws_config *aws = &kafka->aws;
    if (aws->region && !is_aws_region(aws->region))
        return binding_refuse(binding, "kafka.aws_region", "this is not a region such as eu-north-1");
    if (aws->iam && (kafka->oauth.token_url.text || kafka->oauth.token_file))
        return binding_refuse(binding, "kafka.aws_iam", "give either this or kafka.oauth");
    return aws->iam || !(aws->region || aws->instance_role) ||
           binding_refuse(binding, aws->region ? "kafka.aws_region" : "kafka.aws_instance_role",
                          "this needs \"aws_iam: true\"");
}

static bool are_extensions(const char *text)
{
    while (*text) {
        text += strspn(text, " ");
        const char *name = text;
        while (isalpha((unsigned char)*text))
            text++;
        if (text == name || *text != '=' || text_starts_with(name, "auth="))
            return false;
        while (*text && *text != ',')
            if (!isprint((unsigned char)*text++))
                return false;
        text += *text == ',';
    }
    return true;
}

static bool check_oauth(const struct binding *binding, const struct oauth_config *oauth)
{
    if (oauth->extensions && !are_extensions(oauth->extensions))
        return binding_refuse(binding, "kafka.oauth.extensions", "write name=value, with commas between");
    bool is_for_endpoint =
        oauth->token_url.text || oauth->client_id || oauth->client_secret || oauth->scope || oauth->ca_file;
    if (oauth->token_file)
        return !is_for_endpoint || binding_refuse(binding, "kafka.oauth.token_file",
                                                  "give either this or token_url and its keys");
    if (!is_for_endpoint && !oauth->extensions)
        return true;
    return (oauth->token_url.text || binding_require(binding, "kafka.oauth.token_url")) &&
           (oauth->client_id || binding_require(binding, "kafka.oauth.client_id")) &&
           (oauth->client_secret || binding_require(binding, "kafka.oauth.client_secret"));
}

static bool check_mechanism(const struct binding *binding, const struct kafka_config *kafka)
{
    const char *mechanism = property_value(kafka->properties, "sasl.mechanism")
                                ?: property_value(kafka->properties, "sasl.mechanisms");
    const char *protocol = property_value(kafka->properties, "security.protocol");
    bool is_bearer = mechanism && strcasecmp(mechanism, "OAUTHBEARER") == 0;
    if (!kafka_uses_tokens(kafka)) {
        if (!is_bearer || leaves_tokens_to_library(kafka))
            return true;
        binding_refuse(binding, "kafka.properties", "OAUTHBEARER has nothing to give it tokens");
        return error_hint(binding->err,
                          "add kafka.oauth with a token_url or a token_file, or \"aws_iam: true\"");
    }
    if ((is_bearer || !mechanism) && (!protocol || strncasecmp(protocol, "sasl_", strlen("sasl_")) == 0))
        return true;
    binding_refuse(binding, "kafka.properties", "with this %s no token would be sent",
                   mechanism && !is_bearer ? "sasl.mechanism" : "security.protocol");
    return error_hint(binding->err, "remove it: tokens go by OAUTHBEARER over sasl_ssl");
}

bool finish_kafka(const struct binding *binding, void *target)
{
    struct kafka_config *kafka = target;
    if (!leaves_tokens_to_library(kafka))
        take_oidc_properties(kafka);
    return check_oauth(binding, &kafka->oauth) && check_aws(binding, kafka) &&
           check_mechanism(binding, kafka);
}

bool parse_kafka(const struct field *field, void *target)
{
    return field->node->kind == NODE_NULL || bind_section(field, &kafka_options, target);
}

static bool inherit(struct config *config, struct kafka_config *own)
{
    if (own->brokers.count == 0)
        *own = config->kafka;
    own->files_print = files_watch_tls(config->files, own->properties);
    return own->brokers.count > 0;
}

bool inherit_kafka(const struct binding *binding, struct config *config)
{
    bool all_have_one = config->kafka.brokers.count + config->outbox_count + config->inbox_count > 0;
    array_foreach(outbox, config->outboxes, config->outbox_count)
        all_have_one &= inherit(config, &outbox->kafka);
    array_foreach(inbox, config->inboxes, config->inbox_count)
        all_have_one &= inherit(config, &inbox->kafka);
    struct field absent = { binding->arena, .name = "kafka", .err = binding->err,
                            .node = &(struct node){ NODE_MAP, .position = binding->map->position } };
    return all_have_one || bind_section(&absent, &kafka_options, &config->kafka);
}
