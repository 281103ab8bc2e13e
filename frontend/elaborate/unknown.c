/* What to say of a name that means nothing here. */
#include "frontend/elaborate/interpret.h"
#include "frontend/hints/habits.h"

#include <string.h>

/* The end of a message. Advice beats a guess from spelling, which would turn `sort` into `sqrt`. */
static const char *best_help(og_arena *arena, const og_suggestion *suggestion)
{
    const char *advice = og_is_sure(suggestion) ? NULL : og_advice_on_name(suggestion->wrong);
    return advice ? og_format(arena, "; %s", advice) : og_did_you_mean(arena, suggestion);
}

static void offer_constants(og_suggestion *suggestion)
{
    static const char *const words[] = {"true", "false", "None", "inf", "nan", "pi"};
    og_offer_dtypes(suggestion);
    for (int i = 0; i < OG_COUNT(words) && strlen(suggestion->wrong) > 1; i++)
        og_offer(suggestion, words[i]);
}

static bool is_in_an_extent_of_an_input(const og_item *item, const og_ast *name)
{
    if (item->kind != OG_ITEM_GRAPH)
        return false;
    for (const og_ast *input = item->parameters.first; input; input = input->next)
        for (const og_ast *extent = input->left->items.first; extent; extent = extent->next)
            if (extent->span.begin <= name->span.begin && name->span.end <= extent->span.end)
                return true;
    return false;
}

og_datum og_unknown_name(og_elaborator *elaborator, const og_ast *name)
{
    og_frame *frame = elaborator->frame;
    og_suggestion suggestion = {.wrong = name->text};
    for (int slot = 0; slot < frame->item->slot_count; slot++)
        if (frame->slots[slot].bound && !og_failed(frame->slots[slot].value))
            og_offer(&suggestion, frame->item->slot_names[slot]);
    og_each (definition, elaborator->frontend->library->user_list)
        if ((*definition)->kind == OG_DEFINED_PLACEMENT || (*definition)->kind == OG_DEFINED_CONST)
            og_offer(&suggestion, (*definition)->name);
    offer_constants(&suggestion);

    og_locate(elaborator, name->span);
    if (frame->item->kind == OG_ITEM_PLACEMENT)
        og_fail(elaborator, "'%s' has no value; give it one with --set %s=...", name->text,
                name->text);
    else if (is_in_an_extent_of_an_input(frame->item, name) && !suggestion.best)
        og_fail(elaborator,
                "no input gives '%s' its value: a size must be some input's whole extent, as in "
                "f32[%s], before it is used in a formula",
                name->text, name->text);
    else
        og_fail(elaborator, "unknown name '%s'%s", name->text,
                strcmp(name->text, "break") != 0 && strcmp(name->text, "continue") != 0
                    ? og_did_you_mean(elaborator->arena, &suggestion)
                    : best_help(elaborator->arena, &(og_suggestion){.wrong = name->text}));
    og_note_foreign_comment(elaborator->diags, name->span);
    frame->slots[name->slot] = (og_cell){OG_FAILED, true};
    return OG_FAILED;
}

og_datum og_unknown_op(og_elaborator *elaborator, const char *name)
{
    const og_op_library *library = elaborator->frontend->library;
    if (og_map_find(&library->graphs, name, strlen(name)))
        return og_fail(elaborator, "'%s' is a graph, and only a fn can be called", name);
    og_suggestion op = {.wrong = name}, dtype = {.wrong = name};
    og_offer_ops(library, &op);
    og_offer_dtypes(&dtype);
    if (og_is_sure(&dtype))
        return og_fail(elaborator, "unknown op '%s'; a conversion is cast(x, %s)", name,
                       dtype.best);
    return og_fail(elaborator, "unknown op '%s'%s", name, best_help(elaborator->arena, &op));
}

og_datum og_unknown_attribute(og_elaborator *elaborator, const char *name)
{
    static const char *const attributes[] = {"shape", "dtype", "ndim", "size", "T"};
    og_suggestion suggestion = {.wrong = name};
    for (int i = 0; i < OG_COUNT(attributes); i++)
        og_offer(&suggestion, attributes[i]);
    const char *help = best_help(elaborator->arena, &suggestion);
    return og_fail(elaborator, "a tensor has no '.%s'%s", name,
                   *help ? help : "; it has .shape, .dtype, .ndim, .size and .T");
}

og_datum og_explain_dotted_call(og_elaborator *elaborator, const og_ast *callee)
{
    const og_ast *root = callee;
    while (root->kind == OG_AST_ATTRIBUTE)
        root = root->left;
    bool is_module = root->kind == OG_AST_NAME && !elaborator->frame->slots[root->slot].bound;
    const char *mistake = is_module ? "ops have no module in front" : "there are no methods";
    const char *x =
        !is_module && callee->left == root && root->kind == OG_AST_NAME ? root->text : "x";
    const char *advice = og_advice_on_name(callee->text);
    og_suggestion op = {.wrong = callee->text}, dtype = {.wrong = callee->text};
    og_offer_ops(elaborator->frontend->library, &op);
    og_offer_dtypes(&dtype);

    og_locate(elaborator, callee->span);
    if (advice)
        return og_fail(elaborator, "%s; %s", mistake, advice);
    if (og_is_sure(&dtype))
        return og_fail(elaborator, "%s; write cast(%s, %s)", mistake, x, dtype.best);
    if (!og_is_sure(&op))
        return og_fail(elaborator, "%s, and there is no op '%s'%s", mistake, callee->text,
                       og_did_you_mean(elaborator->arena, &op));
    return is_module ? og_fail(elaborator, "%s; write %s(...)", mistake, op.best)
                     : og_fail(elaborator, "%s; write %s(%s, ...)", mistake, op.best, x);
}

og_datum og_explain_foreign_constant(og_elaborator *elaborator, const og_ast *attribute)
{
    og_suggestion suggestion = {.wrong = attribute->text};
    offer_constants(&suggestion);
    og_locate(elaborator, attribute->span);
    return og_fail(elaborator, "names have no module in front%s",
                   best_help(elaborator->arena, &suggestion));
}
