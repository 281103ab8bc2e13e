/* Chooses the tiles and the tasks of a matrix product. */
#include "passes/schedule/cpu/cpu.h"

enum {
    /* The rows of so many tiles go through all the blocks before the next start, and so stay
     * cached. They are shared evenly among a few tasks. */
    TILES_PER_PASS = 36,
    TASKS_PER_PASS = 4,
    SLICED_TASKS_PER_PASS = 2, /* each has to fetch the panels for itself */
    LARGEST_WHOLE_PANEL = 192 * 1024,
    SLICE_BYTES = 64 * 1024,
    BLOCK_BYTES = 160 * 1024, /* this block and the next fit in a 512 KB L2 */
    USUAL_BLOCK = 64,
    /* With short sums, what is done once for each row of a block would show. So a block is wider,
     * which also writes memory in longer runs. */
    WIDEST_BLOCK = 256,
    WIDE_BLOCK_BYTES = 64 * 1024,
    /* So few rows do two tiles side by side. That gives them enough sums to keep the multipliers
     * busy, and two streams of weights, which come from memory a quarter faster than one. */
    FEW_ROWS = 2,
    /* A longer sum is formed in runs, which costs about a tenth more. */
    LONGEST_PLAIN_SUM = 16384,
    RUN = 64,
    RUN_OF_A_NEST = 256, /* longer, since whole rows seldom fill it */
    SMALLEST_IMAGE = 32,
    LARGEST_SMALL_IMAGE = 128,
    MOST_ROWS_OF_A_TILE = 128,
    HEIGHT_STEP = 2, /* between the tiles for the rows that are left over */
};

static int bytes_per_term(const og_cpu_product *p)
{
    return p->word ? 4 / p->panels.word : og_dtype_bytes(p->microkernel->right);
}

static int widest_block(og_exprs *pool, const og_cpu_product *p)
{
    int64_t depth = og_iteration_count(pool, p->contraction.k)->max;
    int width = USUAL_BLOCK;
    while (width < WIDEST_BLOCK && og_dtype_bytes(p->contraction.sum->dtype) == 4 &&
           depth <= WIDE_BLOCK_BYTES / (2 * width * bytes_per_term(p)))
        width *= 2;
    return width;
}

static void add_tile(og_arena *arena, const og_cpu_product *p, og_tiling *tiling, int rows)
{
    bool has_room = OG_MOST_TILES_ACROSS * p->nr <= USUAL_BLOCK &&
                    og_loop_extent(p->panels.columns)->max > p->nr &&
                    OG_MOST_TILES_ACROSS * rows <= p->microkernel->mr;
    OG_PUSH(arena, tiling->tiles,
            (og_register_tile){rows, rows <= FEW_ROWS && has_room ? OG_MOST_TILES_ACROSS : 1});
}

static void note_division(void *found, const og_expr *part)
{
    *(bool *)found |= part->kind == OG_EXPR_DIV;
}

/* How many rows are left over after the whole tiles, or -1 if any number may be and may matter. The
 * rows of an image are so many that the last tile is not worth its code, unless it is a small one.
 */
static int64_t rows_left_over(const og_cpu_product *p, const og_expr *rows)
{
    if (!og_expr_is_constant(rows) && rows->max <= MOST_ROWS_OF_A_TILE)
        return -1;
    int64_t of_one_image = og_expr_estimate(rows, 1);
    bool is_image = p->contraction.m.count > 2 || of_one_image >= SMALLEST_IMAGE;
    og_expr_walk(rows, note_division, &is_image);
    if (og_expr_is_constant(rows) ||
        (of_one_image >= SMALLEST_IMAGE && of_one_image <= LARGEST_SMALL_IMAGE))
        return of_one_image % p->microkernel->mr;
    return is_image ? 0 : -1;
}

