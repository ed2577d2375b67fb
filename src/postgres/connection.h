/* A connection on which every wait has a deadline. It belongs to one thread. */
#pragma once

#include "postgres/values.h"
#include "postgres/wire.h"

enum {
    PG_MOST_PREPARED = 3,
};

struct statement {
    const char *sql;
    const struct param *params;
};

struct pg {
    PGconn *conn;
    struct properties keywords;
    const struct stop *stop;
    usec_t timeout;  /* for a transaction, or for a statement outside one */
    usec_t deadline; /* of the open transaction */
    usec_t last_used;
    char *settings;      /* behind a pooler, run at the start of each transaction */
    unsigned unanswered; /* round trips */
    const char *prepared[PG_MOST_PREPARED];
    size_t prepared_count;
    bool is_guessing;          /* see pg_guess() */
    struct row_counts *counts; /* see pg_receive_counts() */
    const char *time_zone;     /* of `settings` */
    bool waits_little;         /* for locks, by those */
    bool is_lent;
    bool pooled;
    bool looks_pooled; /* whatever the config says against it */
    bool keeps_settings;
    bool in_transaction;
    bool finishing;        /* a request to stop must wait for the end of this transaction */
    bool broken;           /* only good for pg_free() */
    struct error breakage; /* why, for whoever tries it next */
};

/* The server drops a direct connection that stays silent for `timeout`: see pg_keep_alive(). */
struct pg *pg_connect(const struct pg_options *options, struct error *err);
void pg_free(struct pg *pg);
DEFINE_SCOPED_STRUCT(pg)

/*
 * Moves the connection into `slot`, with those options' timeout and zone, until pg_take_back(), which must
 * follow even a failure. There it waits only a moment for a lock, and pg_free() leaves it alone.
 */
bool pg_lend(struct pg *pg, struct pg *slot, const struct pg_options *options, struct error *err);
void pg_take_back(struct pg *pg, struct pg *slot);

/* Whether locks and prepared statements last from one transaction to the next. */
static inline bool pg_has_session(const struct pg *pg)
{
    return !pg->pooled && !pg->is_lent;
}

/* A command's own connection to an outbox's database. `purpose` shows in pg_stat_activity. */
static inline struct pg *pg_connect_for(const struct outbox_config *outbox, const char *purpose,
                                        struct error *err)
{
    struct pg_options options = pg_options_for(outbox, NULL);
    options.purpose = purpose;
    return pg_connect(&options, err);
}

/* Runs what is queued and then `sql`, in one round trip. Gives the last result, or the first error. */
PGresult *pg_query(struct pg *pg, const char *sql, const struct param *params, struct error *err);
bool pg_execute(struct pg *pg, const char *sql, const struct param *params, struct error *err);
void pg_queue(struct pg *pg, const char *sql, const struct param *params);

/* The halves of a round trip, for a caller with work to do meanwhile. An answer that is not asked for is
 * dropped. */
void pg_send(struct pg *pg);
PGresult *pg_receive(struct pg *pg, struct error *err);

struct row_counts {
    int *items;
    size_t capacity;
    size_t count;
};

/* pg_receive() for the number of rows in each result, up to the first that is an error. */
void pg_receive_counts(struct pg *pg, struct row_counts *counts, struct error *err);

/*
 * Sends a statement whose answer may be wanted soon; only outside a transaction. While `is_guessing`,
 * pg_receive() gives that. Any other statement drops it first, with its error.
 */
void pg_guess(struct pg *pg, const char *sql, const struct param *params);

/*
 * From here on the server parses each of these texts no more, and may keep its plan. They replace those
 * prepared before, and must outlive the connection. Only between transactions, and not behind a pooler.
 */
void pg_prepare(struct pg *pg, const struct statement *statements, size_t count);
void pg_forget_prepared(struct pg *pg);

/* BEGIN is only queued, and does nothing inside a transaction. */
void pg_begin(struct pg *pg);
/* The same for one that is read-only, and sees the database as of one moment. */
void pg_begin_snapshot(struct pg *pg);
/* Durable whatever synchronous_commit says, which a write outside a transaction is not. */
bool pg_commit(struct pg *pg, struct error *err);
void pg_rollback(struct pg *pg);

/* Both are only queued. */
void pg_savepoint(struct pg *pg);
void pg_savepoint_end(struct pg *pg, bool keep);

/* pg_query() inside a savepoint: the transaction survives its failure. */
PGresult *pg_try(struct pg *pg, const char *sql, const struct param *params, struct error *err);

/* For a command that may have been busy elsewhere for long. */
static inline bool pg_may_have_been_dropped(const struct pg *pg)
{
    return clock_now() - pg->last_used > pg->timeout / 2;
}

/* Call it at least every third of the timeout while there is nothing else to say. */
bool pg_keep_alive(struct pg *pg, struct error *err);

/* What is not UTF-8 breaks the connection, so that the next statement fails and says why. */
const char *pg_quote_name(struct pg *pg, struct arena *arena, const char *name);
const char *pg_quote_text(struct pg *pg, struct arena *arena, const char *text);
