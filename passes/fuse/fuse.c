/* Turns a graph into a program, and decides where each output is written: see passes/fuse/fuser.h.
 */
#include "ir/build/rewrite.h"
#include "passes/fuse/fuser.h"
#include "passes/lower/decoded.h"
#include "passes/passes.h"

#include <stdlib.h>

/* Far more than any machine holds, and small enough that offsets in bytes cannot overflow. */
static const int64_t most_elements = (int64_t)1 << 56;

og_buffer *og_new_buffer(og_fuser *fuser, og_buffer_kind kind, const og_node *like)
{
    og_buffer *buffer = OG_NEW(fuser->arena, og_buffer);
    *buffer = (og_buffer){.kind = kind, .id = fuser->buffers.count};
    if (like) {
        const char *stem = like->name ? like->name : og_ops[like->op].name;
        buffer->name = og_format(fuser->arena, "%s.%d", stem, like->id);
        buffer->dtype = like->dtype;
        buffer->shape = like->shape;
        buffer->tensor = like->attributes.tensor;
    }
    OG_PUSH(fuser->arena, fuser->buffers, buffer);
    OG_PUSH(fuser->arena, fuser->destinations, buffer);
    return buffer;
}

static og_buffer *port_buffer(og_fuser *fuser, og_buffer_kind kind, const og_port *port, int number)
{
    og_buffer *buffer = og_new_buffer(fuser, kind, NULL);
    buffer->name = port->name;
    buffer->dtype = port->dtype;
    buffer->shape = port->shape;
    buffer->port = number;
    return buffer;
}

/* The inputs' buffers come first, in order. */
static void make_buffers(og_fuser *fuser)
{
    const og_graph *graph = fuser->graph;
    for (int i = 0; i < graph->inputs.count; i++)
        port_buffer(fuser, OG_BUFFER_INPUT, &graph->inputs.items[i], i);
    og_map weights = {.arena = fuser->arena};
    og_each (item, graph->nodes) {
        const og_node *node = *item;
        og_node_facts *facts = &fuser->facts[node->id];
        if (node->op == OG_INPUT) {
            facts->buffer = fuser->buffers.items[node->attributes.input];
        } else if (node->op == OG_DATA) {
            void **shared = og_map_slot_at(&weights, node->attributes.tensor);
            *shared = facts->buffer =
                *shared ? *shared : og_new_buffer(fuser, OG_BUFFER_WEIGHT, node);
        } else if (facts->is_root) {
            facts->buffer = og_new_buffer(fuser, OG_BUFFER_TEMPORARY, node);
        }
        if (node->op == OG_LOOP_RESULT)
            fuser->facts[node->operands[OG_ITS_CARRIED]->id].buffer = facts->buffer;
    }
}

/* The conditions under which index arithmetic is sound. */
static bool require_sound_indices(og_graph *graph)
{
    og_exprs *pool = graph->exprs;
    bool sound = true;
    og_each (item, graph->nodes) {
        const og_node *node = *item;
        og_builder builder = {graph, .span = node->span};
        og_enter_region(graph, node->region);
        const og_expr *count = og_element_count(pool, node->shape);
        sound &= og_require(&builder, og_expr_at_most(pool, count, og_int(pool, most_elements)),
                            "this tensor would be too large");
        if (node->op != OG_GATHER && node->op != OG_SCATTER)
            continue;
        /* A bad index is replaced by 0 until the kernel ends, so element 0 must exist. */
        const og_expr *extent = node->operands[0]->shape.extents[node->attributes.axis];
        const og_expr *picks =
            node->op == OG_GATHER ? count : og_element_count(pool, node->operands[2]->shape);
        const og_expr *none = og_int(pool, 0);
        sound &= og_require(&builder,
                            og_expr_at_most(pool, og_expr_less(pool, none, picks),
                                            og_expr_less(pool, none, extent)),
                            "every index is out of range, since the axis is empty");
    }
    og_enter_region(graph, NULL);
    og_each (node, graph->nodes)
        for (int axis = 0; axis < (*node)->shape.rank; axis++)
            og_with_fresh_range(pool, (*node)->shape.extents[axis]);
    return sound;
}

void og_place_node(og_fuser *fuser, const og_node *node)
{
    if (node->op == OG_RUN)
        og_place_region(fuser, node->attributes.region);
    else if (fuser->facts[node->id].is_root && !og_is_control(node->op))
        og_place_root(fuser, node);
    og_each (symbol, fuser->timeline.after[node->id].symbols)
        og_place_binding(fuser, (og_binding){*symbol, (og_node *)node});
}

static void place_phase(og_fuser *fuser, og_phase phase)
{
    og_each (node, fuser->timeline.blocks[0].nodes)
        if (fuser->facts[(*node)->id].phase == phase)
            og_place_node(fuser, *node);
}

/* Whether a node's own buffer is still free to become an output's. */
static bool can_move(const og_fuser *fuser, const og_node *node)
{
    const og_node_facts *facts = &fuser->facts[node->id];
    return facts->is_root && facts->phase == OG_PHASE_REST && !og_is_control(node->op) &&
           fuser->destinations.items[facts->buffer->id] == facts->buffer;
}

static void move_to(og_fuser *fuser, const og_node *node, og_buffer *destination)
{
    fuser->destinations.items[fuser->facts[node->id].buffer->id] = destination;
    fuser->facts[node->id].stored = true;
}

static bool read_after(const og_fuser *fuser, const og_node *node, int order, const og_group *but)
{
    og_each (reader, fuser->facts[node->id].readers) {
        const og_group *group = og_current_group(*reader);
        if (group != but && group->order >= order)
            return true;
    }
    return false;
}

