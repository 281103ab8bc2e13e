/* Tiles for contractions: on tensor cores where a microkernel suits the factors, and else by plain
 * multiplications. */
#include "passes/schedule/gpu/gpu.h"
#include "target/microkernels.h"

enum {
    WIDEST_TILE = 128,
    SMALL_TILE = 64,
    STEPS_IN_A_TILE = 2,
    ENOUGH_BLOCKS = 128, /* to give each multiprocessor of a large GPU about one */
    THINNEST = 8,        /* a thinner product would leave most of each tile empty */
};

/* What a microkernel multiplies, and what the sums of each step are then scaled by. */
typedef struct {
    const og_value *left, *right, *left_scale, *right_scale, *right_zero;
} operands;

static double estimate(og_expr_list loops)
{
    double extent = 1;
    og_each (loop, loops)
        extent *= (double)og_likely_extent(og_loop_extent(*loop), OG_TYPICAL_EXTENT);
    return extent;
}

/* Whether a value, which may be NULL, stays the same for each step of `dtype` elements. */
static bool is_steady(const og_value *value, og_expr_list k, og_dtype dtype)
{
    int64_t terms = 1, step = OG_GPU_STEP_BYTES / og_dtype_bytes(dtype);
    if (!value || !(value->loops & OG_INNER_LOOPS))
        return true;
    for (int i = k.count - 1; !(value->loops & k.items[i]->loops); i--) {
        const og_expr *extent = og_loop_extent(k.items[i]);
        terms = og_expr_is_constant(extent) ? terms * (extent->constant % step) % step : terms;
    }
    return terms == 0;
}

static bool find_bytes(og_values *values, const og_contraction *c, operands *found)
{
    const og_factor *left = &c->left, *right = &c->right;
    *found = (operands){left->element, right->element, left->scale, right->scale,
                        right->zero ? og_value_cast(values, right->zero, OG_F32) : NULL};
    return og_is_byte(left->element->dtype) && og_is_byte(right->element->dtype) &&
           (c->sum->dtype == OG_I32 ||
            (c->block.count && is_steady(left->scale, c->k, OG_I8) &&
             is_steady(right->scale, c->k, OG_I8) && is_steady(right->zero, c->k, OG_I8)));
}

/* A difference of two bytes is exact in f16, but not always in bf16. */
static bool find_halves(og_values *values, const og_contraction *c, operands *found)
{
    const og_factor *right = &c->right;
    *found = (operands){og_half_under(c->left.value), .right = og_half_under(right->value)};
    if (!found->left || found->right)
        return found->left;
    og_dtype dtype = found->left->dtype;
    if (!og_is_byte(right->element->dtype) || !is_steady(right->scale, c->k, dtype) ||
        (right->zero && (dtype != OG_F16 || !og_is_zero_point(right->zero))))
        return false;
    const og_value *whole = og_value_cast(values, right->element, OG_F32);
    if (right->zero)
        whole =
            og_value_apply(values, OG_SUB, whole, og_value_cast(values, right->zero, OG_F32), NULL);
    found->right = og_value_cast(values, whole, dtype);
    found->right_scale = right->scale;
    return true;
}

/* Integers wrap, so they may be summed in a wider dtype or with another sign. */
static operands plain_operands(og_values *values, const og_contraction *c)
{
    og_dtype sum = c->sum->dtype;
    og_dtype dtype = og_dtype_is(sum, OG_FLOATING) ? sum
                     : og_dtype_bytes(sum) == 8    ? OG_I64
                                                   : OG_I32;
    return (operands){og_value_cast(values, c->left.value, dtype),
                      .right = og_value_cast(values, c->right.value, dtype)};
}

static og_microkernel_list find_tensor_cores(og_program *program, const og_target *target,
                                             const og_contraction *c, operands *found)
{
    og_arena *arena = program->graph->arena;
    if (find_bytes(&program->values, c, found) || find_halves(&program->values, c, found)) {
        og_microkernel_list rows = og_find_mma(arena, found->left->dtype, found->right->dtype);
        if (rows.count)
            return rows;
    }
    *found = (operands){c->left.value, .right = c->right.value};
    return target->tf32 && c->sum->dtype == OG_F32 ? og_find_mma(arena, OG_F32, OG_F32)
                                                   : (og_microkernel_list){0};
}

static int fitting_tile(double extent, int most)
{
    int tile = OG_GPU_WARP_COLUMNS;
    while (tile < most && tile < extent)
        tile *= 2;
    return tile;
}

/* Large tiles load less for each product, but take more registers and make fewer blocks. */
static void choose_tile(og_exprs *pool, og_gpu_product *p, bool is_small)
{
    const og_contraction *c = &p->contraction;
    double m = estimate(c->m), n = estimate(c->n);
    bool fills_gpu = estimate(c->batch) * m * n >= ENOUGH_BLOCKS * WIDEST_TILE * WIDEST_TILE ||
                     !og_expr_is_constant(og_iteration_count(pool, c->m));
    int most = fills_gpu && !is_small ? WIDEST_TILE : SMALL_TILE;
    p->height = fitting_tile(m, most);
    p->width = fitting_tile(n, most);
    int least = OG_BLOCK / OG_WARP * OG_GPU_MMA_ROWS * OG_GPU_WARP_COLUMNS;
    while (p->height * p->width < least)
        *(m / p->height > n / p->width ? &p->height : &p->width) *= 2;
}

