#include "config/tree.h"

#include <ctype.h>
#include <search.h>
#include <sys/param.h>

#include "base/text.h"
#include "config/syntax.h"

enum {
    MAX_KEY_SHOWN = 80,
    MAX_DEPTH = 32,
    MAX_WEIGHT = 4 * CONFIG_MAX_BYTES,
};

bool refuse_at(struct error *err, struct position position, const char *format, ...)
{
    scoped(char) message = text_of_arguments(format);
    return error_set(err, FAULT_CONFIG, "%s:%zu:%zu: %s", position.path, position.line, position.column,
                     message);
}

bool node_is_empty(const struct node *node)
{
    if (node->kind == NODE_SCALAR)
        return node->text[strspn(node->text, " \t\r\n\v\f")] == '\0';
    return node->count == 0;
}

const char *node_kind_name(const struct node *node)
{
    static const char *const names[] = {
        [NODE_NULL] = "nothing",
        [NODE_SCALAR] = "a single value",
        [NODE_LIST] = "a list",
        [NODE_MAP] = "a map",
    };
    return names[node->kind];
}

const char *node_key_shown(struct arena *arena, const struct node *key)
{
    size_t length = MIN(strcspn(key->text, ":= \t\n"), MAX_KEY_SHOWN);
    scoped(char) shown = text_printable((struct slice){ key->text, length });
    return arena_format(arena, "%s%s", shown, key->text[length] ? "..." : "");
}

const char *trimmed(struct arena *arena, struct slice text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = (struct slice){ text.data + 1, text.size - 1 };
    return arena_copy(arena, text).data;
}

/* libyaml leaves repeated keys and `<<` to its caller. */
struct merger {
    struct arena *arena;
    struct node *map;
    struct node_entry **end;
    void *keys; /* a tsearch tree of nodes */
    struct error *err;
};

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const struct node *)a)->text, ((const struct node *)b)->text);
}

static void free_nothing(void *key)
{
    (void)key;
}

static bool is_merge(const struct node_entry *entry)
{
    return strcmp(entry->key->text, "<<") == 0;
}

/* Gives the earlier key of that name if there is one, and then adds nothing. */
static const struct node *add_entry(struct merger *merger, const struct node_entry *entry)
{
    const struct node *const *earlier = tfind(entry->key, &merger->keys, compare_keys);
    if (earlier)
        return *earlier;
    must(tsearch(entry->key, &merger->keys, compare_keys));
    if (!is_merge(entry)) {
        struct node_entry *copy = arena_array(merger->arena, struct node_entry, 1);
        *copy = (struct node_entry){ .key = entry->key, .value = entry->value };
        *merger->end = copy;
        merger->end = &copy->next;
        merger->map->count++;
    }
    return NULL;
}

static bool add_own(struct merger *merger, const struct node_entry *entries)
{
    for (const struct node_entry *entry = entries; entry; entry = entry->next) {
        const struct node *earlier = add_entry(merger, entry);
        if (earlier) {
            refuse_at(merger->err, entry->key->position, "the key \"%s\" is repeated",
                      node_key_shown(merger->arena, entry->key));
            return error_hint(merger->err, "it is also on line %zu; keep one", earlier->position.line);
        }
    }
    return true;
}

static bool merge_map(struct merger *merger, const struct node *key, const struct node *from)
{
    if (from->kind != NODE_MAP) {
        refuse_at(merger->err, key->position, "<< merges maps, but got %s", node_kind_name(from));
        return error_hint(merger->err, "write <<: *name, or <<: [*first, *second]");
    }
    for (const struct node_entry *entry = from->entries; entry; entry = entry->next)
        add_entry(merger, entry);
    return true;
}

static bool merge(struct merger *merger, const struct node_entry *entry)
{
    if (entry->value->kind != NODE_LIST)
        return merge_map(merger, entry->key, entry->value);
    for (const struct node_entry *item = entry->value->entries; item; item = item->next)
        if (!merge_map(merger, entry->key, item->value))
            return false;
    return true;
}

