#include "observe/report.h"

#include <inttypes.h>

#include "base/text.h"

#define INDENT "           "

/* Names and reasons come from users' tables. Each line shows at once, since the next may be slow to come. */
static void print_line(const char *lead, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

static void print_line(const char *lead, const char *format, va_list arguments)
{
    scoped(char) raw = text_vformat(format, arguments);
    scoped(char) line = text_printable(slice_of(raw));
    printf("%s%s\n", lead, line);
    fflush(stdout);
}

#define PRINT_LINE(lead, format)         \
    va_list arguments;                   \
    va_start(arguments, format);         \
    print_line(lead, format, arguments); \
    va_end(arguments)

void report_heading(const char *format, ...)
{
    PRINT_LINE("", format);
}

void report_finding(struct report *report, enum verdict verdict, const char *format, ...)
{
    static const char *const leads[] = {
        [VERDICT_OK] = "  ok       ",
        [VERDICT_UNTRIED] = "  untried  ",
        [VERDICT_WARNING] = "  warning  ",
        [VERDICT_PROBLEM] = "  PROBLEM  ",
    };
    report->counts[verdict]++;
    PRINT_LINE(leads[verdict], format);
}

void report_fix(const char *format, ...)
{
    PRINT_LINE(INDENT "fix: ", format);
}

void report_hint(const char *format, ...)
{
    PRINT_LINE(INDENT "hint: ", format);
}

bool report_error(struct report *report, const struct error *err)
{
    report_finding(report, VERDICT_PROBLEM, "%s", err->message);
    if (*err->hint)
        report_hint("%s", err->hint);
    return false;
}

bool report_conclude(const struct report *report)
{
    scoped_struct(arena) arena = arena_new();
    printf("\n%s, %s\n", counted(arena, (int64_t)report->counts[VERDICT_PROBLEM], "problem"),
           counted(arena, (int64_t)report->counts[VERDICT_WARNING], "warning"));
    return report->counts[VERDICT_PROBLEM] == 0;
}

const char *counted(struct arena *arena, int64_t count, const char *noun)
{
    return arena_format(arena, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *duration_in_words(struct arena *arena, usec_t duration)
{
    return duration >= DAY      ? counted(arena, duration / DAY, "day")
           : duration >= HOUR   ? counted(arena, duration / HOUR, "hour")
           : duration >= MINUTE ? counted(arena, duration / MINUTE, "minute")
                                : counted(arena, duration > 0 ? duration / SECOND : 0, "second");
}
