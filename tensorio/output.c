/* An output is written as a file without a name, which the kernel drops however the process ends.
 * Publishing gives each of a set a draft name, and only then renames them. */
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

enum { NAME_ATTEMPTS = 100, DRAFT_NAME_BYTES = 64, MOST_BYTES_AT_ONCE = 1 << 30 };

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

/* Nothing may be allocated until they are let go, since running out of arena does not return. */
static sigset_t hold_signals(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

/* Makes the draft a link to the output, or else an empty file, whose descriptor is returned.
 * Negative, with errno set, on failure. */
static int make_draft(og_output *output, bool link, int mode)
{
    char open_path[DRAFT_NAME_BYTES];
    snprintf(open_path, sizeof open_path, "/proc/self/fd/%d", output->descriptor);
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        snprintf(output->draft, strlen(output->folder) + DRAFT_NAME_BYTES, "%s.opgraph-%d-%d-%d",
                 output->folder, (int)gettid(), output->descriptor, attempt);
        int result = link ? linkat(AT_FDCWD, open_path, AT_FDCWD, output->draft, AT_SYMLINK_FOLLOW)
                          : open(output->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (result >= 0)
            return result;
        if (errno != EEXIST)
            break;
    }
    output->draft[0] = '\0';
    return -1;
}

static void remove_draft(og_output *output)
{
    if (output->draft[0])
        unlink(output->draft);
    output->draft[0] = '\0';
}

static int open_nameless(og_output *output, int mode)
{
    int descriptor =
        open(output->folder[0] ? output->folder : ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    output->linkable = descriptor >= 0;
    if (output->linkable)
        return descriptor;

    sigset_t before = hold_signals();
    descriptor = make_draft(output, false, mode);
    remove_draft(output);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return descriptor;
}

/* As /dev/stdout is. Replacing such a file would cut it off from whoever has it open. */
static bool is_open_stream(const struct stat *file)
{
    struct stat stream;
    for (int descriptor = STDOUT_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fstat(descriptor, &stream) == 0 && stream.st_dev == file->st_dev &&
            stream.st_ino == file->st_ino)
            return true;
    return file->st_nlink == 0;
}

/* Turns "a/b/c" and "a/b/c/" into "a/b/". */
static void cut_last_name(char *path)
{
    size_t length = strlen(path);
    for (length -= length > 0; length > 0 && path[length - 1] != '/';)
        length--;
    path[length] = '\0';
}

static og_output *begin(const char *path, int mode, bool makes_folders, og_diags *diags)
{
    og_arena *arena = diags->arena;
    og_output *output = OG_NEW(arena, og_output);
    *output = (og_output){.path = path, .descriptor = -1, .diags = diags};
    og_arena_defer(arena, drop, output);

    char resolved[PATH_MAX];
    output->target = og_format(arena, "%s", realpath(path, resolved) ? resolved : path);
    char *folder = og_format(arena, "%s", output->target);
    do
        cut_last_name(folder);
    while (makes_folders && folder[0] && access(folder, F_OK) != 0);
    output->folder = folder;
    output->draft = og_alloc(arena, strlen(folder) + DRAFT_NAME_BYTES, 1);

    struct stat status;
    output->replaces = stat(path, &status) == 0;
    output->direct = output->replaces && (!S_ISREG(status.st_mode) || is_open_stream(&status));
    if (output->replaces) /* a private file stays private */
        mode &= (int)(status.st_mode | S_IRWXU);
    if (output->direct)
        output->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    else if (output->replaces || errno == ENOENT)
        output->descriptor = open_nameless(output, mode);
    if (output->descriptor >= 0)
        return output;
    fail(output, errno);
    return NULL;
}

og_output *og_begin_output(const char *path, int mode, og_diags *diags)
{
    return begin(path, mode, false, diags);
}

og_output *og_begin_output_and_folders(const char *path, int mode, og_diags *diags)
{
    return begin(path, mode, true, diags);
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

/* The steps of publishing, which return 0 or an errno value. */

/* For file systems that cannot name an open file. */
static int copy_to_draft(og_output *output)
{
    struct stat status;
    if (fstat(output->descriptor, &status) != 0)
        return errno;
    int copy = make_draft(output, false, (int)(status.st_mode & 0777));
    if (copy < 0)
        return errno;

    off_t offset = 0;
    ssize_t sent;
    do
        sent = sendfile(copy, output->descriptor, &offset, MOST_BYTES_AT_ONCE);
    while (sent > 0);
    int error = sent < 0 ? errno : 0;
    return close(copy) != 0 && !error ? errno : error;
}

static int name_draft(og_output *output)
{
    return output->linkable && make_draft(output, true, 0) == 0 ? 0 : copy_to_draft(output);
}

static int make_folders(og_output *output)
{
    int error = 0;
    for (char *slash = output->target + strlen(output->folder);
         !error && (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        error = mkdir(output->target, 0777) == 0 || errno == EEXIST ? 0 : errno;
    }
    return error;
}

static int rename_draft(og_output *output)
{
    if (rename(output->draft, output->target) != 0)
        return errno;
    output->draft[0] = '\0';
    return 0;
}

static int add_if_new(og_output *output)
{
    return output->replaces ? 0 : rename_draft(output);
}

static int replace_if_old(og_output *output)
{
    return output->replaces ? rename_draft(output) : 0;
}

/* Each step is taken for every output in turn. All but the last may need room, and can be undone.
 */
static int (*const steps[])(og_output *output) = {name_draft, make_folders, add_if_new,
                                                  replace_if_old};

static void undo(og_output *output, bool all_were_drafted)
{
    if (all_were_drafted && !output->draft[0] && !output->replaces)
        unlink(output->target);
    remove_draft(output);
    /* A folder that several share goes with the last of them. */
    for (cut_last_name(output->target); strlen(output->target) > strlen(output->folder);
         cut_last_name(output->target))
        rmdir(output->target);
}

static bool needs_name(const og_output *output)
{
    return output && !output->direct;
}

bool og_publish_outputs(og_output *const *outputs, int count)
{
    const og_output *failed = NULL;
    int error = 0, step = 0;
    sigset_t before = hold_signals();
    for (; step < OG_COUNT(steps) && !failed; step++)
        for (int i = 0; i < count && !failed; i++)
            if (needs_name(outputs[i]) && (error = steps[step](outputs[i])))
                failed = outputs[i];
    for (int i = 0; i < count; i++) {
        if (failed && needs_name(outputs[i]))
            undo(outputs[i], step > 1);
        if (outputs[i])
            drop(outputs[i]);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !failed || fail(failed, error);
}

bool og_write_file(const char *path, const void *bytes, size_t size, og_diags *diags)
{
    og_output *output = og_begin_output(path, 0666, diags);
    return output && og_write_output(output, bytes, size) && og_publish_outputs(&output, 1);
}
