#include "frontend/state/state.h"

#include "frontend/elaborate/elaborate.h"
#include "frontend/state/pairs.h"
#include "ir/build/control.h"
#include "ir/build/splice.h"

#include <string.h>

static const char lacks_room[] = "the state has room for {} rows, but the call needs {}";

/* A size that counts the rows in use, in all the caches that have it. */
typedef struct {
    const og_expr *used, *appended, *capacity;
} rows;

typedef struct {
    og_state_pair pair;
    og_node *old;     /* the input, as the graph had it */
    og_node *tensor;  /* the input from now on */
    const rows *rows; /* NULL unless some are appended, along `axis` */
    int axis;
    /* The arms of many branches may give the same node, so these remember each that has been met.
     */
    og_map searched, next;
} state;

typedef struct {
    og_frontend *frontend;
    og_graph *graph;
    og_exprs *pool;
    og_splicer splicer;
    OG_LIST(rows *) all_rows;
} rewriter;

static og_builder *at_start(rewriter *self)
{
    og_builder *builder = og_splice_before(&self->splicer, self->graph->nodes.items[0], NULL);
    builder->span = self->graph->span;
    return builder;
}

static bool refuse(const rewriter *self, const state *s, const char *reason)
{
    const og_port *input = &self->graph->inputs.items[s->pair.input];
    const og_port *output = &self->graph->outputs.items[s->pair.output];
    og_arena *arena = self->graph->arena;
    return og_error(self->graph->module->diags, input->span,
                    "'%s: %s' and '%s: %s' cannot be one state: %s", input->name,
                    og_type_text(arena, s->old->dtype, s->old->shape), output->name,
                    og_type_text(arena, output->dtype, output->shape), reason);
}

/* The node, less any reshape that only spells its extents another way. */
static og_node *plain(const rewriter *self, og_node *node)
{
    bool respells = node->op == OG_RESHAPE && node->operands[0]->shape.rank == node->shape.rank;
    for (int axis = 0; respells && axis < node->shape.rank; axis++)
        respells = og_known_equal(self->graph, node->shape.extents[axis],
                                  node->operands[0]->shape.extents[axis]);
    return respells ? plain(self, node->operands[0]) : node;
}

static bool appends(const rewriter *self, const state *s, const og_node *node)
{
    return node->op == OG_CONCAT && plain(self, node->operands[0]) == s->old;
}

static const og_node *find_append(const rewriter *self, state *s, og_node *value)
{
    value = plain(self, value);
    if (value->op != OG_ARM_RESULT)
        return appends(self, s, value) ? value : NULL;
    void **searched = og_map_slot_at(&s->searched, value);
    if (*searched)
        return NULL;
    *searched = value;
    const og_node *found = find_append(self, s, value->operands[OG_ITS_THEN]);
    return found ? found : find_append(self, s, value->operands[OG_ITS_ELSE]);
}

static bool is_taken(const og_graph *graph, const char *name)
{
    bool taken = false;
    og_each (size, graph->sizes)
        taken |= strcmp((*size)->name, name) == 0;
    og_each (port, graph->inputs)
        taken |= strcmp(port->name, name) == 0;
    og_each (port, graph->outputs)
        taken |= strcmp(port->name, name) == 0;
    return taken;
}

/* A new size, unless --set has fixed it. NULL after an error. */
static const og_expr *new_capacity(rewriter *self)
{
    const char *name = "capacity";
    for (int number = 2; is_taken(self->graph, name); number++)
        name = og_format(self->graph->arena, "capacity_%d", number);
    og_setting *setting = og_find_setting(self->frontend, name);
    int64_t fixed = 0;
    if (setting && !setting->if_needed) {
        setting->used = true;
        return og_setting_size(self->frontend, setting, &fixed) ? og_int(self->pool, fixed) : NULL;
    }
    const og_expr *capacity = og_expr_symbol(self->pool, name, 0, INT64_MAX);
    OG_PUSH(self->graph->arena, self->graph->sizes, capacity);
    return capacity;
}

static bool count_rows(rewriter *self, state *s, const og_node *append)
{
    s->axis = append->attributes.axis;
    const og_expr *used = s->old->shape.extents[s->axis];
    if (og_size_position(self->graph, used) < 0)
        return refuse(self, s, "rows are appended along an axis that is not a run-time size");
    og_each (known, self->all_rows)
        s->rows = (*known)->used == used ? *known : s->rows;
    if (s->rows)
        return true;
    rows *made = OG_NEW(self->graph->arena, rows);
    *made = (rows){used, og_expr_sub(self->pool, append->shape.extents[s->axis], used),
                   new_capacity(self)};
    OG_PUSH(self->graph->arena, self->all_rows, made);
    s->rows = made;
    return made->capacity;
}

