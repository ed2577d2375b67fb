#include "wal/pgoutput.h"

/* Reading past the end makes the input null, and it stays so: one check after the last read covers all. */
static struct slice take_bytes(struct slice *input, size_t size)
{
    if (!input->data || size > input->size)
        return *input = (struct slice){ 0 };
    struct slice taken = { input->data, size };
    *input = (struct slice){ input->data + size, input->size - size };
    return taken;
}

static uint64_t take_number(struct slice *input, size_t size)
{
    struct slice bytes = take_bytes(input, size);
    uint64_t number = 0;
    for (size_t i = 0; i < bytes.size; i++)
        number = number << 8 | (unsigned char)bytes.data[i];
    return number;
}

static const char *take_string(struct slice *input)
{
    return take_bytes(input, input->data ? strnlen(input->data, input->size) + 1 : 0).data;
}

struct pgoutput_column pgoutput_next_column(struct slice *body)
{
    struct pgoutput_column column;
    take_bytes(body, 1); /* flags */
    column.name = take_string(body);
    column.type = (Oid)take_number(body, 4);
    take_bytes(body, 4); /* type modifier */
    return column;
}

struct slice pgoutput_next_value(struct slice *body)
{
    uint64_t form = take_number(body, 1);
    if (form == 't')
        return take_bytes(body, take_number(body, 4));
    /* Binary values were not asked for, and an insert has no unchanged ones. */
    if (form != 'n')
        *body = (struct slice){ 0 };
    return (struct slice){ 0 };
}

static void parse_relation(struct slice *input, struct pgoutput *message)
{
    message->kind = PGOUTPUT_RELATION;
    message->relation = (Oid)take_number(input, 4);
    message->schema = take_string(input);
    message->name = take_string(input);
    take_bytes(input, 1); /* replica identity */
    message->count = take_number(input, 2);
    message->body = *input;
    for (size_t i = 0; i < message->count && input->data; i++)
        pgoutput_next_column(input);
}

static void parse_insert(struct slice *input, struct pgoutput *message)
{
    message->kind = PGOUTPUT_INSERT;
    message->relation = (Oid)take_number(input, 4);
    if (take_number(input, 1) != 'N')
        *input = (struct slice){ 0 };
    message->count = take_number(input, 2);
    message->body = *input;
    for (size_t i = 0; i < message->count && input->data; i++)
        pgoutput_next_value(input);
}

static void parse_change(struct slice *input, struct pgoutput *message)
{
    switch (take_number(input, 1)) {
    case 'B':
        message->kind = PGOUTPUT_BEGIN;
        message->lsn = take_number(input, 8);
        message->commit_time = take_number(input, 8);
        message->xid = (uint32_t)take_number(input, 4);
        break;
    case 'C':
        message->kind = PGOUTPUT_COMMIT;
        take_bytes(input, 1 + 8); /* flags, and where the record starts */
        message->lsn = take_number(input, 8);
        take_bytes(input, 8); /* time */
        break;
    case 'R':
        parse_relation(input, message);
        break;
    case 'I':
        parse_insert(input, message);
        break;
    case 'M':
        message->kind = PGOUTPUT_MESSAGE;
        message->transactional = take_number(input, 1) & 1;
        message->lsn = take_number(input, 8);
        message->name = take_string(input);
        message->body = take_bytes(input, take_number(input, 4));
        break;
    case 'U':
    case 'D':
    case 'T':
    case 'Y':
    case 'O':
        take_bytes(input, input->size);
        break;
    default:
        /* To pass over what is not understood could be to pass over an event. */
        *input = (struct slice){ 0 };
    }
}

bool pgoutput_parse(struct slice bytes, struct pgoutput *message, struct error *err)
{
    struct slice input = bytes;
    *message = (struct pgoutput){ 0 };
    uint64_t frame = take_number(&input, 1);
    if (frame == 'k') {
        message->kind = PGOUTPUT_KEEPALIVE;
        message->lsn = take_number(&input, 8);
        take_bytes(&input, 8); /* time */
        message->wants_reply = take_number(&input, 1);
    } else if (frame == 'w') {
        take_bytes(&input, 8 + 8 + 8); /* two positions and the time */
        parse_change(&input, message);
    } else {
        input.data = NULL;
    }
    return (input.data && input.size == 0) ||
           error_set(err, FAULT_OUTBOX,
                     "the replication stream has a message of %zu bytes that makes no sense", bytes.size);
}
