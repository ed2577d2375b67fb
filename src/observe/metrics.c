/* The overview in Prometheus's text format. */
#include "base/text.h"
#include "config/config.h"
#include "observe/json.h"
#include "observe/overview.h"
#include "observe/trace.h"

#define LABELS(...) ((const struct property[]){ __VA_ARGS__, { 0 } })

enum {
    MOST_FIGURES = 16,
};

struct figure {
    const char *name;
    const char *type;
    const char *help;
    double value; /* left out when negative */
};

struct figures {
    struct figure items[MOST_FIGURES];
};

static void metric_declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP outboxd_%1$s %2$s\n# TYPE outboxd_%1$s %3$s\n", name, help, type);
}

/* `labels` ends at a NULL name, and one with a NULL value is left out. Values may be any text. */
static void metric_sample(FILE *out, const char *name, const struct property *labels, double value)
{
    fprintf(out, "outboxd_%s{", name);
    for (const char *separator = ""; labels->name; labels++) {
        if (!labels->value)
            continue;
        scoped(char) printable = text_printable(slice_of(labels->value));
        fprintf(out, "%s%s=\"", separator, labels->name);
        for (const char *c = printable; *c; c++)
            fprintf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        fputc('"', out);
        separator = ",";
    }
    fprintf(out, "} %.15g\n", value);
}

/* The outboxes, or the inboxes. */
struct boxes {
    const struct outbox_overview *items;
    size_t count;
    const char *label;
    const char *state_metric;
    struct figures (*figures_of)(const struct outbox_overview *box);
};

static double seconds(usec_t duration)
{
    return (double)duration / SECOND;
}

static struct figures figures_of_outbox(const struct outbox_overview *outbox)
{
    const struct tenants_summary *tenants = outbox->tenants;
    const struct status *status = &outbox->status;
    return (struct figures){ {
        { "events_published_total", "counter", "Events that Kafka has confirmed in their topics.",
          (double)status->published },
        { "retries_total", "counter", "Failed attempts, at a row or at a whole round, that will be repeated.",
          (double)status->retries },
        { "dead_letters_total", "counter", "Rows written to the dead-letter topic.",
          (double)status->dead_letters },
        { "cleaned_rows_total", "counter", "Sent rows that cleanup has deleted.", (double)status->cleaned },
        { "late_rows_total", "counter", "Rows that turned up behind a cursor.", (double)status->late_rows },
        { "backlog_events", "gauge", "Pending rows; an estimate when there are many.",
          (double)status->backlog.rows },
        { "oldest_pending_age_seconds", "gauge", "The age of the first pending row or unconfirmed log, or 0.",
          seconds(status->backlog.oldest_age) },
        { "wal_retained_bytes", "gauge", "Write-ahead log that the replication slot keeps.",
          (double)status->backlog.wal_bytes },
        { "held_keys", "gauge", "Keys, topics and rows that wait after a failure or for a lock.",
          (double)status->held },
        { "owner", "gauge", "1 while this relay is relaying any lane of the outbox.",
          outbox->lanes_owned > 0 },
        { "lanes_owned", "gauge", "Lanes that this relay is relaying.", outbox->lanes_owned },
        { "lanes", "gauge", "Lanes that the outbox has.", outbox->lanes },
        { "tenants", "gauge", "Tables that the outbox's patterns match.",
          tenants ? (double)tenants->count : -1 },
        { "tenants_owned", "gauge", "Those that this relay is relaying.",
          tenants ? (double)tenants->owned : -1 },
        { "tenants_behind", "gauge", "Those that have had rows waiting for over a second.",
          tenants ? (double)tenants->behind : -1 },
        { "tenants_in_trouble", "gauge", "Those that are stopped, stalled or failing.",
          tenants ? (double)tenants->in_trouble : -1 },
    } };
}