/* Only those that can be needed. */
static void choose_tiles(og_graph *graph, const og_cpu_product *p, og_tiling *tiling)
{
    const og_expr *rows = og_iteration_count(graph->exprs, p->contraction.m);
    int mr = p->microkernel->mr, tallest = rows->max < mr ? (int)rows->max : mr;
    int64_t rest = rows_left_over(p, rows);
    /* With compact weights, one row is no longer waiting for memory alone. */
    bool is_compact = p->word || tiling->right->kind != OG_VALUE_LOAD;
    if (is_compact && tallest > 1 && (rest < 0 || rest == 1))
        add_tile(graph->arena, p, tiling, 1);
    for (int height = FEW_ROWS; height < tallest; height += HEIGHT_STEP)
        if (rest < 0 ||
            (rest <= height && rest > height - HEIGHT_STEP + is_compact * (height == FEW_ROWS)))
            add_tile(graph->arena, p, tiling, height);
    add_tile(graph->arena, p, tiling, tallest);
}

/* Only a prefetch keeps LLVM from loading for two unrolled steps at once, and spilling a sum. */
static void choose_unrolling(og_exprs *pool, const og_cpu_product *p, og_tiling *tiling)
{
    og_expr_list k = p->contraction.k;
    bool has_written_out = tiling->rolled < k.count - (p->word != NULL);
    tiling->unroll = 1;
    if (has_written_out || tiling->rolled <= og_loops_outside_sums(p))
        return;
    const og_expr *extent = og_loop_extent(k.items[tiling->rolled - 1]);
    bool is_even = og_expr_is(og_expr_mod(pool, extent, og_int(pool, 2)), 0);
    bool takes_two = p->microkernel->kr > og_terms_per_word(p->microkernel);
    if (takes_two || (p->prefetched && og_expr_is_constant(extent) && is_even))
        tiling->unroll = 2;
}

const og_expr *og_panels_per_block(og_exprs *pool, const og_cpu_product *p)
{
    int width = p->panels.width;
    const og_expr *steps = og_int(pool, BLOCK_BYTES / ((int64_t)width * bytes_per_term(p)));
    const og_expr *panels = og_expr_div(pool, steps, og_iteration_count(pool, p->contraction.k));
    return og_expr_max(pool, og_expr_min(pool, panels, og_int(pool, widest_block(pool, p) / width)),
                       og_int(pool, 1));
}

static const og_expr *choose_block_width(og_exprs *pool, const og_cpu_product *p)
{
    int width = p->panels.width;
    const og_expr *panels = og_panels_per_block(pool, p);
    /* With few rows nothing is read twice, so the cache sets no limit. */
    const og_expr *rows = og_iteration_count(pool, p->contraction.m);
    if (OG_MOST_TILES_ACROSS * width <= USUAL_BLOCK)
        panels = og_expr_select(pool, og_expr_less(pool, og_int(pool, FEW_ROWS), rows), panels,
                                og_int(pool, OG_MOST_TILES_ACROSS));
    return og_expr_scale(pool, panels, width);
}

/* Returns how many there are. */
static const og_expr *choose_tasks(og_exprs *pool, og_cpu_product *p)
{
    int mr = p->microkernel->mr, in_pass = p->slice ? SLICED_TASKS_PER_PASS : TASKS_PER_PASS;
    const og_expr *tiles =
        og_expr_ceil_div(pool, og_iteration_count(pool, p->contraction.m), og_int(pool, mr));
    const og_expr *fewest = og_expr_ceil_div(pool, tiles, og_int(pool, TILES_PER_PASS / in_pass));
    p->passes = og_expr_ceil_div(pool, tiles, og_int(pool, TILES_PER_PASS));
    p->row_tasks = og_expr_min(pool, fewest, og_int(pool, in_pass));
    p->task_rows = og_expr_scale(
        pool, og_expr_ceil_div(pool, tiles, og_expr_mul(pool, p->passes, p->row_tasks)), mr);
    p->block_width = choose_block_width(pool, p);
    p->blocks = og_expr_ceil_div(pool, og_loop_extent(p->panels.columns), p->block_width);
    const og_expr *grid[] = {og_iteration_count(pool, p->panels.batch), p->passes, p->blocks,
                             p->row_tasks};
    return og_expr_product(pool, grid, OG_COUNT(grid));
}

