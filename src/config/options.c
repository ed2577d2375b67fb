/* Every key of the config. */
#include "config/budget.h"
#include "config/option.h"
#include "config/sources.h"

static const char *const log_levels[] = {
    [LEVEL_ERROR] = "error", [LEVEL_WARN] = "warn", [LEVEL_INFO] = "info", [LEVEL_DEBUG] = "debug", NULL,
};
static const char *const log_formats[] = { [FORMAT_TEXT] = "text", [FORMAT_JSON] = "json", NULL };
static const char *const orderings[] = { [ORDERING_KEY] = "key", [ORDERING_NONE] = "none", NULL };
static const char *const poolings[] = {
    [POOLING_DETECT] = "detect", [POOLING_ON] = "true", [POOLING_OFF] = "false", NULL
};
static const char *const codings[] = { [CODING_NONE] = "none", [CODING_REGISTRY] = "registry", NULL };
static const char *const truths[] = { "false", "true", NULL };
static const char *const deliveries[] = {
    [DELIVERY_AT_LEAST_ONCE] = "at_least_once",
    [DELIVERY_EXACTLY_ONCE] = "exactly_once",
    NULL,
};

#define TOP(member) .offset = offsetof(struct config, member)
#define OUTBOX(member) .offset = offsetof(struct outbox_config, member)
#define KAFKA(member) .offset = offsetof(struct kafka_config, member)
#define INBOX(member) .offset = offsetof(struct inbox_config, member)

static const struct config_option top_level[] = {
    { "postgres", parse_postgres, TOP(postgres), .implied = "libpq's environment",
      .help = "A libpq connection string, or a map of its keywords." },
    { "kafka", parse_kafka, TOP(kafka), .implied = "required, unless each outbox and inbox has its own",
      .help = "The cluster, and how to log in to it: see the Kafka keys." },
    { "registry.url", parse_http_url, TOP(registry.url), .implied = "required with `encode` or `decode`",
      .help = "A schema registry with Confluent's API." },
    { "registry.username", parse_text, TOP(registry.username),
      .help = "For basic authentication, or an API key." },
    { "registry.password", parse_text, TOP(registry.password), .help = "Its password, or the key's secret." },
    { "registry.token", parse_text, TOP(registry.token), .help = "A bearer token, in place of those two." },
    { "registry.ca_file", parse_text, TOP(registry.tls.ca_file), .implied = "the system's",
      .help = "The authorities that may have signed the registry's certificate." },
    { "registry.certificate_file", parse_text, TOP(registry.tls.certificate_file),
      .help = "A client certificate." },
    { "registry.key_file", parse_text, TOP(registry.tls.key_file), .implied = "in that file",
      .help = "Its key." },
    { "max_connections", parse_count, TOP(max_connections), .min = "2", .max = "10000",
      .implied = "20, or up to 50 if the config needs them",
      .help = "The most connections to each PostgreSQL server." },
    { "http.listen", parse_listen_address, TOP(http_listen), .implied = "off",
      .help = "`HOST:PORT` for `/metrics`, `/healthz`, `/readyz`, `/status` and the page at `/`." },
    { "tracing.otlp_endpoint", parse_http_url, TOP(otlp_endpoint), .implied = "off",
      .help = "A collector's URL for OTLP over HTTP; spans go to its `/v1/traces`." },
    { "log.level", parse_choice, TOP(log.level), .fallback = "info", .choices = log_levels,
      .help = "How much is logged." },
    { "log.format", parse_choice, TOP(log.format), .fallback = "text", .choices = log_formats,
      .help = "The form of a log line." },
    /* After `postgres`, which the outboxes inherit. */
    { "outboxes", parse_outboxes, .implied = "required without `inboxes`",
      .help = "A list of the tables to relay." },
    { "inboxes", parse_inboxes,
      .help = "A list of consumers, each of which gives records to an SQL function or an HTTP endpoint." },
};

