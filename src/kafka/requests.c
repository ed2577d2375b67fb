#include "kafka/requests.h"

#include "base/stop.h"
#include "kafka/errors.h"

#define ASK_AGAIN_AFTER (100 * MILLISECOND)

DEFINE_SCOPED(rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy)
DEFINE_SCOPED(rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy)
DEFINE_SCOPED(rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy)

enum {
    BROKERS_DEFAULT = -1,
    MORE_THAN_SMALL_TALK = 16 << 10, /* bytes */
};

/* Without a timeout of its own, a request would live on in librdkafka after we have given up. */
static rd_kafka_AdminOptions_t *options_for(struct client *client, rd_kafka_admin_op_t request,
                                            usec_t deadline)
{
    char unused[128];
    rd_kafka_AdminOptions_t *options = must(rd_kafka_AdminOptions_new(client->handle, request));
    rd_kafka_AdminOptions_set_request_timeout(options, clock_ms_until(deadline), unused, sizeof unused);
    return options;
}

static rd_kafka_event_t *await_reply(struct client *client, rd_kafka_queue_t *replies, usec_t deadline,
                                     struct error *err)
{
    scoped(rd_kafka_event_t) reply = rd_kafka_queue_poll(replies, clock_ms_until(deadline));
    rd_kafka_resp_err_t code = reply ? rd_kafka_event_error(reply) : RD_KAFKA_RESP_ERR__TIMED_OUT;
    if (!code)
        return take(reply);
    client_outage(client, code, err);
    return NULL;
}

static rd_kafka_event_t *describe(struct client *client, rd_kafka_ResourceType_t type, const char *name,
                                  usec_t deadline, struct error *err)
{
    scoped(rd_kafka_ConfigResource_t) wanted = must(rd_kafka_ConfigResource_new(type, name));
    scoped(rd_kafka_AdminOptions_t) options =
        options_for(client, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, deadline);
    scoped(rd_kafka_queue_t) replies = rd_kafka_queue_new(client->handle);
    rd_kafka_DescribeConfigs(client->handle, &wanted, 1, options, replies);
    return await_reply(client, replies, deadline, err);
}

static bool ask_for_metadata(struct client *client, usec_t deadline, struct error *err)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_resp_err_t code =
        rd_kafka_metadata(client->handle, false, NULL, &metadata, clock_ms_until(deadline));
    if (code)
        return client_outage(client, code, err);
    rd_kafka_metadata_destroy(metadata);
    return true;
}

/* A refusal is an answer too. This is librdkafka's one small question that cannot create a topic. */
static bool ask_for_any_answer(struct client *client, usec_t deadline, struct error *err)
{
    scoped(rd_kafka_event_t) reply =
        describe(client, RD_KAFKA_RESOURCE_TOPIC, "outboxd.probe", deadline, err);
    return reply != NULL;
}

bool request_answer(struct client *client, bool has_topics, usec_t deadline, struct error *err)
{
    rd_kafka_poll(client->handle, 0);
    if (!client->in_doubt)
        return true;

    /*
     * With no topics of its own, a request for metadata brings every topic of the cluster. But the small
     * question goes to one broker alone, and if that has died, only metadata names another.
     */
    bool by_metadata = has_topics || client->was_unanswered;
    uint64_t received = sockets_received(&client->sockets);
    /* On a narrow link the answer waits behind that to a fetch, which is as good. */
    client->was_unanswered = !(by_metadata ? ask_for_metadata : ask_for_any_answer)(client, deadline, err) &&
                             sockets_received(&client->sockets) - received < MORE_THAN_SMALL_TALK;
    if (client->was_unanswered)
        return false;
    rd_kafka_poll(client->handle, 0);
    client->in_doubt = false;
    client->complaint[0] = '\0';
    return true;
}

bool request_settings(struct client *client, rd_kafka_ResourceType_t type, const char *name,
                      struct arena *arena, struct properties *settings, usec_t deadline, struct error *err)
{
    scoped(rd_kafka_event_t) reply = describe(client, type, name, deadline, err);
    if (!reply)
        return false;

