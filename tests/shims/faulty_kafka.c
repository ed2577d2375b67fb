/*
 * Preloaded into outboxd, this makes librdkafka misbehave in the way that SHIM_FAULT names:
 *
 *   fatal      the producer has a fatal error, once
 *   no_offset  the first batch is not stored, and is reported as a success without an offset
 *   lose       now and then a record is not stored, and is reported as a success
 *   reorder    ... is stored only after the next one of its key, or never if the next victim comes first
 *   repeat     ... is stored twice
 *   invent     ... is followed by one that nobody wrote
 *   refuse     the third event of each key in the torture is refused as too large, though not as a dead
 * letter mute       no record is ever reported
 *
 * A record that must not be stored goes to the topic SHIM_DECOY, so that its report is the library's own.
 */
#include <dlfcn.h>
#include <librdkafka/rdkafka.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    VICTIM_INTERVAL = 125,
    MAX_FIELDS = 16,
    MAX_COPIED = 256,
};

struct record {
    rd_kafka_vu_t fields[MAX_FIELDS];
    size_t count;
};

struct copy {
    char key[MAX_COPIED];
    char value[MAX_COPIED];
    size_t key_size;
    size_t value_size;
};

typedef void report_handler(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque);

/* The relay sets up, feeds and polls a producer from one thread. */
static _Thread_local report_handler *relays_handler;
static _Thread_local bool has_reported;
static _Thread_local size_t produced;
static _Thread_local struct copy postponed;

/* Its address marks the records that the relay does not know of. */
static char stowaway;

static bool fault_is(const char *name)
{
    return strcmp(getenv("SHIM_FAULT") ?: "", name) == 0;
}

static const char *decoy(void)
{
    return getenv("SHIM_DECOY") ?: "";
}

static void on_report(rd_kafka_t *handle, const rd_kafka_message_t *message, void *opaque)
{
    if (message->_private == &stowaway || fault_is("mute"))
        return;
    has_reported = true;
    if (fault_is("no_offset") && strcmp(rd_kafka_topic_name(message->rkt), decoy()) == 0)
        ((rd_kafka_message_t *)message)->offset = RD_KAFKA_OFFSET_INVALID;
    relays_handler(handle, message, opaque);
}

void rd_kafka_conf_set_dr_msg_cb(rd_kafka_conf_t *conf, report_handler *dr_msg_cb)
{
    void (*real)(rd_kafka_conf_t *, report_handler *) = dlsym(RTLD_NEXT, __func__);
    relays_handler = dr_msg_cb;
    real(conf, on_report);
}

static void read_field(rd_kafka_vu_t *field, va_list *arguments)
{
    switch (field->vtype) {
    case RD_KAFKA_VTYPE_KEY:
    case RD_KAFKA_VTYPE_VALUE:
        field->u.mem.ptr = va_arg(*arguments, void *);
        field->u.mem.size = va_arg(*arguments, size_t);
        break;
    case RD_KAFKA_VTYPE_PARTITION:
    case RD_KAFKA_VTYPE_MSGFLAGS:
        field->u.i = va_arg(*arguments, int);
        break;
    case RD_KAFKA_VTYPE_TIMESTAMP:
        field->u.i64 = va_arg(*arguments, int64_t);
        break;
    case RD_KAFKA_VTYPE_RKT:
    case RD_KAFKA_VTYPE_HEADERS:
    case RD_KAFKA_VTYPE_OPAQUE:
        field->u.ptr = va_arg(*arguments, void *);
        break;
    default:
        abort();
    }
}

static rd_kafka_vu_t *field_of(struct record *record, rd_kafka_vtype_t type)
{
    for (size_t i = 0; i < record->count; i++)
        if (record->fields[i].vtype == type)
            return &record->fields[i];
    abort();
}

static rd_kafka_resp_err_t send_record(rd_kafka_t *handle, const struct record *record)
{
    rd_kafka_error_t *error = rd_kafka_produceva(handle, record->fields, record->count);
    rd_kafka_resp_err_t code = rd_kafka_error_code(error);
    rd_kafka_error_destroy(error);
    return code;
}

