/* One row of a compression. What is kept is gathered in a local, without a branch, and then copied
 * out: a whole vector stored in place would spill into the next row's part. */
#include "codegen/cpu/kernels.h"

typedef struct {
    const og_value *kept;
    LLVMTypeRef element;
    LLVMValueRef local, count; /* the second is a variable */
} gatherer;

static void append(og_unit *unit, const gatherer *g, LLVMValueRef elements, LLVMValueRef how_many)
{
    LLVMValueRef count = og_get(unit, g->count);
    og_put(unit, og_element(unit, g->element, g->local, count), elements);
    og_set(unit, g->count,
           og_add(unit, count, LLVMBuildZExt(unit->builder, how_many, unit->i64, "")));
}

static void gather_lanes(og_task *task, void *state)
{
    const gatherer *g = state;
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    LLVMValueRef mask = og_emit_lanes(e, g->kept->operands[OG_KEPT_IF]);
    LLVMValueRef x =
        og_to_storage(unit, g->kept->dtype, og_emit_lanes(e, g->kept->operands[OG_KEPT_ELEMENT]));
    mask = e->mask ? og_and(unit, mask, e->mask) : mask;
    if (!task->schedule->compresses_vectors) {
        for (int lane = 0; lane < e->lanes; lane++)
            append(unit, g, og_take_lanes(unit, x, lane, 1, 1),
                   og_take_lanes(unit, mask, lane, 1, 1));
        return;
    }
    LLVMTypeRef type = LLVMTypeOf(x),
                word = LLVMIntTypeInContext(unit->context, (unsigned)e->lanes);
    LLVMValueRef arguments[] = {x, LLVMConstNull(type), mask};
    LLVMValueRef bits = LLVMBuildBitCast(unit->builder, mask, word, "");
    append(unit, g,
           og_call_intrinsic(unit, "llvm.x86.avx512.mask.compress", &type, 1, arguments, 3),
           og_call_intrinsic(unit, "llvm.ctpop", &word, 1, &bits, 1));
}

void og_emit_compression(og_task *task)
{
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    const og_cpu_schedule *schedule = task->schedule;
    const og_store *store = schedule->kernel->stages.items[0].stores.items;
    gatherer g = {store->value, og_storage_type(unit, store->value->dtype),
                  e->slots[schedule->kernel->slots.count], og_variable(unit, unit->i64)};
    og_set(unit, g.count, og_i64(unit, 0));
    og_emit_sweep(task, schedule->sweep, og_i64(unit, 0), og_extent(task, schedule->vector),
                  gather_lanes, &g);

    LLVMValueRef count =
        og_least(unit, og_get(unit, g.count), og_emit_value(e, g.kept->operands[OG_KEPT_ROOM]));
    LLVMBuildMemCpy(
        unit->builder,
        og_element(unit, g.element, e->slots[store->slot], og_emit_index(e, store->index)), 1,
        g.local, 1, og_mul(unit, count, og_i64(unit, og_dtype_bytes(g.kept->dtype))));
}
