/* Every key of the config. A new key is one row in options.c, and its line in docs/configuration.md. */
#pragma once

#include "config/option.h"

extern const struct option_table top_level_options; /* fills a struct config */
extern const struct option_table outbox_options;    /* fills a struct outbox_config */
extern const struct option_table inbox_options;     /* fills a struct inbox_config */

/* All of the above, ending in NULL. */
extern const struct option_table *const option_tables[];
