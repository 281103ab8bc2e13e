/* What a library exports. Each public function packs its parameters and hands them to the runtime's
 * og_call_graph, with a constant og_graph_code (runtime/abi.h) that describes the graph. */
#include "codegen/package/interface.h"

#include "codegen/cpu/cpu.h"
#include "codegen/cuda/cuda.h"
#include "codegen/names.h"
#include "codegen/package/signature.h"
#include "codegen/package/weights.h"
#include "codegen/values/emitter.h"
#include "ir/sharding/layout.h"

#include <llvm-c/Comdat.h>

_Static_assert((int)OG_TYPE_F64 == (int)OG_F64 && (int)OG_TYPE_F16 == (int)OG_F16,
               "descriptors number the dtypes as the IR does");

/* One graph's interface, under construction. */
typedef struct interface {
    og_unit *unit;
    const og_graph *graph;
    const char *name;
    LLVMValueRef code;     /* the og_graph_code */
    og_expr_list combined; /* the inputs' extents that are neither constants nor named sizes */
    bool is_plain;         /* it has no weights and no random sizes */
} interface;

static LLVMValueRef or_null(const og_unit *unit, LLVMValueRef pointer)
{
    return pointer ? pointer : LLVMConstNull(unit->pointer);
}

#define RECORD(unit, ...)                                                    \
    LLVMConstStructInContext((unit)->context, (LLVMValueRef[]){__VA_ARGS__}, \
                             OG_COUNT(((LLVMValueRef[]){__VA_ARGS__})), false)

/* NULL, in the generated code, for an empty one. */
static LLVMValueRef define_array(og_unit *unit, LLVMValueRef *items, int count)
{
    if (count == 0)
        return LLVMConstNull(unit->pointer);
    return og_define_constant(unit, "", LLVMConstArray2(LLVMTypeOf(*items), items, (uint64_t)count),
                              LLVMPrivateLinkage);
}

/* These have nothing to optimise, and LLVM's fast path compiles them in a third of the time. */
static LLVMValueRef begin_glue(og_unit *unit, const char *name, LLVMTypeRef result,
                               LLVMTypeRef *parameters, int count)
{
    LLVMTypeRef type = LLVMFunctionType(result, parameters, (unsigned)count, false);
    LLVMValueRef function = og_begin_function(unit, name, type, NULL);
    og_skip_optimising(unit, function);
    return function;
}

static void return_call(const interface *face, LLVMValueRef context, LLVMValueRef mode,
                        LLVMValueRef sizes, LLVMValueRef arguments, LLVMValueRef result)
{
    og_unit *unit = face->unit;
    LLVMValueRef values[] = {context, mode, sizes, arguments, result, face->code};
    LLVMBuildRet(unit->builder,
                 og_call_runtime(unit, face->is_plain ? "og_call_plain_graph" : "og_call_graph",
                                 unit->i32, values, OG_COUNT(values)));
}

static LLVMTypeRef parameter_type(og_unit *unit, const og_parameter *parameter)
{
    if (parameter->kind == OG_PARAMETER_VALUE)
        return og_storage_type(unit, parameter->port->dtype);
    return parameter->kind == OG_PARAMETER_SIZE ? unit->i64 : unit->pointer;
}

static void put_item(og_unit *unit, LLVMValueRef array, int position, LLVMValueRef value)
{
    og_put(unit, og_element(unit, LLVMTypeOf(value), array, og_i64(unit, position)), value);
}

