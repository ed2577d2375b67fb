#include "avro/scalars.h"

#include <ctype.h>
#include <endian.h>
#include <math.h>
#include <openssl/evp.h>

#include "avro/decimal.h"
#include "avro/times.h"

#define LARGEST_EXACT_INTEGER 0x1p53

enum {
    UUID_LENGTH = 36,
};

static enum fit refuse(const char **problem, const char *text)
{
    *problem = text;
    return FIT_NONE;
}

static enum fit encode_integer(const struct avro_type *type, const struct json_node *value,
                               struct output *out, const char **problem)
{
    int64_t number;
    if (value->kind == KIND_STRING && avro_is_time(type)) {
        if ((*problem = time_read(type, value->text, &number)))
            return FIT_NONE;
    } else if (value->kind != KIND_NUMBER) {
        return FIT_NONE;
    } else if (!decimal_to_long(value->text, &number) ||
               (type->kind == AVRO_INT && number != (int32_t)number)) {
        return refuse(problem, type->kind == AVRO_INT ? "is not a whole number of 32 bits"
                                                      : "is not a whole number of 64 bits");
    }
    put_long(out, number);
    return FIT_EXACT;
}

static enum fit encode_real(const struct avro_type *type, const struct json_node *value, struct output *out,
                            const char **problem)
{
    bool is_word = slice_equal(value->text, slice_of("NaN")) ||
                   slice_equal(value->text, slice_of("Infinity")) ||
                   slice_equal(value->text, slice_of("-Infinity"));
    if (value->kind != KIND_NUMBER && !is_word)
        return FIT_NONE;
    union {
        double real;
        uint64_t bits;
    } wide = { strtod(value->text.data, NULL) };
    union {
        float real;
        uint32_t bits;
    } narrow = { (float)wide.real };
    if (!is_word && isinf(type->kind == AVRO_FLOAT ? narrow.real : wide.real))
        return refuse(problem, "is out of range");
    uint64_t bits = htole64(type->kind == AVRO_FLOAT ? narrow.bits : wide.bits);
    put_bytes(out, (struct slice){ (const char *)&bits,
                                   type->kind == AVRO_FLOAT ? sizeof(float) : sizeof(double) });
    bool is_rounded =
        (type->kind == AVRO_FLOAT && narrow.real != wide.real) || fabs(wide.real) >= LARGEST_EXACT_INTEGER;
    return is_word || is_rounded ? FIT_LOOSE : FIT_EXACT;
}

static enum fit put_binary(const struct avro_type *type, struct slice bytes, struct output *out,
                           const char **problem)
{
    if (type->kind == AVRO_FIXED && bytes.size != type->size)
        return refuse(problem, "has another size than its fixed type");
    if (type->kind != AVRO_FIXED)
        put_long(out, (int64_t)bytes.size);
    put_bytes(out, bytes);
    return FIT_EXACT;
}

static enum fit encode_decimal(const struct avro_type *type, const struct json_node *value,
                               struct output *out, const char **problem)
{
    struct decimal decimal;
    char room[MOST_DECIMAL_BYTES];
    if (!value->text.data)
        return FIT_NONE;
    if (!decimal_read(value->text, &decimal))
        return refuse(problem, "is not a decimal number of up to 1000 digits");
    if (type->logical == LOGICAL_DECIMAL && !decimal_rescale(&decimal, type->scale))
        return refuse(problem, "has more decimal places than the schema's scale");
    if (type->logical == LOGICAL_DECIMAL && decimal.count > (size_t)type->precision)
        return refuse(problem, "has more digits than the schema's precision");

    struct slice bytes = decimal_to_bytes(&decimal, room);
    __attribute__((cleanup(output_clear))) struct output whole = { 0 };
    if (type->logical == LOGICAL_BIG_DECIMAL) {
        put_binary(type, bytes, &whole, problem);
        put_long(&whole, decimal.scale);
        bytes = (struct slice){ whole.data, whole.size };
    }
    if (type->kind == AVRO_FIXED) {
        size_t padding = type->size - bytes.size;
        memset(output_extend(out, padding), *bytes.data & 0x80 ? 0xff : 0, padding);
        put_bytes(out, bytes);
    } else {
        put_binary(type, bytes, out, problem);
    }
    return value->kind == KIND_NUMBER ? FIT_EXACT : FIT_LOOSE;
}

/* Dashes are passed over if there may be any. */
static bool read_hex(struct slice text, bool has_dashes, struct output *bytes)
{
    for (size_t at = 0; at < text.size; at += 2) {
        if (has_dashes && (at == 8 || at == 13 || at == 18 || at == 23) && text.data[at++] != '-')
            return false;
        char pair[] = { text.data[at], text.data[at + 1], '\0' };
        if (!isxdigit((unsigned char)pair[0]) || !isxdigit((unsigned char)pair[1]))
            return false;
        *output_extend(bytes, 1) = (char)strtol(pair, NULL, 16);
    }
    return true;
}

