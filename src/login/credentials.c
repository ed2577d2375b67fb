#include "login/credentials.h"

#include <pthread.h>
#include <utlist.h>
#include <xxhash.h>

/* Those who waited for a fetch that failed get its error, and do not each wait again. */
#define FAILURE_STANDS_FOR SECOND
#define LEAST_USEFUL_LIFE SECOND

static struct entry {
    struct entry *next;
    XXH128_hash_t name;
    pthread_mutex_t lock; /* for the rest, and held during a fetch */
    struct arena *arena;  /* NULL before the first success */
    struct credentials credentials;
    usec_t fetch_at; /* since 1970 */
    struct error failure;
} * entries;
static pthread_mutex_t entries_lock = PTHREAD_MUTEX_INITIALIZER;

static struct entry *entry_for(const char *name)
{
    XXH128_hash_t hash = XXH3_128bits(name, strlen(name));
    pthread_mutex_lock(&entries_lock);
    struct entry *entry = entries;
    while (entry && !XXH128_isEqual(entry->name, hash))
        entry = entry->next;
    if (!entry) {
        entry = allocate(struct entry, 1);
        *entry = (struct entry){ .name = hash, .lock = PTHREAD_MUTEX_INITIALIZER };
        LL_PREPEND(entries, entry);
    }
    pthread_mutex_unlock(&entries_lock);
    return entry;
}

static bool are_valid(const struct credentials *credentials)
{
    return credentials->expires - LEAST_USEFUL_LIFE > clock_wall();
}

static void renew(struct entry *entry, credentials_fetcher *fetch, const void *context)
{
    scoped_struct(arena) arena = arena_new();
    struct credentials fresh = { 0 };
    if (!fetch(context, arena, &fresh, &entry->failure)) {
        entry->fetch_at = clock_wall() + FAILURE_STANDS_FOR;
        return;
    }
    error_set(&entry->failure, FAULT_OUTAGE, "what was given out has expired already");
    error_hint(&entry->failure, "is this machine's clock right?");
    arena_free(entry->arena);
    entry->arena = take(arena);
    entry->credentials = fresh;
    entry->fetch_at = clock_wall() + (fresh.expires - LEAST_USEFUL_LIFE - clock_wall()) / 2;
}

bool credentials_get(const char *name, credentials_fetcher *fetch, const void *context, struct arena *arena,
                     struct credentials *credentials, struct error *err)
{
    struct entry *entry = entry_for(name);
    pthread_mutex_lock(&entry->lock);
    if (clock_wall() >= entry->fetch_at)
        renew(entry, fetch, context);
    const struct credentials *kept = &entry->credentials;
    *credentials = (struct credentials){ arena_copy(arena, slice_of(kept->token)).data,
                                         arena_copy(arena, slice_of(kept->key_id)).data,
                                         arena_copy(arena, slice_of(kept->secret)).data, kept->expires };
    bool is_valid = are_valid(kept);
    if (!is_valid)
        *err = entry->failure;
    pthread_mutex_unlock(&entry->lock);
    return is_valid;
}
