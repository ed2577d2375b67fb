#include "wal/feed.h"

#include <endian.h>
#include <poll.h>
#include <sys/param.h>
#include <xxhash.h>

#include "wal/encoding.h"
#include "wal/slot.h"

/* On a busy server the position moves with everyone's commits. */
#define IDLE_REPORT_INTERVAL (100 * MILLISECOND)
#define LONGEST_FAREWELL (2 * SECOND)
#define POSTGRES_EPOCH (946684800 * SECOND)

/* The replication grammar has no E'' strings, which libpq's quoting may give. */
static const char *single_quoted(struct arena *arena, const char *text)
{
    char *quoted = arena_alloc(arena, 2 * strlen(text) + 3);
    char *next = quoted;
    for (*next++ = '\''; *text; *next++ = *text++)
        if (*text == '\'')
            *next++ = '\'';
    *next = '\'';
    return quoted;
}

struct feed *feed_start(struct pg_stream *stream, struct window *window, struct bookmark *bookmark,
                        struct relations relations, struct error *err)
{
    const struct outbox_config *config = relations.config;
    struct arena *arena = relations.arena;
    const char *command = arena_format(
        arena,
        "START_REPLICATION SLOT %s LOGICAL 0/0 (proto_version '1', publication_names %s, messages '%s')",
        pg_quote_name(relations.pg, arena, config->wal.slot),
        single_quoted(arena, pg_quote_name(relations.pg, arena, config->wal.publication)),
        config->wal.messages ? "true" : "false");
    const char *prefix = encoding_from_utf8(relations.pg, arena, config->wal.messages ?: "", err);
    command = prefix ? encoding_from_utf8(relations.pg, arena, command, err) : NULL;
    if (!command || !pg_stream_execute(stream, command, err)) {
        pg_stream_free(stream);
        error_wrap(err, "reading replication slot \"%s\"", config->wal.slot);
        return NULL;
    }
    struct feed *feed = allocate(struct feed, 1);
    *feed =
        (struct feed){ stream, window, bookmark, relations, .prefix = config->wal.messages ? prefix : NULL };
    return feed;
}

/* Everything before it is in Kafka. Nothing else is ever confirmed. */
static lsn_t safe_position(const struct feed *feed)
{
    if (!feed->bookmark->is_proven)
        return feed->start;
    return feed->window->first ? feed->window->first->resume : feed->reached;
}

static bool send_status(struct feed *feed, struct error *err)
{
    /* The setting may change at any time, and a single report would release the commits that wait. */
    if (!standbys_check_not_among(feed->relations.pg, err))
        return false;
    feed->reported = safe_position(feed);
    feed->reported_at = clock_now();
    /* Received, flushed (which moves the slot), applied, and the time. */
    const uint64_t words[] = { htobe64(feed->reached), htobe64(feed->reported), htobe64(feed->reported),
                               htobe64((uint64_t)(clock_wall() - POSTGRES_EPOCH)) };
    char status[1 + sizeof words + 1] = { 'r' };
    memcpy(status + 1, words, sizeof words);
    PGconn *conn = feed->stream->conn;
    return (PQputCopyData(conn, status, sizeof status) >= 0 && PQflush(conn) >= 0) ||
           pg_error_from_connection(err, conn);
}

bool feed_report(struct feed *feed, bool promptly, struct error *err)
{
    usec_t interval = feed->stream->timeout / 16;
    if (safe_position(feed) != feed->reported)
        interval = promptly ? 0 : MIN(interval, IDLE_REPORT_INTERVAL);
    return clock_now() - feed->reported_at < interval || send_status(feed, err);
}

static struct place open_place(const struct feed *feed)
{
    return (struct place){ feed->open.lsn, feed->open.stamp, feed->open.changes };
}

static bool count_change(struct feed *feed, struct error *err)
{
    feed->open.changes++;
    return bookmark_arrive(feed->bookmark, open_place(feed), err);
}

static void add_row(struct feed *feed, struct layout *layout, struct slices values, struct row_buffer *buffer)
{
    const uint64_t origin[] = { htole64(feed->open.lsn), htole64(feed->open.stamp),
                                htole64(feed->open.rows++) };
    if (bookmark_has_sent(feed->bookmark, open_place(feed)))
        return;
    struct row *row =
        window_add(feed->window, values, buffer, (struct slice){ (const char *)origin, sizeof origin });
    row->place = open_place(feed);
    row->resume = feed->reached;
    row->layout = layout;
}

static void commit(struct feed *feed, lsn_t end)
{
    feed->completed += feed->open.rows > 0;
    feed->open = (struct transaction){ 0 };
    feed->reached = MAX(feed->reached, end);
}

static bool take_insert(struct feed *feed, struct pgoutput *insert, struct row_buffer *buffer,
                        struct error *err)
{
    if (!count_change(feed, err))
        return false;
    const struct relation *relation = relations_find(&feed->relations, insert->relation);
    if (relation && !relation->layout)
        return true;
    if (!relation || relation->layout->count != insert->count || !feed->open.lsn)
        return error_set(err, FAULT_OUTBOX,
                         "the replication stream has an insert that it has not introduced");
    array_foreach(value, relation->values, insert->count)
        *value = pgoutput_next_value(&insert->body);
    add_row(feed, relation->layout, (struct slices){ relation->values, insert->count }, buffer);
    return true;
}