static const struct config_option kafka[] = {
    { "kafka.brokers", parse_brokers, KAFKA(brokers), .required = true, .help = "A list of `HOST:PORT`." },
    { "kafka.properties", parse_kafka_properties, KAFKA(properties),
      .help = "A map that is passed to librdkafka: TLS, SASL, compression." },
    { "kafka.oauth.token_url", parse_http_url, KAFKA(oauth.token_url),
      .help = "An OAuth token endpoint, which is asked with client credentials." },
    { "kafka.oauth.client_id", parse_text, KAFKA(oauth.client_id), .help = "Required with `token_url`." },
    { "kafka.oauth.client_secret", parse_text, KAFKA(oauth.client_secret),
      .help = "Required with `token_url`." },
    { "kafka.oauth.scope", parse_text, KAFKA(oauth.scope), .help = "The scope to ask for." },
    { "kafka.oauth.ca_file", parse_text, KAFKA(oauth.ca_file), .implied = "the system's",
      .help = "The authorities that may have signed the endpoint's certificate." },
    { "kafka.oauth.token_file", parse_text, KAFKA(oauth.token_file),
      .help = "In place of `token_url`: a file in which something else keeps a fresh token." },
    { "kafka.oauth.extensions", parse_text, KAFKA(oauth.extensions),
      .help = "SASL extensions, such as `logicalCluster=lkc-1,identityPoolId=pool-2`." },
    { "kafka.aws_iam", parse_choice, KAFKA(aws.iam), .fallback = "false", .choices = truths,
      .help = "Log in to Amazon MSK by IAM." },
    { "kafka.aws_region", parse_text, KAFKA(aws.region), .implied = "the broker's, or `AWS_REGION`",
      .help = "The region to sign for." },
    { "kafka.aws_instance_role", parse_choice, KAFKA(aws.instance_role), .fallback = "false",
      .choices = truths, .help = "Failing any other credentials, ask the EC2 instance's metadata service." },
};

