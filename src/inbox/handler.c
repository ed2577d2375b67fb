#include "inbox/handler.h"

#include <inttypes.h>

#include "postgres/schema.h"
#include "registry/frame.h"

static const char verify_sql[] =
    "SELECT 'outboxd.message'::regtype::int8, 'outboxd.message[]'::regtype::int8,"
    "       (SELECT outboxd.inbox_handler($1) WHERE $1 <> ''),"
    "       outboxd.inbox_claim_all($2, '{}', '1 second'), outboxd.inbox_owner()";

static const char replay_sql[] = "SELECT set_config('outboxd.is_replay', 'on', true)";
static const char advance_sql[] = "SELECT outboxd.inbox_advance($1, $2::json)";
static const char recall_sql[] = "SELECT outboxd.inbox_recall($1, $2)";
static const char end_recall_sql[] = "SELECT outboxd.inbox_end_recall($1, $2)";
static const char handle_sql[] =
    "SELECT handled FROM outboxd.inbox_handle($1, $2, $3, $4" MICROSECONDS_SQL ")";
static const char begin_calls_sql[] =
    "SELECT * FROM outboxd.inbox_begin_calls($1, $2, $3" MICROSECONDS_SQL ", $4 = 1)";
static const char end_call_sql[] =
    "SELECT outboxd.inbox_end_call($1, $2, $3" MICROSECONDS_SQL ", nullif($4, 0)::int, $5)";

bool handler_verify(struct handler *handler, struct error *err)
{
    const struct inbox_config *inbox = handler->inbox;
    int version;
    if (!schema_find(handler->pg, &version, err) || !schema_check_version(version, err))
        return false;
    scoped(PGresult) found = pg_query(
        handler->pg, verify_sql, PARAMS(param_text(inbox->handler.text ?: ""), param_text(inbox->name)), err);
    if (found) {
        handler->type = (struct message_type){ (Oid)result_int(found, 0, 0), (Oid)result_int(found, 0, 1) };
        text_copy(handler->owner, sizeof handler->owner, result_text(found, 0, 4));
        return true;
    }
    if (err->kind == FAULT_OUTAGE)
        return false;
    error_disclose(err);
    err->kind = FAULT_OUTBOX;
    if (pg_error_is(err, SQLSTATE_NO_PRIVILEGE) && !*err->hint)
        error_hint(err,
                   "%1$s needs USAGE on the handler's schema, and the SQL from: "
                   "outboxd migrate --print --grant-relay %1$s",
                   PQuser(handler->pg->conn));
    return error_wrap(err, "%s", inbox->url.text ? inbox->url.where : inbox->handler.where);
}

struct handler *handler_open(const struct inbox_config *inbox, const struct stop *stop, struct error *err)
{
    scoped(char) purpose = text_format("%s (inbox)", inbox->name);
    struct pg_options options = { .keywords = inbox->postgres,
                                  .purpose = purpose,
                                  .pooled = inbox->pooled,
                                  .timeout = inbox->claim_timeout,
                                  .stop = stop,
                                  .keeps_settings = true };
    scoped_struct(handler) handler = allocate(struct handler, 1);
    *handler = (struct handler){ .inbox = inbox, .pg = pg_connect(&options, err) };
    return handler->pg && handler_verify(handler, err) ? take(handler) : NULL;
}

void handler_free(struct handler *handler)
{
    if (handler)
        pg_free(handler->pg);
    free(handler);
}

bool handler_decode(const struct handler *handler, struct arena *arena, struct message *message,
                    struct error *err)
{
    const struct inbox_config *inbox = handler->inbox;
    usec_t patience = inbox->claim_timeout / (handler->is_replaying ? 3 : 10);
    struct slice payload = message->record.payload;
    if (inbox->registry && payload.data &&
        !frame_read(inbox->registry, arena, &message->record, patience, &payload, err))
        return false;
    message->record.payload = payload;
    return true;
}

