/* Running sums. A group of threads walks along each row in order. */
#include "codegen/cuda/kernel.h"

#include "codegen/llvm/compat.h"

typedef struct scanner {
    og_gpu *gpu;
    const og_value *running;
    og_value sum; /* describes the addition, for og_combine */
    LLVMTypeRef type;
    LLVMValueRef group_size, member, carry;
    LLVMValueRef base; /* the sum of the parts before this one, or NULL */
} scanner;

/* Adding -0 changes no number, where +0 would change a first element of -0. */
static LLVMValueRef nothing(const scanner *s)
{
    return og_emit_scalar(s->gpu->unit, og_scalar_from_float(s->sum.dtype, -0.0));
}

static LLVMValueRef add_if(scanner *s, LLVMValueRef wanted, LLVMValueRef earlier, LLVMValueRef own)
{
    return og_choose(s->gpu->unit, wanted, og_combine(s->gpu->unit, &s->sum, earlier, own), own);
}

/* Adds to each thread's sum those of the earlier warps of its group, and gives the group's total.
 */
static LLVMValueRef scan_warps(scanner *s, LLVMValueRef sum)
{
    og_gpu *gpu = s->gpu;
    og_unit *unit = gpu->unit;
    og_put(unit, og_gpu_shared(gpu, s->type, 0, OG_BLOCK, gpu->thread), og_get(unit, sum));
    og_block_barrier(unit);
    LLVMValueRef total = nothing(s), before = total;
    for (int last = OG_WARP - 1; last < OG_BLOCK; last += OG_WARP) {
        LLVMValueRef other = og_gpu_int(gpu, last);
        LLVMValueRef theirs =
            og_load(unit, s->type, og_gpu_shared(gpu, s->type, 0, OG_BLOCK, other));
        LLVMValueRef together =
            og_below(unit, LLVMBuildXor(unit->builder, other, gpu->thread, ""), s->group_size);
        total = add_if(s, together, theirs, total);
        before = og_choose(unit, og_below(unit, other, gpu->thread), total, before);
    }
    og_block_barrier(unit);
    og_set(unit, sum, og_combine(unit, &s->sum, before, og_get(unit, sum)));
    return total;
}

/* Turns each member's `sum` into the running sum, and moves the carry past the group. It is
 * Sklansky's scan, in which no sum falls unless a term is negative. */
static void scan_group(scanner *s, LLVMValueRef sum)
{
    og_gpu *gpu = s->gpu;
    og_unit *unit = gpu->unit;
    LLVMValueRef place = og_and(unit, gpu->thread, og_gpu_int(gpu, OG_WARP - 1));
    for (int step = 1; step < OG_WARP; step *= 2) {
        LLVMValueRef distance = og_gpu_int(gpu, step);
        og_branch needed = og_if(unit, og_below(unit, distance, s->group_size));
        LLVMValueRef is_upper =
            LLVMBuildIsNotNull(unit->builder, og_and(unit, place, distance), "");
        LLVMValueRef last_lower =
            LLVMBuildOr(unit->builder, og_and(unit, place, og_gpu_int(gpu, -2 * step)),
                        og_gpu_int(gpu, step - 1), "");
        LLVMValueRef own = og_get(unit, sum);
        og_set(unit, sum, add_if(s, is_upper, og_gpu_shuffle(gpu, "idx", own, last_lower), own));
        og_end_if(unit, &needed);
    }
    LLVMValueRef total = og_variable(unit, s->type);
    og_branch wide = og_if(unit, og_below(unit, og_gpu_int(gpu, OG_WARP), s->group_size));
    og_set(unit, total, scan_warps(s, sum));
    og_else(unit, &wide);
    LLVMValueRef last = LLVMBuildOr(unit->builder, gpu->thread,
                                    og_sub(unit, s->group_size, og_gpu_int(gpu, 1)), "");
    LLVMValueRef last_lane = og_and(unit, last, og_gpu_int(gpu, OG_WARP - 1));
    og_set(unit, total, og_gpu_shuffle(gpu, "idx", og_get(unit, sum), last_lane));
    og_end_if(unit, &wide);

    LLVMValueRef carry = og_get(unit, s->carry);
    og_set(unit, sum, og_combine(unit, &s->sum, carry, og_get(unit, sum)));
    og_set(unit, s->carry, og_combine(unit, &s->sum, carry, og_get(unit, total)));
}

