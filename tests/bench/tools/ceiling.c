/* The database's ceiling: claims and settles an outbox on one connection, discarding the rows.
 * It is given every advantage: prepared statements, binary results, and two round trips a batch. */
#include <arpa/inet.h>

#include "session.h"

enum {
    TID_OID = 27,
    TID_BYTES = 6,
    BINARY = 1,
};

static void queue(PGconn *conn, const char *name, const char *parameter, int length)
{
    const int format = BINARY;
    check(conn, PQsendQueryPrepared(conn, name, parameter ? 1 : 0, &parameter, &length, &format, BINARY));
}

/* Runs what is queued. Returns the rows of the statement that has any, or NULL; the caller clears them. */
static PGresult *round_trip(PGconn *conn)
{
    PGresult *rows = NULL;

    check(conn, PQpipelineSync(conn));
    for (;;) {
        PGresult *result = PQgetResult(conn);
        if (!result) {
            check(conn, PQstatus(conn) == CONNECTION_OK);
            continue;
        }
        ExecStatusType status = PQresultStatus(result);
        if (status == PGRES_TUPLES_OK) {
            rows = result;
            continue;
        }
        PQclear(result);
        if (status == PGRES_PIPELINE_SYNC)
            return rows;
        check(conn, status == PGRES_COMMAND_OK);
    }
}

static void put_int32(FILE *out, int value)
{
    uint32_t wire = htonl((uint32_t)value);
    fwrite(&wire, sizeof(wire), 1, out);
}

/* Queues the settling of the rows, whose first column is their ctid, as a tid[] in binary form. */
static void queue_settle(PGconn *conn, const PGresult *rows)
{
    char *array = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&array, &size);
    if (!out)
        abort();

    /* Dimensions, whether there are NULLs, element type, length, lower bound. */
    const int header[] = { 1, 0, TID_OID, PQntuples(rows), 1 };
    for (size_t i = 0; i < sizeof(header) / sizeof(header[0]); i++)
        put_int32(out, header[i]);
    for (int row = 0; row < PQntuples(rows); row++) {
        put_int32(out, TID_BYTES);
        fwrite(PQgetvalue(rows, row, 0), TID_BYTES, 1, out);
    }
    fclose(out);
    queue(conn, "settle", array, (int)size);
    free(array);
}

static int drain_batch(PGconn *conn)
{
    queue(conn, "begin", NULL, 0);
    queue(conn, "claim", NULL, 0);
    PGresult *rows = round_trip(conn);
    int count = PQntuples(rows);

    queue_settle(conn, rows);
    queue(conn, "commit", NULL, 0);
    PQclear(round_trip(conn));
    PQclear(rows);
    return count;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        errx(EXIT_USAGE, "usage: ceiling URL CLAIM_SQL SETTLE_SQL");
    PGconn *conn = open_session(argv[1]);
    prepare(conn, "begin", "BEGIN");
    prepare(conn, "claim", argv[2]);
    prepare(conn, "settle", argv[3]);
    prepare(conn, "commit", "COMMIT");
    check(conn, PQenterPipelineMode(conn));
    while (drain_batch(conn) > 0)
        continue;
    PQfinish(conn);
    return EXIT_SUCCESS;
}
