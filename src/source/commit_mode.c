#include "source/commit_mode.h"

#define LOOK_INTERVAL SECOND

/* A setting of the relay's own hides the server's, and was probably made because that is off. */
static const char is_off_sql[] =
    "SELECT setting = 'off' OR source IN ('user', 'database user', 'client') OR EXISTS ("
    "    SELECT FROM pg_db_role_setting, unnest(setconfig) AS given "
    "    WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())) "
    "      AND given ~* '^synchronous_commit=(off|false|no|0)$') "
    "FROM pg_settings WHERE name = 'synchronous_commit'";

bool commit_mode_look(struct commit_mode *mode, struct pg *pg, struct error *err)
{
    if (mode->is_asynchronous || clock_now() < mode->next_look)
        return true;
    scoped(PGresult) is_off = pg_query(pg, is_off_sql, NULL, err);
    *mode =
        (struct commit_mode){ is_off && result_bool(is_off, 0, 0), is_off ? clock_now() + LOOK_INTERVAL : 0 };
    return is_off != NULL;
}
