/*
 * The relay's spans, and the bounded queue in which they wait for the exporter. Any thread may call these,
 * and none of them waits.
 */
#pragma once

#include "base/batch.h"
#include "base/clock.h"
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

/*
 * Begins a span for each sampled event, and makes it the record's parent. When the queue has no room, the
 * header stays as it is, so that the trace remains whole. Gives a track for each event, or NULL for none.
 */
struct track *trace_begin(struct batch *batch);

/* Queues the spans of the events that were sent, or failed by their own fault. */
void trace_end(const struct track *tracks, const struct batch *batch, const char *outbox, usec_t took);

/* Takes the oldest spans out of the queue. The caller frees each, and then says what became of them. */
size_t trace_take(struct span **spans, size_t most);
void trace_count(size_t spans, bool exported);

struct trace_tally {
    uint64_t exported;
    uint64_t dropped;
};

struct trace_tally trace_tally(void);
