#include "kafka/client.h"

#include <strings.h>

#include "base/text.h"
#include "observe/log.h"

DEFINE_SCOPED(rd_kafka_conf_t, rd_kafka_conf_destroy)
DEFINE_SCOPED(rd_kafka_queue_t, rd_kafka_queue_destroy)
DEFINE_SCOPED(rd_kafka_event_t, rd_kafka_event_destroy)
DEFINE_SCOPED(rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy)
DEFINE_SCOPED(rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy)
DEFINE_SCOPED(rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy)

enum {
    SCRAM_WORKS_WITH_KAFKA_4 = 0x02060100,
};

static const struct property common_defaults[] = {
    { "client.id", "outboxd" },
    { "socket.nagle.disable", "true" },
    { "socket.keepalive.enable", "true" },
    /* How long a connection may stay silent before it is replaced. */
    { "socket.timeout.ms", "15000" },
    { "socket.connection.setup.timeout.ms", "10000" },
    { "reconnect.backoff.max.ms", "2000" },
    { 0 },
};

static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *line)
{
    (void)handle;
    (void)level;
    log_debug("librdkafka: %s: %s", facility, line);
}

static void on_error(rd_kafka_t *handle, int code, const char *reason, void *opaque)
{
    (void)handle;
    struct client *client = opaque;
    log_debug("librdkafka: %s", reason);
    if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        client->in_doubt = true;
    else
        text_copy(client->complaint, sizeof client->complaint, reason);
}

static bool set_property(rd_kafka_conf_t *conf, const struct property *property, struct error *err)
{
    char may_quote_a_secret[256];
    return rd_kafka_conf_set(conf, property->name, property->value, may_quote_a_secret,
                             sizeof may_quote_a_secret) == RD_KAFKA_CONF_OK ||
           error_set(err, FAULT_OUTBOX, "librdkafka refuses the property %s", property->name);
}

static bool set_properties(rd_kafka_conf_t *conf, const struct property *properties, struct error *err)
{
    for (; properties && properties->name; properties++)
        if (!set_property(conf, properties, err))
            return false;
    return true;
}

static char *broker_list(const struct kafka_config *config)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    for (size_t i = 0; i < config->brokers.count; i++)
        fprintf(out, "%s%s", i ? "," : "", config->brokers.items[i]);
    return writer_close(&writer);
}

static bool configure(rd_kafka_conf_t *conf, const struct kafka_config *config,
                      const struct client_options *options, struct error *err)
{
    if (!set_properties(conf, common_defaults, err) || !set_properties(conf, options->defaults, err))
        return false;
    array_foreach(property, config->properties.items, config->properties.count)
        if (!set_property(conf, property, err))
            return false;
    scoped(char) brokers = broker_list(config);
    return set_property(conf, &(struct property){ "bootstrap.servers", brokers }, err) &&
           set_properties(conf, options->required, err);
}

struct client *client_new(const struct kafka_config *config, const struct client_options *options,
                          struct error *err)
{
    scoped_struct(client) client = allocate(struct client, 1);
    *client = (struct client){ .config = config, .in_doubt = true };

    scoped(rd_kafka_conf_t) conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    if (options->on_report)
        rd_kafka_conf_set_dr_msg_cb(conf, options->on_report);
    if (!configure(conf, config, options, err))
        return NULL;

    char reason[512];
    client->handle = rd_kafka_new(options->type, conf, reason, sizeof reason);
    if (!client->handle) {
        error_set(err, FAULT_OUTBOX, "setting up the Kafka client: %s", reason);
        return NULL;
    }
    conf = NULL; /* the handle's now */
    return take(client);
}

void client_free(struct client *client)
{
    if (client && client->handle)
        rd_kafka_destroy(client->handle);
    free(client);
}

static bool uses_scram(const struct client *client)
{
    char mechanism[64] = "";
    size_t size = sizeof mechanism;
    rd_kafka_conf_get(rd_kafka_conf(client->handle), "sasl.mechanisms", mechanism, &size);
    return strncasecmp(mechanism, "SCRAM", strlen("SCRAM")) == 0;
}

