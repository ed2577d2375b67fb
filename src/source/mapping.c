#include "source/mapping.h"

#include <ctype.h>
#include <inttypes.h>
#include <xxhash.h>

#include "base/topic.h"
#include "source/zone.h"

enum {
    FIXED_PARTS = 20,
};

struct compiler {
    struct pg *pg;
    struct arena *arena;
    struct mapping *mapping;
    struct error *err;
};

struct expression {
    const char *sql;
    Oid type;
};

const char *sql_fragment(struct arena *arena, const char *sql)
{
    size_t length = strlen(sql);
    while (length > 0 && (sql[length - 1] == ';' || isspace((unsigned char)sql[length - 1])))
        length--;
    return arena_format(arena, "%.*s\n", (int)length, sql);
}

bool mapping_blame(const struct table *table, const char *where, struct error *err)
{
    if (err->kind == FAULT_OUTAGE)
        return false;
    const char *opening = strchr(err->message, '"');
    const char *closing = opening ? strchr(opening + 1, '"') : NULL;
    if (closing && pg_error_is(err, SQLSTATE_UNDEFINED_COLUMN)) {
        scoped(char) name = must(strndup(opening + 1, (size_t)(closing - opening - 1)));
        table_lacks_column(table, name, err);
        scoped(char) guess = must(strdup(err->hint));
        error_hint(err,
                   "%s In SQL, text takes single quotes, and a name with capitals double ones. "
                   "A constant value is {text: ...}",
                   guess);
    }
    err->kind = FAULT_OUTBOX;
    if (table && !table->is_readable && pg_error_is(err, SQLSTATE_NO_PRIVILEGE))
        return error_hint(err, "`outboxd check` gives the GRANT");
    return error_wrap(err, "%s", where);
}

static bool learn_type(struct compiler *c, const struct part *part, struct expression *expression)
{
    const struct table *table = c->mapping->table;
    /* WHERE refuses aggregates and sets, either of which would mix rows up. */
    const char *probe =
        arena_format(c->arena,
                     "SELECT v, pg_typeof(coalesce(v, NULL))::text FROM (SELECT (SELECT %1$s FROM "
                     "%2$s AS %3$s WHERE false AND %1$s IS NULL) AS v) AS probe",
                     expression->sql, table->sql, table->alias);
    scoped(PGresult) result = pg_query(c->pg, probe, NULL, c->err);
    if (!result)
        return mapping_blame(table, part->where, c->err);

    /* Should a column become another kind of thing, this fails rather than send it in the wrong form. */
    expression->type = PQftype(result, 0);
    if (expression->type < FIRST_USER_TYPE && expression->type != TYPE_RECORD)
        expression->sql =
            arena_format(c->arena, "coalesce(%s, NULL::%s)", expression->sql, result_text(result, 0, 1));
    return true;
}

/* What the type's output function gives. For a few types, a cast to text gives something else. */
static const char *as_text(struct arena *arena, struct expression value)
{
    const char *output = value.type == TYPE_BOOL     ? "boolout"
                         : value.type == TYPE_BPCHAR ? "bpcharout"
                         : value.type == TYPE_INET   ? "inet_out"
                         : value.type == TYPE_XML    ? "xml_out"
                                                     : NULL;
    if (value.type == TYPE_BYTEA)
        return arena_format(arena, "convert_from(%s, 'UTF8')", value.sql);
    return output ? arena_format(arena, "textin(%s(%s))", output, value.sql)
                  : arena_format(arena, "%s::text", value.sql);
}

static const char *as_milliseconds(const struct compiler *c, struct expression value)
{
    if (type_is_number(value.type))
        return arena_format(c->arena, "%s::int8::text", value.sql);
    const char *sql =
        arena_format(c->arena, "floor(extract(epoch FROM %s::timestamptz) * 1000)::int8::text", value.sql);
    if (!c->mapping->unsaid_zone)
        return sql;
    return arena_format(
        c->arena,
        "CASE WHEN %s::text COLLATE \"C\" ~ '^\\s*\\d+-\\d+-\\d+([T ][0-9:.]+)?\\s*$' THEN '" ZONELESS_TEXT
        "' ELSE %s END",
        value.sql, sql);
}

