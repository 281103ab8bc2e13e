/* Says what a schedule has decided. */
#include "ir/schedule/schedule.h"

#include <inttypes.h>

typedef struct {
    og_text *out;
    const og_step *step;
} printer;

#define SAY(p, name, format, ...) og_append((p)->out, "    " name ": " format "\n", __VA_ARGS__)

static const char *text_of(const printer *p, const og_expr *expr)
{
    og_text text = {.arena = p->out->arena};
    og_print_expr(&text, expr);
    return text.chars;
}

static const char *loops_text(const printer *p, og_expr_list loops)
{
    og_text text = {.arena = p->out->arena};
    og_each (loop, loops)
        og_append(&text, "%s%s < %s", loop == loops.items ? "" : ", ", text_of(p, *loop),
                  text_of(p, og_loop_extent(*loop)));
    return loops.count ? text.chars : "none";
}

static const char *buffer_name(const printer *p, int slot)
{
    return p->step->buffers.items[slot]->name;
}

static const char *sweep_text(const printer *p, og_sweep sweep)
{
    static const char *const tails[] = {"", ", and a masked tail", "", ", and an overlapped tail"};
    if (sweep.wide && sweep.narrow)
        return og_format(p->out->arena, "%d at a time, then %d%s", sweep.wide, sweep.narrow,
                         tails[sweep.tail]);
    return og_format(p->out->arena, "%d at a time%s", sweep.wide + sweep.narrow, tails[sweep.tail]);
}

static void print_contraction(const printer *p, const og_contraction *c)
{
    SAY(p, "contraction", "%s by %s into %s", og_dtype_name(c->left.element->dtype),
        og_dtype_name(c->right.element->dtype), og_dtype_name(c->sum->dtype));
    if (c->batch.count)
        SAY(p, "batch", "%s", loops_text(p, c->batch));
    SAY(p, "m", "%s", loops_text(p, c->m));
    SAY(p, "n", "%s", loops_text(p, c->n));
    SAY(p, "k", "%s", loops_text(p, c->k));
}

static void print_microkernel(const printer *p, const og_microkernel *microkernel)
{
    SAY(p, "microkernel", "%s, mr %d, nr %d, kr %d", microkernel->name, microkernel->mr,
        microkernel->nr, microkernel->kr);
}

static void print_tiling(const printer *p, const char *name, const og_cpu_product *product,
                         const og_tiling *tiling)
{
    if (!tiling->tiles.count)
        return;
    og_append(p->out, "    %s: ", name);
    og_each (tile, tiling->tiles)
        og_append(p->out, "%dx%d, ", tile->rows, tile->across * product->nr);
    og_append(p->out, "with k unrolled by %d\n", tiling->unroll);
}

static const char *run_text(const printer *p, const og_cpu_product *product)
{
    og_text text = {.arena = p->out->arena};
    for (int i = 0; i < product->run.count; i++)
        og_append(&text, "%s%s along %s", i ? " by " : "", text_of(p, product->run.items[i]),
                  text_of(p, product->contraction.k.items[i]));
    return text.chars;
}

static void print_product(const printer *p, const og_cpu_schedule *schedule)
{
    const og_cpu_product *product = schedule->product;
    const og_microkernel *microkernel = product->microkernel;
    print_contraction(p, &product->contraction);
    print_microkernel(p, microkernel);
    og_text parts = {.arena = p->out->arena};
    og_value_list values = og_values_under(p->out->arena, product->contraction.right.value);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD && ((*value)->loops & product->panels.columns->loops))
            og_append(&parts, "%s, ", buffer_name(p, (*value)->slot));
    SAY(p, "panels", "%s%d columns wide%s%s", parts.chars, product->panels.width,
        product->panels.word > 1
            ? og_format(p->out->arena, ", in words of %d", product->panels.word)
            : "",
        product->prefetched ? ", prefetched" : "");
    if (product->block_sum)
        SAY(p, "integer sums", "over %s, then rescaled", loops_text(p, product->contraction.block));
    print_tiling(p, "register tiles", product, &product->direct);
    if (product->staged.tiles.count)
        SAY(p, "staged", "if %s", text_of(p, product->is_staged));
    print_tiling(p, "staged tiles", product, &product->staged);
    SAY(p, "task", "%s rows by %s columns, %s down a pass", text_of(p, product->task_rows),
        text_of(p, product->block_width), text_of(p, product->row_tasks));
    if (product->slice)
        SAY(p, "slices", "%d of %s", product->slice, text_of(p, product->contraction.k.items[0]));
    if (product->run.count)
        SAY(p, "float sums", "in runs of %s, added up in f64, if %s", run_text(p, product),
            text_of(p, product->is_long));
    SAY(p, "epilogue", "%s", sweep_text(p, schedule->sweep));
}

