#include "service/file_limit.h"

#include <sys/param.h>
#include <sys/resource.h>

#include "config/budget.h"

enum {
    FOR_THE_REST = 32, /* the event loop, HTTP, name lookups, certificates */
    PER_JOB = 2,       /* its connection, and its signal to stop */
    PER_CLIENT = 2,
    PER_BROKER = 3, /* a coordinator counts as one more */
};

void files_raise_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

bool files_suffice(const struct config *config, size_t brokers, struct error *err)
{
    array_foreach(outbox, config->outboxes, config->outbox_count)
        brokers = MAX(brokers, outbox->kafka.brokers.count);
    array_foreach(inbox, config->inboxes, config->inbox_count)
        brokers = MAX(brokers, inbox->kafka.brokers.count);
    size_t clients = config->inbox_count;
    size_t coordinators = config->inbox_count;
    size_t connections = 0;
    struct budgets budgets;
    budgets_plan(config->arena, config, &budgets, err);
    array_foreach(budget, budgets.items, budgets.count) {
        clients += budget->pool_size;
        connections += budget_total(budget);
    }
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        clients += budget_pools_lanes(budget_of(budgets, outbox), outbox) ? 0 : outbox->lanes;
        coordinators += outbox->delivery == DELIVERY_EXACTLY_ONCE;
    }
    size_t each = PER_JOB + PER_CLIENT + PER_BROKER * brokers;
    size_t rest =
        FOR_THE_REST + PER_JOB * (connections - clients) + PER_BROKER * coordinators + config->inbox_count;
    array_foreach(inbox, config->inboxes, config->inbox_count)
        rest += inbox->url.text ? inbox->concurrency : 0;
    size_t needed = clients * each + rest;

    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || needed <= limit.rlim_cur)
        return true;
    error_set(
        err, FAULT_OUTBOX,
        "this config needs %zu open files, and the limit is %ju: %zu for each of %zu lanes and inboxes with "
        "%zu broker%s, and %zu more",
        needed, (uintmax_t)limit.rlim_cur, each, clients, brokers, brokers == 1 ? "" : "s", rest);
    return error_hint(err, "raise the hard limit (LimitNOFILE= for systemd, --ulimit nofile= for Docker, or "
                           "ulimit -Hn), or run fewer lanes in each relay");
}
