#include "postgres/notifications.h"

bool pg_listen(struct pg *pg, const char *channel, struct error *err)
{
    scoped_struct(arena) arena = arena_new();
    return pg_execute(pg, arena_format(arena, "LISTEN %s", pg_quote_name(pg, arena, channel)), NULL, err);
}

bool pg_take_notifications(struct pg *pg)
{
    bool any = false;
    for (PGnotify *notification; (notification = PQnotifies(pg->conn)); any = true)
        PQfreemem(notification);
    return any;
}

bool pg_read_notifications(struct pg *pg, struct error *err)
{
    if (PQconsumeInput(pg->conn))
        return true;
    pg->broken = true;
    return pg_error_from_connection(err, pg->conn);
}
