# The image's config: one outbox, from the environment. An unset variable leaves its key at the default.
# For more than this, mount another file over /etc/outboxd/outboxd.yaml.

postgres: ${OUTBOXD_POSTGRES:-}
max_connections: ${OUTBOXD_MAX_CONNECTIONS:-}

kafka:
  brokers: ${OUTBOXD_KAFKA}
  properties:
    compression.type: ${OUTBOXD_KAFKA_COMPRESSION_TYPE:-}
    security.protocol: ${OUTBOXD_KAFKA_SECURITY_PROTOCOL:-}
    sasl.mechanism: ${OUTBOXD_KAFKA_SASL_MECHANISM:-}
    sasl.username: ${OUTBOXD_KAFKA_SASL_USERNAME:-}
    sasl.password: ${OUTBOXD_KAFKA_SASL_PASSWORD:-${file:${OUTBOXD_KAFKA_SASL_PASSWORD_FILE:-/dev/null}}}
    ssl.ca.location: ${OUTBOXD_KAFKA_SSL_CA_LOCATION:-}
    ssl.certificate.location: ${OUTBOXD_KAFKA_SSL_CERTIFICATE_LOCATION:-}
    ssl.key.location: ${OUTBOXD_KAFKA_SSL_KEY_LOCATION:-}
  oauth:
    token_url: ${OUTBOXD_KAFKA_OAUTH_TOKEN_URL:-}
    client_id: ${OUTBOXD_KAFKA_OAUTH_CLIENT_ID:-}
    client_secret: ${OUTBOXD_KAFKA_OAUTH_CLIENT_SECRET:-${file:${OUTBOXD_KAFKA_OAUTH_CLIENT_SECRET_FILE:-/dev/null}}}
    scope: ${OUTBOXD_KAFKA_OAUTH_SCOPE:-}
    ca_file: ${OUTBOXD_KAFKA_OAUTH_CA_FILE:-}
    token_file: ${OUTBOXD_KAFKA_OAUTH_TOKEN_FILE:-}
    extensions: ${OUTBOXD_KAFKA_OAUTH_EXTENSIONS:-}
  aws_iam: ${OUTBOXD_KAFKA_AWS_IAM:-}
  aws_region: ${OUTBOXD_KAFKA_AWS_REGION:-}
  aws_instance_role: ${OUTBOXD_KAFKA_AWS_INSTANCE_ROLE:-}

registry:
  url: ${OUTBOXD_REGISTRY_URL:-}
  username: ${OUTBOXD_REGISTRY_USERNAME:-}
  password: ${OUTBOXD_REGISTRY_PASSWORD:-${file:${OUTBOXD_REGISTRY_PASSWORD_FILE:-/dev/null}}}
  token: ${OUTBOXD_REGISTRY_TOKEN:-${file:${OUTBOXD_REGISTRY_TOKEN_FILE:-/dev/null}}}
  ca_file: ${OUTBOXD_REGISTRY_CA_FILE:-}
  certificate_file: ${OUTBOXD_REGISTRY_CERTIFICATE_FILE:-}
  key_file: ${OUTBOXD_REGISTRY_KEY_FILE:-}

http:
  listen: ${OUTBOXD_HTTP_LISTEN:-:9464}
tracing:
  otlp_endpoint: ${OUTBOXD_TRACING_OTLP_ENDPOINT:-}
log:
  level: ${OUTBOXD_LOG_LEVEL:-}
  format: ${OUTBOXD_LOG_FORMAT:-}

outboxes:
  - table: ${OUTBOXD_TABLE:-}
    tables: ${OUTBOXD_TABLES:-}
    name: ${OUTBOXD_NAME:-}
    paused: ${OUTBOXD_PAUSED:-}
    source: ${OUTBOXD_SOURCE:-}
    id: ${OUTBOXD_ID:-}
    order_by: ${OUTBOXD_ORDER_BY:-}
    pending: ${OUTBOXD_PENDING:-}
    sent: ${OUTBOXD_SENT:-}
    dead: ${OUTBOXD_DEAD:-}
    insert_only: ${OUTBOXD_INSERT_ONLY:-}
    time_zone: ${OUTBOXD_TIME_ZONE:-}
    topic: ${OUTBOXD_TOPIC:-}
    topic_from: ${OUTBOXD_TOPIC_FROM:-}
    topic_prefix: ${OUTBOXD_TOPIC_PREFIX:-}
    key: ${OUTBOXD_KEY:-}
    payload: ${OUTBOXD_PAYLOAD:-}
    event_id: ${OUTBOXD_EVENT_ID:-}
    headers_from: ${OUTBOXD_HEADERS_FROM:-}
    timestamp: ${OUTBOXD_TIMESTAMP:-}
    partition: ${OUTBOXD_PARTITION:-}
    cloudevents:
      type: ${OUTBOXD_CLOUDEVENTS_TYPE:-}
      source: ${OUTBOXD_CLOUDEVENTS_SOURCE:-}
      content_type: ${OUTBOXD_CLOUDEVENTS_CONTENT_TYPE:-}
    encode: ${OUTBOXD_ENCODE:-}
    subject: ${OUTBOXD_SUBJECT:-}
    schema_version: ${OUTBOXD_SCHEMA_VERSION:-}
    message: ${OUTBOXD_MESSAGE:-}
    poll_interval: ${OUTBOXD_POLL_INTERVAL:-}
    listen: ${OUTBOXD_LISTEN:-}
    batch_size: ${OUTBOXD_BATCH_SIZE:-}
    batch_bytes: ${OUTBOXD_BATCH_BYTES:-}
    max_event_bytes: ${OUTBOXD_MAX_EVENT_BYTES:-}
    claim_timeout: ${OUTBOXD_CLAIM_TIMEOUT:-}
    ordering: ${OUTBOXD_ORDERING:-}
    lanes: ${OUTBOXD_LANES:-}
    pooled: ${OUTBOXD_POOLED:-}
    delivery: ${OUTBOXD_DELIVERY:-}
    marker_topic: ${OUTBOXD_MARKER_TOPIC:-}
    retry:
      attempts: ${OUTBOXD_RETRY_ATTEMPTS:-}
      initial: ${OUTBOXD_RETRY_INITIAL:-}
      max: ${OUTBOXD_RETRY_MAX:-}
    dead_letter:
      topic: ${OUTBOXD_DEAD_LETTER_TOPIC:-}
      max_per_minute: ${OUTBOXD_DEAD_LETTER_MAX_PER_MINUTE:-}
    cleanup:
      column: ${OUTBOXD_CLEANUP_COLUMN:-}
      after: ${OUTBOXD_CLEANUP_AFTER:-}
    wal:
      slot: ${OUTBOXD_WAL_SLOT:-}
      publication: ${OUTBOXD_WAL_PUBLICATION:-}
      backfill: ${OUTBOXD_WAL_BACKFILL:-}
      messages: ${OUTBOXD_WAL_MESSAGES:-}
    cursor:
      start: ${OUTBOXD_CURSOR_START:-}
      topic: ${OUTBOXD_CURSOR_TOPIC:-}
      sequence: ${OUTBOXD_CURSOR_SEQUENCE:-}
