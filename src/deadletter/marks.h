/* A byte for each letter's ID, kept in a nameless temporary file so that memory does not follow their number.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct marks;

/* For at most that many IDs. */
struct marks *marks_new(int64_t most, struct error *err);
void marks_free(struct marks *marks);
DEFINE_SCOPED_STRUCT(marks)

/* Sets the ID's mark, which must not be 0, and gives the one that it had, or 0. */
bool marks_swap(struct marks *marks, const char *id, uint8_t mark, uint8_t *before, struct error *err);