static const char *as_headers(struct arena *arena, struct expression value)
{
    return arena_format(
        arena,
        "(SELECT array_agg(ARRAY[header.key, header.value]) FROM json_each_text(CASE WHEN %1$s "
        "COLLATE \"C\" !~ '^\\s*(null|\\[\\s*\\])?\\s*$' THEN %1$s::json END) AS header)",
        as_text(arena, value));
}

/* An oid is what JPA's @Lob makes. Elsewhere than in the body, only a column is taken for that. */
static bool is_large_object(const struct part *part)
{
    if (part->type != TYPE_OID)
        return false;
    if (part->role == ROLE_KEY || part->role == ROLE_HEADER)
        return part->column && strcmp(part->name, "ce_id") != 0;
    return part->role == ROLE_PAYLOAD || part->role == ROLE_HEADERS_FROM;
}

/* One byte more than is allowed shows that there are too many. */
static struct expression content_of(const struct compiler *c, struct expression object)
{
    size_t most = c->mapping->config->max_event_bytes + 1;
    return (struct expression){ arena_format(c->arena, "lo_get(%s, 0, %zu)", object.sql, most), TYPE_BYTEA };
}

/* The session is in `time_zone`, which must not change how an instant prints. Elements run in their order. */
static struct expression in_utc(const struct compiler *c, struct expression value)
{
    bool is_bytea = value.type == TYPE_BYTEA;
    const char *sql =
        arena_format(c->arena,
                     "((ARRAY[set_config('TimeZone', 'UTC', true)::%1$s, %2$s, set_config('TimeZone', %3$s, "
                     "true)::%1$s])[2])",
                     is_bytea ? "bytea" : "text", is_bytea ? value.sql : as_text(c->arena, value),
                     pg_quote_text(c->pg, c->arena, c->mapping->config->time_zone.text));
    return (struct expression){ sql, is_bytea ? TYPE_BYTEA : TYPE_TEXT };
}

static bool prints_alike_in_any_zone(Oid type)
{
    return type_is_number(type) || type_is_zoneless(type) || type == TYPE_TEXT || type == TYPE_VARCHAR ||
           type == TYPE_BYTEA || type == TYPE_JSON || type == TYPE_JSONB || type == TYPE_UUID;
}

/* Only what gives a zoneless time a zone is computed in `time_zone`. */
static struct expression allow_for_zone(const struct compiler *c, struct part *part, const char *text,
                                        struct expression value)
{
    if (part->role == ROLE_TIMESTAMP) {
        part->column = type_is_number(value.type) ? part->column : NULL;
        return value;
    }
    if (part->column && prints_alike_in_any_zone(value.type))
        return value;
    part->column = NULL;
    if (!zone_matters_to(c->mapping->table, text))
        return in_utc(c, value);
    if (value.type != TYPE_TIMESTAMPTZ)
        return value;
    const char *printed = in_utc(c, (struct expression){ "instant", value.type }).sql;
    return (struct expression){ arena_format(c->arena,
                                             "(SELECT %s FROM (SELECT %s AS instant OFFSET 0) AS zoned)",
                                             printed, value.sql),
                                TYPE_TEXT };
}

static const char *convert(struct compiler *c, struct part *part, struct expression value)
{
    const char *prefix = c->mapping->config->topic_prefix;
    switch (part->role) {
    case ROLE_TOPIC:
        return arena_format(c->arena, "(%s || %s)", pg_quote_text(c->pg, c->arena, prefix),
                            as_text(c->arena, value));
    case ROLE_HEADERS_FROM:
        return as_headers(c->arena, value);
    case ROLE_TIMESTAMP:
        return as_milliseconds(c, value);
    case ROLE_PARTITION:
        return arena_format(c->arena, "%s::int4::text", value.sql);
    case ROLE_SUBJECT:
    case ROLE_SCHEMA_VERSION:
    case ROLE_MESSAGE:
        return as_text(c->arena, value);
    case ROLE_LABEL:
        return value.type == TYPE_BYTEA ? arena_format(c->arena, "%s::text", value.sql)
                                        : as_text(c->arena, value);
    default:
        part->is_bytea = value.type == TYPE_BYTEA;
        return part->is_bytea ? value.sql : as_text(c->arena, value);
    }
}