static void emit_public_function(const interface *face, const og_signature *signature)
{
    og_unit *unit = face->unit;
    int count = signature->parameters.count;
    LLVMTypeRef *types = OG_ARRAY(unit->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] = parameter_type(unit, &signature->parameters.items[i]);
    LLVMValueRef function = begin_glue(unit, signature->name, unit->i32, types, count);
    LLVMSetLinkage(function, LLVMExternalLinkage);

    LLVMValueRef sizes = og_stack_array(unit, unit->i64, face->graph->sizes.count + 1);
    LLVMValueRef arguments = og_stack_array(unit, unit->pointer, signature->argument_count + 1);
    LLVMValueRef result = og_stack_array(unit, unit->pointer, signature->result_count + 1);
    for (int i = 0; i < signature->result_count; i++)
        put_item(unit, result, i, LLVMConstNull(unit->pointer));
    for (int i = 0; i < count; i++) {
        const og_parameter *parameter = &signature->parameters.items[i];
        LLVMValueRef value = LLVMGetParam(function, (unsigned)i);
        switch (parameter->kind) {
        case OG_PARAMETER_CONTEXT: break;
        case OG_PARAMETER_SIZE: put_item(unit, sizes, parameter->position, value); break;
        case OG_PARAMETER_VALUE: {
            LLVMValueRef copy = og_variable_of(unit, value);
            put_item(unit, arguments, parameter->position, copy);
            break;
        }
        case OG_PARAMETER_INPUT:
        case OG_PARAMETER_WRITABLE: put_item(unit, arguments, parameter->position, value); break;
        case OG_PARAMETER_SHAPE:
        case OG_PARAMETER_PIECE: put_item(unit, result, parameter->position, value); break;
        case OG_PARAMETER_BYTES: result = value; break;
        }
    }
    return_call(face, LLVMGetParam(function, 0), og_i32(unit, signature->mode), sizes, arguments,
                result);
}

/* An og_entry_point. */
static LLVMValueRef emit_entry_point(const interface *face)
{
    og_unit *unit = face->unit;
    LLVMTypeRef types[] = {unit->pointer, unit->i32, unit->pointer, unit->pointer, unit->pointer};
    LLVMValueRef function = begin_glue(unit, og_format(unit->arena, "entry.%s", face->name),
                                       unit->i32, types, OG_COUNT(types));
    LLVMValueRef given[OG_COUNT(types)];
    LLVMGetParams(function, given);
    return_call(face, given[0], given[1], given[2], given[3], given[4]);
    return function;
}

static LLVMValueRef emit_combined_extents(const interface *face)
{
    if (face->combined.count == 0)
        return NULL;
    og_unit *unit = face->unit;
    LLVMTypeRef types[] = {unit->pointer, unit->i64};
    LLVMValueRef function = begin_glue(unit, og_format(unit->arena, "extent.%s", face->name),
                                       unit->i64, types, OG_COUNT(types));
    og_emitter emitter = og_emitter_new(unit, face->graph->exprs);
    for (int i = 0; i < face->graph->sizes.count; i++) {
        LLVMValueRef address =
            og_element(unit, unit->i64, LLVMGetParam(function, 0), og_i64(unit, i));
        og_provide(&emitter, face->graph->sizes.items[i], og_load(unit, unit->i64, address));
    }
    LLVMValueRef extent = og_i64(unit, 0);
    for (int i = 0; i < face->combined.count; i++)
        extent =
            og_choose(unit, og_compare(unit, LLVMGetParam(function, 1), LLVMIntEQ, og_i64(unit, i)),
                      og_emit_index(&emitter, face->combined.items[i]), extent);
    LLVMBuildRet(unit->builder, extent);
    return function;
}

/* An og_extent_descriptor. */
static LLVMValueRef describe_extent(interface *face, const og_expr *extent, bool of_input,
                                    bool is_free)
{
    og_unit *unit = face->unit;
    int64_t value = og_expr_is_constant(extent) ? extent->constant : -1;
    int size = is_free ? -1 : face->graph->sizes.count - 1;
    while (size >= 0 && face->graph->sizes.items[size] != extent)
        size--;
    if (of_input && value < 0 && size < 0)
        OG_PUSH(unit->arena, face->combined, extent);
    og_text text = {.arena = unit->arena};
    og_print_expr(&text, extent);
    return RECORD(unit, og_string_constant(unit, is_free ? OG_ANY_EXTENT : text.chars),
                  og_i64(unit, value), og_i64(unit, size));
}

