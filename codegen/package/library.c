#include "codegen/package/library.h"

const og_architecture_name og_architecture_names[] = {
    [OG_X86_64] = {"x86_64", "x86-64"},
    [OG_AARCH64] = {"aarch64", "aarch64"},
    [OG_WASM32] = {"wasm32", NULL},
};

const og_embedded_file *og_runtime_file(const og_package *lib, const char *name)
{
    const og_target *target = &lib->options->target;
    return og_carried_file(og_format(lib->arena, "%s%s/%s",
                                     og_architecture_names[target->architecture].own,
                                     target->system == OG_WINDOWS ? "-windows" : "", name));
}

const char *og_file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *og_with_extension(og_arena *arena, const char *path, const char *extension)
{
    return og_format(arena, "%.*s%s", (int)(strrchr(path, '.') - path), path, extension);
}

bool og_add_file(og_package *lib, const char *path, const og_text *contents)
{
    og_output *file = og_begin_output(path, 0666, lib->diags);
    OG_PUSH(lib->arena, lib->files, file);
    return file && og_write_output(file, contents->chars, contents->length);
}
