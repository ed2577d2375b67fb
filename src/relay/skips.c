#include "relay/skips.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/text.h"

#define LAPSES_AFTER (3 * SECOND)

/* One at a time is enough for people: two at once take turns. */
static struct {
    pthread_mutex_t lock;
    char outbox[256];
    char id[256];
    uint64_t serial;
    usec_t lapses_at;
    uint64_t letter;
    bool is_done;
} request = { .lock = PTHREAD_MUTEX_INITIALIZER };

static bool is_open_for(const char *outbox)
{
    return clock_now() < request.lapses_at && strcmp(request.outbox, outbox) == 0;
}

bool skips_ask(const char *outbox, const char *id, uint64_t *letter)
{
    pthread_mutex_lock(&request.lock);
    bool is_known = *id && is_open_for(outbox) && strcmp(request.id, id) == 0;
    if (!is_known && (!*request.id || clock_now() >= request.lapses_at)) {
        text_copy(request.outbox, sizeof request.outbox, outbox);
        text_copy(request.id, sizeof request.id, id);
        request.serial++;
        request.is_done = false;
        is_known = true;
    }
    bool is_done = is_known && request.is_done;
    if (is_known)
        request.lapses_at = is_done ? 0 : clock_now() + LAPSES_AFTER;
    *letter = request.letter;
    pthread_mutex_unlock(&request.lock);
    return is_done;
}

const char *skips_find(const char *outbox, struct arena *arena, uint64_t *serial)
{
    const char *id = NULL;
    pthread_mutex_lock(&request.lock);
    if (is_open_for(outbox) && !request.is_done) {
        id = *request.id ? arena_format(arena, "%s", request.id) : NULL;
        *serial = request.serial;
    }
    pthread_mutex_unlock(&request.lock);
    return id;
}

void skips_note_letter(uint64_t serial, uint64_t letter)
{
    pthread_mutex_lock(&request.lock);
    if (request.serial == serial) {
        request.letter = letter;
        request.is_done = true;
    }
    pthread_mutex_unlock(&request.lock);
}
