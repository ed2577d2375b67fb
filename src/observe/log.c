#include "observe/log.h"

#include <jansson.h>
#include <stdatomic.h>

#include "base/text.h"

enum {
    LINES_PER_MINUTE = 10,
    FORMATS_TRACKED = 32,
};

struct allowance {
    const char *format;
    usec_t until;
    unsigned used;
    unsigned left_out;
};

static const char *const level_names[] = {
    [LEVEL_ERROR] = "error",
    [LEVEL_WARN] = "warn",
    [LEVEL_INFO] = "info",
    [LEVEL_DEBUG] = "debug",
};

static _Atomic enum log_level threshold = LEVEL_INFO;
static _Atomic enum log_format line_format = FORMAT_TEXT;
static _Thread_local const char *outbox;
static _Thread_local struct allowance allowances[FORMATS_TRACKED];

void log_configure(struct log_config config)
{
    threshold = config.level;
    line_format = config.format;
}

void log_set_outbox(const char *name)
{
    outbox = name;
    memset(allowances, 0, sizeof allowances);
}

static struct allowance *allowance_for(const char *format)
{
    struct allowance *stalest = allowances;
    array_foreach(allowance, allowances, LENGTH(allowances)) {
        if (allowance->format == format)
            return allowance;
        if (allowance->until < stalest->until)
            stalest = allowance;
    }
    *stalest = (struct allowance){ .format = format };
    return stalest;
}

static bool allow(const char *format, unsigned *left_out)
{
    struct allowance *allowance = allowance_for(format);
    usec_t now = clock_now();
    if (now >= allowance->until) {
        *left_out = allowance->left_out;
        *allowance = (struct allowance){ .format = format, .until = now + MINUTE };
    }
    if (allowance->used++ < LINES_PER_MINUTE)
        return true;
    allowance->left_out++;
    return false;
}

static char *as_json(enum log_level level, const char *name, const char *message, const char *hint)
{
    json_auto_t *line = json_pack("{ss ss ss* ss ss*}", "time", clock_format(clock_wall()).text, "level",
                                  level_names[level], "outbox", name, "message", message, "hint", hint);
    return must(json_dumps(line, JSON_COMPACT));
}

static char *as_text(enum log_level level, const char *name, const char *message, const char *hint)
{
    return text_format("%s %-5s %s%s%s%s%s", clock_format(clock_wall()).text, level_names[level], name ?: "",
                       name ? ": " : "", message, hint ? "\n  hint: " : "", hint ?: "");
}

static char *printable_or_null(const char *text)
{
    return text && *text ? text_printable(slice_of(text)) : NULL;
}

void log_line(enum log_level level, const char *hint, const char *format, ...)
{
    unsigned left_out = 0;
    if (level > threshold || (threshold != LEVEL_DEBUG && !allow(format, &left_out)))
        return;

    struct writer writer;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(writer_open(&writer), format, arguments);
    va_end(arguments);
    if (left_out)
        fprintf(writer.out, " (%u similar lines were left out)", left_out);
    scoped(char) raw = writer_close(&writer);

    scoped(char) message = text_printable(slice_of(raw));
    scoped(char) safe_name = printable_or_null(outbox);
    scoped(char) safe_hint = printable_or_null(hint);
    scoped(char) line =
        (line_format == FORMAT_JSON ? as_json : as_text)(level, safe_name, message, safe_hint);
    fprintf(stderr, "%s\n", line);
}
