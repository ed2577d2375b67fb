/* Parses what a server sends on a logical replication stream: pgoutput, protocol version 1. No I/O. */
#pragma once

#include <postgres_ext.h>
#include <stdint.h>

#include "base/error.h"
#include "base/slice.h"

/* A position in the write-ahead log. */
typedef uint64_t lsn_t;

enum pgoutput_kind {
    PGOUTPUT_IGNORED, /* updates, deletes, truncations, types and origins */
    PGOUTPUT_KEEPALIVE,
    PGOUTPUT_BEGIN,
    PGOUTPUT_COMMIT,
    PGOUTPUT_RELATION,
    PGOUTPUT_INSERT,
    PGOUTPUT_MESSAGE,
};

/* It points into the bytes that were parsed. */
struct pgoutput {
    enum pgoutput_kind kind;
    /* A begin: where its commit record starts. A keepalive, commit or message: where what was read ends. */
    lsn_t lsn;
    uint64_t commit_time; /* of a begin */
    uint32_t xid;         /* of a begin */
    bool wants_reply;     /* a keepalive */
    bool transactional;   /* a message */
    Oid relation;
    const char *schema;
    const char *name; /* a relation's, or a message's prefix */
    size_t count;     /* of a relation's columns or an insert's values */
    struct slice body;
};

struct pgoutput_column {
    const char *name;
    Oid type;
};

bool pgoutput_parse(struct slice bytes, struct pgoutput *message, struct error *err);

/* Each takes the next of `count` items off a body. A value is in its type's text form, or null. */
struct pgoutput_column pgoutput_next_column(struct slice *body);
struct slice pgoutput_next_value(struct slice *body);
