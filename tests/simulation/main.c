#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "simulation.h"

static const char usage[] =
    "usage: simulation [--seed FIRST] [--events LEAST] [--faults LEAST] [--verbose] | --contract\n"
    "Runs one seed after another until it has seen that many. With neither number it runs one.\n";

static bool passes(uint64_t seed, struct totals *totals)
{
    pid_t child = fork();
    if (child == 0)
        schedule_run(seed, totals);
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static double seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char **arguments)
{
    static const struct option options[] = {
        { "seed", required_argument, NULL, 's' },   { "events", required_argument, NULL, 'e' },
        { "faults", required_argument, NULL, 'f' }, { "verbose", no_argument, NULL, 'v' },
        { "contract", no_argument, NULL, 'c' },     { 0 },
    };
    uint64_t first = 1;
    struct totals wanted = { 0 };
    for (int option; (option = getopt_long(count, arguments, "", options, NULL)) != -1;) {
        if (option == '?') {
            fputs(usage, stderr);
            return 2;
        }
        if (option == 'c')
            run_contract();
        is_verbose |= option == 'v';
        if (optarg)
            *(option == 's'   ? &first
              : option == 'e' ? &wanted.events
                              : &wanted.faults) = strtoull(optarg, NULL, 10);
    }

    setvbuf(stdout, NULL, _IOLBF, 0);
    struct totals *totals =
        mmap(NULL, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    double start = seconds();
    uint64_t seed = first;
    do {
        if (!passes(seed, totals)) {
            printf("Seed %" PRIu64 " failed, after %.1f s. To replay it: %s --seed %" PRIu64 " --verbose\n",
                   seed, seconds() - start, *arguments, seed);
            return EXIT_FAILURE;
        }
        seed++;
    } while (totals->events < wanted.events || totals->faults < wanted.faults);
    printf("Seeds %" PRIu64 " to %" PRIu64 ": %" PRIu64 " events, %" PRIu64
           " faults, no violation, in %.0f s.\n",
           first, seed - 1, totals->events, totals->faults, seconds() - start);
    return EXIT_SUCCESS;
}
