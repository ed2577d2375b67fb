#include "service/routes.h"

#include <microhttpd.h>

#include "base/text.h"

#define PLAIN "text/plain; charset=utf-8"

/* The status page is built into the binary. */
#define EMBED(name, file)                                                                         \
    extern const char name[] __attribute__((visibility("hidden")));                               \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ": .incbin \"src/service/page/" file \
            "\"\n.byte 0\n"                                                                       \
            ".popsection")

EMBED(page_html, "index.html");
EMBED(page_css, "page.css");
EMBED(page_js, "page.js");

static const struct {
    const char *path;
    const char *type;
    const char *text;
} page_files[] = {
    { "/", "text/html; charset=utf-8", page_html },
    { "/page.css", "text/css; charset=utf-8", page_css },
    { "/page.js", "text/javascript; charset=utf-8", page_js },
};

static struct reply health(bool fine, const struct overview *overview)
{
    scoped(char) line = fine ? NULL : overview_line(overview);
    return (struct reply){ fine ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, PLAIN,
                           text_format("%s\n", line ?: "ok") };
}

struct reply routes_answer(const char *path, const struct overview *overview, const struct history *history)
{
    array_foreach(file, page_files, LENGTH(page_files))
        if (strcmp(path, file->path) == 0)
            return (struct reply){ MHD_HTTP_OK, file->type, text_format("%s", file->text) };
    if (strcmp(path, "/healthz") == 0)
        return health(!overview->stuck, overview);
    if (strcmp(path, "/readyz") == 0)
        return health(overview_is_ready(overview), overview);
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
