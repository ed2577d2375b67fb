/* Makes records out of plain columns, with no round trip. No I/O. */
#pragma once

#include "wal/offer.h"

/* False if any value is one that only PostgreSQL can compute. The events are then as they were. */
bool plain_records(const struct offer *offer);
