#include "observe/report.h"

#include <ctype.h>
#include <inttypes.h>
#include <uthash.h>

#include "base/text.h"

#define INDENT "           "

enum {
    HEADINGS_NAMED = 5,
};

/* A warning or a problem that has been printed. */
struct finding {
    char *text;
    char *advice; /* the lines that have followed it */
    char *repeated_under;
    size_t repeats;
    UT_hash_handle hh;
};

/* A process prints one report. */
static struct {
    struct finding *findings;
    char *heading;
    struct finding *latest; /* NULL if that was neither a warning nor a problem */
    size_t *withheld;       /* its count, while it is a repeat that has had no new advice */
} said;

/* Takes `raw`. */
static char *line_of(const char *lead, char *raw)
{
    scoped(char) printable = text_printable(slice_of(raw));
    free(raw);
    return text_format("%s%s\n", lead, printable);
}

/* At once, since the next line may be slow to come. */
static void print(const char *line)
{
    fputs(line, stdout);
    fflush(stdout);
}

static void append(char **text, const char *separator, const char *more)
{
    scoped(char) before = *text;
    *text = text_format("%s%s%s", before ?: "", before ? separator : "", more);
}

static void end_finding(void)
{
    if (said.withheld && said.latest->repeats++ < HEADINGS_NAMED)
        append(&said.latest->repeated_under, ", ", said.heading);
    said.withheld = NULL;
    said.latest = NULL;
}

/* A warning or a problem of tenants. */
struct shared_finding {
    char *likeness;
    char *text; /* with its advice */
    char *tenants;
    size_t count;
    const char *last_tenant;
    UT_hash_handle hh;
};

static struct {
    struct tenant tenant; /* all NULL unless findings are being gathered */
    struct shared_finding *findings;
    struct shared_finding *unadvised; /* the latest, if it is the first of its kind */
} gathered;

/* Without the tenant's names and without numbers, which is all that alike tenants' findings differ in. */
static char *likeness_of(const char *line, struct tenant tenant)
{
    const char *const names[] = { tenant.label, tenant.schema, tenant.table };
    char *likeness = allocate(char, strlen(line) + 1);
    for (char *end = likeness; *line;) {
        size_t skipped = 0;
        bool starts_word = end == likeness || !isalpha((unsigned char)line[-1]);
        array_foreach(name, names, starts_word ? LENGTH(names) : 0)
            if (!skipped && text_starts_with(line, *name) && !isalpha((unsigned char)line[strlen(*name)]))
                skipped = strlen(*name);
        skipped = skipped ?: strspn(line, "0123456789");
        if (!skipped && *line != 's') /* as in "1 row" and "2 rows" */
            *end++ = *line;
        line += skipped ?: 1;
    }
    return likeness;
}

static void gather(struct report *report, enum verdict verdict, const char *line)
{
    gathered.unadvised = NULL;
    if (verdict < VERDICT_WARNING)
        return;
    scoped(char) likeness = likeness_of(line, gathered.tenant);
    struct shared_finding *finding;
    HASH_FIND_STR(gathered.findings, likeness, finding);
    if (!finding) {
        finding = gathered.unadvised = allocate(struct shared_finding, 1);
        *finding = (struct shared_finding){ take(likeness), .text = must(strdup(line)) };
        HASH_ADD_STR(gathered.findings, likeness, finding);
        report->counts[verdict]++;
    }
    if (finding->last_tenant != gathered.tenant.label && finding->count++ < HEADINGS_NAMED)
        append(&finding->tenants, ", ", gathered.tenant.label);
    finding->last_tenant = gathered.tenant.label;
}

void report_tenant(struct tenant tenant)
{
    end_finding();
    gathered.tenant = tenant;
}

