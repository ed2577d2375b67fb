#include "postgres/notifications.h"

#include <poll.h>

bool pg_take_notifications(struct pg *pg)
{
    bool any = false;
    for (PGnotify *notification; (notification = PQnotifies(pg->conn)); any = true)
        PQfreemem(notification);
    return any;
}

bool pg_await_notification(struct pg *pg, usec_t deadline, bool *notified, struct error *err)
{
    while (!(*notified = pg_take_notifications(pg)) &&
           stop_wait(pg->stop, PQsocket(pg->conn), POLLIN, deadline))
        if (!PQconsumeInput(pg->conn)) {
            pg->broken = true;
            return pg_error_from_connection(err, pg->conn);
        }
    return true;
}
