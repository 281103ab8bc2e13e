/* Checks what code generation takes for granted of a schedule. Each check returns the first fault
 * that it finds, or NULL. */
#include "ir/kernel/access.h"
#include "ir/schedule/schedule.h"

static bool is_power_of_two(int number)
{
    return number > 0 && !(number & (number - 1));
}

static og_loop_set set_of(og_expr_list loops)
{
    og_loop_set set = 0;
    og_each (loop, loops)
        set |= (*loop)->loops;
    return set;
}

static og_loop_set set_with(const og_expr *loop)
{
    return loop ? loop->loops : 0;
}

static const char *check_sweep(og_exprs *pool, const og_cpu_schedule *schedule, og_sweep sweep)
{
    int least = sweep.narrow ? sweep.narrow : sweep.wide, most = sweep.wide ? sweep.wide : least;
    if (!is_power_of_two(least) || !is_power_of_two(most) || least > most || most > OG_MAX_LANES)
        return "has a sweep of an impossible width";
    if (!schedule->vector)
        return most == 1 ? NULL : "has lanes, and no loop for them";
    if (!schedule->along_rows && schedule->block % most)
        return "has blocks that are not whole vectors";
    const og_expr *rest = og_expr_mod(pool, og_loop_extent(schedule->vector), og_int(pool, least));
    bool has_tail = sweep.tail == OG_TAIL_MASKED || sweep.tail == OG_TAIL_OVERLAPPED;
    return has_tail || og_expr_is(rest, 0) ? NULL : "leaves the end of its vector loop undone";
}

static const char *check_stages(og_exprs *pool, const og_cpu_schedule *schedule)
{
    const og_kernel *kernel = schedule->kernel;
    if (kernel->stages.count && !schedule->stages)
        return "has no schedule for its stages";
    for (int i = 0; i < kernel->stages.count; i++) {
        const og_cpu_stage *stage = &schedule->stages[i];
        const char *fault = check_sweep(pool, schedule, stage->sweep);
        if (fault)
            return fault;
        if (stage->sweep.tail == OG_TAIL_OVERLAPPED && kernel->stages.items[i].reductions.count)
            return "reduces some elements twice";
        if (stage->streams > 1 && kernel->stages.items[i].stores.count)
            return "stores out of order";
    }
    return NULL;
}

/* Ranges go on narrowing, so one count can have two forms if it is made twice. */
static bool is_same_count(const og_expr *a, const og_expr *b)
{
    static const int64_t sizes[] = {1, 3, 64, 1025, 40001};
    for (int i = 0; i < OG_COUNT(sizes) && a != b; i++)
        if (og_expr_estimate(a, sizes[i]) != og_expr_estimate(b, sizes[i]))
            return false;
    return true;
}

static const char *check_grid(og_graph *graph, const og_cpu_schedule *schedule)
{
    const og_kernel *kernel = schedule->kernel;
    if (schedule->along_rows && schedule->vector != og_last_loop(kernel->inner))
        return "has its lanes along an inner loop that is not the last";
    og_loop_set cut = set_with(schedule->across) | (set_with(schedule->vector) & OG_OUTER_LOOPS);
    if ((set_of(schedule->rows) ^ cut) != set_of(kernel->outer))
        return "does not run each outer loop once";
    og_expr_list grid = og_grid_of(graph, schedule);
    if (!is_same_count(schedule->tasks, og_expr_product(graph->exprs, grid.items, grid.count)))
        return "has not one task for each point of its grid";
    if (schedule->locals.count > OG_MAX_LOCALS)
        return "has too many locals";
    og_access_list accesses = og_accesses(graph->arena, kernel);
    og_each (access, accesses)
        if (access->slot >= kernel->slots.count + schedule->locals.count)
            return "uses a local that it lacks";
    if (kernel->kind == OG_KERNEL_RECURRENCE || kernel->kind == OG_KERNEL_COMPRESS)
        return schedule->sweep.tail == OG_TAIL_OVERLAPPED ? "makes some trips twice" : NULL;
    return check_stages(graph->exprs, schedule);
}

static const char *check_tiling(og_exprs *pool, const og_cpu_product *p, const og_tiling *tiling)
{
    og_expr_list k = p->contraction.k;
    if (tiling->right->dtype != p->microkernel->right)
        return "gives its microkernel a right factor of another dtype";
    int64_t terms = tiling->unroll;
    for (int i = tiling->rolled; i < k.count; i++)
        terms *= og_loop_extent(k.items[i])->max;
    const og_expr *last =
        tiling->rolled ? og_loop_extent(k.items[tiling->rolled - 1]) : og_int(pool, 1);
    if (terms % p->microkernel->kr ||
        !og_expr_is(og_expr_mod(pool, last, og_int(pool, tiling->unroll)), 0))
        return "takes its terms in steps that do not come out even";
    if (tiling->rolled < og_loops_outside_sums(p) ||
        (tiling->unroll > 1 && tiling->rolled == og_loops_outside_sums(p)))
        return "sums several blocks under one scale";
    og_each (tile, tiling->tiles)
        if (tile->rows > p->microkernel->mr || tile->across > OG_MOST_TILES_ACROSS)
            return "has a tile that is larger than its microkernel";
    return tiling->tiles.count ? NULL : "has no tiles";
}

