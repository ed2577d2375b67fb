#include "login/aws.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <sys/param.h>
#include <time.h>

#include "base/text.h"
#include "config/option.h"
#include "login/aws_credentials.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

enum {
    LIFE_SECONDS = 900,
};

struct signing {
    struct aws_config config;
    const char *service;
    const char *host;
    const char *query; /* escaped and sorted, and all before "X-" */
    struct credentials credentials;
    usec_t time;
};

/* Their hosts are NAME.REGION.rds.amazonaws.com and NAME.kafka.REGION.amazonaws.com. */
static const char *region_in(struct arena *arena, const char *host)
{
    const char *end = strstr(host, ".rds.amazonaws.com") ?: strstr(host, ".amazonaws.com");
    const char *dot = end ? memrchr(host, '.', (size_t)(end - host)) : NULL;
    const char *label = dot ? arena_format(arena, "%.*s", (int)(end - dot - 1), dot + 1) : "";
    return is_aws_region(label) ? label : NULL;
}

static bool prepare(struct signing *signing, const char *host, const atomic_bool *is_cancelled,
                    struct arena *arena, struct error *err)
{
    const char **region = &signing->config.region;
    *region = *region ?: region_in(arena, host) ?: aws_variable("AWS_REGION") ?: aws_variable("AWS_DEFAULT_REGION");
    if (!*region || !is_aws_region(*region)) {
        error_set(err, FAULT_OUTAGE, "neither the host's name nor AWS_REGION tells the region");
        return error_hint(err, "add aws_region beside aws_iam");
    }
    bool has_credentials = aws_credentials(&signing->config, is_cancelled, arena, &signing->credentials, err);
    signing->time = clock_wall();
    return has_credentials;
}

static const char *hex_of(struct arena *arena, struct slice bytes)
{
    char *hex = arena_alloc(arena, 2 * bytes.size + 1);
    text_hex(hex, bytes);
    return hex;
}

static const char *sha256_of(struct arena *arena, const char *text)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)text, strlen(text), digest);
    return hex_of(arena, (struct slice){ (const char *)digest, sizeof digest });
}

/* The URL, less its scheme. */
static const char *presign(struct arena *arena, const struct signing *signing)
{
    const struct credentials *credentials = &signing->credentials;
    char time[sizeof "20240131T235959Z"];
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){ signing->time / SECOND }, &(struct tm){ 0 }));
    const char *day = arena_format(arena, "%.8s", time);
    const char *scope =
        arena_format(arena, "%s/%s/%s/aws4_request", day, signing->config.region, signing->service);
    const char *query = arena_format(
        arena,
        "%s&X-Amz-Algorithm=" ALGORITHM
        "&X-Amz-Credential=%s&X-Amz-Date=%s&X-Amz-Expires=%d%s%s&X-Amz-SignedHeaders=host",
        signing->query, url_escape(arena, arena_format(arena, "%s/%s", credentials->key_id, scope)), time,
        LIFE_SECONDS, credentials->token ? "&X-Amz-Security-Token=" : "",
        url_escape(arena, credentials->token ?: ""));
    const char *request =
        arena_format(arena, "GET\n/\n%s\nhost:%s\n\nhost\n%s", query, signing->host, sha256_of(arena, ""));

    /* Each step's result is the key for the next. */
    const char *to_sign =
        arena_format(arena, ALGORITHM "\n%s\n%s\n%s", time, scope, sha256_of(arena, request));
    struct slice steps[] = { slice_of(day), slice_of(signing->config.region), slice_of(signing->service),
                             slice_of("aws4_request"), slice_of(to_sign) };
    struct slice key = slice_of(arena_format(arena, "AWS4%s", credentials->secret));
    array_foreach(step, steps, LENGTH(steps))
        key = (struct slice){ must(HMAC(EVP_sha256(), key.data, (int)key.size,
                                        (const unsigned char *)step->data, step->size,
                                        arena_alloc(arena, SHA256_DIGEST_LENGTH), NULL)),
                              SHA256_DIGEST_LENGTH };
    return arena_format(arena, "%s/?%s&X-Amz-Signature=%s", signing->host, query, hex_of(arena, key));
}

static const char *base64url_of(struct arena *arena, const char *text)
{
    char *base64 = arena_alloc(arena, 2 * strlen(text) + 4);
    EVP_EncodeBlock((unsigned char *)base64, (const unsigned char *)text, (int)strlen(text));
    for (char *c = base64; *c; c++)
        *c = (char)(*c == '+' ? '-' : *c == '/' ? '_' : *c == '=' ? '\0' : *c);
    return base64;
}

bool aws_msk_token(const struct aws_config *config, const char *broker, const atomic_bool *is_cancelled,
                   struct arena *arena, struct credentials *token, struct error *err)
{
    struct signing signing = { *config, "kafka-cluster", .query = "Action=kafka-cluster%3AConnect" };
    if (!prepare(&signing, broker, is_cancelled, arena, err))
        return false;
    signing.host = arena_format(arena, "kafka.%s.amazonaws.com", signing.config.region);
    const char *url =
        arena_format(arena, "https://%s&User-Agent=outboxd%%2F" OUTBOXD_VERSION, presign(arena, &signing));
    *token = (struct credentials){ base64url_of(arena, url),
                                   .expires = MIN(signing.credentials.expires,
                                                  signing.time + LIFE_SECONDS * SECOND) };
    return true;
}

const char *aws_rds_password(struct properties keywords, struct arena *arena, struct error *err)
{
    char *host = arena_format(arena, "%s:%s", property_value(keywords, "host"),
                              property_value(keywords, "port") ?: aws_variable("PGPORT") ?: "5432");
    for (char *c = host; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    struct signing signing = { postgres_aws(keywords), "rds-db", host,
                               .query = arena_format(arena, "Action=connect&DBUser=%s",
                                                     url_escape(arena, property_value(keywords, "user"))) };
    return prepare(&signing, host, NULL, arena, err) ? presign(arena, &signing) : NULL;
}
