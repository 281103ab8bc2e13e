/* Reductions. A group of a block's threads shares each outer iteration, or row, and its members
 * take the inner items in turn. Where memory runs along the inner loops the members are neighbours;
 * where it runs along the outer ones, neighbours belong to different groups.
 *
 * A short row is held in registers from stage to stage. When rows are too few to fill the GPU, each
 * is split into parts, and the kernel is launched once for each stage: phase k combines the parts'
 * results for the stages before k, from the scratch, and leaves its own there. */
#include "codegen/cuda/kernel.h"

#include "codegen/llvm/compat.h"

enum {
    MOST_CHUNKS = 8,      /* the items that a thread has in hand at once */
    CHUNKS_IN_A_LOOP = 4, /* enough loads in flight to hide the wait for memory */
    HELD_CHUNKS = 2,      /* before a held row is given more threads */
    ROWS_PER_MEMBER = 8,  /* of a column, before it is given more threads */
    MOST_CHUNK_COST = 2400,
    /* Parts are no shorter than this, and only so many as to make about 1,024 blocks. */
    SHORTEST_PART = 8192,
    SHORTEST_COLUMN_PART = 128,
    MOST_PARTS = 1024,
    MOST_COLUMN_PARTS_IN_ALL = 1 << 17,
    PARTIAL_BYTES = 8,
};

typedef struct reducer {
    og_gpu gpu;
    const og_kernel *kernel;
    bool columns, held;
    int chunks;
    og_gpu_range outer, inner;
    const og_expr *parts;
    /* This thread's place: */
    LLVMValueRef members, group_size, member, row, part;
    og_gpu_point place;
    og_gpu_point points[MOST_CHUNKS];
} reducer;

static const og_expr *count_parts(og_graph *graph, const og_kernel *kernel)
{
    og_exprs *pool = graph->exprs;
    const og_expr *rows = og_iteration_count(pool, kernel->outer);
    const og_expr *length = og_iteration_count(pool, kernel->inner);
    bool columns = og_gpu_reads_columns(graph, kernel);
    const og_expr *by_length =
        og_expr_div(pool, length, og_int(pool, columns ? SHORTEST_COLUMN_PART : SHORTEST_PART));
    const og_expr *by_rows =
        og_expr_div(pool, og_int(pool, columns ? MOST_COLUMN_PARTS_IN_ALL : MOST_PARTS), rows);
    const og_expr *parts =
        og_expr_min(pool, og_expr_min(pool, by_length, by_rows), og_int(pool, MOST_PARTS));
    if (columns)
        parts = og_expr_min(
            pool, parts,
            og_expr_div(pool, og_expr_mul(pool, rows, length), og_int(pool, SHORTEST_PART)));
    return og_expr_max(pool, parts, og_int(pool, 1));
}

const og_expr *og_gpu_reduce_scratch(og_graph *graph, const og_kernel *kernel)
{
    og_exprs *pool = graph->exprs;
    const og_expr *parts = count_parts(graph, kernel);
    const og_expr *partials = og_expr_mul(pool, parts, og_iteration_count(pool, kernel->outer));
    partials = og_expr_mul(pool, partials, og_expr_less(pool, og_int(pool, 1), parts));
    return og_expr_scale(pool, partials, (int64_t)og_reduction_count(kernel) * PARTIAL_BYTES);
}

