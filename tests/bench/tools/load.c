/* The application: runs a statement for each number, in a transaction each, and prints when each began and
 * when its commit was acknowledged. A writer takes every WRITERS-th number. A RATE of 0 is flat out. */
#include <pthread.h>

#include "session.h"

struct load {
    long first, count, rate, writers;
    int64_t start;
    int64_t *began, *committed;
};

struct writer {
    const struct load *load;
    long place;
    PGconn *conn;
    pthread_t thread;
};

static void *write_share(void *argument)
{
    const struct writer *writer = argument;
    const struct load *load = writer->load;
    for (long i = writer->place; i < load->count; i += load->writers) {
        char number[24];
        const char *parameter = number;
        snprintf(number, sizeof number, "%ld", load->first + i);
        if (load->rate > 0)
            sleep_until(load->start + i * MICROSECONDS / load->rate);
        load->began[i] = now();
        expect(writer->conn, PQexecPrepared(writer->conn, "", 1, &parameter, NULL, NULL, 0),
               PGRES_COMMAND_OK);
        load->committed[i] = now();
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 7)
        errx(EXIT_USAGE, "usage: load URL SQL FIRST COUNT RATE WRITERS");
    struct load load = {
        .first = number_argument(argv[3]),
        .count = number_argument(argv[4]),
        .rate = number_argument(argv[5]),
        .writers = number_argument(argv[6]),
    };
    load.began = zeroed(load.count, sizeof(int64_t));
    load.committed = zeroed(load.count, sizeof(int64_t));
    struct writer *writers = zeroed(load.writers, sizeof *writers);
    for (long i = 0; i < load.writers; i++) {
        writers[i] = (struct writer){ .load = &load, .place = i, .conn = open_session(argv[1]) };
        prepare(writers[i].conn, "", argv[2]);
    }

    load.start = now();
    for (long i = 0; i < load.writers; i++)
        if (pthread_create(&writers[i].thread, NULL, write_share, &writers[i]) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    for (long i = 0; i < load.writers; i++) {
        pthread_join(writers[i].thread, NULL);
        PQfinish(writers[i].conn);
    }

    printf("{\"began\":");
    print_numbers(load.began, load.count);
    printf(",\"committed\":");
    print_numbers(load.committed, load.count);
    puts("}");
    return EXIT_SUCCESS;
}