bool client_outage(struct client *client, rd_kafka_resp_err_t code, struct error *err)
{
    rd_kafka_poll(client->handle, 0);
    client->in_doubt = true;
    error_set(err, FAULT_OUTAGE, "Kafka does not answer: %s",
              *client->complaint ? client->complaint : rd_kafka_err2str(code));
    if (strstr(client->complaint, "SASL") && uses_scram(client) &&
        rd_kafka_version() < SCRAM_WORKS_WITH_KAFKA_4)
        error_hint(
            err,
            "librdkafka %s cannot use SCRAM with Kafka 4, and the failure looks like a wrong password; "
            "use librdkafka 2.6.1 or later (Debian 13 has it), or SASL PLAIN over TLS",
            rd_kafka_version_str());
    return false;
}

static rd_kafka_resp_err_t ask_for_own_topics(struct client *client, usec_t deadline)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, false, NULL, &metadata, clock_ms_until(deadline));
    if (!code)
        rd_kafka_metadata_destroy(metadata);
    return code;
}

/* A refusal is an answer too. This is the one small question that librdkafka has which cannot create a topic.
 */
static rd_kafka_resp_err_t ask_for_any_answer(struct client *client, usec_t deadline)
{
    char unused[128];
    scoped(rd_kafka_ConfigResource_t) topic =
        rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, "outboxd.probe");
    scoped(rd_kafka_AdminOptions_t) options =
        rd_kafka_AdminOptions_new(client->handle, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS);
    rd_kafka_AdminOptions_set_request_timeout(options, clock_ms_until(deadline), unused, sizeof unused);
    scoped(rd_kafka_queue_t) replies = rd_kafka_queue_new(client->handle);
    rd_kafka_DescribeConfigs(client->handle, &topic, 1, options, replies);
    scoped(rd_kafka_event_t) reply = rd_kafka_queue_poll(replies, clock_ms_until(deadline));
    return reply ? rd_kafka_event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;
}

bool client_reach(struct client *client, bool has_topics, usec_t deadline, struct error *err)
{
    rd_kafka_poll(client->handle, 0);
    if (!client->in_doubt)
        return true;

    /* With no topics of its own, a request for metadata would bring every topic of the cluster. */
    rd_kafka_resp_err_t code = (has_topics ? ask_for_own_topics : ask_for_any_answer)(client, deadline);
    if (code)
        return client_outage(client, code, err);
    rd_kafka_poll(client->handle, 0);
    client->in_doubt = false;
    client->complaint[0] = '\0';
    return true;
}

size_t client_limit(const struct client *client, const char *property)
{
    char value[32] = "";
    size_t size = sizeof value;
    rd_kafka_conf_get(rd_kafka_conf(client->handle), property, value, &size);
    return strtoul(value, NULL, 10);
}

bool client_create_topic(struct client *client, const char *name, const struct property *settings,
                         usec_t deadline, struct error *err)
{
    enum {
        BROKERS_DEFAULT = -1
    };
    char unused[128];
    scoped(rd_kafka_NewTopic_t) topic =
        must(rd_kafka_NewTopic_new(name, 1, BROKERS_DEFAULT, unused, sizeof unused));
    for (; settings->name; settings++)
        rd_kafka_NewTopic_set_config(topic, settings->name, settings->value);

    scoped(rd_kafka_queue_t) replies = rd_kafka_queue_new(client->handle);
    rd_kafka_CreateTopics(client->handle, &topic, 1, NULL, replies);
    scoped(rd_kafka_event_t) reply = rd_kafka_queue_poll(replies, clock_ms_until(deadline));
    if (!reply || rd_kafka_event_error(reply))
        return client_outage(client, reply ? rd_kafka_event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT, err);

    size_t count;
    const rd_kafka_topic_result_t *result =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(reply), &count)[0];
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    return !code || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS ||
           error_set(err, FAULT_TOPIC, "creating topic \"%s\": %s", name,
                     rd_kafka_topic_result_error_string(result) ?: rd_kafka_err2str(code));
}
