/* Chooses what a kernel fetches ahead, and what it writes around the cache. */
#include "passes/schedule/cpu/cpu.h"

enum {
    FARTHEST_AHEAD = 16384, /* bytes */
    MOST_PREFETCHES = 8,
    ROWS_AHEAD = 2,
    /* On AVX-512 servers, writing around the cache halves the speed of a kernel as costly as GELU.
     */
    COSTLIEST_WIDE_NONTEMPORAL = 16,
};

bool og_is_stream(og_exprs *pool, const og_cpu_schedule *schedule, const og_expr *index)
{
    og_expr_list lists[] = {schedule->kernel->outer, schedule->kernel->inner};
    for (int i = 0; i < OG_COUNT(lists); i++)
        og_each (loop, lists[i])
            if (!(index->loops & (*loop)->loops))
                return false;
    return !index->has_opaque && og_is_consecutive(pool, index, schedule->vector);
}

static void add_prefetch(og_arena *arena, og_cpu_schedule *schedule, og_prefetch prefetch)
{
    if (schedule->prefetches.count < MOST_PREFETCHES &&
        prefetch.slot < schedule->kernel->slots.count)
        OG_PUSH(arena, schedule->prefetches, prefetch);
}

/* While a kernel makes its later passes over one row, memory would stand idle, so the busiest of
 * them fetches the next row. Plain streams are left to the hardware: helping slowed a four-way
 * sum by a third. */
void og_choose_prefetches(og_graph *graph, og_cpu_schedule *schedule)
{
    og_exprs *pool = graph->exprs;
    const og_kernel *kernel = schedule->kernel;
    if (!schedule->along_rows || kernel->kind != OG_KERNEL_REDUCE || kernel->stages.count < 2)
        return;
    const og_stage *stages = kernel->stages.items, *last = &stages[kernel->stages.count - 1];
    int most = 0;
    for (const og_stage *stage = stages + 1; stage <= last; stage++) {
        /* The last has its own stores to wait for. */
        int cost = og_stage_cost(graph->arena, stage) * (stage == last ? 1 : 2);
        if (cost > most) {
            most = cost;
            schedule->prefetching = stage;
        }
    }

    og_value_list values = og_stage_values(graph->arena, &stages[0]);
    og_each (item, values) {
        const og_value *load = *item;
        if (load->kind != OG_VALUE_LOAD || !og_is_stream(pool, schedule, load->index))
            continue;
        const og_expr *ahead =
            og_expr_min(pool, og_iteration_count(pool, kernel->inner),
                        og_int(pool, FARTHEST_AHEAD / og_dtype_bytes(load->dtype)));
        add_prefetch(graph->arena, schedule,
                     (og_prefetch){load->slot, load->dtype, og_expr_add(pool, load->index, ahead)});
    }
    og_each (store, last->stores)
        if (schedule->prefetching != last && og_is_stream(pool, schedule, store->index))
            add_prefetch(graph->arena, schedule,
                         (og_prefetch){store->slot, store->value->dtype, store->index});
}

static bool runs_in_tiles(const og_step *step)
{
    og_each (buffer, step->buffers)
        if ((*buffer)->is_per_tile)
            return true;
    return false;
}

/* Of a slot's accesses that go steadily down its rows, the index of the one that gets there first.
 */
static const og_expr *leading_index(og_graph *graph, const og_cpu_schedule *schedule,
                                    og_access_list accesses, int slot)
{
    const og_expr *leader = NULL;
    og_each (access, accesses) {
        const og_expr *stride =
            og_expr_stride(graph->exprs, access->index, og_last_loop(schedule->rows));
        if (access->slot != slot || !stride || og_expr_is(stride, 0) || access->index->has_opaque ||
            !og_is_consecutive(graph->exprs, access->index, schedule->vector))
            continue;
        const og_expr *lead = leader ? og_expr_sub(graph->exprs, access->index, leader) : NULL;
        if (!lead || (!lead->loops && og_expr_estimate(lead, OG_TYPICAL_EXTENT) > 0))
            leader = access->index;
    }
    return leader;
}

/* A tile has only a short piece of each row of a whole tensor, which ends before the hardware has
 * learnt to follow it. */
void og_prefetch_next_rows(og_graph *graph, og_cpu_schedule *schedule, const og_step *step)
{
    og_exprs *pool = graph->exprs;
    if (schedule->kernel->kind != OG_KERNEL_MAP || !schedule->vector || !schedule->rows.count ||
        schedule->across || !runs_in_tiles(step))
        return;
    og_access_list accesses = og_accesses(graph->arena, schedule->kernel);
    for (int slot = 0; slot < step->buffers.count; slot++) {
        const og_buffer *buffer = step->buffers.items[slot];
        const og_expr *index =
            buffer->is_per_tile ? NULL : leading_index(graph, schedule, accesses, slot);
        if (!index)
            continue;
        const og_expr *ahead = og_expr_scale(
            pool, og_expr_stride(pool, index, og_last_loop(schedule->rows)), ROWS_AHEAD);
        add_prefetch(graph->arena, schedule,
                     (og_prefetch){slot, buffer->dtype, og_expr_add(pool, index, ahead)});
        schedule->prefetching = &schedule->kernel->last;
    }
}

/* Outputs past this size would leave the cache before anything read them, so they are written
 * around it, which also saves fetching the lines that they overwrite. */
static const int64_t nontemporal_bytes = 24 << 20;

static bool is_read(og_access_list accesses, int slot)
{
    og_each (access, accesses)
        if (access->load && access->slot == slot)
            return true;
    return false;
}

void og_choose_nontemporal_stores(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu)
{
    og_exprs *pool = graph->exprs;
    const og_kernel *kernel = schedule->kernel;
    const og_stage *stage =
        og_stage_of(kernel, kernel->stages.count ? kernel->stages.count - 1 : 0);
    const og_expr *points = og_expr_mul(pool, og_iteration_count(pool, kernel->outer),
                                        og_iteration_count(pool, kernel->inner));
    int64_t bytes = 0;
    og_each (store, stage->stores)
        bytes += og_dtype_bytes(store->value->dtype);
    if (!bytes || cpu->architecture != OG_X86_64 || kernel->kind == OG_KERNEL_SCATTER ||
        points->max < nontemporal_bytes / bytes)
        return;
    if (cpu->vector_bytes == 64 && schedule->cost > COSTLIEST_WIDE_NONTEMPORAL)
        return;
    schedule->nontemporal_from = nontemporal_bytes / bytes;
    og_access_list accesses = og_accesses(graph->arena, kernel);
    for (int slot = 0; slot < kernel->slots.count; slot++) {
        bool is_stored = false;
        og_each (store, stage->stores)
            is_stored |= store->slot == slot;
        if (is_stored && !is_read(accesses, slot))
            OG_PUSH(graph->arena, schedule->nontemporal_slots, slot);
    }
}
