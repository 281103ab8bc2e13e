/* Evaluates expressions. */
#include "frontend/elaborate/interpret.h"
#include "frontend/hints/habits.h"

#include <assert.h>
#include <math.h>
#include <string.h>

enum { FEW = 6 };

og_frame *og_enter_item(og_elaborator *elaborator, const og_item *item)
{
    elaborator->frame = OG_NEW(elaborator->arena, og_frame);
    *elaborator->frame = (og_frame){item, OG_ARRAY(elaborator->arena, og_cell, item->slot_count),
                                    OG_SCOPE_USER, NULL};
    return elaborator->frame;
}

void og_locate(og_elaborator *elaborator, og_span span)
{
    if (og_in_user_code(elaborator) || elaborator->shows_library) {
        elaborator->builder.span = span;
        elaborator->builder.span.call = elaborator->frame ? elaborator->frame->call : NULL;
        elaborator->builder.callee = NULL;
    }
}

bool og_find_dtype(const char *name, og_dtype *dtype)
{
    for (*dtype = 0; *dtype < (og_dtype)OG_DTYPE_COUNT; ++*dtype)
        if (strcmp(og_dtype_name(*dtype), name) == 0)
            return true;
    return false;
}

static og_definition *find(og_elaborator *elaborator, const char *name)
{
    return og_find_definition(elaborator->frontend->library, name, elaborator->frame->scope);
}

/* Once for each graph, and outside its loops and branches. */
static og_datum evaluate_const(og_elaborator *elaborator, og_definition *definition)
{
    void **known = og_map_slot_at(&elaborator->constants, definition);
    if (*known || definition->item->broken)
        return *known ? *(og_datum *)*known : OG_FAILED;
    og_map *said = &elaborator->frontend->library->said;
    if (og_map_find_at(said, definition))
        return OG_FAILED;
    if (definition->active)
        return og_fail(elaborator, "the const '%s' is made from itself", definition->name);
    og_elaborator before = *elaborator;
    const og_region *region = before.builder.graph->region;
    og_enter_region(before.builder.graph, NULL);
    og_enter_item(elaborator, definition->item);
    elaborator->trip = NULL;
    definition->active++;
    og_datum value = og_evaluate_expression(elaborator, definition->item->body.first);
    definition->active--;
    definition->is_used = true;
    if (elaborator->streams > before.streams)
        elaborator->kept_streams = elaborator->streams;
    if (og_failed(value))
        *og_map_slot_at(said, definition) = definition;
    og_enter_region(before.builder.graph, region);
    elaborator->frame = before.frame;
    elaborator->trip = before.trip;
    elaborator->builder = before.builder;
    if (value.kind == OG_DATUM_TENSOR && !value.node->name)
        value.node->name = definition->name;
    *known = og_failed(value) ? NULL : og_copy(elaborator->arena, &value, 1, sizeof value);
    return value;
}

og_datum og_read_cell(og_elaborator *elaborator, og_cell *cell, const char *name)
{
    if (cell->value.kind == OG_DATUM_UNSET)
        cell->value = og_fail(elaborator, "'%s' %s", name, cell->value.string);
    return cell->value;
}

static og_datum evaluate_name(og_elaborator *elaborator, const og_ast *name)
{
    og_cell *slot = &elaborator->frame->slots[name->slot];
    if (slot->bound && slot->value.kind != OG_DATUM_UNSET)
        return slot->value;
    og_locate(elaborator, name->span);
    if (slot->bound)
        return og_read_cell(elaborator, slot, name->text);
    og_dtype dtype;
    if (og_find_dtype(name->text, &dtype))
        return og_dtype_datum(dtype);
    og_definition *definition = find(elaborator, name->text);
    if (!definition)
        return strcmp(name->text, "pi") == 0 ? og_float_datum(M_PI)
                                             : og_unknown_name(elaborator, name);
    if (definition->kind == OG_DEFINED_CONST)
        return evaluate_const(elaborator, definition);
    if (definition->kind == OG_DEFINED_PLACEMENT)
        return definition->value;
    return elaborator->frame->item->kind == OG_ITEM_PLACEMENT
               ? og_unknown_name(elaborator, name)
               : (og_datum){OG_DATUM_FN, .fn = definition};
}

static og_datum evaluate_items(og_elaborator *elaborator, og_datum_kind kind, og_ast_list list)
{
    og_datum *items = OG_ARRAY(elaborator->arena, og_datum, list.count), *next = items;
    bool failed = false;
    for (const og_ast *item = list.first; item; item = item->next) {
        *next = og_evaluate_expression(elaborator, item);
        failed |= og_failed(*next++);
    }
    return failed ? OG_FAILED : (og_datum){.kind = kind, .items = items, .count = list.count};
}

