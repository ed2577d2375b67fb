#include "deadletter/resolver.h"

#include <sys/param.h>

#include "base/topic.h"
#include "kafka/publisher.h"

#define CONFIRM_WITHIN (30 * SECOND)
#define TOPIC_SPREADS_WITHIN (5 * SECOND)

enum {
    BATCH_LETTERS = 500,
    BATCH_BYTES = 8 << 20,
};

struct resolver {
    struct resolver_options options;
    struct publisher *publisher;
    struct dead_letter *letters[BATCH_LETTERS];
    size_t count;
    size_t bytes;
};

struct resolver *resolver_new(struct resolver_options options)
{
    struct resolver *resolver = allocate(struct resolver, 1);
    resolver->options = options;
    resolver->publisher = publisher_new(options.mailbox->kafka, NULL, CONFIRM_WITHIN);
    return resolver;
}

static void release_letters(struct resolver *resolver)
{
    while (resolver->count > 0)
        dead_letter_free(resolver->letters[--resolver->count]);
    resolver->bytes = 0;
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    publisher_free(resolver->publisher);
    release_letters(resolver);
    free(resolver);
}

static bool is_unanswered(const struct delivery_report *report)
{
    return report->status == REPORT_NOT_SENT || report->status == REPORT_IN_FLIGHT ||
           report->status == REPORT_SUSPECT;
}

static const char *failure_of(const struct delivery_report *report)
{
    if (report->status == REPORT_DELIVERED)
        return NULL;
    return is_unanswered(report) ? "Kafka did not confirm it in time" : report->reason;
}

/* Both lie beside the letters. A record whose report says that it has failed already is left out. */
static void send_each(struct resolver *resolver, struct arena *arena, const struct record *records,
                      struct delivery_report *reports)
{
    struct wave wave = { arena, arena_array(arena, struct outgoing, resolver->count), 0 };
    for (size_t i = 0; i < resolver->count; i++)
        if (!failure_of(&reports[i]))
            wave.items[wave.count++].record = &records[i];
    publisher_send_all(resolver->publisher, wave, clock_now() + CONFIRM_WITHIN);
    wave_foreach(outgoing, wave)
        reports[outgoing->record - records] = outgoing->report;
}

static void send_again(struct resolver *resolver, struct arena *arena, struct delivery_report *reports)
{
    struct record *records = arena_array(arena, struct record, resolver->count);
    for (size_t i = 0; i < resolver->count; i++) {
        records[i] = resolver->letters[i]->record;
        /* A negative one may be why the letter died, and could never be sent. */
        records[i].partition = MAX(records[i].partition, ANY_PARTITION);
        records[i].timestamp = MAX(records[i].timestamp, 0);
        if (!topic_name_is_legal(records[i].topic))
            reports[i] =
                (struct delivery_report){ REPORT_REFUSED, .reason = "it has no legal topic; --to names one" };
    }
    send_each(resolver, arena, records, reports);
}

/* Those that `sent` calls delivered have earned the verdict. */
static bool remember(struct resolver *resolver, struct arena *arena, const struct delivery_report *sent,
                     struct error *err)
{
    const struct resolver_options *options = &resolver->options;
    struct record *verdicts = arena_array(arena, struct record, resolver->count);
    struct delivery_report *written = arena_array(arena, struct delivery_report, resolver->count);
    for (size_t i = 0; i < resolver->count; i++) {
        verdicts[i] = verdict_record(arena, options->mailbox, resolver->letters[i]->id, options->verdict);
        written[i] = sent[i];
    }
    send_each(resolver, arena, verdicts, written);

    bool remembered = true;
    for (size_t i = 0; i < resolver->count; i++) {
        const char *failure = failure_of(&sent[i]);
        if (!failure && failure_of(&written[i])) {
            remembered = error_set(err, FAULT_TOPIC, "writing to topic \"%s\": %s", verdicts[i].topic.data,
                                   failure_of(&written[i]));
            failure = options->verdict == LETTER_REPLAYED ? "it was sent, but that could not be recorded"
                                                          : "the verdict could not be recorded";
        }
        options->on_outcome(options->context, resolver->letters[i], failure);
    }
    return remembered;
}

/* A busy cluster is slow to show a new topic, and a command has no later round in which to look again. */
static bool provide_verdicts_topic(struct resolver *resolver, struct arena *arena, struct error *err)
{
    usec_t deadline = clock_now() + CONFIRM_WITHIN;
    usec_t spread_by = clock_now() + TOPIC_SPREADS_WITHIN;
    struct own_topic topic = { verdicts_topic(arena, resolver->options.mailbox),
                               .settings = verdicts_topic_settings };
    while (publisher_ready(resolver->publisher, deadline, err)) {
        if (publisher_provide_topic(resolver->publisher, topic, NULL, deadline, err))
            return true;
        if (clock_now() >= spread_by)
            break;
        stop_wait(NULL, -1, 0, clock_now() + PATIENCE_STEP_MS * MILLISECOND);
    }
    return false;
}

bool resolver_flush(struct resolver *resolver, struct error *err)
{
    if (resolver->count == 0)
        return true;
    scoped_struct(arena) arena = arena_new();
    /* Before anything is sent that could then not be remembered. */
    if (!provide_verdicts_topic(resolver, arena, err))
        return false;

    struct delivery_report *sent = arena_array(arena, struct delivery_report, resolver->count);
    array_foreach(report, sent, resolver->count)
        report->status = REPORT_DELIVERED;
    if (resolver->options.verdict == LETTER_REPLAYED && !resolver->options.only_records)
        send_again(resolver, arena, sent);
    bool is_whole = remember(resolver, arena, sent, err);
    array_foreach(report, sent, resolver->count)
        if (is_whole && is_unanswered(report))
            is_whole = error_set(err, FAULT_OUTAGE, "Kafka has stopped confirming records");
    release_letters(resolver);
    return is_whole;
}

bool resolver_add(struct resolver *resolver, struct dead_letter *letter, struct error *err)
{
    resolver->letters[resolver->count++] = letter;
    resolver->bytes += record_size(&letter->record);
    return (resolver->count < BATCH_LETTERS && resolver->bytes < BATCH_BYTES) ||
           resolver_flush(resolver, err);
}
