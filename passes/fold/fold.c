/* Rebuilds the graph through the rules of the other fold files. */
#include "ir/build/rewrite.h"
#include "ir/graph/placements.h"
#include "passes/fold/folder.h"
#include "passes/passes.h"

#include <string.h>

typedef struct key {
    int64_t *words;
    int count;
} key;

static void add_expr(void *state, const og_expr *expr)
{
    key *self = state;
    self->words[self->count++] = expr->id;
}

static bool commutes(og_op op)
{
    return op == OG_ADD || op == OG_MUL || op == OG_AND || op == OG_OR || op == OG_XOR ||
           op == OG_EQUAL || op == OG_NOT_EQUAL;
}

/* Small tensors are told apart by their elements, and weights by their address. */
static void add_data(key *self, const og_tensor *tensor)
{
    enum { MAX_COMPARED_BYTES = 256 };
    int64_t bytes = og_tensor_count(tensor) * og_dtype_bytes(tensor->dtype);
    if (bytes > MAX_COMPARED_BYTES) {
        self->words[self->count++] = (int64_t)(intptr_t)tensor->data;
    } else if (bytes > 0) {
        memcpy(self->words + self->count, tensor->data, (size_t)bytes);
        self->count += (int)(bytes + 7) / 8;
    }
}

/* Two unseeded random ops differ in their streams, so they are never taken for one. */
static void **slot_for(og_folder *folder, const og_node *node)
{
    enum { FIXED_WORDS = 10, ROOM = 128, FEW_OPERANDS = 8 };
    const og_attributes *attributes = &node->attributes;
    int64_t room[ROOM] = {0};
    int64_t fixed[FIXED_WORDS] = {node->op | node->dtype << 8 | node->shape.rank << 16 |
                                      attributes->combine << 24,
                                  attributes->axis | (int64_t)attributes->axes << 8,
                                  attributes->input,
                                  (int64_t)attributes->value.bits,
                                  (int64_t)attributes->random.seed,
                                  (int64_t)attributes->random.stream * 16 + attributes->random.draw,
                                  attributes->step,
                                  attributes->dilation,
                                  (int64_t)(intptr_t)attributes->exchange,
                                  attributes->groups * 2 + attributes->causal};
    key self = {room, FIXED_WORDS};
    if (node->operand_count > FEW_OPERANDS)
        self.words = OG_ARRAY(folder->graph->arena, int64_t, ROOM + node->operand_count);
    memcpy(self.words, fixed, sizeof fixed);
    bool swapped = commutes(node->op) && node->operands[0]->id > node->operands[1]->id;
    for (int i = 0; i < node->operand_count; i++)
        self.words[self.count++] = node->operands[swapped ? 1 - i : i]->id;
    og_node_exprs(node, add_expr, &self);
    for (int axis = 0; attributes->order && axis < node->shape.rank; axis++)
        self.words[self.count++] = attributes->order[axis];
    for (int axis = 0; attributes->sliding && axis < attributes->sliding->rank; axis++)
        self.words[self.count++] =
            attributes->sliding->stride[axis] << 32 | attributes->sliding->dilation[axis];
    if (node->op == OG_DATA)
        add_data(&self, attributes->tensor);
    return og_map_slot(&folder->built, self.words, (size_t)self.count * sizeof *self.words);
}

static bool follows_contraction(const og_folder *folder, const og_node *node)
{
    bool contracted = node->op == OG_CONTRACT;
    int last = node->shape.rank - 1;
    if (og_layout_passes(node) || og_transpose_passes(node->op) ||
        (node->op == OG_TRANSPOSE && node->attributes.order[last] == last))
        for (int i = 0; i < node->operand_count; i++)
            contracted |= folder->facts.items[node->operands[i]->id].contracted;
    return contracted;
}

og_node *og_keep_node(og_folder *folder, og_node model)
{
    void **slot = slot_for(folder, &model);
    const og_node *earlier = *slot;
    if (!earlier || !og_encloses(earlier->region, folder->graph->region)) {
        model.span = folder->span;
        model.name = NULL;
        *slot = og_graph_add(folder->graph, &model);
        OG_PUSH(folder->graph->arena, folder->facts,
                (og_fold_facts){NULL, follows_contraction(folder, &model)});
    }
    return *slot;
}