/* A chain of partial writes goes straight to the input if each old state is dead by then. */
static bool patch_in_place(og_fuser *fuser, const og_node *last, const og_node *input)
{
    for (const og_node *link = last; link != input; link = link->operands[0]) {
        const og_node_facts *facts = &fuser->facts[link->id];
        if (!facts->overwrites || !facts->group || !can_move(fuser, link) ||
            read_after(fuser, link->operands[0], facts->group->order, facts->copy))
            return false;
        /* An earlier state that is some other output's value must outlive the next write. */
        og_each (port, fuser->graph->outputs)
            if (port->node == link && link != last)
                return false;
    }
    for (const og_node *link = last; link != input; link = link->operands[0]) {
        move_to(fuser, link, fuser->facts[input->id].buffer);
        fuser->facts[link->id].copy->dropped = true;
    }
    return true;
}

/* A kernel may write over an input that nothing reads later, if it reads each element of it only
 * where it writes it. */
static bool write_in_place(og_fuser *fuser, const og_node *node, const og_node *input,
                           og_buffer *destination)
{
    const og_node_facts *facts = &fuser->facts[node->id];
    if (!can_move(fuser, node) || (facts->piecewise && input))
        return false;
    if (facts->overwrites && input)
        return patch_in_place(fuser, node, input);
    const og_group *group = og_current_group(facts->group);
    if (group && input) {
        if (read_after(fuser, input, group->order, group))
            return false;
        og_each (read, group->reads)
            if (read->node == input &&
                (read->position != facts->member.position || !read->position ||
                 group->kind == OG_KERNEL_CONTRACT || group->kind == OG_KERNEL_ATTENTION))
                return false;
    }
    move_to(fuser, node, destination);
    return true;
}

static bool is_in_place_input(const og_graph *graph, const og_node *node)
{
    return node->op == OG_INPUT && graph->inputs.items[node->attributes.input].partner >= 0;
}

/* The old value of an in-place name is saved before anything is written. Returns a node that stands
 * for the saved value. */
static const og_node *save_input(og_fuser *fuser, const og_node *input, int spare_id)
{
    og_node *saved = og_copy(fuser->arena, input, 1, sizeof *input);
    og_buffer *buffer = og_new_buffer(fuser, OG_BUFFER_TEMPORARY, input);
    og_place_copy(fuser, input, buffer);
    saved->id = spare_id;
    fuser->facts[spare_id].buffer = buffer;
    return saved;
}

static void place_outputs(og_fuser *fuser)
{
    const og_graph *graph = fuser->graph;
    int count = graph->outputs.count;
    const og_node **pending = OG_ARRAY(fuser->arena, const og_node *, count);
    og_buffer **destinations = OG_ARRAY(fuser->arena, og_buffer *, count);
    for (int i = 0; i < count; i++) {
        const og_port *port = &graph->outputs.items[i];
        const og_node *node = port->node;
        destinations[i] = port->partner >= 0 ? fuser->buffers.items[port->partner]
                                             : port_buffer(fuser, OG_BUFFER_OUTPUT, port, i);
        if (!is_in_place_input(graph, node))
            pending[i] = node;
        else if (port->partner < 0)
            og_place_copy(fuser, node, destinations[i]);
        else if (port->partner != node->attributes.input)
            pending[i] = save_input(fuser, node, graph->nodes.count + i);
    }

    place_phase(fuser, OG_PHASE_REST);

    /* In-place names choose first: a copy into one of them would be a copy of the whole. */
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < count; i++) {
            int partner = graph->outputs.items[i].partner;
            if (pending[i] && (partner >= 0) == (pass == 0) &&
                write_in_place(fuser, pending[i],
                               partner >= 0 ? graph->inputs.items[partner].node : NULL,
                               destinations[i]))
                pending[i] = NULL;
        }
    }
    for (int i = 0; i < count; i++)
        if (pending[i])
            og_place_copy(fuser, pending[i], destinations[i]);
}

static int by_order(const void *a, const void *b)
{
    return (*(og_group *const *)a)->order - (*(og_group *const *)b)->order;
}

bool og_fuse(og_graph *graph, const og_pass_options *options)
{
    if (!require_sound_indices(graph))
        return false;
    og_arena *arena = graph->arena;
    og_program *program = OG_NEW(arena, og_program);
    program->graph = graph;
    program->values = (og_values){.graph = graph, .interned.arena = arena};
    og_fuser fuser = {
        .graph = graph,
        .arena = arena,
        .exprs = graph->exprs,
        .program = program,
        .values = &program->values,
        .target = options->target,
        .optimise = options->optimise,
        .is_for_cpu = options->optimise && !options->target->cuda,
        .timeline = og_timeline_of(graph),
        .uses = og_count_uses(graph),
        .decoded = og_find_decoded(graph, options->target),
        .patterns.arena = arena,
        .places.arena = arena,
        .facts = OG_ARRAY(arena, og_node_facts, graph->nodes.count + graph->outputs.count),
    };
    if (fuser.optimise)
        og_find_attention(&fuser);
    og_survey_control(&fuser);
    og_choose_phases(&fuser);
    og_choose_roots(&fuser);
    make_buffers(&fuser);

    place_phase(&fuser, OG_PHASE_SIZES);
    fuser.sizing_order = fuser.next_order;
    place_phase(&fuser, OG_PHASE_HOST);
    fuser.host_order = fuser.next_order;
    place_outputs(&fuser);
    if (fuser.groups.count)
        qsort((void *)fuser.groups.items, fuser.groups.count, sizeof(og_group *), by_order);
    og_coalesce(&fuser);
    if (fuser.is_for_cpu)
        og_tile_chains(&fuser, &options->target->variants[0]);
    og_write_steps(&fuser);
    if (options->optimise)
        og_share_kernels(program);
    graph->program = program;
    return true;
}
