/* Tells the log, the status board and the tracer what the relay does. It decides nothing. */
#pragma once

#include "observe/status.h"
#include "relay/receipts.h"

struct relay;

struct account {
    struct status status;
    usec_t trouble_logged_at;
    usec_t next_post;
    struct track *tracks; /* of the claim in hand */
};

void account_open(struct relay *relay);
void account_close(struct relay *relay);

/* The heartbeat. Unless `at_once`, most calls do nothing. */
void account_post(struct relay *relay, bool at_once);

void account_state(struct relay *relay, enum state state);
void account_trouble(struct relay *relay, const struct error *err);

/* Before a claim's events are sent, and after they have been settled and judged. */
void account_claim(struct relay *relay, struct batch *batch);
void account_round(struct relay *relay, struct batch *batch, usec_t started);

void account_late(struct relay *relay, struct late_tally tally);
