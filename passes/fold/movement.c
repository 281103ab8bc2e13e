/* Composes and cancels views, and drops movements that move nothing. */
#include "passes/fold/folder.h"

/* Whether the axes that are longer than 1 keep their order, and so the elements do too. */
static bool keeps_order(const og_node *transpose)
{
    int last = -1;
    for (int axis = 0; axis < transpose->shape.rank; axis++) {
        if (og_expr_is(transpose->shape.extents[axis], 1))
            continue;
        if (transpose->attributes.order[axis] < last)
            return false;
        last = transpose->attributes.order[axis];
    }
    return true;
}

static og_node *simplify_transpose(og_folder *folder, const og_node *node)
{
    og_node *x = node->operands[0];
    if (keeps_order(node))
        return og_fold_view(folder, OG_RESHAPE, x, node->shape);
    if (x->op != OG_TRANSPOSE)
        return NULL;
    int order[OG_MAX_RANK];
    for (int axis = 0; axis < node->shape.rank; axis++)
        order[axis] = x->attributes.order[node->attributes.order[axis]];
    folder->remark = "is joined with the one before it";
    return og_fold_transpose(folder, x->operands[0], order);
}

typedef struct region {
    const og_expr *starts[OG_MAX_RANK], *steps[OG_MAX_RANK], *extents[OG_MAX_RANK];
} region;

static og_node *take(og_folder *folder, og_node *x, const region *part)
{
    og_node slice = {
        OG_SLICE, x->dtype, {x->shape.rank, part->extents},
        &x,       1,        .attributes = {.starts = part->starts, .steps = part->steps}};
    folder->slice_depth++;
    og_node *taken = og_fold_node(folder, slice);
    folder->slice_depth--;
    return taken;
}

typedef struct {
    og_arena *arena;
    OG_LIST(const og_expr *) symbols;
} symbol_set;

static void add_symbol(void *state, const og_expr *part)
{
    symbol_set *set = state;
    bool is_new = part->kind == OG_EXPR_SYMBOL;
    for (int i = 0; is_new && i < set->symbols.count; i++)
        is_new = set->symbols.items[i] != part;
    if (is_new)
        OG_PUSH(set->arena, set->symbols, part);
}

static int add_symbols(symbol_set *set, const og_expr *const *sizes, int count)
{
    for (int i = 0; i < count; i++)
        og_expr_walk(sizes[i], add_symbol, set);
    return set->symbols.count;
}

static int add_extents(symbol_set *set, const og_node *node)
{
    return add_symbols(set, node->shape.extents, node->shape.rank);
}

/* Whether `node` may skip the view that it reads. If the view alone has some size, the checks that
 * tie both ends to that size would no longer have to come before their kernel. */
static bool may_skip_view(const og_folder *folder, const og_node *node)
{
    const og_node *view = node->operands[0];
    symbol_set set = {.arena = folder->graph->arena};
    add_extents(&set, node);
    int at_the_ends = add_extents(&set, view->operands[0]);
    return add_extents(&set, view) == at_the_ends;
}

/* Whether two slices have no size that their composition lacks. If one cancels out, the checks of
 * their bounds may come later than the kernel, or stay in a loop that it leaves. */
static bool keeps_sizes(const og_folder *folder, const og_node *outer, const region *composed)
{
    const og_node *inner = outer->operands[0];
    int rank = outer->shape.rank;
    symbol_set set = {.arena = folder->graph->arena};
    add_extents(&set, outer);
    add_extents(&set, inner->operands[0]);
    add_symbols(&set, composed->starts, rank);
    int kept = add_symbols(&set, composed->steps, rank);
    const og_node *slices[] = {outer, inner};
    for (int i = 0; i < OG_COUNT(slices); i++) {
        add_symbols(&set, slices[i]->attributes.starts, rank);
        add_symbols(&set, slices[i]->attributes.steps, rank);
    }
    return set.symbols.count == kept;
}

