#include "observe/trace.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/random.h>
#include <xxhash.h>

enum {
    LONGEST_STRING = 512, /* what Trace Context asks everyone to carry of a tracestate */
};

static atomic_bool is_enabled;
static _Atomic uint64_t exported_spans;
static _Atomic uint64_t dropped_spans;

static struct {
    pthread_mutex_t mutex;
    struct span *ring[SPANS_QUEUED];
    size_t first;
    atomic_size_t count;
} queue = { .mutex = PTHREAD_MUTEX_INITIALIZER };

void trace_enable(bool enabled)
{
    is_enabled = enabled;
}

static uint64_t new_span_id(void)
{
    static _Thread_local uint64_t counter;
    if (counter == 0 && getrandom(&counter, sizeof counter, 0) != sizeof counter)
        abort();
    counter++;
    return XXH3_64bits(&counter, sizeof counter) ?: 1;
}

/* The source may still need its headers as they were, so they are copied. */
static void become_parent(struct arena *arena, struct record *record, const struct header *header,
                          const struct track *track)
{
    struct header *headers = arena_array(arena, struct header, record->header_count);
    memcpy(headers, record->headers, record->header_count * sizeof *headers);
    headers[header - record->headers].value = slice_of(arena_format(
        arena, "00-%s-%016" PRIx64 "-%02x", track->parent.trace_id, track->id, track->parent.flags));
    record->headers = headers;
}

struct track *trace_begin(struct batch *batch)
{
    if (!is_enabled || batch->count == 0)
        return NULL;
    struct track *tracks = arena_array(batch->arena, struct track, batch->count);
    size_t room = SPANS_QUEUED - queue.count;
    batch_foreach(event, batch) {
        struct track *track = &tracks[event - batch->events];
        const struct header *header =
            event->uncomputable ? NULL : record_header(&event->record, "traceparent");
        struct traceparent parent;
        if (!header || !traceparent_parse(header->value, &parent) || !parent.sampled)
            continue;
        track->parent = parent;
        if (room > 0) {
            room--;
            track->id = new_span_id();
            become_parent(batch->arena, &event->record, header, track);
        }
    }
    return tracks;
}

/* Null if it is too long: half an id or half a tracestate would mislead. */
static struct slice header_value(const struct event *event, const char *name)
{
    const struct header *header = record_header(&event->record, name);
    return header && header->value.size <= LONGEST_STRING ? header->value : (struct slice){ 0 };
}

static const char *keep(char **next, struct slice text)
{
    if (!text.data)
        return NULL;
    const char *kept = memcpy(*next, text.data, text.size);
    *next += text.size + 1;
    return kept;
}

static struct span *span_of(const struct event *event, const char *outbox)
{
    struct slice topic = { event->record.topic.data, MIN(event->record.topic.size, LONGEST_STRING) };
    struct slice id = header_value(event, "id");
    struct slice state = header_value(event, "tracestate");
    size_t terminators = 4;
    struct span *span =
        must(calloc(1, sizeof *span + strlen(outbox) + topic.size + id.size + state.size + terminators));
    char *next = span->strings;
    span->outbox = keep(&next, slice_of(outbox));
    span->topic = keep(&next, topic);
    span->event_id = keep(&next, id);
    span->state = keep(&next, state);
    span->failure = event->outcome == OUTCOME_DEAD  ? "dead_lettered"
                    : event->outcome == OUTCOME_BAD ? "refused"
                                                    : NULL;
    span->partition = event->outcome == OUTCOME_DELIVERED ? event->partition : -1;
    span->offset = event->outcome == OUTCOME_DELIVERED ? event->offset : -1;
    return span;
}

static void enqueue(struct span *span)
{
    pthread_mutex_lock(&queue.mutex);
    if (queue.count < SPANS_QUEUED)
        queue.ring[(queue.first + queue.count++) % SPANS_QUEUED] = take(span);
    pthread_mutex_unlock(&queue.mutex);
    if (span)
        trace_count(1, false);
    free(span);
}

static bool was_tried(const struct event *event)
{
    return !event->resumed && (event_is_confirmed(event) || event->outcome == OUTCOME_IN_FLIGHT ||
                               event->outcome == OUTCOME_BAD);
}

void trace_end(const struct track *tracks, const struct batch *batch, const char *outbox, usec_t took)
{
    if (!tracks)
        return;
    usec_t now = clock_wall();
    batch_foreach(event, batch) {
        const struct track *track = &tracks[event - batch->events];
        if (!track->parent.sampled || !was_tried(event))
            continue;
        if (!track->id) {
            trace_count(1, false);
            continue;
        }
        struct span *span = span_of(event, outbox);
        span->track = *track;
        span->start = now - took;
        span->end = now;
        enqueue(span);
    }
}

size_t trace_take(struct span **spans, size_t most)
{
    pthread_mutex_lock(&queue.mutex);
    size_t count = MIN(most, queue.count);
    for (size_t i = 0; i < count; i++)
        spans[i] = take(queue.ring[(queue.first + i) % SPANS_QUEUED]);
    queue.first = (queue.first + count) % SPANS_QUEUED;
    queue.count -= count;
    pthread_mutex_unlock(&queue.mutex);
    return count;
}

void trace_count(size_t spans, bool exported)
{
    atomic_fetch_add(exported ? &exported_spans : &dropped_spans, spans);
}

struct trace_tally trace_tally(void)
{
    return (struct trace_tally){ exported_spans, dropped_spans };
}
