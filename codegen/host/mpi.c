#include "codegen/host/mpi.h"

#include "codegen/values/emitter.h"
#include "ir/sharding/exchange.h"
#include "runtime/mpi/abi.h"

_Static_assert((int)OG_MESH_AXES == OG_MAX_MESH_RANK && (int)OG_BOX_AXES == OG_MAX_RANK &&
                   (int)OG_MESH_BROADCAST == OG_BROADCAST_SHARE &&
                   (int)OG_MESH_PARTIAL == OG_PARTIAL_SHARE,
               "the compiler and the runtime describe layouts alike");

static LLVMValueRef int32(const og_unit *unit, int value)
{
    return og_integer(unit->i32, value);
}

static LLVMValueRef int32_array(og_unit *unit, const int *values, int count)
{
    LLVMValueRef *elements = OG_ARRAY(unit->arena, LLVMValueRef, count);
    for (int i = 0; i < count; i++)
        elements[i] = int32(unit, values[i]);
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
        int32(unit, placement->mesh_rank), int32_array(unit, placement->mesh, OG_MESH_AXES),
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
    LLVMValueRef arguments[] = {host->call, int32(host->unit, sizes_need_exchanges)};
    return og_call_runtime(host->unit, "og_mpi_rank", host->unit->i64, arguments, 2);
}

/* An array in the body's frame. */
static LLVMValueRef store_extents(og_host *host, og_shape shape)
{
    og_unit *unit = host->unit;
    if (shape.rank == 0)
        return LLVMConstNull(unit->pointer);
    LLVMValueRef array = og_stack_array(unit, unit->i64, shape.rank);
    for (int axis = 0; axis < shape.rank; axis++) {
        LLVMValueRef extent = og_host_size(host, shape.extents[axis]);
        og_put(unit, og_element(unit, unit->i64, array, og_i64(unit, axis)), extent);
    }
    return array;
}

void og_emit_collective(og_host *host, const og_step *step, LLVMValueRef from, LLVMValueRef to)
{
    og_unit *unit = host->unit;
    const og_exchange *exchange = step->node->attributes.exchange;
    LLVMValueRef extents = store_extents(host, exchange->whole);
    LLVMValueRef arguments[] = {host->call,
                                layout_constant(unit, exchange->from),
                                layout_constant(unit, exchange->to),
                                int32(unit, exchange->mesh_axis),
                                int32(unit, (int)step->node->dtype),
                                int32(unit, exchange->whole.rank),
                                extents,
                                from,
                                to};
    og_host_try(
        host, og_call_runtime(unit, "og_mpi_exchange", unit->i32, arguments, OG_COUNT(arguments)));
}
