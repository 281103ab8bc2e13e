#include "codegen/package/code.h"

#include "codegen/cuda/cuda.h"
#include "codegen/llvm/parts.h"
#include "codegen/package/interface.h"
#include "codegen/package/weights.h"

bool og_emit_code(og_module *module, const og_codegen_options *options, og_code_form form,
                  og_text *out)
{
    if (form == OG_CODE_PTX)
        return og_emit_ptx(module, options, out);
    og_unit *unit = og_unit_new(module, options, 0);
    return unit && og_emit_interface(unit, module) && og_unit_finish(unit, form, out);
}

static void define_weights(og_unit *unit, const og_module *module, const og_weights_header *header)
{
    og_text block = og_weight_block(module, header);
    LLVMValueRef weights = og_define_constant(
        unit, og_weights_symbol(module, unit->options),
        LLVMConstStringInContext2(unit->context, block.chars, block.length, true),
        LLVMInternalLinkage);
    LLVMSetAlignment(weights, OG_BUFFER_ALIGNMENT);
}

bool og_emit_objects(og_module *module, const og_codegen_options *options, bool may_be_several,
                     const og_weights_header *weights, og_object_list *objects)
{
    int kernels = 0;
    og_each (graph, module->graphs)
        kernels += (*graph)->program->kernels.count;
    og_unit *unit = og_unit_new(module, options, 0);
    if (unit && weights)
        define_weights(unit, module, weights);
    return unit && (!may_be_several || og_divide_unit(unit, module, kernels)) &&
           og_emit_interface(unit, module) && og_finish_parts(unit, objects);
}
