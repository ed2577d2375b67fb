/* An inbox's work in its database, on a connection of its own. It belongs to one thread. */
#pragma once

#include "inbox/messages.h"
#include "postgres/connection.h"

struct handler {
    const struct inbox_config *inbox;
    struct pg *pg;
    struct message_type type;
    char owner[18];    /* see outboxd.inbox_owner() */
    bool is_replaying; /* the operator vouches for a message that may be a repeat: see recall.h */
};

/* It has been verified. */
struct handler *handler_open(const struct inbox_config *inbox, const struct stop *stop, struct error *err);
void handler_free(struct handler *handler);
DEFINE_SCOPED_STRUCT(handler)

/* Whether the schema and the function are there, and may be used. Never FAULT_ROW. */
bool handler_verify(struct handler *handler, struct error *err);

/*
 * Claims the messages and calls the function for each fresh one, in one transaction. The rest were repeats.
 * The `places`, if any, are stored with them. Only FAULT_ROW is the fault of one of the messages.
 */
bool handler_call(struct handler *handler, const struct message *messages, size_t count, const char *places,
                  size_t *handled, struct error *err);

/* With `decode`, gives the message the payload that its handler gets. Call it outside a transaction. */
bool handler_decode(const struct handler *handler, struct arena *arena, struct message *message,
                    struct error *err);

struct call_ending {
    const struct message *message;
    int status;
    struct slice body;
};

/* With neither, there is nothing to post. */
struct call_verdict {
    const char *key;   /* for Idempotency-Key */
    const char *fault; /* the message's own */
};

/* For `url`, in one transaction: stores the calls that have ended, and gives a verdict on each message that
 * is next. */
bool handler_record_calls(struct handler *handler, struct arena *arena, const struct call_ending *endings,
                          size_t ending_count, const struct message *next, size_t next_count,
                          struct call_verdict *verdicts, struct error *err);

/* Shows the claims records of one partition that were read before, in their order. */
bool handler_recall(struct handler *handler, const struct message *messages, size_t count, struct error *err);

/* Tells the claims on these messages' ids that Kafka no longer has the records that they were for. */
bool handler_end_recall(struct handler *handler, const struct message *messages, size_t count,
                        struct error *err);
