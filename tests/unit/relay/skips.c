#include "relay/skips.h"

#include "unit.h"

TEST(a_letter_answers_only_the_request_that_it_was_written_for)
{
    scoped_struct(arena) arena = arena_new();
    uint64_t letter, first, second;
    ck_assert(!skips_ask("orders", "1", &letter));
    ck_assert_str_eq(skips_find("orders", arena, &first), "1");
    skips_note_letter(first, 11);
    ck_assert(skips_ask("orders", "1", &letter));
    ck_assert_uint_eq(letter, 11);

    ck_assert(!skips_ask("orders", "2", &letter));
    ck_assert_str_eq(skips_find("orders", arena, &second), "2");
    skips_note_letter(first, 11);
    ck_assert(!skips_ask("orders", "2", &letter));
    skips_note_letter(second, 22);
    ck_assert(skips_ask("orders", "2", &letter));
    ck_assert_uint_eq(letter, 22);
}
