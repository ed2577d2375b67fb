#include "login/asking.h"

#include <ctype.h>
#include <errno.h>

#include "config/tree.h"
#include "observe/json.h"

enum {
    LONGEST_TOKEN = 256 << 10,
    LONGEST_CODE = 40,
    HTTP_OK = 200,
};

/* OAuth's or AWS's one word for a refusal. The rest of the answer may repeat what was sent. */
static const char *code_in(struct arena *arena, const char *body)
{
    scoped(json_t) answer = json_loads(body, 0, NULL);
    const char *code =
        json_string_value(json_object_get(answer, "error")) ?: xml_element(arena, body, "Code") ?: "";
    size_t length = 0;
    while (isalpha((unsigned char)code[length]) || code[length] == '_')
        length++;
    return length > 0 && length <= LONGEST_CODE && !code[length] ? arena_format(arena, " (%s)", code) : "";
}

const char *login_ask(struct arena *arena, struct login_request request, struct error *err)
{
    scoped(CURL) curl = web_handle_new(LOGIN_TIMEOUT, (struct tls_config){ .ca_file = request.ca_file },
                                       request.is_cancelled);
    struct curl_slist *headers = request.header ? must(curl_slist_append(NULL, request.header)) : NULL;
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method);
    curl_easy_setopt(curl, CURLOPT_USERNAME, request.username);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, request.password);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, request.is_local ? "*" : NULL);
    if (request.form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.form);
    struct web_answer answer = web_perform(curl, arena, request.url);
    curl_slist_free_all(headers);
    if (answer.failure)
        error_set(err, FAULT_OUTAGE, "asking %s: %s", request.peer, answer.failure);
    else if (answer.status != HTTP_OK)
        error_set(err, FAULT_OUTAGE, "%s answers with status %ld%s", request.peer, answer.status,
                  code_in(arena, answer.body.data));
    return !answer.failure && answer.status == HTTP_OK ? answer.body.data : NULL;
}

const char *xml_element(struct arena *arena, const char *xml, const char *name)
{
    const char *tag = arena_format(arena, "<%s>", name);
    const char *start = strstr(xml, tag);
    if (!start)
        return NULL;
    start += strlen(tag);
    return trimmed(arena, (struct slice){ start, strcspn(start, "<") });
}

bool token_is_well_formed(const char *token)
{
    for (const char *c = token; *c; c++)
        if (!isprint((unsigned char)*c))
            return false;
    return *token != '\0';
}

const char *token_from_file(struct arena *arena, const char *path, const char *setting, struct error *err)
{
    size_t size = 0;
    scoped(char) content = real_environment.file(path, &size);
    const char *token = content ? trimmed(arena, (struct slice){ content, size }) : NULL;
    if (token && size <= LONGEST_TOKEN && token_is_well_formed(token))
        return token;
    error_set(err, FAULT_OUTAGE, "reading the file of %s: %s", setting,
              token ? "it does not hold a token on one line" : strerror(errno));
    return NULL;
}
