/* What a worker is doing: written by the worker, and read as a copy by any other thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/error.h"

enum {
    HELD_SHOWN = 20,
    INCIDENTS_KEPT = 10,
    DELIVERY_BUCKETS = 13,
    FAULT_KINDS = FAULT_CONFIG, /* a bad config never gets as far as a worker */
    TIMEOUTS_PER_STALL = 3,
    MOST_COUNTED = 1000000, /* of a backlog */
};

enum state {
    STATE_STARTING,
    STATE_RELAYING,
    STATE_STANDBY, /* another relay owns the outbox */
    STATE_PAUSED,  /* by the config */
    STATE_STALLED, /* never a worker's own word: see status_state() */
    STATE_OUTAGE,  /* a server does not answer */
    STATE_STOPPED, /* the outbox itself cannot work */
};

/* Printable text, cut to fit. */
struct held_row {
    char row[96];
    char topic[256];
    char key[96];
    char reason[384];
    unsigned attempts;
};

struct incident {
    usec_t time; /* since 1970; 0 in a place that is unused */
    enum fault kind;
    char message[384]; /* printable */
};

/* Each figure is -1 when it is unknown, or does not apply to the source. */
struct backlog {
    int64_t rows;
    bool estimated;
    usec_t oldest_age; /* 0 when nothing is pending */
    int64_t wal_bytes;
};

#define BACKLOG_UNKNOWN ((struct backlog){ .rows = -1, .oldest_age = -1, .wal_bytes = -1 })

extern const usec_t delivery_bounds[DELIVERY_BUCKETS];

struct histogram {
    uint64_t within[DELIVERY_BUCKETS]; /* cumulative */
    uint64_t count;
    usec_t sum;
};

struct status {
    enum state state;
    struct error trouble; /* the cause of an outage or a stop */
    char waits_for[256];  /* what keeps events back, other than a hold; or empty */
    bool is_stalled;      /* set by the board, with `trouble` */
    usec_t heartbeat;
    uint64_t published; /* of an inbox: handled */
    uint64_t repeated;  /* of an inbox */
    size_t partitions;  /* of an inbox */
    uint64_t retries;
    uint64_t dead_letters;
    uint64_t cleaned;
    uint64_t late_rows; /* that turned up behind a cursor */
    uint64_t errors[FAULT_KINDS];
    struct histogram delivery;
    bool has_backlog;
    struct backlog backlog;
    int64_t left; /* the rows still pending when `run --once` ended; -1 if they could not be counted */
    size_t held;
    struct held_row longest_held[HELD_SHOWN];
    struct incident incidents[INCIDENTS_KEPT]; /* the latest first */
};

const char *state_name(enum state state);

/* The state to show for one worker. */
enum state status_state(const struct status *status);

static inline bool state_is_trouble(enum state state)
{
    return state == STATE_STALLED || state == STATE_OUTAGE || state == STATE_STOPPED;
}

static inline size_t status_held_shown(const struct status *status)
{
    return status->held < HELD_SHOWN ? status->held : HELD_SHOWN;
}

/* A message that is already among the incidents only moves to the front. */
void status_note(struct status *status, enum fault kind, const char *message, usec_t wall);

void status_time_delivery(struct status *status, usec_t took, uint64_t events);

/* Adds the counts, holds and incidents of `part`, and leaves the state alone. */
void status_add(struct status *total, const struct status *part);

/* What a database says of its sagas and holds: the rows of outboxd.figures(). They never change once made. */
struct schema_sample {
    const char *family;
    const char *type;
    const char *help;
    const char *suffix;
    const char *saga; /* each label is NULL where it does not apply */
    const char *outcome;
    const char *le;
    double value;
};

struct schema_figures {
    struct arena *arena; /* owns everything here */
    atomic_uint holders;
    const char *server;
    const char *database;
    const char *error;             /* why the timers do not run, or NULL */
    struct schema_sample *samples; /* a family's are together */
    size_t count;
};

struct schema_figures *schema_figures_new(void);

/* Lets go of one share. Any thread may hold one. */
void schema_figures_free(struct schema_figures *figures);

struct status_board {
    pthread_mutex_t mutex;
    struct status status;
    struct schema_figures *figures; /* or NULL */
    usec_t stall_after;             /* 0 for a worker that moves no events */
    usec_t still_since;             /* it has had work and moved none since; or 0 */
};

/* Work is a hold, a backlog or `waits_for`. It moves when an event is counted, or the backlog falls. */
void status_post(struct status_board *board, const struct status *status);
void status_read(struct status_board *board, struct status *status);

/* The board takes the figures, and gives a share in them. A worker posts NULL before it ends. */
void status_post_figures(struct status_board *board, struct schema_figures *figures);
struct schema_figures *status_read_figures(struct status_board *board);

/* Each touches the heartbeat alone. */
void status_beat(struct status_board *board);
void status_beat_at(struct status_board *board, usec_t time);
usec_t status_last_beat(struct status_board *board);
