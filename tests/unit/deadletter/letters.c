#include <inttypes.h>

#include "deadletter/joiner.h"
#include "deadletter/letter.h"
#include "deadletter/marks.h"
#include "unit.h"

static const char owner[] = "orders";

struct dice {
    struct arena *arena;
    unsigned seed;
};

static size_t roll(struct dice *dice, size_t sides)
{
    return (size_t)rand_r(&dice->seed) % sides;
}

/* Null, empty, short or long. */
static struct slice any_bytes(struct dice *dice)
{
    size_t kind = roll(dice, 8);
    size_t size = kind < 2 ? 0 : 1 + roll(dice, kind < 7 ? 40 : 3000);
    char *bytes = kind ? arena_alloc(dice->arena, size + 1) : NULL;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (char)roll(dice, 256);
    return (struct slice){ bytes, size };
}

static struct letter any_letter(struct dice *dice)
{
    static const char *const names[] = { "id", "", LETTER_ID, LETTER_PART, LETTER_PACKED, LETTER_FORMAT };
    struct letter letter = { owner, "letters", .error = "refused", .offset = -1 };
    struct record *record = &letter.record;
    record->topic = any_bytes(dice);
    record->key = any_bytes(dice);
    record->payload = any_bytes(dice);
    record->partition = roll(dice, 2) ? ANY_PARTITION : (int32_t)roll(dice, 100);
    record->timestamp = roll(dice, 2) ? 0 : (int64_t)roll(dice, 1000) << 32;
    record->header_count = roll(dice, 4);
    record->headers = arena_array(dice->arena, struct header, record->header_count);
    array_foreach(header, record->headers, record->header_count)
        *header = (struct header){ slice_of(names[roll(dice, LENGTH(names))]), any_bytes(dice) };
    letter.id = roll(dice, INT32_MAX) << 32 | roll(dice, INT32_MAX);
    letter.attempts = (unsigned)roll(dice, 9);
    letter.is_whole_row = roll(dice, 4) == 0;
    letter.failed_at = (usec_t)roll(dice, 1000) * DAY;
    return letter;
}

static void assert_same(const struct dead_letter *read, const struct letter *written)
{
    const struct record *record = &written->record;
    ck_assert_ptr_nonnull(read);
    ck_assert_str_eq(read->id, letter_id(written->id).text);
    ck_assert_str_eq(read->error.data, written->error);
    ck_assert(slice_equal(read->failed_at, slice_of(clock_format(written->failed_at).text)));
    ck_assert(read->attempts == written->attempts && read->is_whole_row == written->is_whole_row);
    ck_assert(slice_equal(read->record.topic, record->topic) && slice_equal(read->record.key, record->key));
    ck_assert(slice_equal(read->record.payload, record->payload));
    ck_assert(read->record.partition == record->partition && read->record.timestamp == record->timestamp);
    ck_assert_uint_eq(read->record.header_count, record->header_count);
    for (size_t i = 0; i < record->header_count; i++)
        ck_assert(slice_equal(read->record.headers[i].name, record->headers[i].name) &&
                  slice_equal(read->record.headers[i].value, record->headers[i].value));
}

SEEDED_TEST(interleaved_letters_are_read_as_they_were_written, 100)
{
    scoped_struct(arena) arena = arena_new();
    struct dice dice = { arena, (unsigned)seed };
    struct joiner joiner = { .owner = owner };
    struct letter letters[20];
    struct records unread[LENGTH(letters)];
    for (size_t i = 0; i < LENGTH(letters); i++) {
        letters[i] = any_letter(&dice);
        unread[i] = letter_records(arena, &letters[i], roll(&dice, 3) ? (size_t)128 << roll(&dice, 4) : 0);
        /* An attempt that was cut short. */
        for (size_t part = 0, written = roll(&dice, unread[i].count); part < written; part++)
            ck_assert_ptr_null(joiner_add(&joiner, &unread[i].items[part]));
    }

    for (size_t left = LENGTH(letters); left > 0;) {
        size_t i = roll(&dice, LENGTH(letters));
        if (unread[i].count == 0)
            continue;
        scoped_struct(dead_letter) read = joiner_add(&joiner, unread[i].items++);
        if (--unread[i].count > 0) {
            ck_assert_ptr_null(read);
        } else {
            assert_same(read, &letters[i]);
            left--;
        }
    }
    ck_assert_ptr_null(joiner.drafts);
    ck_assert_uint_eq(joiner.foreign, 0);
}

static struct letter split_letter(struct arena *arena, char filling, usec_t failed_at)
{
    return (struct letter){ owner,
                            "letters",
                            .record.payload = { memset(arena_alloc(arena, 300), filling, 300), 300 },
                            .error = "refused",
                            .failed_at = failed_at,
                            .offset = -1 };
}

TEST(a_late_attempt_neither_spoils_nor_mixes_with_the_one_that_completes)
{
    scoped_struct(arena) arena = arena_new();
    struct joiner joiner = { .owner = owner };
    struct letter current = split_letter(arena, 'a', 2 * SECOND);
    struct letter late = split_letter(arena, 'b', SECOND);
    const struct record *ours = letter_records(arena, &current, 128).items;
    const struct record *theirs = letter_records(arena, &late, 128).items;
    const struct record before[] = { ours[0], theirs[0], theirs[1], ours[2], ours[1], ours[1] };
    array_foreach(record, before, LENGTH(before))
        ck_assert_ptr_null(joiner_add(&joiner, record));
    scoped_struct(dead_letter) read = joiner_add(&joiner, &ours[2]);
    assert_same(read, &current);
    ck_assert_ptr_null(joiner.drafts);
}

TEST(a_packed_value_that_ends_inside_a_field_is_no_letter)
{
    static const char packed[] = "\0\0\0\1t\xff\xff\xff\xff\0\0\0\2pp";
    struct header notes[] = { { slice_of(LETTER_ID), slice_of("0123456789abcdef") },
                              { slice_of(LETTER_OUTBOX), slice_of(owner) },
                              { slice_of(LETTER_PACKED), slice_of("true") } };
    struct joiner joiner = { .owner = owner };
    for (size_t size = 0; size <= sizeof packed; size++) {
        struct record record = { .payload = { packed, size },
                                 .headers = notes,
                                 .header_count = LENGTH(notes) };
        scoped_struct(dead_letter) read = joiner_add(&joiner, &record);
        ck_assert((read != NULL) == (size == sizeof packed - 1));
    }
}

SEEDED_TEST(marks_give_back_the_last_one_of_each_id, 5)
{
    scoped_struct(arena) arena = arena_new();
    struct dice dice = { arena, (unsigned)seed };
    uint8_t expected[50] = { 0 };
    struct error err;
    scoped_struct(marks) marks = marks_new(LENGTH(expected), &err);
    for (int turn = 0; turn < 300; turn++) {
        uint64_t id = roll(&dice, LENGTH(expected));
        uint8_t mark = (uint8_t)(1 + roll(&dice, 255));
        uint8_t before;
        ck_assert(marks_swap(marks, arena_format(arena, "%016" PRIx64, id << 58), mark, &before, &err));
        ck_assert_uint_eq(before, expected[id]);
        expected[id] = mark;
    }
}
