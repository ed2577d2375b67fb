#include <curl/curl.h>

#include "base/text.h"
#include "cli/commands.h"

enum {
    TIMEOUT_SECONDS = 3,
};

/* A daemon that listens on every address is asked on the loopback one. */
static char *health_url(const char *listen)
{
    static const struct property loopbacks[] = { { ":", "127.0.0.1" },
                                                 { "0.0.0.0:", "127.0.0.1" },
                                                 { "[::]:", "[::1]" } };
    array_foreach(loopback, loopbacks, LENGTH(loopbacks))
        if (strncmp(listen, loopback->name, strlen(loopback->name)) == 0)
            return text_format("http://%s:%s/healthz", loopback->value, listen + strlen(loopback->name));
    return text_format("http://%s/healthz", listen);
}

static bool ask(const char *url, struct error *err)
{
    struct writer writer;
    long status = 0;
    CURL *curl = must(curl_easy_init());
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, writer_open(&writer));
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    scoped(char) body = writer_close(&writer);
    if (code != CURLE_OK)
        return error_set(err, FAULT_OUTAGE, "%s: %s", url, curl_easy_strerror(code));
    return status == 200 ||
           error_set(err, FAULT_OUTAGE, "%s answered %ld: %.*s", url, status, (int)strcspn(body, "\n"), body);
}

static int health(const struct invocation *invocation)
{
    int status;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;
    struct error err;
    if (!config->http_listen.text) {
        error_set(&err, FAULT_OUTAGE, "the config has no http.listen, so the daemon cannot be asked");
        error_hint(&err, "add \"http: {listen: 127.0.0.1:9380}\"");
        return command_fail(&err);
    }
    scoped(char) url = health_url(config->http_listen.text);
    if (!ask(url, &err))
        return command_fail(&err);
    puts("ok");
    return EXIT_SUCCESS;
}

const struct command health_command = {
    .name = "health",
    .summary = "Ask the running daemon whether its workers are alive",
    .run = health,
};
