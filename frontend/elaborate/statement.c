/* Statements, and the types that they assert. */
#include "frontend/elaborate/interpret.h"
#include "ir/build/layouts.h"

static bool evaluate_dtype(og_elaborator *elaborator, const og_ast *syntax, og_dtype *dtype)
{
    if (og_find_dtype(syntax->text, dtype))
        return true;
    og_suggestion suggestion = {.wrong = syntax->text};
    og_offer_dtypes(&suggestion);
    og_locate(elaborator, syntax->span);
    og_fail(elaborator, "unknown dtype '%s'%s", syntax->text,
            og_did_you_mean(elaborator->arena, &suggestion));
    return false;
}

/* As other libraries write an extent that is not known yet. */
static bool stands_for_any(og_datum extent)
{
    return og_is_none(extent) || extent.kind == OG_DATUM_STRING ||
           (extent.kind == OG_DATUM_LITERAL && og_scalar_to_int(extent.scalar) == -1);
}

static bool evaluate_extents(og_elaborator *elaborator, const og_ast *syntax, og_shape *shape)
{
    og_datum *extents = OG_ARRAY(elaborator->arena, og_datum, syntax->items.count), *next = extents;
    for (const og_ast *extent = syntax->items.first; extent; extent = extent->next)
        *next++ = og_evaluate_expression(elaborator, extent);
    og_locate(elaborator, syntax->span);
    og_datum list = og_list_datum(elaborator->arena, extents, syntax->items.count);
    list.parameter = "the shape";
    if (og_as_shape(elaborator, list, shape))
        return true;
    for (int i = 0; i < list.count; i++) {
        if (stands_for_any(extents[i])) {
            og_note(elaborator->diags, OG_NOWHERE, "a run-time size has a name, as in f32[N, 4]");
            break;
        }
    }
    return false;
}

bool og_evaluate_type(og_elaborator *elaborator, const og_ast *syntax, og_type *type)
{
    *type = (og_type){.is_given = syntax->text != NULL};
    if (type->is_given && !(evaluate_dtype(elaborator, syntax, &type->dtype) &&
                            evaluate_extents(elaborator, syntax, &type->shape)))
        return false;
    if (!syntax->right)
        return true;
    og_datum layout = og_evaluate_expression(elaborator, syntax->right);
    og_locate(elaborator, syntax->right->span);
    if (layout.kind != OG_DATUM_LAYOUT)
        return og_mismatch(elaborator, layout, "a layout such as mesh(split(0))");
    type->layout = layout.layout;
    return true;
}

/* The node with the type's own extents, which the call checks if they are not provably its. */
static og_node *conform(og_elaborator *elaborator, const char *name, og_node *node,
                        const og_type *type)
{
    og_exprs *exprs = elaborator->exprs;
    og_shape shape = type->shape;
    bool differs = node->dtype != type->dtype || node->shape.rank != shape.rank;
    for (int axis = 0; axis < shape.rank && !differs; axis++)
        differs =
            og_expr_is(og_expr_equal(exprs, node->shape.extents[axis], shape.extents[axis]), 0);
    if (differs) {
        og_fail(elaborator, "'%s' is declared as %s, but its value is %s", name,
                og_type_text(elaborator->arena, type->dtype, shape),
                og_type_text(elaborator->arena, node->dtype, node->shape));
        return NULL;
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        if (node->shape.extents[axis] == shape.extents[axis])
            continue;
        const char *message =
            og_format(elaborator->arena,
                      "axis %d of '%s' is declared to have extent {}, but has {}", axis, name);
        if (!og_require_equal(&elaborator->builder, shape.extents[axis], node->shape.extents[axis],
                              message))
            return NULL;
    }
    return og_build_as_shape(&elaborator->builder, node, shape);
}

og_datum og_ascribe(og_elaborator *elaborator, const og_ast *declaration, og_datum value,
                    bool converts)
{
    og_type type;
    if (!declaration->left)
        return value;
    if (!og_evaluate_type(elaborator, declaration->left, &type))
        return OG_FAILED;
    og_locate(elaborator, (og_span){declaration->span.source, declaration->span.begin,
                                    declaration->left->span.end, NULL});
    og_node *node = type.is_given ? og_as_tensor_beside(elaborator, value, type.dtype)
                                  : og_as_tensor(elaborator, value);
    if (node && type.is_given)
        node = conform(elaborator, declaration->text, node, &type);
    if (node && node->layout && type.layout && node->layout != type.layout && !converts)
        return og_fail(elaborator,
                       "'%s' is declared on %s, but its value is on %s; to_global converts",
                       declaration->text, og_layout_text(elaborator->arena, type.layout),
                       og_layout_text(elaborator->arena, node->layout));
    return og_tensor_datum(og_build_to_global(&elaborator->builder, node, type.layout));
}

/* One subscript of a target. Its indices are evaluated once, since they may be random. */
typedef struct subscript {
    og_span span;
    og_datum whole, indices;
    const struct subscript *outer; /* of which `whole` is the part */
} subscript;

static og_datum read_part(og_elaborator *elaborator, const subscript *s)
{
    og_locate(elaborator, s->span);
    return og_failed(s->whole) || og_failed(s->indices)
               ? OG_FAILED
               : og_index(elaborator, s->whole, s->indices.items, s->indices.count);
}