static const struct config_option outbox[] = {
    { "table", parse_setting, OUTBOX(table), .implied = "required without `tables`",
      .help = "`name` or `schema.name`, spelt as the catalog has it or as SQL would." },
    { "tables", parse_names, OUTBOX(tables),
      .help = "A pattern such as `tenant_*.outbox`, or a list. Its tables are found at run time." },
    { "name", parse_text, OUTBOX(name), .implied = "the table's",
      .help = "Names the outbox in logs and commands. Unique." },
    { "postgres", parse_postgres, OUTBOX(postgres), .implied = "the top-level one",
      .help = "This outbox's own database. It replaces the top-level one whole." },
    { "kafka", parse_kafka, OUTBOX(kafka), .implied = "the top-level one",
      .help = "This outbox's own cluster. It replaces the top-level one whole." },
    { "paused", parse_choice, OUTBOX(paused), .fallback = "false", .choices = truths,
      .help = "Send nothing and clean up nothing. The backlog is still measured." },
    { "source", parse_choice, OUTBOX(source), .fallback = "poll", .choices = source_names,
      .help = "`wal` reads inserts from the write-ahead log, and `cursor` follows the ids. Neither writes "
              "to the table." },
    { "id", parse_names, OUTBOX(id), .implied = "the primary key",
      .help = "Columns that name a row to people and consumers." },
    { "order_by", parse_names, OUTBOX(order_by), .implied = "`id`, if that is one integer column",
      .help = "Columns that give the order of sending." },
    { "pending", parse_condition, OUTBOX(pending), .implied = "required with `poll`",
      .help = "The SQL condition for rows to send, such as `sent_at IS NULL`; `true` is every row." },
    { "sent", parse_settlement, OUTBOX(sent), .implied = "required with `poll`",
      .help = "What happens to a delivered row: `delete`, or an SQL SET list such as `sent_at = now()`." },
    { "dead", parse_settlement, OUTBOX(dead), .implied = "as `sent`", .takes_error = true,
      .help = "The same for a dead-lettered row; `$error` stands for the reason." },
    { "insert_only", parse_choice, OUTBOX(insert_only), .fallback = "false", .choices = truths,
      .help = "Promises that rows turn pending only by being inserted, with an id drawn in that transaction. "
              "Claims may then skip old dead and held rows." },
    { "time_zone", parse_setting, OUTBOX(time_zone), .implied = "`UTC`, if the database's is",
      .help = "The zone of the times that have none, such as `UTC` or `Europe/Helsinki`." },

    { "topic", parse_setting, OUTBOX(topic),
      .help = "A fixed topic. Exactly one of this and `topic_from` is required." },
    { "topic_from", parse_value, OUTBOX(topic_from), .help = "The value that names each row's topic." },
    { "topic_prefix", parse_text, OUTBOX(topic_prefix), .fallback = "", .help = "Put before either." },
    { "key", parse_value, OUTBOX(key), .implied = "none", .help = "The value for the record's key." },
    { "payload", parse_value, OUTBOX(payload), .fallback = "payload",
      .help = "The value for the record's body." },
    { "event_id", parse_value, OUTBOX(event_id), .implied = "the `id` columns",
      .help = "The value for the `id` header." },
    { "headers", parse_headers, OUTBOX(headers), .help = "A map of header name to value." },
    { "headers_from", parse_value, OUTBOX(headers_from),
      .help = "A value holding a JSON object of headers. `headers` and `id` win over it." },
    { "timestamp", parse_value, OUTBOX(timestamp), .implied = "the time of sending",
      .help = "The value for the record's timestamp." },
    { "partition", parse_value, OUTBOX(partition), .implied = "by key",
      .help = "The value for the record's partition." },

    { "cloudevents.type", parse_value, OUTBOX(cloudevents.type), .implied = "off",
      .help = "The value for `ce_type`. It turns on CloudEvents' binary mode, which needs an event id." },
    { "cloudevents.source", parse_value, OUTBOX(cloudevents.source),
      .help = "The value for `ce_source`; required with `cloudevents.type`." },
    { "cloudevents.content_type", parse_value, OUTBOX(cloudevents.content_type),
      .help = "The value for `content-type`." },
    { "encode", parse_choice, OUTBOX(encode), .fallback = "none", .choices = codings,
      .help = "`registry` sends each payload in the form of its registered schema." },
    { "subject", parse_value, OUTBOX(subject), .implied = "the topic + `-value`",
      .help = "The value that names the schema's subject." },
    { "schema_version", parse_value, OUTBOX(schema_version), .implied = "`latest`",
      .help = "The value for the subject's version." },
    { "message", parse_value, OUTBOX(message), .implied = "the one that the subject ends in, or the first",
      .help = "The value that names a Protobuf payload's message." },
    { "poll_interval", parse_duration, OUTBOX(poll_interval), .fallback = "20ms", .min = "1ms", .max = "1h",
      .help = "How often to look for rows; a full batch is followed at once." },
    { "listen", parse_text, OUTBOX(listen), .implied = "off",
      .help = "A NOTIFY channel that wakes the poll early. It needs a trigger such as `sql/notify.sql`, and "
              "a direct connection." },
    { "batch_size", parse_count, OUTBOX(batch_size), .min = "1", .max = "100000",
      .implied = "1000, and up to 6500 under a backlog", .help = "The most rows in a batch." },
    { "batch_bytes", parse_size, OUTBOX(batch_bytes), .fallback = "8MiB", .min = "1B", .max = "512MiB",
      .help = "The most bytes in a batch; one larger row goes alone." },
    { "max_event_bytes", parse_size, OUTBOX(max_event_bytes), .fallback = "64MiB", .min = "1B",
      .max = "512MiB", .help = "A larger row is never fetched: it stays, holds its key, and is reported." },
    { "claim_timeout", parse_duration, OUTBOX(claim_timeout), .fallback = "10s", .min = "1s", .max = "10m",
      .help = "The longest that rows stay locked." },
    { "ordering", parse_choice, OUTBOX(ordering), .fallback = "key", .choices = orderings,
      .help = "`none` gives up order per key, so that any number of relays share the rows." },
    { "lanes", parse_count, OUTBOX(lanes), .fallback = "1", .min = "1", .max = "64",
      .help = "Keys are hashed into lanes that run side by side, spread over the running relays." },
    { "pooled", parse_choice, OUTBOX(pooled), .fallback = "detect", .choices = poolings,
      .help = "Whether a transaction pooler is in the way." },
    { "delivery", parse_choice, OUTBOX(delivery), .fallback = "at_least_once", .choices = deliveries,
      .help = "`exactly_once` uses Kafka transactions. It needs a direct connection, `ordering: key`, one "
              "lane, and a "
              "`batch_size` of at most 10000." },
    { "marker_topic", parse_text, OUTBOX(marker_topic), .implied = "`outboxd.markers.` + name",
      .help = "The compacted topic in which `exactly_once` records the rows of each transaction." },

    { "retry.attempts", parse_count, OUTBOX(retry.attempts), .fallback = "5", .min = "1", .max = "1000000000",
      .help = "How often a bad row is tried before it is dead-lettered." },
    { "retry.initial", parse_duration, OUTBOX(retry.initial), .fallback = "100ms", .min = "1ms", .max = "1d",
      .help = "The first wait after a failure. It doubles, with jitter." },
    { "retry.max", parse_duration, OUTBOX(retry.max), .fallback = "30s", .min = "1ms", .max = "1d",
      .help = "The longest wait; at least `retry.initial`." },
    { "dead_letter.topic", parse_text, OUTBOX(dead_letter.topic), .implied = "`outboxd.dlq.` + name",
      .help = "Where bad rows go. In the default, a character that no topic may have becomes `_`." },
    { "dead_letter.max_per_minute", parse_count, OUTBOX(dead_letter.max_per_minute), .fallback = "100",
      .min = "0", .max = "1000000000",
      .help = "Beyond it bad rows stay and hold their keys. `0` never dead-letters." },
    { "cleanup.column", parse_setting, OUTBOX(cleanup.column), .implied = "off",
      .help = "The column that holds a row's time of sending, and is NULL until then." },
    { "cleanup.after", parse_duration, OUTBOX(cleanup.after), .min = "1s", .max = "36500d",
      .help = "Rows sent longer ago than this, and not pending, are deleted in small batches." },
    { "wal.slot", parse_text, OUTBOX(wal.slot), .implied = "`outboxd_` + name",
      .help = "The replication slot. An existing one is adopted." },
    { "wal.publication", parse_text, OUTBOX(wal.publication), .implied = "`outboxd_` + name",
      .help = "The publication. An existing one is adopted." },
    { "wal.backfill", parse_condition, OUTBOX(wal.backfill),
      .help = "The SQL condition for existing rows to send when the slot is created; `false` sends none." },
    { "wal.messages", parse_text, OUTBOX(wal.messages), .implied = "off",
      .help = "The prefix of `pg_logical_emit_message` events to send; their JSON stands for a row." },
    { "cursor.start", parse_setting, OUTBOX(cursor.start),
      .help = "`beginning`, `end`, or the first id to send. Needed if the table has rows and no position is "
              "stored." },
    { "cursor.topic", parse_text, OUTBOX(cursor.topic), .implied = "`outboxd.cursors.` + name",
      .help = "The compacted topic that keeps the position." },
    { "cursor.sequence", parse_setting, OUTBOX(cursor.sequence), .implied = "the id's own",
      .help = "The sequence that the application draws ids from." },
};