/* A copy, or NULL. With `is_lenient`, a payload that cannot be decoded stays as it is. */
static const struct message *decode_all(const struct handler *handler, struct arena *arena,
                                        const struct message *messages, size_t count, bool is_lenient,
                                        struct error *err)
{
    if (!handler->inbox->registry)
        return messages;
    struct message *decoded =
        memcpy(arena_array(arena, struct message, count), messages, count * sizeof *messages);
    array_foreach(message, decoded, count)
        if (!handler_decode(handler, arena, message, err) && (!is_lenient || err->kind != FAULT_ROW))
            return NULL;
    return decoded;
}

bool handler_record_calls(struct handler *handler, struct arena *arena, const struct call_ending *endings,
                          size_t ending_count, const struct message *next, size_t next_count,
                          struct call_verdict *verdicts, struct error *err)
{
    const struct inbox_config *inbox = handler->inbox;
    struct pg *pg = handler->pg;
    pg_begin(pg);
    pg->finishing = true;
    if (handler->is_replaying)
        pg_queue(pg, replay_sql, NULL);
    array_foreach(ending, endings, ending_count)
        pg_queue(pg, end_call_sql,
                 PARAMS(param_text(inbox->name),
                        messages_param(arena, handler->type, inbox->id_header, ending->message, 1),
                        param_int8(arena, inbox->window), param_int8(arena, inbox->saga ? ending->status : 0),
                        { TYPE_BYTEA, ending->body }));
    PGresult *found =
        pg_query(pg, begin_calls_sql,
                 PARAMS(param_text(inbox->name),
                        messages_param(arena, handler->type, inbox->id_header, next, next_count),
                        param_int8(arena, inbox->window), param_int8(arena, inbox->saga)),
                 err);
    if (found)
        result_keep(arena, found);
    if (!found || !pg_commit(pg, err)) {
        pg_rollback(pg);
        return false;
    }
    for (int row = 0; row < (int)next_count; row++)
        verdicts[row] = (struct call_verdict){ result_text(found, row, 0), result_text(found, row, 1) };
    return true;
}

bool handler_call(struct handler *handler, const struct message *messages, size_t count, const char *places,
                  size_t *handled, struct error *err)
{
    const struct inbox_config *inbox = handler->inbox;
    struct pg *pg = handler->pg;
    scoped_struct(arena) arena = arena_new();
    if (count > 0 && !(messages = decode_all(handler, arena, messages, count, false, err)))
        return false;
    const struct param *params =
        PARAMS(param_text(inbox->name), param_text(inbox->handler.text),
               messages_param(arena, handler->type, inbox->id_header, messages, count),
               param_int8(arena, inbox->window));
    pg_begin(pg);
    pg->finishing = true;
    if (places)
        pg_queue(pg, advance_sql, PARAMS(param_text(inbox->name), param_text(places)));
    if (handler->is_replaying)
        pg_queue(pg, replay_sql, NULL);
    *handled = 0;
    if (count == 0)
        return pg_commit(pg, err);
    scoped(PGresult) result = pg_query(pg, handle_sql, params, err);
    if (result && pg_commit(pg, err)) {
        *handled = (size_t)result_int(result, 0, 0);
        return true;
    }
    pg_rollback(pg);
    /* A real conflict passes. One that the handler raises, as bump_version() does, may come for ever. */
    bool is_raised = *err->withheld.message;
    if (pg_error_is(err, SQLSTATE_SERIALIZATION_FAILURE) && is_raised && !pg->broken)
        err->kind = FAULT_ROW;
    return false;
}

static bool show_claims(struct handler *handler, const char *sql, const struct message *messages,
                        size_t count, struct error *err)
{
    const struct inbox_config *inbox = handler->inbox;
    scoped_struct(arena) arena = arena_new();
    if (count > 0 && !(messages = decode_all(handler, arena, messages, count, true, err)))
        return false;
    pg_begin(handler->pg);
    pg_queue(handler->pg, sql,
             PARAMS(param_text(inbox->name),
                    messages_param(arena, handler->type, inbox->id_header, messages, count)));
    return pg_commit(handler->pg, err);
}

bool handler_recall(struct handler *handler, const struct message *messages, size_t count, struct error *err)
{
    return show_claims(handler, recall_sql, messages, count, err);
}

bool handler_end_recall(struct handler *handler, const struct message *messages, size_t count,
                        struct error *err)
{
    return show_claims(handler, end_recall_sql, messages, count, err);
}
