#include "avro/decimal.h"

#include <ctype.h>
#include <stdio.h>

enum {
    LARGEST_EXPONENT = 100000,
    SAFE_DIGITS = 18, /* that always fit a long */
};

static bool read_digits(const char **at, const char *end, struct decimal *decimal, bool is_fraction)
{
    const char *start = *at;
    for (; *at < end && isdigit((unsigned char)**at); ++*at) {
        if (decimal->count == MOST_DIGITS || decimal->scale == LARGEST_EXPONENT)
            return false;
        if (decimal->count > 0 || **at != '0')
            decimal->digits[decimal->count++] = **at;
        decimal->scale += is_fraction;
    }
    return *at > start;
}

static bool skip(const char **at, const char *end, const char *choices)
{
    bool is_there = *at < end && **at && strchr(choices, **at);
    *at += is_there;
    return is_there;
}

bool decimal_read(struct slice text, struct decimal *decimal)
{
    const char *at = text.data;
    const char *end = at + text.size;
    decimal->count = 0;
    decimal->scale = 0;
    decimal->is_negative = skip(&at, end, "-");
    if (!read_digits(&at, end, decimal, false) ||
        (skip(&at, end, ".") && !read_digits(&at, end, decimal, true)))
        return false;
    if (!skip(&at, end, "eE"))
        return at == end;
    bool is_downward = skip(&at, end, "+-") && at[-1] == '-';
    const char *start = at;
    int exponent = 0;
    for (; at < end && isdigit((unsigned char)*at) && exponent < LARGEST_EXPONENT; at++)
        exponent = 10 * exponent + *at - '0';
    decimal->scale += is_downward ? exponent : -exponent;
    return at == end && at > start;
}

bool decimal_rescale(struct decimal *decimal, int scale)
{
    for (; decimal->count > 0 && decimal->scale > scale; decimal->scale--)
        if (decimal->digits[--decimal->count] != '0')
            return false;
    for (; decimal->count > 0 && decimal->scale < scale; decimal->scale++) {
        if (decimal->count == MOST_DIGITS)
            return false;
        decimal->digits[decimal->count++] = '0';
    }
    decimal->scale = scale;
    return true;
}

bool decimal_to_long(struct slice text, int64_t *number)
{
    struct decimal decimal;
    if (!decimal_read(text, &decimal) || !decimal_rescale(&decimal, 0) || decimal.count > SAFE_DIGITS + 1)
        return false;
    uint64_t magnitude = 0;
    array_foreach(digit, decimal.digits, decimal.count)
        magnitude = 10 * magnitude + (uint64_t)(*digit - '0');
    *number = (int64_t)(decimal.is_negative ? -magnitude : magnitude);
    return magnitude <= (uint64_t)INT64_MAX + decimal.is_negative;
}

static void negate(uint8_t *bytes, size_t size)
{
    for (unsigned carry = 1; size-- > 0; carry >>= 8)
        bytes[size] = (uint8_t)(carry += (uint8_t)~bytes[size]);
}

struct slice decimal_to_bytes(const struct decimal *decimal, char room[MOST_DECIMAL_BYTES])
{
    uint8_t *end = (uint8_t *)room + MOST_DECIMAL_BYTES;
    uint8_t *start = end - 1;
    *start = 0;
    array_foreach(digit, decimal->digits, decimal->count) {
        unsigned carry = (unsigned)(*digit - '0');
        for (uint8_t *byte = end; byte-- > start; carry >>= 8)
            *byte = (uint8_t)(carry += 10U * *byte);
        if (carry)
            *--start = (uint8_t)carry;
    }
    if (*start & 0x80)
        *--start = 0;
    if (decimal->is_negative)
        negate(start, (size_t)(end - start));
    return (struct slice){ (const char *)start, (size_t)(end - start) };
}

/* Gives the remainder. */
static char divide_by_ten(uint8_t *bytes, size_t size)
{
    unsigned rest = 0;
    array_foreach(byte, bytes, size) {
        rest = rest << 8 | *byte;
        *byte = (uint8_t)(rest / 10);
        rest %= 10;
    }
    return (char)rest;
}

bool decimal_print(struct slice bytes, int64_t scale, struct output *out)
{
    bool is_negative = bytes.size > 0 && *bytes.data & 0x80;
    /* A fixed may be mostly padding. */
    while (bytes.size > MOST_DECIMAL_BYTES && (uint8_t)*bytes.data == (is_negative ? 0xff : 0) &&
           (bool)(bytes.data[1] & 0x80) == is_negative)
        bytes = (struct slice){ bytes.data + 1, bytes.size - 1 };
    if (bytes.size == 0 || bytes.size > MOST_DECIMAL_BYTES || scale < -LARGEST_EXPONENT ||
        scale > LARGEST_EXPONENT)
        return false;
    uint8_t magnitude[MOST_DECIMAL_BYTES];
    memcpy(magnitude, bytes.data, bytes.size);
    if (is_negative)
        negate(magnitude, bytes.size);

    char text[3 * MOST_DECIMAL_BYTES + MOST_DIGITS];
    char *start = text + sizeof text;
    int64_t point = scale > 0 && scale < MOST_DIGITS ? scale : 0;
    size_t zeros = 0;
    for (int64_t place = 0; zeros < bytes.size || place <= point; place++) {
        if (place == point && point > 0)
            *--start = '.';
        *--start = (char)('0' + divide_by_ten(magnitude + zeros, bytes.size - zeros));
        while (zeros < bytes.size && !magnitude[zeros])
            zeros++;
    }
    put_bytes(out, slice_of(is_negative ? "-" : ""));
    put_bytes(out, (struct slice){ start, (size_t)(text + sizeof text - start) });
    if (scale != point)
        put_bytes(out, (struct slice){ text, (size_t)snprintf(text, sizeof text, "e%d", (int)-scale) });
    return true;
}