/* `np.exp` or `torch.nn.functional.relu`, where no value has the first name. */
static bool is_foreign(og_elaborator *elaborator, const og_ast *expression)
{
    for (int dots = 0; dots < FEW && expression->kind == OG_AST_ATTRIBUTE; dots++)
        expression = expression->left;
    return expression->kind == OG_AST_NAME && !elaborator->frame->slots[expression->slot].bound &&
           og_is_foreign_module(expression->text);
}

static og_datum call_with(og_elaborator *elaborator, const og_ast *call, og_definition *definition)
{
    og_argument few[FEW];
    int count = call->items.count;
    og_argument *arguments = count <= FEW ? few : OG_ARRAY(elaborator->arena, og_argument, count);
    og_argument *next = arguments;
    for (const og_ast *item = call->items.first; item; item = item->next, next++) {
        next->keyword = item->kind == OG_AST_KEYWORD ? item->text : NULL;
        next->value = og_evaluate_expression(elaborator, next->keyword ? item->right : item);
    }
    og_locate(elaborator, call->span);
    if (og_in_user_code(elaborator))
        elaborator->builder.callee =
            call->left->kind == OG_AST_NAME ? call->left->text : definition->name;
    return og_invoke(elaborator, definition, arguments, count);
}

/* A value hides an op only if it can be called too. */
static og_definition *find_callee(og_elaborator *elaborator, const og_ast *name)
{
    og_cell local = elaborator->frame->slots[name->slot];
    if (local.bound && local.value.kind == OG_DATUM_FN)
        return local.value.fn;
    og_definition *definition = find(elaborator, name->text);
    if (!definition || definition->kind != OG_DEFINED_CONST)
        return definition;
    og_datum value = evaluate_const(elaborator, definition);
    return value.kind == OG_DATUM_FN
               ? value.fn
               : og_find_definition(elaborator->frontend->library, name->text, OG_SCOPE_PRELUDE);
}

og_datum og_evaluate_steps(og_elaborator *elaborator, const og_ast *expression, bool *may_run)
{
    const og_op_library *library = elaborator->frontend->library;
    if (expression->kind != OG_AST_CALL || expression->left->kind != OG_AST_NAME ||
        expression->items.count > 3 ||
        (expression->items.last && expression->items.last->kind == OG_AST_KEYWORD))
        return OG_NONE;
    const og_definition *callee = find_callee(elaborator, expression->left);
    bool is_trips = callee == og_find_definition(library, "_trips", OG_SCOPE_PRELUDE);
    *may_run = is_trips || og_in_user_code(elaborator);
    return is_trips || callee == og_find_definition(library, "range", OG_SCOPE_PRELUDE)
               ? call_with(elaborator, expression,
                           og_find_definition(library, "_steps", OG_SCOPE_PRELUDE))
               : OG_NONE;
}

static og_datum evaluate_call(og_elaborator *elaborator, const og_ast *call)
{
    const og_ast *callee = call->left;
    if (callee->kind == OG_AST_ATTRIBUTE)
        return og_explain_dotted_call(elaborator, callee);
    if (callee->kind != OG_AST_NAME) {
        og_datum fn = og_evaluate_expression(elaborator, callee);
        if (fn.kind == OG_DATUM_FN)
            return call_with(elaborator, call, fn.fn);
        og_locate(elaborator, callee->span);
        return og_failed(fn) ? fn
                             : og_fail(elaborator,
                                       "only an op or a fn can be called; a product needs its '*'");
    }
    og_definition *definition = find_callee(elaborator, callee);
    og_cell local = elaborator->frame->slots[callee->slot];
    if (definition ? definition->kind == OG_DEFINED_PLACEMENT
                   : local.value.kind == OG_DATUM_PLACEMENT)
        return og_evaluate_layout(elaborator, definition ? definition->value : local.value, call);
    if (definition)
        return call_with(elaborator, call, definition);
    og_locate(elaborator, callee->span);
    if (local.bound || find(elaborator, callee->text))
        return og_fail(elaborator, "'%s' is a value, not an op", callee->text);
    return og_unknown_op(elaborator, callee->text);
}

/* In Python, `[1] * 3` is three ones. */
static void note_list_product(og_elaborator *elaborator, const og_ast *product, og_datum count)
{
    og_span span = product->span;
    if (product->operation != OG_OPERATOR_TIMES || product->left->kind != OG_AST_LIST ||
        product->left->items.count != 1 || !og_in_user_code(elaborator) || !og_is_weak(count) ||
        og_held_dtype(count) != OG_I64)
        return;
    void **noted = og_map_slot(&elaborator->frontend->library->said, &span, sizeof span);
    if (!*noted)
        og_note(elaborator->diags, span,
                "'*' multiplies a list's element, and does not repeat it; tile([a], n) does");
    *noted = elaborator;
}

