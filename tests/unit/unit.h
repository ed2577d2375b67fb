/* `TEST(name) { … }` registers itself, in a Check test case that is named for its file. */
#pragma once

#include <check.h>

void unit_register(const char *file, const TTest *test, int runs);

/* Runs once for each `seed` from 0 up; a failure names the seed as its iteration. */
#define SEEDED_TEST(name, seeds)                                              \
    static void name##_body(int seed);                                        \
    __attribute__((constructor)) static void name##_register(void)            \
    {                                                                         \
        static const TTest test = { #name, name##_body, __FILE__, __LINE__ }; \
        unit_register(__FILE__, &test, seeds);                                \
    }                                                                         \
    static void name##_body(int seed __attribute__((unused)))

#define TEST(name) SEEDED_TEST(name, 1)

#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part), "\"%s\" does not contain \"%s\"", text, part)
