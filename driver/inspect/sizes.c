/* From the words of a command line to the values of a graph's symbols. */
#include "driver/inspect/work.h"

#include <string.h>

static void set_size(og_sizes *sizes, const og_expr *symbol, int64_t value)
{
    sizes->values[symbol->number] = value;
    sizes->known[symbol->number] = true;
}

static int64_t usual_value(const og_expr *symbol)
{
    int64_t value = symbol->min > OG_USUAL_EXTENT ? symbol->min : OG_USUAL_EXTENT;
    return value > symbol->max ? symbol->max : value;
}

typedef struct {
    const og_sizes *sizes;
    bool complete;
} evaluation;

static int64_t symbol_value(void *state, const og_expr *leaf)
{
    evaluation *e = state;
    bool known = leaf->kind == OG_EXPR_SYMBOL && e->sizes->known[leaf->number];
    e->complete &= known;
    return known ? e->sizes->values[leaf->number] : usual_value(leaf);
}

bool og_evaluate_size(const og_sizes *sizes, const og_expr *size, int64_t *value)
{
    evaluation e = {sizes, true};
    return og_expr_evaluate(size, symbol_value, &e, value) && e.complete;
}

int64_t og_guess_size(const og_sizes *sizes, const og_expr *size)
{
    int64_t value;
    og_expr_evaluate(size, symbol_value, &(evaluation){sizes, true}, &value);
    return value;
}

/* Leaves `tensor` NULL if nothing of that name is given. */
static bool find_given(og_module *module, const og_arguments *arguments, const char *name,
                       og_dtype dtype, const og_tensor **tensor)
{
    *tensor = NULL;
    og_each (setting, arguments->named) {
        if (strcmp(setting->name, name) != 0)
            continue;
        if (*tensor)
            return og_error(module->diags, OG_NOWHERE, "'%s' is given twice", name);
        setting->used = true;
        *tensor =
            setting->tensor ? setting->tensor : og_read_literal(module, name, setting->text, dtype);
        if (!*tensor)
            return false;
    }
    og_each (file, arguments->files) {
        if (*tensor || !og_has_tensor(*file, name))
            continue;
        og_tensor *read = OG_NEW(module->arena, og_tensor);
        *tensor = read;
        return og_read_tensor(*file, name, read, module->diags, OG_NOWHERE);
    }
    return true;
}

static bool is_integer(const og_tensor *tensor)
{
    return tensor && tensor->rank == 0 && og_dtype_is(tensor->dtype, OG_BITS);
}

static int64_t integer_of(const og_tensor *tensor)
{
    return og_scalar_to_int(og_tensor_at(tensor, 0));
}

const og_node *og_bound_input(const og_binding *binding)
{
    const og_node *node = binding->node->op == OG_CAST ? binding->node->operands[0] : binding->node;
    return node->op == OG_INPUT && og_dtype_is(node->dtype, OG_INTEGER) ? node : NULL;
}

/* A long size gets a symbol of its own, which only abbreviates it. */
static void follow_abbreviation(og_sizes *sizes, const og_binding *binding)
{
    int64_t value;
    if (binding->node->op == OG_SIZE &&
        og_evaluate_size(sizes, binding->node->attributes.size, &value))
        set_size(sizes, binding->symbol, value);
}

/* Of the sizes that the host finds during a call, those that need no kernel. */
static void follow_bindings(og_sizes *sizes, const og_tensor *const *inputs)
{
    og_each (binding, sizes->graph->bindings) {
        const og_node *input = og_bound_input(binding);
        if (input && is_integer(inputs[input->attributes.input]))
            set_size(sizes, binding->symbol, integer_of(inputs[input->attributes.input]));
        follow_abbreviation(sizes, binding);
    }
}

static void assume(og_sizes *sizes, const og_expr *symbol, og_words *names)
{
    if (sizes->known[symbol->number])
        return;
    set_size(sizes, symbol, usual_value(symbol));
    OG_PUSH(sizes->graph->arena, *names, symbol->name);
}

og_words og_assume_sizes(og_sizes *sizes)
{
    og_words names = {0};
    og_each (size, sizes->graph->sizes)
        assume(sizes, *size, &names);
    og_each (binding, sizes->graph->bindings) {
        follow_abbreviation(sizes, binding);
        assume(sizes, binding->symbol, &names);
    }
    return names;
}

bool og_find_sizes(og_sizes *sizes, const og_graph *graph, const og_arguments *arguments)
{
    og_arena *arena = graph->arena;
    og_module scratch = {.arena = arena, .diags = graph->module->diags};
    int count = og_exprs_symbol_count(graph->exprs);
    *sizes = (og_sizes){graph, OG_ARRAY(arena, int64_t, count), OG_ARRAY(arena, bool, count)};
    if (graph->rank)
        set_size(sizes, graph->rank, 0);

    og_each (size, graph->sizes) {
        const og_tensor *given;
        if (!find_given(&scratch, arguments, (*size)->name, OG_I64, &given))
            return false;
        if (given && (!is_integer(given) || integer_of(given) < 0))
            return og_error(scratch.diags, OG_NOWHERE, "size '%s' must be one integer, 0 or more",
                            (*size)->name);
        if (given)
            set_size(sizes, *size, integer_of(given));
    }
    const og_tensor **inputs = OG_ARRAY(arena, const og_tensor *, graph->inputs.count);
    for (int i = 0; i < graph->inputs.count; i++) {
        const og_port *port = &graph->inputs.items[i];
        og_shape shape = port->offsets ? port->whole : port->shape;
        if (!find_given(&scratch, arguments, port->name, port->dtype, &inputs[i]))
            return false;
        for (int axis = 0; inputs[i] && inputs[i]->rank == shape.rank && axis < shape.rank;
             axis++) {
            const og_expr *extent = shape.extents[axis];
            if (extent->kind == OG_EXPR_SYMBOL && !sizes->known[extent->number] &&
                !(port->free_axes >> axis & 1))
                set_size(sizes, extent, inputs[i]->shape[axis]);
        }
    }
    follow_bindings(sizes, inputs);
    return true;
}

bool og_check_names_used(og_invocation *invocation, const og_arguments *arguments)
{
    og_arena *arena = invocation->diags->arena;
    og_words names = {0};
    og_each (graph, invocation->compilation->module.graphs) {
        og_each (size, (*graph)->sizes)
            OG_PUSH(arena, names, (*size)->name);
        og_each (port, (*graph)->inputs)
            OG_PUSH(arena, names, port->name);
    }
    bool ok = true;
    og_each (setting, arguments->named)
        if (!setting->used)
            ok = og_error(invocation->diags, OG_NOWHERE, "there is no input or size named '%s'%s",
                          setting->name, og_suggest_word(arena, setting->name, names));
    return ok;
}
