/* The model's inputs and their dimensions: passed at the call, or fixed at compile time. */
#include "frontend/onnx/importer.h"

#include <inttypes.h>
#include <string.h>

typedef Og__Onnx__TensorShapeProto__Dimension onnx_dimension;

/* A dimension that the model leaves open. Those of one name are one size. */
typedef struct size {
    og_onnx_parameter parameter; /* under its identifier */
    const char *spelling;        /* the model's; may be empty */
    int64_t value;               /* negative unless fixed */
    const og_expr *symbol;
} size;

typedef struct input {
    og_onnx_parameter parameter;
    const char *unsupported;
    og_dtype dtype;
    int rank; /* negative if the model does not say */
    int64_t extents[OG_MAX_RANK];
    size *sizes[OG_MAX_RANK]; /* NULL for a constant extent */
    bool has_default;         /* an initializer */
    const char *arm;          /* see og_onnx_find_arms */
    og_setting *setting;
    const og_tensor *value; /* once fixed */
} input;

struct og_onnx_signature {
    OG_LIST(input *) inputs;
    OG_LIST(size *) sizes;
    og_map by_spelling, identifiers;
};

static const char *fresh_identifier(og_arena *arena, og_onnx_signature *signature, const char *name)
{
    char *identifier = og_onnx_identifier(arena, name, "size_");
    for (int suffix = signature->sizes.count;; suffix++) {
        void **taken = og_map_slot(&signature->identifiers, identifier, strlen(identifier));
        if (!*taken)
            return *taken = identifier;
        identifier = og_format(arena, "%s_%d", og_onnx_identifier(arena, name, "size_"), suffix);
    }
}

/* Some exporters spell every unknown dimension alike, without meaning that they are equal. */
static bool is_placeholder(const char *spelling)
{
    static const char *const placeholders[] = {"", "?", "-1", "None"};
    for (int i = 0; i < OG_COUNT(placeholders); i++) {
        if (strcmp(spelling, placeholders[i]) == 0)
            return true;
    }
    return false;
}

static size *find_size(og_arena *arena, og_onnx_signature *signature, const char *spelling,
                       const input *owner, int axis)
{
    bool named = !is_placeholder(spelling);
    /* An input for an arm that is not taken is given as a dummy, with only the batch right. */
    const char *arm = axis > 0 && owner->arm ? owner->arm : "";
    const char *key = og_format(arena, "%s:%s", arm, spelling);
    void **known = og_map_slot(&signature->by_spelling, key, strlen(key));
    if (named && *known)
        return *known;
    const char *name = named ? spelling : og_format(arena, "%s_%d", owner->parameter.name, axis);
    size *made = OG_NEW(arena, size);
    *made = (size){.parameter = {.name = fresh_identifier(arena, signature, name), .is_size = true},
                   .spelling = named ? spelling : "",
                   .value = -1};
    OG_PUSH(arena, signature->sizes, made);
    return *known = made;
}

static void read_type(og_onnx_importer *importer, og_onnx_signature *signature,
                      const onnx_value_info *proto, input *result)
{
    const Og__Onnx__TypeProto__Tensor *type = proto->type ? proto->type->tensor_type : NULL;
    if (!type)
        result->unsupported = "sequences, maps and optionals are not supported as inputs";
    else if (!og_onnx_dtype(importer->file, type->elem_type, &result->dtype))
        result->unsupported = importer->file->problem;
    else if (type->shape && type->shape->n_dim > OG_MAX_RANK)
        result->unsupported = og_format(importer->arena, "its rank is over %d", OG_MAX_RANK);
    if (!type || result->unsupported || !type->shape || result->has_default)
        return;
    result->rank = (int)type->shape->n_dim;
    for (int axis = 0; axis < result->rank; axis++) {
        const onnx_dimension *dimension = type->shape->dim[axis];
        result->extents[axis] = dimension->dim_value;
        if (!dimension->has_dim_value || dimension->dim_value < 0)
            result->sizes[axis] =
                find_size(importer->arena, signature, dimension->dim_param, result, axis);
    }
}

