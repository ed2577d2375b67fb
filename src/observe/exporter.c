#include "observe/exporter.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/backoff.h"
#include "base/text.h"
#include "base/web.h"
#include "observe/json.h"
#include "observe/log.h"
#include "observe/trace.h"

#define GATHER_TIME (100 * MILLISECOND)
#define LONGEST_RETRY_WAIT (5 * SECOND)
#define LONGEST_RETRY_AFTER HOUR
#define PARTING_TIME SECOND

enum {
    SPANS_PER_REQUEST = 128,
    SPAN_KIND_PRODUCER = 4,
    STATUS_CODE_ERROR = 2,
};

struct exporter {
    CURL *curl;
    const char *url;
    const struct stop *stop;
    struct status_board *board;
    usec_t not_before; /* as the collector has asked */
    usec_t leave_by;   /* 0 until the request to stop has been seen */
};

/* OTLP writes 64-bit integers as strings. */
static json_t *decimal(int64_t number)
{
    return json_sprintf("%" PRId64, number);
}

static void add_attribute(json_t *attributes, const char *key, const char *type, json_t *value)
{
    json_array_append_new(attributes, json_pack("{ss s{so}}", "key", key, "value", type, value));
}

static void add_text(json_t *attributes, const char *key, const char *text)
{
    if (text)
        add_attribute(attributes, key, "stringValue", json_printable(text));
}

/* The names are those of OpenTelemetry's conventions for messaging. */
static json_t *attributes_of(const struct span *span)
{
    json_t *attributes = json_array();
    add_text(attributes, "messaging.system", "kafka");
    add_text(attributes, "messaging.operation.name", "send");
    add_text(attributes, "messaging.operation.type", "send");
    add_text(attributes, "messaging.destination.name", span->topic);
    add_text(attributes, "messaging.message.id", span->event_id);
    add_text(attributes, "outboxd.outbox", span->outbox);
    add_text(attributes, "error.type", span->failure);
    if (span->partition >= 0)
        add_attribute(attributes, "messaging.destination.partition.id", "stringValue",
                      decimal(span->partition));
    if (span->offset >= 0)
        add_attribute(attributes, "messaging.kafka.offset", "intValue", decimal(span->offset));
    return attributes;
}

static json_t *span_json(const struct span *span)
{
    const struct track *track = &span->track;
    scoped(char) name = text_format("send%s%s", span->topic ? " " : "", span->topic ?: "");
    json_t *status = span->failure ? json_pack("{si}", "code", STATUS_CODE_ERROR) : NULL;
    return json_pack("{ss so ss so* so si so so so so*}", "traceId", track->parent.trace_id, "spanId",
                     json_sprintf("%016" PRIx64, track->id), "parentSpanId", track->parent.span_id,
                     "traceState", span->state ? json_printable(span->state) : NULL, "name",
                     json_printable(name), "kind", SPAN_KIND_PRODUCER, "startTimeUnixNano",
                     decimal(span->start * 1000), "endTimeUnixNano", decimal(span->end * 1000), "attributes",
                     attributes_of(span), "status", status);
}

/* An ExportTraceServiceRequest, which the caller frees. */
static char *otlp_request(struct span *const *spans, size_t count)
{
    json_t *resource = json_array();
    add_text(resource, "service.name", secure_getenv("OTEL_SERVICE_NAME") ?: "outboxd");
    add_text(resource, "service.version", OUTBOXD_VERSION);
    json_t *list = json_array();
    array_foreach(span, spans, count)
        json_array_append_new(list, span_json(*span));
    return json_finish(json_pack("{s[{s{so} s[{s{ss ss} so}]}]}", "resourceSpans", "resource", "attributes",
                                 resource, "scopeSpans", "scope", "name", "outboxd", "version",
                                 OUTBOXD_VERSION, "spans", list));
}

static bool is_out_of_time(struct exporter *exporter)
{
    if (!exporter->leave_by && stop_requested(exporter->stop))
        exporter->leave_by = clock_now() + PARTING_TIME;
    return exporter->leave_by && clock_now() >= exporter->leave_by;
}

static int on_progress(void *exporter, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return is_out_of_time(exporter);
}

