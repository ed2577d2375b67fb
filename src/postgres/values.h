/* Parameters and results, in PostgreSQL's binary form. */
#pragma once

#include <libpq-fe.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/text.h"

DEFINE_SCOPED(PGresult, PQclear)

/* Fixed for good in pg_type. */
enum {
    TYPE_BOOL = 16,
    TYPE_BYTEA = 17,
    TYPE_INT8 = 20,
    TYPE_INT2 = 21,
    TYPE_INT4 = 23,
    TYPE_TEXT = 25,
    TYPE_OID = 26,
    TYPE_TID = 27,
    TYPE_XID = 28,
    TYPE_JSON = 114,
    TYPE_XML = 142,
    TYPE_FLOAT8 = 701,
    TYPE_INET = 869,
    TYPE_BYTEA_ARRAY = 1001,
    TYPE_TEXT_ARRAY = 1009,
    TYPE_TID_ARRAY = 1010,
    TYPE_XID_ARRAY = 1011,
    TYPE_INT8_ARRAY = 1016,
    TYPE_OID_ARRAY = 1028,
    TYPE_BPCHAR = 1042,
    TYPE_VARCHAR = 1043,
    TYPE_DATE = 1082,
    TYPE_TIMESTAMP = 1114,
    TYPE_TIMESTAMPTZ = 1184,
    TYPE_NUMERIC = 1700,
    TYPE_RECORD = 2249,
    TYPE_UUID = 2950,
    TYPE_JSONB = 3802,
    FIRST_USER_TYPE = 16384,
};

/* Makes an interval of the number before it. In an interval's own text, PostgreSQL 14 takes only 32 bits. */
#define MICROSECONDS_SQL " * interval '1 microsecond'"

bool type_is_integer(Oid type);
bool type_is_number(Oid type);
bool type_is_time(Oid type);

struct param {
    Oid type;
    struct slice bytes;
};

/* A list of parameters ends at the first without a type. */
#define PARAMS(...) ((const struct param[]){ __VA_ARGS__, { 0 } })

/* Copies such a list, and not what it points to. */
const struct param *params_keep(struct arena *arena, const struct param *params);

static inline struct param param_text(const char *text)
{
    return (struct param){ TYPE_TEXT, slice_of(text) };
}

struct param param_int8(struct arena *arena, int64_t number);

/* An array of `count` elements, each written by array_param_add(). */
struct array_param {
    struct param param;
    char *next;
};

struct array_param array_param_new(struct arena *arena, Oid type, Oid element, size_t count, size_t bytes);
void array_param_add(struct array_param *array, struct slice element);
struct param param_bytea_array(struct arena *arena, struct slices items);

/* Slices and strings point into the result, and are followed by a NUL. NULL gives null, 0 or false. */
struct slice result_bytes(const PGresult *result, int row, int column);
const char *result_text(const PGresult *result, int row, int column);
int64_t result_int(const PGresult *result, int row, int column);
bool result_bool(const PGresult *result, int row, int column);

/* The elements of an array value in storage order, whatever its dimensions. They are not followed by a NUL.
 */
struct slice *array_elements(struct arena *arena, struct slice array, size_t *count);

/* Keeps the result until the arena is freed. */
void result_keep(struct arena *arena, PGresult *result);
