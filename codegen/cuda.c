#include "codegen/cuda.h"

void og_schedule_cuda(og_program *program, const og_target *target)
{
    (void)program, (void)target;
}

LLVMValueRef og_emit_cuda_body(og_unit *unit, og_program *program, LLVMValueRef *device_code)
{
    (void)device_code;
    og_error(unit->diags, program->graph->span, "the cuda target is not written yet");
    return NULL;
}

bool og_emit_ptx(og_module *module, const og_codegen_options *options, og_text *out)
{
    (void)options, (void)out;
    return og_error(module->diags, OG_NOWHERE, "the cuda target is not written yet");
}
