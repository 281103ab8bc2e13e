/* Finds NVIDIA's libraries. They are never unloaded: contexts may still hold their handles. */
#include "runtime/cuda/cuda.h"

#include <dlfcn.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

const char *og_find_functions(void *library, const char *functions, void *table)
{
    const char *missing = NULL, *name = functions;
    for (char *place = table; *name; name += strlen(name) + 1, place += sizeof(void *)) {
        void *function = dlsym(library, name);
        memcpy(place, &function, sizeof function);
        if (!function && !missing)
            missing = name;
    }
    return missing;
}

/* pip puts them where the loader does not look. `prefix` may be NULL. */
static void *open_in_packages(const char *prefix, const char *below, const char *name)
{
    char pattern[PATH_MAX];
    size_t length = 0;
    for (; prefix && *prefix && length < sizeof pattern / 2; prefix++) {
        pattern[length] = '\\';
        length += strchr("*?[\\", *prefix) != NULL;
        pattern[length++] = *prefix;
    }
    if (length == 0 || *prefix)
        return NULL;
    snprintf(pattern + length, sizeof pattern - length,
             "%s/lib/python3*/*-packages/nvidia/*/lib/%s", below, name);
    glob_t found;
    void *library =
        glob(pattern, 0, NULL, &found) == 0 ? dlopen(found.gl_pathv[0], RTLD_NOW) : NULL;
    globfree(&found);
    return library;
}

/* A virtual environment's Python is a link, so its folder shows only in how it was started. */
static void *open_from_pip(const char *name)
{
    char folder[PATH_MAX] = "";
    const char *program = getauxval(AT_SECURE) ? NULL : (const char *)getauxval(AT_EXECFN);
    const char *slash = program ? strrchr(program, '/') : NULL;
    if (slash)
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - program), program);
    const char *places[][2] = {{folder, "/.."},
                               {secure_getenv("VIRTUAL_ENV"), ""},
                               {secure_getenv("CONDA_PREFIX"), ""},
                               {secure_getenv("HOME"), "/.local"},
                               {"/usr/local", ""}};
    void *library = NULL;
    for (size_t i = 0; i < sizeof places / sizeof *places && !library; i++)
        library = open_in_packages(places[i][0], places[i][1], name);
    return library;
}

/* A copy that the program has loaded already, as PyTorch does, is the first choice. */
bool og_load_nvidia_library(const char *const *names, int count, const char *functions, void *table)
{
    void *library = NULL;
    for (int i = 0; i < count && !library; i++)
        library = dlopen(names[i], RTLD_NOW | RTLD_NOLOAD);
    for (int i = 0; i < count && !library; i++)
        library = dlopen(names[i], RTLD_NOW);
    for (int i = 0; i < count && !library; i++)
        library = open_from_pip(names[i]);
    return library && !og_find_functions(library, functions, table);
}
