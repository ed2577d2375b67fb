#include "observe/exposition.h"

#include "base/text.h"

void metric_declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP outboxd_%1$s %2$s\n# TYPE outboxd_%1$s %3$s\n", name, help, type);
}

void metric_sample(FILE *out, const char *name, const struct property *labels, double value)
{
    fprintf(out, "outboxd_%s{", name);
    for (const char *separator = ""; labels->name; labels++) {
        if (!labels->value)
            continue;
        scoped(char) printable = text_printable(slice_of(labels->value));
        fprintf(out, "%s%s=\"", separator, labels->name);
        for (const char *c = printable; *c; c++)
            fprintf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        fputc('"', out);
        separator = ",";
    }
    fprintf(out, "} %.15g\n", value);
}
