#include "cli/commands.h"
#include "config/surroundings.h"
#include "inspect/blanks.h"
#include "inspect/inboxes.h"
#include "inspect/outboxes.h"
#include "observe/log.h"

#define DEFAULT_TIMEOUT (10 * SECOND)

static struct cluster *check_kafka(struct report *report, const struct kafka_config *kafka, usec_t timeout)
{
    struct error err;
    report_heading("kafka");
    struct cluster *cluster = cluster_describe(kafka, timeout, &err);
    if (!cluster) {
        if (!*err.hint)
            error_hint(&err, "see `kafka.brokers`, and TLS and SASL under `kafka.properties`");
        report_error(report, &err);
        return NULL;
    }
    int brokers = cluster->metadata->broker_cnt;
    report_finding(report, VERDICT_OK, "the cluster answers, and has %d broker%s", brokers,
                   brokers == 1 ? "" : "s");
    report_finding(report, VERDICT_UNTRIED, "the permission to write, since only writing would show it");
    return cluster;
}

/* Blanks come first, since the loader would stop at one and misname it. The file may be a pipe: read it once.
 */
static struct config *load_finished_config(const struct invocation *invocation, int *status)
{
    const char *path = command_flag(invocation, "config") ?: CONFIG_DEFAULT_PATH;
    size_t size;
    scoped(char) yaml = real_surroundings.file(path, &size);
    if (!yaml)
        return command_config(invocation, status);
    if (blanks_list(path, (struct slice){ yaml, size }) > 0) {
        fputs("  hint: init could not know these; the comment above each says what goes there\n", stderr);
        *status = EXIT_BAD_CONFIG;
        return NULL;
    }

    struct error err;
    scoped_struct(config) config = config_parse(path, (struct slice){ yaml, size }, &err);
    if (config && config_narrow(config, command_flag(invocation, "outbox"), &err)) {
        log_configure(config->log);
        return take(config);
    }
    command_fail(&err);
    *status = config ? EXIT_USAGE : EXIT_BAD_CONFIG;
    return NULL;
}

static int check(const struct invocation *invocation)
{
    usec_t timeout = DEFAULT_TIMEOUT;
    if (!command_duration(invocation, "timeout", &timeout))
        return EXIT_USAGE;
    int status;
    scoped_struct(config) config = load_finished_config(invocation, &status);
    if (!config)
        return status;

    struct report report = { 0 };
    report_heading("config");
    report_finding(&report, VERDICT_OK, "every key is known, and every value well formed");
    if (command_flag(invocation, "offline")) {
        report_finding(&report, VERDICT_UNTRIED, "the servers and the SQL, because of --offline");
    } else {
        scoped_struct(cluster) cluster = check_kafka(&report, &config->kafka, timeout);
        check_outboxes(&report, config, cluster);
        check_inboxes(&report, config, cluster);
    }
    return report_conclude(&report) ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command check_command = {
    .name = "check",
    .summary = "Try everything that run needs, and change nothing",
    .flags = {
        { "offline", 0, NULL, "Check the config alone, and connect to nothing" },
        { "timeout", 0, "DURATION", "Wait this long for each answer of Kafka's (default 10s)" },
    },
    .run = check,
};
