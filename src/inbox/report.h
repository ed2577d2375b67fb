/* What an inbox tells the log and its status board. */
#pragma once

#include "inbox/state.h"

void report_post(struct inbox *inbox, bool at_once);

/* After a turn in which both servers answered. */
void report_working(struct inbox *inbox);

void report_trouble(struct inbox *inbox, const struct error *err);
void report_missing_topic(struct inbox *inbox, const struct error *err);

/* The partition's first record has failed alone. `is_stranded`: its dead letter was due, and not written. */
void report_hold(struct inbox *inbox, const struct intake *intake, bool is_stranded, const char *hint);
