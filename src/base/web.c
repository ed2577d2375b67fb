#include "base/web.h"

#include "base/text.h"

enum {
    LARGEST_ANSWER = 4 << 20,
};

static int on_progress(void *is_cancelled, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return *(const atomic_bool *)is_cancelled;
}

CURL *web_handle_new(usec_t timeout, struct tls_config tls, const atomic_bool *is_cancelled)
{
    CURL *curl = must(curl_easy_init());
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "outboxd/" OUTBOXD_VERSION);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* never wait for a lookup that has timed out */
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)(timeout / MILLISECOND));
    if (tls.ca_file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, tls.ca_file);
    curl_easy_setopt(curl, CURLOPT_SSLCERT, tls.certificate_file);
    curl_easy_setopt(curl, CURLOPT_SSLKEY, tls.key_file);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, (long)!is_cancelled);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, is_cancelled);
    return curl;
}

static size_t keep_answer(const char *bytes, size_t size, size_t count, void *out)
{
    return ftell(out) < LARGEST_ANSWER ? fwrite(bytes, size, count, out) : 0;
}

struct web_answer web_perform(CURL *curl, struct arena *arena, const char *url)
{
    struct writer writer;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, writer_open(&writer));
    CURLcode code = curl_easy_perform(curl);
    char *body = writer_close(&writer);
    arena_adopt(arena, body, free);
    struct web_answer answer = { .body = { body, writer.size } };
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &answer.status);
    if (code)
        answer.failure = code == CURLE_WRITE_ERROR ? "its answer is over 4 MiB" : curl_easy_strerror(code);
    return answer;
}

const char *web_escape(struct arena *arena, struct slice text)
{
    char *escaped = must(curl_easy_escape(NULL, text.size > 0 ? text.data : "", (int)text.size));
    arena_adopt(arena, escaped, curl_free);
    return escaped;
}
