#include "deadletter/joiner.h"

#include <ctype.h>
#include <endian.h>
#include <utlist.h>

#include "base/text.h"
#include "deadletter/letter.h"

enum {
    /* A relay that has lost its claim may still be writing when the next one starts the same letter. */
    MOST_DRAFTS_OF_A_LETTER = 3,
};

/* One attempt to write a split letter. */
struct draft {
    struct draft *next;
    struct dead_letter *letter;
    size_t parts_seen;
    struct writer value;
};

/* One record of a letter. */
struct piece {
    struct record body;  /* with the event's own headers */
    struct record notes; /* with the relay's */
    size_t number;
    size_t total;
};

void dead_letter_free(struct dead_letter *letter)
{
    if (letter)
        arena_free(letter->arena);
}

struct slice letter_event_id(const struct dead_letter *letter)
{
    const struct header *header =
        record_header(&letter->record, "id") ?: record_header(&letter->record, "ce_id");
    return header ? header->value : (struct slice){ 0 };
}

bool letter_id_is_legal(struct slice id)
{
    array_foreach(digit, id.data, id.size)
        if (!isxdigit((unsigned char)*digit) || isupper((unsigned char)*digit))
            return false;
    return id.size == LETTER_ID_LENGTH;
}

static struct slice note(const struct piece *piece, const char *name)
{
    const struct header *header = record_header(&piece->notes, name);
    return header ? header->value : (struct slice){ 0 };
}

/* Reads the digits at the start of `text`, and moves it past them and one byte more. */
static int64_t read_number(struct slice *text, int64_t otherwise)
{
    char digits[24] = "";
    char *end;
    snprintf(digits, sizeof digits, "%.*s", SLICE_ARGS(*text));
    int64_t number = strtoll(digits, &end, 10);
    size_t used = (size_t)(end - digits);
    *text = used < text->size ? (struct slice){ text->data + used + 1, text->size - used - 1 }
                              : (struct slice){ 0 };
    return used ? number : otherwise;
}

static int64_t number_note(const struct piece *piece, const char *name, int64_t otherwise)
{
    struct slice text = note(piece, name);
    return read_number(&text, otherwise);
}

static bool read_piece(const struct record *record, const char *owner, struct piece *piece)
{
    /* The last of that name, since the event may have had one of its own. */
    const struct header *first_note = record_header(record, LETTER_ID);
    if (!first_note)
        return false;
    size_t own = (size_t)(first_note - record->headers);
    *piece = (struct piece){
        *record, { .headers = record->headers + own, .header_count = record->header_count - own }, 1, 1
    };
    piece->body.header_count = own;
    struct slice part = note(piece, LETTER_PART);
    if (part.data) {
        piece->number = (size_t)read_number(&part, 0);
        piece->total = (size_t)read_number(&part, 0);
    }
    return letter_id_is_legal(first_note->value) &&
           slice_equal(note(piece, LETTER_OUTBOX), slice_of(owner)) && piece->number >= 1 &&
           piece->number <= piece->total;
}

/* All but the payload. */
static struct dead_letter *start_letter(const struct piece *piece)
{
    struct arena *arena = arena_new();
    struct dead_letter *letter = arena_array(arena, struct dead_letter, 1);
    *letter = (struct dead_letter){
        .arena = arena,
        .id = arena_copy(arena, note(piece, LETTER_ID)).data,
        .tenant = arena_copy(arena, note(piece, LETTER_TENANT)).data,
        .row = arena_copy(arena, note(piece, LETTER_ROW)),
        .error = arena_copy(arena, note(piece, LETTER_ERROR)),
        .failed_at = arena_copy(arena, note(piece, LETTER_FAILED_AT)),
        .attempts = number_note(piece, LETTER_ATTEMPTS, 0),
        .offset = number_note(piece, LETTER_OFFSET, -1),
        .parts = piece->total,
        .is_whole_row = slice_equal(note(piece, LETTER_FORMAT), slice_of("row")),
        .schema = { arena_copy(arena, note(piece, LETTER_SUBJECT)),
                    arena_copy(arena, note(piece, LETTER_SCHEMA_VERSION)),
                    arena_copy(arena, note(piece, LETTER_MESSAGE)) },
        .record = { .topic = arena_copy(arena, note(piece, LETTER_TOPIC)),
                    .key = arena_copy(arena, piece->body.key),
                    .headers = arena_array(arena, struct header, piece->body.header_count),
                    .partition = (int32_t)number_note(piece, LETTER_PARTITION, ANY_PARTITION),
                    .timestamp = number_note(piece, LETTER_TIMESTAMP, 0) },
    };
    array_foreach(header, piece->body.headers, piece->body.header_count)
        letter->record.headers[letter->record.header_count++] =
            (struct header){ arena_copy(arena, header->name), arena_copy(arena, header->value) };
    return letter;
}

