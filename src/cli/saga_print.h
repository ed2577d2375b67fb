/* Sagas and their timelines, for people and as JSON. */
#pragma once

#include "cli/output.h"
#include "postgres/values.h"

/* What the functions below expect of a result. Times are microseconds since 1970. */
#define SAGA_TIME(column) "(extract(epoch FROM " column ") * 1e6)::int8"
// clang-format off
/* $3 lists the topics that do not exist, with spaces between. A saga that waits for one knows of no error. */
#define MISSING_TOPICS "string_to_array($3, ' ')"
#define SAGA_ERROR                                                                                       \
    "CASE WHEN topic = ANY (" MISSING_TOPICS ") AND waiting_for <> 'operator'"                           \
    "       THEN format('topic \"%s\" does not exist', topic)"                                           \
    "     WHEN reply_to = ANY (" MISSING_TOPICS ") AND waiting_for IN ('reply', 'retry')"                \
    "       THEN format('topic \"%s\", for the replies, does not exist', reply_to)"                      \
    "     WHEN failures > 0 AND last_error LIKE '% did not answer'"                                      \
    "       THEN format('%s on topic \"%s\"', last_error, topic)"                                        \
    "     ELSE last_error END AS last_error"
#define SAGA_SELECT                                                                                      \
    "SELECT number, saga, saga_id, state, step, command_id::text, waiting_for, " SAGA_ERROR ", failures, " \
    "stuck, " SAGA_TIME("started_at") ", " SAGA_TIME("progressed_at") ", " SAGA_TIME("due_at") ", "      \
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
