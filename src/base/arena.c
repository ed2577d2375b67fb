#include "base/arena.h"

#include <obstack.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define obstack_chunk_alloc malloc
#define obstack_chunk_free free

enum {
    CHUNK_BYTES = 32 * 1024,
};

struct adopted {
    struct adopted *next;
    void *object;
    void (*release)(void *);
};

struct arena {
    struct obstack memory;
    struct adopted *adopted;
    unsigned sharers;
};

struct arena *arena_new(void)
{
    struct arena *arena = allocate(struct arena, 1);
    obstack_begin(&arena->memory, CHUNK_BYTES);
    return arena;
}

void arena_free(struct arena *arena)
{
    if (!arena || arena->sharers-- > 0)
        return;
    for (struct adopted *adopted = arena->adopted; adopted; adopted = adopted->next)
        adopted->release(adopted->object);
    obstack_free(&arena->memory, NULL);
    free(arena);
}

/* glibc's obstack macros align by adding to a null pointer, which clang's UBSan reports. */
#define USES_OBSTACK __attribute__((no_sanitize("pointer-overflow")))

USES_OBSTACK void *arena_alloc(struct arena *arena, size_t size)
{
    return memset(obstack_alloc(&arena->memory, (int)size), 0, size);
}

struct slice arena_copy(struct arena *arena, struct slice slice)
{
    if (slice.data)
        slice.data = memcpy(arena_alloc(arena, slice.size + 1), slice.data, slice.size);
    return slice;
}

USES_OBSTACK char *arena_format(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    obstack_vprintf(&arena->memory, format, arguments);
    va_end(arguments);
    obstack_1grow(&arena->memory, '\0');
    return obstack_finish(&arena->memory);
}

static void release_arena(void *arena)
{
    arena_free(arena);
}

void arena_share(struct arena *arena, struct arena *other)
{
    other->sharers++;
    arena_adopt(arena, other, release_arena);
}

void arena_adopt(struct arena *arena, void *object, void (*release)(void *))
{
    struct adopted *adopted = arena_array(arena, struct adopted, 1);
    *adopted = (struct adopted){ arena->adopted, object, release };
    arena->adopted = adopted;
}
