/* Placements and layouts, as the language writes them. Their inference is in ir/sharding/layout.h.
 */
#include "frontend/builtins/builtins.h"
#include "frontend/elaborate/interpret.h"
#include "ir/build/layouts.h"

#include <string.h>

/* A name in a placement can only be one that a setting gives. */
static void bind_settings(og_elaborator *elaborator)
{
    og_frame *frame = elaborator->frame;
    for (int slot = 0; slot < frame->item->slot_count; slot++) {
        og_setting *setting = og_find_setting(elaborator->frontend, frame->item->slot_names[slot]);
        int64_t size;
        if (!setting || setting->if_needed)
            continue;
        setting->used = true;
        bool is_valid = og_setting_size(elaborator->frontend, setting, &size);
        frame->slots[slot] = (og_cell){is_valid ? og_int_datum(size) : OG_FAILED, true};
    }
}

/* A list of integers, or a constant vector such as `arange(P)`. NULL after an error. */
static const int64_t *evaluate_integers(og_elaborator *elaborator, const og_ast *syntax,
                                        const char *what, int *count)
{
    og_datum value = og_evaluate_expression(elaborator, syntax);
    og_locate(elaborator, syntax->span);
    value.parameter = what;
    og_node *node = og_as_tensor_beside(elaborator, value, OG_I64);
    const og_tensor *known = node ? og_constant_of(&elaborator->builder, node) : NULL;
    if (!known || known->rank != 1 || !og_dtype_is(known->dtype, OG_INTEGER) ||
        known->shape[0] > OG_MAX_RANK_COUNT) {
        og_mismatch(elaborator, node ? value : OG_FAILED, "a list of integers");
        return NULL;
    }
    *count = (int)known->shape[0];
    int64_t *integers = OG_ARRAY(elaborator->arena, int64_t, *count + 1);
    for (int i = 0; i < *count; i++)
        integers[i] = og_scalar_to_int(og_tensor_at(known, i));
    return integers;
}

/* An argument's expression, unless it has another keyword. */
static const og_ast *argument_for(const og_ast *argument, const char *keyword)
{
    if (!argument || argument->kind != OG_AST_KEYWORD)
        return argument;
    return strcmp(argument->text, keyword) == 0 ? argument->right : NULL;
}

og_datum og_evaluate_placement(og_frontend *frontend, const og_item *item)
{
    const og_ast *call = item->body.first, *first = call->items.first;
    og_elaborator *elaborator = og_elaborator_new(frontend, item->name, call->span);
    og_enter_item(elaborator, item);
    bool is_cuda = strcmp(call->left->text, "cuda") == 0;
    const og_ast *mesh_syntax = argument_for(first, "mesh");
    const og_ast *ranks_syntax = argument_for(first ? first->next : NULL, "ranks");
    if ((!is_cuda && strcmp(call->left->text, "cpu") != 0) || !mesh_syntax ||
        call->items.count != 1 + (ranks_syntax != NULL))
        return og_fail(elaborator, "a placement is cpu(mesh) or cuda(mesh), as in cpu([2, 2]) or "
                                   "cuda([2], ranks=[4, 5])");

    bind_settings(elaborator);
    int mesh_rank = 0, rank_count = 0;
    const int64_t *mesh = evaluate_integers(elaborator, mesh_syntax, "the mesh", &mesh_rank);
    const int64_t *ranks =
        ranks_syntax ? evaluate_integers(elaborator, ranks_syntax, "the ranks", &rank_count) : NULL;
    if (!mesh || (ranks_syntax && !ranks))
        return OG_FAILED;
    const og_placement *placement = og_placement_new(frontend->module, item->span, item->name,
                                                     is_cuda, mesh, mesh_rank, ranks, rank_count);
    return placement ? (og_datum){.kind = OG_DATUM_PLACEMENT, .placement = placement} : OG_FAILED;
}

static bool is_word(const og_ast *syntax, const char *word)
{
    return syntax->kind == OG_AST_NAME && strcmp(syntax->text, word) == 0;
}