og_datum og_operate(og_elaborator *elaborator, const og_ast *expression, og_datum left,
                    og_datum right)
{
    og_argument arguments[] = {{.value = left}, {.value = right}};
    bool is_unary = expression->kind == OG_AST_UNARY;
    note_list_product(elaborator, expression, right);
    og_locate(elaborator, expression->span);
    if (!elaborator->builder.callee && expression->operation == OG_OPERATOR_PLUS)
        elaborator->builder.callee = "add";
    if (!elaborator->builder.callee && expression->operation == OG_OPERATOR_POWER)
        elaborator->builder.callee = "pow";
    return og_invoke(elaborator, elaborator->frontend->library->operators[expression->operation],
                     arguments + is_unary, 2 - is_unary);
}

static bool extends_left(og_elaborator *elaborator, const og_ast *expression)
{
    return expression->kind == OG_AST_BINARY || expression->kind == OG_AST_INDEX ||
           (expression->kind == OG_AST_ATTRIBUTE && !is_foreign(elaborator, expression));
}

/* Applies one link of a chain to the value of everything on its left. */
static og_datum extend(og_elaborator *elaborator, const og_ast *link, og_datum left)
{
    if (link->kind == OG_AST_BINARY)
        return og_operate(elaborator, link, left, og_evaluate_expression(elaborator, link->right));
    if (link->kind == OG_AST_ATTRIBUTE) {
        og_locate(elaborator, link->span);
        return og_attribute(elaborator, left, link->text);
    }
    og_datum indices = evaluate_items(elaborator, OG_DATUM_LIST, link->items);
    og_locate(elaborator, link->span);
    return og_failed(indices) ? OG_FAILED
                              : og_index(elaborator, left, indices.items, indices.count);
}

/* `a + b + c + ...` is a tree as deep as the sum is long, so it is walked without recursion. */
static og_datum evaluate_chain(og_elaborator *elaborator, const og_ast *expression)
{
    int count = 0;
    const og_ast *first = expression;
    for (; extends_left(elaborator, first); first = first->left)
        count++;
    if (!og_spend(elaborator, count))
        return OG_FAILED;
    const og_ast *few[FEW];
    const og_ast **links = count <= FEW ? few : OG_ARRAY(elaborator->arena, const og_ast *, count);
    for (int i = 0; i < count; i++, expression = expression->left)
        links[i] = expression;

    og_datum value = og_evaluate_expression(elaborator, first);
    while (count-- > 0)
        value = extend(elaborator, links[count], value);
    return value;
}

static og_datum evaluate(og_elaborator *elaborator, const og_ast *expression)
{
    switch (expression->kind) {
    case OG_AST_LITERAL: return og_literal_datum(expression->scalar);
    case OG_AST_STRING: return og_string_datum(expression->text);
    case OG_AST_NONE: return OG_NONE;
    case OG_AST_ELLIPSIS: return (og_datum){.kind = OG_DATUM_ELLIPSIS};
    case OG_AST_NAME: return evaluate_name(elaborator, expression);
    case OG_AST_LIST: return evaluate_items(elaborator, OG_DATUM_LIST, expression->items);
    case OG_AST_RANGE: return evaluate_items(elaborator, OG_DATUM_RANGE, expression->items);
    case OG_AST_CALL: return evaluate_call(elaborator, expression);
    case OG_AST_CHOICE: return og_evaluate_choice(elaborator, expression);
    case OG_AST_EACH: return og_evaluate_each(elaborator, expression);
    case OG_AST_NOT: {
        og_datum holds = og_condition_datum(og_evaluate_condition(elaborator, expression->right));
        return og_apply(elaborator, OG_NOT, &holds);
    }
    case OG_AST_UNARY:
        return og_operate(elaborator, expression, OG_NONE,
                          og_evaluate_expression(elaborator, expression->right));
    case OG_AST_BINARY:
    case OG_AST_INDEX:
    case OG_AST_ATTRIBUTE:
        return extends_left(elaborator, expression)
                   ? evaluate_chain(elaborator, expression)
                   : og_explain_foreign_constant(elaborator, expression);
    case OG_AST_KEYWORD:
        og_locate(elaborator, expression->span);
        return og_fail(elaborator, "no keyword argument is taken here");
    default: break;
    }
    assert(!"the grammar has no such expression");
    return OG_FAILED;
}

/* A name or a string is hashed or copied each time, so a long one counts as several steps. */
static int64_t steps_for(const og_ast *expression)
{
    enum { BYTES_A_STEP = 32 };
    const og_ast *word = expression->kind == OG_AST_CALL ? expression->left : expression;
    bool is_text = word->kind == OG_AST_NAME || word->kind == OG_AST_STRING;
    return 1 + (is_text ? (word->span.end - word->span.begin) / BYTES_A_STEP : 0);
}

og_datum og_evaluate_expression(og_elaborator *elaborator, const og_ast *expression)
{
    elaborator->exhausted |= elaborator->diags->error_count >= OG_MAX_ERRORS;
    elaborator->depth++;
    og_datum value =
        og_spend(elaborator, steps_for(expression)) ? evaluate(elaborator, expression) : OG_FAILED;
    elaborator->depth--;
    if (og_in_user_code(elaborator))
        value.parameter = NULL;
    return value;
}
