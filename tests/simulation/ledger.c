/* Checks the promises of docs/guarantees.md at each arrival in Kafka and each commit in the table. */
#include <utlist.h>

#include "simulation.h"

static struct entry **entries;
static size_t count;
static size_t excused; /* under a cursor, so many of the first may be repeated */

struct entry *ledger_add(struct row *row, struct entry entry)
{
    entry.row = row;
    entry.serial = (uint32_t)count;
    entry.may_die =
        entry.trouble == TROUBLE_BAD_VALUE || entry.trouble == TROUBLE_POISON || entry.size > TOPIC_LIMIT;
    row->entry = allocate(struct entry, 1);
    *row->entry = entry;
    return *array_push(entries, count) = row->entry;
}

struct entry *ledger_find(const struct record *record)
{
    uint32_t serial;
    memcpy(&serial, record_header(record, SERIAL_HEADER)->value.data, sizeof serial);
    struct entry *entry = entries[serial];
    if (record->payload.size != entry->size)
        violation("event %u has %zu bytes in place of %u", serial, record->payload.size, entry->size);
    return entry;
}

size_t ledger_count(void)
{
    return count;
}

static void check_order(struct row *row)
{
    if (row->has_had_turn)
        return;
    for (const struct row *ahead = row->ahead; ahead; ahead = ahead->ahead)
        if (!ahead->has_had_turn)
            violation("row %u has overtaken row %u of its key", row->id, ahead->id);
    row->has_had_turn = true;
    row->ahead = NULL;
}

void ledger_note_arrival(struct entry *entry, bool is_letter)
{
    note("row %u (event %u) arrives%s", entry->row->id, entry->serial, is_letter ? " as a letter" : "");
    if (is_letter && !entry->may_die)
        violation("row %u is dead-lettered through no fault of its own", entry->row->id);
    if ((entry->is_in_topic || entry->is_in_letter) && !entry->may_repeat && entry->serial >= excused)
        violation("row %u is repeated, and no fault excuses that", entry->row->id);
    check_order(entry->row);
    entry->is_in_letter |= is_letter;
    entry->is_in_topic |= !is_letter;
    if (table.has_cursor && entry->row->is_pending)
        table_delete(entry->row);
}

void ledger_note_settling(const struct row *row, bool as_dead)
{
    if (!(as_dead ? row->entry->is_in_letter : row->entry->is_in_topic))
        violation("row %u is lost: it is settled, and Kafka lacks %s", row->id,
                  as_dead ? "its letter" : "it");
}

void ledger_excuse_repeats(void)
{
    if (table.has_cursor && table.config->delivery == DELIVERY_AT_LEAST_ONCE)
        excused = count;
    struct row *row;
    DL_FOREACH(table.pending, row)
        row->entry->may_repeat |= table.config->delivery == DELIVERY_AT_LEAST_ONCE;
}
