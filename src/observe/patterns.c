#include "observe/patterns.h"

#include "base/text.h"
#include "observe/exposition.h"
#include "observe/json.h"

enum {
    INBOX_FIGURES = 7,
};

struct inbox_figures {
    struct {
        const char *name;
        const char *type;
        const char *help;
        double value; /* left out when negative */
    } items[INBOX_FIGURES];
};

static struct inbox_figures figures_of(const struct status *status)
{
    return (struct inbox_figures){ {
        { "inbox_handled_total", "counter", "Records whose handler has committed.",
          (double)status->published },
        { "inbox_repeated_total", "counter", "Records that were passed over as repeats.",
          (double)status->repeated },
        { "inbox_dead_letters_total", "counter", "Records written to the dead-letter topic.",
          (double)status->dead_letters },
        { "inbox_retries_total", "counter", "Failed attempts that will be repeated.",
          (double)status->retries },
        { "inbox_lag_records", "gauge", "Offsets that are left in this daemon's partitions.",
          (double)status->backlog.rows },
        { "inbox_partitions", "gauge", "Partitions that the group has given this daemon.",
          (double)status->partitions },
        { "inbox_held_partitions", "gauge", "Partitions that wait behind a record that has failed.",
          (double)status->held },
    } };
}

static void write_inboxes(FILE *out, const struct overview *overview)
{
    struct inbox_figures kinds = figures_of(&overview->inboxes->status);
    for (size_t i = 0; i < INBOX_FIGURES; i++) {
        metric_declare(out, kinds.items[i].name, kinds.items[i].type, kinds.items[i].help);
        array_foreach(inbox, overview->inboxes, overview->inbox_count) {
            double value = figures_of(&inbox->status).items[i].value;
            if (value >= 0)
                metric_sample(out, kinds.items[i].name, LABELS({ "inbox", inbox->name }), value);
        }
    }
    metric_declare(out, "inbox_state", "gauge", "1 for the state that the inbox is in.");
    array_foreach(inbox, overview->inboxes, overview->inbox_count)
        for (enum state state = STATE_STARTING; state <= STATE_STOPPED; state++)
            metric_sample(out, "inbox_state",
                          LABELS({ "inbox", inbox->name }, { "state", state_name(state) }),
                          inbox->status.state == state);
}

static const char *short_name(const struct schema_sample *sample)
{
    return sample->family + strlen("outboxd_");
}

/* The format wants a family's samples together, whichever databases they come from. */
static void write_family(FILE *out, const struct overview *overview, const struct schema_sample *first)
{
    metric_declare(out, short_name(first), first->type, first->help);
    array_foreach(schema, overview->schemas, overview->schema_count)
        array_foreach(sample, (*schema)->samples, (*schema)->count) {
            if (strcmp(sample->family, first->family) != 0)
                continue;
            scoped(char) name = text_format("%s%s", short_name(sample), sample->suffix);
            metric_sample(out, name,
                          LABELS({ "server", (*schema)->server }, { "database", (*schema)->database },
                                 { "saga", sample->saga }, { "outcome", sample->outcome },
                                 { "le", sample->le }),
                          sample->value);
        }
}

static void write_schemas(FILE *out, const struct overview *overview)
{
    metric_declare(out, "timers_running", "gauge", "1 while this daemon drives the schema's timers.");
    array_foreach(schema, overview->schemas, overview->schema_count)
        metric_sample(out, "timers_running",
                      LABELS({ "server", (*schema)->server }, { "database", (*schema)->database }),
                      !(*schema)->error);

    json_auto_t *written = must(json_object());
    array_foreach(schema, overview->schemas, overview->schema_count)
        array_foreach(sample, (*schema)->samples, (*schema)->count)
            if (!json_object_get(written, sample->family)) {
                json_object_set_new(written, sample->family, json_true());
                write_family(out, overview, sample);
            }
}

void patterns_write_metrics(FILE *out, const struct overview *overview)
{
    if (overview->inbox_count > 0)
        write_inboxes(out, overview);
    if (overview->schema_count > 0)
        write_schemas(out, overview);
}

/* The member of /status that a sample gives, or NULL. */
static const char *member_of(const struct schema_sample *sample)
{
    static const struct {
        const char *family;
        const char *suffix;
        const char *member;
    } members[] = {
        { "saga_running_age_seconds", "_count", "running" },
        { "sagas_stuck", "", "stuck" },
        { "saga_failing_undos", "", "failing_undos" },
        { "saga_step_retries_total", "", "step_retries" },
        { "escrow_holds_outstanding", "", "holds_outstanding" },
        { "escrow_holds_overdue", "", "holds_overdue" },
    };
    array_foreach(it, members, LENGTH(members))
        if (strcmp(it->family, short_name(sample)) == 0 && strcmp(it->suffix, sample->suffix) == 0)
            return it->member;
    return sample->outcome;
}

static json_t *saga_json(json_t *sagas, const char *name)
{
    json_auto_t *printable = json_printable(name);
    for (size_t i = 0; i < json_array_size(sagas); i++)
        if (json_equal(json_object_get(json_array_get(sagas, i), "saga"), printable))
            return json_array_get(sagas, i);
    json_t *saga = json_pack("{sO}", "saga", printable);
    json_array_append_new(sagas, saga);
    return saga;
}

json_t *patterns_schema_json(const struct schema_figures *schema)
{
    json_t *sagas = json_array();
    json_t *object =
        json_pack("{so so so so}", "server", json_printable(schema->server), "database",
                  json_printable(schema->database), "error", json_printable(schema->error), "sagas", sagas);
    array_foreach(sample, schema->samples, schema->count) {
        const char *member = member_of(sample);
        if (member)
            json_object_set_new(sample->saga ? saga_json(sagas, sample->saga) : object, member,
                                json_integer((json_int_t)sample->value));
    }
    return object;
}
