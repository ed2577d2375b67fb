#include "config/surroundings.h"

#include <errno.h>
#include <stdio.h>

static const char *read_variable(const char *name)
{
    return getenv(name);
}

/* Never asks for the size, which a pipe or a device does not have. */
static char *read_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    scoped(char) content = must(malloc(CONFIG_MAX_BYTES + 1));
    *size = fread(content, 1, CONFIG_MAX_BYTES + 1, file);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    errno = failure;
    return failure ? NULL : take(content);
}

const struct surroundings real_surroundings = { read_variable, read_file };
