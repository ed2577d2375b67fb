#include "cursor/position.h"

#include "unit.h"

/* As format 1 stores it: later versions must read these very bytes. */
static const char format_1[] = "\1\4db/t\xac\2"
                               "\xab\2\7\xff\xff\xff\xff\xff\xff\xff\xff\xff\1\2\x08\3\4\5"
                               "\1\xa2\2\1"
                               "\2\5\0\x0f\x09";
#define FORMAT_1 ((struct slice){ format_1, sizeof format_1 - 1 })

TEST(a_stored_position_is_read_and_written_the_same)
{
    scoped_struct(arena) arena = arena_new();
    struct cursor_position position = { 0 };
    struct error err;
    ck_assert(position_read(arena, FORMAT_1, &position, &err));
    ck_assert_str_eq(position.table, "db/t");
    ck_assert(position.read_to == 300 && position_next_id(&position) == 290);
    ck_assert(position.witness.id == 299 && position.witness.content == -1 && position.witness.drawn == 5);
    for (int64_t id = 0; id < 40; id++)
        ck_assert(ranges_have(position.gaps, id) == (id == 5 || (id >= 20 && id <= 29)));
    ck_assert(slice_equal(position_write(arena, &position), FORMAT_1));
    position_clear(&position);
}

TEST(a_position_that_is_cut_short_or_of_another_format_is_refused)
{
    scoped_struct(arena) arena = arena_new();
    struct slice later = arena_copy(arena, FORMAT_1);
    *(char *)later.data = 2;
    for (size_t size = 0; size <= FORMAT_1.size; size++) {
        struct cursor_position position = { 0 };
        struct error err;
        ck_assert(!position_read(arena, size < FORMAT_1.size ? (struct slice){ format_1, size } : later,
                                 &position, &err));
        assert_contains(err.message, "format");
        position_clear(&position);
    }
}

SEEDED_TEST(ranges_are_the_set_that_was_added_less_what_was_removed, 50)
{
    enum {
        IDS = 200
    };
    unsigned dice = (unsigned)seed;
    bool is_in[IDS];
    int64_t removed[IDS];
    size_t count = 0;
    struct ranges ranges = { 0 };
    for (int64_t id = 0; id < IDS; id++) {
        is_in[id] = rand_r(&dice) % 4 > 0;
        if (is_in[id])
            ranges_append(&ranges, (struct range){ id, id });
        if (rand_r(&dice) % 4 == 0)
            is_in[removed[count++] = id] = false;
    }
    ranges_remove(&ranges, removed, count);
    for (int64_t id = 0; id < IDS; id++)
        ck_assert(ranges_have(ranges, id) == is_in[id]);
    ranges_clear(&ranges);
}
