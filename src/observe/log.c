#include "observe/log.h"

#define SD_JOURNAL_SUPPRESS_LOCATION

#include <jansson.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "base/text.h"

static struct allowance *allowance_for(struct throttle *throttle, const char *format)
{
    struct allowance *stalest = throttle->allowances;
    array_foreach(allowance, throttle->allowances, FORMATS_TRACKED) {
        if (allowance->format == format)
            return allowance;
        if (allowance->until < stalest->until)
            stalest = allowance;
    }
    *stalest = (struct allowance){ .format = format };
    return stalest;
}

bool throttle_allows(struct throttle *throttle, const char *format, usec_t now, unsigned *left_out)
{
    struct allowance *allowance = allowance_for(throttle, format);
    *left_out = 0;
    if (now >= allowance->until) {
        *left_out = allowance->left_out;
        *allowance = (struct allowance){ .format = format, .until = now + MINUTE };
    }
    if (allowance->used++ < LINES_PER_MINUTE)
        return true;
    allowance->left_out++;
    return false;
}

/* All of it printable. Only the message is always there. */
struct line {
    enum log_level level;
    const char *name; /* of the outbox or inbox */
    bool is_inbox;
    const char *lane;
    const char *message;
    const char *hint;
};

static const struct {
    const char *name;
    int priority;
} levels[] = {
    [LEVEL_ERROR] = { "error", LOG_ERR },
    [LEVEL_WARN] = { "warn", LOG_WARNING },
    [LEVEL_INFO] = { "info", LOG_INFO },
    [LEVEL_DEBUG] = { "debug", LOG_DEBUG },
};

static _Atomic enum log_level threshold = LEVEL_INFO;
static _Atomic enum log_format line_format = FORMAT_TEXT;
static atomic_bool to_journal;
static _Thread_local struct log_context own;
static _Thread_local struct log_context *used;

/* The variable alone proves nothing: a process whose stderr was redirected still inherits it. */
static bool stderr_is_journal(void)
{
    const char *journal = secure_getenv("JOURNAL_STREAM");
    struct stat file;
    if (!journal || fstat(STDERR_FILENO, &file) != 0)
        return false;
    scoped(char) ours = text_format("%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return strcmp(ours, journal) == 0;
}

void log_configure(struct log_config config)
{
    threshold = config.level;
    line_format = config.format;
    to_journal = stderr_is_journal();
}

void log_use(struct log_context *context)
{
    used = context;
}

void log_set_outbox(const char *name)
{
    own = (struct log_context){ .name = name };
}

void log_set_inbox(const char *name)
{
    own = (struct log_context){ .name = name, .is_inbox = true };
}

void log_forget_repeats(void)
{
    own.throttle = (struct throttle){ 0 };
}

static char *as_json(const struct line *line)
{
    json_t *number = line->lane ? json_integer(strtol(line->lane, NULL, 10)) : NULL;
    json_auto_t *object = json_pack("{ss ss ss* so* ss ss*}", "time", clock_format(clock_wall()).text,
                                    "level", levels[line->level].name, line->is_inbox ? "inbox" : "outbox",
                                    line->name, "lane", number, "message", line->message, "hint", line->hint);
    return must(json_dumps(object, JSON_COMPACT));
}

static char *as_sentence(const struct line *line)
{
    return text_format("%s%s%s%s%s%s%s", line->name ?: "", line->lane ? " lane " : "", line->lane ?: "",
                       line->name ? ": " : "", line->message, line->hint ? "\n  hint: " : "",
                       line->hint ?: "");
}

static char *as_text(const struct line *line)
{
    scoped(char) sentence = as_sentence(line);
    return text_format("%s %-5s %s", clock_format(clock_wall()).text, levels[line->level].name, sentence);
}

static bool send_to_journal(const struct line *line)
{
    scoped_struct(arena) arena = arena_new();
    scoped(char) sentence = as_sentence(line);
    const struct property fields[] = {
        { "MESSAGE", sentence },
        { "PRIORITY", arena_format(arena, "%d", levels[line->level].priority) },
        { "SYSLOG_IDENTIFIER", "outboxd" },
        { line->is_inbox ? "INBOX" : "OUTBOX", line->name },
        { "LANE", line->lane },
        { "HINT", line->hint },
    };
    struct iovec given[LENGTH(fields)];
    int count = 0;
    array_foreach(field, fields, LENGTH(fields))
        if (field->value) {
            char *text = arena_format(arena, "%s=%s", field->name, field->value);
            given[count++] = (struct iovec){ text, strlen(text) };
        }
    return sd_journal_sendv(given, count) >= 0;
}

static char *printable_or_null(const char *text)
{
    return text && *text ? text_printable(slice_of(text)) : NULL;
}

void log_line(enum log_level level, const char *hint, const char *format, ...)
{
    struct log_context *context = used ?: &own;
    unsigned left_out = 0;
    if (level > threshold ||
        (threshold != LEVEL_DEBUG && !throttle_allows(&context->throttle, format, clock_now(), &left_out)))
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
    scoped(char) safe_name = printable_or_null(context->name);
    scoped(char) safe_hint = printable_or_null(hint);
    struct line line = { level,   safe_name, context->is_inbox, *context->lane ? context->lane : NULL,
                         message, safe_hint };
    if (to_journal && send_to_journal(&line))
        return;
    scoped(char) text = (line_format == FORMAT_JSON ? as_json : as_text)(&line);
    fprintf(stderr, "%s\n", text);
}