/* A collector may take a request, and reject some of its spans for good. */
static size_t count_rejected(const char *reply)
{
    scoped(json_t) response = json_loads(reply, 0, NULL);
    const json_t *partial = json_object_get(response, "partialSuccess");
    const json_t *number = json_object_get(partial, "rejectedSpans");
    long long rejected =
        json_is_string(number) ? strtoll(json_string_value(number), NULL, 10) : json_integer_value(number);
    if (rejected > 0)
        log_warn("the collector rejected %lld of the spans: %.300s", rejected,
                 json_string_value(json_object_get(partial, "errorMessage")) ?: "it gave no reason");
    return (size_t)MAX(rejected, 0);
}

/* The error never names the endpoint, which may hold a password. Only an outage is worth another try. */
static bool post(struct exporter *exporter, const char *body, size_t *rejected, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    status_beat(exporter->board);
    curl_easy_setopt(exporter->curl, CURLOPT_POSTFIELDS, body);
    struct web_answer answer = web_perform(exporter->curl, arena, exporter->url);
    if (answer.failure)
        return error_set(err, FAULT_OUTAGE, "%s", answer.failure);

    long status = answer.status;
    if (status / 100 == 2) {
        *rejected = count_rejected(answer.body.data);
        return true;
    }
    curl_off_t seconds = 0;
    curl_easy_getinfo(exporter->curl, CURLINFO_RETRY_AFTER, &seconds);
    if (seconds > 0)
        exporter->not_before = clock_now() + MIN(seconds, LONGEST_RETRY_AFTER / SECOND) * SECOND;
    bool passing = status == 429 || (status >= 502 && status <= 504);
    return error_set(err, passing ? FAULT_OUTAGE : FAULT_CONFIG, "the collector answered with status %ld",
                     status);
}

/* False if a request to stop cut the wait short. */
static bool wait_until(struct exporter *exporter, usec_t time)
{
    while (clock_now() < time && !stop_requested(exporter->stop)) {
        status_beat(exporter->board);
        stop_wait(exporter->stop, -1, 0, MIN(time, clock_now() + SECOND));
    }
    return clock_now() >= time;
}

/* Gives how many of the spans the collector has taken. */
static size_t deliver(struct exporter *exporter, const char *body, size_t count)
{
    unsigned seed = (unsigned)clock_wall();
    for (unsigned failures = 1; wait_until(exporter, exporter->not_before); failures++) {
        struct error err;
        size_t rejected = 0;
        if (post(exporter, body, &rejected, &err))
            return count - MIN(rejected, count);
        if (failures == 1)
            log_warn("cannot export spans to tracing.otlp_endpoint: %s", err.message);
        if (err.kind != FAULT_OUTAGE || stop_requested(exporter->stop))
            break;
        wait_until(exporter, clock_now() + backoff_delay(GATHER_TIME, LONGEST_RETRY_WAIT, failures, &seed));
    }
    return 0;
}

static size_t export_some(struct exporter *exporter)
{
    struct span *spans[SPANS_PER_REQUEST];
    size_t count = trace_take(spans, LENGTH(spans));
    if (count == 0)
        return 0;
    scoped(char) body = otlp_request(spans, count);
    array_foreach(span, spans, count)
        free(*span);
    size_t taken = deliver(exporter, body, count);
    trace_count(taken, true);
    trace_count(count - taken, false);
    return count;
}

static char *traces_url(const char *endpoint)
{
    int length = (int)strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/')
        length--;
    return text_format("%.*s/v1/traces", length, endpoint);
}

void exporter_run(const char *endpoint, const struct stop *stop, struct status_board *board)
{
    scoped(char) url = traces_url(endpoint);
    struct exporter exporter = { web_handle_new(EXPORT_TIMEOUT, (struct tls_config){ 0 }, NULL), url, stop,
                                 .board = board };
    struct curl_slist *headers = must(curl_slist_append(NULL, "Content-Type: application/json"));
    curl_easy_setopt(exporter.curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(exporter.curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(exporter.curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(exporter.curl, CURLOPT_XFERINFODATA, &exporter);

    while (!is_out_of_time(&exporter)) {
        /* A stop that comes during a request may have more spans behind it. */
        bool is_last_call = exporter.leave_by != 0;
        if (export_some(&exporter) == SPANS_PER_REQUEST)
            continue;
        if (is_last_call)
            break;
        status_beat(board);
        stop_wait(stop, -1, 0, clock_now() + GATHER_TIME);
    }
    curl_easy_cleanup(exporter.curl);
    curl_slist_free_all(headers);
}
