/* What a database says of its sagas and holds: the rows of outboxd.figures(). They never change once made. */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"

struct schema_sample {
    const char *family;
    const char *type;
    const char *help;
    const char *suffix;
    const char *saga; /* each label is NULL where it does not apply */
    const char *outcome;
    const char *le;
    double value;
};

struct schema_figures {
    struct arena *arena; /* owns everything here */
    atomic_uint holders;
    const char *server;
    const char *database;
    const char *error;             /* why the timers do not run, or NULL */
    struct schema_sample *samples; /* a family's are together */
    size_t count;
};

struct schema_figures *schema_figures_new(void);

/* Any thread may hold them. Both accept NULL. */
struct schema_figures *schema_figures_share(struct schema_figures *figures);
void schema_figures_free(struct schema_figures *figures);
