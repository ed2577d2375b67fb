#include "cli/find_holds.h"

#include "config/tenants.h"
#include "source/kind.h"

static const char *text_at(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

/* The daemon shows text that is printable, and cut to fit. */
static bool is_shown_as(struct slice bytes, size_t capacity, const char *shown)
{
    scoped(char) printable = text_printable(bytes);
    scoped(char) cut = allocate(char, capacity);
    text_copy(cut, capacity, printable);
    return bytes.data && shown && strcmp(cut, shown) == 0;
}

const char *hold_on(struct arena *arena, const struct finding *finding, const json_t *daemon)
{
    static const struct held_row sizes;
    const char *tenant = finding->tenant.label ? arena_format(arena, "%s:", finding->tenant.label) : "";
    struct slice name =
        finding->row.data ? slice_of(arena_format(arena, "%s%s", tenant, finding->row.data)) : finding->row;
    const char *behind = NULL;
    size_t i;
    const json_t *held;
    json_array_foreach(json_object_get(daemon, "held"), i, held) {
        const char *row = text_at(held, "row") ?: "";
        if (is_shown_as(name, sizeof sizes.row, row))
            return text_at(held, "reason");
        bool is_in_line = finding->standing == STANDING_PENDING && text_starts_with(row, tenant) &&
                          is_shown_as(finding->topic, sizeof sizes.topic, text_at(held, "topic"));
        if (is_in_line && !text_at(held, "key"))
            behind = arena_format(arena, "its topic is held: %s", text_at(held, "reason"));
        if (is_in_line && is_shown_as(finding->key, sizeof sizes.key, text_at(held, "key")))
            behind = arena_format(arena, "it is behind row %s of its key, which is held: %s", row,
                                  text_at(held, "reason"));
    }
    return behind;
}

static bool lacks_an_owner(const struct outbox_config *outbox)
{
    if (outbox_has_tenants(outbox) || source_kind_of(outbox)->describe_position)
        return false;
    scoped(json_t) json = json_object();
    struct source_report report = { .json = json };
    bool has_asked = source_kind_of(outbox)->status(outbox, &report, &(struct error){ 0 });
    json_decref(report.advice);
    return has_asked && !text_at(json, "sharing") && json_array_size(json_object_get(json, "owners")) == 0;
}

const char *why_pending(struct arena *arena, const struct finding *finding, const json_t *daemon)
{
    const char *state = text_at(daemon, "state") ?: "";
    if (daemon ? strcmp(state, "paused") == 0 : finding->outbox->paused)
        return "the outbox is paused";
    const char *cause = hold_on(arena, finding, daemon) ?: finding->flaw ?: text_at(daemon, "error")
                                                        ?: text_at(daemon, "waits_for");
    if (cause)
        return cause;
    if (strcmp(state, "standby") == 0)
        return "another relay owns the outbox: ask on its host";
    if (!daemon)
        return lacks_an_owner(finding->outbox)
                   ? "no relay owns the outbox"
                   : "no daemon answers at the config's http.listen to say what holds it";
    return json_integer_value(json_object_get(daemon, "held_count")) > HELD_SHOWN
               ? "it waits for its turn, or behind one of many held rows"
               : "it waits for its turn";
}
