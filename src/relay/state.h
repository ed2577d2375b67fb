/* What the files of the relay share. It all belongs to the relay's thread. */
#pragma once

#include "deadletter/quota.h"
#include "kafka/publisher.h"
#include "relay/account.h"
#include "relay/holds.h"
#include "relay/receipts.h"
#include "relay/relay.h"

struct relay {
    struct relay_job job;
    const struct outbox_config *config;
    struct source *source;       /* NULL while there is no connection */
    struct publisher *publisher; /* NULL until there has been one */
    struct holds *holds;
    struct receipts receipts;
    struct quota quota;
    struct account account;

    unsigned seed;
    unsigned failures;       /* in a row */
    usec_t kafka_down_since; /* 0 while it answers */
    bool may_own;
    usec_t next_sweep;
};

/* The times by which the steps of one claim must be over, so that it ends within claim_timeout. */
struct deadlines {
    usec_t publish;
    usec_t commit; /* of Kafka's transaction */
};
