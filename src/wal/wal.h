/*
 * The source that reads the write-ahead log. Rows pass through a bounded window, and leave it only when Kafka
 * has them; the slot is never told of a position beyond the first that is still there.
 */
#pragma once

#include "source/kind.h"

/* It changes nothing on the server before the first call of `own`. */
struct source *wal_open(const struct outbox_config *config, unsigned lane, const struct stop *stop,
                        struct error *err);

void wal_check(struct inspection *in);
void wal_check_leftovers(struct inspection *in);
