/* Records that are sent at one time, and a report on each. */
#pragma once

#include "base/record.h"

enum report_status {
    REPORT_NOT_SENT, /* not its turn, or dropped with a producer; in that case it may be in the topic */
    REPORT_DELIVERED,
    REPORT_IN_FLIGHT,    /* no answer yet; a late report with the same ticket will follow */
    REPORT_REFUSED,      /* alone, so by its own fault */
    REPORT_SUSPECT,      /* refused along with others, and to be sent again with fewer */
    REPORT_NO_TOPIC,     /* its topic takes no records now */
    REPORT_NO_PARTITION, /* its partition takes no records now */
};

struct delivery_report {
    enum report_status status;
    const char *reason;
    int32_t partition;
    int64_t offset;
    uint64_t ticket;
    size_t max_flight_records; /* for a suspect */
    bool too_large;            /* refused for its size */
};

struct outgoing {
    const struct record *record;
    size_t
        max_flight_records; /* the most that may share a record batch with it, itself included; 0 for any */
    struct delivery_report report;
};

struct wave {
    struct arena *arena; /* for the reasons */
    struct outgoing *items;
    size_t count;
};

#define wave_foreach(outgoing, wave) array_foreach(outgoing, (wave).items, (wave).count)
