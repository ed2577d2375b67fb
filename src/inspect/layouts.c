#include "inspect/layouts.h"

#include "base/text.h"
#include "config/config.h"

#define ASK_TOPIC \
    "# The topic's name. For a topic by row, write topic_from and a value instead.\ntopic: " BLANK "\n"
#define OFFER_KEY(example) "# Records keep their order only within a key. For example:\n# key: " example "\n"

/* clang-format off */
#define MODULITH_SHAPE \
    "id:uuid listener_id:text event_type:text serialized_event:text publication_date:time completion_date:time"
#define MODULITH_YAML(marks) \
    "# There is a row for each event and listener. Give outboxd a listener of its own, which never\n" \
    "# completes its rows, and turn off @Externalized for those events.\n" \
    "order_by: publication_date\n" \
    "# That listener's id.\n" \
    "pending: listener_id = '" BLANK "' AND completion_date IS NULL\n" \
    marks \
    ASK_TOPIC \
    OFFER_KEY("serialized_event::json ->> 'orderId'") \
    "payload: serialized_event\n" \
    "headers:\n" \
    "  type: event_type\n" \
    "  # Tells spring-kafka's JSON deserializer which class to make.\n" \
    "  __TypeId__: event_type\n"

#define CURSOR(more) \
    "source: cursor\n" \
    "cursor:\n" \
    "  # For the first run. Write end, or an id, to leave out what consumers have had already.\n" \
    "  start: beginning\n" \
    more

#define QUEUE_NAME "Watermill's PostgreSQL queue"
#define QUEUE_SHAPE(payload) \
    "offset:integer uuid:text payload:" payload " metadata:json acked:boolean created_at:time"
#define QUEUE_STATE \
    "# Stop the subscriber or Forwarder that reads it. A delayed message waits until it is due.\n" \
    "pending: >-\n" \
    "  NOT acked AND ((metadata ->> '_watermill_delayed_until')::timestamptz > now()) IS NOT TRUE\n" \
    "sent: acked = true\n"
#define QUEUE_EXAMPLE(variant) "examples/watermill" variant ".yaml"
#define LOG_NAME "Watermill's default PostgreSQL schema"
#define LOG_SHAPE(payload) \
    "offset:integer uuid:text payload:" payload " metadata:json transaction_id:any? created_at:time"
#define LOG_STATE \
    "# Stop the subscriber or Forwarder that sends it to Kafka. The table needs an index on \"offset\".\n" \
    "id: offset\n" \
    CURSOR()
#define LOG_EXAMPLE(variant) "examples/watermill-default.yaml"
#define WATERMILL_RECORD(payload) \
    ASK_TOPIC \
    OFFER_KEY("metadata ->> 'partition_key'") \
    payload \
    "event_id: uuid\n" \
    "headers_from: metadata\n" \
    "headers:\n" \
    "  _watermill_message_uuid: uuid\n"
#define FORWARDER(table, payload, envelope) \
    .name = table##_NAME ", written through forwarder.Publisher", \
    table##_EXAMPLE("-forwarder"), \
    table##_SHAPE(payload), \
    table##_STATE \
    "topic_from: " envelope " ->> 'destination_topic'\n" \
    OFFER_KEY(envelope " -> 'metadata' ->> 'partition_key'") \
    "payload: decode(" envelope " ->> 'payload', 'base64')\n" \
    "event_id: " envelope " ->> 'uuid'\n" \
    "headers_from: " envelope " -> 'metadata'\n" \
    "headers:\n" \
    "  _watermill_message_uuid: " envelope " ->> 'uuid'\n", \
    "coalesce(bool_or(" envelope "::jsonb ?& '{destination_topic,uuid,payload,metadata}'), " \
    "         $1::regclass::text ~* 'forward')"
#define WATERMILL(table) \
    { FORWARDER(table, "json", "payload") }, \
    { FORWARDER(table, "bytes", "convert_from(payload, 'UTF8')::json") }, \
    { table##_NAME, table##_EXAMPLE(""), table##_SHAPE("data"), table##_STATE WATERMILL_RECORD(""), "count(*) > 0" }, \
    { \
        .name = table##_NAME, table##_EXAMPLE(""), table##_SHAPE("data"), \
        table##_STATE WATERMILL_RECORD( \
            "# No row shows whether the application writes through forwarder.Publisher. If it does not,\n" \
            "# write payload. If it does, run init again once there is a row.\n" \
            "payload: " BLANK "\n"), \
    }