static og_map name_initializers(og_arena *arena, const onnx_graph *graph)
{
    og_map names = {.arena = arena};
    for (size_t i = 0; i < graph->n_initializer + graph->n_sparse_initializer; i++) {
        onnx_tensor *tensor = i < graph->n_initializer
                                  ? graph->initializer[i]
                                  : graph->sparse_initializer[i - graph->n_initializer]->values;
        if (tensor)
            *og_map_slot(&names, tensor->name, strlen(tensor->name)) = tensor;
    }
    return names;
}

static bool read_set_size(og_frontend *frontend, size *open)
{
    og_setting *setting = og_find_setting(frontend, open->parameter.name);
    if (!setting && *open->spelling)
        setting = og_find_setting(frontend, open->spelling);
    if (!setting || setting->if_needed)
        return true;
    setting->used = true;
    return og_setting_size(frontend, setting, &open->value);
}

static og_onnx_signature *read_inputs(og_onnx_importer *importer)
{
    og_arena *arena = importer->arena;
    const onnx_graph *graph = importer->file->model->graph;
    og_onnx_signature *signature = OG_NEW(arena, og_onnx_signature);
    signature->by_spelling.arena = signature->identifiers.arena = arena;
    for (size_t i = 0; i < graph->n_input + graph->n_output; i++) {
        char *name =
            (i < graph->n_input ? graph->input[i] : graph->output[i - graph->n_input])->name;
        void **taken = og_map_slot(&signature->identifiers, name, strlen(name));
        if (!*name || (*taken && i < graph->n_input)) {
            og_error(importer->frontend->module->diags, importer->place,
                     "the name '%s' of an input or output is empty or repeated",
                     og_onnx_printable(arena, name));
            return NULL;
        }
        *taken = name;
    }

    og_map initializers = name_initializers(arena, graph), arms = og_onnx_find_arms(importer);
    for (size_t i = 0; i < graph->n_input; i++) {
        const char *name = graph->input[i]->name;
        input *made = OG_NEW(arena, input);
        *made = (input){.parameter.name = name,
                        .rank = -1,
                        .has_default = og_map_find(&initializers, name, strlen(name)),
                        .arm = og_map_find(&arms, name, strlen(name)),
                        .setting = og_find_setting(importer->frontend, name)};
        read_type(importer, signature, graph->input[i], made);
        OG_PUSH(arena, signature->inputs, made);
    }
    return signature;
}

og_onnx_signature *og_onnx_read_signature(og_onnx_importer *importer)
{
    og_onnx_signature *signature = read_inputs(importer);
    if (!signature)
        return NULL;
    og_each (open, signature->sizes) {
        if (!read_set_size(importer->frontend, *open))
            return NULL;
    }
    return signature;
}

static bool is_to_be_fixed(const input *given)
{
    return given->setting && !given->unsupported && !given->value &&
           (!given->setting->if_needed || given->parameter.needed || given->has_default);
}

static bool is_to_be_measured(const input *given, int axis)
{
    const size *open = given->sizes[axis];
    return given->setting && open && open->parameter.needed && open->value < 0;
}

bool og_onnx_can_fix_more(const og_onnx_signature *signature)
{
    bool can = false;
    og_each (given, signature->inputs) {
        can |= is_to_be_fixed(*given);
        for (int axis = 0; axis < (*given)->rank; axis++)
            can |= is_to_be_measured(*given, axis);
    }
    return can;
}

bool og_onnx_fix_settled_sizes(og_onnx_signature *signature, og_graph *graph)
{
    bool fixes = false;
    og_each (check, graph->checks) {
        for (int i = 0; !check->region && check->values[0] && check->values[1] && i < 2; i++) {
            const og_expr *symbol = check->values[i], *number = check->values[1 - i];
            if (symbol->kind != OG_EXPR_SYMBOL || !og_expr_is_constant(number) ||
                check->holds != og_expr_equal(graph->exprs, check->values[0], check->values[1]))
                continue;
            og_each (open, signature->sizes) {
                fixes |= (*open)->symbol == symbol;
                (*open)->value = (*open)->symbol == symbol ? number->constant : (*open)->value;
            }
        }
    }
    return fixes;
}