/* Sets the thread's place in the grid, and the grid's size. */
static void locate(reducer *r, og_gpu_power group)
{
    og_gpu *gpu = &r->gpu;
    og_unit *unit = gpu->unit;
    og_exprs *pool = gpu->exprs;
    og_gpu_variant *variant = gpu->variant;
    const og_expr *spread = r->parts; /* the blocks that share a row in this launch */
    if (r->parts->max > 1) {
        int stages = r->kernel->stages.count;
        variant->phase = og_expr_symbol(pool, "phase", 0, stages);
        variant->phases = og_expr_select(
            pool,
            og_expr_less(pool, og_int(pool, 1),
                         count_parts(gpu->module->program->graph, r->kernel)),
            og_int(pool, stages + (r->kernel->last.stores.count > 0)), og_int(pool, 1));
        spread = og_gpu_name(
            gpu, og_expr_select(pool, og_expr_less(pool, variant->phase, og_int(pool, stages)),
                                r->parts, og_int(pool, 1)));
    }
    const og_expr *groups =
        og_gpu_name(gpu, og_expr_div(pool, og_int(pool, OG_BLOCK), group.value));
    variant->blocks = og_expr_mul(pool, og_expr_ceil_div(pool, r->outer.items, groups), spread);

    LLVMValueRef one = og_gpu_int(gpu, 1), log = og_gpu_size(gpu, group.log), group_number;
    r->group_size = og_gpu_size(gpu, group.value);
    if (r->columns) {
        LLVMValueRef group_bits = og_sub(unit, og_gpu_size(gpu, groups), one);
        group_number = og_and(unit, gpu->thread, group_bits);
        r->members = og_sub(unit, og_gpu_int(gpu, OG_BLOCK - 1), group_bits);
        r->member =
            og_shift_right(unit, gpu->thread, og_sub(unit, og_gpu_int(gpu, OG_LOG_BLOCK), log));
    } else {
        group_number = og_shift_right(unit, gpu->thread, log);
        r->members = og_sub(unit, r->group_size, one);
        r->member = og_and(unit, gpu->thread, r->members);
    }
    LLVMValueRef row_block = og_gpu_divide(gpu, gpu->block, spread, &r->part);
    r->row = og_add(unit, og_mul(unit, row_block, og_gpu_size(gpu, groups)), group_number);
    r->place = og_gpu_locate(gpu, &r->outer, r->row);
    og_gpu_enter(gpu, &r->place);
}

/* Enough members for the length, but a warp of groups side by side, if there are that many. */
static og_gpu_power column_group(reducer *r)
{
    og_gpu *gpu = &r->gpu;
    og_exprs *pool = gpu->exprs;
    og_gpu_power wanted = og_gpu_threads_for(gpu, r->inner.items, ROWS_PER_MEMBER);
    og_gpu_power width =
        og_gpu_threads_for(gpu, og_expr_min(pool, r->outer.items, og_int(pool, OG_WARP)), 1);
    const og_expr *value =
        og_expr_min(pool, wanted.value, og_expr_div(pool, og_int(pool, OG_BLOCK), width.value));
    const og_expr *log =
        og_expr_min(pool, wanted.log, og_expr_sub(pool, og_int(pool, OG_LOG_BLOCK), width.log));
    value = og_gpu_name(gpu, value);
    return (og_gpu_power){value, og_gpu_name(gpu, log)};
}

static void locate_chunks(reducer *r, LLVMValueRef first)
{
    og_gpu *gpu = &r->gpu;
    og_unit *unit = gpu->unit;
    for (int i = 0; i < r->chunks; i++) {
        LLVMValueRef item = og_add(unit, first, og_mul(unit, r->group_size, og_gpu_int(gpu, i)));
        r->points[i] = og_gpu_locate(gpu, &r->inner, item);
        r->points[i].live = og_and(unit, r->points[i].live, r->place.live);
    }
}

static void accumulate(reducer *r, const og_value *reduced, LLVMValueRef total, LLVMValueRef value)
{
    og_unit *unit = r->gpu.unit;
    og_set(unit, total, og_combine(unit, reduced, og_get(unit, total), value));
}

/* Computes a stage's values whether the point is live or not, so that later stages can use them. */
static void hold_values(reducer *r, const og_stage *stage, og_gpu_point *point)
{
    og_gpu *gpu = &r->gpu;
    int scope = og_gpu_enter(gpu, point);
    og_each (reduced, stage->reductions)
        og_emit_value(&gpu->emitter, (*reduced)->operands[0]);
    og_value_list values = og_stage_values(gpu->unit->arena, stage);
    og_each (value, values)
        if (og_lookup(&gpu->emitter, *value))
            og_gpu_note(gpu, point, *value, og_lookup(&gpu->emitter, *value));
    og_close_scope(&gpu->emitter, scope);
}

