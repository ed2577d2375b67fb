/* Kafka's records as an array of outboxd.message, in PostgreSQL's binary form. No I/O. */
#pragma once

#include "kafka/reader.h"
#include "postgres/values.h"

struct message {
    struct record record; /* its timestamp is 0 if it has none */
    int64_t offset;
};

/* It borrows from what was fetched. */
struct message message_of(struct arena *arena, const rd_kafka_message_t *fetched);

/* They differ from one database to the next. */
struct message_type {
    Oid element;
    Oid array;
};

/* With no `id_header`, the id is the header `id`, or else `ce_id`. */
struct param messages_param(struct arena *arena, struct message_type type, const char *id_header,
                            const struct message *messages, size_t count);
