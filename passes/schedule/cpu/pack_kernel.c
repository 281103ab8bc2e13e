/* Lays a factor out in panels, at run time. */
#include "passes/schedule/cpu/pack.h"

static const og_expr *add_loop(og_graph *graph, og_kernel *kernel, const og_expr *extent)
{
    const og_expr *loop = og_expr_loop(graph->exprs, kernel->outer.count, extent);
    if (loop->kind == OG_EXPR_LOOP)
        OG_PUSH(graph->arena, kernel->outer, loop);
    return loop;
}

/* Gives `pack` a loop like `loop`, unless that is the constant 0. */
static void mirror(og_graph *graph, og_kernel *pack, og_substitution *s, const og_expr *loop)
{
    if (loop->kind == OG_EXPR_LOOP)
        s->by[loop->number] = add_loop(graph, pack, og_loop_extent(loop));
}

static const og_value *once_only(const og_packing *p, const og_value *value)
{
    og_values *values = &p->program->values;
    og_substitution s = {0};
    s.by[p->words.loop->number] = p->words.position;
    og_rewriter in_words = og_substituting(values, &s);
    value = og_rewrite_value(&in_words, value);
    if (og_expr_is(p->words.is_new, 1))
        return value;
    return og_value_apply(values, OG_WHERE, og_value_index(values, OG_BOOL, p->words.is_new), value,
                          og_value_constant(values, (og_scalar){value->dtype, 0}));
}

/* Fills `count` panels from `first` on, as far as `lanes` of each: with the part, or with zeros. */
static og_kernel *filling(const og_packing *p, const char *suffix, const og_expr *first,
                          const og_expr *count, const og_expr *lanes, bool with_zeros)
{
    og_graph *graph = p->program->graph;
    og_exprs *pool = graph->exprs;
    og_values *values = &p->program->values;
    const og_part *part = p->parts.items;
    if (og_expr_is(count, 0))
        return NULL;
    og_kernel *pack = OG_NEW(graph->arena, og_kernel);
    *pack = (og_kernel){
        .kind = OG_KERNEL_MAP,
        .name = og_format(graph->arena, "%s_%s", p->kernel->name, suffix),
        .slots = p->multiply->slots,
        .draws = p->kernel->draws,
        .faults = p->kernel->faults,
    };
    og_substitution s = {0};
    og_each (loop, part->batch)
        mirror(graph, pack, &s, *loop);
    const og_expr *panel = og_expr_add(pool, first, add_loop(graph, pack, count));
    og_each (loop, part->depth)
        mirror(graph, pack, &s, *loop);
    if (part->in_words)
        mirror(graph, pack, &s, p->words.number);
    const og_expr *lane = add_loop(graph, pack, lanes);
    if (part->in_words)
        mirror(graph, pack, &s, p->words.term);
    const og_expr *column = og_expr_add(pool, og_expr_scale(pool, panel, p->panels.width), lane);
    s.by[p->panels.columns->number] = column;
    s.by[OG_PANEL_LOOP] = panel;
    s.by[OG_LANE_LOOP] = lane;

    og_rewriter rewriter = og_substituting(values, &s);
    const og_value *value =
        og_rewrite_value(&rewriter, part->in_words ? once_only(p, part->value) : part->value);
    if (with_zeros)
        value = og_value_constant(values, (og_scalar){value->dtype, 0});
    const og_expr *position =
        og_rewrite_index(&rewriter, og_packed_position(p, part, p->panels.panel, p->panels.lane));
    OG_PUSH(graph->arena, pack->last.stores, (og_store){p->kernel->slots.count, position, value});
    og_list_symbols(graph->arena, pack);
    return pack;
}

og_packing_kernels og_make_packing_kernels(const og_packing *p)
{
    og_exprs *pool = p->program->graph->exprs;
    const og_expr *width = og_loop_extent(p->panels.lane), *none = og_int(pool, 0);
    const og_expr *columns = og_loop_extent(p->panels.columns);
    const og_expr *whole = og_expr_div(pool, columns, width),
                  *rest = og_expr_mod(pool, columns, width);
    const og_expr *has_rest = og_expr_less(pool, none, rest);
    return (og_packing_kernels){
        {filling(p, "pack", none, whole, width, false),
         filling(p, "pack_zeros", whole, has_rest, width, true),
         filling(p, "pack_edge", whole, og_expr_is(rest, 0) ? none : og_int(pool, 1), rest,
                 false)}};
}
