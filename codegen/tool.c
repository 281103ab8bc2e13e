#include "codegen/tool.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FIRST_FILE = 3, MOST_QUOTED_BYTES = 2000 };

void og_close_memory_file(og_output *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

static void close_with_arena(void *file)
{
    og_close_memory_file(file);
}

og_output *og_memory_file(const void *bytes, size_t size, og_diags *diags)
{
    og_output *file = OG_NEW(diags->arena, og_output);
    *file = (og_output){.path = "a temporary file in memory", .descriptor = -1, .diags = diags};
    og_arena_defer(diags->arena, close_with_arena, file);
    file->descriptor = memfd_create("opgraph", MFD_CLOEXEC);
    if (file->descriptor < 0) {
        og_error(diags, OG_NOWHERE, "cannot make %s: %s", file->path, strerror(errno));
        return NULL;
    }
    return og_write_output(file, bytes, size) ? file : NULL;
}

bool og_read_memory_file(const og_output *file, og_text *out)
{
    char chunk[16384];
    ssize_t length;
    for (off_t offset = 0; (length = pread(file->descriptor, chunk, sizeof chunk, offset)) > 0;
         offset += length)
        og_append_bytes(out, chunk, (size_t)length);
    return length == 0 ||
           og_error(file->diags, OG_NOWHERE, "cannot read %s: %s", file->path, strerror(errno));
}

const char *og_find_tool(og_arena *arena, const char *name)
{
    const char *folders = getenv("PATH");
    for (const char *folder = folders ? folders : "/usr/bin:/bin"; *folder;) {
        int length = (int)strcspn(folder, ":");
        const char *path = og_format(arena, "%.*s/%s", length, folder, name);
        struct stat status;
        if (length && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            access(path, X_OK) == 0)
            return path;
        folder += length + (folder[length] == ':');
    }
    return NULL;
}

void og_tool_argument(og_tool *tool, const char *argument)
{
    OG_PUSH(tool->diags->arena, tool->arguments, argument);
}

void og_tool_file(og_tool *tool, const og_output *file)
{
    og_arena *arena = tool->diags->arena;
    og_tool_argument(tool, og_format(arena, "/proc/self/fd/%d", FIRST_FILE + tool->files.count));
    OG_PUSH(arena, tool->files, file->descriptor);
}

/* Files go by way of numbers above all of theirs, so that placing one cannot close another. */
static int place_files(posix_spawn_file_actions_t *actions, const og_tool *tool, int log)
{
    int count = tool->files.count, above = log > FIRST_FILE + count ? log : FIRST_FILE + count;
    og_each (file, tool->files)
        above = *file > above ? *file : above;
    above++;

    int error = 0;
    for (int i = 0; i < count && !error; i++)
        error = posix_spawn_file_actions_adddup2(actions, tool->files.items[i], above + i);
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO && !error; stream++)
        error = posix_spawn_file_actions_adddup2(actions, log, stream);
    for (int i = 0; i < count && !error; i++)
        error = posix_spawn_file_actions_adddup2(actions, above + i, FIRST_FILE + i);
    return error;
}

/* The locale is dropped, since loading one takes a good part of a small link's time. */
static char **tool_environment(og_arena *arena)
{
    OG_LIST(char *) variables = {0};
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, "LC_", 3) != 0 && strncmp(*variable, "LANG", 4) != 0)
            OG_PUSH(arena, variables, *variable);
    OG_PUSH(arena, variables, NULL);
    return variables.items;
}

/* Returns 0 or an errno value. */
static int spawn(og_tool *tool, int log, pid_t *child)
{
    char **environment = tool_environment(tool->diags->arena);
    og_tool_argument(tool, NULL);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    /* Our signals may be blocked, but Ctrl-C is still to stop the tool. */
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int error = place_files(&actions, tool, log);
    if (!error)
        error = posix_spawn(child, tool->arguments.items[0], &actions, &attributes,
                            (char *const *)tool->arguments.items, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

bool og_run_tool(og_tool *tool)
{
    og_diags *diags = tool->diags;
    const char *program = tool->arguments.items[0];
    og_output *log = og_memory_file(NULL, 0, diags);
    if (!log)
        return false;
    pid_t child;
    int error = spawn(tool, log->descriptor, &child);
    if (error)
        return og_error(diags, OG_NOWHERE, "cannot run %s: %s", program, strerror(error));

    int status = 0;
    pid_t ended;
    do
        ended = waitpid(child, &status, 0);
    while (ended < 0 && errno == EINTR);
    og_text printed = {.arena = diags->arena};
    bool read = og_read_memory_file(log, &printed);
    og_close_memory_file(log);
    /* A program that ignores SIGCHLD is told no status. Our tools are silent when they succeed. */
    if (ended < 0 ? printed.length == 0 : WIFEXITED(status) && WEXITSTATUS(status) == 0)
        return read;

    while (printed.length && printed.chars[printed.length - 1] == '\n')
        printed.chars[--printed.length] = '\0';
    if (WIFSIGNALED(status))
        return og_error(diags, OG_NOWHERE, "%s was stopped: %s", program,
                        strsignal(WTERMSIG(status)));
    char *rest =
        og_format(diags->arena, "%.*s", MOST_QUOTED_BYTES, printed.length ? printed.chars : "");
    const char *first = strsep(&rest, "\n");
    og_error(diags, OG_NOWHERE, "%s failed%s%s", program, *first ? ": " : "", first);
    while (rest)
        og_note(diags, OG_NOWHERE, "%s", strsep(&rest, "\n"));
    return false;
}

static bool read_result(const char *path, og_text *contents, const og_tool *tool)
{
    og_diags *diags = tool->diags;
    og_output file = {.path = path, .descriptor = open(path, O_RDONLY | O_CLOEXEC), .diags = diags};
    if (file.descriptor < 0)
        return og_error(diags, OG_NOWHERE, "%s wrote nothing", tool->arguments.items[0]);
    *contents = (og_text){.arena = diags->arena};
    bool ok = og_read_memory_file(&file, contents);
    og_close_memory_file(&file);
    return ok;
}

static bool run_in_folder(og_tool *tool, const char *folder, og_tool_result *results, int count)
{
    og_arena *arena = tool->diags->arena;
    for (int i = 0; i < count; i++)
        og_tool_argument(tool,
                         og_format(arena, "%s%s/%s", results[i].flag, folder, results[i].name));
    bool ok = og_run_tool(tool);
    for (int i = 0; i < count; i++) {
        const char *path = og_format(arena, "%s/%s", folder, results[i].name);
        ok = ok && read_result(path, &results[i].contents, tool);
        unlink(path);
    }
    rmdir(folder);
    return ok;
}

bool og_run_tool_for(og_tool *tool, og_tool_result *results, int count)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *folder = og_format(tool->diags->arena, "%s/opgraph-XXXXXX", parent);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool ok = mkdtemp(folder) ? run_in_folder(tool, folder, results, count)
                              : og_error(tool->diags, OG_NOWHERE, "cannot make a folder in %s: %s",
                                         parent, strerror(errno));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ok;
}