static bool patches(const og_node *node)
{
    return node->op == OG_UPDATE ||
           (node->op == OG_SCATTER && node->attributes.combine == OG_WHERE);
}

/* Whether a value is the old input with some of its elements replaced. */
static bool is_patched(const state *s, const og_node *value)
{
    bool any = false;
    for (; patches(value) || value->op == OG_RESHAPE; value = value->operands[0])
        any |= patches(value);
    return any && value == s->old;
}

static bool survey(rewriter *self, state *s)
{
    const og_port *output = &self->graph->outputs.items[s->pair.output];
    s->old = s->tensor = self->graph->inputs.items[s->pair.input].node;
    if (s->old->dtype != output->dtype || s->old->shape.rank != output->shape.rank)
        return refuse(self, s, "they differ in dtype or rank");
    if (s->old->layout || output->layout)
        return refuse(self, s, "give a global tensor's input and output one name instead");
    const og_node *append = find_append(self, s, output->node);
    if (append)
        return count_rows(self, s, append);
    for (int axis = 0; output->node->op != OG_ARM_RESULT && axis < output->shape.rank; axis++) {
        const og_expr *growth =
            og_expr_sub(self->pool, output->shape.extents[axis], s->old->shape.extents[axis]);
        if (growth->max < 0 || (growth->min >= 0 && growth->max > 0))
            return refuse(self, s,
                          "the second has another shape, and does not append to the first");
    }
    return true;
}

static const og_expr **origin(const rewriter *self, int rank)
{
    const og_expr **starts = OG_ARRAY(self->graph->arena, const og_expr *, rank + 1);
    for (int axis = 0; axis < rank; axis++)
        starts[axis] = og_int(self->pool, 0);
    return starts;
}

/* Turns an old node into a view of the state's first rows, as many as it had. */
static void read_from(rewriter *self, og_node *old, og_node *tensor)
{
    og_builder *builder = &self->splicer.builder;
    const og_expr *steps[OG_MAX_RANK];
    for (int axis = 0; axis < old->shape.rank; axis++)
        steps[axis] = og_int(self->pool, 1);
    og_node *view =
        og_build_slice(builder, tensor, origin(self, old->shape.rank), steps, old->shape);
    if (view)
        og_become(old, og_build_cast(builder, view, old->dtype));
}

/* Gives a cache its capacity and its dtype. The old input is left for read_from. */
static void declare(rewriter *self, state *s)
{
    og_port *input = &self->graph->inputs.items[s->pair.input];
    if (!s->rows && !is_patched(s, self->graph->outputs.items[s->pair.output].node))
        return;
    bool narrows = self->frontend->narrows_caches && s->old->dtype == OG_F32;
    if (!s->rows && !narrows)
        return;
    og_node model = *s->old;
    model.dtype = narrows ? OG_F16 : model.dtype;
    model.shape = og_copy_shape(self->graph->arena, model.shape);
    if (s->rows)
        ((const og_expr **)model.shape.extents)[s->axis] = s->rows->capacity;
    at_start(self);
    input->node = s->tensor = og_graph_add(self->graph, &model);
    input->dtype = model.dtype;
    input->shape = s->tensor->shape;
}

typedef struct {
    const og_graph *graph;
    const og_expr *symbol;
    bool has_it, has_bound;
} symbol_search;

static void note_symbol(void *search, const og_expr *part)
{
    symbol_search *s = search;
    s->has_it |= part == s->symbol;
    s->has_bound |= part->kind == OG_EXPR_SYMBOL && og_size_position(s->graph, part) < 0;
}

static symbol_search search_for(const og_graph *graph, const og_expr *symbol, const og_expr *within)
{
    symbol_search search = {graph, .symbol = symbol};
    og_expr_walk(within, note_symbol, &search);
    return search;
}

static const og_port *input_named(const og_graph *graph, const char *name)
{
    og_each (input, graph->inputs)
        if (strcmp(input->name, name) == 0)
            return input;
    return NULL;
}

/* The length of a mask over both the old rows and the new, by the names that exporters give it.
 * Where there are both, the plain name is the encoder's. */
