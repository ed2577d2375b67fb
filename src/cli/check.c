#include "cli/commands.h"
#include "inspect/connections.h"
#include "inspect/inboxes.h"
#include "inspect/outboxes.h"
#include "inspect/sagas.h"
#include "service/file_limit.h"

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

static void check_files(struct report *report, const struct config *config, const struct cluster *cluster)
{
    struct error err;
    if (!files_suffice(config, cluster ? (size_t)cluster->metadata->broker_cnt : 0, &err))
        report_error(report, &err);
}

static int check(const struct invocation *invocation)
{
    usec_t timeout = DEFAULT_TIMEOUT;
    if (!command_duration(invocation, "timeout", &timeout))
        return EXIT_USAGE;
    int status;
    scoped_struct(config) config = command_config(invocation, &status);
    if (!config)
        return status;

    struct report report = { 0 };
    report_heading("config");
    report_finding(&report, VERDICT_OK, "every key is known, and every value well formed");
    if (command_flag(invocation, "offline")) {
        check_files(&report, config, NULL);
        report_finding(&report, VERDICT_UNTRIED, "the servers and the SQL, because of --offline");
    } else {
        scoped_struct(cluster) cluster = check_kafka(&report, &config->kafka, timeout);
        check_files(&report, config, cluster);
        check_outboxes(&report, config, cluster);
        check_inboxes(&report, config, cluster);
        check_sagas(&report, config, cluster);
        check_connections(&report, config);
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