static void print_attention(const printer *p, const og_cpu_schedule *schedule)
{
    const og_cpu_attention *a = schedule->attention;
    SAY(p, "batch", "%s", loops_text(p, a->parts.batch));
    if (a->chunk_length) {
        SAY(p, "task", "the queries along %s, with one chunk of %s",
            a->query_loops.count ? loops_text(p, a->query_loops) : "nothing",
            text_of(p, a->parts.keys));
        SAY(p, "chunks", "%s, merged in a second phase", text_of(p, schedule->chunks));
        SAY(p, "lanes", "along each head, %d columns at a time", a->tiles[0].lanes);
        SAY(p, "epilogue", "%s", sweep_text(p, schedule->sweep));
        return;
    }
    SAY(p, "task", "%d queries along %s", a->width,
        a->parts.queries ? text_of(p, a->parts.queries) : "nothing");
    SAY(p, "running softmax", "over %s, %d at a time%s", text_of(p, a->parts.keys), a->block,
        a->softmax.mask ? ", unless a mask hides them" : "");
    SAY(p, "register tiles", "%dx%d, %dx%d", a->tiles[0].rows, a->tiles[0].lanes, a->tiles[1].rows,
        a->tiles[1].lanes);
    SAY(p, "epilogue", "%s", sweep_text(p, schedule->sweep));
}

static void print_stages(const printer *p, const og_cpu_schedule *schedule)
{
    const og_kernel *kernel = schedule->kernel;
    SAY(p, "inner loops", "%s", loops_text(p, kernel->inner));
    for (int i = 0; i < kernel->stages.count; i++) {
        const og_cpu_stage *stage = &schedule->stages[i];
        og_append(p->out, "    stage %d: %s", i, sweep_text(p, stage->sweep));
        if (stage->streams > 1)
            og_append(p->out, ", along %d streams", stage->streams);
        og_append(p->out, "\n");
    }
    if (schedule->run_length)
        SAY(p, "float sums", "in runs of %d, added up in f64", schedule->run_length);
    else if (schedule->sums_in_f64)
        SAY(p, "float sums", "%s", "added up in f64");
    if (schedule->steps_per_visit)
        SAY(p, "totals", "visited every %d steps", schedule->steps_per_visit);
    if (schedule->scratch_cells) {
        SAY(p, "chunks", "%s", text_of(p, schedule->chunks));
        SAY(p, "scratch", "%s cells", text_of(p, schedule->scratch_cells));
    }
}

static void print_grid(const printer *p, const og_cpu_schedule *schedule)
{
    if (schedule->copies > 1)
        SAY(p, "unrolled", "%d copies of the body", schedule->copies);
    SAY(p, "outer loops", "%s", loops_text(p, schedule->kernel->outer));
    if (schedule->vector)
        SAY(p, "lanes", "%d along %s", schedule->lanes, text_of(p, schedule->vector));
    if (schedule->across)
        SAY(p, "task", "a tile, %d of %s by %d of %s", schedule->tile_height,
            text_of(p, schedule->across), schedule->block, text_of(p, schedule->vector));
    else if (schedule->vector && !schedule->along_rows)
        SAY(p, "task", "%d of %s", schedule->block, text_of(p, schedule->vector));
    if (schedule->stages)
        print_stages(p, schedule);
    else
        SAY(p, "sweep", "%s", sweep_text(p, schedule->sweep));
    if (schedule->edges.count)
        SAY(p, "edges", "%d, with masks only where a vector crosses one", schedule->edges.count);
    if (schedule->avoids_gathers)
        SAY(p, "lookups", "%s", "a lane at a time");
    if (schedule->trips_per_test)
        SAY(p, "stops early", "once %d trips change nothing", schedule->trips_per_test);
}

