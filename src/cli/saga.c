#include "cli/commands.h"
#include "cli/saga_print.h"
#include "inspect/sagas.h"
#include "postgres/schema.h"

#define SAGA_TIMEOUT (60 * SECOND)
#define KAFKA_TIMEOUT (3 * SECOND)

enum {
    PAGE_SIZE = 5000,
};

enum action {
    ACTION_LIST,
    ACTION_SHOW,
    ACTION_RETRY,
    ACTION_RESOLVE,
};

static const char *const action_names[] = { "list", "show", "retry", "resolve" };

struct request {
    enum action action;
    const char *id;
    const char *name; /* NULL for any */
    const char *step; /* NULL for any */
    bool json;
    bool ok;
    bool force;
    bool only_stuck;
    bool only_unfinished;
};

struct search {
    struct request request;
    struct arena *arena;
    struct grid *grid;
    const struct kafka_config *kafka; /* of the database in hand */
    struct clusters *clusters;
    const char *missing_topics; /* see SAGA_SELECT */
    const char *visited;        /* see visit() */
    size_t schemas;
    size_t found;
    struct properties home; /* the database of the last that was found */
    const char *matches;    /* for an error */
};

static struct pg *connect_to(struct properties keywords, struct error *err)
{
    struct pg_options options = { .keywords = keywords, .purpose = "saga", .timeout = SAGA_TIMEOUT };
    return pg_connect(&options, err);
}

/* Each query has a connection of its own: a pager can hold up the printing for longer than one would last. */
static PGresult *ask(struct properties keywords, const char *sql, const struct param *params,
                     struct error *err)
{
    scoped_struct(pg) pg = connect_to(keywords, err);
    if (!pg)
        return NULL;
    pg_begin(pg);
    scoped(PGresult) result = pg_query(pg, sql, params, err);
    if (result && pg_commit(pg, err))
        return take(result);
    /* The schema's functions say why they refuse, and this command shows a saga's data anyway. */
    error_disclose(err);
    return NULL;
}

static bool find_missing_topics(struct search *search, struct properties keywords, struct error *err)
{
    scoped(PGresult) topics =
        ask(keywords, SAGA_TOPICS_SQL " WHERE EXISTS (SELECT FROM outboxd.sagas WHERE finished_at IS NULL)",
            NULL, err);
    if (!topics)
        return false;
    bool was_asked = clusters_have_asked(search->clusters, search->kafka);
    const struct cluster *cluster =
        PQntuples(topics) > 0 ? clusters_get(search->clusters, search->kafka, err) : NULL;
    if (PQntuples(topics) > 0 && !cluster && !was_asked)
        print_note("outboxd: cannot tell whether the steps' topics exist: %s", err->message);
    for (int row = 0; cluster && row < PQntuples(topics); row++)
        if (!cluster_topic(cluster, result_text(topics, row, 2)))
            search->missing_topics =
                arena_format(search->arena, "%s %s", search->missing_topics, result_text(topics, row, 2));
    return true;
}

static bool list(struct search *search, struct properties keywords, struct error *err)
{
    const struct request *request = &search->request;
    const char *sql = arena_format(
        search->arena, "%s WHERE number > $1 AND saga = coalesce($2, saga) %s %s ORDER BY number LIMIT %d",
        SAGA_SELECT, request->only_unfinished ? "AND finished_at IS NULL" : "",
        request->only_stuck ? "AND stuck" : "", PAGE_SIZE);
    for (int64_t after = 0;;) {
        scoped(PGresult) sagas = ask(keywords, sql,
                                     PARAMS(param_int8(search->arena, after), param_text(request->name),
                                            param_text(search->missing_topics)),
                                     err);
        if (!sagas)
            return false;
        for (int row = 0; row < PQntuples(sagas); row++, search->found++)
            if (request->json)
                saga_print_json(sagas, row, NULL);
            else
                sagas_grid_add(search->grid, sagas, row);
        if (PQntuples(sagas) < PAGE_SIZE)
            return true;
        after = result_int(sagas, PAGE_SIZE - 1, SAGA_NUMBER);
    }
}

static PGresult *find(const struct search *search, struct properties keywords, struct error *err)
{
    return ask(keywords, SAGA_SELECT "WHERE saga_id = $1 AND saga = coalesce($2, saga) ORDER BY saga",
               PARAMS(param_text(search->request.id), param_text(search->request.name),
                      param_text(search->missing_topics)),
               err);
}