static bool take_message(struct feed *feed, struct pgoutput *message, struct row_buffer *buffer,
                         struct error *err)
{
    if (!feed->prefix || strcmp(message->name, feed->prefix) != 0)
        return true;
    /* One that is not transactional is its own transaction, and only its end is known. */
    if (!message->transactional)
        feed->open = (struct transaction){ message->lsn - 1,
                                           .stamp = XXH3_64bits(message->body.data, message->body.size) };
    if (!count_change(feed, err))
        return false;
    add_row(feed, NULL, (struct slices){ &message->body, 1 }, buffer);
    if (!message->transactional)
        commit(feed, message->lsn);
    return true;
}

static bool handle(struct feed *feed, struct pgoutput *message, struct row_buffer *buffer, struct error *err)
{
    switch (message->kind) {
    case PGOUTPUT_KEEPALIVE:
        /* This is what lets a quiet outbox release the log. */
        if (!feed->open.lsn)
            feed->reached = MAX(feed->reached, message->lsn);
        return !message->wants_reply || send_status(feed, err);
    case PGOUTPUT_BEGIN:
        feed->open = (struct transaction){ message->lsn, .stamp = message->commit_time, .xid = message->xid };
        break;
    case PGOUTPUT_COMMIT:
        commit(feed, message->lsn);
        break;
    case PGOUTPUT_RELATION:
        return relations_learn(&feed->relations, message, feed->open.xid, err);
    case PGOUTPUT_INSERT:
        return take_insert(feed, message, buffer, err);
    case PGOUTPUT_MESSAGE:
        return take_message(feed, message, buffer, err);
    case PGOUTPUT_IGNORED:
        break;
    }
    return true;
}

static bool publication_is_too_young(struct error *err)
{
    error_set(err, FAULT_OUTBOX, "the log has changes from a time when the publication did not exist");
    return error_hint(
        err, "name the slot's own publication in `wal.publication`; or drop the slot, choose the rows "
             "to send again in `wal.backfill`, and start once with `run --create-slot`");
}

static bool explain_end(struct feed *feed, struct error *err)
{
    PGconn *conn = feed->stream->conn;
    scoped(PGresult) result = PQisBusy(conn) ? NULL : PQgetResult(conn);
    if (!result || PQresultStatus(result) != PGRES_FATAL_ERROR)
        return error_set(err, FAULT_OUTAGE, "PostgreSQL has ended the stream");
    pg_stream_error(result, err);
    return pg_error_is(err, SQLSTATE_UNDEFINED_OBJECT) && publication_is_too_young(err);
}

bool feed_step(struct feed *feed, bool *dry, struct error *err)
{
    PGconn *conn = feed->stream->conn;
    char *bytes = NULL;
    int size = PQgetCopyData(conn, &bytes, true);
    if (size == 0) {
        if (!pg_stream_pump(feed->stream, err))
            return false;
        size = PQgetCopyData(conn, &bytes, true);
    }
    __attribute__((cleanup(row_buffer_clear))) struct row_buffer buffer = { bytes, PQfreemem };
    /* From version 18 the server only warns, and a keepalive would lead past the rows that it left out. */
    if (feed->stream->skipped_publication)
        return publication_is_too_young(err);
    *dry = size == 0;
    if (size <= 0)
        return *dry || (size == -1 ? explain_end(feed, err) : pg_stream_lost(feed->stream, err));
    struct pgoutput message;
    return pgoutput_parse((struct slice){ bytes, (size_t)size }, &message, err) &&
           handle(feed, &message, &buffer, err) &&
           bookmark_arrive(feed->bookmark, (struct place){ .lsn = feed->reached }, err);
}

/*
 * Hanging up on unread data resets the connection, and the last report could go with it. The server answers
 * the end of the COPY only after that report, and ends the command only once it has let go of the slot.
 */
static void say_farewell(struct feed *feed)
{
    PGconn *conn = feed->stream->conn;
    usec_t deadline = clock_now() + MIN(feed->stream->timeout / 4, LONGEST_FAREWELL);
    struct error unimportant;
    if (!send_status(feed, &unimportant) || PQputCopyEnd(conn, NULL) <= 0)
        return;
    for (bool copying = true; clock_now() < deadline;) {
        scoped(char) bytes = NULL;
        int size = copying ? PQgetCopyData(conn, &bytes, true) : 0;
        copying &= size >= 0;
        if (size == 0 && !copying && !PQisBusy(conn))
            return;
        if (size == 0 && !(stop_wait(NULL, PQsocket(conn), POLLIN, deadline) &&
                           pg_stream_pump(feed->stream, &unimportant)))
            return;
    }
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    say_farewell(feed);
    pg_stream_free(feed->stream);
    relations_clear(&feed->relations);
    free(feed);
}
