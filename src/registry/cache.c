#include "registry/cache.h"

#include <curl/curl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

#include "base/backoff.h"
#include "base/text.h"
#include "registry/client.h"

#define LATEST_HOLDS_FOR (10 * SECOND)
#define FIXED_HOLDS_FOR (10 * MINUTE) /* a registry that is made anew gives its ids again */
#define FIRST_RETRY (250 * MILLISECOND)
#define LONGEST_RETRY (4 * SECOND)

enum {
    MOST_ENTRIES = 20000,
};

struct entry {
    UT_hash_handle hh;
    struct entry *prev; /* in the queue */
    struct entry *next;
    struct registry *registry;
    struct registered_schema *schema;
    usec_t asked_at; /* for the last answer that was final */
    usec_t due;
    usec_t queued_at; /* 0 unless it is queued or being fetched */
    unsigned failures;
    unsigned waiters;
    enum fault kind;
    char *reason; /* of the last request; NULL if that gave a schema */
    char path[];
};

/* A reload may bring other credentials, or another registry. */
struct registry {
    struct registry *next;
    struct registry_config config;
    struct entry *entries;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t fetcher;
    atomic_bool is_exiting;
    struct arena *arena; /* NULL until the first look; it keeps the schemas that have been replaced */
    struct registry *registries;
    struct entry *queue;
    unsigned seed;
} cache = { .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER };

static void retire(struct registered_schema *schema)
{
    if (!schema)
        return;
    arena_share(cache.arena, schema->arena);
    arena_free(schema->arena);
}

static void note_answer(struct entry *entry, struct registered_schema *schema, const struct error *err,
                        usec_t asked_at)
{
    struct registered_schema *known = entry->schema;
    if (schema && known && schema->id == known->id && slice_equal(schema->text, known->text)) {
        arena_free(schema->arena);
    } else if (schema || err->kind != FAULT_OUTAGE) {
        retire(known);
        entry->schema = schema;
    }
    free(entry->reason);
    entry->reason = schema ? NULL : text_printable(slice_of(err->message));
    entry->kind = err->kind;
    entry->asked_at = schema ? asked_at : entry->asked_at;
    entry->failures = schema ? 0 : entry->failures + 1;
    usec_t holds_for = strcmp(strrchr(entry->path, '/'), "/latest") == 0 ? LATEST_HOLDS_FOR : FIXED_HOLDS_FOR;
    entry->due =
        clock_now() +
        (schema ? holds_for : backoff_delay(FIRST_RETRY, LONGEST_RETRY, entry->failures, &cache.seed));
    entry->queued_at = 0;
}

static void *fetch_queued(void *unused)
{
    pthread_mutex_lock(&cache.lock);
    while (!cache.is_exiting) {
        struct entry *entry = cache.queue;
        if (!entry) {
            pthread_cond_wait(&cache.changed, &cache.lock);
            continue;
        }
        DL_DELETE(cache.queue, entry);
        pthread_mutex_unlock(&cache.lock);
        struct error err = { 0 };
        usec_t asked_at = clock_now();
        struct registered_schema *schema =
            registry_fetch(&entry->registry->config, entry->path, &cache.is_exiting, &err);
        pthread_mutex_lock(&cache.lock);
        note_answer(entry, schema, &err, asked_at);
        pthread_cond_broadcast(&cache.changed);
    }
    pthread_mutex_unlock(&cache.lock);
    return unused;
}

/* Before the TLS library cleans up under it. */
static void stop_fetcher(void)
{
    pthread_mutex_lock(&cache.lock);
    cache.is_exiting = true;
    pthread_cond_broadcast(&cache.changed);
    pthread_mutex_unlock(&cache.lock);
    pthread_join(cache.fetcher, NULL);
}