static void print_cpu(const printer *p, const og_cpu_schedule *schedule)
{
    og_append(p->out, "  schedule for %s", schedule->cpu);
    if (schedule->condition) {
        og_append(p->out, ", if ");
        og_print_condition(p->out, schedule->condition, NULL);
    } else if (schedule->fallback) {
        og_append(p->out, ", where it has the microkernel's instructions");
    }
    og_append(p->out, ":\n");
    SAY(p, "tasks", "%s", text_of(p, schedule->tasks));
    (schedule->product     ? print_product
     : schedule->attention ? print_attention
                           : print_grid)(p, schedule);
    og_each (local, schedule->locals)
        SAY(p, "local", "%s[%" PRId64 "], %s%s", og_dtype_name(local->dtype), local->count,
            local->source ? "transposed from " : local->purpose,
            local->source ? buffer_name(p, local->source->slot) : "");
    if (schedule->task_scratch_bytes)
        SAY(p, "workspace", "%" PRId64 " bytes for each thread", schedule->task_scratch_bytes);
    og_each (prefetch, schedule->prefetches)
        SAY(p, "prefetch", "%s, %s", buffer_name(p, prefetch->slot),
            schedule->kernel->stages.count
                ? og_format(p->out->arena, "in stage %d",
                            (int)(schedule->prefetching - schedule->kernel->stages.items))
                : "for a later row");
    og_each (slot, schedule->nontemporal_slots)
        SAY(p, "non-temporal", "%s, from %" PRId64 " elements", buffer_name(p, *slot),
            schedule->nontemporal_from);
}

static void print_ring(const printer *p, const og_microkernel *microkernel, const og_gpu_ring *ring)
{
    print_microkernel(p, microkernel);
    SAY(p, "stages", "%d of %d terms%s", ring->stages, ring->terms,
        ring->is_asynchronous ? ", with asynchronous copies" : "");
    og_each (item, ring->tiles) {
        const og_gpu_tile *tile = *item;
        SAY(p, "shared", "%s[%d, %d], %s%s", og_dtype_name(tile->element->dtype), tile->line_count,
            tile->length,
            tile->is_copied
                ? og_format(p->out->arena, "copied from %s", buffer_name(p, tile->element->slot))
                : og_format(p->out->arena, "computed %d at a time", tile->lanes.count),
            tile->is_transposed ? ", read transposed" : "");
    }
}

static void print_strategy(const printer *p, const og_gpu_variant *variant)
{
    if (variant->strategy == OG_GPU_TRANSPOSE) {
        og_each (load, variant->transpose.loads)
            SAY(p, "tile", "%s, read along %s", buffer_name(p, (*load)->slot),
                text_of(p, variant->transpose.across));
    } else if (variant->strategy == OG_GPU_PRODUCT) {
        const og_gpu_product *product = &variant->product;
        print_contraction(p, &product->contraction);
        SAY(p, "tile", "%dx%d", product->height, product->width);
        print_ring(p, product->microkernel, &product->ring);
    } else if (variant->strategy == OG_GPU_TILED_ATTENTION) {
        print_ring(p, variant->attention.microkernel, &variant->attention.ring);
    } else if (variant->strategy == OG_GPU_REDUCE || variant->strategy == OG_GPU_SCAN) {
        const og_gpu_rows *rows = &variant->rows;
        SAY(p, "threads for a row", "%s%s%s", text_of(p, rows->group.value),
            rows->columns ? ", interleaved with other rows'" : "",
            rows->held ? ", which hold it in registers" : "");
        SAY(p, "parts of a row", "%s", text_of(p, rows->parts));
    }
}