static void emit_chunks(reducer *r, const og_stage *stage, const LLVMValueRef *totals)
{
    og_gpu *gpu = &r->gpu;
    og_unit *unit = gpu->unit;
    og_gpu_fetch(gpu, r->points, r->chunks, og_gpu_plain_loads(unit->arena, stage, OG_INNER_LOOPS));
    for (og_gpu_point *point = r->points; point < r->points + r->chunks; point++) {
        if (r->held)
            hold_values(r, stage, point);
        og_branch live = og_if(unit, point->live);
        int scope = og_gpu_enter(gpu, point);
        for (int i = 0; i < stage->reductions.count; i++) {
            const og_value *reduced = stage->reductions.items[i];
            accumulate(r, reduced, totals[i], og_emit_lanes(&gpu->emitter, reduced->operands[0]));
        }
        og_emit_stores(&gpu->emitter, stage);
        og_close_scope(&gpu->emitter, scope);
        og_end_if(unit, &live);
    }
}

/* A loop that a thread past the last row skips. */
static og_for begin_loop(reducer *r, LLVMValueRef begin, const og_expr *end, LLVMValueRef step)
{
    og_gpu *gpu = &r->gpu;
    LLVMValueRef own_end =
        og_choose(gpu->unit, r->place.live, og_gpu_size(gpu, end), og_gpu_int(gpu, 0));
    og_for loop = og_begin_for(gpu->unit, begin, own_end, 1);
    loop.step = step;
    return loop;
}

static void emit_own_items(reducer *r, const og_stage *stage, const LLVMValueRef *totals)
{
    og_gpu *gpu = &r->gpu;
    og_unit *unit = gpu->unit;
    if (r->held) {
        emit_chunks(r, stage, totals);
        return;
    }
    LLVMValueRef trip = og_mul(unit, r->group_size, og_gpu_int(gpu, r->chunks));
    LLVMValueRef begin = og_add(unit, og_mul(unit, r->part, trip), r->member);
    og_for loop =
        begin_loop(r, begin, r->inner.items, og_mul(unit, trip, og_gpu_size(gpu, r->parts)));
    locate_chunks(r, loop.counter);
    emit_chunks(r, stage, totals);
    og_end_for(unit, &loop);
}

static int result_lanes(const reducer *r)
{
    return r->columns ? r->gpu.variant->lanes : 1;
}

/* The scratch is [reduction, part, row]. `number` counts the reductions of all the stages. */
static LLVMValueRef partial_address(reducer *r, int number, LLVMValueRef part)
{
    og_gpu *gpu = &r->gpu;
    og_unit *unit = gpu->unit;
    part = og_add(unit, og_mul(unit, og_gpu_size(gpu, r->parts), og_gpu_int(gpu, number)), part);
    LLVMValueRef item = og_add(unit, og_mul(unit, part, og_gpu_size(gpu, r->outer.items)), r->row);
    return og_element(unit, LLVMArrayType2(unit->i64, (uint64_t)result_lanes(r)),
                      og_gpu_scratch(gpu), item);
}

static void emit_partials(reducer *r, const og_stage *stage, int number,
                          const LLVMValueRef *results)
{
    og_unit *unit = r->gpu.unit;
    og_for parts = begin_loop(r, r->member, r->parts, r->group_size);
    for (int i = 0; i < stage->reductions.count; i++) {
        const og_value *reduced = stage->reductions.items[i];
        LLVMTypeRef type = og_lanes_of(og_storage_type(unit, reduced->dtype), result_lanes(r));
        LLVMValueRef stored = og_load(unit, type, partial_address(r, number + i, parts.counter));
        accumulate(r, reduced, results[i], og_from_storage(unit, reduced->dtype, stored));
    }
    og_end_for(unit, &parts);
}

