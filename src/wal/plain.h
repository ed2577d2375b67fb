/* Makes records out of plain columns, with no round trip. No I/O. */
#pragma once

#include "wal/offer.h"

/* False if any value is one that only PostgreSQL can compute. The events are then as they were. */
bool plain_records(const struct pg *pg, const struct offer *offer);

/* The field that is the payload as it is, and that no other value reads. Otherwise the count of fields. */
size_t plain_payload_field(const struct shape *shape);

/* Gives a record that was computed without its payload the offered one. */
void plain_add_payload(const struct offer *offer, struct event *event);
