/* Sets a compilation up from a command's options. */
#include "driver/command/command.h"

#include "driver/settings.h"
#include "tensorio/tensorio.h"

#include <string.h>

static bool read_standard_input(og_compilation *compilation)
{
    og_bytes text;
    if (!og_map_file("/dev/stdin", &text, compilation->module.diags, OG_NOWHERE))
        return false;
    compilation->path = "<stdin>";
    compilation->text = (const char *)text.data;
    compilation->length = text.size;
    return true;
}

static bool read_precision(og_invocation *invocation, og_pass_options *passes)
{
    const char *format = invocation->options[OG_OPTION_QUANTIZE];
    const char *dtype = invocation->options[OG_OPTION_PRECISION];
    passes->weight_bits = !format                       ? 0
                          : strcmp(format, "int8") == 0 ? 8
                          : strcmp(format, "int4") == 0 ? 4
                                                        : -1;
    passes->bf16_products = dtype && strcmp(dtype, "bf16") == 0;
    if (passes->weight_bits < 0)
        return og_misuse(invocation, "--quantize takes int8 or int4, not '%s'", format);
    return !dtype || passes->bf16_products || strcmp(dtype, "f32") == 0 ||
           og_misuse(invocation, "--precision takes f32 or bf16, not '%s'", dtype);
}

static bool read_states(og_invocation *invocation, og_compilation *compilation)
{
    const char *dtype = invocation->options[OG_OPTION_CACHE];
    compilation->frontend.states = invocation->states;
    compilation->frontend.narrows_caches = dtype && strcmp(dtype, "f16") == 0;
    compilation->codegen.groups_state = invocation->states.count;
    if (dtype && !invocation->states.count)
        return og_misuse(invocation, "--cache needs --state, to say what the cache is");
    return !dtype || compilation->frontend.narrows_caches || strcmp(dtype, "f32") == 0 ||
           og_misuse(invocation, "--cache takes f32 or f16, not '%s'", dtype);
}

og_compilation *og_begin_compilation(og_invocation *invocation)
{
    const char *const *options = invocation->options;
    og_compilation *compilation =
        og_new_compilation(invocation->file, options[OG_OPTION_TARGET], invocation->diags);
    if (!compilation) {
        invocation->misused = true;
        return NULL;
    }

    og_settings settings = {0};
    bool ok =
        read_precision(invocation, &compilation->passes) && read_states(invocation, compilation);
    og_each (word, invocation->settings)
        ok &= og_add_setting(&settings, *word, invocation->diags);
    og_each (word, invocation->offers)
        ok &= og_add_setting(&settings, *word, invocation->diags);
    if (!ok || (strcmp(invocation->file, "-") == 0 && !read_standard_input(compilation)))
        return NULL;
    og_each (setting, settings)
        setting->if_needed = setting - settings.items >= invocation->settings.count;

    compilation->frontend.settings = settings.items;
    compilation->frontend.setting_count = settings.count;
    compilation->frontend.only_graph = options[OG_OPTION_GRAPH];
    compilation->passes.optimise = !options[OG_OPTION_O0];
    compilation->codegen.debug_info = options[OG_OPTION_DEBUG];
    compilation->codegen.separate_weights = options[OG_OPTION_WEIGHTS];
    compilation->codegen.anonymous = options[OG_OPTION_ANONYMOUS];
    if (options[OG_OPTION_PREFIX])
        compilation->codegen.prefix = options[OG_OPTION_PREFIX];
    og_show_progress(compilation);
    invocation->compilation = compilation;
    return compilation;
}