static bool refuse_input(og_onnx_importer *importer, const input *given, const char *reason)
{
    return og_error(importer->elaborator->diags, importer->place, "input '%s': %s",
                    og_onnx_printable(importer->arena, given->parameter.name), reason);
}

static bool take_extent(og_onnx_importer *importer, input *given, const og_tensor *value, int axis)
{
    size *open = given->sizes[axis];
    if (open && open->value < 0)
        open->value = value->shape[axis];
    int64_t wanted = open ? open->value : given->extents[axis];
    return wanted == value->shape[axis] ||
           refuse_input(importer, given,
                        og_format(importer->arena,
                                  "axis %d has extent %" PRId64 ", but in the value given it has "
                                  "%" PRId64,
                                  axis, wanted, value->shape[axis]));
}

/* Takes from an input's setting what is wanted of it: its value, its shape, or some extents. */
static bool apply_setting(og_onnx_importer *importer, input *given)
{
    bool fixes = is_to_be_fixed(given);
    bool wanted = fixes || (given->rank < 0 && given->setting && !given->unsupported);
    for (int axis = 0; axis < given->rank; axis++)
        wanted |= is_to_be_measured(given, axis);
    if (!wanted)
        return true;
    const og_tensor *value = og_setting_tensor(importer->frontend, given->setting, given->dtype);
    if (!value)
        return false;
    /* `--set axes=1` is an easy slip for `[1]`. */
    if (fixes && value->rank == 0 && given->rank == 1) {
        og_tensor vector = {.dtype = value->dtype, .rank = 1, .shape = {1}, .data = value->data};
        value = og_copy(importer->arena, &vector, 1, sizeof vector);
    }
    if (given->rank < 0) {
        given->rank = value->rank;
        memcpy(given->extents, value->shape, sizeof given->extents);
    }
    if (value->rank != given->rank)
        return refuse_input(importer, given,
                            og_format(importer->arena, "its rank is %d, but the value given has %d",
                                      given->rank, value->rank));
    for (int axis = 0; axis < given->rank; axis++) {
        if ((fixes || is_to_be_measured(given, axis)) && !take_extent(importer, given, value, axis))
            return false;
    }
    if (fixes) {
        given->value = value;
        given->setting->used = true;
    }
    return true;
}

static og_node *declare_input(og_onnx_importer *importer, input *given)
{
    og_elaborator *elaborator = importer->elaborator;
    if (given->value)
        return og_build_data(&elaborator->builder, given->value);
    if (given->unsupported || given->rank < 0) {
        refuse_input(importer, given,
                     given->unsupported ? given->unsupported : "the model does not give its rank");
        return NULL;
    }
    const og_expr *extents[OG_MAX_RANK];
    for (int axis = 0; axis < given->rank; axis++) {
        const size *open = given->sizes[axis];
        extents[axis] = open ? open->symbol : og_int(elaborator->exprs, given->extents[axis]);
    }
    og_node *node = og_build_input(&elaborator->builder, given->parameter.name, given->dtype,
                                   (og_shape){given->rank, extents});
    *og_map_slot_at(&importer->parameters, node) = &given->parameter;
    return node;
}

void og_onnx_declare_inputs(og_onnx_importer *importer, og_onnx_signature *signature,
                            og_onnx_scope *scope)
{
    og_elaborator *elaborator = importer->elaborator;
    og_each (given, signature->inputs)
        importer->exhausted |= !apply_setting(importer, *given);
    if (importer->exhausted)
        return;
    og_each (each, signature->sizes) {
        size *open = *each;
        if (open->value >= 0) {
            open->symbol = og_int(elaborator->exprs, open->value);
            continue;
        }
        open->symbol = og_expr_symbol(elaborator->exprs, open->parameter.name, 0, INT64_MAX);
        OG_PUSH(importer->arena, elaborator->builder.graph->sizes, open->symbol);
        *og_map_slot_at(&importer->parameters, open->symbol) = &open->parameter;
    }
    og_each (each, signature->inputs) {
        input *given = *each;
        if (given->has_default && !given->value)
            continue;
        og_onnx_datum value = {declare_input(importer, given), .unsupported = given->unsupported};
        og_onnx_define(scope, given->parameter.name,
                       og_copy(importer->arena, &value, 1, sizeof value));
    }
}

