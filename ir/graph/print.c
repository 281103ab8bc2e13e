#include "ir/graph/print.h"

#include "ir/graph/placements.h"
#include "ir/graph/timeline.h"
#include "ir/sharding/exchange.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_float(og_text *out, og_scalar value)
{
    double exact = og_scalar_to_float(value);
    if (!isfinite(exact)) {
        og_append(out, isnan(exact) ? "nan" : exact < 0 ? "-inf" : "inf");
        return;
    }
    char text[48];
    bool plain = fabs(exact) >= 1 && fabs(exact) < 1e16;
    for (int digits = 1; digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, exact);
        if (!(plain && strchr(text, 'e')) &&
            og_scalar_from_float(value.dtype, strtod(text, NULL)).bits == value.bits)
            break;
    }
    /* Whatever is neither digit, sign nor exponent is the locale's decimal point. */
    size_t whole = strspn(text, "-0123456789"), point = strcspn(text + whole, "e0123456789");
    og_append_bytes(out, text, whole);
    og_append(out, "%s%s", point ? "." : text[whole] ? "" : ".0", text + whole + point);
}

void og_print_scalar(og_text *out, og_scalar value)
{
    if (value.dtype == OG_BOOL)
        og_append(out, value.bits ? "true" : "false");
    else if (og_dtype_is(value.dtype, OG_SIGNED))
        og_append(out, "%" PRId64, og_scalar_to_int(value));
    else if (og_dtype_is(value.dtype, OG_UNSIGNED))
        og_append(out, "%" PRIu64, value.bits);
    else
        print_float(out, value);
}

static void print_string(og_text *out, const char *string)
{
    og_append(out, "\"");
    for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
        if (*c < ' ' || *c == 0x7f)
            og_append(out, "\\x%02x", *c);
        else
            og_append(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    og_append(out, "\"");
}

typedef struct printer {
    og_text *out;
    const og_graph *graph;
    og_names names;
    const char *const *symbols; /* NULL for their own names */
    og_timeline timeline;
    int depth;
} printer;

static void print_size(printer *self, const char *before, const og_expr *size)
{
    og_append(self->out, "%s", before);
    og_print_expr_named(self->out, size, self->symbols);
}

static void print_sizes(printer *self, const char *before, const og_expr *const *sizes, int count)
{
    og_append(self->out, "%s[", before);
    for (int i = 0; i < count; i++)
        print_size(self, i ? ", " : "", sizes[i]);
    og_append(self->out, "]");
}

static void print_layout(printer *self, const char *before, const og_layout *layout)
{
    og_append(self->out, "%s%s", before, og_layout_text(self->graph->arena, layout));
}

static void print_typed(printer *self, const char *name, og_dtype dtype, og_shape shape,
                        const og_layout *layout)
{
    og_append(self->out, "%s: ", name);
    print_sizes(self, og_dtype_name(dtype), shape.extents, shape.rank);
    if (layout)
        print_layout(self, " on ", layout);
}

static void print_elements(og_text *out, const og_tensor *tensor, int axis, int64_t *position)
{
    if (axis == tensor->rank) {
        og_print_scalar(out, og_tensor_at(tensor, (*position)++));
        return;
    }
    og_append(out, "[");
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        og_append(out, "%s", i ? ", " : "");
        print_elements(out, tensor, axis + 1, position);
    }
    og_append(out, "]");
}

static void print_fill(printer *self, og_scalar value, og_shape shape)
{
    og_append(self->out, "constant(");
    og_print_scalar(self->out, value);
    og_append(self->out, ", %s", og_dtype_name(value.dtype));
    if (shape.rank)
        print_sizes(self, ", ", shape.extents, shape.rank);
}

/* Both are absolute, with no link among their folders, and `folder` ends in a slash. */
static const char *path_from(og_arena *arena, const char *folder, const char *path)
{
    if (!folder)
        return path;
    size_t shared = 0;
    for (size_t i = 0; folder[i] && folder[i] == path[i]; i++)
        shared = folder[i] == '/' ? i + 1 : shared;
    og_text relative = {.arena = arena};
    for (const char *rest = folder + shared; *rest; rest++)
        og_append(&relative, "%s", *rest == '/' ? "../" : "");
    og_append(&relative, "%s", path + shared);
    return relative.chars;
}

