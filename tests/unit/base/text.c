#include "base/text.h"

#include "base/topic.h"
#include "unit.h"

TEST(printable_text_keeps_letters_and_defuses_the_rest)
{
    scoped(char) shown = text_printable((struct slice){ "żó\033[2J\n\xff\0\xc2\x9b!", 14 });
    ck_assert_str_eq(shown, "żó\\x1b[2J\\x0a\\xff\\x00\\xc2\\x9b!");
}

TEST(a_copy_never_ends_in_half_a_character)
{
    char copy[5];
    text_copy(copy, sizeof copy, "ab€");
    ck_assert_str_eq(copy, "ab");
}

TEST(topic_names_follow_kafkas_rule)
{
    char longest[TOPIC_NAME_MAX + 1];
    memset(longest, 'x', sizeof longest);
    ck_assert(topic_name_is_legal(slice_of("Orders.v1_eu-west")));
    ck_assert(topic_name_is_legal((struct slice){ longest, TOPIC_NAME_MAX }));
    ck_assert(!topic_name_is_legal((struct slice){ longest, TOPIC_NAME_MAX + 1 }));
    const char *const illegal[] = { NULL, "", ".", "..", "a b", "é", "a/b" };
    array_foreach(name, illegal, LENGTH(illegal))
        ck_assert(!topic_name_is_legal(slice_of(*name)));
}
