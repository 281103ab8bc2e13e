#include "codegen/llvm/debug.h"

#include "codegen/llvm/symbol.h"

#include <limits.h>
#include <llvm-c/DebugInfo.h>
#include <string.h>
#include <unistd.h>

enum {
    DWARF_VERSION = 4,
    /* LLVM's DebugDirectivesOnly, which its C interface has no name for. With any other kind, PTX
     * is marked as a debug build, and ptxas will not optimise it. */
    DIRECTIVES_ONLY = 3,
};

typedef struct og_debug {
    LLVMDIBuilderRef builder;
    LLVMMetadataRef compile_unit;
    const char *folder;
    og_map kernels; /* the kernel_lines for each name */
} og_debug;

typedef struct {
    const og_step *step; /* the first that runs the kernel */
    const og_node *chief;
    og_map spans; /* for a value's span, this kernel's node to blame; empty until needed */
} kernel_lines;

static int weight_of(const og_node *node)
{
    og_op_class op_class = og_ops[node->op].op_class;
    if (op_class == OG_REDUCTION)
        return INT_MAX;
    return og_is_elementwise(node->op) ? 2 + og_op_cost(node->op, node->dtype)
                                       : op_class != OG_SOURCE;
}

static void add_kernel(og_debug *debug, const og_step *step)
{
    const og_node *chief = NULL;
    og_each (node, step->nodes)
        if (og_span_line((*node)->span) && (!chief || weight_of(*node) > weight_of(chief)))
            chief = *node;
    og_arena *arena = debug->kernels.arena;
    void **slot = og_map_slot(&debug->kernels, step->kernel->name, strlen(step->kernel->name));
    if (chief && !*slot)
        *slot =
            og_copy(arena, &(kernel_lines){step, chief, {.arena = arena}}, 1, sizeof(kernel_lines));
}

static void dispose(void *builder)
{
    LLVMDisposeDIBuilder(builder);
}

og_debug *og_debug_new(og_unit *unit, const og_module *module)
{
    if (!unit->options->debug_info)
        return NULL;
    og_debug *debug = OG_NEW(unit->arena, og_debug);
    const char *folder = getcwd(OG_ARRAY(unit->arena, char, PATH_MAX), PATH_MAX);
    *debug = (og_debug){LLVMCreateDIBuilder(unit->module), .folder = folder ? folder : "",
                        .kernels.arena = unit->arena};
    og_arena_defer(unit->arena, dispose, debug->builder);
    og_each (graph, module->graphs)
        og_each (step, (*graph)->program->steps)
            if (step->kernel)
                add_kernel(debug, step);
    return debug;
}

static void **span_slot(kernel_lines *lines, og_span span)
{
    uintptr_t key[] = {(uintptr_t)span.source, span.begin, span.end};
    return og_map_slot(&lines->spans, key, sizeof key);
}

/* Equal values are one value for the whole graph, so a value's span may be that of a node in some
 * other kernel. It then stands for this kernel's node of the same op. */
static void list_spans(kernel_lines *lines)
{
    const og_node *by_op[OG_OP_COUNT] = {0};
    og_each (node, lines->step->nodes) {
        if (!og_span_line((*node)->span))
            continue;
        *span_slot(lines, (*node)->span) = (void *)*node;
        by_op[(*node)->op] = by_op[(*node)->op] ? by_op[(*node)->op] : *node;
    }
    og_value_list values = og_kernel_values(lines->spans.arena, lines->step->kernel);
    og_each (value, values) {
        void **slot = span_slot(lines, (*value)->span);
        if (!*slot && (*value)->kind == OG_VALUE_APPLY && (*value)->span.source)
            *slot = (void *)by_op[(*value)->op];
    }
}

static kernel_lines *lines_of(const og_debug *debug, LLVMValueRef function)
{
    size_t length;
    const char *name = LLVMGetValueName2(function, &length);
    return og_find_by_symbol(&debug->kernels, name, length);
}

static LLVMMetadataRef file_of(const og_debug *debug, og_span span)
{
    const char *path = span.source->path;
    return LLVMDIBuilderCreateFile(debug->builder, path, strlen(path), debug->folder,
                                   strlen(debug->folder));
}

static void add_flag(og_unit *unit, const char *name, unsigned value)
{
    LLVMAddModuleFlag(unit->module, LLVMModuleFlagBehaviorWarning, name, strlen(name),
                      LLVMValueAsMetadata(LLVMConstInt(unit->i32, value, false)));
}