/* Its JPA and JDBC engines spell the same columns differently. */
#define AXON(_, time, sequence) \
    .name = "Axon's event store", "examples/axon.yaml", \
    "global" _ "index:integer aggregate" _ "identifier:text sequence" _ "number:integer type:text " \
    "event" _ "identifier:text meta" _ "data:any payload:any payload" _ "revision:text payload" _ "type:text " \
    time ":text", \
    "id: global" _ "index\n" \
    CURSOR(sequence) \
    ASK_TOPIC \
    "key: aggregate" _ "identifier\n" \
    "# As Axon's serializer wrote it.\n" \
    "payload: payload\n" \
    "event_id: event" _ "identifier\n" \
    "headers:\n" \
    "  axon-message-id: event" _ "identifier\n" \
    "  axon-message-type: payload" _ "type\n" \
    "  axon-message-revision: payload" _ "revision\n" \
    "  axon-message-aggregate-id: aggregate" _ "identifier\n" \
    "  axon-message-aggregate-type: type\n"
#define HAS_OWN_SEQUENCE(column) "pg_get_serial_sequence($1::regclass::text, '" column "') IS NOT NULL"

static const struct layout layouts[] = {
    {
        .name = "the table of sql/outbox.sql", "outboxd.yaml",
        "id:counter topic:text key:text payload:json headers:json created_at:time sent_at:time",
        "pending: sent_at IS NULL\n"
        "sent: sent_at = now()\n"
        "# Remove this if an UPDATE can make a row pending, or an id is drawn before its row's transaction.\n"
        "insert_only: true\n"
        "topic_from: topic\n"
        "key: key\n"
        "payload: payload\n"
        "headers_from: headers\n"
        "headers:\n"
        "  content-type: {text: application/json}\n",
    },
    {
        .name = "Debezium's outbox table", "examples/debezium.yaml",
        "id:uuid aggregatetype:text aggregateid:text type:text payload:data timestamp:time? "
        "tracingspancontext:text?",
        "# Its rows have no order and no state, and may be deleted as they are written: only the log has them.\n"
        "# Stop the connector, and outboxd goes on from where it was.\n"
        "source: wal\n"
        "wal:\n"
        "  # The connector's slot.name, by default debezium.\n"
        "  slot: " BLANK "\n"
        "  # Its publication.name, by default dbz_publication.\n"
        "  publication: " BLANK "\n"
        "topic_prefix: outbox.event.\n"
        "topic_from: aggregatetype\n"
        "# As StringConverter sends them. After JsonConverter without schemas, write to_json(aggregateid)\n"
        "# and coalesce(to_json(payload::text), 'null'), or keys will change partition.\n"
        "key: aggregateid\n"
        "payload: payload\n",
    },
    {
        .name = "Eventuate Tram's message table", "examples/eventuate-tram.yaml",
        "id:text destination:text headers:data payload:data published:integer creation_time:integer? "
        "message_partition:integer?",
        "# Stop the Eventuate CDC service. If it read the log, it left published at 0 in the rows that it sent.\n"
        "order_by: id\n"
        "pending: published = 0\n"
        "sent: published = 1\n"
        "topic_from: replace(destination, '$', '_DLR_')\n"
        "key: coalesce(headers::json ->> 'PARTITION_ID', id)\n"
        "# Tram's consumers expect the headers inside the value.\n"
        "payload: json_build_object('payload', payload::text, 'headers', headers::json)\n",
    },
    {
        .name = "CAP's published table", "examples/cap.yaml",
        "Id:integer Version:text Name:text Content:data Retries:integer Added:time ExpiresAt:time "
        "StatusName:text",
        "# CAP sends each message itself, and has no switch for that: wrap its IDispatcher so that\n"
        "# EnqueueToPublish does nothing, and set FailedRetryCount to 0.\n"
        "pending: >-\n"
        "  \"StatusName\" = 'Scheduled'\n"
        "# CAP's collector deletes a row once it has expired.\n"
        "sent: >-\n"
        "  \"StatusName\" = 'Succeeded', \"ExpiresAt\" = now() + interval '1 day'\n"
        "dead: >-\n"
        "  \"StatusName\" = 'Failed', \"ExpiresAt\" = now() + interval '15 days'\n"
        "topic_from: Name\n"
        "key: coalesce(nullif(\"Content\"::json -> 'Headers' ->> 'cap-kafka-key', ''), \"Id\"::text)\n"
        "payload: nullif((\"Content\"::json -> 'Value')::text, 'null')\n"
        "headers_from: >-\n"
        "  \"Content\"::json -> 'Headers'\n",
    },
    {
        .name = "MassTransit's OutboxMessage table", "examples/masstransit.yaml",
        "SequenceNumber:integer EnqueueTime:time SentTime:time Headers:text Properties:text "
        "InboxMessageId:uuid InboxConsumerId:uuid OutboxId:uuid MessageId:uuid ContentType:text "
        "MessageType:text? Body:text ConversationId:uuid CorrelationId:uuid InitiatorId:uuid RequestId:uuid "
        "SourceAddress:text DestinationAddress:text ResponseAddress:text FaultAddress:text ExpirationTime:time",
        "# Turn off its delivery: UseBusOutbox(o => o.DisableDeliveryService()).\n"
        "# SentTime is set from the start. Rows without an OutboxId are a consumer's, which delivers them itself.\n"
        "pending: >-\n"
        "  \"OutboxId\" IS NOT NULL AND (\"EnqueueTime\" IS NULL OR \"EnqueueTime\" <= now())\n"
        "sent: delete\n"
        ASK_TOPIC
        OFFER_KEY("CorrelationId")
        "payload: Body\n"
        "event_id: MessageId\n"
        "headers_from: Headers\n"
        "headers:\n"
        "  Content-Type: ContentType\n",
    },
    {
        .name = "Spring Modulith's event publication registry", "examples/spring-modulith.yaml",
        MODULITH_SHAPE,
        MODULITH_YAML("sent: completion_date = now()\n"),
    },
    {
        .name = "Spring Modulith's event publication registry", "examples/spring-modulith.yaml",
        MODULITH_SHAPE " status:text completion_attempts:integer last_resubmission_date:time",
        MODULITH_YAML("sent: completion_date = now(), status = 'COMPLETED'\n"
                      "dead: completion_date = now(), status = 'FAILED'\n"),
    },
    WATERMILL(QUEUE),
    WATERMILL(LOG),
    {
        .name = "Message DB's messages table", "examples/message-db.yaml",
        "global_position:integer position:integer time:time stream_name:text type:text data:json metadata:json "
        "id:uuid",
        "# To send one category alone: pending: split_part(stream_name, '-', 1) = 'order'\n"
        CURSOR()
        ASK_TOPIC
        "key: stream_name\n"
        "# A NULL would be a tombstone.\n"
        "payload: coalesce(data, '{}')\n"
        "event_id: id\n"
        "headers_from: metadata\n"
        "headers:\n"
        "  type: type\n"
        "  position: position\n",
    },
    {
        .name = "Marten's event store", "examples/marten.yaml",
        "seq_id:integer id:uuid stream_id:any version:integer data:json type:text timestamp:time tenant_id:text "
        "mt_dotnet_type:text is_archived:boolean? is_skipped:boolean? correlation_id:text? causation_id:text? "
        "headers:json? user_name:text?",
        "id: seq_id\n"
        "# Marten fills the ids of a failed transaction with these.\n"
        "pending: type <> 'tombstone'\n"
        CURSOR()
        ASK_TOPIC
        "key: stream_id\n"
        "payload: data\n"
        "event_id: id\n"
        "headers:\n"
        "  type: type\n"
        "  version: version\n"
        "  tenant_id: tenant_id\n",
    },
    { AXON("", "timestamp", "") },
    { AXON("_", "time_stamp", ""), HAS_OWN_SEQUENCE("global_index") },
    { AXON("_", "time_stamp",
           "  # Hibernate's: domain_event_entry_seq, or hibernate_sequence before version 6. It must have\n"
           "  # INCREMENT 1, and the application an allocationSize of 1.\n"
           "  sequence: " BLANK "\n") },
    {
        .name = "pg-transactional-outbox's outbox table", "examples/pg-transactional-outbox.yaml",
        "id:uuid aggregate_type:text aggregate_id:text message_type:text segment:text concurrency:text "
        "payload:json metadata:json locked_until:time created_at:time processed_at:time abandoned_at:time "
        "started_attempts:integer finished_attempts:integer",
        "# Stop the outbox's listener, let its locks run out, and drop its replication slot if it has one.\n"
        "order_by: created_at\n"
        "pending: processed_at IS NULL AND abandoned_at IS NULL AND locked_until <= now()\n"
        "sent: processed_at = now()\n"
        "dead: abandoned_at = now()\n"
        ASK_TOPIC
        "key: coalesce(segment, aggregate_id)\n"
        "payload: payload\n"
        "headers_from: metadata\n"
        "headers:\n"
        "  type: message_type\n"
        "  aggregate_type: aggregate_type\n"
        "  aggregate_id: aggregate_id\n",
        /* Its inbox has the same columns. */
        "$1::regclass::text !~* 'inbox[^.]*$' AND NOT EXISTS ("
        "    SELECT FROM pg_constraint WHERE conrelid = $1 AND conname = 'inbox_concurrency_check')",
    },
    {
        .name = "Symfony Messenger's Doctrine transport", "examples/symfony-messenger.yaml",
        "id:integer body:text headers:text queue_name:text created_at:time available_at:time delivered_at:time",
        "# Run no messenger:consume for this queue, and give its transport a serializer that writes JSON.\n"
        "# delivered_at is a worker's lease, and a handled message is deleted. Fill in the queue's name.\n"
        "pending: >-\n"
        "  queue_name = '" BLANK "' AND available_at <= now()\n"
        "  AND (delivered_at IS NULL OR delivered_at < now() - interval '1 hour')\n"
        "sent: delete\n"
        ASK_TOPIC
        OFFER_KEY("body::json ->> 'orderId'")
        "payload: body\n"
        "headers_from: headers\n",
    },
    {
        .name = "django-outbox-pattern's published table", "examples/django.yaml",
        "id:uuid version:text destination:text body:data added:time expires_at:time retry:integer "
        "status:integer headers:data",
        "# Stop \"manage.py publish\". Here status 1 is scheduled, 2 succeeded and -1 failed.\n"
        "order_by: added\n"
        "pending: status = 1\n"
        "sent: status = 2\n"
        "dead: status = -1\n"
        "# A STOMP destination such as /topic/orders.v1 becomes the topic orders.v1.\n"
        "topic_from: regexp_replace(destination, '^.*/', '')\n"
        OFFER_KEY("body ->> 'id'")
        "payload: body\n"
        "headers_from: headers\n",
    },
    {
        .name = "the textbook outbox table", "examples/textbook.yaml",
        "event_type:text payload:data created_at:time id:any?",
        "order_by: created_at\n"
        "# No column can say that a row was sent, so every row is pending until it is deleted.\n"
        "pending: true\n"
        "# Write delete, if sent rows may go. To keep them, add a column such as sent_at and run init again.\n"
        "sent: " BLANK "\n"
        ASK_TOPIC
        OFFER_KEY("payload::json ->> 'orderId'")
        "headers:\n"
        "  type: event_type\n",
    },
};
/* clang-format on */

