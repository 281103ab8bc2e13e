/* Turns a graph of global tensors into the one ordinary graph that every rank runs.
 *
 * Extents and offsets become expressions of the symbol `rank`, so uneven pieces, local slices and
 * the zeros of a partial sum are ops like any other, and fuse. Only conversions that move data
 * between ranks remain special. A rank outside a tensor's placement holds an empty piece of it, and
 * so does none of its work. */
#include "ir/build/rewrite.h"
#include "ir/graph/placements.h"
#include "ir/graph/timeline.h"
#include "passes/passes.h"
#include "passes/shard/sharder.h"

#include <string.h>

enum { B = OG_BROADCAST_SHARE, P = OG_PARTIAL_SHARE };

static bool has_outsiders(const og_sharder *self, const og_placement *placement)
{
    return placement->rank_count < self->graph->rank_count;
}

static const og_layout *replace_partials(og_sharder *self, const og_layout *layout, int share)
{
    og_layout changed = *layout;
    for (int axis = 0; axis < layout->placement->mesh_rank; axis++)
        changed.shares[axis] = layout->shares[axis] == P ? share : layout->shares[axis];
    return og_intern_layout(self->graph->module, layout->placement, changed.shares);
}

static og_node *add_size(og_sharder *self, const og_expr *size)
{
    return og_local_node(self, (og_node){OG_SIZE, OG_I64, .attributes.size = size});
}

/* A 0-D tensor has its element even on an outsider, whose other pieces are empty. */
static og_node *add_reshape(og_sharder *self, og_node *x, og_shape shape)
{
    const og_expr *ones[OG_MAX_RANK];
    if (x->shape.rank == 0 && og_static_count(shape) != 1)
        return og_local_view(self, OG_BROADCAST, x, shape);
    for (int axis = 0; shape.rank == 0 && axis < x->shape.rank; axis++)
        ones[axis] = og_int(self->pool, 1);
    if (shape.rank == 0)
        x = og_local_pad(self, x, NULL, (og_shape){x->shape.rank, ones});
    return og_local_view(self, OG_RESHAPE, x, shape);
}

/* The piece of a tensor that any rank could compute whole. It is made from pieces of what it
 * depends on, so that a creation op computes no more than it keeps. */
static og_node *carve(og_sharder *self, const og_node *node, const og_layout *layout, int depth)
{
    enum { MAX_DEPTH = 256 };
    og_node *whole = self->local[node->id];
    og_piece piece = og_own_piece(self, layout, node->shape);
    og_shape shape = {node->shape.rank, piece.extents};
    if (og_same_shape(shape, node->shape))
        return whole;
    const void *key[] = {node, layout, self->graph->region};
    void **slot = og_map_slot(&self->carved, (const void *)key, sizeof key);
    if (*slot)
        return *slot;
    if ((!og_is_elementwise(node->op) && node->op != OG_FILL) || depth == MAX_DEPTH)
        return *slot = og_local_slice(self, whole, piece.offsets, shape);
    og_node part = *whole, *operands[3];
    for (int i = 0; i < node->operand_count; i++) {
        const og_node *x = node->operands[i];
        operands[i] = x->shape.rank ? carve(self, x, layout, depth + 1) : self->local[x->id];
    }
    part.operands = operands;
    part.shape = shape;
    return *slot = og_local_node(self, part);
}

/* B -> P: the first rank along the mesh axis keeps its copy. */
static og_node *keep_on_first(og_sharder *self, og_node *x, const og_placement *placement,
                              int mesh_axis)
{
    og_node *coordinate = add_size(self, og_point_in(self, placement)->coordinates[mesh_axis]);
    og_node *is_first =
        og_local_apply(self, OG_EQUAL, coordinate, og_local_number(self, OG_I64, 0), NULL);
    return og_local_apply(self, OG_WHERE, is_first, x, og_local_number(self, x->dtype, 0));
}

static og_node *take_step(og_sharder *self, og_node *x, og_shape whole, const og_route_step *step)
{
    const og_placement *placement = step->before.placement;
    int axis = step->mesh_axis, from = step->before.shares[axis], to = step->share;
    og_layout after = step->before;
    after.shares[axis] = to;
    if (from == B && to == P)
        return keep_on_first(self, x, placement, axis);
    if (from != B && to != P && placement->mesh[axis] > 1) {
        og_module *module = self->graph->module;
        return og_local_exchange(
            self, x,
            (og_exchange){og_intern_layout(module, placement, step->before.shares),
                          og_intern_layout(module, placement, after.shares), axis, .whole = whole});
    }
    og_piece old = og_own_piece(self, &step->before, whole),
             new = og_own_piece(self, &after, whole);
    const og_piece *inner = from == B ? &new : &old, *outer = from == B ? &old : &new;
    const og_expr *starts[OG_MAX_RANK];
    for (int i = 0; i < whole.rank; i++)
        starts[i] = og_expr_sub(self->pool, inner->offsets[i], outer->offsets[i]);
    return (from == B ? og_local_slice : og_local_pad)(self, x, starts,
                                                       (og_shape){whole.rank, new.extents});
}

