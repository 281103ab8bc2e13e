/* From planned programs to code. */
#ifndef OG_CODEGEN_PACKAGE_CODE_H
#define OG_CODEGEN_PACKAGE_CODE_H

#include "codegen/options.h"
#include "runtime/abi.h"

/* Appends the code of all the module's graphs. An object refers to the runtime and the weights. */
bool og_emit_code(og_module *module, const og_codegen_options *options, og_code_form form,
                  og_text *out);
/* The same as objects, of which there may be several if they are to be linked at once. They then
 * share hidden symbols, which two archives in one program could not. They hold the `weights`,
 * unless that is NULL. */
bool og_emit_objects(og_module *module, const og_codegen_options *options, bool may_be_several,
                     const og_weights_header *weights, og_object_list *objects);

#endif
