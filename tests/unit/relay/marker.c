#include "relay/marker.h"

#include "unit.h"

/* tests/fixtures has the markers that releases wrote. */
TEST(a_marker_is_read_as_it_was_written)
{
    scoped_struct(arena) arena = arena_new();
    struct marker_row rows[4] = { 0 };
    for (unsigned i = 0; i < LENGTH(rows); i++) {
        memset(&rows[i].ref, (int)('a' + i), sizeof rows[i].ref);
        rows[i].print = (struct fingerprint){ UINT64_MAX - i, 10 + i, UINT64_C(1) << 40 | i, 30 + i };
        rows[i].is_dead = i & 1;
        rows[i].is_settling = i & 2;
    }
    struct marker read;
    struct error err;
    ck_assert(
        marker_read(arena, marker_write(arena, (struct marker){ 77, rows, LENGTH(rows) }), &read, &err));
    ck_assert(read.xid == 77 && read.count == LENGTH(rows));
    for (size_t i = 0; i < LENGTH(rows); i++) {
        const struct marker_row *row = &read.rows[i];
        ck_assert_mem_eq(&row->ref, &rows[i].ref, sizeof row->ref);
        ck_assert(row->print.identity == rows[i].print.identity && row->print.id == rows[i].print.id);
        ck_assert(row->print.content == rows[i].print.content && row->print.mapping == rows[i].print.mapping);
        ck_assert(row->is_dead == rows[i].is_dead && row->is_settling == rows[i].is_settling);
    }
}

TEST(a_marker_of_another_format_stops_the_outbox)
{
    scoped_struct(arena) arena = arena_new();
    const char *const markers[] = { NULL, "", "\3", "\1short", "\2short" };
    array_foreach(marker, markers, LENGTH(markers)) {
        struct error err;
        ck_assert(!marker_read(arena, slice_of(*marker), &(struct marker){ 0 }, &err));
        ck_assert_int_eq(err.kind, FAULT_OUTBOX);
    }
}
