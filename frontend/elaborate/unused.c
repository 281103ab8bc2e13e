/* A fn is generic, so most of its mistakes show only when it is called. Unknown names and ops
 * do not depend on the arguments, and this finds them in the fns that nothing calls. */
#include "frontend/elaborate/interpret.h"

static void check_expression(og_elaborator *elaborator, const og_ast *expression);

static void check_items(og_elaborator *elaborator, og_ast_list items)
{
    for (const og_ast *item = items.first; item; item = item->next)
        check_expression(elaborator, item);
}

static void check_call(og_elaborator *elaborator, const og_ast *call)
{
    const og_ast *callee = call->left;
    const og_definition *definition =
        og_find_definition(elaborator->frontend->library, callee->text, OG_SCOPE_USER);
    /* The entries of a layout are not expressions, and a parameter may be a placement. */
    if (definition && definition->kind != OG_DEFINED_PLACEMENT) {
        check_items(elaborator, call->items);
    } else if (!definition && !elaborator->frame->slots[callee->slot].bound) {
        og_locate(elaborator, callee->span);
        og_unknown_op(elaborator, callee->text);
    }
}

static void declare(og_elaborator *elaborator, og_ast_list names);

static void check_expression(og_elaborator *elaborator, const og_ast *expression)
{
    if (!expression || elaborator->depth >= OG_MAX_DEPTH / 2) /* as in a long chain of `and` */
        return;
    if (expression->kind == OG_AST_ASSIGNMENT || expression->kind == OG_AST_FOR ||
        expression->kind == OG_AST_EACH) {
        bool assigns = expression->kind == OG_AST_ASSIGNMENT;
        check_expression(elaborator, expression->right);
        declare(elaborator, assigns ? expression->items : expression->left->items);
        if (!assigns)
            check_items(elaborator, expression->items);
        return;
    }
    elaborator->depth++;
    /* Only the left side can be deeper than the parser's stack. */
    for (; expression && elaborator->diags->error_count < OG_MAX_ERRORS;
         expression = expression->left) {
        if (expression->kind == OG_AST_CALL && expression->left->kind == OG_AST_NAME) {
            check_call(elaborator, expression);
            break;
        }
        if (expression->kind == OG_AST_NAME &&
            !og_find_definition(elaborator->frontend->library, expression->text, OG_SCOPE_USER))
            og_evaluate_expression(elaborator, expression);
        check_items(elaborator, expression->items);
        check_expression(elaborator, expression->right);
    }
    elaborator->depth--;
}

static void declare(og_elaborator *elaborator, og_ast_list names)
{
    for (const og_ast *name = names.first; name; name = name->next) {
        check_expression(elaborator, name);
        if (name->kind == OG_AST_DECLARATION)
            elaborator->frame->slots[name->slot] = (og_cell){OG_NONE, true};
    }
}

void og_check_unused_fns(og_frontend *frontend)
{
    og_elaborator *elaborator = NULL;
    og_each (each, frontend->library->user_list) {
        const og_item *item = (*each)->item;
        if ((item->kind != OG_ITEM_FN && item->kind != OG_ITEM_CONST) || item->broken ||
            (*each)->is_used)
            continue;
        if (!elaborator)
            elaborator = og_elaborator_new(frontend, item->name, item->span);
        og_enter_item(elaborator, item);
        declare(elaborator, item->parameters);
        check_items(elaborator, item->body);
    }
}
