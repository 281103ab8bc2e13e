/* Finds how early each node is needed: for a size, by the host, or only for the results. */
#include "passes/fuse/fuser.h"

typedef struct {
    og_fuser *fuser;
    og_node **bound; /* by symbol number */
    bool *is_tested; /* the same, by the check at hand */
    og_phase phase;
} phase_search;

/* All of a loop or a branch is in the phase of its outermost OG_RUN node. */
static const og_node *leader_of(const og_fuser *fuser, const og_node *node)
{
    while (node->region)
        node = fuser->timeline.blocks[node->region->id].run;
    return og_ops[node->op].op_class == OG_CONTROL && node->op != OG_RUN
               ? node->operands[OG_ITS_RUN]
               : node;
}

static void need_by(og_fuser *fuser, const og_node *node, og_phase phase)
{
    node = leader_of(fuser, node);
    if (phase < fuser->facts[node->id].phase)
        fuser->facts[node->id].phase = phase;
}

static void need_symbol(void *state, const og_expr *part)
{
    phase_search *p = state;
    if (part->kind == OG_EXPR_SYMBOL && p->bound[part->number])
        need_by(p->fuser, p->bound[part->number], p->phase);
}

static void need_symbols(void *state, const og_expr *expr)
{
    og_expr_walk(expr, need_symbol, state);
}

static void need_shape(phase_search *p, og_shape shape)
{
    p->phase = OG_PHASE_SIZES;
    for (int axis = 0; axis < shape.rank; axis++)
        need_symbols(p, shape.extents[axis]);
}

static void need_unless_tested(void *state, const og_expr *part)
{
    phase_search *p = state;
    if (part->kind == OG_EXPR_SYMBOL && !p->is_tested[part->number])
        need_symbol(p, part);
}

/* A kernel of any phase may rely on a check, which must then not wait for its message. */
static void need_message(phase_search *p, const og_check *check)
{
    p->phase = OG_PHASE_SIZES;
    og_flag_symbols(check->holds, p->is_tested, true);
    for (int i = 0; i < OG_MAX_CHECK_VALUES && check->values[i]; i++)
        og_expr_walk(check->values[i], need_unless_tested, p);
    og_flag_symbols(check->holds, p->is_tested, false);
}

void og_choose_phases(og_fuser *fuser)
{
    const og_graph *graph = fuser->graph;
    int symbols = og_exprs_symbol_count(fuser->exprs);
    phase_search p = {fuser, OG_ARRAY(fuser->arena, og_node *, symbols),
                      .is_tested = OG_ARRAY(fuser->arena, bool, symbols)};
    og_check_list *awaited = OG_ARRAY(fuser->arena, og_check_list, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++)
        fuser->facts[i].phase = OG_PHASE_REST;
    og_each (binding, graph->bindings) {
        p.bound[binding->symbol->number] = binding->node;
        if (!binding->node->region)
            need_by(fuser, binding->node, OG_PHASE_HOST);
    }
    og_each (port, graph->outputs) {
        need_shape(&p, port->shape);
        need_shape(&p, port->whole);
    }
    og_each (node, graph->nodes)
        need_shape(&p, (*node)->shape);
    og_each (check, graph->checks)
        if (check->is_relied_on && !check->region)
            need_message(&p, check);
    /* A check inside a region may be all that waits for a symbol from outside. */
    og_each (check, graph->checks)
        if (check->region)
            OG_PUSH(fuser->arena,
                    awaited[leader_of(fuser, fuser->timeline.blocks[check->region->id].run)->id],
                    check);
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const og_node *node = graph->nodes.items[i];
        og_phase phase = fuser->facts[i].phase = fuser->facts[leader_of(fuser, node)->id].phase;
        p.phase = phase;
        og_each (check, awaited[i])
            og_walk_check(*check, need_symbol, &p);
        og_node_exprs(node, need_symbols, &p);
        for (int k = 0; k < node->operand_count; k++)
            need_by(fuser, node->operands[k], phase);
    }
}
