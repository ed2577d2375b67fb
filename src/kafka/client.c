#include "kafka/client.h"

#include <pthread.h>
#include <strings.h>
#include <sys/param.h>
#include <syslog.h>

#include "base/text.h"
#include "kafka/tokens.h"
#include "observe/log.h"

DEFINE_SCOPED(rd_kafka_conf_t, rd_kafka_conf_destroy)

#define DESTROY_TIMEOUT (4 * SECOND)
#define USUAL_DESTROY_TIME (100 * MILLISECOND)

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

static const struct property token_defaults[] = {
    { "security.protocol", "sasl_ssl" },
    { "sasl.mechanisms", "OAUTHBEARER" },
    { 0 },
};

struct value_text {
    char text[256];
};

static struct value_text value_in_force(const rd_kafka_t *handle, const char *property)
{
    struct value_text value = { "" };
    size_t size = sizeof value.text - 1;
    rd_kafka_conf_get(rd_kafka_conf((rd_kafka_t *)handle), property, value.text, &size);
    return value;
}

/* librdkafka tells only its log when a group's offset is no longer in the partition. */
static void on_log(const rd_kafka_t *handle, int level, const char *facility, const char *line)
{
    struct value_text group = { "" };
    if (level == LOG_WARNING && strcmp(facility, "OFFSET") == 0)
        group = value_in_force(handle, "group.id");
    if (*group.text)
        log_warn("group \"%s\" has lost its place, so records may have been deleted unread: %s", group.text,
                 line);
    else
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

static void on_throttle(rd_kafka_t *handle, const char *broker, int32_t id, int milliseconds, void *opaque)
{
    (void)handle, (void)broker, (void)id;
    struct client *client = opaque;
    client->throttle = MAX(client->throttle, milliseconds * MILLISECOND);
}

static int on_open(int domain, int type, int protocol, void *client)
{
    return sockets_open(&((struct client *)client)->sockets, domain, type, protocol);
}

static int on_close(int fd, void *client)
{
    return sockets_close(&((struct client *)client)->sockets, fd);
}

static void on_token_wanted(rd_kafka_t *handle, const char *unused, void *client)
{
    (void)unused;
    token_supply_refresh(((struct client *)client)->tokens, handle);
}

static bool supply_tokens(struct client *client, rd_kafka_conf_t *conf, struct error *err)
{
    rd_kafka_conf_set_oauthbearer_token_refresh_cb(conf, on_token_wanted);
    rd_kafka_conf_enable_sasl_queue(conf, true);
    client->tokens = token_supply_new(client->config, err);
    return client->tokens != NULL;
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
    if (!set_properties(conf, common_defaults, err) || !set_properties(conf, options->defaults, err) ||
        !set_properties(conf, kafka_uses_tokens(config) ? token_defaults : NULL, err))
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
    *client = (struct client){ .config = config, .in_doubt = true, .sockets = SOCKETS_NONE };

    scoped(rd_kafka_conf_t) conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, client);
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_socket_cb(conf, on_open);
    rd_kafka_conf_set_closesocket_cb(conf, on_close);
    if (options->on_report) {
        rd_kafka_conf_set_dr_msg_cb(conf, options->on_report);
        rd_kafka_conf_set_throttle_cb(conf, on_throttle);
    }
    if (!configure(conf, config, options, err) ||
        (kafka_uses_tokens(config) && !supply_tokens(client, conf, err)))
        return NULL;

    char reason[512];
    client->handle = rd_kafka_new(options->type, conf, reason, sizeof reason);
    if (!client->handle) {
        error_set(err, FAULT_OUTBOX, "setting up the Kafka client: %s", reason);
        return NULL;
    }
    conf = NULL; /* the handle's now */
    rd_kafka_error_t *error =
        client->tokens ? rd_kafka_sasl_background_callbacks_enable(client->handle) : NULL;
    if (error) {
        error_set(err, FAULT_OUTAGE, "setting up the Kafka client: %s", rd_kafka_error_string(error));
        rd_kafka_error_destroy(error);
        return NULL;
    }
    return take(client);
}

static void *destroy(void *argument)
{
    struct client *client = argument;
    token_supply_cancel(client->tokens);
    if (client->handle)
        rd_kafka_destroy_flags(client->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    token_supply_free(client->tokens);
    free(client);
    return NULL;
}

/* Destroying has no deadline, and before librdkafka 2.6.1 it never ends if a topic was deleted while in use.
 */
static void destroy_within(struct client *client, usec_t timeout)
{
    if (!client)
        return;
    pthread_t destroyer;
    if (pthread_create(&destroyer, NULL, destroy, client) != 0) {
        destroy(client);
        return;
    }
    usec_t until = clock_wall() + timeout;
    if (pthread_timedjoin_np(destroyer, NULL, &(struct timespec){ until / SECOND, until % SECOND * 1000 }) !=
        0) {
        log_debug("a Kafka client is left to shut down by itself");
        pthread_detach(destroyer);
    }
}

void client_free(struct client *client)
{
    destroy_within(client, DESTROY_TIMEOUT);
}

void client_abandon(struct client *client)
{
    destroy_within(client, USUAL_DESTROY_TIME);
}

static bool uses_scram(const struct client *client)
{
    return strncasecmp(value_in_force(client->handle, "sasl.mechanisms").text, "SCRAM", strlen("SCRAM")) == 0;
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
    if (strstr(client->complaint, "SASL authentication error") && client->tokens)
        error_hint(err,
                   "there is a token, and the broker refuses it: see its audience, scope and extensions, "
                   "or the role's IAM policy");
    return false;
}

size_t client_limit(const struct client *client, const char *property)
{
    return strtoul(value_in_force(client->handle, property).text, NULL, 10);
}
