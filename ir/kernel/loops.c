/* Reshapes a kernel's loops to suit its indices. A reshape leaves `i // 64` and `i % 64` behind,
 * which vanish once `i` is two loops; and loops that every index takes together run faster as one.
 * Neither changes the order of the iterations. */
#include "ir/kernel/attention.h"

enum {
    MOST_LOOPS = 24,
    /* A concatenation is worth splitting a loop for if that leaves runs of whole vectors. */
    SHORTEST_RUN = 8,
};

typedef struct {
    og_exprs *exprs;
    const og_expr *loop;
    bool is_innermost, is_by_comparison;
    const og_expr *run; /* the extent of the inner of the two loops */
} split_search;

/* The run of `loop` over which a comparison with a constant does not change. */
static const og_expr *run_of_comparison(split_search *s, const og_expr *less)
{
    const og_expr *extent = og_loop_extent(s->loop);
    const og_expr *margin = og_expr_sub(s->exprs, less->rhs, less->lhs);
    const og_expr *below = og_expr_add(s->exprs, margin, s->loop);
    const og_expr *above = og_expr_sub(s->exprs, og_expr_offset(s->exprs, s->loop, 1), margin);
    const og_expr *edge = og_expr_is_constant(below) ? below : above;
    if (!s->is_innermost || !og_expr_is_constant(extent) || !og_expr_is_constant(edge) ||
        edge->constant <= 0)
        return NULL;
    int64_t run = og_gcd(extent->constant, edge->constant);
    return run >= SHORTEST_RUN ? og_int(s->exprs, run) : NULL;
}

/* The run of `loop` over which a quotient does not change. */
static const og_expr *run_of_division(split_search *s, const og_expr *division)
{
    const og_expr *stride = og_expr_stride(s->exprs, division->lhs, s->loop);
    if (division->rhs->loops || division->rhs->has_opaque || !stride ||
        !og_expr_is_constant(stride) || stride->constant == 0 || stride->constant == INT64_MIN)
        return NULL;
    const og_expr *step =
        og_int(s->exprs, stride->constant < 0 ? -stride->constant : stride->constant);
    if (!og_expr_is(og_expr_mod(s->exprs, division->rhs, step), 0))
        return NULL;
    return og_expr_div(s->exprs, division->rhs, step);
}

static void look_for_split(void *state, const og_expr *part)
{
    split_search *s = state;
    if ((s->run && !s->is_by_comparison) || !(part->loops & s->loop->loops))
        return;
    const og_expr *extent = og_loop_extent(s->loop);
    const og_expr *run = part->kind == OG_EXPR_LESS ? run_of_comparison(s, part)
                         : part->kind == OG_EXPR_DIV || part->kind == OG_EXPR_MOD
                             ? run_of_division(s, part)
                             : NULL;
    if (run && s->run) { /* one split has to serve all the parts of a concatenation */
        int64_t common = part->kind == OG_EXPR_LESS ? og_gcd(run->constant, s->run->constant) : 0;
        s->run = common >= SHORTEST_RUN ? og_int(s->exprs, common) : s->run;
    } else if (run && run != extent && run->min >= 0 && run->max > 1 &&
               og_expr_is(og_expr_mod(s->exprs, extent, run), 0)) {
        s->run = run;
        s->is_by_comparison = part->kind == OG_EXPR_LESS;
    }
}

static og_expr_list loops_of(const og_kernel *kernel, int first)
{
    return first == OG_FIRST_INNER ? kernel->inner : kernel->outer;
}

static const og_expr *add_loop(og_values *values, og_expr_list *loops, int first,
                               const og_expr *extent)
{
    const og_expr *loop = og_expr_loop(values->graph->exprs, first + loops->count, extent);
    if (loop->kind == OG_EXPR_LOOP)
        OG_PUSH(values->graph->arena, *loops, loop);
    return loop;
}

static og_kernel *with_loops(og_values *values, const og_kernel *kernel, int first,
                             og_expr_list loops, og_substitution *s)
{
    og_rewriter rewriter = og_substituting(values, s);
    og_kernel *copy = og_rewrite_kernel(&rewriter, kernel);
    *(first == OG_FIRST_INNER ? &copy->inner : &copy->outer) = loops;
    return copy;
}

