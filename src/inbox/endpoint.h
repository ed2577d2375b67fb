/* An inbox's HTTP endpoint: a record as a request, and what an answer means. It belongs to one thread. */
#pragma once

#include <curl/curl.h>

#include "config/config.h"
#include "inbox/messages.h"

struct post;

struct answer {
    int status;
    struct slice body; /* only for a saga; it lasts as long as the post */
    usec_t retry_after;
};

/* It borrows the payload. NULL, with FAULT_ROW, if the record cannot be made a request. */
struct post *post_new(const struct inbox_config *inbox, const struct message *message, const char *key,
                      struct error *err);
void post_free(struct post *post);
DEFINE_SCOPED_STRUCT(post)

/* For libcurl to perform. */
CURL *post_handle(const struct post *post);

/* True if the record is done with. Otherwise the error is FAULT_OUTAGE, FAULT_OUTBOX or FAULT_ROW. */
bool post_judge(const struct post *post, CURLcode code, struct answer *answer, struct error *err);

/* Connects, with TLS if the URL has it, and sends no request. */
bool endpoint_reach(const struct inbox_config *inbox, struct error *err);
