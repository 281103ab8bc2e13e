/* opgraph build. */
#include "driver/command/command.h"

#include "tensorio/output.h"

#include <string.h>

static void append_for_make(og_text *rule, const char *path)
{
    for (; *path; path++)
        og_append(rule, "%s%c", *path == '$' ? "$" : strchr(" \t#", *path) ? "\\" : "", *path);
}

static void add_dependency(og_text *rule, const char *path)
{
    og_append(rule, " \\\n  ");
    append_for_make(rule, path);
}

static og_output *write_depfile(const og_compilation *compilation, const char *path,
                                const char *library)
{
    og_text rule = {.arena = compilation->module.arena};
    append_for_make(&rule, library);
    og_append(&rule, ":");
    const og_frontend *frontend = &compilation->frontend;
    og_each (file, frontend->files)
        if (!compilation->text || strcmp(*file, compilation->path) != 0)
            add_dependency(&rule, *file);
    for (int i = 0; i < frontend->setting_count; i++)
        if (frontend->settings[i].tensor)
            add_dependency(&rule, frontend->settings[i].tensor->path);
    og_append(&rule, "\n");
    og_output *output = og_begin_output(path, 0666, compilation->module.diags);
    return output && og_write_output(output, rule.chars, rule.length) ? output : NULL;
}

bool og_build_command(og_invocation *invocation)
{
    const char *library = invocation->options[OG_OPTION_OUTPUT];
    if (!library)
        return og_misuse(invocation, "'build' needs -o and a file to write, such as libmodel.so");
    if (!og_is_library_name(library))
        return og_misuse(invocation,
                         "the output must end in .so, .a or .o (or .dll or .wasm, for those "
                         "targets), unlike '%s'",
                         library);

    og_compilation *compilation = og_begin_compilation(invocation);
    if (!compilation || !og_compile_through(compilation, OG_PASS_INFER))
        return false;
    const char *depfile = invocation->options[OG_OPTION_DEPFILE];
    if (depfile && !(compilation->companion = write_depfile(compilation, depfile, library)))
        return false;
    return og_compile_to_file(compilation, library);
}