void report_end_tenants(void)
{
    struct shared_finding *finding = gathered.findings;
    HASH_CLEAR(hh, gathered.findings);
    while (finding) {
        scoped(char) more = finding->count > HEADINGS_NAMED
                                ? text_format(" and %zu more", finding->count - HEADINGS_NAMED)
                                : NULL;
        scoped(char) names = line_of(INDENT "in ", text_format("%s%s", finding->tenants, more ?: ""));
        print(finding->text);
        print(names);
        struct shared_finding *next = finding->hh.next;
        free(finding->likeness);
        free(finding->text);
        free(finding->tenants);
        free(finding);
        finding = next;
    }
    gathered.tenant = (struct tenant){ 0 };
}

void report_heading(const char *format, ...)
{
    end_finding();
    scoped(char) line = line_of("", text_of_arguments(format));
    print(line);
    free(said.heading);
    said.heading = must(strndup(line, strlen(line) - 1));
}

void report_finding(struct report *report, enum verdict verdict, const char *format, ...)
{
    static const char *const leads[] = {
        [VERDICT_OK] = "  ok       ",
        [VERDICT_UNTRIED] = "  untried  ",
        [VERDICT_WARNING] = "  warning  ",
        [VERDICT_PROBLEM] = "  PROBLEM  ",
    };
    end_finding();
    scoped(char) line = line_of(leads[verdict], text_of_arguments(format));
    if (gathered.tenant.label) {
        gather(report, verdict, line);
        return;
    }
    HASH_FIND_STR(said.findings, line, said.latest);
    if (said.latest) {
        said.withheld = &report->counts[verdict];
        return;
    }
    report->counts[verdict]++;
    print(line);
    if (verdict >= VERDICT_WARNING) {
        said.latest = allocate(struct finding, 1);
        said.latest->text = take(line);
        HASH_ADD_STR(said.findings, text, said.latest);
    }
}

/* The same words with another fix, as for another table, are another finding. */
static void advise(const char *line)
{
    if (gathered.tenant.label && gathered.unadvised)
        append(&gathered.unadvised->text, "", line);
    if (gathered.tenant.label)
        return;
    if (said.withheld && strstr(said.latest->advice ?: "", line))
        return;
    if (said.withheld) {
        (*take(said.withheld))++;
        print(said.latest->text);
    }
    if (said.latest)
        append(&said.latest->advice, "", line);
    print(line);
}

void report_fix(const char *format, ...)
{
    scoped(char) line = line_of(INDENT "fix: ", text_of_arguments(format));
    advise(line);
}

void report_hint(const char *format, ...)
{
    scoped(char) line = line_of(INDENT "hint: ", text_of_arguments(format));
    advise(line);
}

static void list_repeats(void)
{
    const char *heading = "found again\n";
    for (const struct finding *finding = said.findings; finding; finding = finding->hh.next) {
        if (finding->repeats == 0)
            continue;
        printf("%s%s" INDENT "in %s", take(heading) ?: "", finding->text, finding->repeated_under);
        if (finding->repeats > HEADINGS_NAMED)
            printf(" and %zu more", finding->repeats - HEADINGS_NAMED);
        putchar('\n');
    }
}

bool report_error(struct report *report, const struct error *err)
{
    report_finding(report, VERDICT_PROBLEM, "%s", err->message);
    if (*err->hint)
        report_hint("%s", err->hint);
    return false;
}

bool report_conclude(const struct report *report)
{
    scoped_struct(arena) arena = arena_new();
    end_finding();
    list_repeats();
    printf("\n%s, %s\n", counted(arena, (int64_t)report->counts[VERDICT_PROBLEM], "problem"),
           counted(arena, (int64_t)report->counts[VERDICT_WARNING], "warning"));
    return report->counts[VERDICT_PROBLEM] == 0;
}

const char *counted(struct arena *arena, int64_t count, const char *noun)
{
    return arena_format(arena, "%" PRId64 " %s%s", count, noun, count == 1 ? "" : "s");
}

const char *duration_in_words(struct arena *arena, usec_t duration)
{
    return duration >= DAY      ? counted(arena, duration / DAY, "day")
           : duration >= HOUR   ? counted(arena, duration / HOUR, "hour")
           : duration >= MINUTE ? counted(arena, duration / MINUTE, "minute")
                                : counted(arena, duration > 0 ? duration / SECOND : 0, "second");
}
