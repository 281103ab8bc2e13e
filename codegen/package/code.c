#include "codegen/package/code.h"

#include "codegen/cuda/cuda.h"
#include "codegen/llvm/parts.h"
#include "codegen/package/interface.h"

bool og_emit_code(og_module *module, const og_codegen_options *options, og_code_form form,
                  og_text *out)
{
    if (form == OG_CODE_PTX)
        return og_emit_ptx(module, options, out);
    og_unit *unit = og_unit_new(module, options, 0);
    return unit && og_emit_interface(unit, module) && og_unit_finish(unit, form, out);
}

bool og_emit_objects(og_module *module, const og_codegen_options *options, bool may_be_several,
                     og_object_list *objects)
{
    int kernels = 0;
    og_each (graph, module->graphs)
        kernels += (*graph)->program->kernels.count;
    og_unit *unit = og_unit_new(module, options, 0);
    return unit && (!may_be_several || og_divide_unit(unit, module, kernels)) &&
           og_emit_interface(unit, module) && og_finish_parts(unit, objects);
}
