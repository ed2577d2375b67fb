#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

bool error_set(struct error *err, enum fault kind, const char *format, ...)
{
    scoped(char) message = text_of_arguments(format);
    *err = (struct error){ .kind = kind };
    text_copy(err->message, sizeof err->message, message);
    return false;
}

static void put_in_front(const char *context, char *message, size_t capacity)
{
    scoped(char) both = text_format("%s: %s", context, message);
    text_copy(message, capacity, both);
}

bool error_wrap(struct error *err, const char *format, ...)
{
    scoped(char) context = text_of_arguments(format);
    put_in_front(context, err->message, sizeof err->message);
    if (*err->withheld.message)
        put_in_front(context, err->withheld.message, sizeof err->withheld.message);
    return false;
}

bool error_hint(struct error *err, const char *format, ...)
{
    scoped(char) hint = text_of_arguments(format);
    text_copy(err->hint, sizeof err->hint, hint);
    return false;
}

void error_withhold(struct error *err, const char *format, ...)
{
    scoped(char) message = text_of_arguments(format);
    text_copy(err->withheld.message, sizeof err->withheld.message, err->message);
    text_copy(err->withheld.hint, sizeof err->withheld.hint, err->hint);
    text_copy(err->message, sizeof err->message, message);
    *err->hint = '\0';
}

bool error_disclose(struct error *err)
{
    if (*err->withheld.message) {
        text_copy(err->message, sizeof err->message, err->withheld.message);
        text_copy(err->hint, sizeof err->hint, err->withheld.hint);
        *err->withheld.message = '\0';
    }
    return false;
}

const char *error_in_full(const struct error *err)
{
    return *err->withheld.message ? err->withheld.message : err->message;
}

const char *fault_name(enum fault kind)
{
    static const char *const names[] = {
        [FAULT_OUTAGE] = "outage",     [FAULT_TOPIC] = "topic",   [FAULT_ROW] = "row",
        [FAULT_SETTLING] = "settling", [FAULT_OUTBOX] = "outbox", [FAULT_CONFIG] = "config",
    };
    return names[kind];
}
