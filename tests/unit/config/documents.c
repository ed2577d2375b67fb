/* These read files of the repository, so they run from its root. */
#include "config/option.h"
#include "config/substitute.h"
#include "loading.h"

static void write_default(FILE *out, const struct config_option *option)
{
    if (option->required)
        fputs("required", out);
    else if (option->fallback && *option->fallback)
        fprintf(out, "`%s`", option->fallback);
    else if (option->implied)
        fputs(option->implied, out);
}

static void write_range(FILE *out, const struct config_option *option)
{
    if (option->min)
        fprintf(out, "`%s` to `%s`", option->min, option->max);
    for (size_t i = 0; option->choices && option->choices[i]; i++)
        fprintf(out, "%s`%s`", i > 0 ? ", " : "", option->choices[i]);
}

/* With the blank lines around it, so that a row too many is noticed as well. */
static char *markdown_of(const struct option_table *table)
{
    struct writer writer;
    FILE *out = writer_open(&writer);
    fputs("\n\n| Key | Default | Range | Meaning |\n|---|---|---|---|\n", out);
    for (size_t i = 0; i < table->count; i++) {
        const struct config_option *option = &table->options[i];
        fprintf(out, "| `%s` | ", option->name);
        write_default(out, option);
        fputs(" | ", out);
        write_range(out, option);
        fprintf(out, " | %s |\n", option->help);
    }
    fputs("\n", out);
    return writer_close(&writer);
}

TEST(the_reference_matches_the_option_table)
{
    size_t size;
    scoped(char) page = real_environment.file("docs/configuration.md", &size);
    ck_assert_ptr_nonnull(page);
    for (const struct option_table *const *table = option_tables; *table; table++) {
        scoped(char) expected = markdown_of(*table);
        bool found = memmem(page, size, expected, strlen(expected));
        if (!found)
            fputs(expected, stderr);
        ck_assert_msg(found, "docs/configuration.md should have the table printed above");
    }
}

TEST(the_example_loads)
{
    setenv("OUTBOXD_POSTGRES", "dbname=mine", 1);
    unsetenv("OUTBOXD_KAFKA");
    struct error err = { 0 };
    scoped_struct(config) config = config_load("conf/outboxd.yaml", &err);
    ck_assert_msg(config, "%s", err.message);
    ck_assert_str_eq(property(config->outboxes[0].postgres, "dbname"), "mine");
    ck_assert_str_eq(config->kafka.brokers.items[0], "localhost:9092");
    ck_assert_str_eq(config->outboxes[0].topic_from.setting.text, "topic");
}