static bool show(struct search *search, struct properties keywords, struct error *err)
{
    const struct request *request = &search->request;
    scoped(PGresult) sagas = find(search, keywords, err);
    for (int row = 0; sagas && row < PQntuples(sagas); row++, search->found++) {
        scoped(PGresult) timeline =
            ask(keywords, TIMELINE_SELECT "WHERE saga_id = $1 AND saga = $2 ORDER BY number",
                PARAMS(param_text(request->id), param_text(result_text(sagas, row, SAGA_NAME))), err);
        if (!timeline)
            return false;
        if (request->json) {
            saga_print_json(sagas, row, timeline);
            continue;
        }
        if (search->found > 0)
            putchar('\n');
        saga_print(sagas, row);
        putchar('\n');
        saga_print_timeline(sagas, row, timeline);
    }
    return sagas != NULL;
}

static bool locate(struct search *search, struct properties keywords, struct error *err)
{
    scoped(PGresult) sagas = find(search, keywords, err);
    for (int row = 0; sagas && row < PQntuples(sagas); row++, search->found++) {
        search->home = keywords;
        search->matches =
            arena_format(search->arena, "%s%s%s in %s", search->matches, search->found ? ", " : "",
                         result_text(sagas, row, SAGA_NAME), result_text(sagas, row, SAGA_DATABASE));
    }
    return sagas != NULL;
}

/* Changes the one saga that was located, and shows what became of it. */
static bool change(struct search *search, struct error *err)
{
    const struct request *request = &search->request;
    if (search->found > 1) {
        error_set(err, FAULT_OUTBOX, "several sagas have the id \"%s\": %s", request->id, search->matches);
        return error_hint(err, "--saga NAME chooses a saga, and --outbox NAME a database");
    }
    const char *sql =
        request->action == ACTION_RETRY
            ? "SELECT true, outboxd.saga_retry($1, $2)"
            : "SELECT outboxd.saga_resolve($1, $5::boolean, saga => $2, step => $4, force => $6::boolean, "
              "missing_topics => " MISSING_TOPICS ")";
    const struct param *params =
        PARAMS(param_text(request->id), param_text(request->name), param_text(search->missing_topics),
               param_text(request->step), param_text(request->ok ? "true" : "false"),
               param_text(request->force ? "true" : "false"));
    scoped(PGresult) changed = ask(search->home, sql, params, err);
    if (!changed)
        return false;
    if (!result_bool(changed, 0, 0))
        print_note("the pivot may have reached its participant, which is now asked to refuse it; the saga "
                   "follows its answer. If it can never answer, add --force");
    search->found = 0;
    return show(search, search->home, err) || error_wrap(err, "the saga was changed, but cannot be shown");
}

/* Several connection strings may lead to one database, as a pooler's and a direct one do. */
static bool visit(struct search *search, struct pg *pg, bool *is_new, struct error *err)
{
    scoped(PGresult) identity =
        pg_query(pg,
                 "SELECT format('(%s %s)', extract(epoch FROM pg_postmaster_start_time()), oid) "
                 "FROM pg_database WHERE datname = current_database()",
                 NULL, err);
    if (!identity)
        return false;
    *is_new = !strstr(search->visited ?: "", result_text(identity, 0, 0));
    search->visited = arena_format(search->arena, "%s%s", search->visited ?: "", result_text(identity, 0, 0));
    return true;
}

static bool search_in(struct search *search, struct properties keywords, struct error *err)
{
    scoped_struct(pg) pg = connect_to(keywords, err);
    if (!pg)
        return false;
    const char *database = arena_format(search->arena, "%s", PQdb(pg->conn));
    int version;
    bool is_new;
    if (!schema_find(pg, &version, err) || !visit(search, pg, &is_new, err))
        return error_wrap(err, "%s", database);
    pg_free(take(pg));
    if (version == SCHEMA_ABSENT || !is_new)
        return true;

    search->schemas++;
    enum action action = search->request.action;
    return (schema_check_version(version, err) && find_missing_topics(search, keywords, err) &&
            (action == ACTION_LIST   ? list
             : action == ACTION_SHOW ? show
                                     : locate)(search, keywords, err)) ||
           error_wrap(err, "%s", database);
}

