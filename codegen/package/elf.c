/* Linking for Linux. */
#include "codegen/package/library.h"
#include "codegen/package/link.h"
#include "codegen/package/weights.h"
#include "codegen/tool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* GNU ld, called directly, needs a few milliseconds. Going through cc, or starting a linker that
 * loads LLVM, needs ten times that. */
static bool begin_link(const og_package *lib, og_tool *linker)
{
    og_architecture architecture = lib->options->target.architecture;
    bool cross = architecture != OG_HOST_ARCHITECTURE;
    const char *prefix =
        cross ? og_format(lib->arena, "%s-linux-gnu-", og_architecture_names[architecture].own)
              : "";
    const char *path = getenv("OPGRAPH_LD");
    const char *found = path && *path && !strchr(path, '/') ? og_find_tool(lib->arena, path) : NULL;
    path = found ? found : path;
    if (!path || !*path)
        path = og_find_tool(lib->arena, og_format(lib->arena, "%sld.bfd", prefix));
    if (!path)
        path = og_find_tool(lib->arena, og_format(lib->arena, "%sld", prefix));
    if (!path)
        return og_error(lib->diags, OG_NOWHERE, "cannot find the linker %sld; install binutils%s",
                        prefix,
                        cross ? og_format(lib->arena, "-%s-linux-gnu",
                                          og_architecture_names[architecture].debian)
                              : "");
    *linker = (og_tool){.diags = lib->diags};
    og_tool_argument(linker, path);
    return true;
}

static bool add_input(og_package *lib, og_tool *linker, og_output *file)
{
    if (file) {
        OG_PUSH(lib->arena, lib->inputs, file);
        og_tool_file(linker, file);
    }
    return file != NULL;
}

static bool add_objects(og_package *lib, og_tool *linker, const og_output *output)
{
    og_each (object, lib->objects)
        if (!add_input(lib, linker,
                       og_memory_file(object->bytes, (size_t)object->size, lib->diags)))
            return false;
    if (lib->weights.bytes == 0)
        return true;
    /* Where the output is on a disk, so is this: a file beside it that never gets a name. */
    og_output *file = output->folder && !output->direct
                          ? og_begin_output(output->path, 0600, lib->diags)
                          : og_memory_file(NULL, 0, lib->diags);
    return add_input(lib, linker, file) &&
           og_write_weight_object(file, lib->module, lib->options, &lib->weights, true);
}

static bool finish_link(og_package *lib, og_tool *linker, const og_output *output)
{
    og_tool_argument(linker, "-o");
    og_tool_file(linker, output);
    bool linked = og_run_tool(linker);
    og_each (input, lib->inputs)
        og_close_memory_file(*input);
    struct stat status;
    if (linked && !output->direct &&
        (fstat(output->descriptor, &status) != 0 || status.st_size == 0))
        return og_error(lib->diags, OG_NOWHERE, "%s wrote nothing", linker->arguments.items[0]);
    return linked;
}

static void add_mpi_libraries(const og_package *lib, og_tool *linker)
{
    for (const char *path = og_carried_file("mpi_libraries")->bytes; *path;) {
        int length = (int)strcspn(path, "\n");
        if (length)
            og_tool_argument(linker, og_format(lib->arena, "%.*s", length, path));
        path += length + 1;
    }
}

bool og_write_shared_object(og_package *lib, og_output *output)
{
    /* There is no soname, so that the bytes do not depend on the file's name. */
    static const char *const flags[] = {
        "-shared", "--no-undefined", "--eh-frame-hdr",   "--hash-style=gnu", "-znoexecstack",
        "-zrelro", "-znow",          "--discard-locals", "-znoseparate-code"};
    og_tool linker;
    if (!begin_link(lib, &linker))
        return false;
    for (int i = 0; i < OG_COUNT(flags); i++)
        og_tool_argument(&linker, flags[i]);
    /* With embedded weights, one would drop their slices and the other double the time. */
    if (!lib->weights.bytes || lib->weights.file[0]) {
        og_tool_argument(&linker, "--gc-sections");
        og_tool_argument(&linker, "--build-id");
    }
    const og_embedded_file *libc = og_runtime_file(lib, "libc.so.6");
    if (!add_objects(lib, &linker, output) ||
        !add_input(lib, &linker, og_memory_file(libc->bytes, libc->size, lib->diags)))
        return false;
    if (lib->uses_mpi)
        add_mpi_libraries(lib, &linker);
    return finish_link(lib, &linker, output);
}

bool og_join_with_weights(og_package *lib, og_output *output)
{
    og_tool linker;
    if (!begin_link(lib, &linker))
        return false;
    og_tool_argument(&linker, "-r");
    return add_objects(lib, &linker, output) && finish_link(lib, &linker, output);
}
