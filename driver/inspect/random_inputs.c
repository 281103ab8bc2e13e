/* Inputs that a graph accepts, and that cost what real ones would. */
#include "driver/inspect/bench.h"

#include <string.h>

/* Steele, Lea and Flood's SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

static void tighten(int64_t *bound, int64_t to)
{
    if (to && (!*bound || to < *bound))
        *bound = to;
}

/* By node id, a bound that keeps the indices made from it in range; 0 if none are. */
static const int64_t *find_bounds(og_arena *arena, const og_sizes *sizes)
{
    const og_graph *graph = sizes->graph;
    int64_t *bounds = OG_ARRAY(arena, int64_t, graph->nodes.count);
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const og_node *node = graph->nodes.items[id];
        bool keeps_values =
            og_ops[node->op].op_class == OG_VIEW || node->op == OG_CAST || node->op == OG_CONCAT;
        for (int i = 0; bounds[id] && i < node->operand_count; i++)
            tighten(&bounds[node->operands[i]->id], keeps_values ? bounds[id] : 1);
        if (node->op != OG_GATHER && node->op != OG_SCATTER)
            continue;
        int64_t extent;
        const og_expr *axis = node->operands[0]->shape.extents[node->attributes.axis];
        tighten(&bounds[node->operands[1]->id],
                og_evaluate_size(sizes, axis, &extent) && extent > 0 ? extent : 1);
    }
    return bounds;
}

/* Floats are in (0, 1], where log and sqrt are at home. Narrow integers are pixels or samples, and
 * take any value; wide ones that index nothing are mostly masks or counts, and are 0 or 1. */
static og_scalar random_element(og_dtype dtype, int64_t bound, uint64_t bits)
{
    if (og_dtype_is(dtype, OG_FLOATING))
        return og_scalar_from_float(dtype, (double)((bits >> 50) + 1) / (1 << 14));
    if (dtype == OG_BOOL || (!bound && og_dtype_bytes(dtype) > 2))
        return og_scalar_wrap(dtype, bound == 1 ? 0 : bits >> 63);
    if (!bound)
        return og_scalar_wrap(dtype, bits);
    return og_scalar_wrap(dtype, bits % (uint64_t)bound & og_identity(OG_MINIMUM, dtype).bits);
}

static const og_tensor *random_tensor(og_run *run, const og_sizes *sizes, const og_port *port,
                                      int64_t bound, uint64_t *state)
{
    og_arena *arena = run->diags->arena;
    og_tensor *tensor = OG_NEW(arena, og_tensor);
    *tensor = (og_tensor){port->dtype, .rank = port->shape.rank};
    uint64_t bytes;
    bool fits = true;
    for (int axis = 0; axis < tensor->rank; axis++)
        fits &= og_evaluate_size(sizes, port->shape.extents[axis], &tensor->shape[axis]) &&
                tensor->shape[axis] >= 0;
    if (!fits || !og_checked_tensor_bytes(tensor, &bytes)) {
        og_error(run->diags, port->span, "with these sizes, there can be no input '%s' of type %s",
                 port->name, og_type_text(arena, port->dtype, port->shape));
        return NULL;
    }
    char *data = og_alloc(arena, bytes + OG_BUFFER_ALIGNMENT, 1);
    data += -(uintptr_t)data % OG_BUFFER_ALIGNMENT;
    size_t width = (size_t)og_dtype_bytes(port->dtype);
    for (size_t at = 0; at < bytes; at += width) {
        og_scalar element = random_element(port->dtype, bound, next_random(state));
        memcpy(data + at, &element.bits, width);
    }
    tensor->data = data;
    return tensor;
}

/* Passes on what is given under this name, and says whether anything is. */
static bool pass_on(og_arena *arena, const og_arguments *given, const char *name,
                    og_arguments *arguments)
{
    og_each (setting, given->named) {
        if (strcmp(setting->name, name) == 0) {
            OG_PUSH(arena, arguments->named, *setting);
            return true;
        }
    }
    og_each (file, given->files)
        if (og_has_tensor(*file, name))
            return true;
    return false;
}

bool og_bind_random_inputs(og_run *run, const og_sizes *sizes, const og_arguments *given)
{
    og_arena *arena = run->diags->arena;
    og_arguments arguments = *given;
    arguments.named = (og_settings){0};
    og_each (size, run->graph->sizes)
        pass_on(arena, given, (*size)->name, &arguments);

    const int64_t *bounds = find_bounds(arena, sizes);
    uint64_t state = run->seed;
    for (int i = 0; i < run->graph->inputs.count; i++) {
        const og_port *port = &run->graph->inputs.items[i];
        if (pass_on(arena, given, port->name, &arguments))
            continue;
        bool is_data = port->shape.rank && og_dtype_is(port->dtype, OG_FLOATING);
        if (run->descriptor->inputs[i].sets_a_size && !is_data)
            return og_error(run->diags, port->span,
                            "input '%s' sets a size, so it cannot be random; add %s=%s", port->name,
                            port->name, port->shape.rank ? "FILE.npy" : "VALUE");
        const og_tensor *tensor =
            random_tensor(run, sizes, port, port->node ? bounds[port->node->id] : 0, &state);
        if (!tensor)
            return false;
        OG_PUSH(arena, arguments.named, (og_setting){.name = port->name, .tensor = tensor});
    }
    return og_bind_arguments(run, &arguments);
}
