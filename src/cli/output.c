#include "cli/output.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>
#include <unistr.h>
#include <uniwidth.h>

#include "base/text.h"

#define PROGRESS_INTERVAL (100 * MILLISECOND)
#define ELLIPSIS "…"

enum {
    ROWS_KEPT_BACK = 200,
    GUTTER = 2,
    FIELD_WIDTH = 10,
    MOST_BYTES_A_COLUMN = 16, /* a character and a few marks on it */
};

struct grid {
    const struct heading *headings;
    size_t count;
    size_t *widths;
    char **kept; /* cells, row by row */
    size_t kept_count;
    bool has_titles;
};

static size_t width_of(const char *text)
{
    return (size_t)u8_strwidth((const uint8_t *)text, "UTF-8");
}

static char *fit(struct slice cell, size_t widest)
{
    if (!cell.data)
        return must(strdup("-"));
    size_t shown = widest ? MIN(cell.size, (widest + 1) * MOST_BYTES_A_COLUMN) : cell.size;
    scoped(char) text = text_printable((struct slice){ cell.data, shown });
    if (!widest || (shown == cell.size && width_of(text) <= widest))
        return take(text);

    const uint8_t *end = (const uint8_t *)text;
    const uint8_t *next;
    ucs4_t character;
    for (size_t width = 0;
         (next = u8_next(&character, end)) && (width += (size_t)uc_width(character, "UTF-8")) < widest;)
        end = next;
    return text_format("%.*s" ELLIPSIS, (int)((const char *)end - text), text);
}

static void print_cell(const struct grid *grid, size_t column, const char *text)
{
    int padding = (int)(grid->widths[column] - width_of(text));
    bool numeric = grid->headings[column].numeric;
    if (column + 1 == grid->count)
        printf("%*s%s\n", numeric ? padding : 0, "", text);
    else
        printf("%*s%s%*s", numeric ? padding : 0, "", text, GUTTER + (numeric ? 0 : padding), "");
}

static void flush(struct grid *grid)
{
    progress_clear();
    for (size_t column = 0; !grid->has_titles && column < grid->count; column++)
        print_cell(grid, column, grid->headings[column].title);
    grid->has_titles = true;
    for (size_t i = 0; i < grid->kept_count; i++) {
        print_cell(grid, i % grid->count, grid->kept[i]);
        free(grid->kept[i]);
    }
    grid->kept_count = 0;
}

struct grid *grid_new(const struct heading *headings, size_t count)
{
    struct grid *grid = allocate(struct grid, 1);
    *grid = (struct grid){ headings, count, allocate(size_t, count),
                           .kept = allocate(char *, count *ROWS_KEPT_BACK) };
    for (size_t column = 0; column < count; column++)
        grid->widths[column] = width_of(headings[column].title);
    return grid;
}

void grid_add(struct grid *grid, const struct slice *cells)
{
    for (size_t column = 0; column < grid->count; column++) {
        char *text = grid->kept[grid->kept_count++] = fit(cells[column], grid->headings[column].widest);
        grid->widths[column] = MAX(grid->widths[column], width_of(text));
    }
    if (grid->kept_count == grid->count * ROWS_KEPT_BACK)
        flush(grid);
}

void grid_free(struct grid *grid)
{
    if (!grid)
        return;
    if (grid->kept_count > 0)
        flush(grid);
    free((void *)grid->kept);
    free(grid->widths);
    free(grid);
}

void print_field(const char *name, struct slice value)
{
    progress_clear();
    scoped(char) text = text_printable(value);
    printf("%-*s %s\n", FIELD_WIDTH, name, !value.data ? "(null)" : *text ? text : "(empty)");
}

void print_record(const struct record *record)
{
    print_field("topic", record->topic);
    print_field("key", record->key);
    if (record->partition != ANY_PARTITION)
        printf("%-*s %" PRId32 "\n", FIELD_WIDTH, "partition", record->partition);
    if (record->timestamp)
        print_field("timestamp",
                    slice_of(clock_format(MIN(record->timestamp, NEVER / MILLISECOND) * MILLISECOND).text));
    array_foreach(header, record->headers, record->header_count) {
        scoped(char) name = text_printable(header->name);
        scoped(char) value = text_printable(header->value);
        printf("%-*s %s: %s\n", FIELD_WIDTH, "header", name, header->value.data ? value : "(null)");
    }
    print_field("payload", record->payload);
}

void print_note(const char *format, ...)
{
    scoped(char) raw = text_of_arguments(format);
    scoped(char) note = text_printable(slice_of(raw));
    progress_clear();
    fflush(stdout);
    fprintf(stderr, "%s\n", note);
}

void print_json(json_t *value)
{
    progress_clear();
    json_dumpf(must(value), stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(value);
}

json_t *json_of_bytes(struct slice bytes)
{
    if (!bytes.data)
        return json_null();
    json_t *string = json_stringn(bytes.data, bytes.size);
    if (string)
        return string;
    scoped(char) hex = allocate(char, 2 * bytes.size + 1);
    text_hex(hex, bytes);
    return json_pack("{ss}", "hex", hex);
}

void json_add_record(json_t *object, const struct record *record)
{
    /* A list, since a name may be repeated and need not be text. */
    json_t *headers = json_array();
    array_foreach(header, record->headers, record->header_count)
        json_array_append_new(headers, json_pack("{so so}", "name", json_of_bytes(header->name), "value",
                                                 json_of_bytes(header->value)));
    json_object_set_new(object, "topic", json_of_bytes(record->topic));
    json_object_set_new(object, "key", json_of_bytes(record->key));
    json_object_set_new(object, "partition",
                        record->partition == ANY_PARTITION ? json_null() : json_integer(record->partition));
    json_object_set_new(object, "timestamp",
                        record->timestamp ? json_integer(record->timestamp) : json_null());
    json_object_set_new(object, "headers", headers);
    json_object_set_new(object, "payload", json_of_bytes(record->payload));
}

const char *format_duration(struct arena *arena, usec_t duration)
{
    static const struct {
        usec_t length;
        char symbol;
    } units[] = { { DAY, 'd' }, { HOUR, 'h' }, { MINUTE, 'm' }, { SECOND, 's' } };
    for (size_t i = 0; i + 1 < LENGTH(units); i++)
        if (duration >= units[i].length)
            return arena_format(arena, "%" PRId64 "%c %" PRId64 "%c", duration / units[i].length,
                                units[i].symbol, duration % units[i].length / units[i + 1].length,
                                units[i + 1].symbol);
    return arena_format(arena, "%" PRId64 "s", duration / SECOND);
}

const char *format_bytes(struct arena *arena, int64_t bytes)
{
    static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < LENGTH(units); unit++)
        amount /= 1024;
    return arena_format(arena, "%.*f %s", unit > 0, amount, units[unit]);
}

/* There is one terminal, and only the main thread writes to it. */
static struct {
    usec_t due;
    bool is_shown;
} progress;

void progress_show(const char *doing, int64_t done, int64_t total)
{
    usec_t now = clock_now();
    if (now < progress.due)
        return;
    progress.is_shown = isatty(STDERR_FILENO);
    progress.due = progress.is_shown ? now + PROGRESS_INTERVAL : NEVER;
    /* The cursor goes back to the start, so that a log line covers this one. */
    if (progress.is_shown)
        fprintf(stderr, "\033[K%s: %" PRId64 " of %" PRId64 "\r", doing, done, total);
}

void progress_clear(void)
{
    if (progress.is_shown)
        fputs("\033[K", stderr);
    progress.is_shown = false;
}
