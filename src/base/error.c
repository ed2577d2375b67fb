#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

bool error_set(struct error *err, enum fault kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    scoped(char) message = text_vformat(format, arguments);
    va_end(arguments);
    *err = (struct error){ .kind = kind };
    text_copy(err->message, sizeof err->message, message);
    return false;
}

bool error_wrap(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    scoped(char) context = text_vformat(format, arguments);
    va_end(arguments);
    scoped(char) message = text_format("%s: %s", context, err->message);
    text_copy(err->message, sizeof err->message, message);
    return false;
}

bool error_hint(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    scoped(char) hint = text_vformat(format, arguments);
    va_end(arguments);
    text_copy(err->hint, sizeof err->hint, hint);
    return false;
}

const char *fault_name(enum fault kind)
{
    static const char *const names[] = {
        [FAULT_OUTAGE] = "outage",     [FAULT_TOPIC] = "topic",   [FAULT_ROW] = "row",
        [FAULT_SETTLING] = "settling", [FAULT_OUTBOX] = "outbox", [FAULT_CONFIG] = "config",
    };
    return names[kind];
}