static void assign_slot(struct mapping *mapping, struct part *part)
{
    while (part->slot < mapping->slot_count && strcmp(mapping->slots[part->slot]->sql, part->sql) != 0)
        part->slot++;
    if (part->slot == mapping->slot_count)
        mapping->slots[mapping->slot_count++] = part;
}

static bool add_part(struct compiler *c, enum role role, const char *name, struct value value)
{
    struct mapping *mapping = c->mapping;
    const char *text = value.setting.text;
    if (!text)
        return true;
    struct part *part = &mapping->parts[mapping->part_count++];
    *part = (struct part){ .role = role, .name = name, .where = value.setting.where };
    if (value.constant && role <= ROLE_HEADER) {
        const char *prefix = role == ROLE_TOPIC ? mapping->config->topic_prefix : "";
        part->constant = slice_of(arena_format(c->arena, "%s%s", prefix, text));
        return true;
    }

    part->column = value.constant ? NULL : table_column(mapping->table, text);
    const char *sql = value.constant ? pg_quote_text(c->pg, c->arena, text)
                      : part->column ? part->column->sql
                                     : sql_fragment(c->arena, text);
    struct expression expression = { .sql = arena_format(c->arena, "(%s)", sql) };
    if (!learn_type(c, part, &expression))
        return false;
    part->type = expression.type;
    if (is_large_object(part)) {
        expression = content_of(c, expression);
        part->column = NULL;
    } else if (zone_is_local(mapping->config)) {
        expression = allow_for_zone(c, part, text, expression);
    }
    bool may_lack_zone = part->role == ROLE_TIMESTAMP && !mapping->config->time_zone.text &&
                         (part->type == TYPE_TEXT || part->type == TYPE_VARCHAR);
    if (may_lack_zone && !zone_of_database(c->pg, c->arena, &mapping->unsaid_zone, c->err))
        return false;
    part->sql = convert(c, part, expression);
    assign_slot(mapping, part);
    return true;
}

/* A list of several columns goes between `before` and `after`. */
static struct value id_value(struct compiler *c, const char *before, const char *after)
{
    struct columns id = c->mapping->id;
    const char *text = id.count == 0 ? NULL
                       : id.count == 1
                           ? id.items[0]->name
                           : arena_format(c->arena, "%s%s%s", before, columns_sql(c->arena, id, ""), after);
    return (struct value){ .setting = { text, c->mapping->config->id.where } };
}

static bool add_topic(struct compiler *c)
{
    const struct outbox_config *config = c->mapping->config;
    /* A tenant's name may have gone into it since the config was checked. */
    const char *known = config->topic.text
                            ?: config->topic_from.constant ? config->topic_from.setting.text
                                                           : "x";
    if (config->tenant.label &&
        !topic_name_is_legal(slice_of(arena_format(c->arena, "%s%s", config->topic_prefix, known)))) {
        error_set(c->err, FAULT_OUTBOX, "%s: this tenant's name gives no legal topic",
                  config->topic_from.setting.where);
        return error_hint(c->err,
                          "a topic's name is " TOPIC_NAME_RULE "; SQL in topic_from can replace the rest");
    }
    if (!config->topic.text)
        return add_part(c, ROLE_TOPIC, "topic_from", config->topic_from);
    if (!table_column(c->mapping->table, config->topic.text))
        return add_part(c, ROLE_TOPIC, "topic", (struct value){ config->topic, .constant = true });
    error_set(c->err, FAULT_OUTBOX, "%s: \"%s\" is also the name of a column", config->topic.where,
              config->topic.text);
    return error_hint(
        c->err, "write \"topic_from: %1$s\" for the column, or \"topic_from: {text: %1$s}\" for the name",
        config->topic.text);
}