/* Sums are parked and taken up again as they are, so slices change no bits. */
static void choose_slices(og_graph *graph, og_cpu_schedule *schedule, og_cpu_product *p)
{
    const og_expr *depth = og_iteration_count(graph->exprs, p->contraction.k);
    og_dot dot = p->microkernel->dot;
    if ((dot != OG_DOT_FMA && dot != OG_DOT_VPDPBUSD) || !og_expr_is_constant(depth) ||
        schedule->locals.count || p->block_sum || p->run.count || !p->direct.rolled)
        return;
    int64_t bytes = depth->constant * p->panels.width * bytes_per_term(p);
    if (bytes <= LARGEST_WHOLE_PANEL)
        return;
    int64_t extent = og_loop_extent(p->contraction.k.items[0])->constant;
    int64_t slices = bytes / SLICE_BYTES, unit = p->direct.rolled == 1 ? p->direct.unroll : 1;
    p->slice = (int)((extent + slices * unit - 1) / (slices * unit) * unit);
    p->parked_sums = schedule->kernel->slots.count;
    int64_t rows = (int64_t)TILES_PER_PASS / SLICED_TASKS_PER_PASS * p->microkernel->mr;
    OG_PUSH(graph->arena, schedule->locals,
            (og_local){p->microkernel->sum, rows * schedule->block,
                       .purpose = "a task's sums, between slices"});
}

/* Each loop, from the innermost out, takes as many steps as the run still has room for. */
static void choose_runs(og_graph *graph, og_cpu_product *p)
{
    og_exprs *pool = graph->exprs;
    og_expr_list k = p->contraction.k;
    p->is_long = og_expr_less(pool, og_int(pool, LONGEST_PLAIN_SUM), og_iteration_count(pool, k));
    if (p->microkernel->sum != OG_F32 || p->is_long->max == 0)
        return;
    int count = p->direct.rolled;
    p->run = (og_expr_list){OG_ARRAY(graph->arena, const og_expr *, count), count, count};
    const og_expr *one = og_int(pool, 1), *room = og_int(pool, count > 1 ? RUN_OF_A_NEST : RUN);
    for (int i = count - 1; i >= 0; i--) {
        const og_expr *extent = og_loop_extent(k.items[i]);
        p->run.items[i] = extent->max <= room->min ? extent : room;
        room = og_expr_max(pool, og_expr_div(pool, room, og_expr_max(pool, extent, one)), one);
    }
}

void og_schedule_product(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule,
                         const og_panels *panels, const og_microkernel *microkernel)
{
    og_graph *graph = scheduler->program->graph;
    og_values *values = &scheduler->program->values;
    og_cpu_product *p = OG_NEW(graph->arena, og_cpu_product);
    *p = (og_cpu_product){.microkernel = microkernel,
                          .panels = *panels,
                          .nr = microkernel->nr < panels->width ? microkernel->nr : panels->width};
    schedule->kernel = og_expand_math(values, schedule->kernel);
    og_find_contraction(graph->arena, schedule->kernel, &p->contraction);
    og_choose_operands(values, schedule, p);
    if (!scheduler->cpu->has_prefetch)
        p->prefetched = NULL;
    choose_runs(graph, p);
    og_tiling *tilings[] = {p->is_staged->min < 1 ? &p->direct : NULL,
                            p->is_staged->max > 0 ? &p->staged : NULL};
    for (int i = 0; i < OG_COUNT(tilings); i++) {
        if (!tilings[i])
            continue;
        choose_unrolling(graph->exprs, p, tilings[i]);
        choose_tiles(graph, p, tilings[i]);
    }

    schedule->product = p;
    schedule->vector = p->panels.columns;
    schedule->block = widest_block(graph->exprs, p);
    choose_slices(graph, schedule, p);
    schedule->tasks = choose_tasks(graph->exprs, p);
    schedule->cost = 1;
    schedule->lanes = scheduler->cpu->vector_bytes / og_dtype_bytes(microkernel->sum);
    schedule->interleave = (p->word ? p->panels.width : p->nr) / schedule->lanes;
    schedule->interleave = schedule->interleave > 4 ? 4 : schedule->interleave;
    schedule->sweep = og_choose_sweep(graph->exprs, schedule, scheduler->cpu, schedule->interleave,
                                      OG_TAIL_MASKED);
}
