#include "login/aws_credentials.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <strings.h>
#include <time.h>

#include "observe/json.h"

#define CONTAINER_ADDRESS "169.254.170.2"
#define INSTANCE_URL "http://169.254.169.254"

DEFINE_SCOPED(CURLU, curl_url_cleanup)

struct asker {
    const char *region;
    const atomic_bool *is_cancelled;
};

const char *aws_variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : NULL;
}

static bool complete(struct credentials *fresh, const char *expiration, const char *peer, struct error *err)
{
    struct tm utc = { 0 };
    if (!fresh->key_id || !fresh->secret || !expiration || !strptime(expiration, "%Y-%m-%dT%H:%M:%S", &utc))
        return error_set(err, FAULT_OUTAGE, "the answer of %s has no credentials", peer);
    fresh->expires = timegm(&utc) * SECOND;
    return true;
}

static bool ask_sts(const void *context, struct arena *arena, struct credentials *fresh, struct error *err)
{
    const struct asker *asker = context;
    const char *role = aws_variable("AWS_ROLE_ARN");
    if (!role)
        return error_set(err, FAULT_OUTAGE, "AWS_WEB_IDENTITY_TOKEN_FILE is set, and AWS_ROLE_ARN is not");
    const char *token = token_from_file(arena, aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"),
                                        "AWS_WEB_IDENTITY_TOKEN_FILE", err);
    if (!token)
        return false;
    const char *url = aws_variable("AWS_ENDPOINT_URL_STS") ?: aws_variable("AWS_ENDPOINT_URL")
                          ?: arena_format(arena, "https://sts.%s.amazonaws.com%s/", asker->region,
                                          text_starts_with(asker->region, "cn-") ? ".cn" : "");
    /* MSK refuses to authenticate a connection again under another session name. */
    const char *form = arena_format(arena,
                                    "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=%s&"
                                    "RoleSessionName=%s&WebIdentityToken=%s",
                                    url_escape(arena, role),
                                    url_escape(arena, aws_variable("AWS_ROLE_SESSION_NAME") ?: "outboxd"),
                                    url_escape(arena, token));
    struct login_request request = { "AWS STS", url, .form = form, .ca_file = aws_variable("AWS_CA_BUNDLE"),
                                     .is_cancelled = asker->is_cancelled };
    const char *body = login_ask(arena, request, err);
    if (!body)
        return error_hint(err, "see the trust policy of the role in AWS_ROLE_ARN");
    *fresh = (struct credentials){ xml_element(arena, body, "SessionToken"),
                                   xml_element(arena, body, "AccessKeyId"),
                                   .secret = xml_element(arena, body, "SecretAccessKey") };
    return complete(fresh, xml_element(arena, body, "Expiration"), request.peer, err);
}

static const char *text_in(struct arena *arena, const json_t *object, const char *name)
{
    return arena_copy(arena, slice_of(json_string_value(json_object_get(object, name)))).data;
}

static bool ask_for_json(struct arena *arena, struct login_request request, struct credentials *fresh,
                         struct error *err)
{
    const char *body = login_ask(arena, request, err);
    if (!body)
        return false;
    scoped(json_t) answer = json_loads(body, 0, NULL);
    *fresh = (struct credentials){ text_in(arena, answer, "Token"), text_in(arena, answer, "AccessKeyId"),
                                   .secret = text_in(arena, answer, "SecretAccessKey") };
    return complete(fresh, text_in(arena, answer, "Expiration"), request.peer, err);
}