static bool unpack_field(struct slice *packed, struct slice *field)
{
    uint32_t size;
    if (packed->size < sizeof size)
        return false;
    memcpy(&size, packed->data, sizeof size);
    size = be32toh(size);
    *field = size == UINT32_MAX ? (struct slice){ 0 } : (struct slice){ packed->data + sizeof size, size };
    size_t used = sizeof size + field->size;
    if (used > packed->size)
        return false;
    *packed = (struct slice){ packed->data + used, packed->size - used };
    return true;
}

static bool unpack_header(struct slice *packed, struct header *header)
{
    return unpack_field(packed, &header->name) && header->name.data && unpack_field(packed, &header->value);
}

static bool unpack(struct arena *arena, struct record *record)
{
    struct slice packed = record->payload;
    if (!unpack_field(&packed, &record->topic) || !unpack_field(&packed, &record->key) ||
        !unpack_field(&packed, &record->payload))
        return false;
    record->topic = arena_copy(arena, record->topic);

    struct header counted;
    record->header_count = 0;
    for (struct slice rest = packed; rest.size > 0; record->header_count++)
        if (!unpack_header(&rest, &counted))
            return false;
    record->headers = arena_array(arena, struct header, record->header_count);
    array_foreach(header, record->headers, record->header_count)
        unpack_header(&packed, header);
    return true;
}

static void drop_draft(struct joiner *joiner, struct draft *draft)
{
    LL_DELETE(joiner->drafts, draft);
    free(writer_close(&draft->value));
    dead_letter_free(draft->letter);
    free(draft);
}

/* Keeps the newest few of those for this letter. */
static void drop_drafts(struct joiner *joiner, const struct piece *piece, size_t kept)
{
    struct draft *draft;
    struct draft *next;
    size_t seen = 0;
    LL_FOREACH_SAFE(joiner->drafts, draft, next)
        if (slice_equal(slice_of(draft->letter->id), note(piece, LETTER_ID)) && ++seen > kept)
            drop_draft(joiner, draft);
}

static struct draft *start_draft(struct joiner *joiner, const struct piece *piece)
{
    drop_drafts(joiner, piece, MOST_DRAFTS_OF_A_LETTER - 1);
    struct draft *draft = allocate(struct draft, 1);
    draft->letter = start_letter(piece);
    writer_open(&draft->value);
    LL_PREPEND(joiner->drafts, draft);
    return draft;
}

static struct draft *draft_awaiting(const struct joiner *joiner, const struct piece *piece)
{
    struct draft *draft;
    LL_FOREACH(joiner->drafts, draft)
        if (slice_equal(slice_of(draft->letter->id), note(piece, LETTER_ID)) &&
            slice_equal(draft->letter->failed_at, note(piece, LETTER_FAILED_AT)) &&
            draft->letter->parts == piece->total && draft->parts_seen + 1 == piece->number)
            return draft;
    return NULL;
}

static struct dead_letter *add_part(struct joiner *joiner, const struct piece *piece)
{
    struct draft *draft = piece->number == 1 ? start_draft(joiner, piece) : draft_awaiting(joiner, piece);
    if (!draft)
        return NULL;
    if (piece->body.payload.data)
        fwrite(piece->body.payload.data, 1, piece->body.payload.size, draft->value.out);
    if (++draft->parts_seen < piece->total)
        return NULL;

    struct dead_letter *letter = draft->letter;
    char *value = writer_close(&draft->value);
    arena_adopt(letter->arena, value, free);
    letter->record.payload = (struct slice){ value, draft->value.size };
    LL_DELETE(joiner->drafts, draft);
    free(draft);
    return letter;
}

static struct dead_letter *read_whole(const struct piece *piece)
{
    struct dead_letter *letter = start_letter(piece);
    letter->record.payload = arena_copy(letter->arena, piece->body.payload);
    return letter;
}

struct dead_letter *joiner_add(struct joiner *joiner, const struct record *record)
{
    struct piece piece;
    if (!read_piece(record, joiner->owner, &piece)) {
        joiner->foreign++;
        return NULL;
    }
    scoped_struct(dead_letter) letter = piece.total == 1 ? read_whole(&piece) : add_part(joiner, &piece);
    if (!letter)
        return NULL;
    if (note(&piece, LETTER_PACKED).data && !unpack(letter->arena, &letter->record)) {
        joiner->foreign += piece.total;
        return NULL;
    }
    drop_drafts(joiner, &piece, 0);
    return take(letter);
}

void joiner_clear(struct joiner *joiner)
{
    while (joiner->drafts)
        drop_draft(joiner, joiner->drafts);
}