/* An og_tensor_descriptor. */
static LLVMValueRef describe_port(interface *face, const og_port *port, bool input,
                                  bool sets_a_size)
{
    og_unit *unit = face->unit;
    og_shape shape = og_whole_shape(port);
    LLVMValueRef extents[OG_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++)
        extents[axis] =
            describe_extent(face, shape.extents[axis], input, port->free_axes >> axis & 1);
    LLVMValueRef layout =
        port->layout ? og_string_constant(unit, og_layout_text(unit->arena, port->layout)) : NULL;
    LLVMValueRef name = og_string_constant(unit, port->name);
    LLVMValueRef extent_array = define_array(unit, extents, shape.rank);
    return RECORD(unit, name, or_null(unit, layout), extent_array, og_i32(unit, shape.rank),
                  og_i32(unit, port->dtype), og_i32(unit, port->partner),
                  og_integer(unit->i8, input && og_is_by_value(port)),
                  og_integer(unit->i8, sets_a_size));
}

static LLVMValueRef describe_inputs(interface *face)
{
    const og_graph *graph = face->graph;
    bool *sets_a_size = OG_ARRAY(graph->arena, bool, graph->inputs.count);
    for (int i = 0; i < graph->program->sizing_steps; i++)
        og_each (buffer, graph->program->steps.items[i].buffers)
            if ((*buffer)->kind == OG_BUFFER_INPUT)
                sets_a_size[(*buffer)->port] = true;
    LLVMValueRef *ports = OG_ARRAY(graph->arena, LLVMValueRef, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++)
        ports[i] = describe_port(face, &graph->inputs.items[i], true, sets_a_size[i]);
    return define_array(face->unit, ports, graph->inputs.count);
}

static LLVMValueRef describe_outputs(interface *face)
{
    const og_graph *graph = face->graph;
    LLVMValueRef *ports = OG_ARRAY(graph->arena, LLVMValueRef, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++)
        ports[i] = describe_port(face, &graph->outputs.items[i], false, false);
    return define_array(face->unit, ports, graph->outputs.count);
}

/* An object or a function of the runtime, of which only the address is needed. */
static LLVMValueRef import(og_unit *unit, const char *name)
{
    LLVMValueRef global = LLVMGetNamedGlobal(unit->module, name);
    if (!global) {
        global = LLVMAddGlobal(unit->module, unit->i8, name);
        LLVMSetVisibility(global, LLVMHiddenVisibility);
    }
    return global;
}

/* An og_graph_descriptor. */
static LLVMValueRef describe_graph(interface *face)
{
    og_unit *unit = face->unit;
    const og_graph *graph = face->graph;
    LLVMValueRef *names = OG_ARRAY(unit->arena, LLVMValueRef, graph->sizes.count);
    for (int i = 0; i < graph->sizes.count; i++)
        names[i] = og_string_constant(unit, graph->sizes.items[i]->name);
    LLVMValueRef size_names = define_array(unit, names, graph->sizes.count);
    LLVMValueRef inputs = describe_inputs(face);
    LLVMValueRef outputs = describe_outputs(face);
    LLVMValueRef device = unit->options->target.cuda ? import(unit, "og_cuda_device") : NULL;
    LLVMValueRef entry = emit_entry_point(face);
    return RECORD(unit, og_i32(unit, OG_ABI_VERSION), og_i32(unit, graph->sizes.count),
                  og_i32(unit, graph->inputs.count), og_i32(unit, graph->outputs.count),
                  og_string_constant(unit, graph->name), size_names, inputs, outputs, entry,
                  or_null(unit, device), og_i32(unit, graph->rank ? graph->rank_count : 0),
                  og_integer(unit->i8, og_sizes_follow_data(graph->program)),
                  og_integer(unit->i8, og_sizes_are_drawn(graph->program)));
}

/* What the graphs of a library share. */
typedef struct shared_parts {
    LLVMValueRef weights, weights_state;
    int64_t weight_offset; /* of the next graph */
} shared_parts;

