/*
 * What the files of the pool share. The pool's lock guards all of it, but for what a member has while it is
 * being run, which is its worker's, and for what is marked as the scout's.
 */
#pragma once

#include "kafka/publisher.h"
#include "loop/task.h"
#include "pool/pool.h"
#include "postgres/glances.h"

/* For so long after its last event, a lane is looked at every poll_interval. */
#define BUSY_FOR (3 * SECOND)
/* A table that has had work for longer than this is behind, and is measured. */
#define BEHIND_AFTER SECOND

enum member_role {
    MEMBER_LANE,
    MEMBER_BACKLOG,
    MEMBER_CLEANUP,
};

enum stage {
    STAGE_WAITING, /* for `due`; only the scout ends that */
    STAGE_QUEUED,
    STAGE_RUNNING,
    STAGE_DONE, /* it has drained */
};

/* Workers take from these in turn, so that a new event never waits behind a thousand backlogs. */
enum queue {
    QUEUE_FRESH,
    QUEUE_BEHIND,
    QUEUE_AUXILIARY,
    QUEUES,
};

/* A member's task and all that it needs. It is large, so an idle member has none. */
struct running {
    struct arena *arena;
    struct outbox_config *config;
    struct task *task;
    struct pg connection; /* its worker's, for the length of a turn */
    struct status_board board;
    uint64_t published; /* these two as of the last turn */
    uint64_t dead_letters;
    bool has_failed;
};

struct member {
    struct member *prev; /* in its queue */
    struct member *next;
    struct pooled_table *table;
    enum member_role role;
    unsigned lane;
    enum stage stage;
    usec_t due;
    struct running *running;
    struct pool_worker *pinned_to; /* whose producer has records of it in flight */

    bool is_ours; /* and not another relay's */
    bool has_started;
    bool is_idle;         /* only a new row can give it work */
    usec_t active_at;     /* when it last sent an event */
    usec_t working_since; /* 0 while it is known to have nothing to do */
    usec_t keep_until;    /* `running`, though it is idle */
    int64_t left;         /* see struct status */

    char *new_glance_sql; /* for the scout to take */
    struct glance glance; /* the scout's, like the next */
    usec_t no_glance_until;
};

struct pooled_table {
    struct group *group;
    struct tenant tenant; /* all NULL unless it is one */
    int64_t oid;
    char *name;        /* for the log */
    bool is_latecomer; /* found after the start */
    bool is_gone;
    size_t member_count;
    struct member members[]; /* the lanes first */
};

/* One outbox of the config. */
struct group {
    const struct outbox_config *outbox;
    bool has_lanes; /* in the pool, and not just its other tasks */
    struct pooled_table **tables;
    size_t table_count;
    struct status retired; /* the counts of tasks that have been freed */

    struct log_context log; /* the scout's */
    bool is_discovered;
    struct error *discovery_failure; /* of the last try; or NULL */
    usec_t next_discovery;
    usec_t discovered_at;
    uint64_t peers_print;
};

struct pool_worker {
    struct task task;
    struct pool *pool;
    pthread_t thread;
    struct status_board board;
    int wake_fd;
    bool is_scout;
    bool takes_turns;
    bool is_waiting; /* for a member, and can run any */
    usec_t ready_at; /* when it last had both servers */
    enum queue next_queue;
    struct pg *pg;
    struct publisher *publisher;
    struct member **pinned; /* its own to touch */
    size_t pinned_count;
};

struct pool {
    pthread_mutex_t lock;
    const struct database_budget *budget;
    struct handovers *handovers;
    usec_t drain_by;
    usec_t claim_timeout; /* the shortest */
    const struct stop *stop;
    struct status_board *heartbeat;
    atomic_bool has_drained;

    struct group *groups;
    size_t group_count;
    struct pool_worker *workers; /* the scout first */
    size_t worker_count;

    struct member *queues[QUEUES];
    size_t lane_count; /* these two as the scout last counted */
    size_t busy_count;
    usec_t scout_wakes_at;
    const struct pool_worker *failed_first; /* in the present outage, which it reports for all */
    usec_t failed_at;
    usec_t next_auxiliary; /* NEVER while one is queued or running */

    struct glancer glancer; /* the scout's, like the rest */
    bool is_present;
    usec_t next_election;
};

#define members_foreach(member, table) array_foreach(member, (table)->members, (table)->member_count)

/* members.c. All but the first need the lock. */

struct pooled_table *pooled_table_new(const struct pool *pool, struct group *group, struct tenant tenant,
                                      int64_t oid);
void pooled_table_free(struct pool *pool, struct pooled_table *table);
void member_start(struct pool *pool, struct member *member);
void member_retire(struct member *member);
void member_enqueue(struct pool *pool, struct member *member, enum queue queue);
struct member *member_dequeue(struct pool *pool, struct pool_worker *worker, bool has_kafka);

/* When an idle lane is next looked at. With many, that is less often than its poll_interval. */
usec_t member_next_look(const struct pool *pool, const struct member *member, usec_t now);
void worker_wake(struct pool_worker *worker);

/* The rest take the lock themselves. */

/* turns.c: runs one member's step, if one is due. */
bool turn_take(struct pool_worker *worker, bool has_kafka);
void turn_pass_on_reports(struct pool_worker *worker);
void turn_count_leftovers(struct pool_worker *worker, struct member *member);

/* scout.c: finds the members that have work, and says when to look again. */
bool scout_look(struct pool_worker *scout, usec_t *next_look, struct error *err);

/* tenants.c */
bool tenants_follow(struct pool_worker *scout, struct group *group, struct error *err);

/* peers.c: decides which members are this relay's. */
bool peers_elect(struct pool_worker *scout, struct error *err);
