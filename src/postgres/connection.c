#include "postgres/connection.h"

#include <assert.h>
#include <inttypes.h>
#include <sys/param.h>

#include "observe/log.h"
#include "postgres/dial.h"
#include "postgres/lockers.h"

enum {
    MAX_PARAMS = 12,
    BINARY = 1,
};

struct bindings {
    Oid types[MAX_PARAMS];
    const char *values[MAX_PARAMS];
    int sizes[MAX_PARAMS];
    int formats[MAX_PARAMS];
    int count;
};

static const char *const prepared_names[PG_MOST_PREPARED] = { "first", "second", "third" };

static struct bindings bind_params(const struct param *params)
{
    struct bindings bound = { 0 };
    for (; params && params->type; params++, bound.count++) {
        assert(bound.count < MAX_PARAMS);
        bound.types[bound.count] = params->type;
        bound.values[bound.count] = params->bytes.data;
        bound.sizes[bound.count] = (int)params->bytes.size;
        bound.formats[bound.count] = BINARY;
    }
    return bound;
}

static const char *prepared_name(const struct pg *pg, const char *sql)
{
    for (size_t i = 0; i < MIN(pg->prepared_count, LENGTH(prepared_names)); i++)
        if (strcmp(pg->prepared[i], sql) == 0)
            return prepared_names[i];
    return NULL;
}

void pg_queue(struct pg *pg, const char *sql, const struct param *params)
{
    struct error unwanted;
    if (pg->is_guessing)
        PQclear(pg_receive(pg, &unwanted));
    if (pg->broken)
        return;
    struct bindings to = bind_params(params);
    const char *name = prepared_name(pg, sql);
    pg->broken =
        name ? !PQsendQueryPrepared(pg->conn, name, to.count, to.values, to.sizes, to.formats, BINARY)
             : !PQsendQueryParams(pg->conn, sql, to.count, to.types, to.values, to.sizes, to.formats, BINARY);
}

void pg_send(struct pg *pg)
{
    pg->broken = pg->broken || !PQpipelineSync(pg->conn);
    pg->unanswered++;
}

static usec_t statement_timeout(const struct pg *pg)
{
    return pg->timeout / 2;
}

/* Before the server's timeout ends a long wait, sees whether a lock is the cause. */
static bool await_result(struct pg *pg, usec_t deadline, char **lockers, struct error *err)
{
    const struct stop *stop = pg->finishing ? NULL : pg->stop;
    usec_t now = clock_now();
    usec_t longest = MIN(statement_timeout(pg), deadline - now);
    struct error not_yet;
    if (pg_await(pg->conn, stop, now + longest / 2, &not_yet))
        return true;
    if (PQstatus(pg->conn) != CONNECTION_OK) {
        *err = not_yet;
        return false;
    }
    if (!*lockers && !stop_requested(stop) && !pg->waits_little)
        *lockers = lockers_describe(pg, stop, now + longest);
    return pg_await(pg->conn, stop, deadline, err);
}

/* Reads the results of one round trip. False if the connection was lost on the way. */
static bool read_answer(struct pg *pg, usec_t deadline, PGresult **last, bool *failed, struct error *err)
{
    /* The server's last words say more than libpq's note that it has gone. */
    struct error later;
    scoped(char) lockers = NULL;
    *failed = false;
    while (await_result(pg, deadline, &lockers, *failed ? &later : err)) {
        PGresult *result = PQgetResult(pg->conn);
        if (!result && PQstatus(pg->conn) != CONNECTION_OK)
            return pg_error_from_connection(*failed ? &later : err, pg->conn);
        if (!result)
            continue;
        if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            PQclear(result);
            return true;
        }
        if (PQresultStatus(result) == PGRES_FATAL_ERROR && !*failed) {
            *failed = !pg_error_from_result(err, result);
            if (lockers && pg_error_is(err, SQLSTATE_QUERY_CANCELED)) {
                err->is_blocked = true;
                text_copy(err->message, sizeof err->message, lockers);
                error_hint(err, "let that transaction finish, or end it");
            }
        }
        if (pg->counts && !*failed && pg->counts->count < pg->counts->capacity)
            pg->counts->items[pg->counts->count++] = PQntuples(result);
        PQclear(*last);
        *last = result;
    }
    return false;
}

