#include "relay/marker.h"

#include <endian.h>

struct __attribute__((packed)) entry_1 {
    uint64_t identity;
    uint64_t rest_of_identity;
    char ref[14];
    char fate;
};

struct __attribute__((packed)) entry_2 {
    struct row_ref ref;
    uint64_t identity;
    uint64_t id;
    uint64_t content;
    uint32_t mapping;
    char fate;
};

struct __attribute__((packed)) marker_2 {
    char format;
    uint64_t xid;
    struct entry_2 entries[];
};

struct slice marker_write(struct arena *arena, struct marker marker)
{
    size_t size = sizeof(struct marker_2) + marker.count * sizeof(struct entry_2);
    struct marker_2 *stored = arena_alloc(arena, size);
    stored->format = 2;
    stored->xid = htobe64(marker.xid);
    array_foreach(row, marker.rows, marker.count)
        stored->entries[row - marker.rows] = (struct entry_2){
            .ref = row->ref,
            .identity = htobe64(row->print.identity),
            .id = htobe64(row->print.id),
            .content = htobe64(row->print.content),
            .mapping = htobe32(row->print.mapping),
            .fate = (row->is_settling ? "SD" : "sd")[row->is_dead],
        };
    return (struct slice){ (const char *)stored, size };
}

static struct marker read_1(struct arena *arena, const struct entry_1 *entries, size_t count)
{
    struct marker marker = { 0, arena_array(arena, struct marker_row, count), count };
    array_foreach(entry, entries, count) {
        struct marker_row *row = &marker.rows[entry - entries];
        memcpy(&row->ref, entry->ref, sizeof entry->ref);
        row->print.id = row->print.identity = be64toh(entry->identity);
        row->is_dead = entry->fate == 'D';
    }
    return marker;
}

static struct marker read_2(struct arena *arena, const struct marker_2 *stored, size_t count)
{
    struct marker marker = { be64toh(stored->xid), arena_array(arena, struct marker_row, count), count };
    for (size_t i = 0; i < count; i++) {
        struct entry_2 entry = stored->entries[i];
        marker.rows[i] = (struct marker_row){
            .ref = entry.ref,
            .print = { be64toh(entry.identity), be64toh(entry.id), be64toh(entry.content),
                       be32toh(entry.mapping) },
            .is_dead = entry.fate == 'D' || entry.fate == 'd',
            .is_settling = entry.fate == 'S' || entry.fate == 'D',
        };
    }
    return marker;
}

bool marker_read(struct arena *arena, struct slice bytes, struct marker *marker, struct error *err)
{
    if (bytes.size % sizeof(struct entry_1) == 1 && bytes.data[0] == 1) {
        *marker =
            read_1(arena, (const struct entry_1 *)(bytes.data + 1), bytes.size / sizeof(struct entry_1));
        return true;
    }
    if (bytes.size % sizeof(struct entry_2) == sizeof(struct marker_2) && bytes.data[0] == 2) {
        *marker = read_2(arena, (const struct marker_2 *)bytes.data, bytes.size / sizeof(struct entry_2));
        return true;
    }
    error_set(err, FAULT_OUTBOX, "the last exactly-once marker is not in a format that this version knows");
    return error_hint(err, "run the version of outboxd that wrote it, or a later one");
}