static void scan_items(scanner *s, const og_gpu_range *inner, LLVMValueRef begin, LLVMValueRef end,
                       LLVMValueRef row_is_live, LLVMValueRef storing)
{
    og_gpu *gpu = s->gpu;
    og_unit *unit = gpu->unit;
    og_for loop = og_begin_for(unit, begin, end, 1);
    loop.step = s->group_size;
    LLVMValueRef item = og_add(unit, loop.counter, s->member), sum = og_variable(unit, s->type);
    og_gpu_point point = og_gpu_locate(gpu, inner, item);
    point.live = og_and(unit, row_is_live, og_below(unit, item, end));

    og_set(unit, sum, nothing(s));
    og_branch live = og_if(unit, point.live);
    int scope = og_gpu_enter(gpu, &point);
    og_set(unit, sum,
           og_emit_cast(unit, og_emit_value(&gpu->emitter, s->running->operands[0]),
                        s->running->dtype, s->sum.dtype));
    og_close_scope(&gpu->emitter, scope);
    og_end_if(unit, &live);

    scan_group(s, sum);
    LLVMValueRef result = og_get(unit, sum);
    if (s->base)
        result = og_combine(unit, &s->sum, og_get(unit, s->base), result);
    og_gpu_note(gpu, &point, s->running,
                og_emit_cast(unit, result, s->sum.dtype, s->running->dtype));
    point.live = og_and(unit, point.live, storing);
    og_gpu_store_if_live(gpu, &point, gpu->variant->kernel->stages.items);
    og_end_for(unit, &loop);
}

static LLVMValueRef partial_address(scanner *s, LLVMValueRef block)
{
    return og_element(s->gpu->unit, s->gpu->unit->i64, og_gpu_scratch(s->gpu), block);
}

/* A split row has whole blocks to itself, so the parts before this one are the blocks before it. */
static void carry_earlier_parts(scanner *s, LLVMValueRef part)
{
    og_gpu *gpu = s->gpu;
    og_unit *unit = gpu->unit;
    og_for blocks = og_begin_for(unit, og_sub(unit, gpu->block, part), gpu->block, 1);
    LLVMValueRef theirs = og_load(unit, s->type, partial_address(s, blocks.counter));
    og_set(unit, s->base, og_combine(unit, &s->sum, og_get(unit, s->base), theirs));
    og_end_for(unit, &blocks);
}

static void scan_parts(scanner *s, const og_gpu_range *inner, const og_expr *parts,
                       LLVMValueRef part, LLVMValueRef row_is_live)
{
    og_gpu *gpu = s->gpu;
    og_unit *unit = gpu->unit;
    og_exprs *pool = gpu->exprs;
    const og_gpu_variant *variant = gpu->variant;
    LLVMValueRef storing = og_is_zero(
        unit, og_gpu_size(gpu, og_expr_sub(pool, og_expr_offset(pool, variant->phases, -1),
                                           variant->phase)));
    s->base = og_variable_of(unit, nothing(s));
    og_branch branch = og_if(unit, storing);
    carry_earlier_parts(s, part);
    og_end_if(unit, &branch);

    LLVMValueRef span = og_gpu_size(gpu, og_expr_ceil_div(pool, inner->items, parts));
    LLVMValueRef begin = og_mul(unit, part, span);
    scan_items(s, inner, begin,
               og_least(unit, og_add(unit, begin, span), og_gpu_size(gpu, inner->items)),
               row_is_live, storing);

    branch = og_if(unit, og_and(unit, LLVMBuildNot(unit->builder, storing, ""),
                                og_is_zero(unit, gpu->thread)));
    og_put(unit, partial_address(s, gpu->block), og_get(unit, s->carry));
    og_end_if(unit, &branch);
}

void og_gpu_emit_scan(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_gpu_variant *variant = gpu->variant;
    scanner s = {gpu, .running = og_running_of(unit->arena, variant->kernel->stages.items)};
    s.sum = (og_value){.op = OG_ADD, .dtype = s.running->dtype};
    if (variant->rows.sums_in_f64 && s.sum.dtype == OG_F32)
        s.sum.dtype = OG_F64;
    s.type = og_register_type(unit, s.sum.dtype);
    const og_gpu_range *inner = &variant->inner;
    og_gpu_power group = variant->rows.group;
    const og_expr *parts = variant->rows.parts;

    LLVMValueRef part, row_block = og_gpu_divide(gpu, gpu->block, parts, &part);
    LLVMValueRef first_row = og_mul(unit, row_block, og_gpu_size(gpu, variant->rows.groups));
    LLVMValueRef row =
        og_add(unit, first_row, og_shift_right(unit, gpu->thread, og_gpu_size(gpu, group.log)));
    og_gpu_point place = og_gpu_locate(gpu, &variant->outer, row);
    og_gpu_enter(gpu, &place);
    s.group_size = og_gpu_size(gpu, group.value);
    s.member = og_and(unit, gpu->thread, og_sub(unit, s.group_size, og_gpu_int(gpu, 1)));
    s.carry = og_variable_of(unit, nothing(&s));
    if (variant->phase)
        scan_parts(&s, inner, parts, part, place.live);
    else
        scan_items(&s, inner, og_gpu_int(gpu, 0), og_gpu_size(gpu, inner->items), place.live,
                   og_integer(unit->i1, true));
}