static og_node *slice_of_slice(og_folder *folder, const og_node *outer, region *part)
{
    enum { MAX_WEIGHT = 64, MAX_STEP = 1 << 30 };
    const og_node *inner = outer->operands[0];
    og_exprs *pool = folder->pool;
    og_exprs_take_overflow(pool);
    for (int axis = 0; axis < inner->shape.rank; axis++) {
        const og_expr *step = inner->attributes.steps[axis];
        part->starts[axis] = og_expr_add(pool, inner->attributes.starts[axis],
                                         og_expr_mul(pool, part->starts[axis], step));
        step = part->steps[axis] = og_expr_mul(pool, part->steps[axis], step);
        if (part->starts[axis]->weight > MAX_WEIGHT || step->min < -MAX_STEP ||
            step->max > MAX_STEP)
            return NULL;
    }
    if (og_exprs_take_overflow(pool) || !keeps_sizes(folder, outer, part))
        return NULL;
    return take(folder, inner->operands[0], part);
}

/* Slices what was broadcast instead, where it was not stretched. */
static og_node *slice_of_broadcast(og_folder *folder, const og_node *slice, const region *part)
{
    og_node *x = slice->operands[0]->operands[0];
    int added = slice->shape.rank - x->shape.rank;
    region own;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        bool stretched = og_expr_is(x->shape.extents[axis], 1);
        own.starts[axis] = stretched ? og_int(folder->pool, 0) : part->starts[added + axis];
        own.steps[axis] = stretched ? x->shape.extents[axis] : part->steps[added + axis];
        own.extents[axis] = stretched ? x->shape.extents[axis] : part->extents[added + axis];
    }
    return og_fold_view(folder, OG_BROADCAST, take(folder, x, &own), slice->shape);
}

/* Slices one part of a concatenation, if the slice lies within it. */
static og_node *slice_of_concat(og_folder *folder, const og_node *concat, region *part)
{
    enum { MAX_PARTS = 16 };
    og_exprs *pool = folder->pool;
    int axis = concat->attributes.axis;
    if (!og_expr_is(part->steps[axis], 1) || concat->operand_count > MAX_PARTS)
        return NULL;
    for (int i = 0; i < concat->operand_count && part->starts[axis]->min >= 0; i++) {
        const og_expr *length = concat->operands[i]->shape.extents[axis];
        const og_expr *end = og_expr_add(pool, part->starts[axis], part->extents[axis]);
        if (og_expr_is(og_expr_at_most(pool, end, length), 1))
            return take(folder, concat->operands[i], part);
        part->starts[axis] = og_expr_sub(pool, part->starts[axis], length);
    }
    return NULL;
}

static og_node *simplify_slice(og_folder *folder, const og_node *node)
{
    enum { DEEPEST_SLICE = 32 };
    og_node *x = node->operands[0];
    if (og_same_shape(x->shape, node->shape) && og_keeps_indices(node))
        return x;
    if (folder->slice_depth >= DEEPEST_SLICE)
        return NULL;
    region part = {0};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        part.starts[axis] = node->attributes.starts[axis];
        part.steps[axis] = node->attributes.steps[axis];
        part.extents[axis] = node->shape.extents[axis];
    }
    if (x->op == OG_SLICE && may_skip_view(folder, node))
        return slice_of_slice(folder, node, &part);
    if (x->op == OG_BROADCAST && may_skip_view(folder, node))
        return slice_of_broadcast(folder, node, &part);
    return x->op == OG_CONCAT ? slice_of_concat(folder, x, &part) : NULL;
}

