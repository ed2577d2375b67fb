#include "base/memory.h"

#include <stdio.h>
#include <string.h>

void *must(void *allocated)
{
    if (!allocated) {
        fputs("outboxd: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *array_grow(void *items, size_t count, size_t item_size)
{
    /* The capacity is implied: it doubles whenever the count reaches a power of two. */
    if ((count & (count - 1)) == 0)
        items = must(reallocarray(items, count ? count * 2 : 1, item_size));
    memset((char *)items + count * item_size, 0, item_size);
    return items;
}
