#include "kafka/group.h"

#include <sys/param.h>

DEFINE_SCOPED(rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy)

static rd_kafka_topic_partition_list_t *partitions_of(const struct cluster *cluster, struct names topics)
{
    rd_kafka_topic_partition_list_t *partitions = rd_kafka_topic_partition_list_new(0);
    array_foreach(name, topics.items, topics.count) {
        const rd_kafka_metadata_topic_t *topic = cluster_topic(cluster, *name);
        if (topic)
            rd_kafka_topic_partition_list_add_range(partitions, *name, 0, topic->partition_cnt - 1);
    }
    return partitions;
}

static rd_kafka_resp_err_t add_lag(rd_kafka_t *handle, const rd_kafka_topic_partition_t *committed,
                                   int timeout_ms, struct group_lag *lag)
{
    int64_t start = 0;
    int64_t end = 0;
    rd_kafka_resp_err_t code =
        committed->err
            ?: rd_kafka_query_watermark_offsets(handle, committed->topic, committed->partition, &start, &end,
                                                timeout_ms);
    lag->offsets += MAX(end - MAX(committed->offset, start), 0);
    return code;
}

bool group_measure(const struct cluster *cluster, const char *group, struct names topics,
                   struct group_lag *lag, struct error *err)
{
    scoped(rd_kafka_topic_partition_list_t) partitions = partitions_of(cluster, topics);
    *lag = (struct group_lag){ .partitions = (size_t)partitions->cnt };
    if (partitions->cnt == 0)
        return true;
    const struct property required[] = {
        { "group.id", group },
        { "enable.auto.commit", "false" },
        { "allow.auto.create.topics", "false" },
        { 0 },
    };
    scoped_struct(client) client =
        client_new(cluster->client->config,
                   &(struct client_options){ .type = RD_KAFKA_CONSUMER, .required = required }, err);
    if (!client)
        return false;

    int timeout_ms = (int)(cluster->timeout / MILLISECOND);
    rd_kafka_resp_err_t code = rd_kafka_committed(client->handle, partitions, timeout_ms);
    for (int i = 0; !code && i < partitions->cnt; i++)
        code = add_lag(client->handle, &partitions->elems[i], timeout_ms, lag);
    if (!code)
        return true;
    error_set(err, FAULT_OUTAGE, "asking for the offsets of group \"%s\": %s", group, rd_kafka_err2str(code));
    return error_hint(err, "this user needs the ACL Read on the group, and on each topic");
}
