#include "codegen/llvm/parts.h"

#include <pthread.h>

enum { KERNELS_PER_PART = 6, MOST_PARTS = 8, STACK_BYTES = 8 << 20 };

typedef struct {
    LLVMValueRef declaration, definition;
} import;

typedef struct og_parts {
    int count;
    og_unit *units[MOST_PARTS];
    int64_t instructions[MOST_PARTS];
    OG_LIST(import) imports;
} og_parts;

bool og_divide_unit(og_unit *unit, og_module *module, int kernels)
{
    int count = kernels / KERNELS_PER_PART;
    if (count < 2 || unit->debug || unit->options->target.cuda)
        return true;
    og_parts *parts = unit->parts = OG_NEW(unit->arena, og_parts);
    for (; parts->count < count && parts->count < MOST_PARTS; parts->count++)
        if (!(parts->units[parts->count] = og_unit_new(module, unit->options, 0)))
            return false;
    return true;
}

static int lightest(const og_parts *parts)
{
    int best = 0;
    for (int i = 1; i < parts->count; i++)
        best = parts->instructions[i] < parts->instructions[best] ? i : best;
    return best;
}

og_unit *og_next_part(og_unit *unit)
{
    return unit->parts ? unit->parts->units[lightest(unit->parts)] : unit;
}

static int64_t count_instructions(LLVMValueRef function)
{
    int64_t count = 0;
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block))
        for (LLVMValueRef i = LLVMGetFirstInstruction(block); i; i = LLVMGetNextInstruction(i))
            count++;
    return count;
}

/* Types belong to one unit. A kernel's parameters are pointers and integers, and it has no result.
 */
static LLVMTypeRef type_in(og_unit *unit, LLVMValueRef function)
{
    unsigned count = LLVMCountParams(function);
    LLVMTypeRef *types = OG_ARRAY(unit->arena, LLVMTypeRef, count);
    for (unsigned i = 0; i < count; i++) {
        LLVMTypeRef type = LLVMTypeOf(LLVMGetParam(function, i));
        types[i] = LLVMGetTypeKind(type) == LLVMPointerTypeKind
                       ? unit->pointer
                       : LLVMIntTypeInContext(unit->context, LLVMGetIntTypeWidth(type));
    }
    return LLVMFunctionType(unit->void_type, types, count, false);
}

LLVMValueRef og_import_function(og_unit *unit, og_unit *part, LLVMValueRef function)
{
    og_parts *parts = unit->parts;
    if (part == unit)
        return function;
    parts->instructions[lightest(parts)] += count_instructions(function);
    size_t length;
    LLVMValueRef declaration = LLVMAddFunction(unit->module, LLVMGetValueName2(function, &length),
                                               type_in(unit, function));
    LLVMSetLinkage(function, LLVMExternalLinkage);
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    LLVMSetVisibility(declaration, LLVMHiddenVisibility);
    OG_PUSH(unit->arena, parts->imports, (import){declaration, function});
    return declaration;
}

/* Only the declarations, being in one unit, are sure to have distinct names. */
static void name_definitions(const og_parts *parts)
{
    og_each (i, parts->imports)
        LLVMSetValueName2(i->definition, "", 0);
    og_each (i, parts->imports) {
        size_t length;
        const char *name = LLVMGetValueName2(i->declaration, &length);
        LLVMSetValueName2(i->definition, name, length);
    }
}

static void *compile(void *unit)
{
    og_unit_compile(unit, OG_CODE_OBJECT);
    return NULL;
}

bool og_finish_parts(og_unit *unit, og_object_list *objects)
{
    const og_parts *parts = unit->parts ? unit->parts : &(og_parts){0};
    name_definitions(parts);
    pthread_t threads[MOST_PARTS] = {0};
    bool is_started[MOST_PARTS] = {0};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (int i = 0; i < parts->count; i++)
        is_started[i] = pthread_create(&threads[i], &attributes, compile, parts->units[i]) == 0;
    pthread_attr_destroy(&attributes);
    compile(unit);
    for (int i = 0; i < parts->count; i++) {
        if (is_started[i])
            pthread_join(threads[i], NULL);
        else
            compile(parts->units[i]);
    }
    for (int i = -1; i < parts->count; i++) {
        og_text object = {.arena = unit->arena};
        if (!og_unit_collect(i < 0 ? unit : parts->units[i], &object))
            return false;
        OG_PUSH(unit->arena, *objects, object);
    }
    return true;
}
