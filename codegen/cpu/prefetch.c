/* While a kernel makes its later passes over one row, memory would stand idle, so the busiest of
 * them fetches the next row. Plain streams are left to the hardware: helping slowed a four-way
 * sum by a third. */
#include "codegen/cpu/cpu.h"

enum {
    LINE = 64,
    FARTHEST_AHEAD = 16384, /* bytes */
    MOST_PREFETCHES = 8,
};

bool og_is_stream(og_exprs *pool, const og_cpu_plan *plan, const og_expr *index)
{
    og_expr_list lists[] = {plan->kernel->outer, plan->kernel->inner};
    for (int i = 0; i < OG_COUNT(lists); i++)
        og_each (loop, lists[i])
            if (!(index->loops & (*loop)->loops))
                return false;
    return !index->has_opaque && og_is_consecutive(pool, index, plan->vector);
}

static void add_prefetch(og_arena *arena, og_cpu_plan *plan, og_prefetch prefetch)
{
    if (plan->prefetches.count < MOST_PREFETCHES && prefetch.slot < plan->kernel->slots.count)
        OG_PUSH(arena, plan->prefetches, prefetch);
}

void og_plan_prefetches(og_graph *graph, og_cpu_plan *plan)
{
    og_exprs *pool = graph->exprs;
    const og_kernel *kernel = plan->kernel;
    if (!plan->along_rows || kernel->kind != OG_KERNEL_REDUCE || kernel->stages.count < 2)
        return;
    const og_stage *stages = kernel->stages.items, *last = &stages[kernel->stages.count - 1];
    int most = 0;
    for (const og_stage *stage = stages + 1; stage <= last; stage++) {
        /* The last has its own stores to wait for. */
        int cost = og_stage_cost(graph->arena, stage) * (stage == last ? 1 : 2);
        if (cost > most) {
            most = cost;
            plan->prefetching = stage;
        }
    }

    og_value_list values = og_stage_values(graph->arena, &stages[0]);
    og_each (item, values) {
        const og_value *load = *item;
        if (load->kind != OG_VALUE_LOAD || !og_is_stream(pool, plan, load->index))
            continue;
        const og_expr *ahead =
            og_expr_min(pool, og_iteration_count(pool, kernel->inner),
                        og_int(pool, FARTHEST_AHEAD / og_dtype_bytes(load->dtype)));
        add_prefetch(graph->arena, plan,
                     (og_prefetch){load->slot, load->dtype, og_expr_add(pool, load->index, ahead)});
    }
    og_each (store, last->stores)
        if (plan->prefetching != last && og_is_stream(pool, plan, store->index))
            add_prefetch(graph->arena, plan,
                         (og_prefetch){store->slot, store->value->dtype, store->index});
}

void og_emit_prefetch(og_unit *unit, LLVMValueRef address, og_cache_level level)
{
    LLVMValueRef arguments[] = {address, og_integer(unit->i32, 0), og_integer(unit->i32, level),
                                og_integer(unit->i32, 1)};
    og_call_intrinsic(unit, "llvm.prefetch", &unit->pointer, 1, arguments, 4);
}

void og_emit_prefetches(og_task *task, const og_stage *stage)
{
    og_unit *unit = task->unit;
    og_emitter *e = &task->emitter;
    if (stage != task->plan->prefetching || e->mask)
        return;
    og_each (prefetch, task->plan->prefetches) {
        int bytes = e->lanes * og_dtype_bytes(prefetch->dtype);
        if (2 * bytes < LINE)
            continue;
        LLVMValueRef base = e->slots[prefetch->slot], index = og_emit_index(e, prefetch->index);
        /* Lines that are written past the cache must not be brought into it. */
        LLVMValueRef streams = e->streaming ? e->streaming[prefetch->slot] : NULL;
        LLVMValueRef address =
            og_element(unit, og_storage_type(unit, prefetch->dtype), base, index);
        if (streams)
            address = og_choose(unit, streams, task->closure, address);
        for (int offset = 0; offset < bytes; offset += LINE)
            og_emit_prefetch(unit, og_element(unit, unit->i8, address, og_i64(unit, offset)),
                             OG_INTO_L1);
    }
}
