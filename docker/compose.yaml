# PostgreSQL, Kafka and the relay, to try it out. docs/deployment.md sends a first event through them.
name: outboxd

services:
  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_DB: shop
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: shop
    volumes:
      - ../sql/outbox.sql:/docker-entrypoint-initdb.d/outbox.sql:ro
    healthcheck:
      # Over TCP, since the server that runs the first SQL listens on its socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=shop]
      interval: 2s
      retries: 30

  kafka:
    image: docker.io/apache/kafka:4.1.2
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      # Healthy means that the example's topic exists.
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --create --if-not-exists --topic orders
      interval: 10s
      timeout: 30s
      retries: 12

  outboxd:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    environment:
      OUTBOXD_POSTGRES: postgresql://shop:shop@postgres/shop
      OUTBOXD_KAFKA: kafka:9092
      OUTBOXD_TABLE: outbox
      OUTBOXD_PENDING: sent_at IS NULL
      OUTBOXD_SENT: sent_at = now()
      OUTBOXD_TOPIC_FROM: topic
      OUTBOXD_KEY: key
      OUTBOXD_HEADERS_FROM: headers
    ports:
      - 127.0.0.1:9464:9464
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Longer than claim_timeout, so that the batch in flight can finish.
    stop_grace_period: 15s
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}