static void begin_compile_unit(og_unit *unit, LLVMMetadataRef file)
{
    static const char producer[] = "opgraph";
    LLVMDWARFEmissionKind kind =
        unit->sm ? (LLVMDWARFEmissionKind)DIRECTIVES_ONLY : LLVMDWARFEmissionFull;
    unit->debug->compile_unit = LLVMDIBuilderCreateCompileUnit(
        unit->debug->builder, LLVMDWARFSourceLanguageC, file, producer, strlen(producer), true, "",
        0, 0, "", 0, kind, 0, false, false, "", 0, "", 0);
    add_flag(unit, "Debug Info Version", LLVMDebugMetadataVersion());
    add_flag(unit, "Dwarf Version", DWARF_VERSION);
}

static LLVMMetadataRef subprogram_of(og_unit *unit, LLVMValueRef function, og_span span)
{
    LLVMMetadataRef subprogram = LLVMGetSubprogram(function);
    if (subprogram)
        return subprogram;
    og_debug *debug = unit->debug;
    LLVMMetadataRef file = file_of(debug, span);
    if (!debug->compile_unit)
        begin_compile_unit(unit, file);
    size_t length;
    const char *name = LLVMGetValueName2(function, &length);
    unsigned line = (unsigned)og_span_line(span);
    subprogram = LLVMDIBuilderCreateFunction(
        debug->builder, file, name, length, "", 0, file, line,
        LLVMDIBuilderCreateSubroutineType(debug->builder, file, NULL, 0, LLVMDIFlagZero), true,
        true, line, LLVMDIFlagZero, true);
    LLVMSetSubprogram(function, subprogram);
    return subprogram;
}

static LLVMMetadataRef location_of(og_unit *unit, LLVMValueRef function, const kernel_lines *lines,
                                   og_span span)
{
    LLVMMetadataRef scope = subprogram_of(unit, function, lines->chief->span);
    if (span.source != lines->chief->span.source)
        scope = LLVMDIBuilderCreateLexicalBlockFile(unit->debug->builder, scope,
                                                    file_of(unit->debug, span), 0);
    int line = og_span_line(span);
    unsigned column = span.begin - span.source->line_starts[line - 1] + 1;
    return LLVMDIBuilderCreateDebugLocation(unit->context, (unsigned)line, column, scope, NULL);
}

LLVMMetadataRef og_debug_enter(og_unit *unit, og_span span)
{
    if (!unit->debug)
        return NULL;
    LLVMMetadataRef outer = LLVMGetCurrentDebugLocation2(unit->builder);
    LLVMValueRef function = LLVMGetBasicBlockParent(LLVMGetInsertBlock(unit->builder));
    kernel_lines *lines = lines_of(unit->debug, function);
    if (!lines)
        return outer;
    if (!lines->spans.count)
        list_spans(lines);
    const og_node *node = *span_slot(lines, span);
    if (node)
        LLVMSetCurrentDebugLocation2(unit->builder, location_of(unit, function, lines, node->span));
    return outer;
}

void og_debug_leave(og_unit *unit, LLVMMetadataRef outer)
{
    if (unit->debug)
        LLVMSetCurrentDebugLocation2(unit->builder, outer);
}

/* A store goes with what it stores. */
static LLVMMetadataRef stored_location(LLVMValueRef instruction)
{
    LLVMValueRef stored = LLVMIsAStoreInst(instruction) ? LLVMGetOperand(instruction, 0) : NULL;
    return stored && LLVMIsAInstruction(stored) ? LLVMInstructionGetDebugLoc(stored) : NULL;
}

static void locate_the_rest(LLVMValueRef function, LLVMMetadataRef chief)
{
    for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
         block = LLVMGetNextBasicBlock(block)) {
        for (LLVMValueRef at = LLVMGetFirstInstruction(block); at;
             at = LLVMGetNextInstruction(at)) {
            if (LLVMInstructionGetDebugLoc(at))
                continue;
            LLVMMetadataRef stored = stored_location(at);
            LLVMInstructionSetDebugLoc(at, stored ? stored : chief);
        }
    }
}

void og_debug_finish(og_unit *unit)
{
    if (!unit->debug)
        return;
    for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function;
         function = LLVMGetNextFunction(function)) {
        const kernel_lines *lines = lines_of(unit->debug, function);
        if (lines && !LLVMIsDeclaration(function))
            locate_the_rest(function, location_of(unit, function, lines, lines->chief->span));
    }
    LLVMDIBuilderFinalize(unit->debug->builder);
}
