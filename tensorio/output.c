/* An output is written as a file without a name, which the kernel drops however the process ends.
 * It has a temporary name only between a link and a rename, and signals wait meanwhile. */
#include "tensorio/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_ATTEMPTS = 100, MOST_BYTES_AT_ONCE = 1 << 30 };

static bool fail(const og_output *output, int error)
{
    return og_error(output->diags, OG_NOWHERE, "cannot write '%s': %s", output->path,
                    strerror(error));
}

static void drop(void *resource)
{
    og_output *output = resource;
    if (output->descriptor >= 0)
        close(output->descriptor);
    output->descriptor = -1;
}

static sigset_t hold_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

/* Gives the output's folder a new entry, and puts its path in `name`: a link to the output, or
 * else an empty file, whose descriptor is returned. Negative, with errno set, on failure. */
static int make_entry(const og_output *output, bool link, int mode, char name[PATH_MAX])
{
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(name, PATH_MAX, "%s.opgraph-%d-%d", output->folder, (int)gettid(), attempt);
        int result = link ? linkat(AT_FDCWD, output->open_path, AT_FDCWD, name, AT_SYMLINK_FOLLOW)
                          : open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (result >= 0 || errno != EEXIST)
            return result;
    }
    return -1;
}

static int open_nameless(og_output *output, int mode)
{
    int descriptor = open(output->folder, O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    output->linkable = descriptor >= 0;
    if (output->linkable)
        return descriptor;

    char name[PATH_MAX];
    sigset_t before = hold_signals();
    descriptor = make_entry(output, false, mode, name);
    if (descriptor >= 0)
        unlink(name);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return descriptor;
}

og_output *og_begin_output(const char *path, int mode, og_diags *diags)
{
    og_arena *arena = diags->arena;
    og_output *output = OG_NEW(arena, og_output);
    *output = (og_output){.path = path, .descriptor = -1, .diags = diags};
    og_arena_defer(arena, drop, output);

    char resolved[PATH_MAX];
    output->resolved = realpath(path, resolved) ? og_format(arena, "%s", resolved) : path;
    const char *slash = strrchr(output->resolved, '/');
    output->folder =
        slash ? og_format(arena, "%.*s", (int)(slash + 1 - output->resolved), output->resolved)
              : "./";

    struct stat status;
    output->direct = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    output->descriptor =
        output->direct ? open(path, O_WRONLY | O_CLOEXEC) : open_nameless(output, mode);
    if (output->descriptor < 0) {
        fail(output, errno);
        return NULL;
    }
    output->open_path = og_format(arena, "/proc/%d/fd/%d", (int)getpid(), output->descriptor);
    return output;
}

bool og_write_output(og_output *output, const void *bytes, size_t size)
{
    for (const char *next = bytes; size > 0;) {
        ssize_t written = write(output->descriptor, next, size);
        if (written < 0 && errno != EINTR)
            return fail(output, errno);
        if (written > 0) {
            next += written;
            size -= (size_t)written;
        }
    }
    return true;
}

/* For file systems that cannot name an open file. Returns 0 or an errno value. */
static int copy_to_entry(const og_output *output, char name[PATH_MAX])
{
    struct stat status;
    if (fstat(output->descriptor, &status) != 0)
        return errno;
    int copy = make_entry(output, false, (int)(status.st_mode & 0777), name);
    if (copy < 0)
        return errno;

    off_t offset = 0;
    ssize_t sent;
    do
        sent = sendfile(copy, output->descriptor, &offset, MOST_BYTES_AT_ONCE);
    while (sent > 0);
    int error = sent < 0 ? errno : 0;
    if (close(copy) != 0 && !error)
        error = errno;
    if (error)
        unlink(name);
    return error;
}

bool og_publish_output(og_output *output)
{
    int error = 0;
    if (!output->direct) {
        char name[PATH_MAX];
        sigset_t before = hold_signals();
        if (!output->linkable || make_entry(output, true, 0, name) != 0)
            error = copy_to_entry(output, name);
        if (!error && rename(name, output->resolved) != 0) {
            error = errno;
            unlink(name);
        }
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    drop(output);
    return !error || fail(output, error);
}

bool og_write_file(const char *path, const void *bytes, size_t size, og_diags *diags)
{
    og_output *output = og_begin_output(path, 0666, diags);
    return output && og_write_output(output, bytes, size) && og_publish_output(output);
}