static LLVMValueRef *new_totals(reducer *r, const og_stage *stage, int lanes)
{
    og_unit *unit = r->gpu.unit;
    LLVMValueRef *totals = OG_ARRAY(unit->arena, LLVMValueRef, stage->reductions.count);
    for (int i = 0; i < stage->reductions.count; i++) {
        LLVMValueRef identity = og_gpu_identity(&r->gpu, stage->reductions.items[i], lanes);
        totals[i] = og_variable(unit, LLVMTypeOf(identity));
        og_set(unit, totals[i], identity);
    }
    return totals;
}

static og_branch if_leader(reducer *r)
{
    og_unit *unit = r->gpu.unit;
    return og_if(unit, og_and(unit, r->place.live, og_is_zero(unit, r->member)));
}

static void leave_partials(reducer *r, const og_stage *stage, int number)
{
    og_unit *unit = r->gpu.unit;
    og_branch leader = if_leader(r);
    for (int i = 0; i < stage->reductions.count; i++) {
        const og_value *reduced = stage->reductions.items[i];
        LLVMValueRef stored =
            og_to_storage(unit, reduced->dtype, og_lookup(&r->gpu.emitter, reduced));
        og_put(unit, partial_address(r, number + i, r->part), stored);
    }
    og_end_if(unit, &leader);
    LLVMBuildRetVoid(unit->builder);
}

/* `number` is that of the stage's first reduction. */
static void emit_stage(reducer *r, int position, int number)
{
    og_gpu *gpu = &r->gpu;
    og_unit *unit = gpu->unit;
    const og_stage *stage = &r->kernel->stages.items[position];
    LLVMValueRef *results = new_totals(r, stage, result_lanes(r));
    LLVMValueRef split = og_integer(unit->i1, false), earlier = split;
    if (gpu->variant->phase) {
        split = og_below(unit, og_gpu_int(gpu, 1), og_gpu_size(gpu, r->parts));
        earlier = og_below(unit, og_gpu_int(gpu, position), og_gpu_size(gpu, gpu->variant->phase));
    }

    og_branch branch = {0};
    if (gpu->variant->phase) {
        branch = og_if(unit, earlier);
        emit_partials(r, stage, number, results);
        og_else(unit, &branch);
    }
    LLVMValueRef *totals = new_totals(r, stage, gpu->variant->lanes);
    emit_own_items(r, stage, totals);
    for (int i = 0; i < stage->reductions.count; i++)
        og_set(unit, results[i],
               og_combine_lanes(unit, stage->reductions.items[i], og_get(unit, totals[i]),
                                result_lanes(r)));
    if (gpu->variant->phase)
        og_end_if(unit, &branch);

    for (int i = 0; i < stage->reductions.count; i++) {
        const og_value *reduced = stage->reductions.items[i];
        og_provide(&gpu->emitter, reduced,
                   og_gpu_combine(gpu, reduced, og_get(unit, results[i]), r->members));
    }
    if (gpu->variant->phase) {
        branch = og_if(unit, og_and(unit, split, LLVMBuildNot(unit->builder, earlier, "")));
        leave_partials(r, stage, number);
        og_end_if(unit, &branch);
    }
}

static void emit_last_stage(reducer *r)
{
    og_gpu *gpu = &r->gpu;
    const og_stage *final = &r->kernel->stages.items[r->kernel->stages.count - 1];
    if (!r->kernel->last.stores.count)
        return;
    if (final->stores.count) /* the other members may still be reading what this overwrites */
        og_block_barrier(gpu->unit);
    if (!r->columns) {
        gpu->emitter.vector = NULL;
        gpu->emitter.lanes = 1;
    }
    og_branch leader = if_leader(r);
    og_emit_stores(&gpu->emitter, &r->kernel->last);
    og_end_if(gpu->unit, &leader);
}

