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
    resolver->publisher = publisher_new(options.mailbox->kafka, NULL, 0);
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

/* Replays promise no order, so one that fails need not keep back the later ones of its key. */
static void deliver_each(struct publisher *publisher, struct batch *batch)
{
    usec_t deadline = clock_now() + CONFIRM_WITHIN;
    for (size_t before = SIZE_MAX, left; (left = batch_count(batch, OUTCOME_PENDING)) > 0 && left < before;
         before = left) {
        publisher_deliver(publisher, batch, deadline);
        batch_foreach(event, batch)
            if (event->outcome == OUTCOME_SKIPPED)
                event->outcome = OUTCOME_PENDING;
    }
}

static bool is_unanswered(const struct event *event)
{
    return event->outcome == OUTCOME_PENDING || event->outcome == OUTCOME_IN_FLIGHT;
}

static const char *failure_of(const struct event *event)
{
    if (event->outcome == OUTCOME_DELIVERED)
        return NULL;
    return is_unanswered(event) ? "Kafka did not confirm it in time" : event->reason;
}

static void send_again(struct resolver *resolver, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        struct event *event = &batch->events[i];
        event->record = resolver->letters[i]->record;
        /* A negative one may be why the letter died, and could never be sent. */
        event->record.partition = MAX(event->record.partition, ANY_PARTITION);
        event->record.timestamp = MAX(event->record.timestamp, 0);
        if (!topic_name_is_legal(event->record.topic)) {
            event->outcome = OUTCOME_BAD;
            event->reason = "it has no legal topic; --to names one";
        }
    }
    deliver_each(resolver->publisher, batch);
}

/* `sent` lies beside the letters, and has those delivered that have earned the verdict. */
static bool remember(struct resolver *resolver, const struct batch *sent, struct error *err)
{
    const struct resolver_options *options = &resolver->options;
    scoped_struct(batch) verdicts = batch_new();
    batch_reserve(verdicts, sent->count);
    for (size_t i = 0; i < sent->count; i++) {
        verdicts->events[i].record =
            verdict_record(verdicts->arena, options->mailbox, resolver->letters[i]->id, options->verdict);
        if (failure_of(&sent->events[i]))
            verdicts->events[i].outcome = OUTCOME_BAD;
    }
    deliver_each(resolver->publisher, verdicts);

    bool remembered = true;
    for (size_t i = 0; i < sent->count; i++) {
        const char *failure = failure_of(&sent->events[i]);
        if (!failure && failure_of(&verdicts->events[i])) {
            remembered = error_set(err, FAULT_TOPIC, "writing to topic \"%s\": %s",
                                   verdicts->events[i].record.topic.data, failure_of(&verdicts->events[i]));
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
    if (!publisher_ready(resolver->publisher, deadline, err))
        return false;
    const char *topic = verdicts_topic(arena, resolver->options.mailbox);
    usec_t spread_by = clock_now() + TOPIC_SPREADS_WITHIN;
    while (!publisher_provide_topic(resolver->publisher, topic, verdicts_topic_settings, deadline, err)) {
        if (clock_now() >= spread_by)
            return false;
        stop_wait(NULL, -1, 0, clock_now() + PATIENCE_STEP_MS * MILLISECOND);
    }
    return true;
}

bool resolver_flush(struct resolver *resolver, struct error *err)
{
    if (resolver->count == 0)
        return true;
    scoped_struct(batch) batch = batch_new();
    /* Before anything is sent that could then not be remembered. */
    if (!provide_verdicts_topic(resolver, batch->arena, err))
        return false;

    batch_reserve(batch, resolver->count);
    if (resolver->options.verdict == LETTER_REPLAYED && !resolver->options.only_records)
        send_again(resolver, batch);
    else
        batch_foreach(event, batch)
            event->outcome = OUTCOME_DELIVERED;
    bool remembered = remember(resolver, batch, err);
    release_letters(resolver);
    return remembered && (batch_select(batch, is_unanswered).count == 0 ||
                          error_set(err, FAULT_OUTAGE, "Kafka has stopped confirming records"));
}

bool resolver_add(struct resolver *resolver, struct dead_letter *letter, struct error *err)
{
    resolver->letters[resolver->count++] = letter;
    resolver->bytes += record_size(&letter->record);
    return (resolver->count < BATCH_LETTERS && resolver->bytes < BATCH_BYTES) ||
           resolver_flush(resolver, err);
}