/* The token and the keys may travel unencrypted only within the machine. */
static bool is_safe_for_container(const char *text)
{
    static const char *const hosts[] = { "localhost", "[::1]", CONTAINER_ADDRESS, "169.254.170.23",
                                         "[fd00:ec2::23]" };
    scoped(CURLU) url = must(curl_url());
    char *host = NULL;
    if (curl_url_set(url, CURLUPART_URL, text, 0) || curl_url_get(url, CURLUPART_HOST, &host, 0))
        return false;
    struct in_addr address;
    bool is_safe =
        text_starts_with(text, "https://") ||
        names_include((struct names){ (const char **)hosts, .count = LENGTH(hosts) }, host) ||
        (inet_pton(AF_INET, host, &address) && ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
    curl_free(host);
    return is_safe;
}

static bool ask_container(const void *context, struct arena *arena, struct credentials *fresh,
                          struct error *err)
{
    static const char token_variable[] = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";
    const char *path = aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *url = path ? arena_format(arena, "http://" CONTAINER_ADDRESS "%s", path)
                           : aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (!is_safe_for_container(url))
        return error_set(
            err, FAULT_OUTAGE,
            "the container's credential endpoint is neither https, nor on loopback, nor ECS's or EKS's");
    const char *token = aws_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    if (aws_variable(token_variable) &&
        !(token = token_from_file(arena, aws_variable(token_variable), token_variable, err)))
        return false;
    if (token && !token_is_well_formed(token))
        return error_set(err, FAULT_OUTAGE, "AWS_CONTAINER_AUTHORIZATION_TOKEN is not one line of text");
    return ask_for_json(arena,
                        (struct login_request){
                            "the container's credential endpoint", url,
                            .header = token ? arena_format(arena, "Authorization: %s", token) : NULL,
                            .is_local = true, .is_cancelled = ((const struct asker *)context)->is_cancelled },
                        fresh, err);
}

/* By version 2 of the service, in which a session comes first. */
static bool ask_instance(const void *context, struct arena *arena, struct credentials *fresh,
                         struct error *err)
{
    const char *base = aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") ?: INSTANCE_URL;
    base = arena_format(arena, "%s%slatest", base, base[strlen(base) - 1] == '/' ? "" : "/");
    struct login_request request = { "the instance's metadata service",
                                     arena_format(arena, "%s/api/token", base),
                                     "PUT",
                                     .header = "X-aws-ec2-metadata-token-ttl-seconds: 60",
                                     .is_local = true,
                                     .is_cancelled = ((const struct asker *)context)->is_cancelled };
    const char *session = login_ask(arena, request, err);
    if (!session)
        return error_hint(err, "from a container, the instance's hop limit for metadata must be 2");
    request.method = NULL;
    request.header =
        arena_format(arena, "X-aws-ec2-metadata-token: %.*s", (int)strcspn(session, "\r\n"), session);
    request.url = arena_format(arena, "%s/meta-data/iam/security-credentials/", base);
    const char *role = login_ask(arena, request, err);
    if (!role)
        return error_hint(err, "does the instance have a role?");
    request.url = arena_format(arena, "%s%.*s", request.url, (int)strcspn(role, "\r\n"), role);
    return ask_for_json(arena, request, fresh, err);
}

bool aws_credentials(const struct aws_config *config, const atomic_bool *is_cancelled, struct arena *arena,
                     struct credentials *credentials, struct error *err)
{
    *credentials = (struct credentials){ aws_variable("AWS_SESSION_TOKEN"), aws_variable("AWS_ACCESS_KEY_ID"),
                                         aws_variable("AWS_SECRET_ACCESS_KEY"), NEVER };
    if (credentials->key_id)
        return credentials->secret ||
               error_set(err, FAULT_OUTAGE, "AWS_ACCESS_KEY_ID is set, and AWS_SECRET_ACCESS_KEY is not");

    const struct asker asker = { config->region, is_cancelled };
    if (aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"))
        return credentials_get("AWS role", ask_sts, &asker, arena, credentials, err);
    if (aws_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
        aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
        return credentials_get("AWS container", ask_container, &asker, arena, credentials, err);
    if (config->instance_role && strcasecmp(aws_variable("AWS_EC2_METADATA_DISABLED") ?: "", "true") != 0)
        return credentials_get("AWS instance", ask_instance, &asker, arena, credentials, err);
    error_set(err, FAULT_OUTAGE, "the environment names no AWS credentials");
    return error_hint(
        err, "set AWS_ACCESS_KEY_ID, AWS_WEB_IDENTITY_TOKEN_FILE or AWS_CONTAINER_CREDENTIALS_FULL_URI; "
             "on EC2, add \"aws_instance_role: true\" beside aws_iam");
}