/* Attention keeps its queries and its columns whole. Its heads part into groups that share keys. */
static bool may_split(og_values *values, const og_kernel *kernel, const og_expr *loop)
{
    return kernel->kind != OG_KERNEL_ATTENTION ||
           (og_attention_of(values->graph->arena, kernel).key->loops & loop->loops &
            OG_OUTER_LOOPS);
}

/* Splits one of the outer or the inner loops, or returns NULL. */
static og_kernel *split_a_loop(og_values *values, const og_kernel *kernel, int first)
{
    og_exprs *pool = values->graph->exprs;
    og_expr_list old = loops_of(kernel, first), loops = {0};
    og_expr_list indices = og_kernel_indices(values->graph->arena, kernel);
    split_search search = {.exprs = pool};
    for (int i = old.count - 1; i >= 0 && !search.run && old.count < MOST_LOOPS; i--) {
        if (!may_split(values, kernel, old.items[i]))
            continue;
        search.loop = old.items[i];
        search.is_innermost = i == old.count - 1;
        og_each (index, indices)
            og_expr_walk(*index, look_for_split, &search);
    }
    if (!search.run)
        return NULL;
    og_substitution s = {0};
    og_each (loop, old) {
        const og_expr *extent = og_loop_extent(*loop), **by = &s.by[(*loop)->number];
        if (*loop != search.loop) {
            *by = add_loop(values, &loops, first, extent);
            continue;
        }
        const og_expr *high =
            add_loop(values, &loops, first, og_expr_div(pool, extent, search.run));
        const og_expr *low = add_loop(values, &loops, first, search.run);
        *by = og_expr_add(pool, og_expr_mul(pool, high, search.run), low);
    }
    return with_loops(values, kernel, first, loops, &s);
}

static bool go_together(og_exprs *pool, og_expr_list indices, const og_expr *outer,
                        const og_expr *inner)
{
    og_each (index, indices) {
        const og_expr *across = og_expr_stride(pool, *index, outer);
        const og_expr *along = og_expr_stride(pool, *index, inner);
        if (!across || !along || across != og_expr_mul(pool, along, og_loop_extent(inner)))
            return false;
    }
    return true;
}

static og_kernel *merge_loops(og_values *values, og_kernel *kernel, int first)
{
    og_exprs *pool = values->graph->exprs;
    og_expr_list old = loops_of(kernel, first), loops = {0};
    og_expr_list indices = og_kernel_indices(values->graph->arena, kernel);
    og_substitution s = {0};
    const og_expr *extent = og_int(pool, 1);
    for (int i = 0; i < old.count; i++) {
        const og_expr *loop = old.items[i];
        extent = og_expr_mul(pool, extent, og_loop_extent(loop));
        if (i + 1 < old.count && go_together(pool, indices, loop, old.items[i + 1])) {
            s.by[loop->number] = og_int(pool, 0);
        } else {
            s.by[loop->number] = add_loop(values, &loops, first, extent);
            extent = og_int(pool, 1);
        }
    }
    return loops.count == old.count ? kernel : with_loops(values, kernel, first, loops, &s);
}

og_kernel *og_merge_inner_loops(og_values *values, og_kernel *kernel)
{
    return merge_loops(values, kernel, OG_FIRST_INNER);
}

og_kernel *og_simplify_loops(og_values *values, og_kernel *kernel)
{
    bool keeps_one_inner_loop =
        kernel->kind == OG_KERNEL_SCAN || kernel->kind == OG_KERNEL_SCATTER ||
        kernel->kind == OG_KERNEL_COMPRESS || kernel->kind == OG_KERNEL_RECURRENCE;
    for (int round = 0; round < MOST_LOOPS; round++) {
        og_kernel *split = split_a_loop(values, kernel, 0);
        if (!split && !keeps_one_inner_loop)
            split = split_a_loop(values, kernel, OG_FIRST_INNER);
        if (!split)
            break;
        kernel = split;
    }
    if (kernel->kind == OG_KERNEL_ATTENTION)
        return kernel;
    return og_merge_inner_loops(values, merge_loops(values, kernel, 0));
}
