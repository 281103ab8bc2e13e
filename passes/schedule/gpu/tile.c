/* Lays operands out in shared memory, and chooses how each is brought there. */
#include "passes/schedule/gpu/gpu.h"

enum { MOST_STAGES = 3, FIRST_SM_WITH_ASYNC_COPIES = 80 };

static bool is_read_along(og_graph *graph, const og_value *element, og_expr_list loops)
{
    og_value_list values = og_values_under(graph->arena, element);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD &&
            og_is_consecutive(graph->exprs, (*value)->index, og_last_loop(loops)))
            return true;
    return false;
}

/* When a chunk along `loops` is 16 consecutive bytes of a buffer, at a multiple of 16. */
static const og_expr *when_copied(og_exprs *pool, const og_value *element, og_expr_list loops)
{
    if (element->kind != OG_VALUE_LOAD)
        return og_int(pool, 0);
    const og_expr *run = og_int(pool, 1), *rest = element->index;
    for (int i = loops.count - 1; i >= 0 && og_expr_stride(pool, rest, loops.items[i]) == run;
         i--) {
        rest = og_expr_sub(pool, rest, og_expr_mul(pool, run, loops.items[i]));
        run = og_expr_mul(pool, run, og_loop_extent(loops.items[i]));
    }
    int count = og_gpu_chunk_length(element->dtype);
    return og_expr_min(pool, og_gpu_when_multiple(pool, run, count),
                       og_gpu_when_multiple(pool, rest, count));
}

static void choose_filling(const og_gpu_stager *s, og_gpu_tile *tile)
{
    og_graph *graph = s->graph;
    const og_value *element = tile->element;
    tile->fills_across = !is_read_along(graph, element, tile->along.loops) &&
                         is_read_along(graph, element, tile->lines.loops);
    tile->lanes.count = 1;
    if (s->demands == OG_GPU_DEMANDS_NOTHING)
        return;
    const og_expr *condition = when_copied(graph->exprs, element, tile->along.loops);
    tile->is_copied = og_gpu_demand(graph, s->variant, s->demands, condition);
    if (tile->is_copied)
        OG_PUSH(graph->arena, s->variant->alignments,
                (og_gpu_alignment){element->slot, OG_GPU_ACCESS_BYTES});
    else
        tile->lanes =
            og_gpu_take_lanes(s, og_values_under(graph->arena, element), NULL,
                              og_last_loop(tile->along.loops), og_gpu_chunk_length(element->dtype));
}

const og_gpu_tile *og_gpu_add_tile(const og_gpu_stager *s, og_gpu_ring *ring, og_gpu_tile model)
{
    og_gpu_tile *tile = og_copy(s->graph->arena, &model, 1, sizeof model);
    choose_filling(s, tile);
    tile->line_step = tile->line_step ? tile->line_step : 1;
    int chunks = og_gpu_chunks(tile), shared = chunks & -chunks;
    tile->swizzle = shared < OG_GPU_BANK_CHUNKS ? shared : OG_GPU_BANK_CHUNKS;
    tile->offset = ring->stage_bytes;
    ring->stage_bytes += tile->line_count * chunks * OG_GPU_ACCESS_BYTES;
    ring->is_asynchronous |= tile->is_copied && s->variant->sm >= FIRST_SM_WITH_ASYNC_COPIES;
    bool has_room = MOST_STAGES * ring->stage_bytes <= OG_GPU_SHARED_BYTES;
    ring->stages = ring->is_asynchronous && has_room ? MOST_STAGES : 2;
    OG_PUSH(s->graph->arena, ring->tiles, tile);
    return tile;
}

const og_gpu_tile *og_gpu_add_factor(const og_gpu_stager *s, og_gpu_ring *ring, og_gpu_factor f)
{
    bool is_transposed = og_dtype_bytes(f.element->dtype) == 2 &&
                         !is_read_along(s->graph, f.element, f.depth.loops) &&
                         is_read_along(s->graph, f.element, f.side.loops);
    og_gpu_tile tile = {f.element, f.side,  f.depth,
                        f.width,   f.terms, .steps_by_lines = f.steps_by_side};
    if (is_transposed)
        tile = (og_gpu_tile){f.element,
                             f.depth,
                             f.side,
                             f.terms,
                             f.width,
                             .steps_by_lines = !f.steps_by_side,
                             .is_transposed = true};
    return og_gpu_add_tile(s, ring, tile);
}

og_gpu_lanes og_gpu_result_lanes(const og_gpu_stager *s, const og_gpu_results *results)
{
    const og_stage *last = &s->variant->kernel->last;
    og_gpu_stager sure = *s;
    sure.demands = s->demands ? OG_GPU_DEMANDS_ALIGNMENT : OG_GPU_DEMANDS_NOTHING;
    int bytes = og_dtype_bytes(results->sum->dtype);
    return og_gpu_take_lanes(&sure, og_stage_values(s->graph->arena, last), last,
                             og_last_loop(results->columns.loops),
                             OG_GPU_ACCESS_BYTES / (bytes > 4 ? bytes : 4));
}
