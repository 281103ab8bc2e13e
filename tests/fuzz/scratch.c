/* A folder of this process's own. The linker sends the compiler's calls of open and realpath here
 * (see cmake/Fuzz.cmake), so that an input's `import`, `load` or external data can reach no other.
 */
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int real_open(const char *path, int flags, ...) __asm__("__real_open");
char *real_realpath(const char *path, char *resolved) __asm__("__real_realpath");
int confined_open(const char *path, int flags, ...) __asm__("__wrap_open");
char *confined_realpath(const char *path, char *resolved) __asm__("__wrap_realpath");

static char folder[PATH_MAX];
static bool is_confined;

/* The folder holds no links, so the spelling of a path decides. */
static bool is_hidden(const char *path)
{
    size_t length = strlen(folder);
    bool inside = strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/') &&
                  !strstr(path + length, "..");
    if (!is_confined || inside)
        return false;
    errno = ENOENT;
    return true;
}

int confined_open(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    int mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, int) : 0;
    va_end(arguments);
    return is_hidden(path) ? -1 : real_open(path, flags, mode);
}

char *confined_realpath(const char *path, char *resolved)
{
    return is_hidden(path) ? NULL : real_realpath(path, resolved);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

/* What inputs may refer to: lib.og, and w.npy, which also serves as external data. */
static void add_companions(og_arena *arena)
{
    og_text library = {.arena = arena};
    og_append(&library, "fn twice(x) { return x + x }\n");
    fuzz_save(arena, "lib.og", fuzz_bytes_of(library));

    static const float elements[] = {1, -2, 3, 0.5F, 0, 6};
    og_text weight =
        og_npy_header(arena, &(og_tensor){.dtype = OG_F32, .rank = 2, .shape = {2, 3}});
    og_append_bytes(&weight, elements, sizeof elements);
    fuzz_save(arena, "w.npy", fuzz_bytes_of(weight));
}

static void make_folder(void)
{
    og_arena arena = {0};
    const char *parent = getenv("TMPDIR");
    char *made = mkdtemp(og_format(&arena, "%s/opgraph-fuzz-XXXXXX", parent ? parent : "/tmp"));
    if (!made || !real_realpath(made, folder))
        fuzz_finding("cannot make a scratch folder", strerror(errno));
    atexit(remove_folder);
    add_companions(&arena);
    og_arena_release(&arena);
}

void fuzz_confine(bool confined)
{
    if (!*folder)
        make_folder();
    is_confined = confined;
}

const char *fuzz_path(og_arena *arena, const char *name)
{
    return og_format(arena, "%s/%s", folder, name);
}

const char *fuzz_save(og_arena *arena, const char *name, og_bytes contents)
{
    const char *path = fuzz_path(arena, name);
    og_diags diags = {.arena = arena};
    if (!og_write_file(path, contents.data, contents.size, &diags))
        fuzz_finding("cannot write to the scratch folder", diags.list.items->message);
    return path;
}