static const og_expr *mask_length(const rewriter *self, const rows *r)
{
    symbol_search appended = search_for(self->graph, r->used, r->appended);
    if (self->all_rows.count > 1 || appended.has_it || appended.has_bound)
        return NULL;
    const og_port *mask = input_named(self->graph, "decoder_attention_mask");
    mask = mask ? mask : input_named(self->graph, "attention_mask");
    if (!mask || mask->shape.rank < 2)
        return NULL;
    const og_expr *length = mask->shape.extents[mask->shape.rank - 1];
    return og_size_position(self->graph, length) >= 0 &&
                   !search_for(self->graph, length, r->appended).has_it
               ? length
               : NULL;
}

static const og_expr *find_rows_in_use(rewriter *self, const rows *r)
{
    og_builder *builder = at_start(self);
    const og_expr *length = mask_length(self, r);
    if (length) {
        og_require(builder, og_expr_at_most(self->pool, r->appended, length),
                   "the attention mask has length {}, but {} rows are new", length, r->appended);
        return og_expr_sub(self->pool, length, r->appended);
    }
    const og_expr *given =
        og_size_of(builder, og_build_input(builder, r->used->name, OG_I64, (og_shape){0}), 0);
    og_require(builder, og_expr_less(self->pool, og_int(self->pool, -1), given),
               "the state cannot have {} rows in use", given);
    return given;
}

/* A size that no input shows any longer gets its value from elsewhere. */
static bool bind_rows_in_use(rewriter *self, const rows *r)
{
    og_graph *graph = self->graph;
    const og_port *dependent = NULL;
    bool is_shown = false;
    og_each (input, graph->inputs) {
        for (int axis = 0; axis < input->shape.rank; axis++) {
            is_shown |= input->shape.extents[axis] == r->used;
            if (search_for(graph, r->used, input->shape.extents[axis]).has_it)
                dependent = input;
        }
    }
    if (dependent && !is_shown)
        return og_error(graph->module->diags, dependent->span,
                        "the shape of '%s' depends on '%s', which a state no longer shows; give "
                        "it a size of its own",
                        dependent->name, r->used->name);
    if (!is_shown) {
        const og_expr *value = find_rows_in_use(self, r);
        og_binding binding = {r->used, og_build_size(&self->splicer.builder, value)};
        OG_PUSH(graph->arena, graph->bindings, binding);
        for (int i = og_size_position(graph, r->used) + 1; i < graph->sizes.count; i++)
            graph->sizes.items[i - 1] = graph->sizes.items[i];
        graph->sizes.count--;
    }
    return og_require(at_start(self), og_expr_at_most(self->pool, r->used, r->capacity), lacks_room,
                      r->capacity, r->used);
}

/* The state, with `part` written from row `first` on. */
static og_node *write_rows(rewriter *self, const state *s, og_node *part, const og_expr *first)
{
    og_builder *builder = &self->splicer.builder;
    const og_expr **starts = origin(self, part->shape.rank);
    for (int axis = 0; axis < part->shape.rank; axis++) {
        const og_expr *has = s->tensor->shape.extents[axis], *needs = part->shape.extents[axis];
        if (!s->rows || axis != s->axis) {
            if (!og_require_equal(builder, has, needs,
                                  "a state keeps its shape, but an extent of {} becomes {}"))
                return NULL;
            continue;
        }
        starts[axis] = first;
        if (!og_require(builder,
                        og_expr_at_most(self->pool, needs, og_expr_sub(self->pool, has, first)),
                        lacks_room, has, og_expr_add(self->pool, first, needs)))
            return NULL;
    }
    part = og_build_cast(builder, part, s->tensor->dtype);
    return s->rows ? og_build_update(builder, s->tensor, part, starts)
                   : og_build_as_shape(builder, part, s->tensor->shape);
}

static og_node *append_in_place(rewriter *self, const state *s, og_node *concat)
{
    og_builder *builder = og_splice_before(&self->splicer, concat, concat->region);
    og_node *added =
        concat->operand_count == 2
            ? concat->operands[1]
            : og_build_concat(builder, concat->operands + 1, concat->operand_count - 1, s->axis);
    og_node *written = write_rows(self, s, added, s->rows->used);
    if (written)
        read_from(self, concat, written);
    return written;
}

