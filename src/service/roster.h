/* The running workers, and the configs that they read. For the main thread; only roster_clear() waits. */
#pragma once

#include "observe/overview.h"
#include "service/jobs.h"

struct roster {
    struct config *config; /* the latest */
    struct jobs wanted;
    struct worker **workers;
    size_t worker_count;
    struct config **older; /* kept for the workers that a reload left running */
    size_t older_count;
    struct handovers *handovers;
    int finished_fd; /* see worker_start() */
};

/* Takes the config over, and asks the workers that it has no use for to stop. */
void roster_adopt(struct roster *roster, struct config *config, usec_t drain_by);

/*
 * Starts the workers that are missing, but only once all that were asked to stop have finished: under another
 * name or with other lanes, an old one may hold a different lock on the same rows. False until then.
 */
bool roster_fill(struct roster *roster);

void roster_stop(struct roster *roster, enum duty duty);
bool roster_has_finished(const struct roster *roster, enum duty duty);

/* Adds the outboxes and inboxes of the latest config. Their names last until the roster next changes. */
void roster_survey(const struct roster *roster, struct overview *overview);

void roster_clear(struct roster *roster);
