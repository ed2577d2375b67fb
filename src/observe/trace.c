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

bool trace_is_enabled(void)
{
    return is_enabled;
}

size_t trace_room(void)
{
    return SPANS_QUEUED - queue.count;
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

struct track trace_begin(struct arena *arena, struct record *record, size_t *room)
{
    const struct header *header = record_header(record, "traceparent");
    struct track track = { 0 };
    if (!header || !traceparent_parse(header->value, &track.parent) || !track.parent.sampled)
        return (struct track){ 0 };
    if (*room > 0) {
        --*room;
        track.id = new_span_id();
        become_parent(arena, record, header, &track);
    }
    return track;
}

/* Null if it is too long: half an id or half a tracestate would mislead. */
static struct slice header_value(const struct record *record, const char *name)
{
    const struct header *header = record_header(record, name);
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

static struct span *span_of(const struct record *record, const char *outbox)
{
    struct slice topic = { record->topic.data, MIN(record->topic.size, LONGEST_STRING) };
    struct slice id = header_value(record, "id");
    struct slice state = header_value(record, "tracestate");
    size_t terminators = 4;
    struct span *span =
        must(calloc(1, sizeof *span + strlen(outbox) + topic.size + id.size + state.size + terminators));
    char *next = span->strings;
    span->outbox = keep(&next, slice_of(outbox));
    span->topic = keep(&next, topic);
    span->event_id = keep(&next, id);
    span->state = keep(&next, state);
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

void trace_end(const struct track *track, const struct record *record, struct span_ending ending)
{
    if (!track->id) {
        trace_count(track->parent.sampled, false);
        return;
    }
    struct span *span = span_of(record, ending.outbox);
    span->track = *track;
    span->end = clock_wall();
    span->start = span->end - ending.took;
    span->failure = ending.failure;
    span->partition = ending.partition;
    span->offset = ending.offset;
    enqueue(span);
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
