/* What the catalog says of a table. */
#pragma once

#include "postgres/connection.h"

struct column {
    const char *name;
    const char *sql;      /* quoted */
    const char *literal;  /* `name` as an SQL string */
    const char *as_typed; /* quoted only if SQL needs that */
    Oid type;             /* under a domain, its base type */
    const char *type_name;
    const char *default_sql; /* or NULL */
    bool not_null;
    bool counts_up; /* an identity or a serial, whose values rise in the order of their drawing */
    const char *uneven_sequence; /* names the one that it comes from, and why that is not so; or NULL */
    bool is_transaction_time; /* defaults to now(), to the microsecond: only one transaction's rows tie on it
                               */
};

static inline bool column_is_set_on_insert(const struct column *column)
{
    return column->not_null || column->default_sql;
}

struct columns {
    const struct column **items;
    size_t count;
};

struct table {
    const char *name;  /* as the catalog has it, without the schema */
    const char *sql;   /* qualified and quoted */
    const char *alias; /* `name`, quoted: what the config's SQL may call the table */
    struct param oid;
    bool is_readable; /* by this role, at least in part */
    struct columns columns;
    struct columns primary_key;
    struct columns *unique_keys; /* those that hold for every row, the primary key first */
    size_t unique_key_count;
};

/* `name` is spelt as the catalog has it or as SQL would. Call it inside a transaction. */
struct table *table_describe(struct pg *pg, struct arena *arena, const char *name, struct error *err);

/* The same without its columns and keys. */
struct table *table_locate(struct pg *pg, struct arena *arena, const char *name, struct error *err);

/* By its exact name, or NULL. */
const struct column *table_column(const struct table *table, const char *name);

/* Fails with the nearest name as the hint. */
bool table_lacks_column(const struct table *table, const char *name, struct error *err);

/* Each is spelt as the catalog has it or as SQL would. */
bool table_find_columns(const struct table *table, struct arena *arena, struct names names,
                        struct columns *found, struct error *err);

bool table_is_unique_on(const struct table *table, struct columns columns);

/* A guess, for a hint, at the column that tells in which order rows were written; or NULL. */
const struct column *table_likely_order(const struct table *table);

/* "a", "b", each behind `prefix`. */
const char *columns_sql(struct arena *arena, struct columns columns, const char *prefix);

/* FROM and WHERE for the tables `c` that hold the rows of table $1: itself, partitions and children. */
#define LEAVES_SQL                                                                                       \
    "FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind = 'r' AND c.oid IN (" \
    "  WITH RECURSIVE family (oid) AS ("                                                                 \
    "    SELECT $1::regclass::oid "                                                                      \
    "    UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)"                  \
    "  TABLE family) "
#define LEAF_NAMES_SQL "SELECT format('%I.%I', n.nspname, c.relname) " LEAVES_SQL
