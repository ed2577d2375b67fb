#include "inspect/layouts.h"

#include "config/blanks.h"

#define ASK_TOPIC \
    "# The topic's name. For a topic by row, write topic_from and a value instead.\ntopic: " BLANK "\n"
#define OFFER_KEY(example) "# Records keep their order only within a key. For example:\n# key: " example "\n"

#define MODULITH_SHAPE                                                                      \
    "id:uuid listener_id:text event_type:text serialized_event:text publication_date:time " \
    "completion_date:time"
#define MODULITH_YAML(sent)                                                                           \
    "# There is a row for each event and listener. Give outboxd a listener of its own, which never\n" \
    "# completes its rows, and turn off @Externalized for those events.\n"                            \
    "order_by: publication_date\n"                                                                    \
    "# That listener's id.\n"                                                                         \
    "pending: listener_id = '" BLANK "' AND completion_date IS NULL\n"                                \
    "sent: " sent                                                                                     \
    "\n" ASK_TOPIC OFFER_KEY("serialized_event::json ->> 'orderId'") "payload: serialized_event\n"    \
                                                                     "headers:\n"                     \
                                                                     "  type: event_type\n"

/* clang-format off */
static const struct layout layouts[] = {
    {
        "Debezium's outbox table", "debezium.yaml",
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
        "Eventuate Tram's message table", "eventuate-tram.yaml",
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
        "CAP's published table", "cap.yaml",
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
        "MassTransit's OutboxMessage table", "masstransit.yaml",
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
        "Spring Modulith's event publication registry", "spring-modulith.yaml",
        MODULITH_SHAPE,
        MODULITH_YAML("completion_date = now()"),
    },
    {
        "Spring Modulith's event publication registry", "spring-modulith.yaml",
        MODULITH_SHAPE " status:text completion_attempts:integer last_resubmission_date:time",
        MODULITH_YAML("completion_date = now(), status = 'COMPLETED'"),
    },
    {
        "Watermill's PostgreSQL queue", "watermill.yaml",
        "offset:integer uuid:text payload:data metadata:data acked:boolean created_at:time",
        "# Stop the subscriber or Forwarder that reads it. Rows that were written through forwarder.Publisher\n"
        "# are envelopes: for those, see watermill-forwarder.yaml among the examples.\n"
        "pending: NOT acked\n"
        "sent: acked = true\n"
        "# Watermill never sets acked back, and draws each offset as it inserts the row.\n"
        "insert_only: true\n"
        ASK_TOPIC
        OFFER_KEY("metadata ->> 'partition_key'")
        "event_id: uuid\n"
        "headers_from: metadata\n"
        "headers:\n"
        "  _watermill_message_uuid: uuid\n",
    },
    {
        "Symfony Messenger's Doctrine transport", "symfony-messenger.yaml",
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
        "django-outbox-pattern's published table", "django.yaml",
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
        "the textbook outbox table", "textbook.yaml",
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

static bool is_of_kind(Oid type, const char *kind)
{
    bool is_text = type == TYPE_TEXT || type == TYPE_VARCHAR;
    const struct {
        const char *kind;
        bool fits;
    } kinds[] = {
        { "any", true },
        { "boolean", type == TYPE_BOOL },
        { "data", is_text || type == TYPE_JSON || type == TYPE_JSONB || type == TYPE_BYTEA },
        { "integer", type_is_integer(type) },
        { "text", is_text },
        { "time", type_is_time(type) },
        { "uuid", type == TYPE_UUID },
    };
    array_foreach(each, kinds, LENGTH(kinds))
        if (strncmp(kind, each->kind, strlen(each->kind)) == 0)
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
        if (column ? !is_of_kind(column->type, kind) : !strchr(kind, '?'))
            return false;
        matched += column != NULL;
    }
    return matched == table->columns.count;
}

const struct layout *layout_of(const struct table *table)
{
    array_foreach(layout, layouts, LENGTH(layouts))
        if (has_shape(table, layout->shape))
            return layout;
    return NULL;
}
