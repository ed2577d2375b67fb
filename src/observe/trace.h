/*
 * The relay's spans, and the bounded queue in which they wait for the exporter. Any thread may call these,
 * and none of them waits.
 */
#pragma once

#include "base/clock.h"
#include "base/record.h"
#include "observe/traceparent.h"

enum {
    SPANS_QUEUED = 8192,
};

/* A span that has begun. */
struct track {
    struct traceparent parent;
    uint64_t id; /* 0 for an event without a span */
};

/* One allocation, strings included. */
struct span {
    struct track track;
    usec_t start; /* since 1970 */
    usec_t end;
    int32_t partition; /* negative when unknown, like the offset */
    int64_t offset;
    const char *outbox;
    const char *failure; /* this and the rest may be NULL */
    const char *topic;
    const char *event_id;
    const char *state;
    char strings[];
};

void trace_enable(bool enabled);

bool trace_is_enabled(void);

/* How many more spans the queue takes. */
size_t trace_room(void);

/*
 * Begins a span for a record that is sampled, and makes it the record's parent. Once `room` is used up, the
 * header stays as it is, so that the trace remains whole.
 */
struct track trace_begin(struct arena *arena, struct record *record, size_t *room);

struct span_ending {
    const char *outbox;
    const char *failure; /* a literal, or NULL */
    int32_t partition;
    int64_t offset;
    usec_t took;
};

void trace_end(const struct track *track, const struct record *record, struct span_ending ending);

/* Takes the oldest spans out of the queue. The caller frees each, and then says what became of them. */
size_t trace_take(struct span **spans, size_t most);
void trace_count(size_t spans, bool exported);

struct trace_tally {
    uint64_t exported;
    uint64_t dropped;
};

struct trace_tally trace_tally(void);
