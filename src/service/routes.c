#include "service/routes.h"

#include <microhttpd.h>

#include "base/text.h"
#include "service/page.h"

#define PLAIN "text/plain; charset=utf-8"

static struct reply verdict(bool fine, const struct overview *overview)
{
    scoped(char) line = fine ? NULL : overview_line(overview);
    return (struct reply){ fine ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, PLAIN,
                           text_format("%s\n", line ?: "ok") };
}

struct reply routes_answer(const char *path, const struct overview *overview, const struct history *history)
{
    const struct page_file *file = page_find(path);
    if (file)
        return (struct reply){ MHD_HTTP_OK, file->type, text_format("%s", file->text) };
    if (strcmp(path, "/healthz") == 0)
        return verdict(!overview->stuck, overview);
    if (strcmp(path, "/readyz") == 0)
        return verdict(overview_is_ready(overview), overview);
    if (strcmp(path, "/metrics") == 0)
        return (struct reply){ MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                               overview_metrics(overview) };
    if (strcmp(path, "/status") == 0)
        return (struct reply){ MHD_HTTP_OK, "application/json", overview_json(overview) };
    if (strcmp(path, "/history") == 0)
        return (struct reply){ MHD_HTTP_OK, "application/json", history_json(history) };
    return (struct reply){ MHD_HTTP_NOT_FOUND, PLAIN,
                           text_format("try /, /status, /metrics, /healthz or /readyz\n") };
}
