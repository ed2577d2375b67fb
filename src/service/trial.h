/* Tries what a new config changes against the servers, on a thread of its own, while the old one works on. */
#pragma once

#include "config/config.h"

enum trial_depth {
    TRIAL_LOGINS, /* only secrets are new, and must not wait for an outbox that is broken anyway */
    TRIAL_ALL,
};

struct trial;

/* Both configs must outlive it. When it has finished, it adds to the eventfd `finished_fd`. */
struct trial *trial_start(const struct config *old, struct config *new, enum trial_depth depth,
                          int finished_fd);

bool trial_has_finished(const struct trial *trial);

/* Once it has finished. */
bool trial_has_passed(const struct trial *trial, struct error *err);

void trial_cancel(struct trial *trial);

/* Cancels it, and waits for that. */
void trial_free(struct trial *trial);
