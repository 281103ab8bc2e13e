#include "codegen/cpu/cpu.h"
#include "codegen/cuda/cuda.h"

void og_schedule_program(og_program *program, const void *target)
{
    (((const og_target *)target)->cuda ? og_schedule_cuda : og_schedule_cpu)(program, target);
}

bool og_emit_code(og_module *module, const og_codegen_options *options, og_code_form form,
                  og_text *out)
{
    if (form == OG_CODE_PTX)
        return og_emit_ptx(module, options, out);
    og_unit *unit = og_unit_new(module, options, false);
    return unit && og_emit_interface(unit, module) && og_unit_finish(unit, form, out);
}
