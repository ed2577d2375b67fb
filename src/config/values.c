/* The parsers of text, choices, lists, quantities and addresses. */
#include <arpa/inet.h>
#include <assert.h>
#include <ctype.h>
#include <curl/curl.h>
#include <strings.h>

#include "base/text.h"
#include "config/option.h"

bool parse_text(const struct field *field, void *target)
{
    const char **text = target;
    if (!field_text(field, text))
        return false;
    if (!*text)
        *text = field->option->fallback;
    return true;
}

bool parse_setting(const struct field *field, void *target)
{
    struct setting *setting = target;
    setting->where = field_where(field);
    return field_text(field, &setting->text);
}

static bool refuse_choice(const struct field *field, const char *text)
{
    const char *const *choices = field->option->choices;
    const char *listed = choices[0];
    size_t count = 1;
    for (; choices[count]; count++)
        listed = arena_format(field->arena, "%s, %s", listed, choices[count]);
    field_refuse(field, "%s is not one of %s", field_shown(field), listed);
    bool close;
    const char *nearest = text_nearest(text, choices, count, &close);
    return close && error_hint(field->err, "did you mean \"%s\"?", nearest);
}

bool parse_choice(const struct field *field, void *target)
{
    const char *text;
    if (!field_text(field, &text))
        return false;
    if (!text)
        return true;
    for (unsigned i = 0; field->option->choices[i]; i++) {
        if (strcasecmp(text, field->option->choices[i]) == 0) {
            *(unsigned *)target = i;
            return true;
        }
    }
    return refuse_choice(field, text);
}

static void split_names(struct arena *arena, const char *text, struct names *names)
{
    size_t most = 1;
    for (const char *c = text; *c; c++)
        most += *c == ',';
    names->items = arena_array(arena, const char *, most);
    while (*text) {
        size_t length = strcspn(text, ",");
        const char *name = trimmed(arena, (struct slice){ text, length });
        if (*name)
            names->items[names->count++] = name;
        text += length + (text[length] == ',');
    }
}

static bool list_names(const struct field *field, struct names *names)
{
    names->items = arena_array(field->arena, const char *, field->node->count);
    for (const struct node_entry *entry = field->node->entries; entry; entry = entry->next) {
        struct field item = field_entry(field, entry);
        const char *name;
        if (!field_text(&item, &name))
            return false;
        if (name)
            names->items[names->count++] = name;
    }
    return true;
}

bool parse_names(const struct field *field, void *target)
{
    struct names *names = target;
    names->where = field_where(field);
    if (field->node->kind != NODE_SCALAR)
        return field_expect(field, NODE_LIST) && list_names(field, names);
    split_names(field->arena, field->node->text, names);
    return true;
}

struct unit {
    const char *name;
    uint64_t factor;
};

struct quantity {
    const char *noun;
    const char *hint;
    bool whole;
    struct unit units[8];
};

static const struct quantity counts = {
    .noun = "a whole number",
    .hint = "write digits only, such as 1000",
    .whole = true,
    .units = { { "", 1 } },
};

static const struct quantity durations = {
    .noun = "a duration",
    .hint = "write a number and one of the units ms, s, m, h and d, such as 20ms",
    .units = { { "ms", MILLISECOND },
               { "s", SECOND },
               { "m", MINUTE },
               { "min", MINUTE },
               { "h", HOUR },
               { "d", DAY } },
};

static const struct quantity sizes = {
    .noun = "a size",
    .hint = "write a number and one of the units B, KiB, MiB, GiB, kB, MB and GB, such as 8MiB",
    .units = { { "B", 1 },
               { "KiB", 1 << 10 },
               { "MiB", 1 << 20 },
               { "GiB", 1 << 30 },
               { "kB", 1000 },
               { "MB", 1000000 },
               { "GB", 1000000000 } },
};

/* A double holds every amount within the limits exactly, and what is beyond them cannot wrap around. */
static double read_digits(const char **text, double amount, double *scale)
{
    for (; isdigit((unsigned char)**text) || (**text == '_' && isdigit((unsigned char)(*text)[1]));
         (*text)++) {
        if (**text == '_')
            continue;
        amount = amount * 10 + (**text - '0');
        if (scale)
            *scale *= 10;
    }
    return amount;
}

static bool read_amount(const struct quantity *quantity, const char *text, double *amount)
{
    if (!isdigit((unsigned char)*text))
        return false;
    double scale = 1;
    double digits = read_digits(&text, 0, NULL);
    if (*text == '.' && !quantity->whole) {
        text++;
        digits = read_digits(&text, digits, &scale);
    }
    text += strspn(text, " \t");
    if (strcmp(text, "M") == 0) /* months, to some */
        return false;
    for (const struct unit *unit = quantity->units; unit->name; unit++) {
        if (strcasecmp(text, unit->name) == 0) {
            *amount = digits * (double)unit->factor / scale;
            return true;
        }
    }
    return false;
}