static og_node *drop_empty_parts(og_folder *folder, const og_node *node)
{
    og_node shorter = *node,
            **parts = OG_ARRAY(folder->graph->arena, og_node *, node->operand_count);
    shorter.operands = parts;
    shorter.operand_count = 0;
    for (int i = 0; i < node->operand_count; i++)
        if (!og_expr_is(node->operands[i]->shape.extents[node->attributes.axis], 0))
            parts[shorter.operand_count++] = node->operands[i];
    if (shorter.operand_count == 1)
        return og_same_shape(parts[0]->shape, node->shape) ? parts[0] : NULL;
    bool dropped = shorter.operand_count != node->operand_count && shorter.operand_count != 0;
    return dropped ? og_fold_node(folder, shorter) : NULL;
}

/* A float sum is left alone, since it starts from +0.0 and so changes -0.0. */
static og_node *reduce_single_elements(og_folder *folder, const og_node *node)
{
    og_node *x = node->operands[0];
    if (node->attributes.combine == OG_ADD && og_dtype_is(node->dtype, OG_FLOATING))
        return NULL;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (node->attributes.axes >> axis & 1 && !og_expr_is(x->shape.extents[axis], 1))
            return NULL;
    return og_fold_view(folder, OG_RESHAPE, x, node->shape);
}

/* The extreme of a large window is that of its rows' extremes, which overlapping windows share. */
static og_node *reduce_windows_by_axis(og_folder *folder, const og_node *node)
{
    enum { LARGEST_DONE_WHOLE = 16 };
    const og_node *outer = node->operands[0],
                  *inner = outer->op == OG_WINDOW ? outer->operands[0] : outer;
    og_op combine = node->attributes.combine;
    int last = outer->shape.rank - 1;
    if (outer->op != OG_WINDOW || inner->op != OG_WINDOW ||
        (combine != OG_MAXIMUM && combine != OG_MINIMUM) ||
        node->attributes.axes >> (last - 1) != 3 || outer->attributes.axis >= last - 1)
        return NULL;
    const og_expr *length = outer->shape.extents[last];
    if (og_expr_mul(folder->pool, length, outer->shape.extents[last - 1])->max <=
            LARGEST_DONE_WHOLE ||
        length->min <= outer->attributes.step)
        return NULL;

    og_node rows = {
        OG_REDUCE,       node->dtype, {last - 1, inner->shape.extents},
        outer->operands, 1,           .attributes = {.axes = 1U << (last - 1), .combine = combine}};
    og_node *extremes = og_fold_node(folder, rows), windows = *outer, whole = *node;
    const og_expr *extents[OG_MAX_RANK];
    for (int axis = 0; axis < last; axis++)
        extents[axis] = outer->shape.extents[axis + (axis == last - 1)];
    windows.shape = (og_shape){last, extents};
    windows.operands = &extremes;
    og_node *columns = og_fold_node(folder, windows);
    whole.operands = &columns;
    whole.attributes.axes &= ~(1U << last);
    folder->remark = "of a large window is done one axis at a time";
    return og_fold_node(folder, whole);
}

og_node *og_simplify_movement(og_folder *folder, const og_node *node)
{
    og_node *x = node->operand_count ? node->operands[0] : NULL;
    if (!x)
        return NULL;
    switch ((int)node->op) {
    case OG_RESHAPE:
    case OG_BROADCAST:
        if (og_same_shape(x->shape, node->shape))
            return x;
        return x->op == node->op && may_skip_view(folder, node)
                   ? og_fold_view(folder, node->op, x->operands[0], node->shape)
                   : NULL;
    case OG_TRANSPOSE: return simplify_transpose(folder, node);
    case OG_SLICE: return simplify_slice(folder, node);
    case OG_CONCAT: return drop_empty_parts(folder, node);
    case OG_REDUCE: {
        og_node *single = reduce_single_elements(folder, node);
        return single ? single : reduce_windows_by_axis(folder, node);
    }
    case OG_PAD: return og_same_shape(x->shape, node->shape) ? x : NULL;
    case OG_UPDATE:
        if (og_same_shape(node->operands[1]->shape, node->shape))
            return node->operands[1];
        return og_static_count(node->operands[1]->shape) == 0 ? x : NULL;
    default: return NULL;
    }
}
