/* One LLVM module under construction, and what every emitter in codegen/ shares. */
#ifndef OG_CODEGEN_LLVM_UNIT_H
#define OG_CODEGEN_LLVM_UNIT_H

#include "codegen/options.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

typedef struct og_unit {
    og_arena *arena; /* owns the LLVM objects too */
    og_diags *diags;
    const og_codegen_options *options;
    int sm; /* the oldest GPU that it is for; 0 for the host */
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTargetMachineRef machine;
    struct og_debug *debug;   /* NULL without -g */
    struct og_parts *parts;   /* see codegen/llvm/parts.h; may be NULL */
    LLVMMemoryBufferRef code; /* what compiling gave */
    char *error;              /* or LLVM's first message */
    LLVMTypeRef void_type, i1, i8, i16, i32, i64, f32, f64, pointer;
} og_unit;

static inline bool og_is_wasm(const og_unit *unit)
{
    return unit->options->target.architecture == OG_WASM32;
}

/* NULL after an error. Any error that LLVM reports later becomes one of the module's. */
og_unit *og_unit_new(og_module *module, const og_codegen_options *options, int sm);

/* Verifies, optimises, and appends the module in the given form (PTX is a device's assembly). */
bool og_unit_finish(og_unit *unit, og_code_form form, og_text *out);
/* The same in two steps. The first touches neither the arena nor the diagnostics, so any thread may
 * take it. */
void og_unit_compile(og_unit *unit, og_code_form form);
bool og_unit_collect(og_unit *unit, og_text *out);

/* Adds an internal function with its entry block, and puts the builder there. It uses the
 * instructions of `cpu`, or with NULL only those that every machine of the target has. */
LLVMValueRef og_begin_function(og_unit *unit, const char *name, LLVMTypeRef type,
                               const og_cpu *cpu);
/* To a function or a call. `index` is LLVM's: LLVMAttributeFunctionIndex, or a parameter counted
 * from 1. */
void og_add_attribute(og_unit *unit, LLVMValueRef function, unsigned index, const char *name);
/* For code that runs once in a call, and would take longer to optimise than it will ever save. */
void og_skip_optimising(og_unit *unit, LLVMValueRef function);
/* Whether that holds of a function, or of all. */
bool og_is_compiled_quickly(const og_unit *unit, LLVMValueRef function);

/* Calls a function of the runtime, declared from the arguments' types. */
LLVMValueRef og_call_runtime(og_unit *unit, const char *name, LLVMTypeRef result,
                             LLVMValueRef *arguments, int count);
/* Calls an intrinsic, which must exist, overloaded on `types`. */
LLVMValueRef og_call_intrinsic(og_unit *unit, const char *name, LLVMTypeRef *types, int type_count,
                               LLVMValueRef *arguments, int count);

/* A private, terminated string. */
LLVMValueRef og_string_constant(og_unit *unit, const char *text);

LLVMValueRef og_define_constant(og_unit *unit, const char *name, LLVMValueRef value,
                                LLVMLinkage linkage);
/* OG_STATE_BYTES of zeros, for the runtime to write. */
LLVMValueRef og_define_state(og_unit *unit, const char *name);

#endif
