/* Loads configs from text, with variables and files that are made up. */
#pragma once

#include <string.h>

#include "base/text.h"
#include "config/config.h"
#include "unit.h"

#define KAFKA "kafka: {brokers: 'a:1'}\n"
#define OUTBOXES "outboxes: [{table: t, pending: p, sent: s, topic: o}]\n"

/* A config whose one outbox starts on line 3. More of its keys follow from line 6, or 7 with a topic. */
#define WITHOUT_TOPIC KAFKA "outboxes:\n- table: t\n  pending: p\n  sent: s\n"
#define OUTBOX WITHOUT_TOPIC "  topic: o\n"

/* The variable SECRET and the file /secret hold this. No error may show it. */
#define SECRET "hunter2"

/* These fail the test on an error. The result lasts until the next call. */
const struct config *load_bytes(struct slice yaml);
const struct config *load(const char *yaml);
const struct outbox_config *load_outbox(const char *yaml);

/* `expected` is part of "FILE:LINE:COLUMN: message | hint", where the file is "f". */
void assert_bytes_refused(struct slice yaml, const char *expected);
void assert_refused(const char *yaml, const char *expected);

/* NULL when it is not there. */
const char *property(struct properties properties, const char *name);
