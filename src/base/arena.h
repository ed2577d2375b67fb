/* Memory that is handed out in pieces and freed all at once. Not thread-safe. */
#pragma once

#include "base/memory.h"
#include "base/slice.h"

struct arena;

struct arena *arena_new(void);
void arena_free(struct arena *arena);
DEFINE_SCOPED_STRUCT(arena)

/* Zeroed. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
#define arena_array(arena, type, count) ((type *)arena_alloc(arena, sizeof(type) * (count)))

/* The copy is followed by a NUL. A null slice stays null. */
struct slice arena_copy(struct arena *arena, struct slice slice);
char *arena_format(struct arena *arena, const char *format, ...) PRINTF(2) __attribute__((returns_nonnull));

/* Calls `release(object)` when the arena is freed, the last adopted first. */
void arena_adopt(struct arena *arena, void *object, void (*release)(void *));

/* Keeps `other` alive until `arena` is freed too. */
void arena_share(struct arena *arena, struct arena *other);
