/* Chooses the tiles and the tasks of a matrix product. */
#include "passes/schedule/cpu/cpu.h"
#include "passes/schedule/cpu/pack.h"
#include "target/microkernels.h"

enum {
    TILES_PER_TASK = 8, /* down the rows */
    /* This many tasks' rows go through all the blocks before the next start, and so stay cached. */
    TASKS_PER_PASS = 4,
    BLOCK_BYTES = 160 * 1024, /* this block and the next fit in a 512 KB L2 */
    WIDEST_BLOCK = 64,
    /* So few rows do two tiles side by side. That gives them enough sums to keep the multipliers
     * busy, and two streams of weights, which come from memory a quarter faster than one. */
    FEW_ROWS = 2,
    /* A longer sum is formed in runs, which costs about a tenth more. */
    LONGEST_PLAIN_SUM = 16384,
    RUN = 64,
    HEIGHT_STEP = 2, /* between the tiles for the rows that are left over */
};

static void add_tile(og_arena *arena, og_cpu_product *p, int rows)
{
    bool has_room = OG_MOST_TILES_ACROSS * p->nr <= WIDEST_BLOCK &&
                    og_loop_extent(p->panels.columns)->max > p->nr;
    OG_PUSH(arena, p->tiles,
            (og_register_tile){rows, rows <= FEW_ROWS && has_room ? OG_MOST_TILES_ACROSS : 1});
}

/* Only those that can be needed. */
static void choose_tiles(og_graph *graph, og_cpu_product *p)
{
    const og_expr *rows = og_iteration_count(graph->exprs, p->contraction.m);
    int mr = p->microkernel->mr, tallest = rows->max < mr ? (int)rows->max : mr;
    int64_t rest = og_expr_is_constant(rows) ? rows->constant % mr : -1;
    for (int height = FEW_ROWS; height < tallest; height += HEIGHT_STEP)
        if (rest < 0 || (rest <= height && rest > height - HEIGHT_STEP))
            add_tile(graph->arena, p, height);
    add_tile(graph->arena, p, tallest);
}

static const og_expr *choose_block_width(og_exprs *pool, const og_cpu_product *p)
{
    int width = p->panels.width;
    const og_expr *steps =
        og_int(pool, BLOCK_BYTES / ((int64_t)width * og_dtype_bytes(p->microkernel->right)));
    const og_expr *panels = og_expr_div(pool, steps, og_iteration_count(pool, p->contraction.k));
    panels = og_expr_max(pool, og_expr_min(pool, panels, og_int(pool, WIDEST_BLOCK / width)),
                         og_int(pool, 1));
    /* With few rows nothing is read twice, so the cache sets no limit. */
    const og_expr *rows = og_iteration_count(pool, p->contraction.m);
    if (OG_MOST_TILES_ACROSS * width <= WIDEST_BLOCK)
        panels = og_expr_select(pool, og_expr_less(pool, og_int(pool, FEW_ROWS), rows), panels,
                                og_int(pool, OG_MOST_TILES_ACROSS));
    return og_expr_scale(pool, panels, width);
}

/* Returns how many there are. */
static const og_expr *choose_tasks(og_exprs *pool, og_cpu_product *p)
{
    p->task_rows = TILES_PER_TASK * p->microkernel->mr;
    p->pass_rows = TASKS_PER_PASS * p->task_rows;
    p->block_width = choose_block_width(pool, p);
    const og_expr *row_tasks = og_expr_ceil_div(pool, og_iteration_count(pool, p->contraction.m),
                                                og_int(pool, p->task_rows));
    p->passes = og_expr_ceil_div(pool, row_tasks, og_int(pool, TASKS_PER_PASS));
    p->blocks = og_expr_ceil_div(pool, og_loop_extent(p->panels.columns), p->block_width);
    p->row_tasks = og_expr_min(pool, row_tasks, og_int(pool, TASKS_PER_PASS));
    const og_expr *grid[] = {og_iteration_count(pool, p->panels.batch), p->passes, p->blocks,
                             p->row_tasks};
    return og_expr_product(pool, grid, OG_COUNT(grid));
}

/* Panels that run through memory without a gap are fetched ahead. Only that prefetch keeps LLVM
 * from loading for two unrolled steps at once, and spilling a sum. */
static void choose_inner_loop(og_values *values, og_cpu_product *p)
{
    og_exprs *pool = values->graph->exprs;
    const og_panels *panels = &p->panels;
    og_substitution s = {0};
    s.by[panels->columns->number] =
        og_expr_add(pool, og_expr_scale(pool, panels->panel, panels->width), panels->lane);
    og_rewriter by_panel = og_substituting(values, &s);
    p->right = og_rewrite_value(&by_panel, p->contraction.right.value);

    const og_value *load = og_rewrite_value(&by_panel, p->contraction.right.element);
    const og_expr *innermost = og_last_loop(p->contraction.k), *extent = og_loop_extent(innermost);
    const og_expr *stride = og_expr_stride(pool, load->index, innermost);
    p->prefetched = stride && og_expr_is(stride, panels->width) ? load : NULL;
    p->unroll = p->prefetched && og_expr_is_constant(extent) && extent->constant % 2 == 0 ? 2 : 1;
}

static void choose_runs(og_exprs *pool, og_cpu_product *p)
{
    og_expr_list k = p->contraction.k;
    p->is_long = og_expr_less(pool, og_int(pool, LONGEST_PLAIN_SUM), og_iteration_count(pool, k));
    if (p->contraction.sum->dtype != OG_F32 || p->is_long->max == 0)
        return;
    p->run_length = RUN;
    og_each (loop, k)
        if (!p->long_loop || og_loop_extent(*loop)->max >= og_loop_extent(p->long_loop)->max)
            p->long_loop = *loop;
}

void og_schedule_product(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule)
{
    og_graph *graph = scheduler->program->graph;
    og_values *values = &scheduler->program->values;
    og_cpu_product *p = OG_NEW(graph->arena, og_cpu_product);
    schedule->kernel = og_expand_math(values, schedule->kernel);
    og_find_contraction(graph->arena, schedule->kernel, &p->contraction);
    og_choose_panels(graph, schedule->kernel, &p->contraction, scheduler->target, &p->panels);
    p->microkernel = og_find_microkernel(scheduler->cpu, &p->contraction);
    p->nr = p->microkernel->nr < p->panels.width ? p->microkernel->nr : p->panels.width;
    choose_inner_loop(values, p);
    choose_runs(graph->exprs, p);
    choose_tiles(graph, p);

    schedule->product = p;
    schedule->tasks = choose_tasks(graph->exprs, p);
    schedule->vector = p->panels.columns;
    schedule->block = WIDEST_BLOCK;
    schedule->cost = 1;
    schedule->lanes = scheduler->cpu->vector_bytes / og_dtype_bytes(p->microkernel->sum);
    schedule->interleave = p->nr / schedule->lanes;
    schedule->sweep = og_choose_sweep(graph->exprs, schedule, scheduler->cpu, schedule->interleave,
                                      OG_TAIL_MASKED);
}
