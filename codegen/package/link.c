/* Puts the graphs' code, their weights and the runtime together as a library. */
#include "codegen/package/link.h"

#include "codegen/names.h"
#include "codegen/package/archive.h"
#include "codegen/package/carried.h"
#include "codegen/package/code.h"
#include "codegen/package/header.h"
#include "codegen/package/weights.h"
#include "codegen/tool.h"
#include "ir/graph/placements.h"
#include "ir/sharding/exchange.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define MOST_EMBEDDED_BYTES ((int64_t)1 << 30)

static const struct {
    const char *name, *debian_name;
} architectures[] = {[OG_X86_64] = {"x86_64", "x86-64"}, [OG_AARCH64] = {"aarch64", "aarch64"}};

typedef struct library {
    og_module *module;
    const og_codegen_options *options;
    og_arena *arena;
    og_diags *diags;
    bool uses_mpi;
    og_weights_header weights;   /* `bytes` is 0 if there are none */
    OG_LIST(og_member) objects;  /* the graphs' code first */
    OG_LIST(og_output *) inputs; /* files made for the linker */
} library;

static const og_embedded_file *runtime_file(const library *lib, const char *name)
{
    const char *architecture = architectures[lib->options->target.architecture].name;
    return og_carried_file(og_format(lib->arena, "%s/%s", architecture, name));
}

static bool add_part(library *lib, const char *name)
{
    const og_embedded_file *file = runtime_file(lib, name);
    if (file)
        OG_PUSH(lib->arena, lib->objects,
                (og_member){name, (int64_t)file->size, file->bytes, NULL});
    return file != NULL;
}

static bool add_runtime(library *lib)
{
    og_architecture architecture = lib->options->target.architecture;
    if (!add_part(lib, "core.o") || (lib->options->target.cuda && !add_part(lib, "cuda.o")))
        return og_error(lib->diags, OG_NOWHERE,
                        "this opgraph has no runtime for %s; install gcc-%s-linux-gnu and rebuild "
                        "it, or write a .o and compile the runtime's source with your program",
                        architectures[architecture].name, architectures[architecture].debian_name);
    if (lib->uses_mpi &&
        (!add_part(lib, "mpi.o") || (lib->options->target.cuda && !add_part(lib, "nccl.o"))))
        return og_error(lib->diags, OG_NOWHERE,
                        "a graph with a placement needs MPI, and this opgraph was built without it "
                        "for %s; install libopenmpi-dev and rebuild it, or write a .o and compile "
                        "the runtime's source with your program",
                        architectures[architecture].name);
    return true;
}

static bool is_on(const og_layout *layout, const og_placement *placement)
{
    return layout && layout->placement == placement;
}

static bool uses_placement(const og_module *module, const og_placement *placement)
{
    bool used = false;
    og_each (graph, module->graphs) {
        if (!(*graph)->rank)
            continue;
        og_each (input, (*graph)->inputs)
            used |= is_on(input->layout, placement);
        og_each (output, (*graph)->outputs)
            used |= is_on(output->layout, placement);
        og_each (step, (*graph)->program->steps)
            if (step->kind == OG_STEP_CALL && step->node->op == OG_COLLECTIVE)
                used |= is_on(step->node->attributes.exchange->from, placement);
    }
    return used;
}

static bool check_placements(const library *lib)
{
    int count;
    const og_placement *const *placements = og_module_placements(lib->module, &count);
    for (int i = 0; i < count; i++)
        if (placements[i]->is_cuda && !lib->options->target.cuda &&
            uses_placement(lib->module, placements[i]))
            return og_error(
                lib->diags, placements[i]->span,
                "'%s' is a placement on GPUs, but the target is a CPU; add --target cuda",
                placements[i]->name);
    return true;
}

