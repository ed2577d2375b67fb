/*
 * What the catalog says of an outbox's replication slot, and how it comes to be.
 *
 * A new slot comes with a marker: a physical slot that reserves nothing, made before it and dropped once the
 * backfill is in Kafka. So whichever relay finds the marker knows that the backfill is still owed.
 */
#pragma once

#include "postgres/table.h"
#include "wal/pgoutput.h"

struct slot {
    bool exists;
    bool marked;
    int reader;      /* the process that has it, or 0 */
    lsn_t confirmed; /* 0 until its creation is complete */
    bool is_two_phase;
    bool has_copy;   /* its replacement was cut short */
    bool fails_over; /* it or that copy */
};

const char *slot_copy_name(struct arena *arena, const struct outbox_config *config);

/* Fails if the slot exists and is of no use, or if the server has turned read-only. */
bool slot_inspect(struct pg *pg, const struct outbox_config *config, struct slot *slot, struct error *err);

/* Whether the backfill is over and the log confirmed up to there. If it has a reader, it waits a moment. */
bool slot_has_passed(struct pg *pg, const struct outbox_config *config, lsn_t lsn, bool *has_passed,
                     struct error *err);

/* Has an idle slot's position outlast a clean restart of the server, if that can be done quickly. */
void slot_save(struct pg *pg, const struct outbox_config *config);

/* Fails if the table has an idle slot with a default name that the config lacks, as after a rename. */
bool slot_check_none_abandoned(struct pg *pg, const struct outbox_config *config, const struct table *table,
                               struct error *err);

/* Makes the publication and the marker for a slot that is missing, if it may be created. */
bool slot_prepare(struct pg *pg, const struct outbox_config *config, const struct table *table,
                  const struct slot *slot, struct error *err);

bool slot_unmark(struct pg *pg, const struct outbox_config *config, struct error *err);

/* Fails if the server would count this client's reports as those of a synchronous standby. */
bool standbys_check_not_among(struct pg *pg, struct error *err);

/* Fails, as an outage, if the server holds the slot's stream back for a standby that is away. */
bool standbys_check_none_awaited(struct pg *pg, const char *slot, struct error *err);