/* Makes the same patch in the narrower tensor, and has its users read that. */
static og_node *patch_once(rewriter *self, const state *s, og_node *link, og_node *before)
{
    og_node model = *link, *operands[3] = {before};
    og_builder *builder = og_splice_before(&self->splicer, link, link->region);
    for (int i = 1; i < link->operand_count; i++)
        operands[i] = i + 1 < link->operand_count
                          ? link->operands[i]
                          : og_build_cast(builder, link->operands[i], s->tensor->dtype);
    model.operands = operands;
    model.dtype = s->tensor->dtype;
    og_node *narrow = og_graph_add(self->graph, &model);
    read_from(self, link, narrow);
    return narrow;
}

static og_node *patch_narrowly(rewriter *self, const state *s, og_node *last)
{
    OG_LIST(og_node *) chain = {0};
    for (og_node *link = last; link != s->old; link = link->operands[0])
        OG_PUSH(self->graph->arena, chain, link);
    og_node *narrow = s->tensor;
    while (chain.count)
        narrow = patch_once(self, s, chain.items[--chain.count], narrow);
    return narrow;
}

static og_node *next_state(rewriter *self, state *s, og_node *value, const og_node *anchor,
                           const og_region *region);

static og_node *join_next_states(rewriter *self, state *s, og_node *result)
{
    og_node *run = result->operands[OG_ITS_RUN];
    const og_region *arm = run->attributes.region;
    og_node *then = next_state(self, s, result->operands[OG_ITS_THEN], run, arm);
    og_node *otherwise =
        then ? next_state(self, s, result->operands[OG_ITS_ELSE], run, arm->otherwise) : NULL;
    og_builder *builder = og_splice_before(&self->splicer, result, result->region);
    return otherwise ? og_build_arm_result(builder, run, then, otherwise, s->tensor->shape) : NULL;
}

static og_node *remember(state *s, const og_node *value, og_node *next)
{
    return *og_map_slot_at(&s->next, value) = next;
}

/* What the state is after a call that gives `value`. That is built in `region`, before `anchor`. */
static og_node *next_state(rewriter *self, state *s, og_node *value, const og_node *anchor,
                           const og_region *region)
{
    og_node *core = plain(self, value), *known = og_map_find_at(&s->next, core);
    if (known)
        return known;
    if (core->op == OG_ARM_RESULT)
        return remember(s, core, join_next_states(self, s, core));
    /* A merged decoder gives an empty tensor for what it leaves as it was. */
    if (core == s->old || (region && og_static_count(value->shape) == 0))
        return s->tensor;
    if (s->rows && appends(self, s, core) && core->attributes.axis == s->axis)
        return remember(s, core, append_in_place(self, s, core));
    if (!s->rows && s->tensor != s->old)
        value = patch_narrowly(self, s, value);
    og_splice_before(&self->splicer, anchor, region);
    return write_rows(self, s, value, og_int(self->pool, 0));
}

static bool make_states(og_frontend *frontend, og_graph *graph, og_state_pairs pairs)
{
    /* It marks the end, for what is built after all else. */
    const og_node *end = og_build_number(&(og_builder){graph, .span = graph->span}, OG_I64, 0);
    rewriter self = {frontend, graph, graph->exprs, .splicer = og_begin_splicing(graph)};
    state *states = OG_ARRAY(graph->arena, state, pairs.count);
    for (int i = 0; i < pairs.count; i++) {
        states[i] =
            (state){pairs.items[i], .searched.arena = graph->arena, .next.arena = graph->arena};
        if (!survey(&self, &states[i]))
            return false;
        declare(&self, &states[i]);
    }
    og_each (r, self.all_rows)
        if (!bind_rows_in_use(&self, *r))
            return false;
    for (state *s = states; s < states + pairs.count; s++) {
        og_port *input = &graph->inputs.items[s->pair.input];
        og_port *output = &graph->outputs.items[s->pair.output];
        og_node *next = next_state(&self, s, output->node, end, NULL);
        if (!next)
            return false;
        *output = (og_port){input->name,  output->span, input->dtype,
                            input->shape, next,         .partner = s->pair.input};
        input->partner = s->pair.output;
        input->free_axes = 0;
    }
    at_start(&self);
    for (const state *s = states; s < states + pairs.count; s++)
        if (s->tensor != s->old)
            read_from(&self, s->old, s->tensor);
    og_end_splicing(&self.splicer);
    return true;
}

bool og_make_states(og_frontend *frontend)
{
    const og_state_pairs *pairs = og_pair_states(frontend);
    bool ok = pairs;
    for (int i = 0; ok && i < frontend->module->graphs.count; i++)
        ok = !pairs[i].count || make_states(frontend, frontend->module->graphs.items[i], pairs[i]);
    return ok;
}
