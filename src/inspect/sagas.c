#include "inspect/sagas.h"

#include "postgres/schema.h"

static void check_topics(struct report *report, const PGresult *topics, const struct cluster *cluster)
{
    bool all_exist = true;
    for (int row = 0; row < PQntuples(topics); row++) {
        const char *step = result_text(topics, row, 1);
        const char *topic = result_text(topics, row, 2);
        if (cluster_topic(cluster, topic))
            continue;
        all_exist = false;
        scoped(char) user = step ? text_format("step \"%s\"", step) : text_format("the replies");
        report_finding(report, VERDICT_PROBLEM,
                       "topic \"%s\", for %s of saga \"%s\", does not exist, or this user has no ACL for it",
                       topic, user, result_text(topics, row, 0));
        report_hint("create it, or correct its name with outboxd.saga_define(); "
                    "a saga that has started keeps the old name");
    }
    if (all_exist)
        report_finding(report, VERDICT_OK, "the topics of all steps and replies exist");
}

/* The deletion of a command's row starts its clock, and `dead_reason` says that it did not arrive. */
static void check_settling(struct report *report, const struct outbox_config *outbox)
{
    if (outbox->sent.text && strcmp(outbox->sent.text, "delete") == 0 &&
        strstr(outbox->dead.text, "dead_reason"))
        return;
    report_finding(
        report, VERDICT_PROBLEM,
        "a saga cannot learn whether its command has reached Kafka, so its timeouts would not work");
    report_hint("remove `source`, `sent` and `dead` from this outbox");
}

static void check_database(struct report *report, const struct outbox_config *outbox,
                           const struct cluster *cluster)
{
    struct error err;
    struct pg_options options = pg_options_for(outbox, NULL);
    options.purpose = "check";
    scoped_struct(pg) pg = pg_connect(&options, &err);
    int version;
    /* The outbox's own checks have reported these. */
    if (!pg || !schema_find(pg, &version, &err) || version == SCHEMA_ABSENT)
        return;
    scoped(PGresult) topics =
        schema_check_version(version, &err) ? pg_query(pg, SAGA_TOPICS_SQL, NULL, &err) : NULL;
    if (topics && PQntuples(topics) == 0)
        return;
    report_heading("sagas of outbox %s", outbox->name);
    if (!topics) {
        report_finding(report, VERDICT_UNTRIED, "their topics: %s", err.message);
        return;
    }
    check_settling(report, outbox);
    check_topics(report, topics, cluster);
}

void check_sagas(struct report *report, const struct config *config, struct clusters *clusters)
{
    array_foreach(outbox, config->outboxes, config->outbox_count) {
        const struct cluster *cluster = clusters_get(clusters, &outbox->kafka, NULL);
        if (cluster && strcmp(outbox->table.text, SCHEMA_OUTBOX) == 0)
            check_database(report, outbox, cluster);
    }
}
