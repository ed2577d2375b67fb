/*
 * A slot's position stands before the first row that is not in Kafka, and between transactions; a backfill
 * has no position at all. A bookmark says which of the rows beyond have been sent, so that reading them again
 * does not repeat them: all up to the last that was read, but for a list. No I/O.
 *
 * It may be of another history, as after a restore. So it counts only once the reading arrives at its last
 * place and finds the same stamp there. Until then nothing is confirmed.
 */
#pragma once

#include "wal/window.h"

struct bookmark {
    struct place last;
    struct place *unsent; /* in order */
    size_t count;
    char *baseline; /* of a backfill: tells the rows that are older than the slot; or NULL */

    struct place seen; /* by this reading */
    bool is_proven;
    bool is_refuted;
};

void bookmark_clear(struct bookmark *bookmark);

/* Call it for each row that is read. */
bool bookmark_has_sent(struct bookmark *bookmark, struct place place);

/* The reading has come to that place, whether there is a row or not. False if that refutes the bookmark. */
bool bookmark_arrive(struct bookmark *bookmark, struct place place, struct error *err);

/* Moves it on to all that has been read, less what the window still holds. */
void bookmark_advance(struct bookmark *bookmark, const struct window *window);

/* `binding` stands for all that decides which rows are read. Bytes of another decode as empty. */
struct slice bookmark_encode(const struct bookmark *bookmark, uint64_t binding, struct arena *arena);
struct bookmark bookmark_decode(struct slice bytes, uint64_t binding);
