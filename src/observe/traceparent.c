#include "observe/traceparent.h"

#include <stdlib.h>

enum {
    FLAG_SAMPLED = 1,
    FLAG_RANDOM_ID = 2,
};

/* Moves `digits` lower-case hex digits, and the dash behind them unless the text ends, out of `rest`. */
static bool take_field(struct slice *rest, size_t digits, char *field)
{
    if (rest->size < digits || (rest->size > digits && rest->data[digits] != '-'))
        return false;
    memcpy(field, rest->data, digits);
    field[digits] = '\0';
    size_t used = digits + (rest->size > digits);
    *rest = (struct slice){ rest->data + used, rest->size - used };
    return strspn(field, "0123456789abcdef") == digits;
}

static bool is_zero(const char *digits)
{
    return digits[strspn(digits, "0")] == '\0';
}

bool traceparent_parse(struct slice text, struct traceparent *parsed)
{
    char version[3];
    char flags[3];
    if (!take_field(&text, 2, version) || !take_field(&text, TRACE_ID_DIGITS, parsed->trace_id) ||
        !take_field(&text, SPAN_ID_DIGITS, parsed->span_id))
        return false;
    /* Only a later version may have more fields. */
    if ((is_zero(version) && text.size != 2) || !take_field(&text, 2, flags))
        return false;
    parsed->flags = (unsigned)strtoul(flags, NULL, 16) & (FLAG_SAMPLED | FLAG_RANDOM_ID);
    parsed->sampled = parsed->flags & FLAG_SAMPLED;
    return strcmp(version, "ff") != 0 && !is_zero(parsed->trace_id) && !is_zero(parsed->span_id);
}
