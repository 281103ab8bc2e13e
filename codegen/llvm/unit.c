#include "codegen/llvm/unit.h"

#include "codegen/llvm/debug.h"
#include "runtime/abi.h"

#include <assert.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <string.h>

/* We emit vectors and hoist for ourselves, so LLVM has only to tidy up. */
#define TIDYING "function(sroa,early-cse,simplifycfg,loop-mssa(licm),adce)"
static const char host_passes[] = TIDYING;
/* Kernels that differ only in which sizes they are given come out as the same function. */
static const char merging_passes[] = "mergefunc," TIDYING;
/* A GPU has no out-of-order core to hide what is left, and its code is scalar and so small. */
static const char device_passes[] = "default<O2>";

#define REGISTER_TARGET(name)           \
    LLVMInitialize##name##TargetInfo(); \
    LLVMInitialize##name##Target();     \
    LLVMInitialize##name##TargetMC();   \
    LLVMInitialize##name##AsmPrinter()

static void set_up_llvm(void)
{
    REGISTER_TARGET(X86);
    REGISTER_TARGET(AArch64);
    REGISTER_TARGET(WebAssembly);
    REGISTER_TARGET(NVPTX);
    /* To save registers, the machine scheduler puts the chains that we interleave one after another
     * again, which costs up to a third of the speed. Only a global option turns it off, and only
     * one lets a merged function be a second name, which needs no compiling, and not a jump. */
    const char *const options[] = {"opgraph", "-enable-misched=0", "-mergefunc-use-aliases"};
    LLVMParseCommandLineOptions(OG_COUNT(options), options, NULL);
}

static bool report(og_unit *unit, char *message)
{
    og_error(unit->diags, OG_NOWHERE, "internal error in LLVM: %s", message);
    LLVMDisposeMessage(message);
    return false;
}

/* Takes over the message. */
static void keep_error(og_unit *unit, char *message)
{
    if (unit->error)
        LLVMDisposeMessage(message);
    else
        unit->error = message;
}

static void on_diagnostic(LLVMDiagnosticInfoRef info, void *unit)
{
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError)
        keep_error(unit, LLVMGetDiagInfoDescription(info));
}

static void dispose(void *resource)
{
    og_unit *unit = resource;
    if (unit->machine)
        LLVMDisposeTargetMachine(unit->machine);
    if (unit->code)
        LLVMDisposeMemoryBuffer(unit->code);
    LLVMDisposeMessage(unit->error);
    LLVMDisposeBuilder(unit->builder);
    LLVMDisposeModule(unit->module);
    LLVMContextDispose(unit->context);
}

/* WebAssembly's values share locals only when optimised, and engines limit how many there are. */
static bool is_hasty(const og_unit *unit)
{
    return unit->options->unoptimised && !unit->sm && !og_is_wasm(unit);
}

static bool create_machine(og_unit *unit)
{
    const og_target *target = &unit->options->target;
    const char *triple = unit->sm ? "nvptx64-nvidia-cuda" : target->triple;
    static const char *const plainest[] = {
        [OG_X86_64] = "x86-64", [OG_AARCH64] = "generic", [OG_WASM32] = "mvp"};
    const char *cpu =
        unit->sm ? og_format(unit->arena, "sm_%d", unit->sm) : plainest[target->architecture];
    const char *features = unit->sm ? "+ptx70" : og_is_wasm(unit) ? OG_WASM_FEATURES : "";
    LLVMCodeGenOptLevel level = is_hasty(unit) ? LLVMCodeGenLevelNone : LLVMCodeGenLevelDefault;
    LLVMTargetRef found;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &found, &message))
        return report(unit, message);
    unit->machine = LLVMCreateTargetMachine(found, triple, cpu, features, level,
                                            og_is_wasm(unit) ? LLVMRelocStatic : LLVMRelocPIC,
                                            LLVMCodeModelDefault);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
    LLVMSetModuleDataLayout(unit->module, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(unit->module, triple);
    return true;
}

