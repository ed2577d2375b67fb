#pragma once

#include "inbox/state.h"

/* True once Kafka has confirmed the message's dead letter. */
bool burial_write(struct inbox *inbox, const struct message *message, const struct partition_state *standing,
                  const char *cause, struct error *err);

/* Gives up the producer once letters have ceased. */
void burial_tidy(struct inbox *inbox);
