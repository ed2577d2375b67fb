#include "config/position.h"

#include "base/text.h"

bool refuse_at(struct error *err, struct position position, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    scoped(char) message = text_vformat(format, arguments);
    va_end(arguments);
    return error_set(err, FAULT_CONFIG, "%s:%zu:%zu: %s", position.path, position.line, position.column,
                     message);
}