static bool is_of_kind(const struct column *column, const char *kind)
{
    Oid type = column->type;
    bool is_json = type == TYPE_JSON || type == TYPE_JSONB;
    bool is_text = type == TYPE_TEXT || type == TYPE_VARCHAR;
    const struct {
        const char *kind;
        bool fits;
    } kinds[] = {
        { "any", true },
        { "boolean", type == TYPE_BOOL },
        { "bytes", type == TYPE_BYTEA },
        { "counter", column->counts_up },
        { "data", is_text || is_json || type == TYPE_BYTEA },
        { "integer", type_is_integer(type) },
        { "json", is_json },
        { "text", is_text },
        { "time", type_is_time(type) },
        { "uuid", type == TYPE_UUID },
    };
    array_foreach(each, kinds, LENGTH(kinds))
        if (text_starts_with(kind, each->kind))
            return each->fits;
    return false;
}

static bool has_shape(const struct table *table, const char *shape)
{
    scoped(char) words = must(strdup(shape));
    size_t matched = 0;
    for (char *rest = words; rest;) {
        const struct column *column = table_column(table, strsep(&rest, ":"));
        const char *kind = strsep(&rest, " ") ?: "";
        if (column ? !is_of_kind(column, kind) : !strchr(kind, '?'))
            return false;
        matched += column != NULL;
    }
    return matched == table->columns.count;
}

static bool bears_sign(struct pg *pg, const struct table *table, const char *sign)
{
    struct error unimportant;
    scoped(char) sql =
        text_format("SELECT %s FROM (SELECT * FROM %s LIMIT 100) AS sample GROUP BY ()", sign, table->sql);
    pg_begin(pg);
    scoped(PGresult) answer = pg_query(pg, sql, PARAMS(table->oid), &unimportant);
    pg_rollback(pg);
    return answer && result_bool(answer, 0, 0);
}

const struct layout *layout_of(struct pg *pg, const struct table *table)
{
    array_foreach(layout, layouts, LENGTH(layouts))
        if (has_shape(table, layout->shape) && (!layout->sign || bears_sign(pg, table, layout->sign)))
            return layout;
    return NULL;
}
