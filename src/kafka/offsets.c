#include "kafka/offsets.h"

#include "base/text.h"

#define ANSWER_WITHIN (2 * SECOND)

/* Beside the intakes. */
static rd_kafka_topic_partition_list_t *fetch(const struct consumer *consumer, rd_kafka_resp_err_t *code)
{
    rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_copy(consumer->assignment);
    *code = rd_kafka_committed(consumer->client->handle, list, ANSWER_WITHIN / MILLISECOND);
    return list;
}

static struct slice metadata_of(const rd_kafka_topic_partition_t *partition)
{
    return (struct slice){ partition->metadata ?: "", partition->metadata_size };
}

bool offsets_find(struct consumer *consumer, struct error *err)
{
    rd_kafka_resp_err_t code;
    scoped(rd_kafka_topic_partition_list_t) found = fetch(consumer, &code);
    if (code)
        return client_outage(consumer->client, code, err);
    array_foreach(intake, consumer->intakes, consumer->intake_count) {
        const rd_kafka_topic_partition_t *partition = &found->elems[intake - consumer->intakes];
        if (intake->has_started)
            continue;
        intake->refusal = partition->err;
        intake->committed = partition->offset;
        snprintf(intake->reading, sizeof intake->reading, "%.*s", SLICE_ARGS(metadata_of(partition)));
    }
    return true;
}

/* Before librdkafka 2.2, offsets that are stored for it to commit lose their metadata. */
static void add_commit(rd_kafka_topic_partition_list_t *commits, const struct intake *intake)
{
    rd_kafka_topic_partition_t *commit =
        rd_kafka_topic_partition_list_add(commits, intake->topic, intake->partition);
    commit->offset = intake_first_undone(intake);
    commit->metadata = must(strdup(intake->reading));
    commit->metadata_size = strlen(intake->reading);
}

static void await_commit(struct consumer *consumer, rd_kafka_queue_t *replies)
{
    scoped(rd_kafka_event_t) reply = rd_kafka_queue_poll(replies, ANSWER_WITHIN / MILLISECOND);
    if (!reply || rd_kafka_event_error(reply))
        return;
    const rd_kafka_topic_partition_list_t *commits = rd_kafka_event_topic_partition_list(reply);
    array_foreach(commit, commits->elems, commits->cnt) {
        struct intake *intake = consumer_intake(consumer, commit->topic, commit->partition);
        if (!commit->err) {
            intake->committed = commit->offset;
            intake->is_checked = true;
        }
    }
}

bool offsets_check(struct consumer *consumer, struct error *err)
{
    rd_kafka_resp_err_t code;
    scoped(rd_kafka_topic_partition_list_t) found = fetch(consumer, &code);
    scoped(rd_kafka_topic_partition_list_t) commits = rd_kafka_topic_partition_list_new(0);
    bool is_first_commit = false;
    consumer->is_unanswered = code;
    array_foreach(intake, consumer->intakes, consumer->intake_count) {
        const rd_kafka_topic_partition_t *partition = &found->elems[intake - consumer->intakes];
        intake->is_checked = false;
        if (code || partition->err || !intake->has_started || intake->position < 0)
            continue;
        if (partition->offset < 0 && intake->committed >= 0)
            return error_set(err, FAULT_TOPIC, "topic \"%s\" has been deleted, or made anew", intake->topic);
        intake->committed = partition->offset;
        intake->is_checked = slice_equal(metadata_of(partition), slice_of(intake->reading));
        is_first_commit |= !intake->is_checked;
        if (!intake->is_checked || intake->committed != intake_first_undone(intake))
            add_commit(commits, intake);
    }
    if (commits->cnt == 0)
        return true;

    scoped(rd_kafka_queue_t) replies = rd_kafka_queue_new(consumer->client->handle);
    /* Until a reading has an offset, nothing would show that its topic had gone. */
    if (!rd_kafka_commit_queue(consumer->client->handle, commits, replies, NULL, NULL) && is_first_commit)
        await_commit(consumer, replies);
    return true;
}

static bool is_foreign(const rd_kafka_topic_partition_t *partition, const char *owner)
{
    char words[2][9];
    scoped(char) metadata = text_format("%.*s", SLICE_ARGS(metadata_of(partition)));
    return sscanf(metadata, "outboxd %*s %8s %8s", words[0], words[1]) == 2 && !strstr(owner, words[0]) &&
           !strstr(owner, words[1]);
}

rd_kafka_topic_partition_list_t *partitions_of(const rd_kafka_metadata_t *metadata, struct names topics)
{
    rd_kafka_topic_partition_list_t *partitions = rd_kafka_topic_partition_list_new(0);
    array_foreach(name, topics.items, topics.count)
        array_foreach(topic, metadata->topics, metadata->topic_cnt)
            if (strcmp(topic->topic, *name) == 0)
                rd_kafka_topic_partition_list_add_range(partitions, *name, 0, topic->partition_cnt - 1);
    return partitions;
}

bool offsets_check_owner(const rd_kafka_topic_partition_list_t *offsets, const char *group, const char *owner,
                         struct error *err)
{
    array_foreach(partition, offsets->elems, offsets->cnt)
        if (is_foreign(partition, owner)) {
            error_set(
                err, FAULT_OUTBOX,
                "an inbox of another database reads topic \"%s\" as group \"%s\" too, so each would miss "
                "the other's records",
                partition->topic, group);
            return error_hint(err,
                              "give this inbox a `group` of its own; or add `group: %s`, to share the "
                              "records or to go on where that database stopped",
                              group);
        }
    return true;
}

rd_kafka_topic_partition_list_t *offsets_of_group(struct consumer *consumer, struct names topics,
                                                  struct error *err)
{
    const rd_kafka_metadata_t *metadata;
    rd_kafka_t *handle = consumer->client->handle;
    scoped(rd_kafka_topic_partition_list_t) offsets = NULL;
    rd_kafka_resp_err_t code = rd_kafka_metadata(handle, false, NULL, &metadata, ANSWER_WITHIN / MILLISECOND);
    if (!code) {
        offsets = partitions_of(metadata, topics);
        rd_kafka_metadata_destroy(metadata);
        code = offsets->cnt ? rd_kafka_committed(handle, offsets, ANSWER_WITHIN / MILLISECOND) : code;
    }
    return !code || client_outage(consumer->client, code, err) ? take(offsets) : NULL;
}