/* For when every database has answered. */
static bool conclude(struct search *search, struct error *err)
{
    const struct request *request = &search->request;
    if (search->schemas == 0)
        return schema_check_version(SCHEMA_ABSENT, err);
    if (search->found > 0)
        return request->action < ACTION_RETRY || change(search, err);
    if (request->action != ACTION_LIST)
        return error_set(err, FAULT_OUTBOX, "no saga has the id \"%s\"", request->id);
    print_note("no %ssagas", request->only_stuck ? "stuck " : request->only_unfinished ? "unfinished " : "");
    return true;
}

static int check_flags(const struct invocation *invocation, enum action action)
{
    static const struct {
        const char *name;
        enum action action;
    } owned[] = {
        { "stuck", ACTION_LIST },      { "unfinished", ACTION_LIST }, { "ok", ACTION_RESOLVE },
        { "refused", ACTION_RESOLVE }, { "step", ACTION_RESOLVE },
    };
    for (size_t i = 0; i < LENGTH(owned); i++)
        if (command_flag(invocation, owned[i].name) && action != owned[i].action)
            return command_misuse(invocation, "--%s goes with %s", owned[i].name,
                                  action_names[owned[i].action]);
    if (action == ACTION_RESOLVE && !command_flag(invocation, "ok") == !command_flag(invocation, "refused"))
        return command_misuse(invocation, "resolve needs either --ok or --refused");
    if (command_flag(invocation, "force") && !command_flag(invocation, "refused"))
        return command_misuse(invocation, "--force goes with resolve --refused");
    return EXIT_SUCCESS;
}

static int read_request(const struct invocation *invocation, struct request *request)
{
    enum action action;
    if (!command_action(invocation, action_names, LENGTH(action_names), &action))
        return EXIT_USAGE;
    if (invocation->operand_count != (action == ACTION_LIST ? 1 : 2))
        return command_misuse(invocation, "%s takes %s ID", action_names[action],
                              action == ACTION_LIST ? "no" : "one");

    *request = (struct request){
        .action = action,
        .id = action == ACTION_LIST ? NULL : invocation->operands[1],
        .name = command_flag(invocation, "saga"),
        .step = command_flag(invocation, "step"),
        .json = command_flag(invocation, "json"),
        .ok = command_flag(invocation, "ok"),
        .force = command_flag(invocation, "force"),
        .only_stuck = command_flag(invocation, "stuck"),
        .only_unfinished = command_flag(invocation, "stuck") || command_flag(invocation, "unfinished"),
    };
    return check_flags(invocation, request->action);
}

static int run(const struct invocation *invocation)
{
    struct search search = { .matches = "", .missing_topics = "" };
    int status = read_request(invocation, &search.request);
    scoped_struct(config) config = status ? NULL : command_config(invocation, &status);
    if (!config)
        return status;

    struct error err;
    search.arena = config->arena;
    search.clusters = clusters_new(KAFKA_TIMEOUT);
    search.grid = sagas_grid_new();
    struct database_configs databases = config_databases(config->arena, config);
    array_foreach(database, databases.items, databases.count) {
        search.kafka = database->kafka;
        if (!search_in(&search, database->postgres, &err))
            status = command_fail(&err);
    }
    grid_free(search.grid);
    clusters_free(search.clusters);
    if (status != EXIT_SUCCESS && search.request.action >= ACTION_RETRY)
        print_note("outboxd: nothing was changed; --outbox NAME looks in one database alone");
    return status != EXIT_SUCCESS || conclude(&search, &err) ? status : command_fail(&err);
}

const struct command saga_command = {
    .name = "saga",
    .operands = "list | show ID | retry ID | resolve ID (--ok | --refused)",
    .summary = "Inspect sagas, retry a step now, or answer for a silent one",
    .flags = {
        { "stuck", 0, NULL, "List only sagas that have made no progress for five minutes" },
        { "unfinished", 0, NULL, "List only sagas that are running or compensating" },
        { "saga", 0, "NAME", "Only sagas of this definition" },
        { "ok", 0, NULL, "Resolve the step as done" },
        { "refused", 0, NULL, "Resolve the step as refused" },
        { "force", 0, NULL, "Refuse a pivot without the word of its participant, which may have acted" },
        { "step", 0, "NAME", "Resolve only if the saga is still at this step" },
        { "json", 0, NULL, "Print a JSON object a saga" },
    },
    .run = run,
};
