/* Puts the graphs' code, their weights and the runtime together as a library. */
#include "codegen/package/link.h"

#include "codegen/names.h"
#include "codegen/package/code.h"
#include "codegen/package/header.h"
#include "codegen/package/library.h"
#include "codegen/package/weights.h"
#include "codegen/tool.h"
#include "ir/graph/placements.h"
#include "ir/sharding/exchange.h"

#include <string.h>
#include <strings.h>

#define MOST_EMBEDDED_BYTES ((int64_t)1 << 30)

static bool add_part(og_package *lib, const char *name)
{
    const og_embedded_file *file = og_runtime_file(lib, name);
    if (file)
        OG_PUSH(lib->arena, lib->objects,
                (og_member){name, (int64_t)file->size, file->bytes, NULL});
    return file != NULL;
}

static bool add_runtime(og_package *lib)
{
    og_architecture architecture = lib->options->target.architecture;
    og_system system = lib->options->target.system;
    if (system != OG_LINUX)
        return add_part(lib, "core.o") ||
               og_error(lib->diags, OG_NOWHERE,
                        "this opgraph has no runtime for %s; install clang-19%s and rebuild it",
                        system == OG_WINDOWS ? "Windows" : "wasm32",
                        system == OG_WINDOWS ? " and mingw-w64-common" : "");
    if (!add_part(lib, "core.o") || (lib->options->target.cuda && !add_part(lib, "cuda.o")))
        return og_error(lib->diags, OG_NOWHERE,
                        "this opgraph has no runtime for %s; install gcc-%s-linux-gnu and rebuild "
                        "it, or write a .o and compile the runtime's source with your program",
                        og_architecture_names[architecture].own,
                        og_architecture_names[architecture].debian);
    if (lib->uses_mpi &&
        (!add_part(lib, "mpi.o") || (lib->options->target.cuda && !add_part(lib, "nccl.o"))))
        return og_error(lib->diags, OG_NOWHERE,
                        "a graph with a placement needs MPI, and this opgraph was built without it "
                        "for %s; %swrite a .o and compile the runtime's source with your program",
                        og_architecture_names[architecture].own,
                        architecture == OG_HOST_ARCHITECTURE
                            ? "install libopenmpi-dev and rebuild it, or "
                            : "");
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

static bool check_placements(const og_package *lib)
{
    if (lib->options->target.system != OG_LINUX && lib->uses_mpi)
        return og_error(lib->diags, OG_NOWHERE, "a graph with a placement runs only on Linux");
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

static bool begin_library(og_package *lib, og_module *module, const og_codegen_options *options,
                          bool with_runtime)
{
    *lib = (og_package){module, options, module->arena, module->diags, .uses_mpi = false};
    og_each (graph, module->graphs)
        lib->uses_mpi |= (*graph)->rank != NULL;
    OG_PUSH(lib->arena, lib->objects, (og_member){0});
    return og_check_names(module, options) && check_placements(lib) &&
           (!with_runtime || add_runtime(lib));
}

/* Elsewhere than on Linux they are in the graphs' object. */
static bool has_weight_object(const og_package *lib)
{
    return lib->weights.bytes && lib->options->target.system == OG_LINUX;
}

static bool add_code(og_package *lib, bool is_linked)
{
    og_object_list code = {0};
    bool holds_weights = lib->weights.bytes && !has_weight_object(lib);
    if (!og_emit_objects(lib->module, lib->options, is_linked, holds_weights ? &lib->weights : NULL,
                         &code))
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

static bool write_static(og_package *lib, og_output *output)
{
    if (has_weight_object(lib))
        OG_PUSH(lib->arena, lib->objects,
                (og_member){"weights.o",
                            og_weight_object_bytes(lib->module, lib->options, &lib->weights), NULL,
                            og_weights_symbol(lib->module, lib->options)});
    return og_write_archive(output, lib->objects.items, lib->objects.count) &&
           (!has_weight_object(lib) ||
            og_write_weight_object(output, lib->module, lib->options, &lib->weights, false));
}

static bool write_object(og_package *lib, og_output *output)
{
    const og_member *code = lib->objects.items;
    return has_weight_object(lib) ? og_join_with_weights(lib, output)
                                  : og_write_output(output, code->bytes, (size_t)code->size);
}

static const struct format {
    const char *extension;
    og_system system;
    bool has_runtime, is_linked;
    bool (*write)(og_package *lib, og_output *output);
} formats[] = {
    {".so", OG_LINUX, true, true, og_write_shared_object},
    {".a", OG_LINUX, true, false, write_static},
    {".o", OG_LINUX, false, false, write_object},
    {".dll", OG_WINDOWS, true, true, og_write_dll},
    {".a", OG_WINDOWS, true, false, write_static},
    {".o", OG_WINDOWS, false, false, write_object},
    {".wasm", OG_NO_SYSTEM, true, true, og_write_wasm_module},
};

static const struct format *find_format(const char *path, og_system system)
{
    const char *extension = strrchr(path, '.');
    for (int i = 0; extension && i < OG_COUNT(formats); i++)
        if (formats[i].system == system && strcmp(extension, formats[i].extension) == 0)
            return &formats[i];
    return NULL;
}

bool og_is_library_name(const char *path)
{
    return find_format(path, OG_LINUX) || find_format(path, OG_WINDOWS) ||
           find_format(path, OG_NO_SYSTEM);
}

/* "out/libk.so" gives "out/k.h". Windows has no such prefix. */
static const char *header_path(og_arena *arena, const char *path)
{
    const char *name = og_file_name(path), *extension = strrchr(name, '.');
    bool has_prefix = strncmp(name, "lib", 3) == 0 && strcasecmp(extension, ".dll") != 0;
    const char *stem = has_prefix && name + 3 < extension ? name + 3 : name;
    return og_format(arena, "%.*s%.*s.h", (int)(name - path), path, (int)(extension - stem), stem);
}

static bool place_weights(og_package *lib, const char *path)
{
    int64_t bytes = og_module_weight_bytes(lib->module);
    if (bytes == 0 || (bytes <= MOST_EMBEDDED_BYTES && !lib->options->separate_weights)) {
        lib->weights = og_describe_weights(lib->module, NULL);
        return true;
    }
    path = og_with_extension(lib->arena, path, ".weights");
    lib->weights = og_describe_weights(lib->module, og_file_name(path));
    og_output *file = og_begin_output(path, 0666, lib->diags);
    OG_PUSH(lib->arena, lib->files, file);
    return file && og_write_weight_file(file, lib->module, &lib->weights);
}

static bool add_header(og_package *lib, const char *path)
{
    if (lib->options->anonymous)
        return true;
    og_text text = {.arena = lib->arena};
    og_print_header(&text, lib->module, lib->options);
    return og_add_file(lib, header_path(lib->arena, path), &text);
}

bool og_link_to_file(og_module *module, const og_codegen_options *options, const char *path,
                     og_output *companion)
{
    static const char *const choices[] = {
        [OG_LINUX] = ".so, .a or .o", [OG_WINDOWS] = ".dll, .a or .o", [OG_NO_SYSTEM] = ".wasm"};
    const struct format *format = find_format(path, options->target.system);
    if (!format)
        return og_error(module->diags, OG_NOWHERE,
                        "cannot tell what '%s' should be: its name must end in %s for this target",
                        path, choices[options->target.system]);
    og_package lib;
    bool is_executable = format->is_linked && format->system != OG_NO_SYSTEM;
    og_output *output = og_begin_output(path, is_executable ? 0777 : 0666, module->diags);
    if (!output || !begin_library(&lib, module, options, format->has_runtime) ||
        !place_weights(&lib, path) || !add_code(&lib, format->is_linked) ||
        !format->write(&lib, output) || !add_header(&lib, path))
        return false;
    OG_PUSH(lib.arena, lib.files, companion);
    OG_PUSH(lib.arena, lib.files, output);
    return og_publish_outputs(lib.files.items, lib.files.count);
}

int og_link_in_memory(og_module *module, const og_codegen_options *options)
{
    og_package lib;
    if (!begin_library(&lib, module, options, true))
        return -1;
    lib.weights = og_describe_weights(module, NULL);
    og_output *output = og_memory_file(NULL, 0, module->diags);
    if (!output || !add_code(&lib, true) || !og_write_shared_object(&lib, output))
        return -1;
    int descriptor = output->descriptor;
    output->descriptor = -1;
    return descriptor;
}
