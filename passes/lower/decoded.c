#include "passes/lower/decoded.h"

enum { SMALLEST_DECODED = 4097 }; /* elements; fewer stay in the cache in any dtype */

typedef enum {
    UNREAD,
    STRETCHED, /* a scale or a zero point, of which only a conversion is left to the reader */
    READ,
} reading;

static bool is_cheap(og_op op)
{
    return og_is_elementwise(op) && og_ops[op].op_class != OG_MATH && op != OG_RANDOM;
}

/* Integer instructions need the bytes, and tensor cores the halves, however few they are. */
static bool is_worth_it(const og_node *node, const og_target *target)
{
    return og_static_count(node->shape) >= SMALLEST_DECODED ||
           (target->cuda && og_widens_half(node)) ||
           (node->op == OG_CAST && node->dtype == OG_I32 && og_is_byte(node->operands[0]->dtype));
}

bool *og_find_decoded(const og_graph *graph, const og_target *target)
{
    bool *decoded = OG_ARRAY(graph->arena, bool, graph->nodes.count);
    bool *is_inside = OG_ARRAY(graph->arena, bool, graph->nodes.count);
    reading *readings = OG_ARRAY(graph->arena, reading, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const og_node *node = graph->nodes.items[id];
        reading own = readings[id], passed = UNREAD;
        int operands = node->op == OG_GATHER ? 1 : node->operand_count;
        if (node->op == OG_MATMUL || node->op == OG_CONTRACT || node->op == OG_GATHER) {
            passed = READ;
        } else if (og_ops[node->op].op_class == OG_VIEW) {
            passed = own && node->op == OG_BROADCAST && is_inside[id] ? STRETCHED : own;
        } else if (own && node->is_constant && is_cheap(node->op)) {
            decoded[id] =
                own == STRETCHED ? node->op == OG_CAST : is_inside[id] || is_worth_it(node, target);
            passed = decoded[id] && own == READ ? READ : UNREAD;
        }
        bool is_view = og_ops[node->op].op_class == OG_VIEW;
        for (int i = 0; passed && i < operands; i++) {
            int operand = node->operands[i]->id;
            readings[operand] = passed > readings[operand] ? passed : readings[operand];
            is_inside[operand] |= decoded[id] || (is_view && is_inside[id]);
        }
    }
    return decoded;
}
