#include "kafka/group.h"

#include <sys/param.h>

#include "kafka/offsets.h"

static rd_kafka_resp_err_t count_lag(struct client *client, rd_kafka_topic_partition_list_t *places,
                                     usec_t timeout, int64_t *lag)
{
    scoped(rd_kafka_topic_partition_list_t) starts = rd_kafka_topic_partition_list_copy(places);
    scoped(rd_kafka_topic_partition_list_t) ends = rd_kafka_topic_partition_list_copy(places);
    rd_kafka_resp_err_t code = rd_kafka_committed(client->handle, places, (int)(timeout / MILLISECOND));
    code = code ?: request_bounds(client, starts, ends, clock_now() + 2 * timeout);
    for (int i = 0; !code && i < places->cnt; i++) {
        code = places->elems[i].err;
        *lag += MAX(ends->elems[i].offset - MAX(places->elems[i].offset, starts->elems[i].offset), 0);
    }
    return code;
}

bool group_measure(const struct cluster *cluster, const char *group, struct names topics, const char *owner,
                   struct group_lag *lag, struct error *err)
{
    scoped(rd_kafka_topic_partition_list_t) partitions = partitions_of(cluster->metadata, topics);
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

    rd_kafka_resp_err_t code = count_lag(client, partitions, cluster->timeout, &lag->offsets);
    if (!code)
        return !owner || offsets_check_owner(partitions, group, owner, err);
    error_set(err, FAULT_OUTAGE, "asking for the offsets of group \"%s\": %s", group, rd_kafka_err2str(code));
    return error_hint(err, "this user needs the ACL Read on the group, and on each topic");
}
