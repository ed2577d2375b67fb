/* Replays or discards letters, a batch at a time. A letter counts as replayed only once Kafka has confirmed
 * it. */
#pragma once

#include "deadletter/joiner.h"
#include "deadletter/verdicts.h"

struct resolver_options {
    const struct mailbox *mailbox;
    enum letter_state verdict;
    /* Called once for each letter. `failure` is NULL if it is resolved, and otherwise says why it is as it
     * was. */
    void (*on_outcome)(void *context, const struct dead_letter *letter, const char *failure);
    void *context;
    bool only_records; /* the caller has replayed each letter itself */
};

struct resolver;

/* It connects when it first has work. */
struct resolver *resolver_new(struct resolver_options options);
void resolver_free(struct resolver *resolver);
DEFINE_SCOPED_STRUCT(resolver)

/* Takes the letter, whose record is what a replay sends. An error means that no more can be resolved. */
bool resolver_add(struct resolver *resolver, struct dead_letter *letter, struct error *err);
bool resolver_flush(struct resolver *resolver, struct error *err);
