/* Avro's dates, times and timestamps, to and from ISO 8601. */
#pragma once

#include <stdint.h>

#include "avro/schema.h"

static inline bool avro_is_time(const struct avro_type *type)
{
    return type->logical >= LOGICAL_DATE;
}

/* NULL, or else what is wrong with it. A fraction of a second that is finer than the type's is cut off. */
const char *time_read(const struct avro_type *type, struct slice text, int64_t *number);

struct time_text {
    char text[48]; /* empty outside the years 1 to 9999, or the day */
};

struct time_text time_print(const struct avro_type *type, int64_t number);
