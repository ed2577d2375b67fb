#include "registry/client.h"

#include <curl/curl.h>

#include "avro/decimal.h"
#include "base/text.h"

DEFINE_SCOPED(CURL, curl_easy_cleanup)

enum {
    ANSWER_WITHIN_MS = 10000,
    CONNECT_WITHIN_MS = 4000,
    LARGEST_ANSWER = 4 << 20,
    MOST_REFERENCES = 500,
    DEEPEST_REFERENCE = 30,
};

struct fetch {
    const struct registry_config *config;
    CURL *curl;
    struct arena *arena;
    struct avro_names names;
    struct names seen; /* the paths of references */
};

const char *path_of_version(struct arena *arena, struct slice subject, const char *version)
{
    char *escaped = must(curl_easy_escape(NULL, subject.data, (int)subject.size));
    const char *path = arena_format(arena, "subjects/%s/versions/%s", escaped, version ?: "latest");
    curl_free(escaped);
    return path;
}

static size_t keep_answer(const char *bytes, size_t size, size_t count, void *context)
{
    struct output *out = context;
    put_bytes(out, (struct slice){ bytes, size * count });
    return out->size > LARGEST_ANSWER ? 0 : size * count;
}

static int on_progress(void *is_cancelled, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return *(const atomic_bool *)is_cancelled;
}

static void configure(CURL *curl, const struct registry_config *config, const atomic_bool *is_cancelled)
{
    const struct {
        CURLoption option;
        const char *text;
    } texts[] = {
        { CURLOPT_USERAGENT, "outboxd/" OUTBOXD_VERSION },
        { CURLOPT_USERNAME, config->username },
        { CURLOPT_PASSWORD, config->password },
        { CURLOPT_XOAUTH2_BEARER, config->token },
        { CURLOPT_CAINFO, config->ca_file },
        { CURLOPT_SSLCERT, config->certificate_file },
        { CURLOPT_SSLKEY, config->key_file },
    };
    array_foreach(each, texts, LENGTH(texts))
        if (each->text)
            curl_easy_setopt(curl, each->option, each->text);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, config->token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* a subject may be ".." */
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, (long)ANSWER_WITHIN_MS);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_WITHIN_MS);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_answer);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, is_cancelled);
}

static int64_t number_in(const struct json_node *object, const char *name)
{
    const struct json_node *member = json_member(object, name);
    int64_t number;
    return member && member->kind == KIND_NUMBER && decimal_to_long(member->text, &number) ? number : -1;
}

/* A 404 without the registry's own code is some other server's. */
static void refuse(long status, const struct json_node *answer, struct error *err)
{
    static const char *const lacking[] = { "subject", "version", "schema" };
    int64_t code = number_in(answer, "error_code") - 40401;
    if (status == 404 && code >= 0 && code < (int64_t)LENGTH(lacking))
        error_set(err, FAULT_TOPIC, "the registry has no such %s", lacking[code]);
    else if (status == 200)
        error_set(err, FAULT_OUTAGE, "what answers at registry.url gives no schema");
    else
        error_set(err, FAULT_OUTAGE, "the registry answers with status %ld%s", status,
                  status == 401 || status == 403 ? "; see its credentials in the config"
                  : status < 429                 ? "; see registry.url"
                                                 : "");
}

static const struct json_node *get(struct fetch *fetch, const char *path, struct error *err)
{
    const char *base = fetch->config->url.text;
    scoped(char) url = text_format("%s%s%s", base, base[strlen(base) - 1] == '/' ? "" : "/", path);
    __attribute__((cleanup(output_clear))) struct output body = { 0 };
    curl_easy_setopt(fetch->curl, CURLOPT_URL, url);
    curl_easy_setopt(fetch->curl, CURLOPT_WRITEDATA, &body);
    CURLcode code = curl_easy_perform(fetch->curl);
    if (code) {
        error_set(err, FAULT_OUTAGE, "asking the registry: %s",
                  code == CURLE_WRITE_ERROR ? "its answer is over 4 MiB" : curl_easy_strerror(code));
        return NULL;
    }
    long status = 0;
    curl_easy_getinfo(fetch->curl, CURLINFO_RESPONSE_CODE, &status);
    const struct json_node *answer =
        json_tree_parse(fetch->arena, (struct slice){ body.data ?: "", body.size }, err);
    if (status == 200 && json_member_text(answer, "schema"))
        return answer;
    refuse(status, answer, err);
    return NULL;
}

static const struct avro_type *read_avro(struct fetch *fetch, const struct json_node *answer, unsigned depth,
                                         struct error *err);

static bool read_reference(struct fetch *fetch, const struct json_node *reference, unsigned depth,
                           struct error *err)
{
    const char *subject = json_member_text(reference, "subject") ?: "";
    int64_t version = number_in(reference, "version");
    const char *path =
        path_of_version(fetch->arena, slice_of(subject),
                        version > 0 ? arena_format(fetch->arena, "%lld", (long long)version) : NULL);
    if (names_include(fetch->seen, path))
        return true;
    if (depth == DEEPEST_REFERENCE || fetch->seen.count == MOST_REFERENCES)
        return error_set(err, FAULT_TOPIC, "the schema has too many references");
    fetch->seen.items[fetch->seen.count++] = path;
    const struct json_node *answer = get(fetch, path, err);
    return (answer && read_avro(fetch, answer, depth + 1, err)) ||
           error_wrap(err, "reference \"%.200s\"", subject);
}

static const struct avro_type *read_avro(struct fetch *fetch, const struct json_node *answer, unsigned depth,
                                         struct error *err)
{
    const struct json_node *references = json_member(answer, "references");
    if (references)
        children_foreach(reference, references)
            if (!read_reference(fetch, reference, depth, err))
                return NULL;
    const struct avro_type *type = avro_schema_read(&fetch->names, json_member(answer, "schema")->text, err);
    if (!type) {
        error_wrap(err, "its Avro schema cannot be read");
        err->kind = FAULT_TOPIC;
    }
    return type;
}

struct registered_schema *registry_fetch(const struct registry_config *config, const char *path,
                                         const atomic_bool *is_cancelled, struct error *err)
{
    static const char *const formats[] = {
        [SCHEMA_AVRO] = "AVRO", [SCHEMA_PROTOBUF] = "PROTOBUF", [SCHEMA_JSON] = "JSON"
    };
    scoped(CURL) curl = must(curl_easy_init());
    scoped_struct(arena) arena = arena_new();
    configure(curl, config, is_cancelled);
    struct fetch fetch = { config, curl, arena, .names.arena = arena,
                           .seen.items = arena_array(arena, const char *, MOST_REFERENCES) };
    const struct json_node *answer = get(&fetch, path, err);
    if (!answer)
        return NULL;
    struct registered_schema *schema = arena_array(arena, struct registered_schema, 1);
    int64_t id = number_in(answer, "id");
    schema->id = (int32_t)id;
    schema->text = json_member(answer, "schema")->text;
    const char *format = json_member_text(answer, "schemaType") ?: formats[SCHEMA_AVRO];
    while (schema->format < LENGTH(formats) && strcmp(formats[schema->format], format) != 0)
        schema->format++;
    if (schema->format == LENGTH(formats) ||
        (text_starts_with(path, "subjects/") && (id < 0 || id > INT32_MAX))) {
        error_set(err, FAULT_TOPIC, "its schema has no id, or is not Avro, Protobuf or JSON Schema");
        return NULL;
    }
    if (schema->format == SCHEMA_AVRO && !(schema->avro = read_avro(&fetch, answer, 0, err)))
        return NULL;
    schema->arena = take(arena);
    return schema;
}