/* Refuses a repeated key, and replaces `<<` by those of its entries that the map does not have itself. */
static bool map_complete(struct arena *arena, struct node *map, struct error *err)
{
    const struct node_entry *written = take(map->entries);
    map->count = 0;
    struct merger merger = { .arena = arena, .map = map, .end = &map->entries, .err = err };
    bool ok = add_own(&merger, written);
    for (const struct node_entry *entry = written; ok && entry; entry = entry->next)
        ok = !is_merge(entry) || merge(&merger, entry);
    tdestroy(merger.keys, free_nothing);
    return ok;
}

struct anchor {
    const char *name;
    const struct node *node;
    size_t weight;
    unsigned height;
};

struct builder {
    struct arena *arena;
    struct syntax syntax;
    struct substitution substitution;
    yaml_parser_t parser;
    yaml_event_t event;
    void *anchors;          /* a tsearch tree */
    size_t weight;          /* nodes and bytes so far, counting each alias as a copy */
    unsigned depth;         /* lists and maps that are open */
    unsigned deepest;       /* the greatest depth within the node being read, aliases included */
    const char *section;    /* the top-level key that is being read */
    const struct node *cut; /* a scalar in the open {...} whose comment may have swallowed the "}" */
    struct error *err;
};

enum role {
    ROLE_KEY,
    ROLE_VALUE,
};

static const struct node *read_node(struct builder *builder, enum role role);

static struct position here(const struct builder *builder)
{
    return syntax_position(&builder->syntax, builder->event.start_mark);
}

static bool advance(struct builder *builder)
{
    yaml_event_delete(&builder->event);
    if (yaml_parser_parse(&builder->parser, &builder->event))
        return true;
    if (builder->cut && builder->parser.flow_level > 0)
        return syntax_refuse_cut(builder->cut->position, builder->err);
    return syntax_explain(&builder->syntax, &builder->parser, builder->err);
}

static bool grow(struct builder *builder, size_t weight, unsigned height)
{
    builder->weight += weight;
    builder->deepest = MAX(builder->deepest, builder->depth + height);
    if (builder->deepest > MAX_DEPTH)
        return refuse_at(builder->err, here(builder), "the config is nested deeper than %d levels",
                         MAX_DEPTH);
    if (builder->weight > MAX_WEIGHT)
        return refuse_at(builder->err, here(builder),
                         "aliases and references expand the config beyond 4 MiB");
    return true;
}

static bool check_tag(struct builder *builder, const yaml_char_t *tag)
{
    static const char *const harmless[] = { YAML_STR_TAG,  YAML_INT_TAG, YAML_FLOAT_TAG, YAML_BOOL_TAG,
                                            YAML_NULL_TAG, YAML_SEQ_TAG, YAML_MAP_TAG };
    if (!tag)
        return true;
    for (size_t i = 0; i < LENGTH(harmless); i++)
        if (strcmp((const char *)tag, harmless[i]) == 0)
            return true;
    refuse_at(builder->err, here(builder),
              "YAML takes a leading \"!\" for a tag, and drops it from the value");
    return error_hint(builder->err, "put the value in quotes; in SQL, negate with NOT");
}

static bool is_null(const yaml_event_t *scalar)
{
    static const char *const spellings[] = { "", "~", "null", "Null", "NULL" };
    if (scalar->data.scalar.tag)
        return strcmp((const char *)scalar->data.scalar.tag, YAML_NULL_TAG) == 0;
    for (size_t i = 0; i < LENGTH(spellings); i++)
        if (strcmp((const char *)scalar->data.scalar.value, spellings[i]) == 0)
            return scalar->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return false;
}

static bool substitute_text(struct builder *builder, struct node *node)
{
    if (!strstr(node->text, "${"))
        return true;
    scoped(char) text = substitute(&builder->substitution, slice_of(node->text), builder->err);
    if (!text)
        return error_wrap(builder->err, "%s:%zu:%zu", node->position.path, node->position.line,
                          node->position.column);
    node->text = arena_copy(builder->arena, slice_of(text)).data;
    node->substituted = true;
    return true;
}