void pg_guess(struct pg *pg, const char *sql, const struct param *params)
{
    pg_queue(pg, sql, params);
    pg_send(pg);
    pg->is_guessing = true;
}

PGresult *pg_receive(struct pg *pg, struct error *err)
{
    pg->is_guessing = false;
    if (pg->broken) {
        pg_error_from_connection(err, pg->conn);
        if (*pg->breakage.message)
            *err = pg->breakage;
        return NULL;
    }

    usec_t deadline = pg->in_transaction ? pg->deadline : clock_now() + pg->timeout;
    scoped(PGresult) last = NULL;
    bool failed = false;
    for (; pg->unanswered > 0 && !pg->broken; pg->unanswered--)
        pg->broken = !read_answer(pg, deadline, &last, &failed, err);
    pg->last_used = clock_now();

    /* After a failover the old primary may live on, read-only: only a new connection finds the new one. */
    pg->broken |= failed && pg_error_is(err, SQLSTATE_READ_ONLY);
    if (pg->broken) {
        err->kind = FAULT_OUTAGE;
        pg->breakage = *err;
    }
    return failed || pg->broken ? NULL : take(last);
}

void pg_receive_counts(struct pg *pg, struct row_counts *counts, struct error *err)
{
    pg->counts = counts;
    PQclear(pg_receive(pg, err));
    pg->counts = NULL;
}

/* Late in a transaction, has the server give up before we do, so that it frees the locks and we keep the
 * session. */
static void shorten_statement_timeout(struct pg *pg)
{
    usec_t left = (pg->deadline - clock_now()) / 10 * 9;
    if (!pg->in_transaction || left >= statement_timeout(pg))
        return;
    scoped(char) sql = text_format("SET LOCAL statement_timeout = %" PRId64, MAX(left / MILLISECOND, 1));
    pg_queue(pg, sql, NULL);
}

PGresult *pg_query(struct pg *pg, const char *sql, const struct param *params, struct error *err)
{
    shorten_statement_timeout(pg);
    pg_queue(pg, sql, params);
    pg_send(pg);
    return pg_receive(pg, err);
}

bool pg_execute(struct pg *pg, const char *sql, const struct param *params, struct error *err)
{
    scoped(PGresult) result = pg_query(pg, sql, params, err);
    return result != NULL;
}

void pg_prepare(struct pg *pg, const struct statement *statements, size_t count)
{
    assert(count <= PG_MOST_PREPARED && !pg->in_transaction && !pg->pooled);
    pg_queue(pg, "DEALLOCATE ALL", NULL);
    for (size_t i = 0; i < count && !pg->broken; i++) {
        struct bindings to = bind_params(statements[i].params);
        pg->broken = !PQsendPrepare(pg->conn, prepared_names[i], statements[i].sql, to.count, to.types);
        pg->prepared[i] = statements[i].sql;
    }
    pg_send(pg);
    struct error met_again_when_they_run;
    scoped(PGresult) done = pg_receive(pg, &met_again_when_they_run);
    pg->prepared_count = done ? count : 0;
}

void pg_forget_prepared(struct pg *pg)
{
    pg->prepared_count = 0;
}

static void begin(struct pg *pg, const char *sql)
{
    if (pg->in_transaction)
        return;
    pg->in_transaction = true;
    pg->deadline = clock_now() + pg->timeout;
    pg_queue(pg, sql, NULL);
    if (pg->pooled)
        pg_queue(pg, pg->settings, NULL);
}

void pg_begin(struct pg *pg)
{
    begin(pg, pg->keeps_settings ? "BEGIN" : "BEGIN ISOLATION LEVEL READ COMMITTED");
}