og_node *og_fold_node(og_folder *folder, og_node model)
{
    static og_node *(*const rules[])(og_folder *, const og_node *) = {
        og_simplify_arithmetic, og_simplify_movement, og_fold_constants, og_sink_transpose};
    if (model.op != OG_INPUT && model.op != OG_COLLECTIVE) {
        for (int i = 0; i < OG_COUNT(rules); i++) {
            og_node *simpler = rules[i](folder, &model);
            if (simpler)
                return simpler;
        }
    }
    return og_keep_node(folder, model);
}

og_node *og_fold_fill(og_folder *folder, og_scalar value, og_shape shape)
{
    return og_keep_node(folder, (og_node){OG_FILL, value.dtype, shape, .attributes.value = value});
}

og_node *og_fold_view(og_folder *folder, og_op op, og_node *x, og_shape shape)
{
    return og_fold_node(folder, (og_node){op, x->dtype, shape, &x, .operand_count = 1});
}

og_node *og_fold_transpose(og_folder *folder, og_node *x, const int *order)
{
    const og_expr *extents[OG_MAX_RANK];
    for (int axis = 0; axis < x->shape.rank; axis++)
        extents[axis] = x->shape.extents[order[axis]];
    return og_fold_node(
        folder,
        (og_node){
            OG_TRANSPOSE, x->dtype, {x->shape.rank, extents}, &x, 1, .attributes.order = order});
}

static og_ahead *find_transposes_ahead(const og_graph *graph)
{
    og_ahead *ahead = OG_ARRAY(graph->arena, og_ahead, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const og_node *node = graph->nodes.items[id];
        og_ahead seen = node->op == OG_TRANSPOSE              ? OG_TRANSPOSE_AHEAD
                        : og_transpose_passes(node->op)       ? ahead[id]
                        : og_layout_passes(node) && ahead[id] ? OG_LAYOUT_AHEAD
                                                              : OG_NONE_AHEAD;
        for (int i = 0; i < node->operand_count; i++)
            if (seen > ahead[node->operands[i]->id])
                ahead[node->operands[i]->id] = seen;
    }
    return ahead;
}

/* A call of a prelude op is many nodes at one place, and gets each remark once. */
static void record_remark(og_folder *folder, og_map *said, const og_node *old)
{
    og_graph *graph = folder->graph;
    if (!folder->remark || og_ops[old->op].op_class == OG_SOURCE)
        return;
    intptr_t place[] = {(intptr_t)old->span.source, old->span.begin, old->span.end,
                        (intptr_t)folder->remark};
    void **slot = og_map_slot(said, place, sizeof place);
    if (*slot)
        return;
    *slot = graph;
    const char *message = og_format(graph->arena, "%s %s", og_ops[old->op].name, folder->remark);
    og_remark(graph, old->span, message);
}

typedef struct simplifier {
    og_folder folder;
    const og_ahead *transposes_ahead;
    og_map said;
} simplifier;

static og_node *simplify_node(void *state, og_builder *builder, const og_node *old,
                              const og_node *model)
{
    simplifier *self = state;
    og_folder *folder = &self->folder;
    folder->span = builder->span;
    folder->ahead = self->transposes_ahead[old->id];
    folder->remark = NULL;
    int first_new = folder->graph->nodes.count;
    while (folder->facts.count < first_new) /* for the workings of loops and branches */
        OG_PUSH(folder->graph->arena, folder->facts, (og_fold_facts){0});
    og_node *node = og_fold_node(folder, *model);
    if (!folder->remark && node->id < first_new && node->op == model->op)
        folder->remark = "repeats an earlier one, and shares its result";
    record_remark(folder, &self->said, old);
    return node;
}

static void simplify(og_graph *graph)
{
    /* Enough to fold every small constant of a model, in a fraction of a second. */
    enum { EVALUATION_STEPS = 1 << 22 };
    og_arena *arena = graph->arena;
    simplifier self = {{graph, graph->exprs, {.arena = arena}, .steps_left = EVALUATION_STEPS},
                       find_transposes_ahead(graph),
                       {.arena = arena}};
    og_rewrite_graph(graph, simplify_node, &self);
    og_exprs_take_overflow(graph->exprs);
}

bool og_fold(og_graph *graph, const og_pass_options *options)
{
    og_remove_dead_code(graph);
    /* Simplifying could change what is communicated, so `shard` does it afterwards, on pieces. */
    if (options->optimise && (graph->rank || !og_is_global(graph))) {
        simplify(graph);
        og_remove_dead_code(graph);
        og_flatten_concats(graph);
    }
    return true;
}
