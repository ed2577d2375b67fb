#include "service/page.h"

#include <string.h>

#include "base/memory.h"

#define EMBED(name, file)                                                                         \
    extern const char name[] __attribute__((visibility("hidden")));                               \
    __asm__(".pushsection .rodata\n.globl " #name "\n" #name ": .incbin \"src/service/page/" file \
            "\"\n.byte 0\n"                                                                       \
            ".popsection")

EMBED(page_html, "index.html");
EMBED(page_css, "page.css");
EMBED(page_js, "page.js");

const struct page_file *page_find(const char *path)
{
    static const struct page_file files[] = {
        { "/", "text/html; charset=utf-8", page_html },
        { "/page.css", "text/css; charset=utf-8", page_css },
        { "/page.js", "text/javascript; charset=utf-8", page_js },
    };
    array_foreach(file, files, LENGTH(files))
        if (strcmp(file->path, path) == 0)
            return file;
    return NULL;
}
