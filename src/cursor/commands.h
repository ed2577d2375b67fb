/* What the commands ask of a cursor. None of these owns it, or stores anything. */
#pragma once

#include "source/kind.h"

void cursor_check(struct inspection *in);
bool cursor_peek(struct peek *peek, struct error *err);
bool cursor_status(const struct outbox_config *outbox, struct source_report *report, struct error *err);
bool cursor_describe(struct slice stored, json_t *description, struct error *err);
bool cursor_prepare_lookup(struct lookup *lookup, struct error *err);
