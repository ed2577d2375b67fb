#include <sys/param.h>

#include "cli/commands.h"
#include "inspect/connections.h"
#include "inspect/inboxes.h"
#include "inspect/outboxes.h"
#include "inspect/sagas.h"
#include "service/file_limit.h"

#define DEFAULT_TIMEOUT (10 * SECOND)

/* Gives the number of its brokers, or 0. */
static int check_kafka(struct report *report, struct clusters *clusters, const struct kafka_config *kafka,
                       const char *owner)
{
    if (clusters_have_asked(clusters, kafka))
        return 0;
    struct error err;
    report_heading("kafka%s%s", owner ? " of " : "", owner ?: "");
    const struct cluster *cluster = clusters_get(clusters, kafka, &err);
    if (!cluster) {
        if (!*err.hint)
            error_hint(&err, "see `kafka.brokers`, and TLS and SASL under `kafka.properties`");
        report_error(report, &err);
        return 0;
    }
    int brokers = cluster->metadata->broker_cnt;
    if (kafka_uses_tokens(kafka))
        report_finding(report, VERDICT_OK, "there is a token, and the cluster takes it");
    report_finding(report, VERDICT_OK, "the cluster answers, and has %d broker%s", brokers,
                   brokers == 1 ? "" : "s");
    report_finding(report, VERDICT_UNTRIED, "the permission to write, since only writing would show it");
    return brokers;
}

static const char *unless_inherited(const struct config *config, const struct kafka_config *kafka,
                                    const char *name)
{
    return kafka->brokers.items == config->kafka.brokers.items ? NULL : name;
}

static size_t check_clusters(struct report *report, const struct config *config, struct clusters *clusters)
{
    int most = 0;
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        int brokers = check_kafka(report, clusters, &outbox->kafka,
                                  unless_inherited(config, &outbox->kafka, outbox->name));
        most = MAX(most, brokers);
    }
    array_foreach(inbox, config->inboxes, config->inbox_count) {
        int brokers = check_kafka(report, clusters, &inbox->kafka,
                                  unless_inherited(config, &inbox->kafka, inbox->name));
        most = MAX(most, brokers);
    }
    return (size_t)most;
}

static void check_files(struct report *report, const struct config *config, size_t brokers)
{
    struct error err;
    if (!files_suffice(config, brokers, &err))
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
        check_files(&report, config, 0);
        report_finding(&report, VERDICT_UNTRIED, "the servers and the SQL, because of --offline");
    } else {
        scoped_struct(clusters) clusters = clusters_new(timeout);
        check_files(&report, config, check_clusters(&report, config, clusters));
        check_outboxes(&report, config, clusters);
        check_inboxes(&report, config, clusters);
        check_sagas(&report, config, clusters);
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
