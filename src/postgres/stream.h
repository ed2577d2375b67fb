/*
 * A connection for one command that may run for as long as it likes, and that is read only as fast as its
 * owner can go: replication, or a long query. It belongs to one thread.
 */
#pragma once

#include "postgres/connection.h"

struct pg_stream {
    PGconn *conn;
    const struct stop *stop;
    usec_t timeout;           /* for a short command, and for how long a walsender bears our silence */
    int backend;              /* its process id, which a proxy may hide from libpq */
    bool skipped_publication; /* the server has warned of that, and gone on */
};

/* Its session gives values the same text as that of `model` does, but speaks the database's own encoding. */
struct pg_stream *pg_stream_open(const struct pg_options *options, const struct pg *model, struct error *err);
void pg_stream_free(struct pg_stream *stream);
DEFINE_SCOPED_STRUCT(pg_stream)

bool pg_stream_send(struct pg_stream *stream, const char *command, struct error *err);

/* Sends and takes in what the socket allows, without waiting. */
bool pg_stream_pump(struct pg_stream *stream, struct error *err);

/* Waits for the end of the command that was sent, or for the start of its COPY. Gives the last result. */
PGresult *pg_stream_result(struct pg_stream *stream, struct error *err);

/* Both of these steps, for a short command. */
bool pg_stream_execute(struct pg_stream *stream, const char *command, struct error *err);

/* The error in a result, or of the connection. No row is to blame for it. Both return false. */
bool pg_stream_lost(const struct pg_stream *stream, struct error *err);
bool pg_stream_error(const PGresult *result, struct error *err);
