#include "postgres/stream.h"

#include <inttypes.h>

static void note_warning(void *stream, const PGresult *notice)
{
    if (strcmp(PQresultErrorField(notice, PG_DIAG_SQLSTATE) ?: "", SQLSTATE_PREREQUISITE) == 0)
        ((struct pg_stream *)stream)->lacked_prerequisite = true;
}

struct pg_stream *pg_stream_open(const struct pg_options *options, const struct pg *model, struct error *err)
{
    scoped_struct(pg_stream) stream = allocate(struct pg_stream, 1);
    *stream =
        (struct pg_stream){ .conn = pg_dial(options), .stop = options->stop, .timeout = options->timeout };
    PQsetNoticeReceiver(stream->conn, note_warning, stream);
    if (PQstatus(stream->conn) != CONNECTION_OK || PQsetnonblocking(stream->conn, 1) != 0) {
        pg_error_from_connection(err, stream->conn);
        return NULL;
    }
    /* tcp_user_timeout would also end a healthy connection that is not being read for the moment. */
    scoped(char) settings =
        text_format("%s; SET statement_timeout = 0; SET tcp_user_timeout = 0; SET enable_seqscan = on; "
                    "SET client_min_messages = warning; SET wal_sender_timeout = %" PRId64,
                    model->settings, options->timeout / MILLISECOND);
    return pg_stream_execute(stream, settings, err) ? take(stream) : NULL;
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
    return (PQflush(stream->conn) >= 0 && PQconsumeInput(stream->conn)) ||
           pg_error_from_connection(err, stream->conn);
}

bool pg_stream_error(const PGresult *result, struct error *err)
{
    pg_error_from_result(err, result);
    if (err->kind == FAULT_ROW)
        err->kind = FAULT_OUTBOX;
    return false;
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
