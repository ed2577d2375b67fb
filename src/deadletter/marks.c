#include "deadletter/marks.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/text.h"

/* A hash table that is never more than half full. What has not been written reads as empty slots. */
struct marks {
    int fd;
    uint64_t capacity;
};

struct slot {
    uint64_t id;
    uint64_t mark;
};

static const char *directory(void)
{
    return secure_getenv("TMPDIR") ?: P_tmpdir;
}

static bool fail(int code, struct error *err)
{
    error_set(err, FAULT_OUTBOX, "using a temporary file in %s: %s", directory(), strerror(code));
    return error_hint(err, "set TMPDIR to a directory that can be written");
}

struct marks *marks_new(int64_t most, struct error *err)
{
    scoped(char) path = text_format("%s/outboxd-XXXXXX", directory());
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0) {
        fail(errno, err);
        return NULL;
    }
    unlink(path);
    struct marks *marks = allocate(struct marks, 1);
    *marks = (struct marks){ fd, 2 * (uint64_t)most + 1 };
    return marks;
}

void marks_free(struct marks *marks)
{
    if (marks)
        close(marks->fd);
    free(marks);
}

bool marks_swap(struct marks *marks, const char *id, uint8_t mark, uint8_t *before, struct error *err)
{
    const struct slot wanted = { strtoull(id, NULL, 16), mark };
    for (uint64_t index = XXH3_64bits(&wanted.id, sizeof wanted.id);; index++) {
        struct slot slot = { 0 };
        off_t place = (off_t)(index % marks->capacity * sizeof slot);
        if (pread(marks->fd, &slot, sizeof slot, place) < 0)
            return fail(errno, err);
        if (slot.mark && slot.id != wanted.id)
            continue;
        *before = (uint8_t)slot.mark;
        ssize_t written = pwrite(marks->fd, &wanted, sizeof wanted, place);
        return written == sizeof wanted || fail(written < 0 ? errno : ENOSPC, err);
    }
}
