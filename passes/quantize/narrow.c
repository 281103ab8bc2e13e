/* Stores the small integers of a weight several to a byte. The graph takes them apart again with
 * shifts, which the product or the gather that reads them does in registers. */
#include "passes/quantize/quantize.h"

#include "ir/eval/array.h"

enum { SMALLEST_PACKED = 16384, TERMS_PER_WORD = 4 };

/* Which order of the fields is quickest to take apart. */
typedef enum {
    UNREAD,
    AS_FLOATS, /* an i32 for each lane, with consecutive terms in it */
    AS_BYTES,  /* a mask leaves four consecutive terms, for an instruction that takes those */
    AS_ROWS,   /* a mask leaves a long run of a table's row */
} reading;

/* How a node is read: along `axis`, if that is not -1. */
typedef struct {
    reading how;
    int axis;
} use;

static void note_use(use *uses, const og_node *node, use found)
{
    if (uses[node->id].how == UNREAD || uses[node->id].axis < 0)
        uses[node->id] = found;
}

static bool is_scaled_bytes(og_exprs *pool, og_node *x)
{
    og_quantized q;
    return !x->is_constant && og_find_quantized(pool, x, &q) && q.scale.node && !q.zero.node;
}

static void note_factors(og_exprs *pool, use *uses, const og_node *product)
{
    for (int i = 0; i < 2; i++) {
        og_shape shape = product->operands[i]->shape;
        int axis = shape.rank - 1 - (product->op == OG_MATMUL && i == 1);
        while (product->op == OG_CONTRACT && axis >= 0 &&
               (!(product->attributes.axes >> axis & 1) || og_expr_is(shape.extents[axis], 1)))
            axis--;
        bool in_integers =
            product->dtype == OG_I32 || is_scaled_bytes(pool, product->operands[1 - i]);
        note_use(uses, product->operands[i], (use){in_integers ? AS_BYTES : AS_FLOATS, axis});
    }
}

static use through_view(og_exprs *pool, og_node *view, use outer)
{
    og_trace trace = og_begin_trace(pool, view);
    use inner = {outer.how, -1};
    if (outer.axis >= 0 && og_pass_view(pool, &trace))
        for (int axis = 0; axis < trace.node->shape.rank; axis++)
            inner.axis = trace.index[axis]->loops >> outer.axis & 1 ? axis : inner.axis;
    return inner;
}

static bool is_weight(const og_node *node)
{
    return node->is_constant && og_is_byte(node->dtype) && node->op != OG_BROADCAST;
}

static use *find_uses(og_graph *graph)
{
    use *uses = OG_ARRAY(graph->arena, use, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        og_node *node = graph->nodes.items[id];
        if (node->op == OG_MATMUL || node->op == OG_CONTRACT) {
            note_factors(graph->exprs, uses, node);
        } else if (node->op == OG_GATHER) {
            int last = node->operands[0]->shape.rank - 1;
            note_use(uses, node->operands[0],
                     (use){AS_ROWS, last == node->attributes.axis ? -1 : last});
        } else if (uses[id].how == UNREAD || is_weight(node)) {
            continue;
        } else if (og_ops[node->op].op_class == OG_VIEW) {
            note_use(uses, node->operands[0], through_view(graph->exprs, node, uses[id]));
        } else if (og_is_elementwise(node->op)) {
            for (int i = 0; i < node->operand_count; i++)
                if (node->operands[i]->shape.rank == node->shape.rank)
                    note_use(uses, node->operands[i], uses[id]);
        }
    }
    return uses;
}

/* `bits` is left 0 if the weight does not suit. */
static og_bit_packing choose_packing(const og_array *bytes, use read)
{
    og_range range = og_range_of(bytes, 15);
    /* Without a bias to add, a mask is all that a field needs. */
    int least = range.least >= 0 && range.greatest <= 15 ? 0 : (int)range.least;
    og_bit_packing packing = {read.how == AS_FLOATS ? OG_I32 : OG_U8, 0, read.axis, least, 1};
    for (int bits = 4; bits >= 2 && range.greatest - least < 1 << bits; bits /= 2) {
        int64_t fields = 8 * og_dtype_bytes(packing.word) / bits, extent = bytes->shape[read.axis];
        int64_t run = read.how == AS_BYTES  ? TERMS_PER_WORD
                      : read.how == AS_ROWS ? extent / fields
                                            : 1;
        if (run && extent % (fields * run) == 0) {
            packing.bits = bits;
            packing.run = run;
        }
    }
    return packing;
}