static bool read_base64(struct slice text, struct output *bytes)
{
    size_t digits = strspn(text.data, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    size_t padding = strspn(text.data + digits, "=");
    if (digits + padding != text.size || text.size % 4 > 0 || padding > 2)
        return false;
    EVP_DecodeBlock((unsigned char *)output_extend(bytes, text.size / 4 * 3),
                    (const unsigned char *)text.data, (int)text.size);
    bytes->size -= padding;
    return true;
}

/* The text is valid UTF-8. */
static bool read_latin_1(struct slice text, struct output *bytes)
{
    for (size_t at = 0; at < text.size; at++) {
        uint8_t byte = (uint8_t)text.data[at];
        if (byte > 0xc3)
            return false;
        *output_extend(bytes, 1) = (char)(byte < 0x80 ? byte : byte << 6 | (text.data[++at] & 0x3f));
    }
    return true;
}

static enum fit encode_text(const struct avro_type *type, struct slice text, bool is_default,
                            struct output *out, const char **problem)
{
    __attribute__((cleanup(output_clear))) struct output bytes = { 0 };
    bool is_uuid = type->logical == LOGICAL_UUID && !is_default;
    if (is_uuid && (text.size != UUID_LENGTH || !read_hex(text, true, &bytes)))
        return refuse(problem, "is not a UUID");
    if (type->kind == AVRO_STRING)
        return put_binary(type, text, out, problem);
    bool is_read = is_uuid || (is_default ? read_latin_1(text, &bytes)
                               : text_starts_with(text.data, "\\x")
                                   ? read_hex((struct slice){ text.data + 2, text.size - 2 }, false, &bytes)
                                   : read_base64(text, &bytes));
    if (!is_read)
        return refuse(problem, "is not base64");
    enum fit fit = put_binary(type, (struct slice){ bytes.data, bytes.size }, out, problem);
    return fit && !is_uuid ? FIT_LOOSE : fit;
}

static enum fit encode_duration(const struct json_node *value, struct output *out, const char **problem)
{
    static const char *const names[] = { "months", "days", "milliseconds" };
    size_t found = 0;
    if (value->kind != KIND_OBJECT)
        return FIT_NONE;
    array_foreach(name, names, LENGTH(names)) {
        const struct json_node *member = json_member(value, *name);
        int64_t number = 0;
        found += member && member->kind == KIND_NUMBER && decimal_to_long(member->text, &number) &&
                 number == (uint32_t)number;
        uint32_t bits = htole32((uint32_t)number);
        put_bytes(out, (struct slice){ (const char *)&bits, sizeof bits });
    }
    return found == value->count
               ? FIT_EXACT
               : refuse(problem, "must have only months, days and milliseconds, of 32 bits");
}

static enum fit encode_symbol(const struct avro_type *type, struct slice text, struct output *out,
                              const char **problem)
{
    array_foreach(symbol, type->parts, type->part_count)
        if (slice_equal(symbol->name, text)) {
            put_long(out, symbol - type->parts);
            return FIT_EXACT;
        }
    return refuse(problem, "is none of its enum's symbols");
}

enum fit scalar_encode(const struct avro_type *type, const struct json_node *value, bool is_default,
                       struct output *out, const char **problem)
{
    *problem = NULL;
    if (!is_default && (type->logical == LOGICAL_DECIMAL || type->logical == LOGICAL_BIG_DECIMAL))
        return encode_decimal(type, value, out, problem);
    if (!is_default && type->logical == LOGICAL_DURATION)
        return encode_duration(value, out, problem);
    switch (type->kind) {
    case AVRO_NULL:
        return value->kind == KIND_NULL ? FIT_EXACT : FIT_NONE;
    case AVRO_BOOLEAN:
        *output_extend(out, 1) = (char)(value->kind == KIND_TRUE);
        return value->kind == KIND_TRUE || value->kind == KIND_FALSE ? FIT_EXACT : FIT_NONE;
    case AVRO_INT:
    case AVRO_LONG:
        return encode_integer(type, value, out, problem);
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        return encode_real(type, value, out, problem);
    case AVRO_ENUM:
        return value->kind == KIND_STRING ? encode_symbol(type, value->text, out, problem) : FIT_NONE;
    default:
        return value->kind == KIND_STRING ? encode_text(type, value->text, is_default, out, problem)
                                          : FIT_NONE;
    }
}