og_unit *og_unit_new(og_module *module, const og_codegen_options *options, int sm)
{
    static pthread_once_t registered = PTHREAD_ONCE_INIT;
    pthread_once(&registered, set_up_llvm);

    og_unit *unit = OG_NEW(module->arena, og_unit);
    LLVMContextRef context = LLVMContextCreate();
    *unit = (og_unit){
        .arena = module->arena,
        .diags = module->diags,
        .options = options,
        .sm = sm,
        .context = context,
        .module = LLVMModuleCreateWithNameInContext("opgraph", context),
        .builder = LLVMCreateBuilderInContext(context),
        .void_type = LLVMVoidTypeInContext(context),
        .i1 = LLVMInt1TypeInContext(context),
        .i8 = LLVMInt8TypeInContext(context),
        .i16 = LLVMInt16TypeInContext(context),
        .i32 = LLVMInt32TypeInContext(context),
        .i64 = LLVMInt64TypeInContext(context),
        .f32 = LLVMFloatTypeInContext(context),
        .f64 = LLVMDoubleTypeInContext(context),
        .pointer = LLVMPointerTypeInContext(context, 0),
    };
    og_arena_defer(module->arena, dispose, unit);
    LLVMContextSetDiagnosticHandler(context, on_diagnostic, unit);
    unit->debug = og_debug_new(unit, module);
    return create_machine(unit) ? unit : NULL;
}

/* Listings and debuggers look for each kernel under its own name, and so does a GPU's driver. */
static const char *passes_for(const og_unit *unit, og_code_form form)
{
    if (unit->sm)
        return device_passes;
    return form == OG_CODE_OBJECT && !unit->debug ? merging_passes : host_passes;
}

static bool optimise(og_unit *unit, og_code_form form)
{
    char *message = NULL;
    if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message)) {
        keep_error(unit, message);
        return false;
    }
    LLVMDisposeMessage(message);

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error =
        LLVMRunPasses(unit->module, passes_for(unit, form), unit->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!error)
        return true;
    message = LLVMGetErrorMessage(error);
    keep_error(unit, LLVMCreateMessage(message));
    LLVMDisposeErrorMessage(message);
    return false;
}

void og_unit_compile(og_unit *unit, og_code_form form)
{
    og_debug_finish(unit);
    if (!optimise(unit, form))
        return;
    char *message;
    if (form == OG_CODE_LLVM) {
        message = LLVMPrintModuleToString(unit->module);
        unit->code = LLVMCreateMemoryBufferWithMemoryRangeCopy(message, strlen(message), "");
        LLVMDisposeMessage(message);
        return;
    }
    LLVMCodeGenFileType type = form == OG_CODE_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type, &message,
                                            &unit->code))
        keep_error(unit, message);
}

bool og_unit_collect(og_unit *unit, og_text *out)
{
    if (unit->error)
        return report(unit, LLVMCreateMessage(unit->error));
    og_append_bytes(out, LLVMGetBufferStart(unit->code), LLVMGetBufferSize(unit->code));
    return true;
}

bool og_unit_finish(og_unit *unit, og_code_form form, og_text *out)
{
    og_unit_compile(unit, form);
    return og_unit_collect(unit, out);
}

void og_add_attribute(og_unit *unit, LLVMValueRef function, unsigned index, const char *name)
{
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    assert(kind);
    (LLVMIsACallInst(function) ? LLVMAddCallSiteAttribute : LLVMAddAttributeAtIndex)(
        function, index, LLVMCreateEnumAttribute(unit->context, kind, 0));
}

static void add_setting(LLVMValueRef function, const char *name, const char *value)
{
    if (value && *value)
        LLVMAddTargetDependentFunctionAttr(function, name, value);
}

