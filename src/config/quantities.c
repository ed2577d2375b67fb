/* Counts, durations and sizes. */
#include "config/quantities.h"

#include <assert.h>
#include <ctype.h>
#include <strings.h>

#include "config/parsers.h"

struct unit {
    const char *name;
    uint64_t factor;
};

struct quantity {
    const char *noun;
    const char *hint;
    bool whole;
    struct unit units[8];
};

static const struct quantity count = {
    .noun = "a whole number",
    .hint = "write digits only, such as 1000",
    .whole = true,
    .units = { { "", 1 } },
};

static const struct quantity duration = {
    .noun = "a duration",
    .hint = "write a number and one of the units ms, s, m, h and d, such as 20ms",
    .units = { { "ms", MILLISECOND },
               { "s", SECOND },
               { "m", MINUTE },
               { "min", MINUTE },
               { "h", HOUR },
               { "d", DAY } },
};

static const struct quantity size = {
    .noun = "a size",
    .hint = "write a number and one of the units B, KiB, MiB, GiB, kB, MB and GB, such as 8MiB",
    .units = { { "B", 1 },
               { "KiB", 1 << 10 },
               { "MiB", 1 << 20 },
               { "GiB", 1 << 30 },
               { "kB", 1000 },
               { "MB", 1000000 },
               { "GB", 1000000000 } },
};

/* A double holds every amount within the limits exactly, and what is beyond them cannot wrap around. */
static double read_digits(const char **text, double amount, double *scale)
{
    for (; isdigit((unsigned char)**text) || (**text == '_' && isdigit((unsigned char)(*text)[1]));
         (*text)++) {
        if (**text == '_')
            continue;
        amount = amount * 10 + (**text - '0');
        if (scale)
            *scale *= 10;
    }
    return amount;
}

static bool read_amount(const struct quantity *quantity, const char *text, double *amount)
{
    if (!isdigit((unsigned char)*text))
        return false;
    double scale = 1;
    double digits = read_digits(&text, 0, NULL);
    if (*text == '.' && !quantity->whole) {
        text++;
        digits = read_digits(&text, digits, &scale);
    }
    text += strspn(text, " \t");
    if (strcmp(text, "M") == 0) /* months, to some */
        return false;
    for (const struct unit *unit = quantity->units; unit->name; unit++) {
        if (strcasecmp(text, unit->name) == 0) {
            *amount = digits * (double)unit->factor / scale;
            return true;
        }
    }
    return false;
}

static double limit(const struct quantity *quantity, const char *text)
{
    double amount = -1;
    read_amount(quantity, text, &amount);
    assert(amount >= 0);
    return amount;
}

/* 0 when absent. */
static bool parse_quantity(const struct field *field, const struct quantity *quantity, double *amount)
{
    const struct config_option *option = field->option;
    const char *text;
    *amount = 0;
    if (!field_text(field, &text))
        return false;
    if (!text)
        return true;
    if (!read_amount(quantity, text, amount)) {
        field_refuse(field, "%s is not %s from %s to %s", field_shown(field), quantity->noun, option->min,
                     option->max);
        return error_hint(field->err, "%s", quantity->hint);
    }
    if (*amount >= limit(quantity, option->min) && *amount <= limit(quantity, option->max))
        return true;
    field_refuse(field, "%s is out of range", field_shown(field));
    return error_hint(field->err, "it must be from %s to %s", option->min, option->max);
}

bool parse_count(const struct field *field, void *target)
{
    double amount;
    if (!parse_quantity(field, &count, &amount))
        return false;
    *(unsigned *)target = (unsigned)amount;
    return true;
}

bool parse_duration(const struct field *field, void *target)
{
    double amount;
    if (!parse_quantity(field, &duration, &amount))
        return false;
    *(usec_t *)target = (usec_t)amount;
    return true;
}

bool parse_size(const struct field *field, void *target)
{
    double amount;
    if (!parse_quantity(field, &size, &amount))
        return false;
    *(size_t *)target = (size_t)amount;
    return true;
}

bool duration_from_text(const char *text, usec_t *result)
{
    double amount;
    if (!read_amount(&duration, text, &amount) || amount > 100.0 * 365 * DAY)
        return false;
    *result = (usec_t)amount;
    return true;
}