static bool add_cloudevents(struct compiler *c, struct value event_id)
{
    struct mapping *mapping = c->mapping;
    const struct cloudevents_config *config = &mapping->config->cloudevents;
    if (!config->type.setting.text)
        return true;
    if (!event_id.setting.text) {
        error_set(c->err, FAULT_OUTBOX, "%s: a CloudEvent needs an id, and the table has no primary key",
                  config->type.setting.where);
        return error_hint(c->err, "name the column that tells events apart: \"event_id: uuid\"");
    }

    const struct header_value required[] = {
        { "ce_specversion", { { "1.0", config->type.setting.where }, .constant = true } },
        { "ce_id", event_id },
        { "ce_source", config->source },
        { "ce_type", config->type },
    };
    array_foreach(attribute, required, LENGTH(required)) {
        if (!add_part(c, ROLE_HEADER, attribute->name, attribute->value))
            return false;
        mapping->parts[mapping->part_count - 1].is_required = true;
    }
    return add_part(c, ROLE_HEADER, "content-type", config->content_type);
}

static bool is_header_taken(const struct mapping *mapping, const char *name)
{
    const struct outbox_config *config = mapping->config;
    array_foreach(part, mapping->parts, mapping->part_count)
        if (part_is_header(part) && strcmp(part->name, name) == 0)
            return true;
    return strcmp(name, CLOUDEVENTS_TIME) == 0 && config->cloudevents.type.setting.text &&
           config->timestamp.setting.text;
}

static bool add_header(struct compiler *c, const struct header_value *header)
{
    if (!is_header_taken(c->mapping, header->name))
        return add_part(c, ROLE_HEADER, header->name, header->value);
    bool is_id = strcmp(header->name, "id") == 0;
    error_set(c->err, FAULT_OUTBOX, "%s: the header \"%s\" is already set by %s", header->value.setting.where,
              header->name, is_id ? "the event's id" : "cloudevents");
    return error_hint(c->err, "%s",
                      is_id ? "move this value to \"event_id\", or give the header another name"
                            : "remove it from \"headers\"");
}

/* A UUID is unique everywhere, and so is any text that the config chose as the event's id. */
static bool needs_source(const struct mapping *mapping)
{
    const struct part *id = mapping_part(mapping, ROLE_EVENT_ID);
    if (!id || is_header_taken(mapping, SOURCE_HEADER))
        return false;
    return mapping->config->event_id.setting.text ? type_is_integer(id->type) || id->type == TYPE_NUMERIC
                                                  : id->type != TYPE_UUID;
}

/* Whether every copy of a row has the same bytes there. An expression may read the clock. */
static bool is_stored(const struct mapping *mapping, enum role role)
{
    const struct part *part = mapping_part(mapping, role);
    return !part || !part->sql || part->column;
}

/* These numbers outlast a failover and a renaming, and not a table that is made anew and so counts anew. */
static PGresult *locate_table(struct compiler *c)
{
    scoped(PGresult) allowed = pg_query(
        c->pg, "SELECT pg_catalog.has_function_privilege('pg_catalog.pg_control_system()', 'EXECUTE')", NULL,
        c->err);
    if (!allowed)
        return NULL;
    const char *sql = arena_format(
        c->arena,
        "SELECT concat_ws('/', %s, oid, $1) FROM pg_catalog.pg_database WHERE datname = current_database()",
        result_bool(allowed, 0, 0) ? "(pg_catalog.pg_control_system()).system_identifier" : "datname");
    return pg_query(c->pg, sql, PARAMS(c->mapping->table->oid), c->err);
}

/*
 * A physical copy of the database has the same source, and a sequence can be set back. ":stored" lets a
 * reader tell such events apart by their key and payload. An encoded payload changes with its schema.
 */
static bool add_source(struct compiler *c)
{
    const struct mapping *mapping = c->mapping;
    if (!needs_source(mapping))
        return true;
    scoped(PGresult) located = locate_table(c);
    if (!located)
        return false;
    struct slice place = result_bytes(located, 0, 0);
    bool stored = !mapping->config->event_id.setting.text && is_stored(mapping, ROLE_KEY) &&
                  is_stored(mapping, ROLE_PAYLOAD) && !mapping->config->registry;
    const char *source = arena_format(c->arena, "%016" PRIx64 "%s", XXH3_64bits(place.data, place.size),
                                      stored ? ":stored" : "");
    return add_part(c, ROLE_HEADER, SOURCE_HEADER,
                    (struct value){ { source, mapping->config->table.where }, .constant = true });
}

