#include "inbox/endpoint.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

#include "base/text.h"
#include "base/web.h"

enum {
    MOST_HEADER_BYTES = 32 << 10,
    MOST_RESULT_BYTES = 512 << 10, /* its reply must fit a topic's default limit */
    LONGEST_RETRY_AFTER_SECONDS = 3600,
};

struct post {
    const struct inbox_config *inbox;
    CURL *curl;
    struct curl_slist *headers;
    size_t header_bytes;
    char *body;
    size_t body_size;
    bool is_body_cut;
};

static CURL *handle_for(const struct inbox_config *inbox)
{
    CURL *curl = web_handle_new(inbox->timeout, inbox->tls, NULL);
    curl_easy_setopt(curl, CURLOPT_URL, inbox->url.text);
    return curl;
}

static bool no_answer(CURLcode code, struct error *err)
{
    return error_set(err, FAULT_OUTAGE, "the endpoint does not answer: %s", curl_easy_strerror(code));
}

bool endpoint_reach(const struct inbox_config *inbox, struct error *err)
{
    scoped(CURL) curl = handle_for(inbox);
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    CURLcode code = curl_easy_perform(curl);
    return !code || no_answer(code, err);
}

/* Percent-encodes what HTTP would not carry as it is. */
static const char *escape(struct arena *arena, struct slice text, bool is_name)
{
    size_t size = MIN(text.size, MOST_HEADER_BYTES);
    char *escaped = arena_alloc(arena, 3 * size + 1);
    char *to = escaped;
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        bool is_plain = is_name ? isalnum(byte) || byte == '-' || byte == '_' || byte == '.'
                                : (isgraph(byte) && byte != '%') || (byte == ' ' && i > 0 && i + 1 < size);
        to += snprintf(to, sizeof "%00", is_plain ? "%c" : "%%%02X", byte);
    }
    *to = '\0';
    return escaped;
}

static void add_line(struct post *post, const char *name, const char *value)
{
    /* That is how libcurl is told to send an empty one. */
    scoped(char) line = text_format("%s%s%s", name, *value ? ": " : ";", value);
    post->header_bytes += strlen(line);
    post->headers = must(curl_slist_append(post->headers, line));
}

/* Unless the config has one of that name. */
static void add_default(struct post *post, const char *name, const char *value)
{
    array_foreach(header, post->inbox->headers.items, post->inbox->headers.count)
        if (strcasecmp(header->name, name) == 0)
            return;
    if (value)
        add_line(post, name, value);
}

/* For a header that has a meaning in HTTP too. */
static const char *printable_value(struct arena *arena, const struct record *record, const char *name)
{
    const struct header *header = record_header(record, name);
    if (!header || header->value.size == 0)
        return NULL;
    array_foreach(byte, header->value.data, header->value.size)
        if (!isprint((unsigned char)*byte))
            return NULL;
    return arena_copy(arena, header->value).data;
}

static void add_record(struct post *post, const struct message *message)
{
    scoped_struct(arena) arena = arena_new();
    const struct record *record = &message->record;
    add_default(post, "Content-Type", printable_value(arena, record, "content-type") ?: "application/json");
    add_default(post, "traceparent", printable_value(arena, record, "traceparent"));
    add_default(post, "tracestate", printable_value(arena, record, "tracestate"));
    add_line(post, "Outboxd-Topic", escape(arena, record->topic, false));
    add_line(post, "Outboxd-Partition", arena_format(arena, "%d", record->partition));
    add_line(post, "Outboxd-Offset", arena_format(arena, "%" PRId64, message->offset));
    if (record->timestamp)
        add_line(post, "Outboxd-Timestamp", arena_format(arena, "%" PRId64, record->timestamp));
    if (record->key.data)
        add_line(post, "Outboxd-Key", escape(arena, record->key, false));
    if (!record->payload.data)
        add_line(post, "Outboxd-Tombstone", "true");
    array_foreach(header, record->headers, record->header_count)
        if (header->value.data && post->header_bytes <= MOST_HEADER_BYTES)
            add_line(post, arena_format(arena, "Outboxd-Header-%s", escape(arena, header->name, true)),
                     escape(arena, header->value, false));
}

static size_t keep_body(const char *bytes, size_t size, size_t count, void *context)
{
    struct post *post = context;
    size *= count;
    post->is_body_cut |= post->inbox->saga && post->body_size + size > MOST_RESULT_BYTES;
    if (post->inbox->saga && !post->is_body_cut && size > 0) {
        post->body = must(realloc(post->body, post->body_size + size));
        memcpy(post->body + post->body_size, bytes, size);
        post->body_size += size;
    }
    return size;
}

struct post *post_new(const struct inbox_config *inbox, const struct message *message, const char *key,
                      struct error *err)
{
    scoped_struct(post) post = allocate(struct post, 1);
    post->inbox = inbox;
    add_record(post, message);
    if (post->header_bytes > MOST_HEADER_BYTES) {
        error_set(err, FAULT_ROW, "its key and headers come to more than 32 KiB");
        return NULL;
    }
    add_line(post, "Idempotency-Key", key);
    array_foreach(header, inbox->headers.items, inbox->headers.count)
        add_line(post, header->name, header->value);
    post->headers = must(curl_slist_append(post->headers, "Expect:"));

    CURL *curl = post->curl = handle_for(inbox);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, post->headers);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, message->record.payload.data ?: "");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)message->record.payload.size);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, post);
    return take(post);
}

void post_free(struct post *post)
{
    if (!post)
        return;
    curl_easy_cleanup(post->curl);
    curl_slist_free_all(post->headers);
    free(post->body);
    free(post);
}

CURL *post_handle(const struct post *post)
{
    return post->curl;
}

static enum fault fault_of(int status)
{
    if (status == 408 || status == 429 || (status >= 502 && status <= 504))
        return FAULT_OUTAGE;
    return status == 401 || (status >= 403 && status <= 405) ? FAULT_OUTBOX : FAULT_ROW;
}

bool post_judge(const struct post *post, CURLcode code, struct answer *answer, struct error *err)
{
    long status = 0;
    curl_off_t seconds = 0;
    curl_easy_getinfo(post->curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(post->curl, CURLINFO_RETRY_AFTER, &seconds);
    *answer = (struct answer){ (int)status,
                               { post->body, post->body_size },
                               MIN(MAX(seconds, 0), LONGEST_RETRY_AFTER_SECONDS) * SECOND };
    if (code)
        return no_answer(code, err);
    bool is_refusal = post->inbox->saga && (status == 402 || status == 409 || status == 422);
    if (status / 100 == 2 || is_refusal)
        return !post->is_body_cut || error_set(err, FAULT_ROW, "the endpoint's answer is over 512 KiB");
    error_set(err, fault_of(answer->status), "the endpoint answers with status %d%s", answer->status,
              status / 100 == 3 ? ", and redirects are not followed" : "");
    return err->kind == FAULT_OUTBOX && error_hint(err, "see the inbox's `url` and `headers`");
}
