/* The PostgreSQL side of a log_table: its connection, and the SQL that was made for it. */
#pragma once

#include "cursor/log_table.h"
#include "source/commit_mode.h"
#include "source/compute.h"
#include "source/ownership.h"

struct sequence {
    const char *sql; /* its name */
    struct param oid;
    bool is_readable;
};

struct log_session {
    struct log_table table;
    struct arena *arena;
    struct pg *pg;
    const struct outbox_config *config;
    const struct mapping *mapping;
    struct ownership ownership;
    struct sequence sequence;

    const char *from;   /* the table and its alias */
    const char *id;     /* the column, behind that alias */
    const char *wanted; /* `pending` in brackets, or true */
    const char *scan_sql;
    const char *witness_sql;
    const char *range_sql;
    struct supply supply;
    struct prefetch {
        struct range range;
        size_t inline_bytes;
    } prefetch;

    struct commit_mode commit_mode;
    int64_t awaited_lsn; /* 0 for none */
    usec_t flushed_by;
};

static inline struct log_session *log_session_of(struct log_table *table)
{
    return (struct log_session *)table;
}

/* In queries.c and fetch.c. They make the SQL, and have the server try it. */
bool queries_prepare(struct log_session *session, struct statement statements[2], struct error *err);
struct statement fetch_prepare(struct log_session *session);

struct param ids_param(struct arena *arena, struct ids ids);
