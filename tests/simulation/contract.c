/* Runs tests/contract on the table in memory. */
#include "../contract/contract.h"

#include <unistd.h>

#include "simulation.h"

static struct row *rows[100]; /* by id */

static void insert(const char *topic, int key, bool is_bad)
{
    struct row *row =
        table_insert((struct row){ .topic = strcmp(topic, topic_names[0]) != 0, .key = key },
                     (struct entry){ .size = 8, .trouble = is_bad ? TROUBLE_BAD_VALUE : TROUBLE_NONE });
    rows[row->id] = row;
    row->entry->is_in_topic = row->entry->is_in_letter = true;
}

static void hold_lock(unsigned id, bool is_held)
{
    rows[id]->locked_until = is_held ? NEVER : 0;
}

static void update(unsigned id)
{
    table_update(rows[id]);
}

static void rewrite(void)
{
    table_rewrite(true);
}

static void run(void)
{
    static const struct outbox_config config = { .batch_size = CONTRACT_BATCH_SIZE,
                                                 .batch_bytes = SIZE_MAX,
                                                 .claim_timeout = MINUTE };
    table.config = &config;
    contract_check(&(struct subject){ &config, insert, hold_lock, update, rewrite });
    _exit(EXIT_SUCCESS);
}

void run_contract(void)
{
    process_start(0, run, now);
    sleep_until(NEVER);
    abort();
}