static void start_fetcher(void)
{
    cache.arena = arena_new();
    curl_global_init(CURL_GLOBAL_DEFAULT);
    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    must(pthread_create(&cache.fetcher, NULL, fetch_queued, NULL) == 0 && atexit(stop_fetcher) == 0 ? &cache
                                                                                                    : NULL);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static const char *kept(const char *text)
{
    return arena_copy(cache.arena, slice_of(text)).data;
}

static struct registry *registry_for(const struct registry_config *config)
{
    struct registry *registry;
    LL_FOREACH(cache.registries, registry)
        if (config_same_registry(&registry->config, config))
            return registry;
    registry = arena_array(cache.arena, struct registry, 1);
    const struct tls_config *tls = &config->tls;
    registry->config =
        (struct registry_config){ { kept(config->url.text), "" },
                                  kept(config->username),
                                  kept(config->password),
                                  kept(config->token),
                                  { kept(tls->ca_file), kept(tls->certificate_file), kept(tls->key_file) } };
    LL_PREPEND(cache.registries, registry);
    return registry;
}

/* Subjects come from rows, so there may be any number that do not exist. */
static void forget_failures(struct registry *registry)
{
    struct entry *entry;
    struct entry *next;
    HASH_ITER(hh, registry->entries, entry, next)
        if (!entry->schema && !entry->queued_at && !entry->waiters) {
            HASH_DEL(registry->entries,
                     entry); // NOLINT(clang-analyzer-unix.Malloc): it follows uthash amiss.
            free(entry->reason);
            free(entry);
        }
}

static struct entry *entry_for(struct registry *registry, const char *path)
{
    struct entry *entry;
    size_t size = strlen(path);
    HASH_FIND(hh, registry->entries, path, size, entry);
    if (!entry && HASH_COUNT(registry->entries) >= MOST_ENTRIES)
        forget_failures(registry);
    if (entry || HASH_COUNT(registry->entries) >= MOST_ENTRIES)
        return entry;
    entry = must(calloc(1, sizeof *entry + size + 1));
    entry->registry = registry;
    memcpy(entry->path, path, size);
    HASH_ADD_KEYPTR(hh, registry->entries, entry->path, size, entry);
    return entry;
}

static bool is_fresh(const struct entry *entry, usec_t asked_after)
{
    return entry->schema && entry->asked_at > asked_after;
}

static void ask_if_due(struct entry *entry, usec_t asked_after)
{
    if (entry->queued_at ||
        (clock_now() < entry->due && (is_fresh(entry, asked_after) || entry->failures > 0)))
        return;
    entry->queued_at = clock_now();
    DL_APPEND(cache.queue, entry);
    pthread_cond_broadcast(&cache.changed);
}

static void await_answer(struct entry *entry, usec_t asked_after, usec_t patience)
{
    entry->waiters++;
    for (ask_if_due(entry, asked_after); !is_fresh(entry, asked_after) && entry->failures == 0;
         ask_if_due(entry, asked_after)) {
        usec_t deadline = entry->queued_at + patience;
        struct timespec until = { deadline / SECOND, deadline % SECOND * 1000 };
        if (clock_now() >= deadline)
            break;
        pthread_cond_clockwait(&cache.changed, &cache.lock, CLOCK_MONOTONIC, &until);
    }
    entry->waiters--;
}

struct schema_answer schema_look_up(const struct registry_config *config, const char *path,
                                    usec_t asked_after, usec_t patience)
{
    struct schema_answer answer = { .awaited_for = -1, .kind = FAULT_OUTAGE };
    pthread_mutex_lock(&cache.lock);
    if (!cache.arena)
        start_fetcher();
    struct entry *entry = entry_for(registry_for(config), path);
    const char *reason = "too many schemas are in use";
    if (entry) {
        await_answer(entry, asked_after, patience);
        answer.schema = entry->schema;
        answer.is_fresh = is_fresh(entry, asked_after);
        answer.awaited_for = !answer.is_fresh && entry->failures == 0 ? clock_now() - entry->queued_at : -1;
        answer.kind = entry->reason ? entry->kind : FAULT_OUTAGE;
        reason = entry->reason ?: "the registry has not answered yet";
    }
    if (!answer.is_fresh)
        text_copy(answer.reason, sizeof answer.reason, reason);
    pthread_mutex_unlock(&cache.lock);
    return answer;
}
