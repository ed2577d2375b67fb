#include "avro/wire.h"

enum {
    MORE = 0x80,
    LONGEST_LONG = 10,
};

char *output_extend(struct output *out, size_t size)
{
    if (!out->data || out->size + size > out->capacity)
        out->data = must(realloc(out->data, out->capacity = 2 * (out->size + size) + 256));
    out->size += size;
    return out->data + out->size - size;
}

void put_bytes(struct output *out, struct slice bytes)
{
    if (bytes.size > 0)
        memcpy(output_extend(out, bytes.size), bytes.data, bytes.size);
}

void put_long(struct output *out, int64_t number)
{
    char *at = output_extend(out, LONGEST_LONG);
    uint64_t zigzag = (uint64_t)number << 1 ^ (number < 0 ? UINT64_MAX : 0);
    for (; zigzag >= MORE; zigzag >>= 7)
        *at++ = (char)(zigzag | MORE);
    *at++ = (char)zigzag;
    out->size = (size_t)(at - out->data);
}

bool get_bytes(struct slice *rest, size_t size, struct slice *bytes)
{
    if (size > rest->size)
        return false;
    *bytes = (struct slice){ rest->data, size };
    *rest = (struct slice){ rest->data + size, rest->size - size };
    return true;
}

bool get_long(struct slice *rest, int64_t *number)
{
    uint64_t zigzag = 0;
    struct slice next;
    for (unsigned shift = 0; shift < 64 && get_bytes(rest, 1, &next); shift += 7) {
        uint8_t byte = (uint8_t)*next.data;
        zigzag |= (uint64_t)(byte % MORE) << shift;
        *number = (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
        if (byte < MORE)
            return shift < 63 || byte <= 1;
    }
    return false;
}

bool get_counted_bytes(struct slice *rest, struct slice *bytes)
{
    int64_t size;
    return get_long(rest, &size) && size >= 0 && get_bytes(rest, (size_t)size, bytes);
}
