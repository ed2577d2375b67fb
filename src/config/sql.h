#pragma once

#include <stdbool.h>

/* In `dead`, it stands for the reason. */
#define ERROR_WORD "$error"

/* Its first use outside SQL's quotes, or NULL. `sql` must not start inside a string. */
const char *sql_find_word(const char *sql, const char *word);

static inline const char *sql_find_error_word(const char *sql)
{
    return sql_find_word(sql, ERROR_WORD);
}

/* A condition that calls a function or reads another table can come true for an old row at any moment. */
bool sql_may_change_by_itself(const char *condition);
