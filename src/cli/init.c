#include "cli/commands.h"
#include "config/config.h"
#include "config/option.h"
#include "inspect/discover.h"
#include "inspect/draft.h"
#include "inspect/patterns.h"
#include "inspect/scalars.h"
#include "observe/report.h"

#define TIMEOUT (30 * SECOND)

/* The config's own parser, whose errors never quote the password. */
static bool read_keywords(struct arena *arena, const char *url, struct properties *keywords,
                          struct error *err)
{
    struct node node = { .kind = NODE_SCALAR, .position = { .path = "" }, .text = url };
    return parse_postgres(&(struct field){ .arena = arena, .name = "postgres", .node = &node, .err = err },
                          keywords);
}

static bool is_secret(const struct property *keyword)
{
    return strstr(keyword->name, "password") || strstr(keyword->name, "secret") ||
           strstr(keyword->name, "scram_");
}

static void write_postgres(FILE *out, struct arena *arena, const char *url, struct properties keywords)
{
    bool has_secret = false;
    array_foreach(keyword, keywords.items, keywords.count)
        has_secret |= is_secret(keyword);
    if (!has_secret) {
        fprintf(out, "postgres: %s\n", yaml_scalar(arena, url));
        return;
    }
    fputs("postgres:\n", out);
    array_foreach(keyword, keywords.items, keywords.count) {
        if (is_secret(keyword))
            fputs("  # Best kept out of this file: ${file:/etc/outboxd/password}, or ${A_VARIABLE}.\n", out);
        fprintf(out, "  %s: %s\n", keyword->name,
                is_secret(keyword) ? BLANK : yaml_scalar(arena, keyword->value));
    }
}

static void write_kafka(FILE *out, struct arena *arena, const char *brokers)
{
    fprintf(out,
            "\nkafka:\n"
            "  # HOST:PORT, or several with commas. TLS and SASL go beside it, under properties.\n"
            "  brokers: %s\n",
            brokers ? yaml_scalar(arena, brokers) : BLANK);
}

static bool has_namesake(struct candidates tables, const struct candidate *table)
{
    array_foreach(other, tables.items, (size_t)(table - tables.items))
        if (strcmp(other->table->name, table->table->name) == 0)
            return true;
    return false;
}

static void write_outbox(FILE *out, struct pg *pg, struct arena *arena, const struct table *table,
                         struct names patterns, bool needs_name)
{
    if (patterns.count == 0)
        fprintf(out, "  - table: %s\n", yaml_scalar(arena, table->sql));
    else
        fputs("  # These tables are alike. In a value, $schema and $table stand for each one's names.\n  - "
              "tables:",
              out);
    array_foreach(pattern, patterns.items, patterns.count)
        fprintf(out, patterns.count == 1 ? " %s" : "\n      - %s", yaml_scalar(arena, *pattern));
    fputs(patterns.count > 0 ? "\n" : "", out);
    if (needs_name)
        fprintf(out, "    name: %s\n", yaml_scalar(arena, table->sql));
    struct writer writer;
    draft_outbox(writer_open(&writer), pg, table);
    scoped(char) keys = writer_close(&writer);
    for (char *rest = keys; rest && *rest;)
        fprintf(out, "    %s\n", strsep(&rest, "\n"));
}

/* Only the likeliest tables get an outbox; the rest are named. */
static void write_outboxes(FILE *out, struct pg *pg, struct arena *arena, struct candidates tables)
{
    fputs("\noutboxes:", out);
    bool *is_covered = arena_array(arena, bool, tables.count);
    array_foreach(each, tables.items, tables.count) {
        size_t index = (size_t)(each - tables.items);
        if (is_covered[index])
            continue;
        struct names patterns = patterns_for(pg, arena, tables, index, is_covered);
        fputc('\n', out);
        if (each->likelihood == tables.items[0].likelihood)
            write_outbox(out, pg, arena, each->table, patterns, has_namesake(tables, each));
        else
            yaml_comment(out, "%s may be an outbox too: --table drafts it.", each->table->sql);
    }
}

static bool find_tables(struct pg *pg, struct arena *arena, const char *name, struct candidates *tables,
                        struct error *err)
{
    if (name) {
        *tables = (struct candidates){ arena_array(arena, struct candidate, 1), 1 };
        pg_begin(pg);
        tables->items->table = table_describe(pg, arena, name, err);
        pg_rollback(pg);
        return tables->items->table != NULL;
    }
    if (!discover_outboxes(pg, arena, tables, err))
        return false;
    if (tables->count > 0)
        return true;
    error_set(err, FAULT_OUTBOX, "no table in database \"%s\" looks like an outbox", PQdb(pg->conn));
    return error_hint(err, "name yours with --table, or create the one in sql/outbox.sql");
}

static int print_config(struct arena *arena, const char *config)
{
    int64_t blanks = 0;
    for (const char *at = config; (at = strstr(at, BLANK)); at++)
        blanks++;
    if (printf("# Drafted by outboxd init. \"man outboxd.yaml\" and docs/configuration.md describe every "
               "key.\n\n%s",
               config) < 0 ||
        fflush(stdout)) {
        perror("outboxd: writing the config");
        return EXIT_FAILURE;
    }
    if (blanks > 0)
        fprintf(stderr, "Replace " BLANK " in %s, then run \"outboxd check\".\n",
                counted(arena, blanks, "place"));
    else
        fputs("Read the comments, then run \"outboxd check\".\n", stderr);
    return EXIT_SUCCESS;
}

static int init(const struct invocation *invocation)
{
    scoped_struct(arena) arena = arena_new();
    const char *url = command_flag(invocation, "postgres");
    struct pg_options options = { .purpose = "init", .timeout = TIMEOUT, .only_reads = true };
    struct error err;
    if (!url)
        return command_misuse(invocation, "init needs --postgres URL");
    if (!read_keywords(arena, url, &options.keywords, &err))
        return command_misuse(invocation, "--postgres is not a connection string: %s", err.hint);

    struct candidates tables;
    scoped_struct(pg) pg = pg_connect(&options, &err);
    if (!pg || !find_tables(pg, arena, command_flag(invocation, "table"), &tables, &err))
        return command_fail(&err);

    struct writer writer;
    FILE *out = writer_open(&writer);
    write_postgres(out, arena, url, options.keywords);
    write_kafka(out, arena, command_flag(invocation, "brokers"));
    write_outboxes(out, pg, arena, tables);
    scoped(char) config = writer_close(&writer);
    return print_config(arena, config);
}

const struct command init_command = {
    .name = "init",
    .summary = "Look at a table, and print a config for it",
    .flags = {
        { "postgres", 0, "URL", "The database, as a libpq connection string" },
        { "table", 0, "TABLE", "This table, instead of those that look like outboxes" },
        { "brokers", 0, "HOST:PORT", "Kafka's address, to put in the config" },
    },
    .run = init,
};
