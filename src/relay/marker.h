/*
 * An exactly-once marker lists the rows that Kafka has and that may not be settled yet. No I/O.
 *
 * Format 1: the byte 1, and then for each row its identity (16 bytes), its row_ref (14), and 'S' or 'D' for
 * sent or dead-lettered.
 */
#pragma once

#include "base/error.h"
#include "relay/receipts.h"

/* Of the receipts and of the events that this claim has confirmed, in the batch's memory. */
struct slice marker_write(const struct receipts *receipts, struct batch *batch);

/* Adds a receipt for each of its rows. */
bool marker_read(struct slice marker, struct receipts *receipts, struct error *err);
