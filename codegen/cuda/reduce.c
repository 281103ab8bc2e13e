/* Reductions. A group of a block's threads shares each outer iteration, or row, and its members
 * take the inner items in turn. Where memory runs along the inner loops the members are neighbours;
 * where it runs along the outer ones, neighbours belong to different groups.
 *
 * A short row is held in registers from stage to stage. When rows are too few to fill the GPU, each
 * is split into parts, and the kernel is launched once for each stage: phase k combines the parts'
 * results for the stages before k, from the scratch, and leaves its own there. */
#include "codegen/cuda/kernel.h"

#include "codegen/llvm/compat.h"

typedef struct reducer {
    og_gpu *gpu;
    const og_kernel *kernel;
    const og_gpu_rows *rows;
    int chunks;
    /* This thread's place: */
    LLVMValueRef members, group_size, member, row, part;
    og_gpu_point place;
    og_gpu_point points[OG_GPU_MOST_ITEMS];
} reducer;

/* Sets the thread's place in the grid. */
static void locate(reducer *r)
{
    og_gpu *gpu = r->gpu;
    og_unit *unit = gpu->unit;
    og_gpu_power group = r->rows->group;
    const og_expr *groups = r->rows->groups;
    LLVMValueRef one = og_gpu_int(gpu, 1), log = og_gpu_size(gpu, group.log), group_number;
    r->group_size = og_gpu_size(gpu, group.value);
    if (r->rows->columns) {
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
    LLVMValueRef row_block = og_gpu_divide(gpu, gpu->block, r->rows->spread, &r->part);
    r->row = og_add(unit, og_mul(unit, row_block, og_gpu_size(gpu, groups)), group_number);
    r->place = og_gpu_locate(gpu, &gpu->variant->outer, r->row);
    og_gpu_enter(gpu, &r->place);
}

static void locate_chunks(reducer *r, LLVMValueRef first)
{
    og_gpu *gpu = r->gpu;
    og_unit *unit = gpu->unit;
    for (int i = 0; i < r->chunks; i++) {
        LLVMValueRef item = og_add(unit, first, og_mul(unit, r->group_size, og_gpu_int(gpu, i)));
        r->points[i] = og_gpu_locate(gpu, &gpu->variant->inner, item);
        r->points[i].live = og_and(unit, r->points[i].live, r->place.live);
    }
}

static void accumulate(reducer *r, const og_value *reduced, LLVMValueRef total, LLVMValueRef value)
{
    og_unit *unit = r->gpu->unit;
    og_set(unit, total, og_combine(unit, reduced, og_get(unit, total), value));
}

/* Computes a stage's values whether the point is live or not, so that later stages can use them. */
static void hold_values(reducer *r, const og_stage *stage, og_gpu_point *point)
{
    og_gpu *gpu = r->gpu;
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
    og_gpu *gpu = r->gpu;
    og_unit *unit = gpu->unit;
    og_gpu_fetch(gpu, r->points, r->chunks, og_plain_loads(unit->arena, stage, OG_INNER_LOOPS));
    for (og_gpu_point *point = r->points; point < r->points + r->chunks; point++) {
        if (r->rows->held)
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
    og_gpu *gpu = r->gpu;
    LLVMValueRef own_end =
        og_choose(gpu->unit, r->place.live, og_gpu_size(gpu, end), og_gpu_int(gpu, 0));
    og_for loop = og_begin_for(gpu->unit, begin, own_end, 1);
    loop.step = step;
    return loop;
}

/* For each long f32 sum, an f64 that takes in what every trip has added up; else NULL. */
static LLVMValueRef *new_wide_totals(reducer *r, const og_stage *stage)
{
    og_unit *unit = r->gpu->unit;
    LLVMTypeRef type = og_lanes_of(unit->f64, r->gpu->variant->lanes);
    LLVMValueRef *wide = OG_ARRAY(unit->arena, LLVMValueRef, stage->reductions.count);
    for (int i = 0; r->rows->sums_in_f64 && i < stage->reductions.count; i++) {
        if (stage->reductions.items[i]->op == OG_ADD &&
            stage->reductions.items[i]->dtype == OG_F32) {
            wide[i] = og_variable_of(unit, LLVMConstNull(type));
        }
    }
    return wide;
}

static void emit_own_items(reducer *r, const og_stage *stage, const LLVMValueRef *totals)
{
    og_gpu *gpu = r->gpu;
    og_unit *unit = gpu->unit;
    if (r->rows->held) {
        emit_chunks(r, stage, totals);
        return;
    }
    LLVMValueRef *wide = new_wide_totals(r, stage);
    LLVMValueRef trip = og_mul(unit, r->group_size, og_gpu_int(gpu, r->chunks));
    LLVMValueRef begin = og_add(unit, og_mul(unit, r->part, trip), r->member);
    og_for loop = begin_loop(r, begin, gpu->variant->inner.items,
                             og_mul(unit, trip, og_gpu_size(gpu, r->rows->parts)));
    locate_chunks(r, loop.counter);
    emit_chunks(r, stage, totals);
    for (int i = 0; i < stage->reductions.count; i++) {
        if (!wide[i])
            continue;
        LLVMValueRef terms = og_get(unit, totals[i]);
        accumulate(r, stage->reductions.items[i], wide[i],
                   og_emit_cast(unit, terms, OG_F32, OG_F64));
        og_set(unit, totals[i], LLVMConstNull(LLVMTypeOf(terms)));
    }
    og_end_for(unit, &loop);
    for (int i = 0; i < stage->reductions.count; i++)
        if (wide[i])
            og_set(unit, totals[i], og_emit_cast(unit, og_get(unit, wide[i]), OG_F64, OG_F32));
}

static int result_lanes(const reducer *r)
{
    return r->rows->columns ? r->gpu->variant->lanes : 1;
}

/* The scratch is [reduction, part, row]. `number` counts the reductions of all the stages. */
static LLVMValueRef partial_address(reducer *r, int number, LLVMValueRef part)
{
    og_gpu *gpu = r->gpu;
    og_unit *unit = gpu->unit;
    part =
        og_add(unit, og_mul(unit, og_gpu_size(gpu, r->rows->parts), og_gpu_int(gpu, number)), part);
    LLVMValueRef item =
        og_add(unit, og_mul(unit, part, og_gpu_size(gpu, gpu->variant->outer.items)), r->row);
    return og_element(unit, LLVMArrayType2(unit->i64, (uint64_t)result_lanes(r)),
                      og_gpu_scratch(gpu), item);
}

static void emit_partials(reducer *r, const og_stage *stage, int number,
                          const LLVMValueRef *results)
{
    og_unit *unit = r->gpu->unit;
    og_for parts = begin_loop(r, r->member, r->rows->parts, r->group_size);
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
    og_unit *unit = r->gpu->unit;
    LLVMValueRef *totals = OG_ARRAY(unit->arena, LLVMValueRef, stage->reductions.count);
    for (int i = 0; i < stage->reductions.count; i++) {
        LLVMValueRef identity = og_gpu_identity(r->gpu, stage->reductions.items[i], lanes);
        totals[i] = og_variable_of(unit, identity);
    }
    return totals;
}

static og_branch if_leader(reducer *r)
{
    og_unit *unit = r->gpu->unit;
    return og_if(unit, og_and(unit, r->place.live, og_is_zero(unit, r->member)));
}

static void leave_partials(reducer *r, const og_stage *stage, int number)
{
    og_unit *unit = r->gpu->unit;
    og_branch leader = if_leader(r);
    for (int i = 0; i < stage->reductions.count; i++) {
        const og_value *reduced = stage->reductions.items[i];
        LLVMValueRef stored =
            og_to_storage(unit, reduced->dtype, og_lookup(&r->gpu->emitter, reduced));
        og_put(unit, partial_address(r, number + i, r->part), stored);
    }
    og_end_if(unit, &leader);
    LLVMBuildRetVoid(unit->builder);
}

/* `number` is that of the stage's first reduction. */
static void emit_stage(reducer *r, int position, int number)
{
    og_gpu *gpu = r->gpu;
    og_unit *unit = gpu->unit;
    const og_stage *stage = &r->kernel->stages.items[position];
    LLVMValueRef *results = new_totals(r, stage, result_lanes(r));
    LLVMValueRef split = og_integer(unit->i1, false), earlier = split;
    if (gpu->variant->phase) {
        split = og_below(unit, og_gpu_int(gpu, 1), og_gpu_size(gpu, r->rows->parts));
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
    og_gpu *gpu = r->gpu;
    const og_stage *final = &r->kernel->stages.items[r->kernel->stages.count - 1];
    if (!r->kernel->last.stores.count)
        return;
    if (final->stores.count) /* the other members may still be reading what this overwrites */
        og_block_barrier(gpu->unit);
    if (!r->rows->columns) {
        gpu->emitter.vector = NULL;
        gpu->emitter.lanes = 1;
    }
    og_branch leader = if_leader(r);
    og_emit_stores(&gpu->emitter, &r->kernel->last);
    og_end_if(gpu->unit, &leader);
}

void og_gpu_emit_reduce(og_gpu *gpu)
{
    const og_gpu_variant *variant = gpu->variant;
    const og_kernel *kernel = variant->kernel;
    reducer r = {gpu, kernel, &variant->rows, .chunks = variant->items_per_thread};
    locate(&r);
    if (r.rows->held)
        locate_chunks(&r, r.member);
    for (int i = 0, number = 0; i < kernel->stages.count; i++) {
        emit_stage(&r, i, number);
        number += kernel->stages.items[i].reductions.count;
    }
    emit_last_stage(&r);
}
