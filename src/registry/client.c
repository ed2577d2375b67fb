#include "registry/client.h"

#include "avro/decimal.h"
#include "base/text.h"
#include "base/web.h"

#define ANSWER_WITHIN (10 * SECOND)

enum {
    CONNECT_WITHIN_MS = 4000,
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
    return arena_format(arena, "subjects/%s/versions/%s", web_escape(arena, subject), version ?: "latest");
}

static CURL *handle_for(const struct registry_config *config, const atomic_bool *is_cancelled)
{
    CURL *curl = web_handle_new(ANSWER_WITHIN, config->tls, is_cancelled);
    curl_easy_setopt(curl, CURLOPT_USERNAME, config->username);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, config->password);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, config->token);
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, config->token ? CURLAUTH_BEARER : CURLAUTH_BASIC);
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L); /* a subject may be ".." */
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_WITHIN_MS);
    return curl;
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
    struct web_answer reply = web_perform(fetch->curl, fetch->arena, url);
    if (reply.failure) {
        error_set(err, FAULT_OUTAGE, "asking the registry: %s", reply.failure);
        return NULL;
    }
    const struct json_node *answer = json_tree_parse(fetch->arena, reply.body, err);
    if (reply.status == 200 && json_member_text(answer, "schema"))
        return answer;
    refuse(reply.status, answer, err);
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
    scoped(CURL) curl = handle_for(config, is_cancelled);
    scoped_struct(arena) arena = arena_new();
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
