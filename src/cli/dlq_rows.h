/* What the replay of an outbox's letter asks of its database and its schema registry. */
#pragma once

#include "deadletter/joiner.h"
#include "source/mapping.h"

struct row_computer;

/* It connects when it first has work. `topic`, unless NULL, stands for the config's. */
struct row_computer *row_computer_new(const struct outbox_config *outbox, const char *topic);
void row_computer_free(struct row_computer *computer);
DEFINE_SCOPED_STRUCT(row_computer)

/* Makes a whole-row letter's record anew. After FAULT_ROW, other rows may still succeed. */
bool row_computer_restore(struct row_computer *computer, struct dead_letter *letter, struct error *err);

/* With `encode`, gives the letter's record the payload that goes on the wire. */
bool row_computer_encode(struct row_computer *computer, struct dead_letter *letter, struct error *err);

/*
 * Whether the record is a saga's command that an operator has refused. If it is one that is still awaited,
 * the saga notes the replay. Any other record needs no connection.
 */
bool row_computer_is_withdrawn(struct row_computer *computer, const struct record *record, bool *is_withdrawn,
                               struct error *err);

/* By --outbox. `outbox` is NULL for an inbox's letter. */
bool letter_is_of_wanted_tenant(const struct outbox_config *outbox, const struct dead_letter *letter);
