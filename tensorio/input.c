/* Brings a whole file into memory. */
#include "tensorio/tensorio.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A pipe or a device may never end. */
#define MOST_STREAMED_BYTES ((size_t)1 << 30)

typedef struct mapping {
    void *address;
    size_t size;
    int descriptor;
} mapping;

static void close_descriptor(mapping *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

static void release(void *resource)
{
    mapping *file = resource;
    close_descriptor(file);
    if (file->address)
        munmap(file->address, file->size);
}

static int map_file(mapping *file, size_t size, int protection, int flags, int descriptor)
{
    void *address = mmap(NULL, size, protection, flags, descriptor, 0);
    if (address == MAP_FAILED)
        return errno;
    file->address = address;
    file->size = size;
    return 0;
}

/* Returns 0 or an errno value. The room doubles in place, so nothing is copied twice. */
static int read_stream(mapping *file, size_t *length)
{
    int error = map_file(file, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    *length = 0;
    while (!error) {
        if (*length == file->size) {
            if (file->size >= MOST_STREAMED_BYTES)
                return EFBIG;
            void *grown = mremap(file->address, file->size, 2 * file->size, MREMAP_MAYMOVE);
            if (grown == MAP_FAILED)
                return errno;
            file->address = grown;
            file->size *= 2;
        }
        ssize_t got = read(file->descriptor, (char *)file->address + *length, file->size - *length);
        if (got == 0)
            break;
        if (got > 0)
            *length += (size_t)got;
        else if (errno != EINTR)
            error = errno;
    }
    return error;
}

static int load(mapping *file, const char *path, size_t *length)
{
    struct stat status;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0 || fstat(file->descriptor, &status) != 0)
        return errno;
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return read_stream(file, length);
    *length = (size_t)status.st_size;
    return map_file(file, *length, PROT_READ, MAP_PRIVATE, file->descriptor);
}

bool og_map_file(const char *path, og_bytes *contents, og_diags *diags, og_span span)
{
    mapping *file = OG_NEW(diags->arena, mapping);
    file->descriptor = -1;
    og_arena_defer(diags->arena, release, file);

    size_t length = 0;
    int error = load(file, path, &length);
    close_descriptor(file);
    if (error)
        return og_error(diags, span, "cannot read '%s': %s", path, strerror(error));
    *contents = (og_bytes){file->address, length};
    return true;
}
