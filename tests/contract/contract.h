/* What the relay relies on in any source. It runs on each real one, and on the simulation's. */
#pragma once

#include "source/source.h"

enum {
    CONTRACT_BATCH_SIZE = 5,
};

/* An empty table whose ids count from 1, and an application that writes it. */
struct subject {
    const struct outbox_config *config;
    /* The topic is "orders" or "payments". A bad row's payload cannot be computed. */
    void (*insert)(const char *topic, int key, bool is_bad);
    /* These three are NULL for a source that takes no locks. */
    void (*hold_lock)(unsigned id, bool is_held);
    void (*update)(unsigned id);
    void (*rewrite)(void);
};

/* Exits with a message at the first breach. */
void contract_check(const struct subject *given);