static bool read_scalar(struct builder *builder, struct node *node, enum role role)
{
    const yaml_event_t *event = &builder->event;
    struct slice text = { (const char *)event->data.scalar.value, event->data.scalar.length };
    if (!check_tag(builder, event->data.scalar.tag))
        return false;
    if (memchr(text.data, '\0', text.size))
        return refuse_at(builder->err, node->position, "a NUL character is not allowed");
    if (event->data.scalar.anchor && text.size == 0 && is_null(event)) {
        refuse_at(builder->err, node->position,
                  "YAML takes a leading \"&\" for an anchor, which leaves no value");
        return error_hint(builder->err, "put the value in quotes");
    }
    if (role == ROLE_VALUE && is_null(event))
        return grow(builder, 1, 0);

    node->kind = NODE_SCALAR;
    node->text = arena_copy(builder->arena, text).data;
    node->cut_by_comment = syntax_comment_cuts(&builder->syntax, event);
    if (node->cut_by_comment && builder->parser.flow_level > 0)
        builder->cut = node;
    return (role == ROLE_KEY || substitute_text(builder, node)) && grow(builder, 1 + strlen(node->text), 0);
}

static bool read_key(struct builder *builder, struct node_entry *entry)
{
    struct position position = here(builder);
    if (!(entry->key = read_node(builder, ROLE_KEY)))
        return false;
    if (entry->key->kind != NODE_SCALAR || entry->key->substituted) {
        refuse_at(builder->err, position, "a key must be a plain name");
        return error_hint(builder->err,
                          "if this is a value that starts with \"{\" or \"[\", put it in quotes");
    }
    return advance(builder);
}

/* An outbox's `headers` are SQL, and to move to other brokers is no renewal of a secret. */
static bool is_part_of_login(const char *section, const char *key, bool is_within)
{
    static const char *const logins[] = { "postgres", "kafka", "registry", "url", "otlp_endpoint" };
    array_foreach(login, logins, LENGTH(logins))
        is_within |= strcmp(key, *login) == 0;
    is_within |= strcmp(key, "headers") == 0 && strcmp(section, "inboxes") == 0;
    return is_within && strcmp(key, "brokers") != 0;
}

static bool read_entries(struct builder *builder, struct node *node, yaml_event_type_t last)
{
    bool is_within_login = builder->substitution.is_secret;
    for (struct node_entry **end = &node->entries; advance(builder); end = &(*end)->next) {
        if (builder->event.type == last)
            return true;
        *end = arena_array(builder->arena, struct node_entry, 1);
        node->count++;
        if (node->kind == NODE_MAP && !read_key(builder, *end))
            return false;
        const char *key = (*end)->key ? (*end)->key->text : "";
        builder->section = builder->depth == 1 ? key : builder->section;
        builder->substitution.is_secret = is_part_of_login(builder->section, key, is_within_login);
        if (!((*end)->value = read_node(builder, ROLE_VALUE)))
            return false;
    }
    return false;
}

static bool read_collection(struct builder *builder, struct node *node)
{
    const yaml_event_t *start = &builder->event;
    bool is_map = start->type == YAML_MAPPING_START_EVENT;
    if (!check_tag(builder, is_map ? start->data.mapping_start.tag : start->data.sequence_start.tag) ||
        !grow(builder, 1, 1))
        return false;
    node->kind = is_map ? NODE_MAP : NODE_LIST;
    builder->depth++;
    bool ok = read_entries(builder, node, is_map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT);
    builder->depth--;
    builder->cut = NULL;
    return ok && (!is_map || map_complete(builder->arena, node, builder->err));
}

static int compare_anchors(const void *a, const void *b)
{
    return strcmp(((const struct anchor *)a)->name, ((const struct anchor *)b)->name);
}

