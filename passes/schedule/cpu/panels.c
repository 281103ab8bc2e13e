#include "passes/schedule/cpu/panels.h"

#include "target/microkernels.h"

enum {
    FEWEST_COLUMNS = 5,
    LONGEST_UNROLLED = 16,
    TERMS_PER_COLUMN = 32,
    LARGEST_WIDE_PANEL = 512 * 1024, /* bytes; past that, half the width keeps it in L2 */
};

static og_panels by_last_loop(og_graph *graph, const og_kernel *kernel, const og_contraction *c)
{
    og_panels panels = {.columns = og_last_loop(kernel->outer), .word = 1, .kr = 1};
    og_each (loop, kernel->outer)
        if (*loop != panels.columns && (c->right.value->loops & (*loop)->loops))
            OG_PUSH(graph->arena, panels.batch, *loop);
    return panels;
}

static int greater(int a, int b)
{
    return a > b ? a : b;
}

/* Returns the bytes of the widest element that any of them reads, or 0 if some CPU has none. */
static int serve_microkernels(og_arena *arena, const og_contraction *c, const og_target *target,
                              og_panels *panels)
{
    int bytes = 0;
    for (int i = 0; i < target->variant_count; i++) {
        og_microkernel_list rows = og_find_microkernels(arena, &target->variants[i], c, OG_ANY_KR);
        if (!rows.count)
            return 0;
        og_each (item, rows) {
            const og_microkernel *row = *item;
            int word = og_terms_per_word(row);
            panels->width = greater(panels->width, row->nr);
            panels->word = greater(panels->word, word);
            panels->kr = greater(panels->kr, row->kr);
            bytes = greater(bytes, word > 1 ? 4 / word : og_dtype_bytes(row->right));
        }
    }
    return bytes;
}

/* A narrower tile is a little slower, so it has to save a tenth. */
static bool wastes_less_halved(int64_t columns, int width)
{
    int64_t whole_halves = (columns - 1) / (width / 2) + 1;
    return whole_halves % 2 && whole_halves < 10;
}

bool og_choose_panels(og_graph *graph, const og_kernel *kernel, const og_contraction *c,
                      const og_target *target, og_panels *panels)
{
    if (!c->n.count || og_last_loop(c->n) != og_last_loop(kernel->outer))
        return false;
    *panels = by_last_loop(graph, kernel, c);
    int bytes = serve_microkernels(graph->arena, c, target, panels);
    if (!bytes)
        return false;
    const og_expr *columns = og_loop_extent(panels->columns);
    int lanes = target->variants[0].vector_bytes / og_dtype_bytes(c->sum->dtype);
    int width = greater(panels->width, 2 * lanes);
    int64_t row_bytes = (int64_t)width * bytes;
    /* One that is read as it is stays cached by being sliced. */
    bool is_decoded = c->right.element->kind != OG_VALUE_LOAD || c->block.count ||
                      og_dtype_bytes(c->right.element->dtype) != bytes;
    if (width > 2 * lanes && row_bytes * panels->word > 128 && is_decoded &&
        og_iteration_count(graph->exprs, c->k)->min > LARGEST_WIDE_PANEL / row_bytes)
        width /= 2;
    if (width > 2 * lanes && og_expr_is_constant(columns) &&
        wastes_less_halved(columns->constant, width))
        width /= 2;
    while (width / 2 >= columns->max && width > lanes)
        width /= 2;
    const og_expr *extent = og_int(graph->exprs, width);
    panels->width = width;
    panels->panel =
        og_expr_loop(graph->exprs, OG_PANEL_LOOP, og_expr_ceil_div(graph->exprs, columns, extent));
    panels->lane = og_expr_loop(graph->exprs, OG_LANE_LOOP, extent);
    /* Adding up a vector's lanes for each short sum costs more than leaving most of them idle. */
    return columns->max >= FEWEST_COLUMNS ||
           (c->m.count && og_iteration_count(graph->exprs, c->k)->min > LONGEST_UNROLLED &&
            og_iteration_count(graph->exprs, c->k)->max <= TERMS_PER_COLUMN * columns->max);
}

bool og_choose_one_panel(og_graph *graph, const og_kernel *kernel, const og_contraction *c,
                         og_panels *panels)
{
    const og_value *left = c->left.element, *right = c->right.element;
    const og_expr *columns = og_last_loop(kernel->outer);
    if (!columns || !c->m.count || columns != og_last_loop(c->batch) ||
        left->kind != OG_VALUE_LOAD || right->kind != OG_VALUE_LOAD)
        return false;
    const og_expr *width = og_loop_extent(columns);
    if (!og_expr_is_constant(width) || width->max < FEWEST_COLUMNS || width->max > INT32_MAX ||
        !og_is_consecutive(graph->exprs, left->index, columns) ||
        og_is_consecutive(graph->exprs, right->index, columns))
        return false;
    *panels = by_last_loop(graph, kernel, c);
    panels->width = (int)width->constant;
    panels->panel = og_int(graph->exprs, 0);
    panels->lane = og_expr_loop(graph->exprs, OG_LANE_LOOP, width);
    return true;
}

og_words og_cut_into_words(og_exprs *pool, og_expr_list k, const og_panels *panels)
{
    const og_expr *loop = og_last_loop(k), *extent = og_loop_extent(loop);
    const og_expr *word = og_int(pool, panels->word);
    int together = panels->kr / panels->word;
    const og_expr *count =
        og_expr_scale(pool, og_expr_ceil_div(pool, extent, og_int(pool, panels->kr)), together);
    /* The loop before a lone word may give the instruction its others. */
    if (extent == word && k.count > 1 &&
        og_expr_is(og_expr_mod(pool, og_loop_extent(k.items[k.count - 2]), og_int(pool, together)),
                   0))
        count = og_int(pool, 1);
    og_words words = {loop, count, .number = og_expr_loop(pool, loop->number, count)};
    words.term = og_expr_loop(pool, loop->number + !og_expr_is(count, 1), word);
    const og_expr *start = og_expr_mul(pool, words.number, word), *drawn_back = start;
    if (og_expr_mul(pool, count, word) != extent)
        drawn_back = og_expr_min(pool, start, og_expr_sub(pool, extent, word));
    words.position = og_expr_add(pool, drawn_back, words.term);
    words.is_new = og_expr_at_most(pool, start, words.position);
    return words;
}