/* Tenants count their ids apart. */
static struct value default_event_id(struct compiler *c)
{
    const struct mapping *mapping = c->mapping;
    const char *tenant = mapping->config->tenant.label;
    if (!tenant || mapping->id.count == 0)
        return id_value(c, "concat_ws(':', ", ")");
    const char *text =
        arena_format(c->arena, "concat_ws(':', %s, %s)", pg_quote_text(c->pg, c->arena, tenant),
                     columns_sql(c->arena, mapping->id, ""));
    return (struct value){ .setting = { text, mapping->config->id.where } };
}

static bool add_parts(struct compiler *c)
{
    const struct outbox_config *config = c->mapping->config;
    struct value event_id = config->event_id.setting.text ? config->event_id : default_event_id(c);
    if (!add_topic(c) || !add_part(c, ROLE_KEY, "key", config->key) ||
        !add_part(c, ROLE_LABEL, "id", id_value(c, "ROW(", ")::text")) ||
        !add_part(c, ROLE_EVENT_ID, "id", event_id) ||
        !add_part(c, ROLE_PAYLOAD, "payload", config->payload) ||
        !add_part(c, ROLE_SUBJECT, "subject", config->subject) ||
        !add_part(c, ROLE_SCHEMA_VERSION, "schema_version", config->schema_version) ||
        !add_part(c, ROLE_MESSAGE, "message", config->message) || !add_cloudevents(c, event_id))
        return false;
    array_foreach(header, config->headers.items, config->headers.count)
        if (!add_header(c, header))
            return false;
    return add_source(c) && add_part(c, ROLE_HEADERS_FROM, "headers_from", config->headers_from) &&
           add_part(c, ROLE_TIMESTAMP, "timestamp", config->timestamp) &&
           add_part(c, ROLE_PARTITION, "partition", config->partition);
}

static bool is_mentioned(const struct mapping *mapping, const char *name, const char *quoted)
{
    array_foreach(part, mapping->slots, mapping->slot_count)
        if (strcasestr((*part)->sql, name) || strstr((*part)->sql, quoted))
            return true;
    return false;
}

/* Carrying a row whole reads all of its large values, so that is only for SQL that may mean the whole row. */
static void choose_carried(struct mapping *mapping, struct arena *arena)
{
    const struct table *table = mapping->table;
    struct columns used = { .items = arena_array(arena, const struct column *, table->columns.count) };
    array_foreach(column, table->columns.items, table->columns.count)
        if (is_mentioned(mapping, (*column)->name, (*column)->sql))
            used.items[used.count++] = *column;

    bool whole = used.count == 0;
    array_foreach(part, mapping->slots, mapping->slot_count)
        whole |=
            !(*part)->column && (strcasestr((*part)->sql, table->name) || strstr((*part)->sql, table->alias));
    mapping->carried = whole ? arena_format(arena, "ROW(%s.*)::%s AS whole", table->alias, table->sql)
                             : columns_sql(arena, used, arena_format(arena, "%s.", table->alias));
    mapping->unpacked = whole ? "(" ROWS ".whole).*" : columns_sql(arena, used, ROWS ".");
}

/* What only the conversions can get wrong, such as a timestamp of a type that is no time. */
static bool try_parts(struct compiler *c)
{
    const struct table *table = c->mapping->table;
    array_foreach(part, c->mapping->slots, c->mapping->slot_count) {
        const char *sql = arena_format(c->arena, "SELECT %s FROM %s AS %s WHERE false", (*part)->sql,
                                       table->sql, table->alias);
        if (!pg_execute(c->pg, sql, NULL, c->err))
            return mapping_blame(table, (*part)->where, c->err);
    }
    return true;
}

