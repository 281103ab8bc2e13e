/* A maximum or a minimum over a split axis. Networks differ over NaN and signed zeros, and lack
 * some dtypes, so what they are given is the greatest of signed integers in the same order. */
#include "ir/graph/placements.h"
#include "passes/shard/sharder.h"

static og_node *convert(og_sharder *self, og_op op, og_node *x, og_dtype dtype)
{
    return x->dtype == dtype
               ? x
               : og_local_node(self, (og_node){op, dtype, x->shape, &x, .operand_count = 1});
}

static og_node *flip(og_sharder *self, og_node *x, int64_t bits)
{
    return og_local_apply(self, OG_XOR, x, og_local_number(self, x->dtype, bits), NULL);
}

static int64_t greatest(og_dtype key)
{
    return key == OG_I32 ? INT32_MAX : INT64_MAX;
}

/* Between a number's bits and an integer of its order, either way. */
static og_node *reorder(og_sharder *self, og_node *bits, og_dtype dtype)
{
    if (dtype == OG_U32 || dtype == OG_U64)
        return flip(self, bits, ~greatest(bits->dtype));
    if (!og_dtype_is(dtype, OG_FLOATING))
        return bits;
    og_node *is_negative =
        og_local_apply(self, OG_LESS, bits, og_local_number(self, bits->dtype, 0), NULL);
    return og_local_apply(self, OG_WHERE, is_negative, flip(self, bits, greatest(bits->dtype)),
                          bits);
}

static og_node *share_along(og_sharder *self, const og_node *node, og_node *own, int mesh_axis)
{
    og_dtype dtype = og_compute_dtype(node->dtype);
    dtype = og_dtype_bytes(dtype) < 4 ? OG_I32 : dtype;
    og_dtype key = og_dtype_bytes(dtype) == 4 ? OG_I32 : OG_I64;
    bool is_minimum = node->attributes.combine == OG_MINIMUM;
    og_node *wide = convert(self, OG_CAST, own, dtype);
    og_node *keys = reorder(self, convert(self, OG_BITCAST, wide, key), dtype);
    keys = is_minimum ? flip(self, keys, -1) : keys;
    if (og_dtype_is(dtype, OG_FLOATING)) /* that key is a NaN's, whichever way it is turned back */
        keys = og_local_apply(self, OG_WHERE, og_local_apply(self, OG_NOT_EQUAL, wide, wide, NULL),
                              og_local_number(self, key, greatest(key)), keys);

    og_layout partial = *node->layout;
    partial.shares[mesh_axis] = OG_PARTIAL_SHARE;
    keys = og_local_exchange(
        self, keys,
        (og_exchange){og_intern_layout(self->graph->module, partial.placement, partial.shares),
                      node->layout, mesh_axis, node->shape, .takes_maximum = true});
    keys = reorder(self, is_minimum ? flip(self, keys, -1) : keys, dtype);
    return convert(self, OG_CAST, convert(self, OG_BITCAST, keys, dtype), node->dtype);
}

og_node *og_share_extremes(og_sharder *self, const og_node *node, og_node *own)
{
    const og_layout *layout = node->operands[0]->layout;
    for (int m = 0; layout && m < layout->placement->mesh_rank; m++)
        if (layout->shares[m] >= 0 && node->attributes.axes >> layout->shares[m] & 1 &&
            layout->placement->mesh[m] > 1)
            own = share_along(self, node, own, m);
    return own;
}
