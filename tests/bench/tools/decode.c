/* What the server can decode: starts replication, discards what pgoutput sends, and prints the microseconds
 * from the first insert to the COUNT-th. */
#include <poll.h>

#include "session.h"

enum {
    KIND_AT = 25, /* behind 'w', two positions and a time */
    NAP_MICROSECONDS = 500,
};

/* A reader that blocks has the server wake it for each message, which slows the server down. */
static void read_more(PGconn *conn)
{
    struct pollfd socket = { .fd = PQsocket(conn), .events = POLLIN };
    while (poll(&socket, 1, 0) == 0)
        sleep_until(now() + NAP_MICROSECONDS);
    check(conn, PQconsumeInput(conn));
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(EXIT_USAGE, "usage: decode URL START_REPLICATION_COMMAND COUNT");
    long count = number_argument(argv[3]);
    PGconn *conn = open_session(argv[1]);
    expect(conn, PQexec(conn, argv[2]), PGRES_COPY_BOTH);

    int64_t start = 0;
    for (long inserts = 0; inserts < count;) {
        char *message = NULL;
        int size = PQgetCopyData(conn, &message, 1);
        check(conn, size >= 0);
        if (size == 0)
            read_more(conn);
        else if (size > KIND_AT && message[0] == 'w' && message[KIND_AT] == 'I' && inserts++ == 0)
            start = now();
        PQfreemem(message);
    }
    printf("%ld\n", now() - start);
    PQfinish(conn);
    return EXIT_SUCCESS;
}