static bool begin_library(library *lib, og_module *module, const og_codegen_options *options,
                          bool with_runtime, bool is_shared)
{
    *lib = (library){module, options, module->arena, module->diags, .uses_mpi = false};
    og_each (graph, module->graphs)
        lib->uses_mpi |= (*graph)->rank != NULL;
    og_object_list code = {0};
    OG_PUSH(lib->arena, lib->objects, (og_member){0});
    if (!og_check_names(module, options) || !check_placements(lib) ||
        (with_runtime && !add_runtime(lib)) || !og_emit_objects(module, options, is_shared, &code))
        return false;
    og_each (object, code) {
        og_member member = {"graphs.o", (int64_t)object->length, object->chars, NULL};
        if (object == code.items)
            lib->objects.items[0] = member;
        else
            OG_PUSH(lib->arena, lib->objects, member);
    }
    return true;
}

/* GNU ld, called directly, needs a few milliseconds. Going through cc, or starting a linker that
 * loads LLVM, needs ten times that. */
static bool begin_link(const library *lib, og_tool *linker)
{
    og_architecture architecture = lib->options->target.architecture;
    bool cross = architecture != OG_HOST_ARCHITECTURE;
    const char *prefix =
        cross ? og_format(lib->arena, "%s-linux-gnu-", architectures[architecture].name) : "";
    const char *path = getenv("OPGRAPH_LD");
    const char *found = path && *path && !strchr(path, '/') ? og_find_tool(lib->arena, path) : NULL;
    path = found ? found : path;
    if (!path || !*path)
        path = og_find_tool(lib->arena, og_format(lib->arena, "%sld.bfd", prefix));
    if (!path)
        path = og_find_tool(lib->arena, og_format(lib->arena, "%sld", prefix));
    if (!path)
        return og_error(
            lib->diags, OG_NOWHERE, "cannot find the linker %sld; install binutils%s", prefix,
            cross ? og_format(lib->arena, "-%s-linux-gnu", architectures[architecture].debian_name)
                  : "");
    *linker = (og_tool){.diags = lib->diags};
    og_tool_argument(linker, path);
    return true;
}

static bool add_input(library *lib, og_tool *linker, og_output *file)
{
    if (file) {
        OG_PUSH(lib->arena, lib->inputs, file);
        og_tool_file(linker, file);
    }
    return file != NULL;
}

static bool add_objects(library *lib, og_tool *linker, const og_output *output)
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

static bool finish_link(library *lib, og_tool *linker, const og_output *output)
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

static void add_mpi_libraries(const library *lib, og_tool *linker)
{
    for (const char *path = og_carried_file("mpi_libraries")->bytes; *path;) {
        int length = (int)strcspn(path, "\n");
        if (length)
            og_tool_argument(linker, og_format(lib->arena, "%.*s", length, path));
        path += length + 1;
    }
}

static bool write_shared(library *lib, og_output *output)
{
    /* There is no soname, so that the bytes do not depend on the file's name. */
    static const char *const flags[] = {
        "-shared",       "--no-undefined", "--eh-frame-hdr", "--hash-style=gnu",
        "-znoexecstack", "-zrelro",        "-znow",          "--discard-locals"};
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
    const og_embedded_file *libc = runtime_file(lib, "libc.so.6");
    if (!add_objects(lib, &linker, output) ||
        !add_input(lib, &linker, og_memory_file(libc->bytes, libc->size, lib->diags)))
        return false;
    if (lib->uses_mpi)
        add_mpi_libraries(lib, &linker);
    return finish_link(lib, &linker, output);
}

static bool write_static(library *lib, og_output *output)
{
    if (lib->weights.bytes)
        OG_PUSH(lib->arena, lib->objects,
                (og_member){"weights.o",
                            og_weight_object_bytes(lib->module, lib->options, &lib->weights), NULL,
                            og_weights_symbol(lib->module, lib->options)});
    return og_write_archive(output, lib->objects.items, lib->objects.count) &&
           (!lib->weights.bytes ||
            og_write_weight_object(output, lib->module, lib->options, &lib->weights, false));
}