static void print_variant(const printer *p, const char *role, const og_gpu_variant *variant)
{
    static const char *const strategies[] = {
        [OG_GPU_MAP] = "map",
        [OG_GPU_TRANSPOSE] = "transpose",
        [OG_GPU_REDUCE] = "reduction",
        [OG_GPU_SCAN] = "scan",
        [OG_GPU_PRODUCT] = "tiled product",
        [OG_GPU_TILED_ATTENTION] = "tiled attention",
        [OG_GPU_ATTENTION] = "attention by queries",
        [OG_GPU_SORTED_SCATTER] = "sorted scatter",
        [OG_GPU_HISTOGRAM] = "histogram in shared memory",
        [OG_GPU_ORDERED_SCATTER] = "ordered scatter",
        [OG_GPU_ATOMIC_SCATTER] = "atomic scatter",
        [OG_GPU_COMPRESSION] = "compression",
        [OG_GPU_RECURRENCE] = "recurrence",
        [OG_GPU_SORT] = "merge sort",
        [OG_GPU_TOP_INDICES] = "top indices",
    };
    og_append(p->out, "  schedule for cuda, %s%s with %d-bit indices:\n", role,
              strategies[variant->strategy], variant->narrow ? 32 : 64);
    if (variant->sm)
        SAY(p, "needs", "sm_%d", variant->sm);
    if (!og_expr_is_constant(variant->condition))
        SAY(p, "if", "%s", text_of(p, variant->condition));
    if (variant->vector)
        SAY(p, "lanes", "%d along %s%s", variant->lanes, text_of(p, variant->vector),
            variant->leaves_rest ? ", leaving the rest to the last variant" : "");
    og_each (definition, variant->definitions)
        SAY(p, "let", "%s = %s", text_of(p, definition->symbol), text_of(p, definition->value));
    if (variant->phase)
        SAY(p, "phases", "%s", text_of(p, variant->phases));
    SAY(p, "blocks", "%s", text_of(p, variant->blocks));
    if (variant->items_per_thread > 1)
        SAY(p, "items for each thread", "%d", variant->items_per_thread);
    print_strategy(p, variant);
}

static void print_gpu(const printer *p, const og_gpu_schedule *schedule)
{
    const og_blas_product *blas = schedule->blas;
    if (blas) {
        og_append(p->out, "  schedule for cuda, cuBLAS if it is there:\n");
        SAY(p, "product", "%s by %s", buffer_name(p, blas->a.slot), buffer_name(p, blas->b.slot));
        SAY(p, "sizes", "m %s, n %s, k %s", text_of(p, blas->extents[OG_BLAS_ROW]),
            text_of(p, blas->extents[OG_BLAS_COLUMN]), text_of(p, blas->extents[OG_BLAS_DEPTH]));
    }
    og_each (variant, schedule->epilogue)
        print_variant(p, "then its epilogue's ", *variant);
    og_each (variant, schedule->variants)
        print_variant(p, "", *variant);
    if (p->step->scratch)
        SAY(p, "scratch", "%s bytes", text_of(p, schedule->scratch_bytes));
}

void og_print_schedule(og_text *out, const og_step *step)
{
    printer p = {out, step};
    if (!step->schedule)
        return;
    if (step->needed)
        og_append(out, "  needed if %s\n", text_of(&p, step->needed));
    og_each (cpu, step->schedule->cpus)
        for (const og_cpu_schedule *choice = *cpu; choice; choice = choice->fallback)
            print_cpu(&p, choice);
    if (step->schedule->gpu)
        print_gpu(&p, step->schedule->gpu);
}

static void print_with_schedule(og_text *out, const og_step *step)
{
    og_print_step(out, step);
    og_print_schedule(out, step);
}

void og_print_schedules(og_text *out, const og_program *program)
{
    og_print_steps(out, program, print_with_schedule);
}
