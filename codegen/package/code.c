#include "codegen/package/code.h"

#include "codegen/cuda/cuda.h"
#include "codegen/package/interface.h"

bool og_emit_code(og_module *module, const og_codegen_options *options, og_code_form form,
                  og_text *out)
{
    if (form == OG_CODE_PTX)
        return og_emit_ptx(module, options, out);
    og_unit *unit = og_unit_new(module, options, false);
    return unit && og_emit_interface(unit, module) && og_unit_finish(unit, form, out);
}
