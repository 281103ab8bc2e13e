/* A `graph` item: its sizes and inputs, what the settings fix, and its outputs. */
#include "frontend/elaborate/interpret.h"
#include "ir/build/layouts.h"
#include "ir/graph/timeline.h"

typedef enum role { UNUSED, INPUT = 1, SIZE = 2, OUTPUT = 4 } role;

/* The setting that a .og graph takes for `name`: offers are for models. */
static og_setting *setting_for(og_elaborator *elaborator, const char *name)
{
    og_setting *setting = og_find_setting(elaborator->frontend, name);
    return setting && !setting->if_needed ? setting : NULL;
}

static bool names_a_size(og_elaborator *elaborator, const og_ast *extent)
{
    if (extent->kind != OG_AST_NAME)
        return false;
    const og_definition *definition =
        og_find_definition(elaborator->frontend->library, extent->text, OG_SCOPE_USER);
    return !definition || definition->kind != OG_DEFINED_CONST;
}

static const og_tensor *fixed_input(og_elaborator *elaborator, const og_ast *input)
{
    og_setting *setting = setting_for(elaborator, input->text);
    og_dtype dtype;
    if (!setting)
        return NULL;
    setting->used = true;
    return og_find_dtype(input->left->text, &dtype)
               ? og_setting_tensor(elaborator->frontend, setting, dtype)
               : NULL;
}

/* A fixed input fixes the sizes in its type. */
static void take_sizes(og_elaborator *elaborator, const og_ast *input, const og_tensor *tensor,
                       const unsigned *roles)
{
    int axis = 0;
    for (const og_ast *extent = input->left->items.first; extent && axis < tensor->rank;
         extent = extent->next, axis++) {
        if (!names_a_size(elaborator, extent) || roles[extent->slot] & INPUT)
            continue;
        og_cell *slot = &elaborator->frame->slots[extent->slot];
        if (!slot->bound)
            *slot = (og_cell){og_int_datum(tensor->shape[axis]), true};
    }
}

static void declare_size(og_elaborator *elaborator, const og_ast *name)
{
    og_cell *slot = &elaborator->frame->slots[name->slot];
    og_setting *setting = setting_for(elaborator, name->text);
    if (setting) {
        int64_t size;
        setting->used = true;
        bool is_valid = og_setting_size(elaborator->frontend, setting, &size);
        *slot = (og_cell){is_valid ? og_int_datum(size) : OG_FAILED, true};
    } else if (!slot->bound) {
        const og_expr *symbol = og_expr_symbol(elaborator->exprs, name->text, 0, INT64_MAX);
        OG_PUSH(elaborator->arena, elaborator->builder.graph->sizes, symbol);
        *slot = (og_cell){og_size_datum(symbol), true};
    }
}

static void declare_sizes(og_elaborator *elaborator, const og_ast *input, unsigned *roles)
{
    for (const og_ast *extent = input->left->items.first; extent; extent = extent->next) {
        if (!names_a_size(elaborator, extent) || roles[extent->slot] & SIZE)
            continue;
        if (roles[extent->slot] & INPUT) {
            og_error(elaborator->diags, extent->span,
                     "'%s' is both an input and a size; a size is passed already, and is usable "
                     "as a value",
                     extent->text);
            elaborator->frame->slots[extent->slot] = (og_cell){OG_FAILED, true};
        } else {
            declare_size(elaborator, extent);
        }
        roles[extent->slot] |= SIZE;
    }
}

static og_datum declare_input(og_elaborator *elaborator, const og_ast *input,
                              const og_tensor *fixed)
{
    og_builder *builder = &elaborator->builder;
    og_type type;
    og_locate(elaborator, input->span);
    if (fixed) {
        og_node *node = fixed->rank ? og_build_data(builder, fixed)
                                    : og_build_fill(builder, og_tensor_at(fixed, 0), (og_shape){0});
        return og_ascribe(elaborator, input, og_tensor_datum(node), true);
    }
    if (!og_evaluate_type(elaborator, input->left, &type))
        return OG_FAILED;
    og_locate(elaborator, input->span);
    /* A caller learns the inputs' extents from the sizes, before any op has run. */
    if (og_shape_is_bound(builder->graph, type.shape)) {
        og_fail(elaborator,
                "an extent of '%s' is too involved: an input's must be a short formula of sizes, "
                "with + - * // %% minimum and maximum",
                input->text);
        return OG_FAILED;
    }
    return og_tensor_datum(
        og_build_global_input(builder, input->text, type.dtype, type.shape, type.layout));
}