static og_node *follow_route(og_sharder *self, og_node *x, og_shape whole, const og_layout *from,
                             const og_layout *to)
{
    og_route route = og_route_between(from, to);
    for (int i = 0; i < route.count; i++)
        x = take_step(self, x, whole, &route.steps[i]);
    return x;
}

/* This rank's piece of a global node, in any layout. */
static og_node *convert(og_sharder *self, const og_node *node, const og_layout *to)
{
    og_node *x = self->local[node->id];
    const og_layout *from = node->layout;
    if (from && from->placement == to->placement)
        return follow_route(self, x, node->shape, from, to);
    const og_layout *landing = replace_partials(self, to, B);
    if (!from) {
        x = carve(self, node, landing, 0);
    } else { /* addends are summed before they travel */
        const og_layout *summed = replace_partials(self, from, node->shape.rank ? 0 : B);
        x = follow_route(self, x, node->shape, from, summed);
        x = og_local_exchange(self, x, (og_exchange){summed, landing, -1, .whole = node->shape});
    }
    return follow_route(self, x, node->shape, landing, to);
}

/* With the gathered axis split, rows held elsewhere read a row of zeros that is put after this
 * rank's own. Gathering from an iota first wraps and checks each index against the whole extent. */
static void redirect_indices(og_sharder *self, const og_node *x, int axis, og_node **operands)
{
    og_piece piece = og_own_piece(self, x->layout, x->shape);
    og_node *all =
        og_local_node(self, (og_node){OG_IOTA, OG_I64, .shape = {1, &x->shape.extents[axis]}});
    og_node *index =
        og_local_node(self, (og_node){OG_GATHER, OG_I64, operands[1]->shape,
                                      (og_node *[]){all, operands[1]}, .operand_count = 2});
    og_node *own = og_local_apply(self, OG_SUB, index, add_size(self, piece.offsets[axis]), NULL);
    og_node *held = add_size(self, piece.extents[axis]);
    og_node *is_earlier =
        og_local_apply(self, OG_LESS, own, og_local_number(self, OG_I64, 0), NULL);
    operands[1] = og_local_apply(self, OG_WHERE, is_earlier, held,
                                 og_local_apply(self, OG_MINIMUM, own, held, NULL));
    piece.extents[axis] = og_expr_offset(self->pool, piece.extents[axis], 1);
    operands[0] = og_local_pad(self, operands[0], NULL, (og_shape){x->shape.rank, piece.extents});
}

static og_node *shard_gather(og_sharder *self, const og_node *node, og_node local,
                             og_node **operands)
{
    const og_placement *placement = node->layout->placement;
    int axis = node->attributes.axis;
    const og_expr *extents[OG_MAX_RANK];
    og_shape shape = local.shape;
    /* An outsider must not look its one index up. */
    if (operands[1]->shape.rank == 0 && has_outsiders(self, placement)) {
        local.shape = (og_shape){shape.rank + 1, extents};
        for (int i = 0; i < local.shape.rank; i++)
            extents[i] =
                i == axis ? og_point_in(self, placement)->is_member : operands[0]->shape.extents[i];
        operands[1] = og_local_view(self, OG_BROADCAST, operands[1], (og_shape){1, &extents[axis]});
    }
    if (og_has_share(node->operands[0]->layout, axis))
        redirect_indices(self, node->operands[0], axis, operands);
    og_node *gathered = og_local_node(self, local);
    return local.shape.rank == shape.rank ? gathered : add_reshape(self, gathered, shape);
}

/* Only an extent of exactly 1 stretches, and an outsider's is 0. */
static og_node *restore_ones(og_sharder *self, og_node *x, og_shape whole)
{
    const og_expr *extents[OG_MAX_RANK];
    for (int axis = 0; axis < whole.rank; axis++)
        extents[axis] =
            og_expr_is(whole.extents[axis], 1) ? whole.extents[axis] : x->shape.extents[axis];
    return og_local_pad(self, x, NULL, (og_shape){whole.rank, extents});
}