static rd_kafka_resp_err_t send_to_decoy(rd_kafka_t *handle, struct record record)
{
    *field_of(&record, RD_KAFKA_VTYPE_RKT) = (rd_kafka_vu_t){ RD_KAFKA_VTYPE_TOPIC, .u.cstr = decoy() };
    field_of(&record, RD_KAFKA_VTYPE_PARTITION)->u.i32 = 0;
    return send_record(handle, &record);
}

/* Sends another value under the record's key. The headers are gone: the library took them. */
static void send_stowaway(rd_kafka_t *handle, struct record record, const void *value, size_t size)
{
    *field_of(&record, RD_KAFKA_VTYPE_VALUE) =
        (rd_kafka_vu_t){ RD_KAFKA_VTYPE_VALUE, .u.mem = { (void *)value, size } };
    field_of(&record, RD_KAFKA_VTYPE_HEADERS)->u.headers = NULL;
    field_of(&record, RD_KAFKA_VTYPE_OPAQUE)->u.ptr = &stowaway;
    send_record(handle, &record);
}

static size_t copy_field(char *to, const rd_kafka_vu_t *field)
{
    if (field->u.mem.size > MAX_COPIED)
        abort();
    memcpy(to, field->u.mem.ptr, field->u.mem.size);
    return field->u.mem.size;
}

static bool is_third_event(struct record *record)
{
    const char *topic = rd_kafka_topic_name(field_of(record, RD_KAFKA_VTYPE_RKT)->u.rkt);
    const rd_kafka_vu_t *value = field_of(record, RD_KAFKA_VTYPE_VALUE);
    return !strstr(topic, ".dlq.") && memmem(value->u.mem.ptr, value->u.mem.size, " 3 ", strlen(" 3 "));
}

static rd_kafka_resp_err_t misbehave(rd_kafka_t *handle, struct record *record)
{
    const rd_kafka_vu_t *key = field_of(record, RD_KAFKA_VTYPE_KEY);
    const rd_kafka_vu_t *value = field_of(record, RD_KAFKA_VTYPE_VALUE);
    bool is_victim = ++produced % VICTIM_INTERVAL == 0;

    if (fault_is("fatal") && produced == VICTIM_INTERVAL)
        rd_kafka_test_fatal_error(handle, RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER, "made up");
    if ((fault_is("no_offset") && !has_reported) || (fault_is("lose") && is_victim))
        return send_to_decoy(handle, *record);
    if (fault_is("refuse") && is_third_event(record))
        return RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
    if (fault_is("reorder") && is_victim) {
        postponed.key_size = copy_field(postponed.key, key);
        postponed.value_size = copy_field(postponed.value, value);
        return send_to_decoy(handle, *record);
    }

    rd_kafka_resp_err_t code = send_record(handle, record);
    if (fault_is("repeat") && is_victim)
        send_stowaway(handle, *record, value->u.mem.ptr, value->u.mem.size);
    if (fault_is("invent") && is_victim)
        send_stowaway(handle, *record, "invented", strlen("invented"));
    if (postponed.key_size && postponed.key_size == key->u.mem.size &&
        memcmp(postponed.key, key->u.mem.ptr, postponed.key_size) == 0) {
        send_stowaway(handle, *record, postponed.value, postponed.value_size);
        postponed.key_size = 0;
    }
    return code;
}

rd_kafka_resp_err_t rd_kafka_producev(rd_kafka_t *rk, ...)
{
    struct record record = { 0 };
    va_list arguments;
    va_start(arguments, rk);
    for (rd_kafka_vtype_t type; (type = va_arg(arguments, rd_kafka_vtype_t)) != RD_KAFKA_VTYPE_END;) {
        rd_kafka_vu_t *field = &record.fields[record.count++];
        field->vtype = type;
        read_field(field, &arguments);
    }
    va_end(arguments);
    return misbehave(rk, &record);
}
