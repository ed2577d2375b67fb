#include "config/files.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <utlist.h>
#include <xxhash.h>

struct config_file {
    struct config_file *next;
    const char *path;
    struct slice content; /* null if it could not be read */
    int failure;
    bool is_secret;
};

static struct config_file *find(const struct config_files *files, const char *path)
{
    struct config_file *file;
    LL_FOREACH(files ? files->first : NULL, file)
        if (strcmp(file->path, path) == 0)
            break;
    return file;
}

/* A pipe gives its text only once. A file that is missing may be about to be replaced. */
static bool is_watched(const struct config_file *file)
{
    struct stat status;
    return file->is_secret && stat(file->path, &status) == 0 && S_ISREG(status.st_mode);
}

static struct config_file *add(struct config_files *files, const char *path)
{
    struct config_file *file = arena_array(files->arena, struct config_file, 1);
    file->path = arena_copy(files->arena, slice_of(path)).data;
    LL_PREPEND(files->first, file);

    const struct config_file *earlier = find(files->earlier, path);
    bool is_kept = earlier && !is_watched(earlier);
    size_t size = 0;
    scoped(char) fresh = is_kept ? NULL : files->environment->file(path, &size);
    file->failure = is_kept ? earlier->failure : errno;
    file->content = arena_copy(files->arena, is_kept ? earlier->content : (struct slice){ fresh, size });
    return file;
}

struct slice files_read(struct config_files *files, const char *path, bool is_secret)
{
    struct config_file *file = find(files, path) ?: add(files, path);
    file->is_secret |= is_secret;
    errno = file->failure;
    return file->content;
}

static uint64_t hash_of(struct slice content, uint64_t seed)
{
    return XXH3_64bits_withSeed(content.data, content.data ? content.size : 0, seed);
}

uint64_t files_watch_tls(struct config_files *files, struct properties kafka_properties)
{
    static const char *const names[] = { "ssl.ca.location", "ssl.certificate.location", "ssl.key.location",
                                         "ssl.keystore.location", "ssl.crl.location" };
    uint64_t print = 0;
    array_foreach(name, names, LENGTH(names)) {
        const char *path = property_value(kafka_properties, *name);
        print = path ? hash_of(files_read(files, path, true), print) : print;
    }
    return print;
}

static uint64_t print_of(const struct config_files *files, bool reads_anew)
{
    uint64_t print = 0;
    const struct config_file *file;
    LL_FOREACH(files->first, file) {
        bool is_read = reads_anew && is_watched(file);
        size_t size = 0;
        scoped(char) fresh = is_read ? files->environment->file(file->path, &size) : NULL;
        print = hash_of(is_read ? (struct slice){ fresh, size } : file->content, print);
    }
    return print;
}

uint64_t config_secrets_print(const struct config *config)
{
    return print_of(config->files, false);
}

uint64_t config_secrets_print_now(const struct config *config)
{
    return print_of(config->files, true);
}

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

const struct environment real_environment = { read_variable, read_file };
