#include "cli/daemon.h"

#include "base/text.h"
#include "base/web.h"

#define ANSWER_WITHIN (3 * SECOND)

enum {
    HTTP_OK = 200,
};

/* A daemon that listens on every address is asked on the loopback one. */
static char *url_of(const char *listen, const char *path)
{
    static const struct property loopbacks[] = { { ":", "127.0.0.1" },
                                                 { "0.0.0.0:", "127.0.0.1" },
                                                 { "[::]:", "[::1]" } };
    array_foreach(loopback, loopbacks, LENGTH(loopbacks))
        if (text_starts_with(listen, loopback->name))
            return text_format("http://%s:%s%s", loopback->value, listen + strlen(loopback->name), path);
    return text_format("http://%s%s", listen, path);
}

char *daemon_get(const char *listen, const char *path, struct error *err)
{
    scoped(char) url = url_of(listen, path);
    scoped(CURL) curl = web_handle_new(ANSWER_WITHIN, (struct tls_config){ 0 }, NULL);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_URL, url);
    struct writer writer;
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, writer_open(&writer));
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);

    scoped(char) body = writer_close(&writer);
    if (code == CURLE_OK && status == HTTP_OK)
        return take(body);
    if (code != CURLE_OK)
        error_set(err, FAULT_OUTAGE, "%s: %s", url, curl_easy_strerror(code));
    else
        error_set(err, FAULT_OUTAGE, "%s answered %ld: %.*s", url, status, (int)strcspn(body, "\n"), body);
    return NULL;
}

json_t *daemon_status(const struct config *config, struct error *err)
{
    if (!config->http_listen.text) {
        error_set(err, FAULT_OUTAGE, "the config has no http.listen at which to ask the daemon");
        return NULL;
    }
    scoped(char) body = daemon_get(config->http_listen.text, "/status", err);
    scoped(json_t) answer = body ? json_loads(body, 0, NULL) : NULL;
    if (json_is_array(json_object_get(answer, "outboxes")))
        return take(answer);
    if (body)
        error_set(err, FAULT_OUTAGE, "what answers at %s is not outboxd", config->http_listen.text);
    return NULL;
}

json_t *daemon_entry(const json_t *status, const char *list, const char *name)
{
    scoped(json_t) shown = json_printable(name);
    size_t i;
    json_t *entry;
    json_array_foreach(json_object_get(status, list), i, entry)
        if (json_equal(json_object_get(entry, "name"), shown))
            return entry;
    return NULL;
}