LLVMValueRef og_begin_function(og_unit *unit, const char *name, LLVMTypeRef type, const og_cpu *cpu)
{
    LLVMValueRef function = LLVMAddFunction(unit->module, name, type);
    LLVMSetLinkage(function, LLVMInternalLinkage);
    og_add_attribute(unit, function, (unsigned)LLVMAttributeFunctionIndex, "nounwind");
    if (cpu) {
        add_setting(function, "target-cpu", cpu->llvm_cpu);
        add_setting(function, "target-features", cpu->llvm_features);
        add_setting(function, "tune-cpu", cpu->llvm_tuning);
        /* Left to itself, LLVM splits 512-bit vectors in two. */
        const char *bits = og_format(unit->arena, "%d", 8 * cpu->vector_bytes);
        add_setting(function, "prefer-vector-width", bits);
        add_setting(function, "min-legal-vector-width", bits);
    }
    LLVMPositionBuilderAtEnd(unit->builder,
                             LLVMAppendBasicBlockInContext(unit->context, function, "entry"));
    return function;
}

void og_skip_optimising(og_unit *unit, LLVMValueRef function)
{
    og_add_attribute(unit, function, (unsigned)LLVMAttributeFunctionIndex, "noinline");
    og_add_attribute(unit, function, (unsigned)LLVMAttributeFunctionIndex, "optnone");
}

bool og_is_compiled_quickly(const og_unit *unit, LLVMValueRef function)
{
    unsigned kind = LLVMGetEnumAttributeKindForName("optnone", strlen("optnone"));
    return is_hasty(unit) ||
           LLVMGetEnumAttributeAtIndex(function, (unsigned)LLVMAttributeFunctionIndex, kind);
}

LLVMValueRef og_call_runtime(og_unit *unit, const char *name, LLVMTypeRef result,
                             LLVMValueRef *arguments, int count)
{
    LLVMTypeRef *parameters = OG_ARRAY(unit->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        parameters[i] = LLVMTypeOf(arguments[i]);
    LLVMTypeRef type = LLVMFunctionType(result, parameters, count, false);
    LLVMValueRef function = LLVMGetNamedFunction(unit->module, name);
    if (!function)
        function = LLVMAddFunction(unit->module, name, type);
    return LLVMBuildCall2(unit->builder, type, function, arguments, count, "");
}

LLVMValueRef og_call_intrinsic(og_unit *unit, const char *name, LLVMTypeRef *types, int type_count,
                               LLVMValueRef *arguments, int count)
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    assert(id);
    LLVMValueRef function = LLVMGetIntrinsicDeclaration(unit->module, id, types, type_count);
    return LLVMBuildCall2(unit->builder, LLVMGlobalGetValueType(function), function, arguments,
                          count, "");
}

LLVMValueRef og_string_constant(og_unit *unit, const char *text)
{
    LLVMValueRef chars = LLVMConstStringInContext2(unit->context, text, strlen(text), false);
    LLVMValueRef global = LLVMAddGlobal(unit->module, LLVMTypeOf(chars), "");
    LLVMSetInitializer(global, chars);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetUnnamedAddress(global, LLVMGlobalUnnamedAddr);
    LLVMSetAlignment(global, 1);
    return global;
}

LLVMValueRef og_define_constant(og_unit *unit, const char *name, LLVMValueRef value,
                                LLVMLinkage linkage)
{
    LLVMValueRef global = LLVMAddGlobal(unit->module, LLVMTypeOf(value), name);
    LLVMSetInitializer(global, value);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, linkage);
    return global;
}

LLVMValueRef og_define_state(og_unit *unit, const char *name)
{
    LLVMTypeRef type = LLVMArrayType2(unit->i64, OG_STATE_BYTES / 8);
    LLVMValueRef state = LLVMAddGlobal(unit->module, type, name);
    LLVMSetInitializer(state, LLVMConstNull(type));
    LLVMSetLinkage(state, LLVMInternalLinkage);
    return state;
}
