#include "postgres/stream.h"

#include <inttypes.h>

/* The text may be translated, and the warning about a standby that is away has the same code. */
static void note_warning(void *stream, const PGresult *notice)
{
    if (strcmp(PQresultErrorField(notice, PG_DIAG_SQLSTATE) ?: "", SQLSTATE_PREREQUISITE) == 0 &&
        strstr(PQresultErrorField(notice, PG_DIAG_SOURCE_FILE) ?: "pgoutput", "pgoutput"))
        ((struct pg_stream *)stream)->skipped_publication = true;
}

/* libpq has no code for it, and goes on to speak of lost synchronization. */
static bool name_shortage(struct error *err)
{
    if (*err->sqlstate || !(strstr(err->message, "allocate memory") || strstr(err->message, "out of memory")))
        return false;
    error_wrap(err, "the relay is out of memory for a large row");
    return error_hint(err, "raise its memory limit: a row takes twice the size of its text while it is read");
}

bool pg_stream_lost(const struct pg_stream *stream, struct error *err)
{
    pg_error_from_connection(err, stream->conn);
    return name_shortage(err);
}

struct pg_stream *pg_stream_open(const struct pg_options *options, const struct pg *model, struct error *err)
{
    scoped_struct(pg_stream) stream = allocate(struct pg_stream, 1);
    *stream = (struct pg_stream){ .conn = pg_dial(options, err),
                                  .stop = options->stop,
                                  .timeout = options->timeout };
    if (!stream->conn)
        return NULL;
    PQsetNoticeReceiver(stream->conn, note_warning, stream);
    if (PQstatus(stream->conn) != CONNECTION_OK || PQsetnonblocking(stream->conn, 1) != 0) {
        pg_error_from_connection(err, stream->conn);
        return NULL;
    }
    /* tcp_user_timeout would also end a healthy connection that is not being read for the moment. */
    scoped(char) settings =
        text_format("%s; SET statement_timeout = 0; SET tcp_user_timeout = 0; SET enable_seqscan = on; "
                    "SET client_min_messages = warning; SET wal_sender_timeout = %" PRId64 "; "
                    "SELECT pg_backend_pid(), set_config('client_encoding', getdatabaseencoding(), false)",
                    model->settings, options->timeout / MILLISECOND);
    scoped(PGresult) session = pg_stream_send(stream, settings, err) ? pg_stream_result(stream, err) : NULL;
    if (!session)
        return NULL;
    stream->backend = (int)strtol(PQgetvalue(session, 0, 0), NULL, 10);
    return take(stream);
}

void pg_stream_free(struct pg_stream *stream)
{
    if (stream)
        PQfinish(stream->conn);
    free(stream);
}

bool pg_stream_send(struct pg_stream *stream, const char *command, struct error *err)
{
    return PQsendQuery(stream->conn, command) || pg_error_from_connection(err, stream->conn);
}

bool pg_stream_pump(struct pg_stream *stream, struct error *err)
{
    return (PQflush(stream->conn) >= 0 && PQconsumeInput(stream->conn)) || pg_stream_lost(stream, err);
}

bool pg_stream_error(const PGresult *result, struct error *err)
{
    pg_error_from_result(err, result);
    if (err->kind == FAULT_ROW)
        err->kind = FAULT_OUTBOX;
    return name_shortage(err);
}

PGresult *pg_stream_result(struct pg_stream *stream, struct error *err)
{
    usec_t deadline = clock_now() + stream->timeout / 2;
    scoped(PGresult) last = NULL;
    while (pg_await(stream->conn, stream->stop, deadline, err)) {
        PGresult *result = PQgetResult(stream->conn);
        if (!result && !last)
            pg_error_from_connection(err, stream->conn);
        if (!result)
            return take(last);
        PQclear(last);
        last = result;
        if (PQresultStatus(last) == PGRES_COPY_BOTH)
            return take(last);
        if (PQresultStatus(last) == PGRES_FATAL_ERROR) {
            pg_stream_error(last, err);
            break;
        }
    }
    return NULL;
}

bool pg_stream_execute(struct pg_stream *stream, const char *command, struct error *err)
{
    scoped(PGresult) result = pg_stream_send(stream, command, err) ? pg_stream_result(stream, err) : NULL;
    return result != NULL;
}
