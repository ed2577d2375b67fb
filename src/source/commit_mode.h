/* With synchronous_commit off, the application's row can be seen before it is on disk. */
#pragma once

#include "postgres/connection.h"

struct commit_mode {
    bool is_asynchronous; /* stays, as the application's sessions may keep a setting that is taken back */
    usec_t next_look;
};

/* Most calls do nothing. */
bool commit_mode_look(struct commit_mode *mode, struct pg *pg, struct error *err);
