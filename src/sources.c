#include "config/sources.h"

/* Each is defined in NAME/kind.c. */
#define SOURCE_KINDS(X) X(poll) X(wal) X(cursor)

#define DECLARATION(name) extern const struct source_kind name##_kind;
#define ENTRY(name) &name##_kind,
#define NAME(name) #name,

SOURCE_KINDS(DECLARATION)

const struct source_kind *const source_kinds[] = { SOURCE_KINDS(ENTRY) NULL };
const char *const source_names[] = { SOURCE_KINDS(NAME) NULL };
