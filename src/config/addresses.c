/* Where to listen, and where to send spans. */
#include <arpa/inet.h>
#include <curl/curl.h>
#include <stdint.h>

#include "config/parsers.h"

#define DIGITS "0123456789"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_" DIGITS

DEFINE_SCOPED(CURLU, curl_url_cleanup)

static bool is_port(const char *text)
{
    long port = strtol(text, NULL, 10);
    return text[strspn(text, DIGITS)] == '\0' && port > 0 && port <= UINT16_MAX;
}

static bool is_host(struct arena *arena, struct slice host)
{
    if (host.size < 2 || host.data[0] != '[' || host.data[host.size - 1] != ']')
        return strspn(host.data, HOST_CHARACTERS) == host.size;
    struct in6_addr address;
    const char *inside = arena_copy(arena, (struct slice){ host.data + 1, host.size - 2 }).data;
    return inet_pton(AF_INET6, inside, &address) == 1;
}

bool parse_listen_address(const struct field *field, void *target)
{
    struct setting *setting = target;
    if (!parse_setting(field, setting))
        return false;
    if (!setting->text)
        return true;
    const char *colon = strrchr(setting->text, ':');
    if (colon && is_port(colon + 1) &&
        is_host(field->arena, (struct slice){ setting->text, (size_t)(colon - setting->text) }))
        return true;
    field_refuse(field, "this is not HOST:PORT");
    return error_hint(field->err, "write 127.0.0.1:9464, \"[::1]:9464\", or \":9464\" for every address");
}

static bool is_http_url(const char *text)
{
    scoped(CURLU) url = must(curl_url());
    bool is_http = strncmp(text, "http://", strlen("http://")) == 0 ||
                   strncmp(text, "https://", strlen("https://")) == 0;
    return is_http && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
}

/* The error does not quote it: a URL may hold a password or a token. */
bool parse_http_url(const struct field *field, void *target)
{
    struct setting *setting = target;
    if (!parse_setting(field, setting))
        return false;
    if (!setting->text || is_http_url(setting->text))
        return true;
    field_refuse(field, "this is not an http or https URL");
    return error_hint(field->err, "write one like http://localhost:4318");
}
