#pragma once

/* In `dead`, it stands for the reason. */
#define ERROR_WORD "$error"

/* Its first use outside SQL's quotes, or NULL. `sql` must not start inside a string. */
const char *sql_find_error_word(const char *sql);
