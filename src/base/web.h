/* What every request by libcurl shares. Its short error texts, unlike its detailed ones, never quote the URL.
 */
#pragma once

#include <curl/curl.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/tls.h"

DEFINE_SCOPED(CURL, curl_easy_cleanup)

/* `is_cancelled` may be NULL. It is looked at every second or so. */
CURL *web_handle_new(usec_t timeout, struct tls_config tls, const atomic_bool *is_cancelled);

struct web_answer {
    const char *failure; /* NULL if there is an answer */
    long status;
    struct slice body; /* followed by a NUL */
};

struct web_answer web_perform(CURL *curl, struct arena *arena, const char *url);

const char *web_escape(struct arena *arena, struct slice text);
