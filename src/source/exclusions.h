/* What a claim leaves out, for a source that keeps its unsettled rows in memory and picks among them. No I/O.
 */
#pragma once

#include "source/source.h"

/*
 * Hashes of a row's topic, and of its topic and key; 0 for what is unknown, as both are until it has its
 * record. A collision holds all the rows of another key too, which keeps their order.
 */
struct route_print {
    uint64_t topic;
    uint64_t key;
};

struct route_print route_print_of(const struct record *record);

struct hash_set {
    uint64_t *slots;
    size_t size;
};

struct exclusions {
    struct hash_set routes;
    struct hash_set rows;
    struct hash_set trial_rows;
};

struct exclusions exclusions_of(struct arena *arena, const struct claim *claim);
bool exclusions_have(const struct exclusions *exclusions, struct row_ref ref, struct route_print route);

static inline bool exclusions_need_routes(const struct exclusions *exclusions)
{
    return exclusions->routes.size > 0;
}
