#include "avro/times.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#define SECONDS_A_DAY INT64_C(86400)
#define YEAR_1 INT64_C(-62135596800)
#define YEAR_10000 INT64_C(253402300800)

static int64_t units_a_second(const struct avro_type *type)
{
    return type->scale == 3 ? 1000 : type->scale == 6 ? 1000000 : 1000000000;
}

static bool skip(const char **at, const char *choices)
{
    bool is_there = **at && strchr(choices, **at);
    *at += is_there;
    return is_there;
}

static bool read_number(const char **at, int digits, int most, int *number)
{
    for (*number = 0; digits > 0 && isdigit((unsigned char)**at); digits--)
        *number = 10 * *number + *(*at)++ - '0';
    return digits == 0 && *number <= most;
}

static bool read_date(const char **at, int64_t *seconds)
{
    int year;
    int month;
    int day;
    if (!read_number(at, 4, 9999, &year) || !skip(at, "-") || !read_number(at, 2, 12, &month) ||
        !skip(at, "-") || !read_number(at, 2, 31, &day))
        return false;
    struct tm date = { .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
    *seconds = timegm(&date);
    return date.tm_mon == month - 1;
}

static bool read_time(const char **at, const struct avro_type *type, int64_t *seconds, int64_t *fraction)
{
    int hour;
    int minute;
    int second = 0;
    if (!read_number(at, 2, 23, &hour) || !skip(at, ":") || !read_number(at, 2, 59, &minute))
        return false;
    bool has_seconds = skip(at, ":");
    if (has_seconds && !read_number(at, 2, 59, &second))
        return false;
    *seconds += (hour * 60 + minute) * 60 + second;
    if (!has_seconds || !skip(at, ".,"))
        return true;
    const char *start = *at;
    for (int64_t unit = units_a_second(type) / 10; isdigit((unsigned char)**at); unit /= 10)
        *fraction += unit * (*(*at)++ - '0');
    return *at > start;
}

static bool read_offset(const char **at, int64_t *seconds)
{
    if (skip(at, "Zz"))
        return true;
    int sign = **at == '-' ? -1 : 1;
    int hours;
    int minutes = 0;
    int rest = 0;
    if (!skip(at, "+-") || !read_number(at, 2, 23, &hours) ||
        ((skip(at, ":") || **at) && !read_number(at, 2, 59, &minutes)) ||
        (skip(at, ":") && !read_number(at, 2, 59, &rest)))
        return false;
    *seconds -= (int64_t)sign * ((hours * 60 + minutes) * 60 + rest);
    return true;
}

const char *time_read(const struct avro_type *type, struct slice text, int64_t *number)
{
    const char *at = text.data;
    const char *end = at + text.size;
    int64_t seconds = 0;
    int64_t fraction = 0;
    if (type->logical == LOGICAL_DATE) {
        bool is_date = read_date(&at, &seconds) && at == end;
        *number = seconds / SECONDS_A_DAY;
        return is_date ? NULL : "is not a date as YYYY-MM-DD";
    }
    if ((type->logical != LOGICAL_TIME && !(read_date(&at, &seconds) && skip(&at, "Tt "))) ||
        !read_time(&at, type, &seconds, &fraction))
        return type->logical == LOGICAL_TIME ? "is not a time as HH:MM:SS" : "is not a timestamp in ISO 8601";
    if (type->logical == LOGICAL_TIMESTAMP && at == end)
        return "has no time zone, which a timestamp needs";
    if ((type->logical == LOGICAL_TIMESTAMP && !read_offset(&at, &seconds)) || at != end)
        return type->logical == LOGICAL_TIMESTAMP ? "has no valid time zone" : "has more than a local time";
    return __builtin_mul_overflow(seconds, units_a_second(type), number) ||
                   __builtin_add_overflow(*number, fraction, number)
               ? "is out of range"
               : NULL;
}

struct time_text time_print(const struct avro_type *type, int64_t number)
{
    struct time_text printed = { "" };
    int64_t unit = type->logical == LOGICAL_DATE ? 1 : units_a_second(type);
    int64_t fraction = (number % unit + unit) % unit;
    time_t seconds =
        type->logical == LOGICAL_DATE ? number * SECONDS_A_DAY : number / unit - (number % unit < 0);
    bool is_time = type->logical == LOGICAL_TIME;
    struct tm tm;
    if (seconds < (is_time ? 0 : YEAR_1) || seconds >= (is_time ? SECONDS_A_DAY : YEAR_10000) ||
        !gmtime_r(&seconds, &tm))
        return printed;
    size_t size = is_time ? 0
                          : strftime(printed.text, sizeof printed.text,
                                     type->logical == LOGICAL_DATE ? "%4Y-%m-%d" : "%4Y-%m-%dT", &tm);
    if (type->logical != LOGICAL_DATE)
        snprintf(printed.text + size, sizeof printed.text - size, "%02d:%02d:%02d.%0*" PRId64 "%s",
                 tm.tm_hour, tm.tm_min, tm.tm_sec, type->scale, fraction,
                 type->logical == LOGICAL_TIMESTAMP ? "Z" : "");
    return printed;
}