static const og_gpu_tile *add_scales(const og_gpu_stager *s, const og_value *scales,
                                     og_gpu_range side, int width)
{
    og_gpu_product *p = &s->variant->product;
    return scales ? og_gpu_add_tile(s, &p->ring,
                                    (og_gpu_tile){scales, s->variant->inner, side, STEPS_IN_A_TILE,
                                                  width, p->ring.terms / STEPS_IN_A_TILE,
                                                  .steps_by_lines = true})
                  : NULL;
}

static const og_expr *count_tiles(og_graph *graph, og_gpu_variant *variant, og_gpu_range range,
                                  int tile)
{
    og_exprs *pool = graph->exprs;
    const og_expr *count =
        og_gpu_name(graph, variant, og_expr_ceil_div(pool, range.items, og_int(pool, tile)));
    variant->blocks = og_expr_mul(pool, variant->blocks, count);
    return count;
}

static og_gpu_variant *add_variant(og_graph *graph, const og_kernel *kernel,
                                   const og_contraction *c, const og_microkernel *microkernel,
                                   operands o, og_gpu_demands demands, og_gpu_schedule *out)
{
    og_gpu_stager s = og_gpu_begin_staging(graph, kernel, demands, OG_GPU_PRODUCT, out);
    og_gpu_variant *variant = s.variant;
    og_gpu_product *p = &variant->product;
    *p = (og_gpu_product){*c, .microkernel = microkernel};
    variant->sm = (int)microkernel->needs;
    choose_tile(graph->exprs, p, !demands || o.right_scale || og_dtype_bytes(microkernel->sum) > 4);
    variant->outer = og_gpu_range_of(graph, variant, c->batch);
    variant->inner = og_gpu_range_of(graph, variant, c->k);
    og_gpu_range m = og_gpu_range_of(graph, variant, c->m);
    og_gpu_range n = og_gpu_range_of(graph, variant, c->n);
    variant->blocks = variant->outer.items;
    p->tiles_across = count_tiles(graph, variant, n, p->width);
    p->tiles_down = count_tiles(graph, variant, m, p->height);

    int terms = STEPS_IN_A_TILE * OG_GPU_STEP_BYTES / og_dtype_bytes(microkernel->left);
    p->ring = (og_gpu_ring){variant->inner.items, .terms = terms};
    p->left = og_gpu_add_factor(
        &s, &p->ring, (og_gpu_factor){o.left, m, variant->inner, p->height, .terms = terms});
    p->right = og_gpu_add_factor(
        &s, &p->ring, (og_gpu_factor){o.right, n, variant->inner, p->width, .terms = terms});
    p->left_scale = add_scales(&s, o.left_scale, m, p->height);
    p->right_scale = add_scales(&s, o.right_scale, n, p->width);
    p->right_zero = add_scales(&s, o.right_zero, n, p->width);
    p->results = (og_gpu_results){m, n, .sum = c->sum};
    p->results.lanes = og_gpu_result_lanes(&s, &p->results);
    return variant;
}

/* A decoder's step has a row or two, and is then a reduction. */
static void add_thin_variant(og_graph *graph, const og_kernel *kernel, const og_contraction *c,
                             og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    const og_expr *is_thin =
        og_expr_less(pool, og_iteration_count(pool, c->m), og_int(pool, THINNEST));
    if (is_thin->max == 0 || c->m.count > 1)
        return;
    og_gpu_schedule thin = {0};
    og_gpu_schedule_reduce(graph, kernel, &thin);
    og_gpu_variant *variant = thin.variants.items[0];
    variant->condition = og_expr_min(pool, variant->condition, is_thin);
    OG_PUSH(graph->arena, out->variants, variant);
    out->scratch_bytes = og_expr_mul(pool, thin.scratch_bytes, is_thin);
}

bool og_gpu_is_tiled(const og_contraction *c)
{
    return estimate(c->m) >= THINNEST && estimate(c->n) >= THINNEST;
}

bool og_gpu_has_tensor_cores(og_program *program, const og_target *target, const og_contraction *c)
{
    return og_gpu_is_tiled(c) && find_tensor_cores(program, target, c, &(operands){0}).count;
}

bool og_gpu_schedule_product(og_program *program, const og_target *target, const og_kernel *kernel,
                             og_gpu_schedule *out)
{
    og_graph *graph = program->graph;
    og_contraction c;
    if (!og_find_contraction(graph->arena, kernel, &c) || !og_gpu_is_tiled(&c))
        return false;
    if (!out->blas)
        add_thin_variant(graph, kernel, &c, out);
    operands narrow, plain = plain_operands(&program->values, &c);
    const og_microkernel *fma = og_gpu_fma(plain.left->dtype);
    og_microkernel_list rows = find_tensor_cores(program, target, &c, &narrow);
    const og_gpu_variant *best =
        add_variant(graph, kernel, &c, rows.count ? rows.items[0] : fma,
                    rows.count ? narrow : plain, OG_GPU_DEMANDS_SIZES, out);
    if (rows.count > 1 || (rows.count && best->condition->min == 0))
        add_variant(graph, kernel, &c, rows.items[rows.count - 1], narrow, OG_GPU_DEMANDS_ALIGNMENT,
                    out);
    if (!og_gpu_always_applies(graph, best))
        add_variant(graph, kernel, &c, fma, plain, OG_GPU_DEMANDS_NOTHING, out);
    return true;
}