static const char *check_product(og_exprs *pool, const og_cpu_schedule *schedule)
{
    const og_cpu_product *p = schedule->product;
    int mr = p->microkernel->mr;
    if (p->microkernel->sum != (p->block_sum ? p->block_sum : p->contraction.sum)->dtype ||
        p->microkernel->left != p->left->dtype)
        return "has a microkernel for another dtype";
    if (mr > OG_LARGEST_MR || p->panels.width % p->nr ||
        (p->slice && p->direct.rolled == 1 && p->slice % p->direct.unroll) ||
        schedule->block % p->panels.width)
        return "has tiles, slices and blocks that do not fit in one another";
    const char *fault = p->is_staged->min < 1 ? check_tiling(pool, p, &p->direct) : NULL;
    return fault || p->is_staged->max < 1 ? fault : check_tiling(pool, p, &p->staged);
}

static const char *check_attention(const og_cpu_attention *a)
{
    if (a->chunk_length)
        return og_padded_head(a->parts.columns) % a->tiles[0].lanes || a->block % a->tiles[0].rows
                   ? "has tiles that do not fit its chunks"
                   : NULL;
    for (int i = 0; i < OG_COUNT(a->tiles); i++)
        if (a->tiles[i].rows > OG_LARGEST_MR || a->block % a->tiles[i].rows ||
            a->width % a->tiles[i].lanes)
            return "has tiles that do not fit its blocks";
    return NULL;
}

static const char *check_cpu(og_graph *graph, const og_step *step, const og_cpu_schedule *schedule)
{
    if ((schedule->kernel->kind == OG_KERNEL_CONTRACT) != (schedule->product != NULL) ||
        (schedule->kernel->kind == OG_KERNEL_ATTENTION) != (schedule->attention != NULL))
        return "has the schedule of another kind of kernel";
    if (schedule->scratch_cells &&
        schedule->scratch_cells != (step->scratch ? step->scratch->shape.extents[0] : NULL))
        return "has other scratch than it needs";
    const char *fault = check_sweep(graph->exprs, schedule, schedule->sweep);
    return fault                 ? fault
           : schedule->attention ? check_attention(schedule->attention)
           : schedule->product   ? check_product(graph->exprs, schedule)
                                 : check_grid(graph, schedule);
}

static bool has_bank_conflicts(const og_gpu_tile *tile)
{
    int chunks = og_gpu_chunks(tile);
    for (int chunk = 0; chunk < chunks; chunk++) {
        unsigned banks = 0;
        for (int line = 0; line < OG_GPU_BANK_CHUNKS; line++)
            banks |=
                1U << (line * chunks + (chunk ^ og_gpu_swizzle(tile, line))) % OG_GPU_BANK_CHUNKS;
        if (__builtin_popcount(banks) < OG_GPU_BANK_CHUNKS)
            return true;
    }
    return false;
}

static const char *check_ring(const og_gpu_ring *ring)
{
    og_each (tile, ring->tiles)
        if (has_bank_conflicts(*tile))
            return "has a tile with bank conflicts";
    return ring->stages * ring->stage_bytes > OG_GPU_SHARED_BYTES ? "needs too much shared memory"
                                                                  : NULL;
}

static const char *check_variant(const og_step *step, const og_gpu_variant *variant)
{
    if (!variant->blocks || variant->blocks->loops)
        return "has no grid that the host can work out";
    if (!is_power_of_two(variant->lanes) || (variant->lanes > 1) != (variant->vector != NULL))
        return "has an impossible number of lanes";
    if (variant->items_per_thread < 1 || variant->items_per_thread > OG_GPU_MOST_ITEMS)
        return "gives a thread an impossible number of items";
    if (variant->phases->max > 1 && !step->scratch)
        return "has phases, and no scratch";
    return variant->strategy == OG_GPU_PRODUCT           ? check_ring(&variant->product.ring)
           : variant->strategy == OG_GPU_TILED_ATTENTION ? check_ring(&variant->attention.ring)
                                                         : NULL;
}

static const char *check_variants(const og_step *step, og_gpu_variants variants)
{
    og_each (variant, variants) {
        const char *fault = check_variant(step, *variant);
        if (fault)
            return fault;
    }
    const og_gpu_variant *last = variants.count ? variants.items[variants.count - 1] : NULL;
    return last && last->condition->min > 0 && last->lanes == 1 && !last->alignments.count &&
                   !last->sm
               ? NULL
               : "has no variant that always applies";
}

static const char *check_step(og_graph *graph, const og_step *step)
{
    const og_schedule *schedule = step->schedule;
    if (!schedule)
        return step->kind == OG_STEP_KERNEL ? "has no schedule" : NULL;
    const char *fault = NULL;
    og_each (cpu, schedule->cpus)
        for (const og_cpu_schedule *choice = *cpu; choice && !fault; choice = choice->fallback)
            fault = check_cpu(graph, step, choice);
    if (schedule->gpu)
        fault = check_variants(step, schedule->gpu->variants);
    if (!fault && schedule->gpu && schedule->gpu->blas && schedule->gpu->blas->epilogue)
        fault = check_variants(step, schedule->gpu->epilogue);
    return fault;
}

bool og_verify_schedules(const og_program *program, og_diags *diags)
{
    og_graph *graph = program->graph;
    for (int i = 0; i < program->steps.count; i++) {
        const char *fault = check_step(graph, &program->steps.items[i]);
        if (fault)
            return og_error(diags, graph->span, "internal error: step %d of '%s' %s", i,
                            graph->name, fault);
    }
    return true;
}
