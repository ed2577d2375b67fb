/* With `encode: registry`, gives events the payloads that go on the wire. It belongs to one thread. */
#pragma once

#include "registry/frame.h"
#include "source/batch.h"

struct encoder;

struct encoder *encoder_new(const struct outbox_config *config);
void encoder_free(struct encoder *encoder);
DEFINE_SCOPED_STRUCT(encoder)

/*
 * It waits for nothing: an event whose schema is not at hand gets FLAW_NO_SCHEMA. If the registry has only
 * just been asked, it gives false instead. Then let go of the rows, call encoder_wait(), and claim them
 * again.
 */
bool encoder_encode(struct encoder *encoder, struct batch *batch);
void encoder_wait(struct encoder *encoder);

/* When no row that failed is left. */
void encoder_forget_rows(struct encoder *encoder);

/* For a command, which waits for the registry. Gives the event's schema, if it has come that far. */
const struct registered_schema *encoder_encode_one(struct encoder *encoder, struct arena *arena,
                                                   struct event *event);

/* The event's, or the one that goes with its topic. */
struct slice subject_of_event(struct arena *arena, const struct event *event);
