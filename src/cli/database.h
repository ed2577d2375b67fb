#pragma once

#include "postgres/connection.h"

/* A command's own connection to an outbox's database. `purpose` shows in pg_stat_activity. */
static inline struct pg *connect_to_outbox(const struct outbox_config *outbox, const char *purpose,
                                           struct error *err)
{
    struct pg_options options = pg_options_for(outbox, NULL);
    options.purpose = purpose;
    return pg_connect(&options, err);
}
