#define SD_JOURNAL_SUPPRESS_LOCATION

#include "observe/log.h"

#include <sys/stat.h>
#include <systemd/sd-journal.h>
#include <unistd.h>

#include "base/text.h"
#include "unit.h"

static char journal[1024];

/* Stands in for libsystemd's, so that nothing reaches this machine's journal. */
int sd_journal_sendv(const struct iovec *iov, int n)
{
    for (int i = 0; i < n; i++)
        strcat(strncat(journal, iov[i].iov_base, iov[i].iov_len), "|"); // NOLINT(*.strcpy)
    return 0;
}

/* Gives what one line puts on stderr. `inode_offset` is 0 when the environment is to call that the journal.
 */
static const char *stderr_of_a_line(bool is_inbox, enum log_format format, unsigned inode_offset)
{
    static char text[1024];
    FILE *file = tmpfile();
    struct stat about;
    int real_stderr = dup(STDERR_FILENO);
    dup2(fileno(file), STDERR_FILENO);
    fstat(STDERR_FILENO, &about);
    scoped(char) stream =
        text_format("%ju:%ju", (uintmax_t)about.st_dev, (uintmax_t)about.st_ino + inode_offset);
    setenv("JOURNAL_STREAM", stream, true);

    *journal = '\0';
    log_configure((struct log_config){ LEVEL_INFO, format });
    log_use(&(struct log_context){ "orders", is_inbox, .lane = "2" });
    log_debug("below the level");
    log_line(LEVEL_WARN, "mend it", "key %s", "a\nPRIORITY=0 \"\xff");
    log_use(NULL);
    dup2(real_stderr, STDERR_FILENO);
    close(real_stderr);
    rewind(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return text;
}

TEST(journal_gets_fields_when_it_is_stderr)
{
    ck_assert_str_eq(stderr_of_a_line(false, FORMAT_TEXT, 0), "");
    ck_assert_str_eq(journal,
                     "MESSAGE=orders lane 2: key a\\x0aPRIORITY=0 \"\\xff\n  hint: mend it|PRIORITY=4|"
                     "SYSLOG_IDENTIFIER=outboxd|OUTBOX=orders|LANE=2|HINT=mend it|");
}

TEST(redirected_stderr_gets_text_or_json)
{
    ck_assert_str_eq(strchr(stderr_of_a_line(false, FORMAT_TEXT, 1), ' '),
                     " warn  orders lane 2: key a\\x0aPRIORITY=0 \"\\xff\n  hint: mend it\n");
    ck_assert_str_eq(strchr(stderr_of_a_line(false, FORMAT_JSON, 1), ','),
                     ",\"level\":\"warn\",\"outbox\":\"orders\",\"lane\":2,"
                     "\"message\":\"key a\\\\x0aPRIORITY=0 \\\"\\\\xff\",\"hint\":\"mend it\"}\n");
    ck_assert_str_eq(journal, "");
}

TEST(inbox_has_the_field_that_its_metrics_have)
{
    stderr_of_a_line(true, FORMAT_TEXT, 0);
    assert_contains(journal, "|INBOX=orders|");
    const char *json = stderr_of_a_line(true, FORMAT_JSON, 1);
    assert_contains(json, ",\"inbox\":\"orders\",");
}

TEST(repeats_are_left_out_and_counted_in_the_next_minute)
{
    static const char noisy[] = "noisy";
    struct throttle throttle = { 0 };
    unsigned left_out;
    for (int line = 0; line < LINES_PER_MINUTE + 7; line++)
        ck_assert_int_eq(throttle_allows(&throttle, noisy, line * SECOND, &left_out),
                         line < LINES_PER_MINUTE);
    ck_assert(throttle_allows(&throttle, "another", MINUTE - 1, &left_out));
    ck_assert(!throttle_allows(&throttle, noisy, MINUTE - 1, &left_out));
    ck_assert(throttle_allows(&throttle, noisy, MINUTE, &left_out));
    ck_assert_uint_eq(left_out, 8);
    ck_assert(throttle_allows(&throttle, noisy, MINUTE, &left_out));
    ck_assert_uint_eq(left_out, 0);
}
