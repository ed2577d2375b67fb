/* Usage: contract CONFIG [locks]. tests/system/test_contract.py makes the table and the config. */
#include <stdio.h>

#include "base/text.h"
#include "contract.h"
#include "postgres/connection.h"

static const struct outbox_config *config;
static struct pg *pg;

static void succeed(bool has_worked, const struct error *err)
{
    if (has_worked)
        return;
    fprintf(stderr, "%s\n", error_in_full(err));
    exit(EXIT_FAILURE);
}

static void execute(char *sql)
{
    struct error err;
    succeed(pg_execute(pg, sql, NULL, &err), &err);
    free(sql);
}

static void insert(const char *topic, int key, bool is_bad)
{
    execute(text_format("INSERT INTO %s (topic, key, payload) VALUES ('%s', %d, '%s')", config->table.text,
                        topic, key, is_bad ? "no number" : "1"));
}

static void hold_lock(unsigned id, bool is_held)
{
    if (!is_held) {
        pg_rollback(pg);
        return;
    }
    pg_begin(pg);
    execute(text_format("SELECT FROM %s WHERE id = %u FOR UPDATE", config->table.text, id));
}

static void update(unsigned id)
{
    execute(text_format("UPDATE %s SET key = key WHERE id = %u", config->table.text, id));
}

static void rewrite(void)
{
    execute(text_format("VACUUM FULL %s", config->table.text));
}

int main(int count, char **arguments)
{
    struct error err;
    struct config *file = config_load(arguments[1], &err);
    succeed(file, &err);
    config = file->outboxes;
    pg = pg_connect_for(config, "contract", &err);
    succeed(pg, &err);
    contract_check(count > 2 ? &(struct subject){ config, insert, hold_lock, update, rewrite }
                             : &(struct subject){ config, .insert = insert });
    pg_free(pg);
    config_free(file);
    return EXIT_SUCCESS;
}
