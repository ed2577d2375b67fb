/* What `init` cannot know, it leaves blank. */
#pragma once

#include "base/slice.h"

/* Neither SQL nor a topic's name, so `run` can send nothing on the strength of it. */
#define BLANK "<FILL IN>"

/* Names each blank of that config on stderr, and counts them. A file that is not YAML has none. */
size_t blanks_list(const char *path, struct slice yaml);