static void print_data(printer *self, const og_node *node)
{
    enum { MAX_LISTED_AFTER_FOLDING = 256 };
    const og_tensor *tensor = node->attributes.tensor;
    int64_t position = 0, count = og_tensor_count(tensor);
    if (tensor->path) {
        og_append(self->out, "load(");
        print_string(self->out,
                     path_from(self->graph->arena, self->graph->module->dump_folder, tensor->path));
        if (tensor->key) {
            og_append(self->out, ", ");
            print_string(self->out, tensor->key);
        }
    } else if (count == 0) { /* nested lists cannot say what lies inside an empty one */
        print_fill(self, (og_scalar){node->dtype, 0}, node->shape);
    } else if (tensor->is_derived && count > MAX_LISTED_AFTER_FOLDING) {
        og_append(self->out, "tensor(..., %s", og_dtype_name(node->dtype));
    } else {
        og_append(self->out, "tensor(");
        print_elements(self->out, tensor, 0, &position);
        og_append(self->out, ", %s", og_dtype_name(node->dtype));
    }
}

static void print_axes(printer *self, og_axis_set axes)
{
    og_append(self->out, ", axes=[");
    for (int axis = 0; axes >> axis; axis++)
        if (axes >> axis & 1)
            og_append(self->out, "%d%s", axis, axes >> axis > 1 ? ", " : "");
    og_append(self->out, "]");
}

static void print_padding(printer *self, const og_node *node)
{
    og_exprs *pool = self->graph->exprs;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const og_expr *before = node->attributes.starts[axis];
        const og_expr *end = og_expr_add(pool, before, node->operands[0]->shape.extents[axis]);
        const og_expr *amounts[] = {before, og_expr_sub(pool, node->shape.extents[axis], end)};
        print_sizes(self, axis ? ", " : ", [", amounts, 2);
    }
    og_append(self->out, "], %s", self->names.nodes[node->operands[1]->id]);
}

static void print_counts(og_text *out, const char *name, const int64_t *counts, int rank)
{
    for (int axis = 0; axis < rank; axis++)
        og_append(out, "%s%" PRId64, axis ? ", " : name, counts[axis]);
    og_append(out, "]");
}

static void print_sliding(printer *self, const og_sliding *window)
{
    print_counts(self->out, ", stride=[", window->stride, window->rank);
    for (int axis = 0; axis < window->rank; axis++)
        print_sizes(self, axis ? ", " : ", padding=[",
                    (const og_expr *[]){window->before[axis], window->after[axis]}, 2);
    print_counts(self->out, "], dilation=[", window->dilation, window->rank);
}

static void print_attributes(printer *self, const og_node *node)
{
    og_text *out = self->out;
    const og_attributes *attributes = &node->attributes;
    const og_expr *const *extents = node->shape.extents;
    int rank = node->shape.rank;
    switch ((int)node->op) {
    case OG_SIZE: print_size(self, "", attributes->size); break;
    case OG_IOTA: print_size(self, "", extents[0]); break;
    case OG_CAST:
    case OG_BITCAST: og_append(out, ", %s", og_dtype_name(node->dtype)); break;
    case OG_RANDOM:
        og_append(out, ", seed=%" PRIu64 ", stream=%" PRIu32 ", draw=%" PRIu32,
                  attributes->random.seed, attributes->random.stream, attributes->random.draw);
        break;
    case OG_RESHAPE:
    case OG_BROADCAST: print_sizes(self, ", ", extents, rank); break;
    case OG_TRANSPOSE:
        for (int axis = 0; axis < rank; axis++)
            og_append(out, "%s%d", axis ? ", " : ", [", attributes->order[axis]);
        og_append(out, "]");
        break;
    case OG_SLICE:
        print_sizes(self, ", starts=", attributes->starts, rank);
        print_sizes(self, ", steps=", attributes->steps, rank);
        print_sizes(self, ", shape=", extents, rank);
        break;
    case OG_WINDOW:
        og_append(out, ", axis=%d", attributes->axis);
        print_size(self, ", length=", extents[rank - 1]);
        og_append(out, ", step=%" PRId64 ", dilation=%" PRId64, attributes->step,
                  attributes->dilation);
        break;
    case OG_PAD: print_padding(self, node); break;
    case OG_UPDATE: print_sizes(self, ", starts=", attributes->starts, rank); break;
    case OG_CONCAT: og_append(out, "], axis=%d", attributes->axis); break;
    case OG_GATHER:
    case OG_CUMSUM: og_append(out, ", axis=%d", attributes->axis); break;
    case OG_CONTRACT: print_axes(self, attributes->axes); break;
    case OG_REDUCE:
    case OG_SCATTER:
        if (node->op == OG_REDUCE)
            print_axes(self, attributes->axes);
        og_append(out, ", combine=\"%s\"", og_ops[attributes->combine].name);
        break;
    case OG_COMPRESS: print_size(self, ", length=", extents[0]); break;
    case OG_TOP_INDICES: print_size(self, ", k=", extents[rank - 1]); break;
    case OG_CONV:
        print_sliding(self, attributes->sliding);
        og_append(out, ", groups=%" PRId64, attributes->groups);
        break;
    case OG_ATTENTION: og_append(out, "%s", attributes->causal ? ", causal=true" : ""); break;
    case OG_TO_GLOBAL: print_layout(self, ", ", node->layout); break;
    case OG_COLLECTIVE:
        print_layout(self, ", from=", attributes->exchange->from);
        print_layout(self, ", to=", attributes->exchange->to);
        print_size(self, ", bytes=", attributes->exchange->bytes);
        break;
    default: break;
    }
}

