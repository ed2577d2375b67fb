#include <endian.h>
#include <inttypes.h>
#include <math.h>
#include <openssl/evp.h>
#include <unistr.h>
#include <yajl/yajl_gen.h>

#include "avro/codec.h"
#include "avro/decimal.h"
#include "avro/times.h"
#include "base/text.h"

struct decoder {
    struct slice rest;
    struct output *out;
    size_t most_bytes;
    yajl_gen json;
    size_t depth;
    const char *problem; /* if it is not that the bytes are no datum of the schema */
};

static bool decode(struct decoder *decoder, const struct avro_type *type);

static bool write_string(struct decoder *decoder, struct slice text)
{
    return !u8_check((const uint8_t *)text.data, text.size) &&
           !yajl_gen_string(decoder->json, (const unsigned char *)text.data, text.size);
}

static bool write_integer(struct decoder *decoder, int64_t number)
{
    return !yajl_gen_integer(decoder->json, number);
}

static bool decode_integer(struct decoder *decoder, const struct avro_type *type)
{
    int64_t number;
    if (!get_long(&decoder->rest, &number) || (type->kind == AVRO_INT && number != (int32_t)number))
        return false;
    struct time_text time = avro_is_time(type) ? time_print(type, number) : (struct time_text){ "" };
    return *time.text ? write_string(decoder, slice_of(time.text)) : write_integer(decoder, number);
}

/* With the fewest digits that give the same number back. */
static bool decode_real(struct decoder *decoder, bool is_float)
{
    struct slice bytes;
    uint64_t bits = 0;
    if (!get_bytes(&decoder->rest, is_float ? sizeof(float) : sizeof(double), &bytes))
        return false;
    memcpy(&bits, bytes.data, bytes.size);
    union {
        uint64_t bits;
        double real;
    } wide = { le64toh(bits) };
    union {
        uint32_t bits;
        float real;
    } narrow = { (uint32_t)wide.bits };
    double real = is_float ? narrow.real : wide.real;
    if (!isfinite(real))
        return write_string(decoder, slice_of(isnan(real) ? "NaN" : real > 0 ? "Infinity" : "-Infinity"));
    char text[40];
    for (int digits = is_float ? 6 : 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if ((is_float ? (float)strtod(text, NULL) : strtod(text, NULL)) == real)
            break;
    }
    return !yajl_gen_number(decoder->json, text, strlen(text));
}

static bool write_decimal(struct decoder *decoder, const struct avro_type *type, struct slice bytes)
{
    int64_t scale = type->scale;
    struct slice both = bytes;
    __attribute__((cleanup(output_clear))) struct output text = { 0 };
    return (type->logical == LOGICAL_DECIMAL ||
            (get_counted_bytes(&both, &bytes) && get_long(&both, &scale))) &&
           decimal_print(bytes, scale, &text) && !yajl_gen_number(decoder->json, text.data, text.size);
}

static bool write_uuid(struct decoder *decoder, struct slice bytes)
{
    char hex[33];
    text_hex(hex, bytes);
    scoped(char) uuid = text_format("%.8s-%.4s-%.4s-%.4s-%s", hex, hex + 8, hex + 12, hex + 16, hex + 20);
    return write_string(decoder, slice_of(uuid));
}

static bool write_duration(struct decoder *decoder, struct slice bytes)
{
    static const char *const names[] = { "months", "days", "milliseconds" };
    uint32_t numbers[LENGTH(names)];
    memcpy(numbers, bytes.data, sizeof numbers);
    bool is_written = !yajl_gen_map_open(decoder->json);
    for (size_t i = 0; i < LENGTH(names); i++)
        is_written &=
            write_string(decoder, slice_of(names[i])) && write_integer(decoder, le32toh(numbers[i]));
    return is_written && !yajl_gen_map_close(decoder->json);
}