static const struct config_option inbox[] = {
    { "name", parse_text, INBOX(name), .required = true,
      .help = "Names the inbox in logs and commands, and its claims in the database: under a new name it has "
              "seen nothing." },
    { "topics", parse_names, INBOX(topics), .required = true, .help = "The topics to read." },
    { "handler", parse_setting, INBOX(handler), .implied = "required without `url`",
      .help = "The SQL function, such as `billing.on_order`. It takes one `outboxd.message`." },
    { "url", parse_http_url, INBOX(url), .help = "In place of `handler`: each record is posted there." },
    { "saga", parse_choice, INBOX(saga), .fallback = "false", .choices = truths,
      .help = "With `url`: the records are a saga's commands, and the daemon answers them." },
    { "concurrency", parse_count, INBOX(concurrency), .fallback = "16", .min = "1", .max = "256",
      .help = "With `url`: the most calls at once." },
    { "timeout", parse_duration, INBOX(timeout), .fallback = "30s", .min = "10ms", .max = "1h",
      .help = "With `url`: the longest that a call may take." },
    { "headers", parse_http_headers, INBOX(headers),
      .help = "With `url`: a map of more request headers, such as `Authorization`." },
    { "tls.ca_file", parse_text, INBOX(tls.ca_file), .implied = "the system's",
      .help = "The authorities that may have signed the endpoint's certificate." },
    { "tls.certificate_file", parse_text, INBOX(tls.certificate_file), .help = "A client certificate." },
    { "tls.key_file", parse_text, INBOX(tls.key_file), .implied = "in that file", .help = "Its key." },
    { "postgres", parse_postgres, INBOX(postgres), .implied = "the top-level one",
      .help = "This inbox's own database. It replaces the top-level one whole." },
    { "kafka", parse_kafka, INBOX(kafka), .implied = "the top-level one",
      .help = "This inbox's own cluster. It replaces the top-level one whole." },
    { "paused", parse_choice, INBOX(paused), .fallback = "false", .choices = truths,
      .help = "Stay out of the group, and handle nothing. The lag is still measured." },
    { "group", parse_text, INBOX(group), .implied = "`outboxd.` + name",
      .help = "The consumer group. Inboxes of two databases share one only if both name it." },
    { "id_header", parse_text, INBOX(id_header), .implied = "`id`, or else `ce_id`",
      .help = "The header by which a repeat is known. Without it, a record is known by its offset." },
    { "decode", parse_choice, INBOX(decode), .fallback = "none", .choices = codings,
      .help =
          "`registry` gives the handler JSON for Avro and JSON Schema, and the bare bytes for Protobuf." },
    { "window", parse_duration, INBOX(window), .fallback = "48h", .min = "1s", .max = "36500d",
      .help = "How long a record's repeats are passed over." },
    { "batch_size", parse_count, INBOX(batch_size), .fallback = "1000", .min = "1", .max = "100000",
      .help = "The most records in a transaction. A slow handler gets fewer." },
    { "batch_bytes", parse_size, INBOX(batch_bytes), .fallback = "8MiB", .min = "1B", .max = "256MiB",
      .help = "A transaction takes no more records once it has this many bytes." },
    { "claim_timeout", parse_duration, INBOX(claim_timeout), .fallback = "10s", .min = "1s", .max = "2m",
      .help = "The longest that a transaction lasts. The handler has half of it." },
    { "pooled", parse_choice, INBOX(pooled), .fallback = "detect", .choices = poolings,
      .help = "Whether a transaction pooler is in the way." },
    { "retry.attempts", parse_count, INBOX(retry.attempts), .fallback = "5", .min = "1", .max = "1000000000",
      .help = "How often a record fails alone before it is dead-lettered." },
    { "retry.initial", parse_duration, INBOX(retry.initial), .fallback = "100ms", .min = "1ms", .max = "1d",
      .help = "The first wait after a failure. It doubles, with jitter." },
    { "retry.max", parse_duration, INBOX(retry.max), .fallback = "30s", .min = "1ms", .max = "1d",
      .help = "The longest wait; at least `retry.initial`." },
    { "dead_letter.topic", parse_text, INBOX(dead_letter.topic), .implied = "`outboxd.dlq.` + name",
      .help = "Where bad records go." },
    { "dead_letter.max_per_minute", parse_count, INBOX(dead_letter.max_per_minute), .fallback = "100",
      .min = "0", .max = "1000000000",
      .help = "Beyond it bad records stay and hold their partitions. `0` never dead-letters." },
};

static bool finish_top_level(const struct binding *binding, void *target)
{
    struct config *config = target;
    if (!inherit_kafka(binding, config) ||
        (config->inbox_count == 0 && !binding_require(binding, "outboxes")))
        return false;
    if (!finish_registry(binding, config))
        return false;
    struct budgets budgets;
    struct error excess;
    if (budgets_plan(binding->arena, config, &budgets, &excess))
        return true;
    binding_refuse(binding, "max_connections", "%s", excess.message);
    return error_hint(binding->err, "%s", excess.hint);
}

const struct option_table top_level_options = { "at the top level", top_level, LENGTH(top_level),
                                                finish_top_level };
const struct option_table kafka_options = { "at the top level", kafka, LENGTH(kafka), finish_kafka };
const struct option_table outbox_options = { "in an item of outboxes", outbox, LENGTH(outbox),
                                             finish_outbox };
const struct option_table inbox_options = { "in an item of inboxes", inbox, LENGTH(inbox), finish_inbox };

const struct option_table *const option_tables[] = { &top_level_options, &kafka_options, &outbox_options,
                                                     &inbox_options, NULL };
