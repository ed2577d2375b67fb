/* Prometheus's text format. */
#pragma once

#include <stdio.h>

#include "config/config.h"

#define LABELS(...) ((const struct property[]){ __VA_ARGS__, { 0 } })

/* Names get "outboxd_" in front. */
void metric_declare(FILE *out, const char *name, const char *type, const char *help);

/* `labels` ends at a NULL name, and one with a NULL value is left out. Values may be any text. */
void metric_sample(FILE *out, const char *name, const struct property *labels, double value);
