/* Sagas and their timelines, for people and as JSON. */
#pragma once

#include "cli/output.h"
#include "postgres/values.h"

/* What the functions below expect of a result. Times are microseconds since 1970. */
#define SAGA_TIME(column) "(extract(epoch FROM " column ") * 1e6)::int8"
// clang-format off
#define SAGA_SELECT                                                                                   \
    "SELECT number, saga, saga_id, state, step, command_id::text, waiting_for, last_error, failures, " \
    "stuck, " SAGA_TIME("started_at") ", " SAGA_TIME("progressed_at") ", " SAGA_TIME("due_at") ", "    \
    SAGA_TIME("finished_at") ", " SAGA_TIME("now()") ", current_database()::text FROM outboxd.sagas "
#define TIMELINE_SELECT                                                                \
    "SELECT " SAGA_TIME("at") ", event, step, action, command_id::text, detail "       \
    "FROM outboxd.saga_timeline "
// clang-format on

enum saga_column {
    SAGA_NUMBER,
    SAGA_NAME,
    SAGA_ID,
    SAGA_STATE,
    SAGA_STEP,
    SAGA_COMMAND_ID,
    SAGA_WAITING_FOR,
    SAGA_LAST_ERROR,
    SAGA_FAILURES,
    SAGA_STUCK,
    SAGA_STARTED_AT,
    SAGA_PROGRESSED_AT,
    SAGA_DUE_AT,
    SAGA_FINISHED_AT,
    SAGA_NOW,
    SAGA_DATABASE,
};

struct grid *sagas_grid_new(void);
void sagas_grid_add(struct grid *grid, const PGresult *sagas, int row);

void saga_print(const PGresult *sagas, int row);
void saga_print_timeline(const PGresult *sagas, int row, const PGresult *timeline);

/* `timeline` may be NULL. */
void saga_print_json(const PGresult *sagas, int row, const PGresult *timeline);
