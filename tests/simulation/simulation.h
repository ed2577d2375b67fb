/*
 * Runs the real relay, tracker, publisher and flights against a table, a broker and a clock in memory. One
 * seed decides everything. Each run has a process of its own, so its state is global and nothing is freed.
 */
#pragma once

#include "source/source.h"

enum {
    TOPICS = 3,
    MAX_KEYS = 400,
    MAX_PARTITIONS = 4,
    MAX_RELAYS = 2,
    NO_KEY = -1,
    TOPIC_LIMIT = 150000, /* bytes in a record batch */
    HANG_UP_LIMIT = 200000,
};

/* scheduler.c: time, chance, and relays that take turns. */

extern usec_t now;
extern bool is_verbose;

void seed_dice(uint64_t seed);
unsigned roll(unsigned sides);
/* As likely to fall in any one power of two as in another. */
usec_t roll_between(usec_t least, usec_t most);

void note(const char *format, ...) PRINTF(1);
_Noreturn void violation(const char *format, ...) PRINTF(1);

struct process {
    struct ucontext_t *context;
    struct stop stop;
    struct session *session;
    struct producer *producer;
    usec_t wake_at;
    usec_t frozen_until;
    bool is_resting;
};

extern struct process *processes[MAX_RELAYS];
extern struct process *current;

/* Takes the place of any process in that slot. */
void process_start(unsigned slot, void (*run)(void), usec_t at);

/* Lets everything else happen meanwhile. */
void sleep_until(usec_t time);

/* ledger.c: every event, and the promises about it. */

enum trouble {
    TROUBLE_NONE,
    TROUBLE_BAD_VALUE,
    TROUBLE_POISON, /* the broker refuses it */
    TROUBLE_OVERSIZE,
};

/* A row's content. An update gives the row another entry. */
struct entry {
    struct row *row;
    uint32_t serial;
    uint32_t content;
    uint32_t size;
    enum trouble trouble;
    bool may_die;
    bool may_repeat;
    bool is_in_topic;
    bool is_in_letter;
};

struct row {
    struct row *prev; /* among the pending, by id */
    struct row *next;
    struct row *ahead; /* of its key */
    struct entry *entry;
    uint32_t id;
    uint32_t ctid;
    uint32_t xmin;
    int topic;
    int key;
    int32_t partition;
    uint32_t inserted_by;
    bool is_pending; /* under a cursor: it has not arrived yet */
    bool is_deleted;
    bool may_come_late; /* its id was drawn in an earlier transaction */
    bool was_settled;
    bool has_had_turn; /* an entry of it has arrived, or it was deleted */
    usec_t commits_at;
    usec_t locked_until; /* by the application */
    usec_t unsettleable_until;
    struct session *locker;
};

#define SERIAL_HEADER "serial"

struct entry *ledger_add(struct row *row, struct entry entry);
struct entry *ledger_find(const struct record *record);
size_t ledger_count(void);
void ledger_note_arrival(struct entry *entry, bool is_letter);
void ledger_note_settling(const struct row *row, bool as_dead);

/* A fault after which at_least_once may repeat the rows that are pending now. */
void ledger_excuse_repeats(void);

/* table.c: the source. */

enum id_style {
    IDS_UNIQUE,
    IDS_REPEAT,
    IDS_NONE,
};

extern struct table_state {
    const struct outbox_config *config;
    bool has_cursor;
    enum id_style ids;
    uint32_t last_id;
    struct row *pending;
    struct row *last_of_key[TOPICS][MAX_KEYS];
    uint32_t types; /* changes the text of payloads */
    usec_t down_until;
    bool loses_an_answer; /* to the next commit */
} table;

extern const char *const topic_names[TOPICS];

/* With an `id` of 0 it draws one. */
struct row *table_insert(struct row given, struct entry entry);
void table_update(struct row *row);
void table_delete(struct row *row);
/* False while a claim is under way. */
bool table_rewrite(bool keeps_xmin);
uint64_t table_new_xid(void);
void table_end_session(struct session *session);
/* What the server does to a client that says nothing. */
void table_end_silent_sessions(void);
struct source *table_open(const struct outbox_config *config, unsigned lane, const struct stop *stop,
                          struct error *err);

/* Its ref must be set. */
void table_make_event(struct arena *arena, const struct row *row, struct event *event);
struct slice table_payload_of(struct arena *arena, const struct entry *entry);

/* log_table.c: what a cursor asks of that table. */

void log_add_row(struct row *row);
void log_add_writer(usec_t ends_at, usec_t prepared_at);

/* broker.c: Kafka, and the library that talks to it. */

struct log {
    int64_t end;
    usec_t silent_until;
    usec_t leaderless_until;
    usec_t short_until; /* of replicas */
};

struct broker_topic {
    const char *name;
    unsigned partition_count;
    size_t limit;
    usec_t missing_until;
    struct log partitions[MAX_PARTITIONS];
};

enum {
    LETTERS = TOPICS,
    MARKERS,
    BROKER_TOPICS,
};

extern struct broker_state {
    struct broker_topic topics[BROKER_TOPICS];
    usec_t latency;
    usec_t down_until;
    usec_t slow_until;
    usec_t narrow_until;
    usec_t throttles_until;
    bool repeats_an_ending; /* the next EndTxn comes again, late */
} broker;

usec_t broker_next_due(void);
void broker_act(void);
void broker_break_producer(struct producer *producer);
/* Its process has gone. What it has sent may still arrive. */
void broker_orphan(struct producer *producer);

/* schedule.c: the config, the application and the faults. */

struct totals {
    uint64_t events;
    uint64_t faults;
};

/* Ends the process. */
_Noreturn void schedule_run(uint64_t seed, struct totals *shared);
usec_t schedule_next_due(void);
void schedule_act(void);

/* contract.c */

_Noreturn void run_contract(void);
