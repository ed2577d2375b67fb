#include "postgres/values.h"

#include <endian.h>

bool type_is_integer(Oid type)
{
    return type == TYPE_INT2 || type == TYPE_INT4 || type == TYPE_INT8;
}

bool type_is_number(Oid type)
{
    return type_is_integer(type) || type == TYPE_NUMERIC || type == TYPE_FLOAT8;
}

bool type_is_time(Oid type)
{
    return type == TYPE_TIMESTAMP || type == TYPE_TIMESTAMPTZ;
}

static char *put_int32(char *at, size_t number)
{
    uint32_t big_endian = htobe32((uint32_t)number);
    return mempcpy(at, &big_endian, sizeof big_endian);
}

static int64_t get_int(const char *at, size_t size)
{
    uint64_t bits = size > 0 && (at[0] & 0x80) ? UINT64_MAX : 0;
    for (size_t i = 0; i < size; i++)
        bits = bits << 8 | (unsigned char)at[i];
    return (int64_t)bits;
}

struct param param_int8(struct arena *arena, int64_t number)
{
    uint64_t big_endian = htobe64((uint64_t)number);
    return (struct param){ TYPE_INT8,
                           arena_copy(arena, (struct slice){ (char *)&big_endian, sizeof big_endian }) };
}

struct array_param array_param_new(struct arena *arena, Oid type, Oid element, size_t count, size_t bytes)
{
    const size_t head[] = { 1 /* dimensions */, 0 /* has nulls */, element, count, 1 /* lower bound */ };
    size_t size = 4 * LENGTH(head) + 4 * count + bytes;
    char *data = arena_alloc(arena, size);
    struct array_param array = { { type, { data, size } }, data };
    array_foreach(word, head, LENGTH(head))
        array.next = put_int32(array.next, *word);
    return array;
}

void array_param_add(struct array_param *array, struct slice element)
{
    array->next = mempcpy(put_int32(array->next, element.size), element.data, element.size);
}

struct param param_bytea_array(struct arena *arena, struct slices items)
{
    size_t bytes = 0;
    array_foreach(item, items.items, items.count)
        bytes += item->size;
    struct array_param array = array_param_new(arena, TYPE_BYTEA_ARRAY, TYPE_BYTEA, items.count, bytes);
    array_foreach(item, items.items, items.count)
        array_param_add(&array, *item);
    return array.param;
}

struct slice result_bytes(const PGresult *result, int row, int column)
{
    return (struct slice){ result_text(result, row, column), (size_t)PQgetlength(result, row, column) };
}

const char *result_text(const PGresult *result, int row, int column)
{
    return PQgetisnull(result, row, column) ? NULL : PQgetvalue(result, row, column);
}

int64_t result_int(const PGresult *result, int row, int column)
{
    return get_int(PQgetvalue(result, row, column), (size_t)PQgetlength(result, row, column));
}

bool result_bool(const PGresult *result, int row, int column)
{
    return result_int(result, row, column) != 0;
}

struct slice *array_elements(struct arena *arena, struct slice array, size_t *count)
{
    int64_t dimensions = array.data ? get_int(array.data, 4) : 0;
    *count = 0;
    if (dimensions == 0)
        return NULL;

    const char *at = array.data + 12;
    *count = 1;
    for (; dimensions > 0; dimensions--, at += 8)
        *count *= (size_t)get_int(at, 4);

    struct slice *elements = arena_array(arena, struct slice, *count);
    array_foreach(element, elements, *count) {
        int64_t size = get_int(at, 4);
        at += 4;
        if (size >= 0)
            *element = (struct slice){ at, (size_t)size };
        at += element->size;
    }
    return elements;
}

static void clear_result(void *result)
{
    PQclear(result);
}

void result_keep(struct arena *arena, PGresult *result)
{
    arena_adopt(arena, result, clear_result);
}

const struct param *params_keep(struct arena *arena, const struct param *params)
{
    size_t count = 0;
    while (params[count].type)
        count++;
    return memcpy(arena_array(arena, struct param, count + 1), params, count * sizeof *params);
}