static bool write_object(library *lib, og_output *output)
{
    const og_member *code = lib->objects.items;
    if (lib->weights.bytes == 0)
        return og_write_output(output, code->bytes, (size_t)code->size);
    og_tool linker;
    if (!begin_link(lib, &linker))
        return false;
    og_tool_argument(&linker, "-r");
    return add_objects(lib, &linker, output) && finish_link(lib, &linker, output);
}

static const struct format {
    const char *extension;
    int mode;
    bool has_runtime;
    bool (*write)(library *lib, og_output *output);
} formats[] = {
    {".so", 0777, true, write_shared},
    {".a", 0666, true, write_static},
    {".o", 0666, false, write_object},
};

static const struct format *find_format(const char *path)
{
    const char *extension = strrchr(path, '.');
    for (int i = 0; extension && i < OG_COUNT(formats); i++)
        if (strcmp(extension, formats[i].extension) == 0)
            return &formats[i];
    return NULL;
}

bool og_is_library_name(const char *path)
{
    return find_format(path) != NULL;
}

static const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* "out/libk.so" gives "out/k.h". */
static const char *header_path(og_arena *arena, const char *path)
{
    const char *name = file_name(path), *extension = strrchr(name, '.');
    const char *stem = strncmp(name, "lib", 3) == 0 && name + 3 < extension ? name + 3 : name;
    return og_format(arena, "%.*s%.*s.h", (int)(name - path), path, (int)(extension - stem), stem);
}

/* Sets `file` to the weight file, written but not published, if there is to be one. */
static bool place_weights(library *lib, const char *path, og_output **file)
{
    int64_t bytes = og_module_weight_bytes(lib->module);
    if (bytes == 0 || (bytes <= MOST_EMBEDDED_BYTES && !lib->options->separate_weights)) {
        lib->weights = og_describe_weights(lib->module, NULL);
        return true;
    }
    path = og_format(lib->arena, "%.*s.weights", (int)(strrchr(path, '.') - path), path);
    lib->weights = og_describe_weights(lib->module, file_name(path));
    *file = og_begin_output(path, 0666, lib->diags);
    return *file && og_write_weight_file(*file, lib->module, &lib->weights);
}

static og_output *write_header(const library *lib, const char *path)
{
    og_text text = {.arena = lib->arena};
    og_print_header(&text, lib->module, lib->options);
    og_output *file = og_begin_output(header_path(lib->arena, path), 0666, lib->diags);
    return file && og_write_output(file, text.chars, text.length) ? file : NULL;
}

bool og_link_to_file(og_module *module, const og_codegen_options *options, const char *path,
                     og_output *companion)
{
    const struct format *format = find_format(path);
    if (!format)
        return og_error(module->diags, OG_NOWHERE,
                        "cannot tell what '%s' should be: its name must end in .so, .a or .o",
                        path);
    library lib;
    og_output *output = og_begin_output(path, format->mode, module->diags);
    og_output *weights = NULL, *header = NULL;
    if (!output ||
        !begin_library(&lib, module, options, format->has_runtime, format->write == write_shared) ||
        !place_weights(&lib, path, &weights) || !format->write(&lib, output) ||
        (!options->anonymous && !(header = write_header(&lib, path))))
        return false;
    og_output *files[] = {weights, header, companion, output};
    return og_publish_outputs(files, OG_COUNT(files));
}

int og_link_in_memory(og_module *module, const og_codegen_options *options)
{
    library lib;
    if (!begin_library(&lib, module, options, true, true))
        return -1;
    lib.weights = og_describe_weights(module, NULL);
    og_output *output = og_memory_file(NULL, 0, module->diags);
    if (!output || !write_shared(&lib, output))
        return -1;
    int descriptor = output->descriptor;
    output->descriptor = -1;
    return descriptor;
}
