#include "observe/schemas.h"

#include "base/text.h"
#include "observe/exposition.h"
#include "observe/json.h"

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

void schemas_write_metrics(FILE *out, const struct overview *overview)
{
    if (overview->schema_count == 0)
        return;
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

json_t *schemas_json_of(const struct schema_figures *schema)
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
