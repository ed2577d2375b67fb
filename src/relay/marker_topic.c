#include "relay/marker_topic.h"

struct own_topic marker_topic_of(const struct outbox_config *config)
{
    static const struct property compacted[] = { { "cleanup.policy", "compact" }, { 0 } };
    /* The segment that is being written is never compacted. */
    return (struct own_topic){ config->marker_topic, compacted, { "segment.bytes", "16777216" } };
}

struct delivery_report marker_topic_send(struct relay *relay, struct arena *arena, struct record record,
                                         usec_t deadline)
{
    record.topic = slice_of(relay->config->marker_topic);
    struct outgoing outgoing = { .record = &record };
    publisher_send(relay->publisher, (struct wave){ arena, &outgoing, 1 }, deadline);
    return outgoing.report;
}

bool marker_topic_refuse(const struct relay *relay, struct delivery_report report, struct error *err)
{
    return error_set(err, FAULT_OUTAGE, "writing the %s: %s",
                     relay->source->position ? "position" : "exactly-once marker",
                     report.reason ?: "the transaction failed or ran out of time");
}

bool marker_topic_probe(struct relay *relay, struct arena *arena, usec_t deadline, enum retention *retention,
                        struct error *err)
{
    struct delivery_report report =
        marker_topic_send(relay, arena, (struct record){ .payload = slice_of("") }, deadline);
    *retention = report.status == REPORT_REFUSED ? RETENTION_FOR_EVER : RETENTION_LIMITED;
    return report.status == REPORT_DELIVERED || report.status == REPORT_REFUSED ||
           marker_topic_refuse(relay, report, err);
}

bool marker_topic_check(const struct relay *relay, enum retention retention, struct error *err)
{
    const char *name = relay->config->marker_topic;
    if (retention == RETENTION_FOR_EVER)
        return true;
    error_set(err, FAULT_OUTBOX, "topic \"%s\" lets %s", name,
              relay->source->position ? "the position expire"
                                      : "markers expire, after which a batch could be sent twice");
    return error_hint(err, "kafka-configs.sh --alter --topic %s --add-config cleanup.policy=compact", name);
}
