/* Strings. Those returned as `char *` are the caller's to free. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/slice.h"

char *text_format(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));
char *text_vformat(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));

/* For a function whose last parameters are `format, ...`: the text that they make. */
#define text_of_arguments(format)                       \
    ({                                                  \
        va_list arguments_;                             \
        va_start(arguments_, format);                   \
        char *text_ = text_vformat(format, arguments_); \
        va_end(arguments_);                             \
        text_;                                          \
    })

/* Copies what fits, and never half of a UTF-8 character. */
void text_copy(char *to, size_t capacity, const char *from);

/* Valid UTF-8 on one line that is harmless on a terminal: control characters and stray bytes become \xNN. */
char *text_printable(struct slice bytes);

/* Writes two lower-case digits for each byte and a NUL, and gives the place of that. */
char *text_hex(char *to, struct slice bytes);

/* The candidate that `typed` most likely meant, or NULL when there are none. `close` may be NULL. */
const char *text_nearest(const char *typed, const char *const *candidates, size_t count, bool *close);

/* Builds a string with stdio: open, write to `out`, close. It must not move while it is open. */
struct writer {
    FILE *out;
    char *text;
    size_t size;
};

FILE *writer_open(struct writer *writer);
char *writer_close(struct writer *writer) __attribute__((returns_nonnull));
