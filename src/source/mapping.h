/* The config's values, turned into SQL for one table. */
#pragma once

#include "postgres/table.h"
#include "source/batch.h"

/* What queries call the rows that values are computed from, so as to meet no name of the user's. */
#define ROWS "\"outboxd rows\""

/* The one header that is no part: it repeats the record's timestamp. */
#define CLOUDEVENTS_TIME "ce_time"

/* What SQL gives for a timestamp's text that has no zone, where none can be assumed. */
#define ZONELESS_TEXT "zoneless"

/* Names the table, for an id that is unique only there. */
#define SOURCE_HEADER "outboxd.source"

enum role {
    ROLE_TOPIC,
    ROLE_KEY,
    ROLE_LABEL,
    ROLE_EVENT_ID,
    ROLE_PAYLOAD,
    ROLE_SUBJECT,
    ROLE_SCHEMA_VERSION,
    ROLE_MESSAGE,
    ROLE_HEADER,
    ROLE_HEADERS_FROM,
    ROLE_TIMESTAMP,
    ROLE_PARTITION,
};

/* One part of a record. */
struct part {
    enum role role;
    const char *name;  /* of a header; otherwise the config's key */
    const char *where; /* in the config */
    /* Gives bytea, text, or for ROLE_HEADERS_FROM an array of names and values. NULL for a constant. */
    const char *sql;
    Oid type; /* before that conversion */
    bool is_bytea;
    bool is_required; /* NULL or empty is the row's fault */
    struct slice constant;
    const struct column *column; /* when the value is just that, and needs no server to convert it */
    size_t slot;                 /* among the computed values; parts with the same SQL share one */
};

static inline bool part_is_header(const struct part *part)
{
    return part->role == ROLE_EVENT_ID || part->role == ROLE_HEADER;
}

struct mapping {
    const struct outbox_config *config;
    const struct table *table;
    struct columns id;
    bool id_is_unique;
    const char *unsaid_zone; /* the database's, if that is not UTC and a timestamp's text may lack one */
    struct part *parts;      /* in the order of their roles */
    size_t part_count;
    const struct part **slots;
    size_t slot_count;
    const char *carried;  /* the select list that gives the values what they need of a row */
    const char *unpacked; /* and the one that reads it back from ROWS */
};

/* Looks at the table and tries each value. Call it inside a transaction. */
struct mapping *mapping_new(struct pg *pg, struct arena *arena, const struct outbox_config *config,
                            struct error *err);

/* For struct source. */
bool mapping_names(struct pg *pg, struct arena *arena, const struct mapping *mapping, const char **table,
                   const char **cluster, struct error *err);

/* The first part with that role, or NULL. */
const struct part *mapping_part(const struct mapping *mapping, enum role role);

/* It may take a column for used that is not, and never the other way round. */
bool mapping_may_use(const struct mapping *mapping, const struct column *column);

/*
 * A query for `lead` (columns of `rows`), the record's size, and each slot's value, or only one slot's. A
 * value of more than $1 bytes comes as NULL. `rows` is a query that selects `carried`.
 */
const char *mapping_select(const struct mapping *mapping, struct arena *arena, const char *lead,
                           const char *rows, const struct part *only);

/* SQL for the bytes of a topic or key, over the table. NULL when there is no such part. */
const char *mapping_bytes_sql(const struct mapping *mapping, struct arena *arena, enum role role);

/* SQL of the config's without its last semicolon, and ending any comment, so that more may follow it. */
const char *sql_fragment(struct arena *arena, const char *sql);

/* Unless the error is an outage, makes it the fault of the setting at `where`. Returns false. */
bool mapping_blame(const struct table *table, const char *where, struct error *err);
