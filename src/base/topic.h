#pragma once

#include "base/slice.h"

#define TOPIC_NAME_RULE "1 to 249 of A-Z, a-z, 0-9, '.', '_' and '-'"

enum {
    TOPIC_NAME_MAX = 249,
};

/* Checked here because librdkafka reports an illegal name only once, and as a missing topic after that. */
bool topic_name_is_legal(struct slice name);
