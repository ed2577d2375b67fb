/* Gives a letter's records one at a time, and splits the letter if Kafka finds it too large. No I/O. */
#pragma once

#include "deadletter/letter.h"
#include "kafka/own_topics.h"
#include "kafka/wave.h"

/* How a topic for dead letters is made. */
struct own_topic letters_topic(const char *name);

struct letter_writer;

/* It borrows the letter's record until letter_writer_keep(). */
struct letter_writer *letter_writer_new(const struct letter *letter);
void letter_writer_free(struct letter_writer *writer);

/* Copies the record. If `lender` owns a large payload, it shares that arena instead. */
void letter_writer_keep(struct letter_writer *writer, struct arena *lender);

size_t letter_writer_size(const struct letter_writer *writer);

/* Parts go one by one to one partition, so that a reader meets them in order and with none missing. */
const struct record *letter_writer_next(struct letter_writer *writer);

enum letter_progress {
    LETTER_GOES_ON,
    LETTER_WRITTEN,
    LETTER_ABANDONED, /* for the report's reason */
};

/* Takes the final report on the record that it gave last. */
enum letter_progress letter_writer_report(struct letter_writer *writer, const struct delivery_report *report);

/* For transactions: the parts that were delivered since the last of these stay, or are to be sent again. */
void letter_writer_commit(struct letter_writer *writer);
void letter_writer_roll_back(struct letter_writer *writer);
