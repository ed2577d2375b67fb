/* Allocation that cannot fail, and clean-up tied to scope. Aborting is safe: the outbox is durable. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* `scoped(T) x = …;` declares a `T *` that is released when it goes out of scope. */
#define scoped(type) __attribute__((cleanup(type##_unscope))) type *

#define DEFINE_SCOPED(type, release)                  \
    static inline void type##_unscope(type **pointer) \
    {                                                 \
        if (*pointer)                                 \
            release(*pointer);                        \
    }

/* The same for `struct name`, which `name_free` releases. */
#define DEFINE_SCOPED_STRUCT(name)                           \
    static inline void name##_unscope(struct name **pointer) \
    {                                                        \
        name##_free(*pointer);                               \
    }
#define scoped_struct(name) __attribute__((cleanup(name##_unscope))) struct name *

DEFINE_SCOPED(char, free)

/* Moves a pointer out of a scoped variable. */
#define take(pointer)                           \
    ({                                          \
        __typeof__(pointer) taken_ = (pointer); \
        (pointer) = NULL;                       \
        taken_;                                 \
    })

/* Aborts when an allocation gave NULL. */
void *must(void *allocated) __attribute__((returns_nonnull));

#define allocate(type, count) ((type *)must(calloc((count) ?: 1, sizeof(type))))

/* Adds a zeroed element to a heap array that only this macro grows, and gives its address. */
#define array_push(items, count) \
    ((items) = array_grow(items, count, sizeof(__typeof__(*(items)))), &(items)[(count)++])
void *array_grow(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));

#define array_foreach(item, items, count) \
    for (__typeof__((items)[0]) *item = (items); item && item < (items) + (count); item++)
