#include "base/text.h"

#include <ctype.h>
#include <stdint.h>
#include <sys/param.h>
#include <unictype.h>
#include <unistr.h>

char *text_vformat(const char *format, va_list arguments)
{
    char *text;
    return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *text_format(const char *format, ...)
{
    return text_of_arguments(format);
}

void text_copy(char *to, size_t capacity, const char *from)
{
    size_t length = strnlen(from, capacity - 1);
    while (length > 0 && (from[length] & 0xc0) == 0x80)
        length--;
    memcpy(to, from, length);
    to[length] = '\0';
}

static bool is_harmless(ucs4_t character)
{
    return uc_is_print(character) && !uc_is_property_bidi_control(character);
}

char *text_printable(struct slice bytes)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    for (size_t at = 0; at < bytes.size;) {
        const uint8_t *next = (const uint8_t *)bytes.data + at;
        ucs4_t character;
        int length = u8_mbtoucr(&character, next, bytes.size - at);
        if (length > 0 && is_harmless(character)) {
            at += fwrite(next, 1, (size_t)length, out);
        } else {
            fprintf(out, "\\x%02x", *next);
            at++;
        }
    }
    return writer_close(&writer);
}

/* Levenshtein's, ignoring case, over as much of each as a name can sensibly be long. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[128];
    size_t a_length = strnlen(a, LENGTH(row) - 1);
    size_t b_length = strnlen(b, LENGTH(row) - 1);
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < a_length; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < b_length; j++) {
            size_t replaced = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]));
            diagonal = row[j + 1];
            row[j + 1] = MIN(replaced, MIN(row[j], row[j + 1]) + 1);
        }
    }
    return row[b_length];
}

const char *text_nearest(const char *typed, const char *const *candidates, size_t count, bool *close)
{
    const char *nearest = NULL;
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t distance = edit_distance(typed, candidates[i]);
        if (distance < least) {
            least = distance;
            nearest = candidates[i];
        }
    }
    if (close)
        *close = least <= MAX(2, strlen(typed) / 3);
    return nearest;
}

FILE *writer_open(struct writer *writer)
{
    return writer->out = must(open_memstream(&writer->text, &writer->size));
}

char *writer_close(struct writer *writer)
{
    return must(fclose(writer->out) == 0 ? writer->text : NULL);
}

char *text_hex(char *to, struct slice bytes)
{
    static const char digits[] = "0123456789abcdef";
    array_foreach(byte, (const unsigned char *)bytes.data, bytes.size) {
        *to++ = digits[*byte >> 4];
        *to++ = digits[*byte & 15];
    }
    *to = '\0';
    return to;
}