static double limit(const struct quantity *quantity, const char *text)
{
    double amount = -1;
    read_amount(quantity, text, &amount);
    assert(amount >= 0);
    return amount;
}

/* 0 when absent. */
static bool parse_quantity(const struct field *field, const struct quantity *quantity, double *amount)
{
    const struct config_option *option = field->option;
    const char *text;
    *amount = 0;
    if (!field_text(field, &text))
        return false;
    if (!text)
        return true;
    if (!read_amount(quantity, text, amount)) {
        field_refuse(field, "%s is not %s from %s to %s", field_shown(field), quantity->noun, option->min,
                     option->max);
        return error_hint(field->err, "%s", quantity->hint);
    }
    if (*amount >= limit(quantity, option->min) && *amount <= limit(quantity, option->max))
        return true;
    field_refuse(field, "%s is out of range", field_shown(field));
    return error_hint(field->err, "it must be from %s to %s", option->min, option->max);
}

bool parse_count(const struct field *field, void *target)
{
    double amount;
    if (!parse_quantity(field, &counts, &amount))
        return false;
    *(unsigned *)target = (unsigned)amount;
    return true;
}

bool parse_duration(const struct field *field, void *target)
{
    double amount;
    if (!parse_quantity(field, &durations, &amount))
        return false;
    *(usec_t *)target = (usec_t)amount;
    return true;
}

bool parse_size(const struct field *field, void *target)
{
    double amount;
    if (!parse_quantity(field, &sizes, &amount))
        return false;
    *(size_t *)target = (size_t)amount;
    return true;
}

bool duration_from_text(const char *text, usec_t *result)
{
    double amount;
    if (!read_amount(&durations, text, &amount) || amount > 100.0 * 365 * DAY)
        return false;
    *result = (usec_t)amount;
    return true;
}

#define DIGITS "0123456789"
#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_" DIGITS

DEFINE_SCOPED(CURLU, curl_url_cleanup)

static bool is_port(const char *text)
{
    long port = strtol(text, NULL, 10);
    return text[strspn(text, DIGITS)] == '\0' && port > 0 && port <= UINT16_MAX;
}

static bool is_host(struct arena *arena, struct slice host)
{
    if (host.size < 2 || host.data[0] != '[' || host.data[host.size - 1] != ']')
        return strspn(host.data, HOST_CHARACTERS) == host.size;
    struct in6_addr address;
    const char *inside = arena_copy(arena, (struct slice){ host.data + 1, host.size - 2 }).data;
    return inet_pton(AF_INET6, inside, &address) == 1;
}

bool parse_listen_address(const struct field *field, void *target)
{
    struct setting *setting = target;
    if (!parse_setting(field, setting))
        return false;
    if (!setting->text)
        return true;
    const char *colon = strrchr(setting->text, ':');
    if (colon && is_port(colon + 1) &&
        is_host(field->arena, (struct slice){ setting->text, (size_t)(colon - setting->text) }))
        return true;
    field_refuse(field, "this is not HOST:PORT");
    return error_hint(field->err, "write 127.0.0.1:9464, \"[::1]:9464\", or \":9464\" for every address");
}

static bool is_broker(const char *address)
{
    if (strpbrk(address, " \t\r\n@;"))
        return false;
    const char *scheme_end = strstr(address, "://");
    const char *colon = strrchr(scheme_end ? scheme_end + strlen("://") : address, ':');
    return !colon || strchr(colon, ']') || is_port(colon + 1);
}

bool parse_brokers(const struct field *field, void *target)
{
    struct names *brokers = target;
    if (!parse_names(field, brokers))
        return false;
    size_t good = 0;
    while (good < brokers->count && is_broker(brokers->items[good]))
        good++;
    if (good > 0 && good == brokers->count)
        return true;
    field_refuse(field, "broker %zu is not HOST:PORT", good + 1);
    return error_hint(field->err, "write \"one:9092, two:9092\"; credentials go in kafka.properties");
}

static bool is_http_url(const char *text)
{
    scoped(CURLU) url = must(curl_url());
    bool is_http = text_starts_with(text, "http://") || text_starts_with(text, "https://");
    return is_http && curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
}

/* The error does not quote it: a URL may hold a password or a token. */
bool parse_http_url(const struct field *field, void *target)
{
    struct setting *setting = target;
    if (!parse_setting(field, setting))
        return false;
    if (!setting->text || is_http_url(setting->text))
        return true;
    field_refuse(field, "this is not an http or https URL");
    return error_hint(field->err, "write one like http://localhost:%s",
                      strstr(field->name, "otlp") ? "4318" : "8081");
}