    size_t count;
    const rd_kafka_ConfigResource_t **found =
        rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(reply), &count);
    rd_kafka_resp_err_t code = count ? rd_kafka_ConfigResource_error(*found) : RD_KAFKA_RESP_ERR__BAD_MSG;
    if (code)
        return error_set(err, FAULT_TOPIC, "%s", rd_kafka_err2str(code));

    const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(*found, &count);
    *settings = (struct properties){ arena_array(arena, struct property, count), count };
    for (size_t i = 0; i < count; i++)
        settings->items[i] = (struct property){
            arena_copy(arena, slice_of(rd_kafka_ConfigEntry_name(entries[i]))).data,
            arena_copy(arena, slice_of(rd_kafka_ConfigEntry_value(entries[i]) ?: "")).data,
        };
    return true;
}

const char *settings_value(struct properties settings, const char *name)
{
    return property_value(settings, name) ?: "";
}

bool request_topic(struct client *client, struct new_topic wanted, usec_t deadline, struct error *err)
{
    char reason[128];
    scoped(rd_kafka_AdminOptions_t) options = options_for(client, RD_KAFKA_ADMIN_OP_CREATETOPICS, deadline);
    if (rd_kafka_AdminOptions_set_validate_only(options, wanted.only_judged, reason, sizeof reason))
        return error_set(err, FAULT_OUTAGE, "%s", reason);
    scoped(rd_kafka_NewTopic_t) topic = must(
        rd_kafka_NewTopic_new(wanted.name, 1, wanted.replicas ?: BROKERS_DEFAULT, reason, sizeof reason));
    for (const struct property *setting = wanted.settings; setting && setting->name; setting++)
        rd_kafka_NewTopic_set_config(topic, setting->name, setting->value);
    array_foreach(setting, wanted.extras, LENGTH(wanted.extras))
        if (setting->name)
            rd_kafka_NewTopic_set_config(topic, setting->name, setting->value);

    scoped(rd_kafka_queue_t) replies = rd_kafka_queue_new(client->handle);
    rd_kafka_CreateTopics(client->handle, &topic, 1, options, replies);
    scoped(rd_kafka_event_t) reply = await_reply(client, replies, deadline, err);
    if (!reply)
        return false;

    size_t count;
    const rd_kafka_topic_result_t **results =
        rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(reply), &count);
    if (count == 0)
        return client_outage(client, RD_KAFKA_RESP_ERR__BAD_MSG, err);
    rd_kafka_resp_err_t code = rd_kafka_topic_result_error(*results);
    return !code || (code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS && !wanted.only_judged) ||
           error_set(err, FAULT_TOPIC, "%s",
                     rd_kafka_topic_result_error_string(*results) ?: rd_kafka_err2str(code));
}

/* Before librdkafka 2.12, rd_kafka_query_watermark_offsets() ignores its timeout once it has asked a broker.
 */
rd_kafka_resp_err_t request_offsets(struct client *client, rd_kafka_topic_partition_list_t *partitions,
                                    int64_t which, usec_t deadline)
{
    array_foreach(partition, partitions->elems, partitions->cnt) {
        partition->offset = which;
        partition->err = 0;
    }
    rd_kafka_resp_err_t code =
        rd_kafka_offsets_for_times(client->handle, partitions, clock_ms_until(deadline));
    /* A partition without a leader is left out of the request, which then succeeds. */
    array_foreach(partition, partitions->elems, partitions->cnt)
        code = code ?: partition->err ?: partition->offset < 0 ? RD_KAFKA_RESP_ERR__NO_OFFSET : 0;
    return code;
}

rd_kafka_resp_err_t request_bounds(struct client *client, rd_kafka_topic_partition_list_t *starts,
                                   rd_kafka_topic_partition_list_t *ends, usec_t deadline)
{
    /* The last try has time to be answered, so that a refusal is not reported as a timeout. */
    usec_t halfway = deadline - (deadline - clock_now()) / 2;
    for (;;) {
        rd_kafka_resp_err_t code = request_offsets(client, starts, RD_KAFKA_OFFSET_BEGINNING, deadline);
        code = code ?: request_offsets(client, ends, RD_KAFKA_OFFSET_END, deadline);
        if (!kafka_is_changing_leader(code) || clock_now() >= halfway)
            return code;
        stop_wait(NULL, -1, 0, clock_now() + ASK_AGAIN_AFTER);
    }
}

int64_t request_end(struct client *client, const char *topic, int32_t partition, usec_t deadline)
{
    scoped(rd_kafka_topic_partition_list_t) list = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(list, topic, partition);
    return request_offsets(client, list, RD_KAFKA_OFFSET_END, deadline) ? -1 : list->elems->offset;
}
