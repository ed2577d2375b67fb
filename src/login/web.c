#include "login/web.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>

#include "config/tree.h"
#include "observe/json.h"

#include "base/text.h"

DEFINE_SCOPED(CURL, curl_easy_cleanup)

enum {
    LARGEST_ANSWER = 256 << 10,
    LONGEST_CODE = 40,
    HTTP_OK = 200,
};

static size_t keep_answer(const char *bytes, size_t size, size_t count, void *out)
{
    return ftell(out) < LARGEST_ANSWER ? fwrite(bytes, size, count, out) : 0;
}

static int on_progress(void *is_cancelled, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return is_cancelled && *(const atomic_bool *)is_cancelled;
}

static void configure(CURL *curl, const struct web_request *request)
{
    const struct {
        CURLoption option;
        const char *text;
    } texts[] = {
        { CURLOPT_URL, request->url },
        { CURLOPT_USERAGENT, "outboxd/" OUTBOXD_VERSION },
        { CURLOPT_CUSTOMREQUEST, request->method },
        { CURLOPT_POSTFIELDS, request->form },
        { CURLOPT_USERNAME, request->username },
        { CURLOPT_PASSWORD, request->password },
        { CURLOPT_CAINFO, request->ca_file },
        { CURLOPT_NOPROXY, request->is_local ? "*" : NULL },
        { CURLOPT_PROTOCOLS_STR, "http,https" },
    };
    array_foreach(each, texts, LENGTH(texts))
        if (each->text)
            curl_easy_setopt(curl, each->option, each->text);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* never wait for a lookup that has timed out */
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(LOGIN_TIMEOUT / MILLISECOND));
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, request->is_cancelled);
}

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

const char *web_ask(struct arena *arena, struct web_request request, struct error *err)
{
    scoped(CURL) curl = must(curl_easy_init());
    struct curl_slist *headers = request.header ? must(curl_slist_append(NULL, request.header)) : NULL;
    struct writer writer;
    configure(curl, &request);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, writer_open(&writer));
    CURLcode code = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    char *body = writer_close(&writer);
    arena_adopt(arena, body, free);

    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (code)
        error_set(err, FAULT_OUTAGE, "asking %s: %s", request.peer,
                  code == CURLE_WRITE_ERROR ? "its answer is over 256 KiB" : curl_easy_strerror(code));
    else if (status != HTTP_OK)
        error_set(err, FAULT_OUTAGE, "%s answers with status %ld%s", request.peer, status,
                  code_in(arena, body));
    return !code && status == HTTP_OK ? body : NULL;
}

const char *web_escape(struct arena *arena, const char *text)
{
    char *escaped = must(curl_easy_escape(NULL, text, 0));
    arena_adopt(arena, escaped, curl_free);
    return escaped;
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
    if (token && size <= LARGEST_ANSWER && token_is_well_formed(token))
        return token;
    error_set(err, FAULT_OUTAGE, "reading the file of %s: %s", setting,
              token ? "it does not hold a token on one line" : strerror(errno));
    return NULL;
}