static og_node *unpacked(og_builder *builder, og_node *words, og_bit_packing packing,
                         const og_node *like)
{
    og_exprs *pool = builder->graph->exprs;
    const og_expr *one = og_int(pool, 1), *run = og_int(pool, packing.run);
    const og_expr *fields = og_int(pool, 8 * og_dtype_bytes(packing.word) / packing.bits);
    const og_expr *runs = og_expr_div(pool, words->shape.extents[packing.axis], run);
    words = og_regroup(builder, words, packing.axis, 1, (og_extents){3, {runs, one, run}});

    og_extents after = {0};
    while (after.rank < words->shape.rank - packing.axis - 2)
        og_add_extent(&after, one);
    og_node *field = og_regroup(builder, og_build_iota(builder, fields), 1, 0, after);
    og_extents whole = {0};
    og_add_extents(&whole, words->shape, 0, words->shape.rank);
    whole.items[packing.axis + 1] = fields;
    field = og_build_cast(builder, og_build_broadcast(builder, field, og_extents_shape(&whole)),
                          packing.word);
    og_node *shift = og_build_binary(builder, OG_MUL, field,
                                     og_build_number(builder, packing.word, packing.bits));

    og_node *x =
        og_build_binary(builder, OG_AND, og_build_binary(builder, OG_SHIFT_RIGHT, words, shift),
                        og_build_number(builder, packing.word, (1 << packing.bits) - 1));
    if (packing.least)
        x = og_build_binary(
            builder, OG_ADD, x,
            og_build_fill(builder, og_scalar_from_int(packing.word, packing.least), (og_shape){0}));
    return og_build_reshape(builder, og_build_cast(builder, x, like->dtype), like->shape);
}

typedef struct {
    const use *uses;
    og_arena *scratch; /* holds one weight at a time, as a byte for each element */
} narrower;

static void release(void *arena)
{
    og_arena_release(arena);
}

static og_node *narrow_node(void *state, og_builder *builder, const og_node *old,
                            const og_node *model)
{
    (void)model;
    narrower *n = state;
    use read = n->uses[old->id];
    if (read.how == UNREAD || !is_weight(old))
        return NULL;
    og_graph *graph = builder->graph;
    og_arena_release(n->scratch);
    *n->scratch = (og_arena){.on_exhaustion = graph->arena->on_exhaustion};
    const og_array *bytes = og_constant_value(&(og_constants){graph, .arena = n->scratch}, old);
    if (!bytes)
        return NULL;
    bool may_pack = read.axis >= 0 && og_static_count(old->shape) >= SMALLEST_PACKED &&
                    old->shape.rank + 2 <= OG_MAX_RANK;
    og_bit_packing packing = may_pack ? choose_packing(bytes, read) : (og_bit_packing){0};
    if (packing.bits) {
        og_array words = og_pack_bits(graph->arena, bytes, packing);
        return unpacked(builder, og_build_weight(builder, &words), packing, old);
    }
    /* Whatever other packing the source had would be slow to read. */
    const og_node *shown = old;
    while (og_ops[shown->op].op_class == OG_VIEW)
        shown = shown->operands[0];
    if (og_ops[shown->op].op_class == OG_SOURCE)
        return NULL;
    og_array kept = *bytes;
    og_array_allocate(graph->arena, &kept);
    og_array_copy(&kept, bytes);
    return og_build_weight(builder, &kept);
}

void og_narrow_weights(og_graph *graph)
{
    og_arena *scratch = OG_NEW(graph->arena, og_arena);
    og_arena_defer(graph->arena, release, scratch);
    og_rewrite_graph(graph, narrow_node, &(narrower){find_uses(graph), scratch});
    og_arena_release(scratch);
    og_remove_dead_code(graph);
}