static struct figures figures_of_inbox(const struct outbox_overview *inbox)
{
    const struct status *status = &inbox->status;
    return (struct figures){ {
        { "inbox_handled_total", "counter",
          "Records whose handler has committed, or whose endpoint has answered.", (double)status->published },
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

static void write_boxes(FILE *out, struct boxes boxes)
{
    if (boxes.count == 0)
        return;
    struct figures kinds = boxes.figures_of(boxes.items);
    for (size_t i = 0; i < MOST_FIGURES && kinds.items[i].name; i++) {
        metric_declare(out, kinds.items[i].name, kinds.items[i].type, kinds.items[i].help);
        array_foreach(box, boxes.items, boxes.count) {
            double value = boxes.figures_of(box).items[i].value;
            if (value >= 0)
                metric_sample(out, kinds.items[i].name, LABELS({ boxes.label, box->name }), value);
        }
    }
    metric_declare(out, boxes.state_metric, "gauge", "1 for the present state.");
    array_foreach(box, boxes.items, boxes.count)
        for (enum state state = STATE_STARTING; state <= STATE_STOPPED; state++)
            metric_sample(out, boxes.state_metric,
                          LABELS({ boxes.label, box->name }, { "state", state_name(state) }),
                          box->status.state == state);
}

/* `label` is a second one, or NULL. */
static void sample(FILE *out, const char *name, const struct outbox_overview *outbox, const char *label,
                   const char *text, double value)
{
    metric_sample(out, name, LABELS({ "outbox", outbox->name }, { label, text }), value);
}

static void write_errors(FILE *out, const struct overview *overview)
{
    metric_declare(out, "errors_total", "counter", "Failures, by what they were the fault of.");
    array_foreach(outbox, overview->outboxes, overview->outbox_count)
        for (unsigned kind = 0; kind < FAULT_KINDS; kind++)
            sample(out, "errors_total", outbox, "kind", fault_name(kind),
                   (double)outbox->status.errors[kind]);
}

static void write_delivery(FILE *out, const struct overview *overview)
{
    metric_declare(out, "delivery_seconds", "histogram", "From claiming an event to settling it.");
    array_foreach(outbox, overview->outboxes, overview->outbox_count) {
        const struct histogram *delivery = &outbox->status.delivery;
        for (size_t i = 0; i < DELIVERY_BUCKETS; i++) {
            scoped(char) bound = text_format("%g", seconds(delivery_bounds[i]));
            sample(out, "delivery_seconds_bucket", outbox, "le", bound, (double)delivery->within[i]);
        }
        sample(out, "delivery_seconds_bucket", outbox, "le", "+Inf", (double)delivery->count);
        sample(out, "delivery_seconds_sum", outbox, NULL, NULL, seconds(delivery->sum));
        sample(out, "delivery_seconds_count", outbox, NULL, NULL, (double)delivery->count);
    }
}

static void write_daemon(FILE *out, const struct overview *overview)
{
    metric_declare(out, "build_info", "gauge", "Always 1; the label gives the version.");
    fputs("outboxd_build_info{version=\"" OUTBOXD_VERSION "\"} 1\n", out);

    struct trace_tally spans = trace_tally();
    const struct figure figures[] = {
        { "start_time_seconds", "gauge", "When the daemon started.", seconds(overview->started) },
        { "last_reload_successful", "gauge", "0 if the last reload was refused.", !overview->reload_error },
        { "spans_exported_total", "counter", "Spans that the collector has taken.", (double)spans.exported },
        { "spans_dropped_total", "counter", "Spans that found no room, or were refused.",
          (double)spans.dropped },
    };
    array_foreach(figure, figures, LENGTH(figures)) {
        metric_declare(out, figure->name, figure->type, figure->help);
        fprintf(out, "outboxd_%s %.15g\n", figure->name, figure->value);
    }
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

char *overview_metrics(const struct overview *overview)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    write_boxes(out, (struct boxes){ overview->outboxes, overview->outbox_count, "outbox", "state",
                                     figures_of_outbox });
    write_errors(out, overview);
    write_delivery(out, overview);
    write_boxes(out, (struct boxes){ overview->inboxes, overview->inbox_count, "inbox", "inbox_state",
                                     figures_of_inbox });
    write_schemas(out, overview);
    write_daemon(out, overview);
    return writer_close(&writer);
}