static void print_call(printer *self, const og_node *node)
{
    og_append(self->out, "%s(%s",
              node->op == OG_COLLECTIVE ? og_exchange_name(node->attributes.exchange)
                                        : og_ops[node->op].name,
              node->op == OG_CONCAT ? "[" : "");
    for (int i = 0; i < (node->op == OG_PAD ? 1 : node->operand_count); i++) {
        const char *keyword = node->op != OG_ATTENTION || i < 3 ? "" : i == 3 ? "scale=" : "mask=";
        og_append(self->out, "%s%s", i ? ", " : "", keyword);
        if (og_prints_as_literal(node, i))
            og_print_scalar(self->out, node->operands[i]->attributes.value);
        else
            og_append(self->out, "%s", self->names.nodes[node->operands[i]->id]);
    }
    print_attributes(self, node);
}

static void indent(printer *self)
{
    og_append(self->out, "%*s", 2 * self->depth, "");
}

static void begin_statement(printer *self, const char *name, const og_node *node)
{
    indent(self);
    print_typed(self, name, node->dtype, node->shape, node->layout);
    og_append(self->out, " = ");
}

static void print_node(printer *self, const og_node *node)
{
    if (node->op == OG_INPUT || og_is_control(node->op) || !self->names.nodes[node->id])
        return;
    begin_statement(self, self->names.nodes[node->id], node);
    if (node->op == OG_FILL)
        print_fill(self, node->attributes.value, node->shape);
    else if (node->op == OG_DATA)
        print_data(self, node);
    else
        print_call(self, node);
    og_append(self->out, ")\n");
}

static void print_checks(printer *self, const og_moment *moment)
{
    og_each (entry, moment->checks) {
        const og_check *check = *entry;
        indent(self);
        og_append(self->out, "require(");
        og_print_condition(self->out, check->holds, self->symbols);
        og_append(self->out, ", ");
        print_string(self->out, check->message);
        for (int i = 0; i < OG_MAX_CHECK_VALUES && check->values[i]; i++)
            print_size(self, ", ", check->values[i]);
        og_append(self->out, ")\n");
    }
}

static void print_block(printer *self, const og_region *region);

static const char *name_of(const printer *self, const og_node *node)
{
    return self->names.nodes[node->id];
}

/* "a, b = c, d", which reads all that it has before it writes any. */
typedef struct assignment {
    og_text names, values;
} assignment;

static void add_pair(assignment *a, const char *name, const char *value)
{
    og_append(&a->names, "%s%s", a->names.length ? ", " : "", name);
    og_append(&a->values, "%s%s", a->values.length ? ", " : "", value);
}

/* Gives each of the results, or with `to` each one's operand, the value of its operand `from`. */
static assignment pair_up(const printer *self, og_node_list results, int to, int from)
{
    assignment a = {{.arena = self->graph->arena}, {.arena = self->graph->arena}};
    og_each (result, results)
        add_pair(&a, name_of(self, to ? (*result)->operands[to] : *result),
                 name_of(self, (*result)->operands[from]));
    return a;
}

static void print_assignment(printer *self, int deeper, assignment a)
{
    if (a.names.length)
        og_append(self->out, "%*s%s = %s\n", 2 * (self->depth + deeper), "", a.names.chars,
                  a.values.chars);
}

static const char *condition_text(const printer *self, const og_expr *holds)
{
    og_text text = {.arena = self->graph->arena};
    og_print_condition(&text, holds, self->symbols);
    return text.chars;
}

static void print_branch(printer *self, const og_region *then, og_node_list results)
{
    indent(self);
    og_append(self->out, "if %s {\n", condition_text(self, then->enters));
    print_block(self, then);
    print_assignment(self, 1, pair_up(self, results, 0, OG_ITS_THEN));
    indent(self);
    og_append(self->out, "} else {\n");
    print_block(self, then->otherwise);
    print_assignment(self, 1, pair_up(self, results, 0, OG_ITS_ELSE));
    indent(self);
    og_append(self->out, "}\n");
}

