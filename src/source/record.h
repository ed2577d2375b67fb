/* From a row's computed values to its record. No I/O. */
#pragma once

#include "source/mapping.h"

struct misreading {
    const char *reason;
    const char *remedy; /* the arithmetic that gives milliseconds, if that is what is wrong */
};

/* Why the timestamp's computed value cannot be what the application meant, or NULL. */
const struct misreading *timestamp_misreading(const struct part *part, const char *value);

/* `values` has one for each slot, followed by a NUL. An event that no broker could take becomes bad. */
void record_assemble(const struct mapping *mapping, const struct slice *values, struct arena *arena,
                     struct event *event);

/* The same from a mapping_select(), whose values start at `column`. The result must outlive the event. */
void record_read(const struct mapping *mapping, const PGresult *result, int row, int column,
                 struct arena *arena, struct event *event);