/* An anchor is known only once its node is complete, so the tree can have no cycle. */
static void add_anchor(struct builder *builder, struct anchor anchor)
{
    struct anchor *fresh = allocate(struct anchor, 1);
    *fresh = anchor;
    struct anchor **slot = must(tsearch(fresh, &builder->anchors, compare_anchors));
    if (*slot != fresh)
        free(*slot);
    *slot = fresh;
}

static const struct node *read_alias(struct builder *builder)
{
    struct anchor wanted = { .name = (const char *)builder->event.data.alias.anchor };
    struct anchor **found = tfind(&wanted, &builder->anchors, compare_anchors);
    if (!found) {
        refuse_at(builder->err, here(builder), "this alias names no anchor that ends before it");
        error_hint(builder->err,
                   "define it above with &name, or put a value that starts with \"*\" in quotes");
        return NULL;
    }
    return grow(builder, (*found)->weight, (*found)->height) ? (*found)->node : NULL;
}

static const char *anchor_of(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return (const char *)event->data.scalar.anchor;
    if (event->type == YAML_MAPPING_START_EVENT)
        return (const char *)event->data.mapping_start.anchor;
    return (const char *)event->data.sequence_start.anchor;
}

/* Reads the node that starts at the current event, and stops on its last one. */
static const struct node *read_node(struct builder *builder, enum role role)
{
    if (builder->event.type == YAML_ALIAS_EVENT)
        return read_alias(builder);

    struct node *node = arena_array(builder->arena, struct node, 1);
    node->position = here(builder);
    const char *anchor = arena_copy(builder->arena, slice_of(anchor_of(&builder->event))).data;
    size_t weight_before = builder->weight;
    unsigned deepest_before = builder->deepest;
    builder->deepest = builder->depth;

    bool is_scalar = builder->event.type == YAML_SCALAR_EVENT;
    if (!(is_scalar ? read_scalar(builder, node, role) : read_collection(builder, node)))
        return NULL;
    if (anchor)
        add_anchor(builder, (struct anchor){ anchor, node, builder->weight - weight_before,
                                             builder->deepest - builder->depth });
    builder->deepest = MAX(builder->deepest, deepest_before);
    return node;
}

/* Steps over the start of the stream or the end of a document. */
static bool advance_past_boundary(struct builder *builder)
{
    if (!advance(builder))
        return false;
    return advance(builder);
}

static bool read_document(struct builder *builder, const struct node **root)
{
    if (!syntax_check_directives(&builder->syntax, builder->err) || !advance_past_boundary(builder))
        return false;
    if (builder->event.type == YAML_STREAM_END_EVENT) {
        refuse_at(builder->err, (struct position){ builder->syntax.path, 1, 1 }, "the config is empty");
        return error_hint(builder->err, "it needs at least kafka and outboxes");
    }
    if (!advance(builder) || !(*root = read_node(builder, ROLE_VALUE)) || !advance_past_boundary(builder))
        return false;
    if (builder->event.type != YAML_STREAM_END_EVENT) {
        refuse_at(builder->err, here(builder), "a second YAML document starts here");
        return error_hint(builder->err, "remove this \"---\": a config is one document");
    }
    return true;
}

const struct node *tree_parse(struct arena *arena, struct config_files *files, struct error *err)
{
    const char *path = files->path;
    struct slice yaml = files->yaml;
    if (yaml.size > CONFIG_MAX_BYTES) {
        refuse_at(err, (struct position){ path, 1, 1 }, "the config is larger than 1 MiB");
        error_hint(err, "is this the right file?");
        return NULL;
    }
    struct builder builder = {
        .section = "",
        .arena = arena,
        .syntax = syntax_of(arena, path, yaml),
        .substitution = { files, .bytes_left = MAX_WEIGHT },
        .err = err,
    };
    must(yaml_parser_initialize(&builder.parser) ? &builder : NULL);
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)(yaml.data ?: ""), yaml.size);
    const struct node *root = NULL;
    bool ok = read_document(&builder, &root);
    yaml_event_delete(&builder.event);
    yaml_parser_delete(&builder.parser);
    tdestroy(builder.anchors, free);
    return ok ? root : NULL;
}
