/* The linker sends the clock, the waits and the log here. A relay that waits lets the others run. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/text.h"
#include "simulation.h"

enum {
    STACK_BYTES = 512 << 10,
    MOST_LOOKS = 1000000, /* at a clock that stands still */
};

usec_t now = SECOND;
bool is_verbose;
struct process *processes[MAX_RELAYS];
struct process *current;

static uint64_t dice;
static unsigned looks;

void seed_dice(uint64_t seed)
{
    dice = seed;
}

/* SplitMix64. */
unsigned roll(unsigned sides)
{
    uint64_t bits = dice += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (unsigned)((bits ^ bits >> 31) % sides);
}

usec_t roll_between(usec_t least, usec_t most)
{
    usec_t floor = least << roll((unsigned)(64 - __builtin_clzll((uint64_t)(most / least))));
    usec_t rolled = floor + roll((unsigned)floor);
    return MIN(rolled, most);
}

static void print(const char *lead, const char *format, va_list arguments)
{
    scoped(char) text = text_vformat(format, arguments);
    printf("%11.6f %s%s\n", (double)now / SECOND, lead, text);
}

void note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (is_verbose)
        print("", format, arguments);
    va_end(arguments);
}

void violation(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print("VIOLATION: ", format, arguments);
    va_end(arguments);
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

void process_start(unsigned slot, void (*run)(void), usec_t at)
{
    struct process *process = processes[slot] = allocate(struct process, 1);
    *process = (struct process){ allocate(ucontext_t, 1), .stop.fd = -1, .wake_at = at };
    getcontext(process->context);
    process->context->uc_stack = (stack_t){ .ss_sp = must(malloc(STACK_BYTES)), .ss_size = STACK_BYTES };
    makecontext(process->context, run, 0);
}

static usec_t due_at(const struct process *process)
{
    return process ? MAX(process->wake_at, process->frozen_until) : NEVER;
}

static struct process *next_to_run(void)
{
    for (;;) {
        struct process *next = processes[due_at(processes[1]) < due_at(processes[0])];
        usec_t broker_due = broker_next_due();
        usec_t schedule_due = schedule_next_due();
        usec_t due = MIN(MIN(broker_due, schedule_due), due_at(next));
        looks = due > now ? 0 : looks;
        now = MAX(now, due);
        table_end_silent_sessions();
        if (due == broker_due)
            broker_act();
        else if (due == schedule_due)
            schedule_act();
        else
            return next;
    }
}

void sleep_until(usec_t time)
{
    struct process *sleeper = current;
    if (sleeper)
        sleeper->wake_at = time;
    current = next_to_run();
    if (!sleeper)
        setcontext(current->context);
    else if (current != sleeper)
        swapcontext(sleeper->context, current->context);
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names.
usec_t __wrap_clock_now(void);
usec_t __wrap_clock_wall(void);
bool __wrap_stop_wait(const struct stop *stop, int fd, short events, usec_t deadline);
void __wrap_log_line(enum log_level level, const char *hint, const char *format, ...);

usec_t __wrap_clock_now(void)
{
    if (++looks > MOST_LOOKS)
        violation("a relay spins");
    return now;
}

usec_t __wrap_clock_wall(void)
{
    return 20000 * DAY + now;
}

bool __wrap_stop_wait(const struct stop *stop, int fd, short events, usec_t deadline)
{
    (void)fd, (void)events;
    current->is_resting = stop != NULL;
    if (!stop_requested(stop))
        sleep_until(deadline);
    current->is_resting = false;
    return false;
}

void __wrap_log_line(enum log_level level, const char *hint, const char *format, ...)
{
    (void)level, (void)hint;
    va_list arguments;
    va_start(arguments, format);
    if (is_verbose)
        print(current == processes[0] ? "relay 0: " : "relay 1: ", format, arguments);
    va_end(arguments);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