static void print_loop(printer *self, const og_node *run, og_node_list results)
{
    const og_region *loop = run->attributes.region;
    const char *trip = self->symbols[loop->trip->number];
    assignment first = pair_up(self, results, OG_ITS_CARRIED, OG_ITS_FIRST);
    assignment next = pair_up(self, results, OG_ITS_CARRIED, OG_ITS_NEXT);
    if (!loop->count) {
        add_pair(&first, name_of(self, run), condition_text(self, loop->enters));
        add_pair(&next, name_of(self, run), condition_text(self, loop->repeats));
    }
    if (!loop->count && trip) {
        add_pair(&first, trip, "0");
        add_pair(&next, trip, og_format(self->graph->arena, "%s + 1", trip));
    }
    print_assignment(self, 0, first);
    indent(self);
    if (loop->count) {
        og_append(self->out, "for %s in ", trip ? trip : name_of(self, run));
        print_size(self, "range(", loop->count);
        og_append(self->out, ") {\n");
    } else {
        og_append(self->out, "while %s {\n", name_of(self, run));
    }
    print_block(self, loop);
    print_assignment(self, 1, next);
    indent(self);
    og_append(self->out, "}\n");
    print_assignment(self, 0, pair_up(self, results, 0, OG_ITS_CARRIED));
}

static void print_block(printer *self, const og_region *region)
{
    const og_block *block = &self->timeline.blocks[og_region_id(region)];
    self->depth++;
    print_checks(self, &block->start);
    og_each (node, block->nodes) {
        const og_region *inner = (*node)->attributes.region;
        if (inner && inner->trip)
            print_loop(self, *node, self->timeline.blocks[inner->id].results);
        else if (inner)
            print_branch(self, inner, self->timeline.blocks[inner->id].results);
        print_node(self, *node);
        print_checks(self, &self->timeline.after[(*node)->id]);
    }
    self->depth--;
}

static void print_alias(printer *self, const char *name, const og_node *node, const char *value)
{
    begin_statement(self, name, node);
    og_append(self->out, "%s\n", value);
}

/* In-place names are rebound last, once nothing needs their old values. */
static void print_results(printer *self)
{
    const og_graph *graph = self->graph;
    const char **values = OG_ARRAY(graph->arena, const char *, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++) {
        const og_port *output = &graph->outputs.items[i];
        const char *value = values[i] = self->names.nodes[output->node->id];
        if (value == self->names.outputs[i] ||
            (output->partner >= 0 && output->node->op != OG_INPUT))
            continue;
        values[i] =
            output->partner < 0 ? self->names.outputs[i] : og_fresh_name(&self->names.taken, value);
        print_alias(self, values[i], output->node, value);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        if (values[i] != self->names.outputs[i])
            print_alias(self, self->names.outputs[i], graph->outputs.items[i].node, values[i]);
}

static void print_ports(printer *self, const og_port *ports, int count, const char *const *names)
{
    og_append(self->out, "(");
    for (int i = 0; i < count; i++) {
        og_append(self->out, "%s", i ? ", " : "");
        print_typed(self, names ? names[i] : ports[i].name, ports[i].dtype, ports[i].shape,
                    ports[i].layout);
    }
    og_append(self->out, ")");
}

void og_print_signature(og_text *out, const og_graph *graph)
{
    printer self = {.out = out, .graph = graph};
    og_append(out, "graph %s", graph->name);
    print_ports(&self, graph->inputs.items, graph->inputs.count, NULL);
    og_append(out, " -> ");
    print_ports(&self, graph->outputs.items, graph->outputs.count, NULL);
}

void og_print_graph(og_text *out, const og_graph *graph)
{
    printer self = {out, graph, og_name_graph(graph), .timeline = og_timeline_of(graph)};
    self.symbols = self.names.symbols;
    if (graph->rank)
        og_append(out, "# What each of %d ranks runs, on its own pieces.\n", graph->rank_count);
    og_append(out, "graph %s", og_fresh_name(&(og_map){.arena = graph->arena}, graph->name));
    print_ports(&self, graph->inputs.items, graph->inputs.count, self.names.inputs);
    og_append(out, " -> (");
    for (int i = 0; i < graph->outputs.count; i++)
        og_append(out, "%s%s", i ? ", " : "", self.names.outputs[i]);
    og_append(out, ") {\n");
    self.out = &(og_text){.arena = graph->arena};
    og_count_formulas(graph->exprs, graph->sizes.items, graph->sizes.count);
    print_block(&self, NULL);
    og_name_formulas(graph->exprs, out, "  ", self.symbols, &self.names.taken);
    self.out = out;
    print_block(&self, NULL);
    self.depth = 1;
    print_results(&self);
    og_forget_formulas(graph->exprs);
    og_append(out, "}\n");
}

void og_print_module(og_text *out, const og_module *module)
{
    int placement_count;
    const og_placement *const *placements = og_module_placements(module, &placement_count);
    for (int i = 0; i < placement_count; i++)
        og_append(out, "placement %s = %s\n", placements[i]->name,
                  og_placement_text(module->arena, placements[i]));
    for (int i = 0; i < module->graphs.count; i++) {
        og_append(out, "%s", i || placement_count ? "\n" : "");
        og_print_graph(out, module->graphs.items[i]);
    }
}
