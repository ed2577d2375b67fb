#include "cli/saga_print.h"

#include <sys/param.h>

enum timeline_column {
    ENTRY_AT,
    ENTRY_EVENT,
    ENTRY_STEP,
    ENTRY_ACTION,
    ENTRY_COMMAND_ID,
    ENTRY_DETAIL,
};

static struct slice time_of(struct arena *arena, const PGresult *result, int row, int column)
{
    if (PQgetisnull(result, row, column))
        return slice_of(NULL);
    struct timestamp time = clock_format(result_int(result, row, column));
    return arena_copy(arena, slice_of(time.text));
}

static const char *time_between(struct arena *arena, const PGresult *sagas, int row, int from, int to)
{
    return format_duration(arena, MAX(result_int(sagas, row, to) - result_int(sagas, row, from), 0));
}

static bool is_finished(const PGresult *sagas, int row)
{
    return !PQgetisnull(sagas, row, SAGA_FINISHED_AT);
}

static struct slice state_of(struct arena *arena, const PGresult *sagas, int row)
{
    return slice_of(arena_format(arena, "%s%s", result_text(sagas, row, SAGA_STATE),
                                 result_bool(sagas, row, SAGA_STUCK) ? ", stuck" : ""));
}

static struct slice duration_of(struct arena *arena, const PGresult *sagas, int row)
{
    int end = is_finished(sagas, row) ? SAGA_FINISHED_AT : SAGA_NOW;
    return slice_of(time_between(arena, sagas, row, SAGA_STARTED_AT, end));
}

struct grid *sagas_grid_new(void)
{
    static const struct heading headings[] = {
        { .title = "SAGA" },
        { .title = "ID" },
        { .title = "STATE" },
        { .title = "STEP" },
        { .title = "STARTED" },
        { .title = "DURATION", .numeric = true },
        { .title = "LAST ERROR", .widest = 70 },
    };
    return grid_new(headings, LENGTH(headings));
}

void sagas_grid_add(struct grid *grid, const PGresult *sagas, int row)
{
    scoped_struct(arena) arena = arena_new();
    grid_add(grid, (struct slice[]){
                       result_bytes(sagas, row, SAGA_NAME),
                       result_bytes(sagas, row, SAGA_ID),
                       state_of(arena, sagas, row),
                       result_bytes(sagas, row, SAGA_STEP),
                       time_of(arena, sagas, row, SAGA_STARTED_AT),
                       duration_of(arena, sagas, row),
                       result_bytes(sagas, row, SAGA_LAST_ERROR),
                   });
}

static const char *describe_wait(struct arena *arena, const PGresult *sagas, int row)
{
    const char *waiting_for = result_text(sagas, row, SAGA_WAITING_FOR);
    const char *left = time_between(arena, sagas, row, SAGA_NOW, SAGA_DUE_AT);
    if (strcmp(waiting_for, "reply") == 0)
        return arena_format(arena, "for a reply, %s more", left);
    if (strcmp(waiting_for, "retry") == 0)
        return arena_format(arena, "to try again, %s more", left);
    if (strcmp(waiting_for, "operator") == 0)
        return "for \"outboxd dlq replay\" or \"outboxd saga retry\"";
    return "for its command to reach Kafka";
}

static void print_if_any(const char *name, struct slice value)
{
    if (value.data)
        print_field(name, value);
}

void saga_print(const PGresult *sagas, int row)
{
    scoped_struct(arena) arena = arena_new();
    print_field("saga", result_bytes(sagas, row, SAGA_NAME));
    print_field("id", result_bytes(sagas, row, SAGA_ID));
    print_field("database", result_bytes(sagas, row, SAGA_DATABASE));
    print_field("state", state_of(arena, sagas, row));
    print_field("started", time_of(arena, sagas, row, SAGA_STARTED_AT));
    print_field("duration", duration_of(arena, sagas, row));
    print_if_any("step", result_bytes(sagas, row, SAGA_STEP));
    print_if_any("command", result_bytes(sagas, row, SAGA_COMMAND_ID));
    if (!is_finished(sagas, row))
        print_field("waiting", slice_of(describe_wait(arena, sagas, row)));
    print_if_any("error", result_bytes(sagas, row, SAGA_LAST_ERROR));
}

/* Most steps take milliseconds. */
static const char *format_offset(struct arena *arena, usec_t offset)
{
    return offset < MINUTE ? arena_format(arena, "%.3fs", (double)offset / (double)SECOND)
                           : format_duration(arena, offset);
}

void saga_print_timeline(const PGresult *sagas, int row, const PGresult *timeline)
{
    static const struct heading headings[] = {
        { .title = "AFTER", .numeric = true },
        { .title = "STEP" },
        { .title = "ACTION" },
        { .title = "EVENT" },
        { .title = "COMMAND" },
        { .title = "DETAIL" },
    };
    scoped_struct(grid) grid = grid_new(headings, LENGTH(headings));
    for (int entry = 0; entry < PQntuples(timeline); entry++) {
        usec_t after = result_int(timeline, entry, ENTRY_AT) - result_int(sagas, row, SAGA_STARTED_AT);
        scoped_struct(arena) arena = arena_new();
        grid_add(grid, (struct slice[]){
                           slice_of(format_offset(arena, MAX(after, 0))),
                           result_bytes(timeline, entry, ENTRY_STEP),
                           result_bytes(timeline, entry, ENTRY_ACTION),
                           result_bytes(timeline, entry, ENTRY_EVENT),
                           result_bytes(timeline, entry, ENTRY_COMMAND_ID),
                           result_bytes(timeline, entry, ENTRY_DETAIL),
                       });
    }
}

static void add_text(json_t *object, const char *name, struct slice text)
{
    json_object_set_new(object, name, json_of_bytes(text));
}

static json_t *timeline_json(struct arena *arena, const PGresult *timeline)
{
    json_t *entries = json_array();
    for (int row = 0; row < PQntuples(timeline); row++) {
        json_t *entry = json_object();
        add_text(entry, "at", time_of(arena, timeline, row, ENTRY_AT));
        for (int column = ENTRY_EVENT; column <= ENTRY_DETAIL; column++)
            add_text(entry, PQfname(timeline, column), result_bytes(timeline, row, column));
        json_array_append_new(entries, entry);
    }
    return entries;
}

void saga_print_json(const PGresult *sagas, int row, const PGresult *timeline)
{
    scoped_struct(arena) arena = arena_new();
    json_t *object = json_object();
    add_text(object, "database", result_bytes(sagas, row, SAGA_DATABASE));
    for (int column = SAGA_NAME; column <= SAGA_LAST_ERROR; column++)
        add_text(object, PQfname(sagas, column), result_bytes(sagas, row, column));
    json_object_set_new(object, "failures", json_integer(result_int(sagas, row, SAGA_FAILURES)));
    json_object_set_new(object, "stuck", json_boolean(result_bool(sagas, row, SAGA_STUCK)));
    add_text(object, "started_at", time_of(arena, sagas, row, SAGA_STARTED_AT));
    add_text(object, "progressed_at", time_of(arena, sagas, row, SAGA_PROGRESSED_AT));
    add_text(object, "due_at", time_of(arena, sagas, row, SAGA_DUE_AT));
    add_text(object, "finished_at", time_of(arena, sagas, row, SAGA_FINISHED_AT));
    if (timeline)
        json_object_set_new(object, "timeline", timeline_json(arena, timeline));
    print_json(object);
}
