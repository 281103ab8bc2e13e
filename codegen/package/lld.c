/* Linking for Windows and for WebAssembly. */
#include "codegen/package/javascript.h"
#include "codegen/package/library.h"
#include "codegen/package/signature.h"
#include "codegen/package/wasm.h"
#include "codegen/tool.h"

static bool find_linker(const og_package *lib, const char *name, og_tool *linker)
{
    static const char *const releases[] = {"-22", "-21", "-20", "-19", ""};
    *linker = (og_tool){.diags = lib->diags};
    for (int i = 0; i < OG_COUNT(releases); i++) {
        const char *path =
            og_find_tool(lib->arena, og_format(lib->arena, "%s%s", name, releases[i]));
        if (path) {
            og_tool_argument(linker, path);
            return true;
        }
    }
    return og_error(lib->diags, OG_NOWHERE, "cannot find the linker %s; install lld-19", name);
}

static void add_arguments(og_tool *linker, const char *prefix, const char *const *words, int count)
{
    for (int i = 0; i < count; i++)
        og_tool_argument(linker, og_format(linker->diags->arena, "%s%s", prefix, words[i]));
}

static void export_runtime(const og_package *lib, og_tool *linker, const char *flag)
{
    for (const char *name = og_carried_file("public_functions")->bytes; *name;) {
        int length = (int)strcspn(name, "\n");
        og_tool_argument(linker, og_format(lib->arena, "%s%.*s", flag, length, name));
        name += length + 1;
    }
}

static bool add_input(og_tool *linker, const void *bytes, size_t size)
{
    og_output *file = og_memory_file(bytes, size, linker->diags);
    if (file)
        og_tool_file(linker, file);
    return file != NULL;
}

static bool add_objects(const og_package *lib, og_tool *linker)
{
    og_each (object, lib->objects)
        if (!add_input(linker, object->bytes, (size_t)object->size))
            return false;
    return true;
}

static void export_graph(const og_package *lib, og_tool *linker, const og_graph *graph)
{
    og_signatures signatures = og_graph_signatures(graph, lib->options);
    og_each (signature, signatures)
        og_tool_argument(linker, og_format(lib->arena, "-export:%s", signature->name));
    og_tool_argument(linker,
                     og_format(lib->arena, "-export:%s_descriptor,DATA", signatures.items->name));
}

bool og_write_dll(og_package *lib, og_output *output)
{
    static const char *const flags[] = {"-dll",          "-entry:og_enter_dll",
                                        "-nodefaultlib", "-opt:ref",
                                        "-timestamp:0",  "-export:og_library,DATA"};
    static const char *const imports[] = {"kernel32.lib", "msvcrt.lib"};
    og_tool linker;
    if (!find_linker(lib, "lld-link", &linker) || !add_objects(lib, &linker))
        return false;
    for (int i = 0; i < OG_COUNT(imports); i++) {
        const og_embedded_file *file = og_runtime_file(lib, imports[i]);
        if (!add_input(&linker, file->bytes, file->size))
            return false;
    }
    add_arguments(&linker, "", flags, OG_COUNT(flags));
    if (lib->options->debug_info)
        og_tool_argument(&linker, "-debug:dwarf");
    export_runtime(lib, &linker, "-export:");
    og_each (graph, lib->module->graphs)
        if (!lib->options->anonymous)
            export_graph(lib, &linker, *graph);

    /* An import library holds the name of its DLL. */
    og_tool_result made[] = {{.flag = "-out:", .name = og_file_name(output->path)},
                             {.flag = "-implib:", .name = "imports.lib"}};
    return og_run_tool_for(&linker, made, OG_COUNT(made)) &&
           og_write_output(output, made[0].contents.chars, made[0].contents.length) &&
           og_add_file(lib, og_with_extension(lib->arena, output->path, ".lib"), &made[1].contents);
}

bool og_write_wasm_module(og_package *lib, og_output *output)
{
    /* With the stack first, to overflow it is a trap. */
    static const char *const flags[] = {"--no-entry",           "--export-table",
                                        "--emit-relocs",        "--stack-first",
                                        "-zstack-size=4194304", "--fatal-warnings"};
    static const char *const exports[] = {"og_library", "og_load_runtime", "og_caller_allocate",
                                          "og_caller_free", "og_supply_weights"};
    og_tool linker;
    if (!find_linker(lib, "wasm-ld", &linker) || !add_objects(lib, &linker))
        return false;
    add_arguments(&linker, "", flags, OG_COUNT(flags));
    add_arguments(&linker, "--export=", exports, OG_COUNT(exports));
    add_arguments(&linker, "--export=", og_multiply_adds, OG_COUNT(og_multiply_adds));
    export_runtime(lib, &linker, "--export=");

    og_tool_result linked = {.flag = "-o", .name = "linked.wasm"};
    og_text loader = {.arena = lib->arena}, types = {.arena = lib->arena};
    og_print_loader(&loader, og_file_name(output->path), lib->weights.file);
    return og_print_types(&types, lib->module) && og_run_tool_for(&linker, &linked, 1) &&
           og_finish_wasm(&linked.contents, output) &&
           og_add_file(lib, og_with_extension(lib->arena, output->path, ".mjs"), &loader) &&
           og_add_file(lib, og_with_extension(lib->arena, output->path, ".d.mts"), &types);
}