static bool decode_bytes(struct decoder *decoder, const struct avro_type *type)
{
    struct slice bytes;
    if (!(type->kind == AVRO_FIXED ? get_bytes(&decoder->rest, type->size, &bytes)
                                   : get_counted_bytes(&decoder->rest, &bytes)))
        return false;
    if (type->kind == AVRO_STRING)
        return write_string(decoder, bytes);
    if (type->logical == LOGICAL_UUID || type->logical == LOGICAL_DURATION)
        return (type->logical == LOGICAL_UUID ? write_uuid : write_duration)(decoder, bytes);
    if (type->logical)
        return write_decimal(decoder, type, bytes);
    scoped(char) base64 = allocate(char, bytes.size / 3 * 4 + 5);
    EVP_EncodeBlock((unsigned char *)base64, (const unsigned char *)bytes.data, (int)bytes.size);
    return write_string(decoder, slice_of(base64));
}

static bool decode_record(struct decoder *decoder, const struct avro_type *type)
{
    if (yajl_gen_map_open(decoder->json))
        return false;
    array_foreach(field, type->parts, type->part_count)
        if (!write_string(decoder, field->name) || !decode(decoder, field->type))
            return false;
    return !yajl_gen_map_close(decoder->json);
}

/* A block with a negative count has its size too. */
static bool decode_items(struct decoder *decoder, const struct avro_type *type)
{
    bool is_map = type->kind == AVRO_MAP;
    if ((is_map ? yajl_gen_map_open : yajl_gen_array_open)(decoder->json))
        return false;
    for (int64_t count, size;
         get_long(&decoder->rest, &count) && (count >= 0 || get_long(&decoder->rest, &size));) {
        if (count == 0)
            return !(is_map ? yajl_gen_map_close : yajl_gen_array_close)(decoder->json);
        for (struct slice key; count != 0; count += count < 0 ? 1 : -1)
            if ((is_map && !(get_counted_bytes(&decoder->rest, &key) && write_string(decoder, key))) ||
                !decode(decoder, type->items))
                return false;
    }
    return false;
}

static bool decode_choice(struct decoder *decoder, const struct avro_type *type)
{
    int64_t index;
    if (!get_long(&decoder->rest, &index) || index < 0 || (size_t)index >= type->part_count)
        return false;
    return type->kind == AVRO_ENUM ? write_string(decoder, type->parts[index].name)
                                   : decode(decoder, type->parts[index].type);
}

static bool decode_container(struct decoder *decoder, const struct avro_type *type)
{
    if (decoder->depth++ == MAX_JSON_DEPTH) {
        decoder->problem = "is nested too deep";
        return false;
    }
    bool is_decoded = (type->kind == AVRO_RECORD ? decode_record : decode_items)(decoder, type);
    decoder->depth--;
    return is_decoded;
}

static bool decode(struct decoder *decoder, const struct avro_type *type)
{
    struct slice byte;
    if (decoder->out->size > decoder->most_bytes) {
        decoder->problem = "would be too large as JSON";
        return false;
    }
    switch (type->kind) {
    case AVRO_NULL:
        return !yajl_gen_null(decoder->json);
    case AVRO_BOOLEAN:
        return get_bytes(&decoder->rest, 1, &byte) && (uint8_t)*byte.data <= 1 &&
               !yajl_gen_bool(decoder->json, *byte.data);
    case AVRO_INT:
    case AVRO_LONG:
        return decode_integer(decoder, type);
    case AVRO_FLOAT:
    case AVRO_DOUBLE:
        return decode_real(decoder, type->kind == AVRO_FLOAT);
    case AVRO_BYTES:
    case AVRO_STRING:
    case AVRO_FIXED:
        return decode_bytes(decoder, type);
    case AVRO_ENUM:
    case AVRO_UNION:
        return decode_choice(decoder, type);
    default:
        return decode_container(decoder, type);
    }
}

static void append(void *out, const char *text, size_t size)
{
    put_bytes(out, (struct slice){ text, size });
}

bool avro_decode(const struct avro_type *type, struct slice datum, size_t most_bytes, struct output *out,
                 struct error *err)
{
    struct decoder decoder = { datum, out, most_bytes, .json = must(yajl_gen_alloc(NULL)) };
    yajl_gen_config(decoder.json, yajl_gen_print_callback, append, out);
    bool is_decoded = decode(&decoder, type) && decoder.rest.size == 0;
    yajl_gen_free(decoder.json);
    if (decoder.problem)
        return error_set(err, FAULT_ROW, "the payload %s", decoder.problem);
    return is_decoded || error_set(err, FAULT_ROW, "the payload does not follow its schema, as of byte %zu",
                                   datum.size - decoder.rest.size);
}