/* NULL for a plain name. */
static const subscript *evaluate_target(og_elaborator *elaborator, const og_ast *target)
{
    if (target->kind != OG_AST_INDEX)
        return NULL;
    subscript *s = OG_NEW(elaborator->arena, subscript);
    s->span = target->span;
    s->outer = evaluate_target(elaborator, target->left);
    s->whole = s->outer ? read_part(elaborator, s->outer)
                        : og_evaluate_expression(elaborator, target->left);
    s->indices = og_evaluate_expression(elaborator, &(og_ast){OG_AST_LIST, .items = target->items});
    return s;
}

static void assign(og_elaborator *elaborator, const og_ast *target, const subscript *s,
                   og_datum value)
{
    for (; s; s = s->outer, target = target->left) {
        og_locate(elaborator, s->span);
        value = og_failed(s->indices) ? OG_FAILED
                                      : og_replace_part(elaborator, s->whole, s->indices.items,
                                                        s->indices.count, value);
    }
    value = og_ascribe(elaborator, target, value, false);
    if (value.kind == OG_DATUM_TENSOR && !value.node->name && og_in_user_code(elaborator))
        value.node->name = target->text;
    elaborator->frame->slots[target->slot] = (og_cell){value, true};
}

void og_assign_all(og_elaborator *elaborator, og_ast_list targets, og_span span, og_datum value)
{
    if (targets.count == 1) {
        assign(elaborator, targets.first, evaluate_target(elaborator, targets.first), value);
        return;
    }
    if (!og_failed(value) && (value.kind != OG_DATUM_LIST || value.count != targets.count)) {
        og_locate(elaborator, span);
        value = og_fail(elaborator, "there are %d names on the left, but the right gives %s",
                        targets.count, og_describe_datum(elaborator->arena, value));
    }
    int position = 0;
    for (const og_ast *target = targets.first; target; target = target->next)
        assign(elaborator, target, evaluate_target(elaborator, target),
               og_failed(value) ? value : og_item_of(value, position++));
}

static void update_part(og_elaborator *elaborator, const og_ast *target, const og_ast *operation)
{
    const subscript *s = evaluate_target(elaborator, target);
    og_datum before = read_part(elaborator, s);
    og_datum change = og_evaluate_expression(elaborator, operation->right);
    const char *callee = elaborator->builder.callee;
    og_datum after = og_operate(elaborator, operation, before, change);
    elaborator->builder.callee = callee;
    assign(elaborator, target, s, after);
}

static og_datum run_return(og_elaborator *elaborator, const og_ast *statement)
{
    if (elaborator->frame->item->kind == OG_ITEM_GRAPH)
        return og_fail(elaborator, "a graph has no 'return': assign to the names after '->'");
    if (statement->next) {
        og_locate(elaborator, statement->next->span);
        return og_fail(elaborator, "this comes after 'return', and would never run");
    }
    return og_evaluate_expression(elaborator, statement->right);
}

static void report_unused(og_elaborator *elaborator, const og_ast *statement)
{
    /* A leading '+' is no part of the span. */
    const char *text = statement->span.source->text, *first = text + statement->span.begin;
    while (*first != '-' && first > text && (first[-1] == ' ' || first[-1] == '\t'))
        first--;
    bool continues = *first == '-' || *first == '+' || (first > text && first[-1] == '+');
    bool ends_fn = elaborator->frame->item->kind == OG_ITEM_FN && !statement->next;
    og_error(elaborator->diags, statement->span, "this value is not used; %s",
             ends_fn     ? "a fn gives its result with 'return'"
             : continues ? "a statement goes on to the next line only inside brackets or after '\\'"
                         : "no op changes its argument, so assign the result to a name");
}

static og_datum run_statement(og_elaborator *elaborator, const og_ast *statement,
                              const og_continuation *continuation)
{
    og_locate(elaborator, statement->span);
    if (statement->kind == OG_AST_RETURN)
        return run_return(elaborator, statement);
    if (statement->kind > OG_AST_BLOCK)
        return og_run_compound(elaborator, statement,
                               &(og_continuation){statement->next, continuation, false});
    if (statement->updates_part) {
        update_part(elaborator, statement->items.first, statement->right);
        return OG_UNSET(NULL);
    }
    if (statement->kind == OG_AST_ASSIGNMENT) {
        og_assign_all(elaborator, statement->items, statement->span,
                      og_evaluate_expression(elaborator, statement->right));
        return OG_UNSET(NULL);
    }
    og_datum value = og_evaluate_expression(elaborator, statement);
    if (og_in_user_code(elaborator) && !og_failed(value) && !og_is_none(value))
        report_unused(elaborator, statement);
    return OG_UNSET(NULL);
}

og_datum og_run_statements(og_elaborator *elaborator, const og_ast *first,
                           const og_continuation *continuation)
{
    int errors = elaborator->diags->error_count;
    og_datum result = OG_UNSET(NULL);
    for (; first && result.kind == OG_DATUM_UNSET; first = first->next) {
        /* The user's later statements may hold other mistakes; the prelude's hold none. */
        if (elaborator->exhausted ||
            (!og_in_user_code(elaborator) && elaborator->diags->error_count > errors))
            return OG_FAILED;
        result = run_statement(elaborator, first, continuation);
    }
    return result;
}

og_datum og_run_body(og_elaborator *elaborator, og_ast_list body)
{
    og_datum result = og_run_statements(elaborator, body.first, NULL);
    return result.kind == OG_DATUM_UNSET ? OG_NONE : result;
}
