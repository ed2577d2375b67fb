#include "source/source.h"

#include "source/poll.h"
#include "wal/wal.h"

struct source *source_open(const struct outbox_config *outbox, int lane, const struct stop *stop,
                           struct error *err)
{
    if (outbox->source == SOURCE_WAL)
        return wal_open(outbox, stop, err);
    struct poller *poller = poller_open(outbox, stop, err);
    if (poller && lane != EVERY_LANE)
        poller_choose_lane(poller, (unsigned)lane);
    return poller ? &poller->source : NULL;
}

void source_free(struct source *source)
{
    if (source)
        source->free(source);
}