static void declare_inputs(og_elaborator *elaborator, og_ast_list inputs, unsigned *roles)
{
    const og_tensor **fixed = OG_ARRAY(elaborator->arena, const og_tensor *, inputs.count);
    for (const og_ast *input = inputs.first; input; input = input->next) {
        if (roles[input->slot] & INPUT)
            og_error(elaborator->diags, input->span, "there are two inputs named '%s'",
                     input->text);
        roles[input->slot] |= INPUT;
    }
    int position = 0;
    for (const og_ast *input = inputs.first; input; input = input->next, position++)
        if ((fixed[position] = fixed_input(elaborator, input)))
            take_sizes(elaborator, input, fixed[position], roles);
    for (const og_ast *input = inputs.first; input; input = input->next)
        declare_sizes(elaborator, input, roles);

    /* An input's extents are made of sizes alone, so no input is bound until all have types. */
    og_datum *values = OG_ARRAY(elaborator->arena, og_datum, inputs.count);
    position = 0;
    for (const og_ast *input = inputs.first; input; input = input->next, position++)
        values[position] = declare_input(elaborator, input, fixed[position]);
    for (const og_ast *input = inputs.first; input; input = input->next, values++) {
        if (values->kind == OG_DATUM_TENSOR)
            values->node->name = input->text;
        elaborator->frame->slots[input->slot] = (og_cell){*values, true};
    }
}

static void never_assigned(og_elaborator *elaborator, const og_ast *output, const unsigned *roles)
{
    const og_frame *frame = elaborator->frame;
    og_suggestion suggestion = {.wrong = output->text};
    for (int slot = 0; slot < frame->item->slot_count; slot++)
        if (frame->slots[slot].bound && roles[slot] == UNUSED)
            og_offer(&suggestion, frame->item->slot_names[slot]);
    og_fail(elaborator, "the output '%s' is never assigned%s", output->text,
            og_did_you_mean(elaborator->arena, &suggestion));
}

/* `declared` is the frame as the inputs left it: an output's type speaks of those values, whatever
 * the body has rebound. */
static void declare_output(og_elaborator *elaborator, const og_ast *output, unsigned *roles,
                           og_frame *declared)
{
    og_frame *frame = elaborator->frame;
    og_cell slot = frame->slots[output->slot];
    role before = roles[output->slot];
    roles[output->slot] |= OUTPUT;
    og_locate(elaborator, output->span);
    if (before & (OUTPUT | SIZE)) {
        og_fail(elaborator, "'%s' is already the name of %s", output->text,
                before & OUTPUT ? "an output" : "a size");
        return;
    }
    if (!slot.bound) {
        never_assigned(elaborator, output, roles);
        return;
    }
    slot.value = og_read_cell(elaborator, &slot, output->text);
    slot.value.parameter = og_format(elaborator->arena, "the output '%s'", output->text);
    elaborator->frame = declared;
    og_datum value = og_ascribe(elaborator, output, slot.value, true);
    elaborator->frame = frame;

    og_locate(elaborator, output->span);
    og_datum input = declared->slots[output->slot].value;
    og_node *node = before & INPUT && input.kind == OG_DATUM_TENSOR
                        ? og_as_tensor_beside(elaborator, value, input.node->dtype)
                        : og_as_tensor(elaborator, value);
    if (node && !node->name)
        node->name = output->text;
    if (node)
        og_build_output(&elaborator->builder, output->text, node);
}

static void elaborate(og_elaborator *elaborator, const og_item *item)
{
    og_arena *arena = elaborator->arena;
    og_frame *frame = og_enter_item(elaborator, item);
    unsigned *roles = OG_ARRAY(arena, unsigned, item->slot_count);
    int errors = elaborator->diags->error_count;

    declare_inputs(elaborator, item->parameters, roles);
    og_frame declared = *frame;
    declared.slots = og_copy(arena, frame->slots, (size_t)item->slot_count, sizeof *frame->slots);
    if (og_failed(og_run_body(elaborator, item->body)))
        return;
    for (int slot = 0; slot < item->slot_count; slot++)
        if (!declared.slots[slot].bound)
            declared.slots[slot] = frame->slots[slot];
    for (const og_ast *output = item->outputs.first; output && og_spend(elaborator, 1);
         output = output->next)
        declare_output(elaborator, output, roles, &declared);
    if (elaborator->diags->error_count == errors && !elaborator->exhausted)
        OG_PUSH(arena, elaborator->frontend->module->graphs, elaborator->builder.graph);
}

bool og_elaborate_graph(og_frontend *frontend, const og_item *item)
{
    enum { MAX_NODES = OG_FILE_FACTOR * OG_MAX_NODES, MAX_STEPS = OG_FILE_FACTOR * OG_MAX_STEPS };
    og_op_library *library = frontend->library;
    if (library->nodes > MAX_NODES || library->steps > MAX_STEPS)
        return og_error(frontend->module->diags, item->span,
                        "the graphs before this one have more than %d ops, or take more than %d "
                        "steps to inline; choose one with --graph",
                        MAX_NODES, MAX_STEPS);
    og_elaborator *elaborator = og_elaborator_new(frontend, item->name, item->span);
    elaborate(elaborator, item);
    library->nodes += elaborator->builder.graph->nodes.count;
    library->steps += elaborator->steps;
    return !elaborator->exhausted;
}
