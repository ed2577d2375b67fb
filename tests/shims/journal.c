/* Stands in for libsystemd's, and writes each entry to stderr, so that nothing reaches this machine's
 * journal. */
#define SD_JOURNAL_SUPPRESS_LOCATION

#include <stdio.h>
#include <systemd/sd-journal.h>

int sd_journal_sendv(const struct iovec *iov, int n)
{
    for (int i = 0; i < n; i++)
        fprintf(stderr, "%.*s\n", (int)iov[i].iov_len, (const char *)iov[i].iov_base);
    return 0;
}
