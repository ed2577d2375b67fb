#pragma once

#include "cli/output.h"

/* Prints for people the document that `status --json` prints for scripts, so that the two cannot differ. */
void status_show(const json_t *report);
