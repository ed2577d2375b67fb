#include "kafka/tokens.h"

#include "config/tree.h"
#include "login/aws.h"
#include "login/oauth.h"
#include "observe/log.h"

struct token_supply {
    struct arena *arena;
    struct oauth_config oauth;
    struct aws_config aws;
    const char *broker;
    struct names extensions; /* names and values in turn */
    atomic_bool is_cancelled;
};

static bool get_token(struct token_supply *supply, struct arena *arena, struct credentials *token,
                      struct error *err)
{
    bool has_token = supply->aws.iam ? aws_msk_token(&supply->aws, supply->broker, &supply->is_cancelled,
                                                     arena, token, err)
                                     : oauth_token(&supply->oauth, &supply->is_cancelled, arena, token, err);
    return has_token || error_wrap(err, "getting a token for Kafka");
}

static struct names split_extensions(struct arena *arena, const char *text)
{
    struct names parts = { .items = arena_array(arena, const char *, strlen(text)) };
    for (char *rest = arena_format(arena, "%s", text); rest && *rest;) {
        parts.items[parts.count++] = trimmed(arena, slice_of(strsep(&rest, "=")));
        parts.items[parts.count++] = trimmed(arena, slice_of(strsep(&rest, ",")));
    }
    return parts;
}

struct token_supply *token_supply_new(const struct kafka_config *config, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    struct token_supply *supply = arena_array(arena, struct token_supply, 1);
    *supply = (struct token_supply){ arena, config->oauth, config->aws, *config->brokers.items,
                                     .extensions = split_extensions(arena, config->oauth.extensions ?: "") };
    struct oauth_config *oauth = &supply->oauth;
    const char **borrowed[] = { &oauth->token_url.text, &oauth->client_id, &oauth->client_secret,
                                &oauth->scope,          &oauth->ca_file,   &oauth->token_file,
                                &supply->aws.region,    &supply->broker };
    array_foreach(text, borrowed, LENGTH(borrowed))
        **text = arena_copy(arena, slice_of(**text)).data;
    if (!get_token(supply, arena, &(struct credentials){ 0 }, err))
        return NULL;
    supply->arena = take(arena);
    return supply;
}

void token_supply_refresh(struct token_supply *supply, rd_kafka_t *handle)
{
    scoped_struct(arena) arena = arena_new();
    struct credentials token;
    struct error err;
    if (get_token(supply, arena, &token, &err) &&
        !rd_kafka_oauthbearer_set_token(handle, token.token, token.expires / MILLISECOND, "outboxd",
                                        supply->extensions.items, supply->extensions.count, err.message,
                                        sizeof err.message))
        return;
    if (!supply->is_cancelled)
        log_warn("%s", err.message);
    rd_kafka_oauthbearer_set_token_failure(handle, err.message);
}

void token_supply_cancel(struct token_supply *supply)
{
    if (supply)
        supply->is_cancelled = true;
}

void token_supply_free(struct token_supply *supply)
{
    if (supply)
        arena_free(supply->arena);
}