void pg_begin_snapshot(struct pg *pg)
{
    begin(pg, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
}

static bool end_transaction(struct pg *pg, const char *sql, struct error *err)
{
    /* Even a transaction that has used up its time gets a moment to end, which is cheaper than reconnecting.
     */
    pg->deadline = MAX(pg->deadline, clock_now() + pg->timeout / 10);
    pg_queue(pg, sql, NULL);
    pg_send(pg);
    scoped(PGresult) result = pg_receive(pg, err);
    pg->in_transaction = pg->finishing = false;
    if (!pg->broken && PQtransactionStatus(pg->conn) != PQTRANS_IDLE)
        pg->broken = true;
    if (result && strcmp(PQcmdStatus(result), sql) != 0)
        return error_set(err, FAULT_OUTAGE, "PostgreSQL rolled the transaction back");
    return result != NULL;
}

bool pg_commit(struct pg *pg, struct error *err)
{
    /* Last of all, since a reload, a trigger or a handler may have turned it off at any time before. */
    pg_queue(pg,
             "SELECT set_config('synchronous_commit', "
             "                  coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)",
             NULL);
    return end_transaction(pg, "COMMIT", err);
}

void pg_rollback(struct pg *pg)
{
    struct error unimportant;
    if (pg->in_transaction)
        end_transaction(pg, "ROLLBACK", &unimportant);
}

void pg_savepoint(struct pg *pg)
{
    pg_queue(pg, "SAVEPOINT attempt", NULL);
}

void pg_savepoint_end(struct pg *pg, bool keep)
{
    if (!keep)
        pg_queue(pg, "ROLLBACK TO attempt", NULL);
    pg_queue(pg, "RELEASE attempt", NULL);
}

PGresult *pg_try(struct pg *pg, const char *sql, const struct param *params, struct error *err)
{
    pg_savepoint(pg);
    PGresult *result = pg_query(pg, sql, params, err);
    pg_savepoint_end(pg, result != NULL);
    return result;
}

bool pg_keep_alive(struct pg *pg, struct error *err)
{
    return clock_now() - pg->last_used < pg->timeout / 4 || pg_execute(pg, "SELECT", NULL, err);
}

static const char *keep_escaped(struct pg *pg, struct arena *arena, char *escaped)
{
    if (!escaped) {
        pg->broken = true;
        error_set(&pg->breakage, FAULT_OUTBOX, "a name or a text in the config is not valid UTF-8");
        error_hint(&pg->breakage, "look at the variables and files that the config takes values from");
        return "NULL";
    }
    const char *copy = arena_copy(arena, slice_of(escaped)).data;
    PQfreemem(escaped);
    return copy;
}

const char *pg_quote_name(struct pg *pg, struct arena *arena, const char *name)
{
    return keep_escaped(pg, arena, PQescapeIdentifier(pg->conn, name, strlen(name)));
}

const char *pg_quote_text(struct pg *pg, struct arena *arena, const char *text)
{
    return keep_escaped(pg, arena, PQescapeLiteral(pg->conn, text, strlen(text)));
}

/* Overrides whatever the role or the database has set, so that neither changes a record or breaks a promise.
 */
static char *settings_sql(const struct pg *pg, const char *time_zone)
{
    scoped(char) whole = text_format("%" PRId64, pg->timeout / MILLISECOND);
    scoped(char) statement = text_format("%" PRId64, statement_timeout(pg) / MILLISECOND);
    const struct property timeouts[] = {
        { "statement_timeout", statement },
        /* These free the locks of a relay that is frozen or cut off. */
        { "idle_in_transaction_session_timeout", whole },
        { "idle_session_timeout", pg->pooled ? NULL : whole },
        { "tcp_user_timeout", pg->pooled ? NULL : whole },
        { "transaction_timeout", PQserverVersion(pg->conn) >= 170000 ? "0" : NULL },
    };
    const struct property settings[] = {
        { "TimeZone", time_zone },
        { "DateStyle", "ISO, MDY" },
        { "IntervalStyle", "postgres" },
        { "bytea_output", "hex" },
        { "extra_float_digits", "1" },
        { "standard_conforming_strings", "on" },
        /* An error, where a policy would make a full table look empty. */
        { "row_security", "off" },
        /* A queue's statistics are always stale; its index is always right. */
        { "enable_seqscan", "off" },
        { "enable_bitmapscan", "off" },
        { "jit", "off" },
        { "max_parallel_workers_per_gather", "0" },
        { "lock_timeout", pg->waits_little ? "100" : "0" },
    };
    struct writer writer;
    FILE *out = writer_open(&writer);
    const char *separator = "SELECT";
    const char *is_local = pg->pooled ? "true" : "false";
    for (size_t i = 0; i < LENGTH(timeouts) + (pg->keeps_settings ? 0 : LENGTH(settings)); i++) {
        const struct property *setting =
            i < LENGTH(timeouts) ? &timeouts[i] : &settings[i - LENGTH(timeouts)];
        if (setting->value)
            fprintf(out, "%s set_config('%s', '%s', %s)", separator, setting->name, setting->value, is_local);
        separator = ",";
    }
    /* For a role with our schema's name, "$user" would have our tables hide the application's. */
    fprintf(out,
            ", (SELECT set_config('search_path', rest || ', \"$user\"', %s) "
            "   FROM substring(current_setting('search_path') FROM '^\"[$]user\" *, *(.+)') AS rest "
            "   WHERE current_user = 'outboxd' AND rest IS NOT NULL)",
            is_local);
    return writer_close(&writer);
}

/* Behind a pooler they are only tried, if they could fail. */
static bool apply_settings(struct pg *pg, struct setting zone, struct error *err)
{
    scoped(char) settings = settings_sql(pg, zone.text ?: "UTC");
    pg->time_zone = NULL;
    if ((pg->pooled && !zone.text) || pg_execute(pg, settings, NULL, err)) {
        free(pg->settings);
        pg->settings = take(settings);
        pg->time_zone = zone.text ?: "UTC";
        return true;
    }
    if (!zone.text || !pg_error_is(err, SQLSTATE_INVALID_PARAMETER))
        return false;
    error_set(err, FAULT_OUTBOX, "%s: PostgreSQL knows no zone \"%s\"", zone.where, zone.text);
    return error_hint(err, "SELECT name FROM pg_timezone_names lists those that it does");
}

static bool prepare_session(struct pg *pg, const struct pg_options *options, usec_t dialled_at,
                            struct error *err)
{
    if (PQserverVersion(pg->conn) < 140000)
        return error_set(err, FAULT_OUTBOX, "PostgreSQL 14 or later is needed");
    pg->looks_pooled = options->pooled == POOLING_ON;
    if (!pg->looks_pooled && !pooling_detect(pg->conn, options, dialled_at, &pg->looks_pooled, err))
        return false;
    pg->pooled = pg->looks_pooled && options->pooled != POOLING_OFF;
    if (PQsetnonblocking(pg->conn, 1) != 0 || !PQenterPipelineMode(pg->conn))
        return pg_error_from_connection(err, pg->conn);

    pg->last_used = clock_now();
    return apply_settings(pg, options->time_zone, err);
}

bool pg_lend(struct pg *pg, struct pg *slot, const struct pg_options *options, struct error *err)
{
    bool is_set = pg->waits_little && pg->timeout == options->timeout && pg->time_zone &&
                  strcmp(pg->time_zone, options->time_zone.text ?: "UTC") == 0;
    pg->waits_little = true;
    pg->timeout = options->timeout;
    is_set = is_set || apply_settings(pg, options->time_zone, err);
    *slot = *pg;
    slot->is_lent = true;
    return is_set;
}

void pg_take_back(struct pg *pg, struct pg *slot)
{
    pg_rollback(slot);
    *pg = *slot;
    pg->is_lent = false;
}

static void log_notice(void *unused, const PGresult *notice)
{
    (void)unused;
    log_debug("PostgreSQL sent a notice with SQLSTATE %s",
              PQresultErrorField(notice, PG_DIAG_SQLSTATE) ?: "");
}

struct pg *pg_connect(const struct pg_options *options, struct error *err)
{
    if (options->lent)
        return options->lent;
    scoped_struct(pg) pg = allocate(struct pg, 1);
    usec_t dialled_at = clock_now();
    *pg = (struct pg){ .conn = primary_dial(options, err),
                       .keywords = options->keywords,
                       .stop = options->stop,
                       .timeout = options->timeout,
                       .keeps_settings = options->keeps_settings };
    PQsetNoticeReceiver(pg->conn, log_notice, NULL);
    if (pg->conn && prepare_session(pg, options, dialled_at, err))
        return take(pg);
    error_wrap(err, "connecting to PostgreSQL");
    return NULL;
}

void pg_free(struct pg *pg)
{
    if (!pg || pg->is_lent)
        return;
    PQfinish(pg->conn);
    free(pg->settings);
    free(pg);
}
