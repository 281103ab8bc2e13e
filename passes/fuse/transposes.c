/* Recognises the transposes that are too slow to leave to their readers. */
#include "passes/fuse/fuser.h"

enum {
    SHORTEST_TRANSPOSED = 16,
    SMALLEST_TILED_PLANE = 1024, /* elements; a smaller one stays in L1 however it is read */
    /* A tile takes a few elements from each row of a transposed left factor. Rows this far apart
     * defeat the prefetcher, and so many columns pay for transposing them first. */
    FARTHEST_ROWS = 256,
    FEWEST_COLUMNS = 128,
};

bool og_moves_last_axis(const og_node *node)
{
    int last = node->shape.rank - 1;
    if (node->op != OG_TRANSPOSE || node->attributes.order[last] == last)
        return false;
    return node->shape.extents[last]->min >= SHORTEST_TRANSPOSED &&
           node->operands[0]->shape.extents[last]->max >= SHORTEST_TRANSPOSED;
}

bool og_is_worth_tiles(const og_node *node)
{
    if (!og_moves_last_axis(node) || node->is_constant || node->operands[0]->op == OG_BROADCAST)
        return false;
    int last = node->shape.rank - 1;
    return node->operands[0]->shape.extents[last]->max >
           SMALLEST_TILED_PLANE / node->shape.extents[last]->min;
}

const og_node *og_transposed_left(const og_node *product)
{
    int rank = product->shape.rank;
    if (!rank || product->shape.extents[rank - 1]->min < FEWEST_COLUMNS)
        return NULL;
    const og_node *x = product->operands[0];
    while (x->op == OG_BROADCAST || x->op == OG_RESHAPE)
        x = x->operands[0];
    int last = x->shape.rank - 1;
    return x->op == OG_TRANSPOSE && !x->is_constant && x->attributes.order[last] == last - 1 &&
                   x->attributes.order[last - 1] == last &&
                   x->shape.extents[last - 1]->min >= FARTHEST_ROWS
               ? x
               : NULL;
}
