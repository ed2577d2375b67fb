/* Numbers between their text and two's complement, with every digit. */
#pragma once

#include "avro/wire.h"

enum {
    MOST_DIGITS = 1000,
    MOST_DECIMAL_BYTES = 420,
};

/* `digits` times ten to the power of minus `scale`. */
struct decimal {
    bool is_negative;
    int scale;
    size_t count;
    char digits[MOST_DIGITS]; /* without leading zeros */
};

/* As JSON writes a number. */
bool decimal_read(struct slice text, struct decimal *decimal);

/* False if that would drop a digit that is not 0, or need too many. */
bool decimal_rescale(struct decimal *decimal, int scale);

/* False unless it is whole, and fits. */
bool decimal_to_long(struct slice text, int64_t *number);

/* Big-endian, at the end of `room`. */
struct slice decimal_to_bytes(const struct decimal *decimal, char room[MOST_DECIMAL_BYTES]);

/* Writes it as a JSON number. False if it has too many digits. */
bool decimal_print(struct slice bytes, int64_t scale, struct output *out);
