#include "loading.h"

#define KAFKA_WITH(keys) "kafka: {brokers: 'a:1', " keys "}\n" OUTBOXES
#define POSTGRES_WITH(keys) "postgres: {" keys "}\n" KAFKA OUTBOXES
#define ENDPOINT "token_url: 'https://a/t', client_id: i, client_secret: '${SECRET}'"

TEST(a_login_that_cannot_work_is_refused)
{
    static const struct property cases[] = {
        { KAFKA_WITH("properties: {sasl.mechanism: OAUTHBEARER}"), "nothing to give it tokens" },
        { KAFKA_WITH("oauth: {token_url: 'https://a/t', client_id: i}"),
          "kafka.oauth.client_secret is required" },
        { KAFKA_WITH("oauth: {client_secret: '${SECRET}'}"), "kafka.oauth.token_url is required" },
        { KAFKA_WITH("oauth: {token_file: f, " ENDPOINT "}"), "give either this or token_url" },
        { KAFKA_WITH("oauth: {token_file: f, extensions: 'auth=${SECRET}'}"), "write name=value" },
        { KAFKA_WITH("oauth: {token_file: f, extensions: 'a=1,b'}"), "write name=value" },
        { KAFKA_WITH("oauth: {token_file: f}, aws_iam: true"), "give either this or kafka.oauth" },
        { KAFKA_WITH("aws_iam: true, properties: {security.protocol: ssl}"), "no token would be sent" },
        { KAFKA_WITH("aws_iam: true, properties: {sasl.mechanisms: PLAIN}"), "no token would be sent" },
        { KAFKA_WITH("aws_iam: true, aws_region: evil.example/-"), "not a region" },
        { KAFKA_WITH("aws_instance_role: true"), "needs \"aws_iam: true\"" },
        { POSTGRES_WITH("aws_iam: true, host: 'a,b', user: u"), "a single host" },
        { POSTGRES_WITH("aws_iam: true, host: a, user: u, password: '${SECRET}'"), "either a password or" },
        { POSTGRES_WITH("aws_iam: flase"), "true or false" },
        { POSTGRES_WITH("aws_aim: true"), "did you mean \"aws_iam\"" },
    };
    array_foreach(each, cases, LENGTH(cases))
        assert_refused(each->name, each->value);
}

TEST(an_outboxs_own_kafka_replaces_the_top_level_one_whole)
{
    const struct config *config =
        load("kafka: {brokers: 'a:1', oauth: {" ENDPOINT "}}\n"
             "outboxes: [{table: t, pending: p, sent: s, topic: o},"
             "           {table: u, pending: p, sent: s, topic: o, kafka: {brokers: 'b:2'}}]\n");
    ck_assert(kafka_uses_tokens(&config->outboxes[0].kafka));
    ck_assert(!kafka_uses_tokens(&config->outboxes[1].kafka));
    ck_assert_str_eq(config->outboxes[1].kafka.brokers.items[0], "b:2");
    assert_refused(OUTBOXES, "kafka.brokers is required");
    assert_refused(OUTBOX "  kafka: {broker: 'b:2'}\n", "\"kafka.broker\" in an item of outboxes");
}
