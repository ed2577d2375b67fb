#include "cli/status_show.h"

#include <sys/param.h>

#include "base/text.h"
#include "observe/report.h"

static const char *text_at(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static json_int_t number_at(const json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

static struct slice count_at(struct arena *arena, const json_t *object, const char *name)
{
    bool is_known = json_is_integer(json_object_get(object, name));
    return slice_of(is_known ? arena_format(arena, "%lld", number_at(object, name)) : NULL);
}

static struct slice backlog_cell(struct arena *arena, const json_t *outbox)
{
    if (json_is_integer(json_object_get(outbox, "wal_retained_bytes")))
        return slice_of(
            arena_format(arena, "%s of WAL", format_bytes(arena, number_at(outbox, "wal_retained_bytes"))));
    struct slice rows = count_at(arena, outbox, "backlog");
    bool estimated = json_is_true(json_object_get(outbox, "backlog_estimated"));
    return estimated && rows.data ? slice_of(arena_format(arena, "~%s", rows.data)) : rows;
}

static struct slice age_cell(struct arena *arena, const json_t *outbox)
{
    const json_t *age = json_object_get(outbox, "oldest_pending_age_seconds");
    if (number_at(outbox, "backlog") == 0)
        return slice_of(NULL);
    return slice_of(json_is_number(age) ? format_duration(arena, (usec_t)(json_number_value(age) * SECOND))
                                        : "unknown");
}

static const char *describe_owner(struct arena *arena, const json_t *owner)
{
    return arena_format(arena, "%s (backend %lld)", text_at(owner, "application") ?: "",
                        number_at(owner, "pid"));
}

static struct slice owner_cell(struct arena *arena, const json_t *outbox)
{
    const json_t *owners = json_object_get(outbox, "owners");
    if (json_is_true(json_object_get(outbox, "paused")) && json_array_size(owners) == 0)
        return slice_of("none: it is paused");
    if (json_object_get(outbox, "relays"))
        return slice_of(
            arena_format(arena, "spread over %s", counted(arena, number_at(outbox, "relays"), "relay")));
    if (!json_is_array(owners))
        return slice_of(NULL);
    const char *sharing = text_at(outbox, "sharing");
    if (sharing)
        return slice_of(strcmp(sharing, "pooled") == 0 ? "relays take turns" : "relays share the rows");
    if (number_at(outbox, "lanes") > 1)
        return slice_of(arena_format(arena, "%zu of %lld lanes have one", json_array_size(owners),
                                     number_at(outbox, "lanes")));
    return slice_of(json_array_size(owners) ? describe_owner(arena, json_array_get(owners, 0)) : "none");
}

static void show_summary(struct arena *arena, const json_t *outboxes)
{
    static const struct heading headings[] = {
        { .title = "OUTBOX" },         { .title = "DAEMON" },       { "BACKLOG", .numeric = true },
        { "OLDEST", .numeric = true }, { "HELD", .numeric = true }, { .title = "OWNER" },
    };
    scoped_struct(grid) grid = grid_new(headings, LENGTH(headings));
    size_t i;
    const json_t *outbox;
    json_array_foreach(outboxes, i, outbox) {
        const json_t *daemon = json_object_get(outbox, "daemon");
        const struct slice cells[LENGTH(headings)] = {
            slice_of(text_at(outbox, "name")),     slice_of(text_at(daemon, "state")),
            backlog_cell(arena, outbox),           age_cell(arena, outbox),
            count_at(arena, daemon, "held_count"), owner_cell(arena, outbox),
        };
        grid_add(grid, cells);
    }
}

static void show_title(const json_t *outbox, const char *title)
{
    scoped(char) raw = text_format("%s: %s", text_at(outbox, "name"), title);
    scoped(char) line = text_printable(slice_of(raw));
    printf("\n%s\n", line);
}

static void show_trouble(const json_t *outbox, const json_t *source, const char *kind)
{
    if (!text_at(source, kind))
        return;
    show_title(outbox, text_at(source, kind));
    scoped(char) hint = text_printable(slice_of(text_at(source, "hint")));
    if (*hint && strcmp(kind, "waits_for") != 0)
        printf("  hint: %s\n", hint);
}

/* Its own error, and the daemon's if that is another. */
static void show_troubles(const json_t *box)
{
    const json_t *daemon = json_object_get(box, "daemon");
    show_trouble(box, box, "error");
    if (!json_equal(json_object_get(box, "error"), json_object_get(daemon, "error")))
        show_trouble(box, daemon, "error");
}

static void show_slot(struct arena *arena, const json_t *outbox)
{
    const json_t *slot = json_object_get(outbox, "slot");
    if (json_is_object(slot))
        show_title(outbox,
                   arena_format(arena, "slot \"%s\" is %s", text_at(slot, "name"), text_at(slot, "state")));
}

static void show_lanes(struct arena *arena, const json_t *outbox)
{
    static const struct heading headings[] = { { "LANE", .numeric = true }, { .title = "OWNER" } };
    const json_t *owners = json_object_get(outbox, "owners");
    if (number_at(outbox, "lanes") < 2 || json_array_size(owners) == 0)
        return;
    show_title(outbox, "lanes");
    scoped_struct(grid) grid = grid_new(headings, LENGTH(headings));
    size_t i;
    const json_t *owner;
    json_array_foreach(owners, i, owner)
        grid_add(grid,
                 (struct slice[]){ count_at(arena, owner, "lane"), slice_of(describe_owner(arena, owner)) });
}

static void show_held(struct arena *arena, const json_t *outbox)
{
    static const struct heading headings[] = {
        { .title = "ROW" }, { .title = "TOPIC" }, { .title = "KEY" }, { "ATTEMPTS", .numeric = true },
        { .title = "WHY" },
    };
    const json_t *daemon = json_object_get(outbox, "daemon");
    const json_t *rows = json_object_get(daemon, "held");
    size_t shown = json_array_size(rows);
    if (shown == 0)
        return;
    json_int_t count = number_at(daemon, "held_count");
    show_title(outbox, count > (json_int_t)shown
                           ? arena_format(arena, "the %zu longest held of %lld", shown, count)
                           : "held");
    scoped_struct(grid) grid = grid_new(headings, LENGTH(headings));
    size_t i;
    const json_t *row;
    json_array_foreach(rows, i, row) {
        const struct slice cells[LENGTH(headings)] = {
            slice_of(text_at(row, "row")),    slice_of(text_at(row, "topic")),  slice_of(text_at(row, "key")),
            count_at(arena, row, "attempts"), slice_of(text_at(row, "reason")),
        };
        grid_add(grid, cells);
    }
}

static bool lists_tenant(const json_t *list, const json_t *wanted)
{
    size_t i;
    const json_t *tenant;
    json_array_foreach(list, i, tenant)
        if (json_equal(json_object_get(tenant, "name"), json_object_get(wanted, "name")))
            return true;
    return false;
}

/* The daemon knows what fails for its own share of them, and PostgreSQL what is pending for all. */
static void show_tenants(struct arena *arena, const json_t *outbox)
{
    static const struct heading headings[] = {
        { .title = "TENANT" },
        { "BACKLOG", .numeric = true },
        { "OLDEST", .numeric = true },
        { .title = "TROUBLE" },
    };
    const json_t *found = json_object_get(outbox, "tenants");
    const json_t *running = json_object_get(json_object_get(outbox, "daemon"), "tenants");
    if (!found)
        return;
    show_title(outbox,
               arena_format(arena, "%s, %lld with rows pending, %lld in trouble",
                            counted(arena, number_at(found, "count"), "tenant"), number_at(found, "behind"),
                            MAX(number_at(found, "in_trouble"), number_at(running, "in_trouble"))));
    scoped(json_t) worst = json_array();
    size_t i;
    json_t *tenant;
    json_array_foreach(json_object_get(running, "worst"), i, tenant)
        if (text_at(tenant, "error"))
            json_array_append(worst, tenant);
    json_array_foreach(json_object_get(found, "worst"), i, tenant)
        if (!lists_tenant(worst, tenant))
            json_array_append(worst, tenant);
    scoped_struct(grid) grid = json_array_size(worst) > 0 ? grid_new(headings, LENGTH(headings)) : NULL;
    json_array_foreach(worst, i, tenant)
        grid_add(grid, (struct slice[]){ slice_of(text_at(tenant, "name")), backlog_cell(arena, tenant),
                                         age_cell(arena, tenant), slice_of(text_at(tenant, "error")) });
}

static void show_inbox_summary(struct arena *arena, const json_t *inboxes)
{
    static const struct heading headings[] = {
        { .title = "INBOX" },
        { .title = "DAEMON" },
        { "LAG", .numeric = true },
        { "HELD", .numeric = true },
        { "PARTITIONS", .numeric = true },
        { .title = "GROUP" },
    };
    scoped_struct(grid) grid = grid_new(headings, LENGTH(headings));
    size_t i;
    const json_t *inbox;
    json_array_foreach(inboxes, i, inbox) {
        const json_t *daemon = json_object_get(inbox, "daemon");
        const struct slice cells[LENGTH(headings)] = {
            slice_of(text_at(inbox, "name")),     slice_of(text_at(daemon, "state")),
            count_at(arena, inbox, "lag"),        count_at(arena, daemon, "held_count"),
            count_at(arena, inbox, "partitions"), slice_of(text_at(inbox, "group")),
        };
        grid_add(grid, cells);
    }
}

static void show_inboxes(struct arena *arena, const json_t *inboxes)
{
    show_inbox_summary(arena, inboxes);
    size_t i;
    const json_t *inbox;
    json_array_foreach(inboxes, i, inbox) {
        show_troubles(inbox);
        show_held(arena, inbox);
    }
}

void status_show(const json_t *report)
{
    scoped_struct(arena) arena = arena_new();
    const json_t *outboxes = json_object_get(report, "outboxes");
    show_summary(arena, outboxes);
    size_t i;
    const json_t *outbox;
    json_array_foreach(outboxes, i, outbox) {
        const json_t *daemon = json_object_get(outbox, "daemon");
        show_troubles(outbox);
        show_trouble(outbox, json_object_get(outbox, "advice"), "warning");
        show_trouble(outbox, text_at(outbox, "waits_for") ? outbox : daemon, "waits_for");
        show_slot(arena, outbox);
        show_lanes(arena, outbox);
        show_tenants(arena, outbox);
        if (strcmp(text_at(daemon, "state") ?: "", "standby") == 0)
            show_title(outbox, "this daemon stands by; ask the owner's for what is held");
        show_held(arena, outbox);
    }
    const json_t *inboxes = json_object_get(report, "inboxes");
    if (json_array_size(outboxes) > 0 && json_array_size(inboxes) > 0)
        putchar('\n');
    show_inboxes(arena, inboxes);
    if (text_at(report, "reload_error"))
        printf("\nThe daemon refused its last reload, and runs the config from before: %s\n",
               text_at(report, "reload_error"));
    if (text_at(report, "daemon_error"))
        print_note("what is held is unknown: %s", text_at(report, "daemon_error"));
}
