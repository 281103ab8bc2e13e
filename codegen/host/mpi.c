#include "codegen/host/mpi.h"

#include "codegen/values/emitter.h"
#include "ir/sharding/exchange.h"
#include "runtime/mpi/abi.h"

_Static_assert((int)OG_MESH_AXES == OG_MAX_MESH_RANK && (int)OG_BOX_AXES == OG_MAX_RANK &&
                   (int)OG_MESH_BROADCAST == OG_BROADCAST_SHARE &&
                   (int)OG_MESH_PARTIAL == OG_PARTIAL_SHARE,
               "the compiler and the runtime describe layouts alike");

static LLVMValueRef int32_array(og_unit *unit, const int *values, int count)
{
    LLVMValueRef *elements = OG_ARRAY(unit->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        elements[i] = og_i32(unit, values[i]);
    return LLVMConstArray2(unit->i32, elements, (uint64_t)count);
}

/* An og_mesh_layout. Its text tells it from every other of the module. */
static LLVMValueRef layout_constant(og_unit *unit, const og_layout *layout)
{
    const og_placement *placement = layout->placement;
    const char *name = og_format(unit->arena, "layout.%s", og_layout_text(unit->arena, layout));
    LLVMValueRef known = LLVMGetNamedGlobal(unit->module, name);
    if (known)
        return known;
    LLVMValueRef fields[] = {
        og_define_constant(unit, "ranks",
                           int32_array(unit, placement->ranks, placement->rank_count),
                           LLVMPrivateLinkage),
        og_i32(unit, placement->mesh_rank), int32_array(unit, placement->mesh, OG_MESH_AXES),
        int32_array(unit, layout->shares, OG_MESH_AXES)};
    return og_define_constant(
        unit, name, LLVMConstStructInContext(unit->context, fields, OG_COUNT(fields), false),
        LLVMPrivateLinkage);
}

LLVMValueRef og_emit_rank(og_host *host)
{
    const og_program *program = host->program;
    bool sizes_need_exchanges = false;
    for (int i = 0; i < program->sizing_steps; i++) {
        const og_step *step = &program->steps.items[i];
        sizes_need_exchanges |= step->kind == OG_STEP_CALL && step->node->op == OG_COLLECTIVE;
    }
    LLVMValueRef arguments[] = {host->call, og_i32(host->unit, sizes_need_exchanges)};
    return og_call_runtime(host->unit, "og_mpi_rank", host->unit->i64, arguments, 2);
}

/* An array in the body's frame. */
static LLVMValueRef store_sizes(og_host *host, const og_expr *const *sizes, int count)
{
    og_unit *unit = host->unit;
    if (count == 0)
        return LLVMConstNull(unit->pointer);
    LLVMValueRef array = og_stack_array(unit, unit->i64, count);
    for (int i = 0; i < count; i++)
        og_put(unit, og_element(unit, unit->i64, array, og_i64(unit, i)),
               og_host_size(host, sizes[i]));
    return array;
}

/* An og_halo, or NULL. */
static LLVMValueRef store_halo(og_host *host, const og_node *node)
{
    enum { FIXED = offsetof(og_halo, piece) / sizeof(int64_t) };
    og_exprs *pool = host->emitter.exprs;
    const og_halo_reach *reach = node->attributes.exchange->halo;
    if (!reach)
        return LLVMConstNull(host->unit->pointer);
    const og_expr *words[FIXED + OG_MAX_RANK] = {og_int(pool, reach->axis), reach->extent,
                                                 og_int(pool, reach->step), reach->shift,
                                                 reach->span};
    for (int axis = 0; axis < node->shape.rank; axis++)
        words[FIXED + axis] = node->shape.extents[axis];
    return store_sizes(host, words, FIXED + node->shape.rank);
}

/* An og_exchange_code. */
static LLVMValueRef describe(og_unit *unit, const og_node *node, og_exchange_kernels kernels)
{
    const og_exchange *exchange = node->attributes.exchange;
    LLVMValueRef fields[] = {layout_constant(unit, exchange->from),
                             layout_constant(unit, exchange->to),
                             og_i32(unit, exchange->mesh_axis),
                             og_i32(unit, (int)node->dtype),
                             og_i32(unit, exchange->whole.rank),
                             og_i32(unit, exchange->takes_maximum),
                             og_i32(unit, kernels.copy),
                             og_i32(unit, kernels.sum)};
    return og_define_constant(
        unit, "", LLVMConstStructInContext(unit->context, fields, OG_COUNT(fields), false),
        LLVMPrivateLinkage);
}

void og_emit_collective(og_host *host, const og_step *step, const og_exchange_kernels *kernels)
{
    enum { ONLY_FOR_A_GPU = 2 };
    og_unit *unit = host->unit;
    const og_buffer *from = step->buffers.items[0], *to = step->buffers.items[1];
    og_shape whole = step->node->attributes.exchange->whole;
    LLVMValueRef arguments[8] = {
        host->call, describe(unit, step->node, kernels ? *kernels : (og_exchange_kernels){0})};
    LLVMValueRef *next = arguments + 2;
    *next++ = store_sizes(host, whole.extents, whole.rank);
    *next++ = store_halo(host, step->node);
    *next++ = og_buffer_address(host, from);
    *next++ = og_buffer_address(host, to);
    *next++ = og_host_size(host, from->bytes);
    *next = og_host_size(host, to->bytes);
    og_host_try(host, og_call_runtime(unit, kernels ? "og_nccl_collective" : "og_mpi_collective",
                                      unit->i32, arguments,
                                      OG_COUNT(arguments) - (kernels ? 0 : ONLY_FOR_A_GPU)));
}

void og_announce_risk(og_host *host, bool reads_data)
{
    og_unit *unit = host->unit;
    LLVMValueRef arguments[] = {host->call, og_i32(unit, reads_data)};
    if (host->program->graph->rank && !host->tiles)
        og_host_try(host, og_call_runtime(unit, "og_mpi_before_risk", unit->i32, arguments, 2));
}
