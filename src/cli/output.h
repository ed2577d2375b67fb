/* What commands print: tables and fields for people, JSON for scripts, and progress. All of it is harmless on
 * a terminal. */
#pragma once

#include "base/clock.h"
#include "base/record.h"
#include "observe/json.h"

struct heading {
    const char *title;
    size_t widest; /* a wider cell is cut, and ends in "…"; 0 for no limit */
    bool numeric;  /* aligned to the right */
};

/* An aligned table on stdout. The first rows decide the widths and the rest stream, so memory stays the same.
 */
struct grid;

/* `headings` must outlive it. A table without rows prints nothing. */
struct grid *grid_new(const struct heading *headings, size_t count);

/* One cell for each heading. A null one shows as "-". */
void grid_add(struct grid *grid, const struct slice *cells);

/* Prints the rows that it has kept back. */
void grid_free(struct grid *grid);
DEFINE_SCOPED_STRUCT(grid)

/* One line of a list of names and values. */
void print_field(const char *name, struct slice value);
void print_record(const struct record *record);

/* A line on stderr, about the data rather than of it. */
void print_note(const char *format, ...) PRINTF(1);

/* On one line, and in ASCII. It takes the reference. */
void print_json(json_t *value);

/* A string if the bytes are UTF-8, null if they are null, and otherwise {"hex": "…"}. */
json_t *json_of_bytes(struct slice bytes);

/* Adds the members topic, key, partition, timestamp, headers and payload. */
void json_add_record(json_t *object, const struct record *record);

/* Rounded for people: "4m 12s", "1.5 GiB". */
const char *format_duration(struct arena *arena, usec_t duration);
const char *format_bytes(struct arena *arena, int64_t bytes);

/* Keeps one line on stderr up to date, if that is a terminal. Cheap enough to call for each item. */
void progress_show(const char *doing, int64_t done, int64_t total);

/* The functions above do this themselves before they print. */
void progress_clear(void);