/* As many as the kernel's size allows, up to `most`. */
static int affordable_chunks(og_arena *arena, const og_gpu_variant *variant, int most)
{
    int cost = og_kernel_values(arena, variant->kernel).count * variant->lanes;
    while (most > 1 && most * cost > MOST_CHUNK_COST)
        most /= 2;
    return most;
}

/* With `held_chunks`, the variant's condition must promise that they cover a row. */
static void emit_variant(og_gpu_module *module, og_gpu_variant variant, int held_chunks,
                         og_gpu_variants *out)
{
    og_graph *graph = module->program->graph;
    const og_kernel *kernel = variant.kernel;
    reducer r = {
        .kernel = kernel, .columns = og_gpu_reads_columns(graph, kernel), .held = held_chunks > 0};
    og_gpu *gpu = &r.gpu;
    og_gpu_begin(gpu, module, variant);
    r.outer = og_gpu_range_of(gpu, kernel->outer);
    r.inner = og_gpu_range_of(gpu, kernel->inner);
    r.parts = r.held ? og_int(gpu->exprs, 1) : og_gpu_name(gpu, count_parts(graph, kernel));
    r.chunks = r.held ? held_chunks : affordable_chunks(graph->arena, &variant, CHUNKS_IN_A_LOOP);
    if (r.inner.items->max > 0 && r.inner.items->max < r.chunks)
        r.chunks = (int)r.inner.items->max;
    locate(&r, r.columns ? column_group(&r) : og_gpu_threads_for(gpu, r.inner.items, r.chunks));
    if (r.held)
        locate_chunks(&r, r.member);
    for (int i = 0, number = 0; i < kernel->stages.count; i++) {
        emit_stage(&r, i, number);
        number += kernel->stages.items[i].reductions.count;
    }
    emit_last_stage(&r);
    og_gpu_finish(gpu, r.held ? "_held" : "", out);
}

/* Emits a variant that holds its row, if that could pay. Says whether it replaces `variant`. */
static bool emit_held_variant(og_gpu_module *module, og_gpu_variant variant, og_gpu_variants *out)
{
    og_graph *graph = module->program->graph;
    og_exprs *pool = module->exprs;
    const og_kernel *kernel = variant.kernel;
    /* Threads past the end compute too, and must not report what they find. */
    if (kernel->stages.count < 2 || kernel->faults || og_gpu_reads_columns(graph, kernel))
        return false;
    const og_expr *items =
        og_expr_div(pool, og_iteration_count(pool, kernel->inner), og_int(pool, variant.lanes));
    int chunks = og_expr_is_constant(items) ? HELD_CHUNKS : CHUNKS_IN_A_LOOP;
    while (chunks < MOST_CHUNKS && items->min > chunks * OG_BLOCK)
        chunks *= 2;
    chunks = affordable_chunks(graph->arena, &variant, chunks);
    const og_expr *fits =
        og_expr_min(pool, og_expr_less(pool, og_int(pool, 0), items),
                    og_expr_at_most(pool, items, og_int(pool, chunks * OG_BLOCK)));
    if (fits->max == 0)
        return false;
    variant.condition = og_expr_min(pool, variant.condition, fits);
    emit_variant(module, variant, chunks, out);
    return fits->min > 0;
}

void og_gpu_emit_reduce(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out)
{
    og_graph *graph = module->program->graph;
    const og_expr *loop =
        og_last_loop(og_gpu_reads_columns(graph, kernel) ? kernel->outer : kernel->inner);
    og_gpu_variant fast = og_gpu_fast_variant(graph, kernel, loop, false);
    if (!emit_held_variant(module, fast, out))
        emit_variant(module, fast, 0, out);
    if (!og_gpu_always_applies(graph, &fast))
        emit_variant(module, og_gpu_general_variant(graph, kernel), 0, out);
}
