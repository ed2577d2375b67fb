#include "observe/traceparent.h"

#include "base/memory.h"
#include "unit.h"

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define IDS "-" TRACE "-00f067aa0ba902b7-"

TEST(valid_traceparents_are_read)
{
    struct traceparent parsed;
    ck_assert(traceparent_parse(slice_of("00" IDS "00"), &parsed) && !parsed.sampled);
    ck_assert(traceparent_parse(slice_of("cc" IDS "ff-more"), &parsed) && parsed.sampled &&
              parsed.flags == 3);
    ck_assert_str_eq(parsed.trace_id, TRACE);
    ck_assert_str_eq(parsed.span_id, "00f067aa0ba902b7");
}

TEST(invalid_traceparents_are_refused)
{
    static const char *const invalid[] = {
        NULL,
        "",
        ("00" IDS),
        ("00" IDS "1"),
        ("00" IDS "01-"),
        ("00" IDS "0A"),
        ("ff" IDS "01"),
        ("cc" IDS "01more"),
        ("00-" TRACE "-0000000000000000-01"),
        "00-00000000000000000000000000000000-00f067aa0ba902b7-01",
    };
    struct traceparent parsed;
    array_foreach(text, invalid, LENGTH(invalid))
        ck_assert_msg(!traceparent_parse(slice_of(*text), &parsed), "accepted %s", *text);
}