static og_node *shard_node(og_sharder *self, const og_node *node)
{
    if (node->op == OG_TO_GLOBAL)
        return convert(self, node->operands[0], node->layout);
    og_node local = *node,
            **operands = OG_ARRAY(self->graph->arena, og_node *, node->operand_count);
    local.operands = operands;
    for (int i = 0; i < node->operand_count; i++) {
        const og_node *x = node->operands[i];
        operands[i] = self->local[x->id];
        if (node->layout && !x->layout && !og_is_control(node->op))
            operands[i] = carve(
                self, x, og_intern_layout(self->graph->module, node->layout->placement, NULL), 0);
    }
    if (!node->layout)
        return og_local_node(self, local);
    og_piece piece = og_own_piece(self, node->layout, node->shape);
    local.shape.extents = piece.extents;
    if (node->op == OG_GATHER)
        return shard_gather(self, node, local, operands);
    if (node->op == OG_RESHAPE)
        return add_reshape(self, operands[0], local.shape);
    if (node->op == OG_BROADCAST)
        operands[0] = restore_ones(self, operands[0], node->operands[0]->shape);
    og_add_halos(self, node, &local, operands);
    og_node *own = og_local_node(self, local);
    return node->op == OG_REDUCE && node->attributes.combine != OG_ADD
               ? og_share_extremes(self, node, own)
               : own;
}

/* Every rank needs every size, if only to know that its own pieces are empty. */
static og_node *share_size(og_sharder *self, const og_node *node)
{
    og_module *module = self->graph->module;
    int64_t count = self->graph->rank_count;
    if (!node->layout || !has_outsiders(self, node->layout->placement))
        return self->local[node->id];
    const og_placement *world = og_placement_new(
        module, node->span, "world", node->layout->placement->is_cuda, &count, 1, NULL, 0);
    return convert(self, node, og_intern_layout(module, world, NULL));
}

static void shard_port(og_sharder *self, og_port *port)
{
    if (!port->layout)
        return;
    og_arena *arena = self->graph->arena;
    og_piece piece = og_own_piece(self, port->layout, port->shape);
    port->whole = port->shape;
    port->shape = og_copy_shape(arena, (og_shape){port->whole.rank, piece.extents});
    port->offsets = og_copy_shape(arena, (og_shape){port->whole.rank, piece.offsets}).extents;
}

static void count_ranks(og_graph *graph, const og_layout *layout)
{
    for (int i = 0; layout && i < layout->placement->rank_count; i++)
        if (layout->placement->ranks[i] >= graph->rank_count)
            graph->rank_count = layout->placement->ranks[i] + 1;
}

static void count_all_ranks(og_graph *graph)
{
    og_each (input, graph->inputs)
        count_ranks(graph, input->layout);
    og_each (node, graph->nodes)
        if ((*node)->op == OG_TO_GLOBAL)
            count_ranks(graph, (*node)->layout);
}

static void localise(og_graph *graph)
{
    graph->rank = og_expr_symbol(graph->exprs, "rank", 0, graph->rank_count - 1);

    og_arena *arena = graph->arena;
    int count = graph->nodes.count;
    og_sharder self = {graph,
                       graph->exprs,
                       OG_ARRAY(arena, og_node *, count),
                       {.arena = arena},
                       .carved = {.arena = arena},
                       .halos = {.arena = arena}};
    og_survey_halos(&self, graph->nodes.items, count);
    og_timeline timeline = og_timeline_of(graph);
    og_node **global = graph->nodes.items, **sizes = OG_ARRAY(arena, og_node *, count);
    memset(&graph->nodes, 0, sizeof graph->nodes);
    for (int id = 0; id < count; id++) {
        self.span = global[id]->span;
        og_enter_region(graph, global[id]->region);
        og_node *local = self.local[id] = shard_node(&self, global[id]);
        local->name = local->name ? local->name : global[id]->name;
        if (timeline.after[id].symbols.count)
            sizes[id] = share_size(&self, global[id]);
    }
    og_enter_region(graph, NULL);
    og_each (binding, graph->bindings)
        binding->node = sizes[binding->node->id];
    og_each (input, graph->inputs) {
        input->node = input->node ? self.local[input->node->id] : NULL;
        shard_port(&self, input);
    }
    og_each (output, graph->outputs) {
        output->node = self.local[output->node->id];
        shard_port(&self, output);
    }
    og_exprs_take_overflow(graph->exprs); /* only a count of bytes can have */
}

static og_node *drop_layout(void *state, og_builder *builder, const og_node *old,
                            const og_node *model)
{
    (void)state;
    (void)builder;
    return old->op == OG_TO_GLOBAL ? model->operands[0] : NULL;
}

static void drop_layouts(og_graph *graph)
{
    og_rewrite_graph(graph, drop_layout, NULL);
    og_each (node, graph->nodes)
        (*node)->layout = NULL;
    og_each (input, graph->inputs)
        input->layout = NULL;
    og_each (output, graph->outputs)
        output->layout = NULL;
}

bool og_shard(og_graph *graph, const og_pass_options *options)
{
    if (!og_is_global(graph))
        return true;
    if (options->single_process) {
        drop_layouts(graph);
        return og_fold(graph, options);
    }
    count_all_ranks(graph);
    if (options->optimise)
        og_choose_layouts_again(graph);
    localise(graph);
    if (!og_fold(graph, options))
        return false;
    if (options->optimise)
        og_combine_collectives(graph);
    return true;
}