struct mapping *mapping_new(struct pg *pg, struct arena *arena, const struct outbox_config *config,
                            struct error *err)
{
    const struct table *table = table_describe(pg, arena, config->table.text, err);
    if (!table) {
        mapping_blame(NULL, config->table.where, err);
        return NULL;
    }

    size_t most = FIXED_PARTS + config->headers.count;
    struct mapping *mapping = arena_array(arena, struct mapping, 1);
    *mapping = (struct mapping){
        .config = config,
        .table = table,
        .id = table->primary_key,
        .parts = arena_array(arena, struct part, most),
        .slots = arena_array(arena, const struct part *, most),
    };
    if (config->id.count > 0 && !table_find_columns(table, arena, config->id, &mapping->id, err))
        return NULL;
    mapping->id_is_unique = table_is_unique_on(table, mapping->id);

    struct compiler compiler = { pg, arena, mapping, err };
    if (!add_parts(&compiler) || !try_parts(&compiler) || !zone_check(pg, table, config, err))
        return NULL;
    choose_carried(mapping, arena);
    return mapping;
}

bool mapping_may_use(const struct mapping *mapping, const struct column *column)
{
    bool takes_whole_row = mapping->unpacked[0] == '(';
    return takes_whole_row || strstr(mapping->unpacked, column->sql);
}

const struct part *mapping_part(const struct mapping *mapping, enum role role)
{
    array_foreach(part, mapping->parts, mapping->part_count)
        if (part->role == role)
            return part;
    return NULL;
}

bool mapping_names(struct pg *pg, struct arena *arena, const struct mapping *mapping, const char **table,
                   const char **cluster, struct error *err)
{
    const char *sql =
        mapping->config->delivery == DELIVERY_EXACTLY_ONCE
            ? "SELECT current_database()::text, system_identifier::text FROM pg_control_system()"
            : "SELECT current_database()::text, NULL::text";
    scoped(PGresult) names = pg_query(pg, sql, NULL, err);
    if (!names)
        return false;
    *table = arena_format(arena, "%s/%s", result_text(names, 0, 0), mapping->table->sql);
    *cluster = arena_copy(arena, result_bytes(names, 0, 1)).data;
    return true;
}

const char *mapping_select(const struct mapping *mapping, struct arena *arena, const char *lead,
                           const char *rows, const struct part *only)
{
    const char *size = "0::int8";
    const char *capped = "";
    const char *computed = "";
    for (size_t slot = 0; slot < mapping->slot_count; slot++) {
        const struct part *part = mapping->slots[slot];
        if (only && only->slot != slot)
            continue;
        const char *measure = part->role == ROLE_HEADERS_FROM ? "pg_column_size" : "octet_length";
        size = arena_format(arena, "%s + coalesce(%s(v%zu), 0)", size, measure, slot);
        capped =
            arena_format(arena, "%s, CASE WHEN %s(v%zu) <= $1 THEN v%zu END", capped, measure, slot, slot);
        computed = arena_format(arena, "%s%s%s AS v%zu", computed, *computed ? ", " : "", part->sql, slot);
    }
    /* Computed outside `rows`, so only for those within its limit; OFFSET 0 has each computed once. */
    return arena_format(arena,
                        "SELECT %1$s, %2$s%3$s FROM (SELECT %1$s, computed.* FROM (%4$s) AS " ROWS
                        ", LATERAL "
                        "(SELECT %5$s FROM (SELECT %6$s) AS %7$s) AS computed OFFSET 0) AS record",
                        lead, size, capped, rows, computed, mapping->unpacked, mapping->table->alias);
}

const char *mapping_bytes_sql(const struct mapping *mapping, struct arena *arena, enum role role)
{
    const struct part *part = mapping_part(mapping, role);
    if (!part)
        return NULL;
    if (part->sql)
        return part->is_bytea ? part->sql : arena_format(arena, "convert_to(%s, 'UTF8')", part->sql);
    char *hex = arena_alloc(arena, 2 * part->constant.size + 1);
    text_hex(hex, part->constant);
    return arena_format(arena, "'\\x%s'::bytea", hex);
}
