#include "login/oauth.h"

#include <openssl/evp.h>
#include <sys/param.h>

#include "observe/json.h"

#define UNSTATED_LIFE (5 * MINUTE)
#define LONGEST_LIFE DAY
/* A file's token may be withdrawn before it expires. */
#define FILE_LIFE (5 * SECOND)

struct asker {
    const struct oauth_config *config;
    const atomic_bool *is_cancelled;
};

/* NEVER unless the token is a JWT with an `exp`. */
static usec_t expiry_of(struct arena *arena, const char *token)
{
    const char *claims = strchr(token, '.');
    if (!claims)
        return NEVER;
    size_t size = strcspn(++claims, ".");
    char *base64 = arena_format(arena, "%.*s%.*s", (int)size, claims, (int)((4 - size % 4) % 4), "===");
    for (char *c = base64; *c; c++)
        *c = (char)(*c == '-' ? '+' : *c == '_' ? '/' : *c);
    char *text = arena_alloc(arena, size + 4);
    EVP_DecodeBlock((unsigned char *)text, (const unsigned char *)base64, (int)strlen(base64));
    scoped(json_t) object = json_loads(text, 0, NULL);
    double seconds = json_number_value(json_object_get(object, "exp"));
    return seconds > 0 && seconds < (double)(NEVER / SECOND / 2) ? (usec_t)(seconds * SECOND) : NEVER;
}

static bool ask_endpoint(const void *context, struct arena *arena, struct credentials *fresh,
                         struct error *err)
{
    const struct asker *asker = context;
    const struct oauth_config *config = asker->config;
    usec_t asked_at = clock_wall();
    const char *form = arena_format(arena, "grant_type=client_credentials%s%s",
                                    config->scope ? "&scope=" : "", url_escape(arena, config->scope ?: ""));
    const char *body =
        login_ask(arena,
                  (struct login_request){ "the token endpoint", config->token_url.text, .form = form,
                                          .header = "Accept: application/json", .username = config->client_id,
                                          .password = config->client_secret, .ca_file = config->ca_file,
                                          .is_cancelled = asker->is_cancelled },
                  err);
    if (!body)
        return error_hint(err,
                          "see token_url, client_id, client_secret, scope and ca_file under kafka.oauth");
    scoped(json_t) answer = json_loads(body, 0, NULL);
    const char *token = json_string_value(json_object_get(answer, "access_token"));
    if (!token || !token_is_well_formed(token)) {
        error_set(err, FAULT_OUTAGE, "the token endpoint's answer has no access_token");
        return error_hint(err, "see kafka.oauth.token_url");
    }
    /* Some endpoints give the number as a string. */
    const json_t *life = json_object_get(answer, "expires_in");
    double seconds = json_is_string(life) ? strtod(json_string_value(life), NULL) : json_number_value(life);
    usec_t stated = expiry_of(arena, token);
    usec_t allowed = seconds > 0      ? (usec_t)MIN(seconds * SECOND, (double)LONGEST_LIFE)
                     : stated < NEVER ? LONGEST_LIFE
                                      : UNSTATED_LIFE;
    *fresh =
        (struct credentials){ arena_format(arena, "%s", token), .expires = MIN(stated, asked_at + allowed) };
    return true;
}

static bool read_file(const char *path, struct arena *arena, struct credentials *token, struct error *err)
{
    *token = (struct credentials){ .token = token_from_file(arena, path, "kafka.oauth.token_file", err) };
    if (!token->token)
        return error_hint(
            err, "whatever keeps the token there must have run, and this user must be able to read it");
    token->expires = MIN(expiry_of(arena, token->token), clock_wall() + FILE_LIFE);
    if (token->expires > clock_wall())
        return true;
    error_set(err, FAULT_OUTAGE, "the token in kafka.oauth.token_file expired at %s",
              clock_format(token->expires).text);
    return error_hint(err, "whatever keeps it fresh has stopped");
}

bool oauth_token(const struct oauth_config *config, const atomic_bool *is_cancelled, struct arena *arena,
                 struct credentials *token, struct error *err)
{
    if (config->token_file)
        return read_file(config->token_file, arena, token, err);
    const char *name = arena_format(arena, "%s\n%s\n%s\n%s\n%s", config->token_url.text, config->client_id,
                                    config->client_secret, config->scope ?: "", config->ca_file ?: "");
    return credentials_get(name, ask_endpoint, &(struct asker){ config, is_cancelled }, arena, token, err);
}
