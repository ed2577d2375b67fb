#pragma once

#include "source/checks.h"

void poll_check(struct inspection *in);

/* What a claim costs, and the index that would make it cheap. */
void check_plan(struct inspection *in);

static inline bool action_deletes(struct setting action)
{
    return action.text && strcmp(action.text, "delete") == 0;
}
