/* A libFuzzer target for the config loader: `make fuzz-config`. */
#include <assert.h>
#include <errno.h>
#include <stdint.h>

#include "base/topic.h"
#include "config/substitute.h"

/* Every reference gives this, so the input can name no real file or variable. No seed spells it. */
#define SECRET "Zq7Xw2Jv9Kp4"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *made_up_variable(const char *name)
{
    return name[0] == 'U' ? NULL : SECRET;
}

static char *made_up_file(const char *path, size_t *size)
{
    errno = ENOENT;
    *size = strlen(SECRET "\n");
    return path[0] == '/' ? must(strdup(SECRET "\n")) : NULL;
}

static void check_outbox(const struct outbox_config *outbox)
{
    assert(*outbox->name && outbox->payload.setting.text);
    assert(outbox->position_name || (outbox->pending.text && outbox->dead.text));
    assert(!outbox->topic.text != !outbox->topic_from.setting.text);
    assert(topic_name_is_legal(slice_of(outbox->dead_letter.topic)));
    assert(outbox->batch_size > 0 && outbox->poll_interval > 0 && outbox->retry.initial <= outbox->retry.max);
}

static void check_error(const struct error *err, struct slice yaml)
{
    assert(err->kind == FAULT_CONFIG && strncmp(err->message, "fuzz:", strlen("fuzz:")) == 0);
    /* The fuzzer learns strings from comparisons, and may then type this one itself. */
    if (!memmem(yaml.data, yaml.size, SECRET, strlen(SECRET)))
        assert(!strstr(err->message, SECRET) && !strstr(err->hint, SECRET));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct environment made_up = { made_up_variable, made_up_file };
    struct slice yaml = { (const char *)data, size };
    struct error err = { 0 };
    scoped_struct(config) config = config_parse_in(&made_up, "fuzz", yaml, &err);
    if (!config)
        check_error(&err, yaml);
    for (size_t i = 0; config && i < config->outbox_count; i++)
        check_outbox(&config->outboxes[i]);
    return 0;
}
