/* The files of the status page, which the build embeds from page/. */
#pragma once

struct page_file {
    const char *path;
    const char *type;
    const char *text;
};

/* NULL when there is none at that path. */
const struct page_file *page_find(const char *path);
