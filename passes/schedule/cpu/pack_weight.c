/* Lays a weight out in panels, at compile time. */
#include "passes/schedule/cpu/pack.h"

#include <string.h>

typedef struct {
    int64_t extent, stride;
} axis;

/* Where a part's elements are in a weight. */
typedef struct {
    axis batch[OG_MAX_LOOPS], depth[OG_MAX_LOOPS], terms, columns;
    int64_t start;
} source_layout;

/* Takes the loops' terms out of `*index`. False unless their extents and strides are constants. */
static bool take_axes(og_exprs *pool, const og_expr **index, const og_expr *const *loops, int count,
                      axis *axes)
{
    for (int i = 0; i < count; i++) {
        const og_expr *stride = og_expr_stride(pool, *index, loops[i]);
        const og_expr *extent = og_loop_extent(loops[i]);
        if (!stride || !og_expr_is_constant(stride) || !og_expr_is_constant(extent))
            return false;
        *index = og_expr_sub(pool, *index, og_expr_mul(pool, stride, loops[i]));
        axes[i] = (axis){extent->constant, stride->constant};
    }
    return true;
}

static bool find_layout(const og_packing *p, const og_part *part, source_layout *layout)
{
    og_exprs *pool = p->program->graph->exprs;
    const og_expr *rest = part->value->index;
    layout->terms = (axis){1, 0};
    if (!take_axes(pool, &rest, part->batch.items, part->batch.count, layout->batch) ||
        !take_axes(pool, &rest, part->depth.items, part->depth.count, layout->depth) ||
        !take_axes(pool, &rest, &p->words.loop, part->in_words, &layout->terms) ||
        !take_axes(pool, &rest, &p->panels.columns, 1, &layout->columns))
        return false;
    layout->start = rest->constant;
    return og_expr_is_constant(rest);
}

bool og_has_constant_strides(const og_packing *p, const og_part *part)
{
    return part->value->kind == OG_VALUE_LOAD && find_layout(p, part, &(source_layout){0});
}

static int64_t offset_of(const axis *axes, int count, int64_t position)
{
    int64_t offset = 0;
    for (int i = count - 1; i >= 0; position /= axes[i--].extent)
        offset += position % axes[i].extent * axes[i].stride;
    return offset;
}

/* Inlined with a constant `bytes`, each element is one move. The steps are in bytes. */
static inline void copy_each(char *to, int64_t to_step, const char *from, int64_t from_step,
                             int64_t count, size_t bytes)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, bytes);
}

static void copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step,
                         int64_t count, int64_t bytes)
{
    if (to_step == bytes && from_step == bytes)
        memcpy(to, from, count * bytes);
    else if (bytes == 4)
        copy_each(to, to_step, from, from_step, count, 4);
    else if (bytes == 2)
        copy_each(to, to_step, from, from_step, count, 2);
    else if (bytes == 1)
        copy_each(to, to_step, from, from_step, count, 1);
    else
        copy_each(to, to_step, from, from_step, count, bytes);
}

typedef struct {
    source_layout source;
    int64_t bytes, width, word, words;
} packer;

/* Fills the rows of one panel that the last k loop runs over, and returns their end. */
static char *pack_words(const packer *k, char *to, const char *from, int64_t columns)
{
    int64_t word_bytes = k->word * k->bytes, column_step = k->source.columns.stride * k->bytes;
    axis terms = k->source.terms;
    for (int64_t start = 0; start < k->words * k->word; start += k->word) {
        int64_t first = start < terms.extent - k->word ? start : terms.extent - k->word;
        if (first == start && terms.stride == 1)
            copy_strided(to, word_bytes, from + first * k->bytes, column_step, columns, word_bytes);
        else
            for (int64_t term = start - first; term < k->word; term++)
                copy_strided(to + term * k->bytes, word_bytes,
                             from + (first + term) * terms.stride * k->bytes, column_step, columns,
                             k->bytes);
        to += k->width * word_bytes;
    }
    return to;
}

const og_tensor *og_pack_weight(const og_packing *p, const og_part *part, const og_tensor *weight)
{
    og_graph *graph = p->program->graph;
    packer k = {.bytes = og_dtype_bytes(weight->dtype),
                .width = p->panels.width,
                .word = part->in_words ? p->panels.word : 1,
                .words = part->in_words ? p->words.count->constant : 1};
    if (!find_layout(p, part, &k.source))
        return NULL;
    int64_t batches = og_iteration_count(graph->exprs, part->batch)->constant;
    int64_t depth = og_iteration_count(graph->exprs, part->depth)->constant;
    axis columns = k.source.columns;
    char *to = og_alloc(graph->arena, part->size->constant, k.bytes);
    og_tensor *packed = OG_NEW(graph->arena, og_tensor);
    *packed = (og_tensor){weight->dtype, 1, {part->size->constant}, .data = to};
    for (int64_t batch = 0; batch < batches; batch++) {
        for (int64_t column = 0; column < columns.extent; column += k.width) {
            int64_t corner = k.source.start + offset_of(k.source.batch, part->batch.count, batch) +
                             column * columns.stride;
            int64_t filled = columns.extent - column < k.width ? columns.extent - column : k.width;
            for (int64_t row = 0; row < depth; row++) {
                int64_t offset = corner + offset_of(k.source.depth, part->depth.count, row);
                to = pack_words(&k, to, (const char *)weight->data + offset * k.bytes, filled);
            }
        }
    }
    return packed;
}

const og_expr *og_position_in_panels(const og_packing *p, const og_part *part, int64_t count,
                                     const og_expr *position)
{
    og_exprs *pool = p->program->graph->exprs;
    source_layout source = {0};
    if (!find_layout(p, part, &source) || source.start || part->batch.count || part->depth.count ||
        p->panels.word > 1 || source.terms.extent * source.columns.extent != count)
        return NULL;
    bool is_by_columns = source.terms.stride == 1 && source.columns.stride == source.terms.extent;
    if (!is_by_columns &&
        (source.columns.stride != 1 || source.terms.stride != source.columns.extent))
        return NULL;
    const og_expr *row_length =
        og_int(pool, is_by_columns ? source.terms.extent : source.columns.extent);
    const og_expr *row = og_expr_div(pool, position, row_length),
                  *within = og_expr_mod(pool, position, row_length);
    const og_expr *column = is_by_columns ? row : within, *width = og_int(pool, p->panels.width);
    const og_expr *term = og_expr_add(
        pool, og_expr_scale(pool, og_expr_div(pool, column, width), source.terms.extent),
        is_by_columns ? within : row);
    return og_expr_add(pool, og_expr_mul(pool, term, width), og_expr_mod(pool, column, width));
}
