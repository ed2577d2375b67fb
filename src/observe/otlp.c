#include "observe/otlp.h"

#include <inttypes.h>

#include "base/text.h"
#include "observe/json.h"

enum {
    SPAN_KIND_PRODUCER = 4,
    STATUS_CODE_ERROR = 2,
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

char *otlp_request(struct span *const *spans, size_t count)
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