/* Defines face->code. It has stood for an address so far, since its type was not yet known. */
static LLVMValueRef emit_code(interface *face, shared_parts *shared)
{
    og_unit *unit = face->unit;
    const og_target *target = &unit->options->target;
    og_program *program = face->graph->program;
    LLVMValueRef descriptor = describe_graph(face);
    LLVMValueRef combined = emit_combined_extents(face);
    LLVMValueRef bodies[OG_MAX_VARIANTS] = {0}, device_code = NULL;
    uint32_t needs[OG_MAX_VARIANTS] = {0};
    for (int i = 0; i < target->variant_count; i++) {
        needs[i] = target->variants[i].baseline;
        bodies[i] = target->cuda ? og_emit_cuda_body(unit, program, &device_code)
                                 : og_emit_cpu_body(unit, program, i, &needs[i]);
    }
    if (!bodies[0])
        return NULL;

    int64_t weight_bytes = og_graph_weight_bytes(face->graph);
    LLVMValueRef ranks = face->graph->rank ? import(unit, "og_mpi_around") : NULL;
    LLVMValueRef device = target->cuda ? import(unit, "og_cuda_around") : NULL;
    LLVMValueRef value = RECORD(
        unit, descriptor, bodies[0], or_null(unit, bodies[1]), og_i32(unit, needs[0]),
        og_i32(unit, needs[1]), or_null(unit, combined),
        or_null(unit, weight_bytes ? shared->weights : NULL), or_null(unit, shared->weights_state),
        og_i64(unit, shared->weight_offset), og_i64(unit, weight_bytes), or_null(unit, ranks),
        or_null(unit, device), or_null(unit, device_code));
    shared->weight_offset += weight_bytes;

    LLVMValueRef code = og_define_constant(unit, og_format(unit->arena, "code.%s", face->name),
                                           value, LLVMInternalLinkage);
    LLVMReplaceAllUsesWith(face->code, code);
    LLVMDeleteGlobal(face->code);
    return code;
}

static interface begin_interface(og_unit *unit, const og_graph *graph)
{
    interface face = {.unit = unit,
                      .graph = graph,
                      .name = og_function_name(graph, unit->options),
                      .code = LLVMAddGlobal(unit->module, unit->i8, ""),
                      .is_plain =
                          !og_graph_weight_bytes(graph) && !og_sizes_are_drawn(graph->program)};
    if (unit->options->anonymous)
        return face;
    og_signatures signatures = og_graph_signatures(graph, unit->options);
    og_each (signature, signatures)
        emit_public_function(&face, signature);
    /* The descriptor is the first member of the code. */
    const char *name = og_format(unit->arena, "%s_descriptor", face.name);
    LLVMAddAlias2(unit->module, LLVMArrayType2(unit->i8, sizeof(og_graph_descriptor)), 0, face.code,
                  name);
    /* Microsoft's compilers reach a DLL's data through this, and the header serves archives too. */
    if (unit->options->target.system == OG_WINDOWS)
        og_define_constant(unit, og_format(unit->arena, "__imp_%s", name), face.code,
                           LLVMExternalLinkage);
    return face;
}

bool og_emit_interface(og_unit *unit, og_module *module)
{
    /* Public names come first: LLVM renames whichever of two namesakes is second. */
    int count = module->graphs.count;
    interface *faces = OG_ARRAY(unit->arena, interface, count);
    for (int i = 0; i < count; i++)
        faces[i] = begin_interface(unit, module->graphs.items[i]);

    shared_parts shared = {0};
    if (og_module_weight_bytes(module)) {
        shared.weights = import(unit, og_weights_symbol(module, unit->options));
        shared.weights_state = og_define_state(unit, "og_weights.state");
    }
    LLVMValueRef *codes = OG_ARRAY(unit->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        if (!(codes[i] = emit_code(&faces[i], &shared)))
            return false;
    /* Weak, so that two archives can be linked into one program. */
    LLVMValueRef graphs = define_array(unit, codes, count);
    LLVMValueRef library = og_define_constant(
        unit, "og_library", RECORD(unit, og_i32(unit, OG_ABI_VERSION), og_i32(unit, count), graphs),
        LLVMWeakAnyLinkage);
    if (unit->options->target.system == OG_WINDOWS)
        LLVMSetComdat(library, LLVMGetOrInsertComdat(unit->module, "og_library"));
    return unit->diags->error_count == 0;
}