static bool evaluate_share(og_elaborator *elaborator, const og_ast *syntax, int *share)
{
    *share = is_word(syntax, "broadcast") ? OG_BROADCAST_SHARE : OG_PARTIAL_SHARE;
    if (is_word(syntax, "broadcast") || is_word(syntax, "partial_sum"))
        return true;
    bool splits = syntax->kind == OG_AST_CALL && is_word(syntax->left, "split") &&
                  syntax->items.count == 1 && argument_for(syntax->items.first, "axis");
    og_datum given =
        splits ? og_evaluate_expression(elaborator, argument_for(syntax->items.first, "axis"))
               : OG_NONE;
    og_locate(elaborator, syntax->span);
    if (!splits) {
        og_fail(elaborator, "an entry of a layout is split(axis), broadcast or partial_sum");
        return false;
    }
    int64_t axis;
    given.parameter = "the axis of a split";
    if (!og_as_int(elaborator, given, &axis))
        return false;
    *share = (int)axis;
    return (axis >= 0 && axis < OG_MAX_RANK) ||
           og_mismatch(elaborator, given, "an axis counted from 0");
}

og_datum og_evaluate_layout(og_elaborator *elaborator, og_datum placement, const og_ast *call)
{
    int *shares = OG_ARRAY(elaborator->arena, int, call->items.count), *next = shares;
    for (const og_ast *entry = call->items.first; entry; entry = entry->next)
        if (!evaluate_share(elaborator, entry, next++))
            return OG_FAILED;
    if (og_failed(placement))
        return OG_FAILED;
    const og_layout *layout = og_layout_new(elaborator->frontend->module, call->span,
                                            placement.placement, shares, call->items.count);
    return layout ? (og_datum){.kind = OG_DATUM_LAYOUT, .layout = layout} : OG_FAILED;
}

static bool is_layout(og_elaborator *elaborator, og_datum value)
{
    return value.kind == OG_DATUM_LAYOUT ||
           og_mismatch(elaborator, value, "a layout such as mesh(split(0))");
}

static og_datum to_global(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    return is_layout(elaborator, arguments[1])
               ? og_tensor_datum(og_build_to_global(&elaborator->builder, x, arguments[1].layout))
               : OG_FAILED;
}

typedef og_node *layout_builder(og_builder *builder, og_node *x, const og_layout *layout);

/* `layout` is a layout, None, or the tensor that a `_like` op takes after. */
static og_datum finish(og_elaborator *elaborator, const og_datum *arguments,
                       layout_builder *lay_out)
{
    og_node *node = og_as_tensor(elaborator, arguments[0]);
    og_datum name = arguments[1], layout = arguments[2];
    if (layout.kind == OG_DATUM_LIST && layout.count == 1 &&
        layout.items[0].kind == OG_DATUM_TENSOR)
        node = og_build_layout_like(&elaborator->builder, node, layout.items[0].node);
    else if (!og_is_none(layout))
        node = is_layout(elaborator, layout) ? lay_out(&elaborator->builder, node, layout.layout)
                                             : NULL;
    if (node && !og_is_none(name) && !(node->name = og_as_string(elaborator, name)))
        return OG_FAILED;
    return og_tensor_datum(node);
}

static og_datum made(og_elaborator *elaborator, const og_datum *arguments)
{
    return finish(elaborator, arguments, og_build_to_global);
}

static og_datum drawn(og_elaborator *elaborator, const og_datum *arguments)
{
    return finish(elaborator, arguments, og_build_random_layout);
}

static og_datum layout_like(og_elaborator *elaborator, const og_datum *arguments)
{
    return arguments[0].kind == OG_DATUM_TENSOR && arguments[0].node->layout
               ? og_list_datum(elaborator->arena, arguments, 1)
               : OG_NONE;
}

static og_datum settled(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum x = arguments[0];
    og_axis_set whole;
    if (x.kind != OG_DATUM_TENSOR || !x.node->layout)
        return x;
    return og_as_axes(elaborator, arguments[1], x.node->shape.rank, &whole) &&
                   og_arrange_call(&elaborator->builder, OG_SPLITS_ONLY, &x.node, 1, whole)
               ? x
               : OG_FAILED;
}

const og_builtin og_layout_builtins[] = {
    {"to_global", "x, layout", to_global, NULL},
    /* The last step of a creation op, and of a random one: its `name` and `layout`. */
    {"_made", "x, name, layout", made, NULL},
    {"_drawn", "x, name, layout", drawn, NULL},
    /* What a `_like` op gives those two as its layout. */
    {"_layout_like", "x", layout_like, NULL},
    /* x with no partial sum, and not split along `whole`: an op of several steps converts once. */
    {"_settled", "x, whole=[]", settled, NULL},
    {0},
};
