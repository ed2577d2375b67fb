/* What is known of the events that go by one id. */
#pragma once

#include "observe/json.h"
#include "source/lookup.h"

struct finding {
    const char *owner;                  /* the name of its outbox or inbox */
    const struct outbox_config *outbox; /* NULL for an inbox's letter */
    struct tenant tenant;
    struct slice row; /* each of these may be null */
    struct slice event_id;
    struct slice source;
    struct slice topic;
    struct slice key;

    const char *condition; /* that found its row; NULL if it has none in the table */
    enum standing standing;
    const char *flaw; /* why no record can be made of the row, or NULL */
    json_t *letter;   /* or NULL */
    json_t *records;  /* where Kafka has it; NULL unless that was asked */
};

struct findings {
    struct arena *arena;
    struct finding *items;
    size_t count;
};

struct findings *findings_new(void);
void findings_free(struct findings *findings);
DEFINE_SCOPED_STRUCT(findings)

/* It copies what it keeps of the record. */
struct finding *findings_add(struct findings *findings, const char *owner, const struct outbox_config *outbox,
                             const struct record *record);

/* Adds the rows of the outbox's table, or of its tenants', that have that row id or event id. */
bool findings_add_rows(struct findings *findings, const struct outbox_config *outbox, const char *id,
                       usec_t timeout, struct error *err);

/* Whether a record with those headers can be of that event, and not of a table's earlier life. */
bool finding_has_source_of(const struct finding *finding, const struct record *record);
