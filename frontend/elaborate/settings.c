/* Values given from outside the program, as by `--set`. */
#include "frontend/elaborate/interpret.h"
#include "tensorio/convert.h"

#include <string.h>

og_setting *og_find_setting(og_frontend *frontend, const char *name)
{
    og_setting *found = NULL;
    for (int i = 0; i < frontend->setting_count; i++) {
        og_setting *setting = &frontend->settings[i];
        if (strcmp(setting->name, name) == 0 && (!found || !setting->if_needed))
            found = setting;
    }
    return found;
}

static const og_tensor *read_literal(og_frontend *frontend, const char *name, const char *text,
                                     og_dtype dtype)
{
    og_arena *arena = frontend->module->arena;
    const og_source *source = og_source_new(arena, og_format(arena, "<value of %s>", name),
                                            og_format(arena, "%s", text), strlen(text));
    og_span span = {source, 0, (uint32_t)source->length, NULL};
    const og_item *item = og_parse_expression(arena, frontend->module->diags, span);
    if (!item)
        return NULL;
    og_elaborator *elaborator = og_elaborator_new(frontend, name, span);
    og_enter_item(elaborator, item);
    og_datum value = og_evaluate_expression(elaborator, item->body.first);
    og_locate(elaborator, span);
    value.parameter = og_format(arena, "the value of '%s'", name);
    return og_as_elements(elaborator, value, dtype);
}

const og_tensor *og_read_literal(og_module *module, const char *name, const char *text,
                                 og_dtype dtype)
{
    og_frontend frontend = {.module = module};
    if (module->math_body == og_math_body)
        frontend.library = ((og_frontend *)module->library)->library;
    og_prepare_frontend(&frontend);
    return read_literal(&frontend, name, text, dtype);
}

const og_tensor *og_setting_tensor(og_frontend *frontend, og_setting *setting, og_dtype dtype)
{
    if (!setting->tensor)
        return read_literal(frontend, setting->name, setting->text, dtype);
    return og_convert_tensor(setting->tensor, dtype, setting->name, frontend->module->diags,
                             OG_NOWHERE);
}

bool og_setting_size(og_frontend *frontend, og_setting *setting, int64_t *size)
{
    const og_tensor *tensor = og_setting_tensor(frontend, setting, OG_I64);
    if (!tensor)
        return false;
    *size = tensor->rank == 0 ? og_scalar_to_int(og_tensor_at(tensor, 0)) : -1;
    return *size >= 0 || og_error(frontend->module->diags, OG_NOWHERE,
                                  "'%s' is a size, so its value must be one integer, not negative",
                                  setting->name);
}

void og_report_unused_settings(og_frontend *frontend)
{
    og_module *module = frontend->module;
    for (int i = 0; i < frontend->setting_count; i++) {
        const og_setting *setting = &frontend->settings[i];
        if (setting->if_needed || og_find_setting(frontend, setting->name)->used)
            continue;
        og_suggestion suggestion = {.wrong = setting->name};
        og_each (graph, module->graphs) {
            og_each (size, (*graph)->sizes)
                og_offer(&suggestion, (*size)->name);
            og_each (input, (*graph)->inputs)
                og_offer(&suggestion, input->name);
        }
        og_error(module->diags, OG_NOWHERE, "there is no size or input '%s' to set%s",
                 setting->name, og_did_you_mean(module->arena, &suggestion));
    }
}
