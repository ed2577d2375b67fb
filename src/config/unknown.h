/* Works out what a key that no option has was meant to be. */
#pragma once

#include "config/bind.h"

/* `prefix` is the section that the key is in, such as "retry.", or "". Returns false. */
bool refuse_unknown_key(const struct binding *binding, const char *prefix, const struct node *key);
