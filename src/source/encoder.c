#include "source/encoder.h"

#include <uthash.h>

#include "base/text.h"
#include "registry/client.h"

#define LANE_PATIENCE (300 * MILLISECOND)
#define COMMAND_PATIENCE MINUTE

enum {
    LONGEST_SUBJECT = 1000,
    LONGEST_VERSION = 9,
    MOST_MISFITS = 200000,
};

/* A row is to blame only if it does not fit what was the latest version after it had been seen. */
struct misfit {
    UT_hash_handle hh;
    uint64_t identity;
    usec_t seen_at;
};

struct encoder {
    const struct outbox_config *config;
    struct output out;
    struct misfit *misfits;
    struct arena *misfit_arena;
    char *awaited; /* a path */
    usec_t awaited_after;
};

/* The last that a batch has looked up, as its neighbours mostly share one. */
struct last_schema {
    struct slice topic;
    struct schema_choice choice;
    struct slice subject;
    const char *path;
    struct schema_answer answer;
    usec_t patience;
};

struct encoder *encoder_new(const struct outbox_config *config)
{
    struct encoder *encoder = allocate(struct encoder, 1);
    *encoder = (struct encoder){ .config = config };
    return encoder;
}

void encoder_forget_rows(struct encoder *encoder)
{
    HASH_CLEAR(hh, encoder->misfits);
    arena_free(take(encoder->misfit_arena));
}

void encoder_free(struct encoder *encoder)
{
    if (!encoder)
        return;
    encoder_forget_rows(encoder);
    output_clear(&encoder->out);
    free(encoder->awaited);
    free(encoder);
}

static usec_t first_seen(struct encoder *encoder, uint64_t identity)
{
    struct misfit *misfit;
    HASH_FIND(hh, encoder->misfits, &identity, sizeof identity, misfit);
    if (misfit)
        return misfit->seen_at;
    if (HASH_COUNT(encoder->misfits) == MOST_MISFITS)
        encoder_forget_rows(encoder);
    encoder->misfit_arena = encoder->misfit_arena ?: arena_new();
    misfit = arena_array(encoder->misfit_arena, struct misfit, 1);
    *misfit = (struct misfit){ .identity = identity, .seen_at = clock_now() };
    HASH_ADD(hh, encoder->misfits, identity, sizeof identity, misfit);
    return misfit->seen_at;
}

struct slice subject_of_event(struct arena *arena, const struct event *event)
{
    return event->schema.subject.data
               ? event->schema.subject
               : slice_of(arena_format(arena, "%.*s-value", SLICE_ARGS(event->record.topic)));
}

static bool wants_latest(const struct event *event)
{
    return !event->schema.version.data || slice_equal(event->schema.version, slice_of("latest"));
}

static const char *flaw_of_choice(const struct outbox_config *config, const struct event *event)
{
    struct slice subject = event->schema.subject;
    struct slice version = event->schema.version;
    if (config->subject.setting.text && (subject.size == 0 || subject.size > LONGEST_SUBJECT))
        return "the subject is NULL, empty, or over 1000 bytes";
    bool is_number = version.size > 0 && version.size <= LONGEST_VERSION && *version.data != '0' &&
                     strspn(version.data, "0123456789") == version.size;
    return wants_latest(event) || is_number
               ? NULL
               : "the schema's version is neither a number from 1 nor \"latest\"";
}

static void look_up(const struct encoder *encoder, struct arena *arena, const struct event *event,
                    struct last_schema *last)
{
    if (last->path && slice_equal(last->topic, event->record.topic) &&
        slice_equal(last->choice.subject, event->schema.subject) &&
        slice_equal(last->choice.version, event->schema.version))
        return;
    last->topic = event->record.topic;
    last->choice = event->schema;
    last->subject = subject_of_event(arena, event);
    last->path = path_of_version(arena, last->subject, event->schema.version.data);
    last->answer = schema_look_up(encoder->config->registry, last->path, 0, last->patience);
}

static void set_flaw(struct arena *arena, struct event *event, enum flaw flaw, const struct last_schema *last,
                     const char *reason)
{
    scoped(char) subject = text_printable(last->subject);
    event->flaw = flaw;
    event->reason =
        arena_format(arena, "subject \"%.200s\"%s%s: %s", subject, wants_latest(event) ? "" : ", version ",
                     wants_latest(event) ? "" : event->schema.version.data, reason);
}

static void set_waiting(struct encoder *encoder, struct arena *arena, struct event *event,
                        const struct last_schema *last, const struct schema_answer *answer,
                        usec_t asked_after)
{
    set_flaw(arena, event, FLAW_NO_SCHEMA, last, answer->reason);
    /* With rows of only one subject in the topic, they can all wait as one. */
    event->has_topics_schema = !answer->schema && !encoder->config->subject.setting.text &&
                               !encoder->config->schema_version.setting.text;
    if (answer->awaited_for < 0 || answer->awaited_for >= LANE_PATIENCE)
        return;
    free(encoder->awaited);
    encoder->awaited = must(strdup(last->path));
    encoder->awaited_after = asked_after;
}

static bool write_frame(struct encoder *encoder, const struct event *event, const struct last_schema *last,
                        struct error *err)
{
    encoder->out.size = 0;
    return frame_write(last->answer.schema, event->record.payload, last->subject, event->schema.message,
                       encoder->config->max_event_bytes, &encoder->out, err);
}

static void encode(struct encoder *encoder, struct arena *arena, struct event *event,
                   struct last_schema *last)
{
    if (!event_is_sound(event) || !event->record.payload.data)
        return;
    if ((event->reason = flaw_of_choice(encoder->config, event))) {
        /* Its letter gets the whole row, which a replay computes by the mended config. */
        event->flaw = FLAW_BAD;
        event->uncomputable = true;
        return;
    }
    look_up(encoder, arena, event, last);
    if (!last->answer.schema) {
        set_waiting(encoder, arena, event, last, &last->answer, 0);
        return;
    }
    struct error err;
    bool fits = write_frame(encoder, event, last, &err);
    if (!fits && wants_latest(event) && !last->patience) {
        usec_t seen_at = first_seen(encoder, event->print.identity);
        const struct registered_schema *tried = last->answer.schema;
        struct schema_answer latest = schema_look_up(encoder->config->registry, last->path, seen_at, 0);
        if (!latest.is_fresh) {
            set_waiting(encoder, arena, event, last, &latest, seen_at);
            return;
        }
        last->answer = latest;
        fits = latest.schema != tried && write_frame(encoder, event, last, &err);
    }
    if (!fits) {
        set_flaw(arena, event, FLAW_BAD, last, err.message);
        return;
    }
    event->unencoded = event->record.payload;
    event->record.payload = arena_copy(arena, (struct slice){ encoder->out.data, encoder->out.size });
}

bool encoder_encode(struct encoder *encoder, struct batch *batch)
{
    struct last_schema last = { 0 };
    free(take(encoder->awaited));
    batch_foreach(event, batch)
        encode(encoder, batch->arena, event, &last);
    return !encoder->awaited;
}

void encoder_wait(struct encoder *encoder)
{
    schema_look_up(encoder->config->registry, encoder->awaited, encoder->awaited_after, LANE_PATIENCE);
}

const struct registered_schema *encoder_encode_one(struct encoder *encoder, struct arena *arena,
                                                   struct event *event)
{
    struct last_schema last = { .patience = COMMAND_PATIENCE };
    encode(encoder, arena, event, &last);
    return last.answer.schema;
}
