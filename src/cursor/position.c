#include "cursor/position.h"

#include "base/text.h"

enum {
    FORMAT = 1,
    WITNESS_NUMBERS = sizeof(struct witness) / sizeof(int64_t),
    MORE = 0x80,
};

static void put(FILE *out, uint64_t number)
{
    for (; number >= MORE; number >>= 7)
        putc_unlocked((int)(number % MORE | MORE), out);
    putc_unlocked((int)number, out);
}

static void put_ranges(FILE *out, struct ranges ranges)
{
    uint64_t last = 0;
    put(out, ranges.count);
    array_foreach(range, ranges.items, ranges.count) {
        put(out, (uint64_t)range->first - last);
        last = (uint64_t)range->last;
        put(out, last - (uint64_t)range->first);
    }
}

struct slice position_write(struct arena *arena, const struct cursor_position *position)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    put(out, FORMAT);
    put(out, strlen(position->table));
    fputs(position->table, out);
    put(out, (uint64_t)position->read_to);
    uint64_t witness[WITNESS_NUMBERS];
    memcpy(witness, &position->witness, sizeof witness);
    array_foreach(number, witness, WITNESS_NUMBERS)
        put(out, *number);
    put_ranges(out, position->unsent);
    put_ranges(out, position->gaps);
    char *bytes = writer_close(&writer);
    arena_adopt(arena, bytes, free);
    return (struct slice){ bytes, writer.size };
}

/* Past the end it gives 0, and leaves `rest` null. */
static uint64_t get(struct slice *rest)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && rest->size > 0; shift += 7) {
        uint8_t byte = (uint8_t)*rest->data++;
        rest->size--;
        number |= (uint64_t)(byte % MORE) << shift;
        if (byte < MORE)
            return number;
    }
    *rest = (struct slice){ 0 };
    return 0;
}

static bool get_ranges(struct slice *rest, int64_t up_to, uint64_t most_ids, struct ranges *ranges)
{
    struct range range = { 0 };
    for (uint64_t left = get(rest); left > 0; left--) {
        int64_t below = ranges->count > 0 ? range.last : NO_ID;
        range.first = (int64_t)((uint64_t)range.last + get(rest));
        uint64_t span = get(rest);
        range.last = (int64_t)((uint64_t)range.first + span);
        if (!rest->data || range.first <= below || range.last < range.first || range.last > up_to ||
            span >= most_ids)
            return false;
        most_ids -= span + 1;
        ranges_append(ranges, range);
    }
    return rest->data;
}

static bool get_position(struct arena *arena, struct slice rest, struct cursor_position *position)
{
    if (get(&rest) != FORMAT)
        return false;
    uint64_t length = get(&rest);
    if (!rest.data || length > rest.size)
        return false;
    position->table = arena_copy(arena, (struct slice){ rest.data, length }).data;
    rest = (struct slice){ rest.data + length, rest.size - length };
    position->read_to = (int64_t)get(&rest);
    uint64_t witness[WITNESS_NUMBERS];
    array_foreach(number, witness, WITNESS_NUMBERS)
        *number = get(&rest);
    memcpy(&position->witness, witness, sizeof witness);
    return position->read_to < INT64_MAX &&
           get_ranges(&rest, position->read_to, MAX_UNSENT, &position->unsent) &&
           get_ranges(&rest, position->read_to, UINT64_MAX, &position->gaps) && rest.size == 0;
}

bool position_read(struct arena *arena, struct slice bytes, struct cursor_position *position,
                   struct error *err)
{
    if (get_position(arena, bytes, position))
        return true;
    error_set(err, FAULT_OUTBOX, "the stored position is not in a format that this version knows");
    return error_hint(err,
                      "run the version of outboxd that wrote it, or a later one; or: outboxd cursor set ID");
}

void position_clear(struct cursor_position *position)
{
    ranges_clear(&position->unsent);
    ranges_clear(&position->gaps);
}
