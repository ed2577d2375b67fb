/* Credentials that expire, shared by all threads so that a service is asked once for many clients. */
#pragma once

#include "base/arena.h"
#include "base/clock.h"
#include "base/error.h"

struct credentials {
    const char *token; /* a bearer token, or AWS's session token; each may be NULL */
    const char *key_id;
    const char *secret;
    usec_t expires; /* since 1970, or NEVER */
};

typedef bool credentials_fetcher(const void *context, struct arena *arena, struct credentials *fresh,
                                 struct error *err);

/*
 * Copies those of that name into the arena. They are fetched anew after half of their life, and if that
 * fails they serve for the rest.
 */
bool credentials_get(const char *name, credentials_fetcher *fetch, const void *context, struct arena *arena,
                     struct credentials *credentials, struct error *err);