void og_onnx_free_unread_inputs(og_onnx_importer *importer)
{
    og_graph *graph = importer->elaborator->builder.graph;
    og_map shown = {.arena = importer->arena};
    for (int are_read = 1; are_read >= 0; are_read--) {
        og_each (port, graph->inputs) {
            bool is_read = port->partner >= 0 || og_map_find(&importer->stored->mentioned,
                                                             port->name, strlen(port->name));
            for (int axis = 0; is_read == are_read && axis < port->shape.rank; axis++) {
                void **is_shown = og_map_slot_at(&shown, port->shape.extents[axis]);
                if (!is_read && *is_shown && !og_expr_is_constant(port->shape.extents[axis]))
                    port->free_axes |= 1U << axis;
                *is_shown = port;
            }
        }
    }
}

static og_node *conform(og_onnx_importer *importer, const input *wanted, og_datum value)
{
    og_elaborator *elaborator = importer->elaborator;
    const char *name = og_onnx_printable(importer->arena, wanted->parameter.name);
    value.parameter = name;
    og_node *node = og_as_tensor_beside(elaborator, value, wanted->dtype);
    if (node &&
        (node->dtype != wanted->dtype || (wanted->rank >= 0 && node->shape.rank != wanted->rank))) {
        og_mismatch(elaborator, value,
                    og_format(importer->arena, "%s of rank %d", og_dtype_name(wanted->dtype),
                              wanted->rank < 0 ? node->shape.rank : wanted->rank));
        return NULL;
    }
    const og_expr *extents[OG_MAX_RANK];
    for (int axis = 0; node && axis < wanted->rank; axis++) {
        size *open = wanted->sizes[axis];
        if (open && !open->symbol)
            open->symbol = node->shape.extents[axis];
        extents[axis] = open ? open->symbol : og_int(elaborator->exprs, wanted->extents[axis]);
        if (!og_require_equal(
                &elaborator->builder, extents[axis], node->shape.extents[axis],
                og_format(importer->arena,
                          "axis %d of one of the model's inputs must have extent {}, but has {}",
                          axis)))
            return NULL;
    }
    return wanted->rank < 0
               ? node
               : og_build_as_shape(&elaborator->builder, node, (og_shape){wanted->rank, extents});
}

static const og_argument *find_argument(og_arena *arena, const char *name, int position,
                                        const og_argument *arguments, int count)
{
    if (position >= 0 && position < count && !arguments[position].keyword)
        return &arguments[position];
    const char *identifier = og_onnx_identifier(arena, name, "input_");
    for (int i = 0; i < count; i++)
        if (arguments[i].keyword && strcmp(arguments[i].keyword, identifier) == 0)
            return &arguments[i];
    return NULL;
}

bool og_onnx_pass_arguments(og_onnx_importer *importer, og_onnx_scope *scope,
                            const og_argument *arguments, int count)
{
    og_onnx_signature *signature = read_inputs(importer);
    if (!signature)
        return false;
    og_text names = {.arena = importer->arena};
    int position = 0, used = 0;
    bool is_complete = true;
    og_each (each, signature->inputs) {
        const input *wanted = *each;
        const char *name = wanted->parameter.name;
        const og_argument *given = find_argument(
            importer->arena, name, wanted->has_default ? -1 : position++, arguments, count);
        if (!wanted->has_default)
            og_append(&names, "%s%s", names.length ? ", " : "",
                      og_onnx_identifier(importer->arena, name, "input_"));
        is_complete &= given || wanted->has_default;
        if (!given)
            continue;
        if (wanted->unsupported)
            return refuse_input(importer, wanted, wanted->unsupported);
        og_onnx_datum value = {.node = conform(importer, wanted, given->value)};
        if (!value.node)
            return false;
        og_onnx_define(scope, name, og_copy(importer->arena, &value, 1, sizeof value));
        used++;
    }
    return (is_complete && used == count) ||
           og_error(importer->elaborator->diags, importer->place,
                    "the model takes (%s), by position or by name",
                    names.length ? names.chars : "");
}
