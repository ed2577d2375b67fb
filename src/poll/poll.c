#include "poll/poll.h"

#include "poll/claim.h"
#include "poll/order.h"
#include "poll/overlap.h"
#include "poll/revisit.h"
#include "poll/settle.h"
#include "postgres/notifications.h"
#include "source/refs.h"
#include "source/sample.h"

static bool poll_own(struct source *source, bool *owned, struct error *err)
{
    struct poller *poller = poller_of(source);
    poller->owns = true;
    bool asked = poller->config->ordering == ORDERING_NONE ||
                 ownership_take(&poller->ownership, poller->pg, &poller->owns, err);
    *owned = poller->owns;
    return asked;
}

static bool poll_backlog(struct source *source, size_t limit, size_t *count, struct error *err)
{
    struct poller *poller = poller_of(source);
    scoped(char) sql = text_format("SELECT count(*) FROM (SELECT FROM %s WHERE %s LIMIT %zu) AS backlog",
                                   poller->from, poller->pending, limit);
    pg_begin(poller->pg);
    scoped(PGresult) result = pg_query(poller->pg, sql, NULL, err);
    pg_rollback(poller->pg);
    if (!result)
        return mapping_blame(poller->mapping->table, poller->config->pending.where, err);
    *count = (size_t)result_int(result, 0, 0);
    return true;
}

static void poll_abandon(struct source *source)
{
    pg_rollback(poller_of(source)->pg);
}

static bool poll_listen(struct source *source, struct source_news *news, struct error *err)
{
    struct poller *poller = poller_of(source);
    if (!poller->config->listen)
        return true;
    /* A standby reads its notifications too, or they would pile up in the server. */
    if (!pg_read_notifications(poller->pg, err))
        return false;
    news->has_rows = pg_take_notifications(poller->pg) && poller->owns;
    news->fd = PQsocket(poller->pg->conn);
    return true;
}

static bool poll_tick(struct source *source, struct error *err)
{
    return pg_keep_alive(poller_of(source)->pg, err);
}

static bool poll_is_broken(const struct source *source)
{
    return ((const struct poller *)source)->pg->broken;
}

static void poll_free(struct source *source)
{
    floor_destroy(&poller_of(source)->floor);
    pg_free(poller_of(source)->pg);
    arena_free(poller_of(source)->arena);
}

static bool check_delivery(const struct poller *poller, struct error *err)
{
    const struct outbox_config *config = poller->config;
    if (config->delivery != DELIVERY_EXACTLY_ONCE)
        return true;
    if (poller->pg->pooled) {
        error_set(err, FAULT_OUTBOX,
                  "exactly_once needs a direct connection, and this one goes through a pooler");
        return error_hint(err, "connect to PostgreSQL itself, or use \"delivery: at_least_once\"");
    }
    return poller->mapping->id.count > 0 ||
           error_set(err, FAULT_OUTBOX, "%s: needed for exactly_once, since the table has no primary key",
                     config->id.where);
}

static bool prepare(struct poller *poller, struct error *err)
{
    poller->mapping = mapping_new(poller->pg, poller->arena, poller->config, err);
    if (!poller->mapping)
        return false;
    const struct table *table = poller->mapping->table;
    poller->from = arena_format(poller->arena, "%s AS %s", table->sql, table->alias);
    poller->pending =
        arena_format(poller->arena, "(%s)", sql_fragment(poller->arena, poller->config->pending.text));
    poller->supply = refs_supply(poller->mapping, poller->arena);
    poller->source.takes_turns = !pg_has_session(poller->pg);
    return check_delivery(poller, err) &&
           mapping_names(poller->pg, poller->arena, poller->mapping, &poller->source.table,
                         &poller->source.cluster, err) &&
           order_choose(poller, err) && floor_prepare(poller, err) && poll_prepare_claim(poller, err) &&
           poll_plan_settling(poller, err) && sample_check(poller->pg, poller->mapping, err) &&
           overlap_prepare(poller, err);
}

static bool start_listening(struct poller *poller, struct error *err)
{
    const char *channel = poller->config->listen;
    if (!channel)
        return true;
    if (poller->pg->pooled) {
        error_set(err, FAULT_OUTBOX, "listen needs a direct connection, and this one goes through a pooler");
        return error_hint(err, "connect to PostgreSQL itself, or leave listen out");
    }
    return pg_listen(poller->pg, channel, err);
}

struct poller *poller_open(const struct outbox_config *config, const struct stop *stop, struct error *err)
{
    struct pg_options options = pg_options_for(config, stop);
    struct pg *pg = pg_connect(&options, err);
    if (!pg)
        return NULL;

    struct arena *arena = arena_new();
    struct poller *poller = arena_array(arena, struct poller, 1);
    *poller = (struct poller){ .arena = arena, .pg = pg, .config = config };
    poller->source = (struct source){
        .own = poll_own,
        .claim = poll_claim,
        .lock = flush_and_lock,
        .whole_row = poll_whole_row,
        .settle = poll_settle,
        .abandon = poll_abandon,
        .prepare_settle = poll_prepare_settle,
        .has_committed = poll_has_committed,
        .listen = poll_listen,
        .tick = poll_tick,
        .backlog = poll_backlog,
        .verify = poll_verify,
        .is_broken = poll_is_broken,
        .free = poll_free,
    };
    pg_begin(pg);
    bool prepared = prepare(poller, err);
    pg_rollback(pg);
    if (prepared && start_listening(poller, err))
        return poller;
    poll_free(&poller->source);
    return NULL;
}

struct source *poll_open(const struct outbox_config *config, unsigned lane, const struct stop *stop,
                         struct error *err)
{
    struct poller *poller = poller_open(config, stop, err);
    if (!poller)
        return NULL;
    poller->lane = (struct lane){ lane, config->lanes };
    poller->ownership = ownership_of(poller->mapping->table->sql, config->name, poller->lane);
    return &poller->source;
}
