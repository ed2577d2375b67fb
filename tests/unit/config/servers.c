#include "loading.h"

#define PROPERTIES OUTBOXES "kafka:\n  brokers: a\n  properties:\n    "

TEST(a_connection_string_becomes_keywords_that_outboxes_inherit)
{
    const struct config *config =
        load(OUTBOX "- {table: u, pending: p, sent: s, topic: o, postgres: dbname=other}\n"
                    "postgres: |\n  postgresql://me:p%40ss@db:6432/shop\n");
    ck_assert_str_eq(property(config->outboxes[0].postgres, "password"), "p@ss");
    ck_assert_str_eq(property(config->outboxes[0].postgres, "dbname"), "shop");
    ck_assert_str_eq(property(config->outboxes[1].postgres, "dbname"), "other");
    ck_assert_uint_eq(config->outboxes[1].postgres.count, 1);
}

TEST(a_postgres_map_keeps_its_password_exactly)
{
    struct properties postgres =
        load(OUTBOX "postgres:\n  host: ' db '\n  user:\n  password: ${AWKWARD}\n")->postgres;
    ck_assert_uint_eq(postgres.count, 2);
    ck_assert_str_eq(property(postgres, "host"), "db");
    ck_assert_str_eq(property(postgres, "password"), " a: #'${SECRET}\n");
}

TEST(a_postgres_map_is_checked_against_libpq)
{
    assert_refused(OUTBOX "postgres: {username: a}\n", "f:7:12: postgres: libpq has no keyword \"username\"");
    assert_refused(OUTBOX "postgres: {database: a}\n", "did you mean \"dbname\"?");
}

TEST(errors_about_servers_keep_secrets)
{
    assert_refused(OUTBOX "postgres: postgresql://me:" SECRET "%zz@db\n", "libpq cannot read");
    assert_refused(OUTBOX "postgres: password=a " SECRET "\n", "libpq cannot read");
    assert_refused(OUTBOX "postgres: postgresql://me:a@" SECRET "@db/shop\n", "the host in this");
    assert_refused(OUTBOX "postgres: postgresql://me:" SECRET "/a@db/shop\n", "the port in this");
    assert_refused(OUTBOX "postgres: {password: a," SECRET "}\n", "no known name");
    assert_refused(OUTBOX "postgres: {password=" SECRET ": a}\n", "\"password...\"");
    assert_refused(OUTBOX "postgres: {password: *" SECRET "}\n", "names no anchor");
    assert_refused(OUTBOX "postgres:\n  password: &" SECRET "\n", "for an anchor");
    assert_refused(PROPERTIES "security.protocol: " SECRET "\n", "it takes plaintext, ssl");
    assert_refused(OUTBOXES "kafka: {brokers: 'me:" SECRET "@a:1'}\n", "broker 1 is not HOST:PORT");
}

TEST(brokers_are_hosts_with_ports)
{
    ck_assert_uint_eq(
        load(OUTBOXES "kafka:\n  brokers: a, SSL://b:9093, [::1]:1, SSL://c\n")->kafka.brokers.count, 4);
    assert_refused(OUTBOXES "kafka:\n  brokers: a:1 b:2\n", "broker 1 is not");
    assert_refused(OUTBOXES "kafka:\n  brokers: a:1, b:65536\n", "broker 2 is not");
    assert_refused(OUTBOXES "kafka:\n  brokers: ','\n", "broker 1 is not");
}

TEST(properties_are_tried_on_librdkafka)
{
    assert_refused(PROPERTIES "sasl.pasword: a\n", "did you mean \"sasl.password\"?");
    assert_refused(PROPERTIES "lingre.ms: 1\n", "did you mean \"linger.ms\"?");
    assert_refused(PROPERTIES "ssl.crl.locattion: a\n", "did you mean \"ssl.crl.location\"?");
    assert_refused(PROPERTIES "SASL_USERNAME: a\n", "did you mean \"sasl.username\"?");
    assert_refused(PROPERTIES "buffer.memory: 1\n", "see CONFIGURATION.md");
    assert_refused(PROPERTIES "socket.nagle.disable: yes\n", "it takes true, false");
    assert_refused(PROPERTIES "sasl: {password: a}\n", "keeps its dots");
    assert_refused(PROPERTIES "compression.type: zip\n", "f:5:23: kafka.properties.compression.type: ");
}

TEST(a_unit_that_librdkafka_would_drop_is_refused)
{
    assert_refused(PROPERTIES "linger.ms: 1s\n", "it takes 0 .. 900000");
    assert_refused(PROPERTIES "batch.size: 1MB\n", "does not accept");
    assert_refused(PROPERTIES "request.timeout.ms: 30s\n", "does not accept");
}

TEST(the_text_of_a_property_is_kept_exactly)
{
    struct properties properties =
        load(PROPERTIES "sasl.password: '1s '\n    client.id: ''\n    sasl.username:\n"
                        "    compression.type: |\n      lz4\n")
            ->kafka.properties;
    ck_assert_uint_eq(properties.count, 3);
    ck_assert_str_eq(property(properties, "sasl.password"), "1s ");
    ck_assert_str_eq(property(properties, "client.id"), "");
    ck_assert_str_eq(property(properties, "compression.type"), "lz4");
}

TEST(a_property_that_would_break_a_promise_is_refused)
{
    static const char *const lines[] = {
        "acks: 1",
        "request.required.acks: 0",
        "topic.acks: 1",
        "enable.idempotence: false",
        "message.timeout.ms: 1",
        "topic.delivery.timeout.ms: 1",
        "retries: 3",
        "message.send.max.retries: 0",
        "topic.partitioner: random",
        "queuing.strategy: lifo",
        "delivery.report.only.error: true",
        "enable.gapless.guarantee: true",
        "transactional.id: a",
        "bootstrap.servers: a",
        "metadata.broker.list: a",
        "test.mock.num.brokers: 1",
        "max.in.flight.requests.per.connection: 6",
        "plugin.library.paths: a",
    };
    for (size_t i = 0; i < LENGTH(lines); i++) {
        scoped(char) yaml = text_format(PROPERTIES "%s\n", lines[i]);
        assert_refused(yaml, "not allowed: ");
    }
}

TEST(tuning_and_repeating_our_values_are_allowed)
{
    static const char *const lines[] = {
        "acks: all",
        "topic.acks: -1",
        "enable.idempotence: True",
        "delivery.timeout.ms: 0",
        "max.in.flight: 5",
        "linger.ms: 0.5",
        "batch.size: 65536",
        "message.max.bytes: 8000000",
        "security.protocol: SASL_SSL",
    };
    for (size_t i = 0; i < LENGTH(lines); i++) {
        scoped(char) yaml = text_format(PROPERTIES "%s\n", lines[i]);
        ck_assert_uint_eq(load(yaml)->kafka.properties.count, 1);
    }
}

TEST(a_property_that_a_reference_leaves_empty_is_absent)
{
    const struct config *config =
        load(PROPERTIES "security.protocol: ${UNSET:-}\n    sasl.username: ${EMPTY}\n");
    ck_assert_uint_eq(config->kafka.properties.count, 0);
    assert_refused(PROPERTIES "sasl.usernam: ${EMPTY}\n", "did you mean \"sasl.username\"?");
}
