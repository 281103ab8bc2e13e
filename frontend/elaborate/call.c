/* Matches arguments to parameters, and runs what is called. */
#include "frontend/elaborate/interpret.h"
#include "frontend/hints/habits.h"

#include <string.h>

enum { FEW_PARAMETERS = 8, STEPS_FOR_A_CALL = 4 };

og_elaborator *og_elaborator_new(og_frontend *frontend, const char *name, og_span span)
{
    og_module *module = frontend->module;
    og_graph *graph = og_graph_new(module, name, span);
    og_elaborator *elaborator = OG_NEW(module->arena, og_elaborator);
    *elaborator = (og_elaborator){.builder = {.graph = graph, .span = span},
                                  .frontend = frontend,
                                  .arena = module->arena,
                                  .diags = module->diags,
                                  .exprs = graph->exprs,
                                  .constants.arena = module->arena,
                                  .derivatives.arena = module->arena,
                                  .list_rooms.arena = module->arena};
    return elaborator;
}

og_datum og_fail(og_elaborator *elaborator, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = og_vformat(elaborator->arena, format, arguments);
    va_end(arguments);
    og_error(elaborator->diags, elaborator->builder.span, "%s", message);
    return OG_FAILED;
}

bool og_spend(og_elaborator *elaborator, int64_t steps)
{
    if (elaborator->exhausted)
        return false;
    elaborator->steps += steps;
    if (elaborator->builder.graph->nodes.count > OG_MAX_NODES)
        og_fail(elaborator, "the graph has more than %d ops once its fns are inlined",
                OG_MAX_NODES);
    else if (elaborator->steps > OG_MAX_STEPS)
        og_fail(elaborator, "inlining the graph's fns takes more than %d steps", OG_MAX_STEPS);
    else if (og_exprs_count(elaborator->exprs) > OG_MAX_SIZE_EXPRESSIONS)
        og_fail(elaborator, "working out the graph's sizes takes more than %d expressions",
                OG_MAX_SIZE_EXPRESSIONS);
    else if (elaborator->depth > OG_MAX_DEPTH)
        og_fail(elaborator, "expressions and calls are nested more than %d deep", OG_MAX_DEPTH);
    else
        return true;
    elaborator->exhausted = true;
    return false;
}

static const char *callee_of(og_elaborator *elaborator, const og_definition *definition)
{
    return elaborator->builder.callee ? elaborator->builder.callee : definition->name;
}

static int position_of(og_arena *arena, og_definition *definition, const char *keyword)
{
    og_map *positions = &definition->parameters;
    if (!positions->arena) {
        positions->arena = arena;
        int position = 0;
        for (const og_ast *parameter = definition->item->parameters.first; parameter;
             parameter = parameter->next, position++)
            if (!parameter->collects)
                *og_map_slot(positions, parameter->text, strlen(parameter->text)) =
                    og_copy(arena, &position, 1, sizeof position);
    }
    const int *found = og_map_find(positions, keyword, strlen(keyword));
    return found ? *found : -1;
}

/* Returns false, having shown what the call should look like. */
static bool note_signature(og_elaborator *elaborator, const og_definition *definition)
{
    if (definition->kind == OG_DEFINED_FN)
        og_note(elaborator->diags, definition->item->span, "'%s' is defined here",
                definition->name);
    else if (!definition->hidden)
        og_note(elaborator->diags, OG_NOWHERE, "its signature is %s",
                og_signature(elaborator->arena, definition));
    return false;
}

static bool unknown_keyword(og_elaborator *elaborator, const og_definition *definition,
                            const char *keyword)
{
    og_suggestion suggestion = {.wrong = keyword};
    for (const og_ast *parameter = definition->item->parameters.first; parameter;
         parameter = parameter->next)
        if (!parameter->collects)
            og_offer(&suggestion, parameter->text);
    bool is_standard = definition->kind != OG_DEFINED_FN;
    const char *advice =
        is_standard && !og_is_sure(&suggestion) ? og_advice_on_keyword(keyword) : NULL;
    og_fail(elaborator, "%s has no parameter '%s'%s%s", callee_of(elaborator, definition), keyword,
            advice ? "; " : "", advice ? advice : og_did_you_mean(elaborator->arena, &suggestion));
    return note_signature(elaborator, definition);
}

static og_datum collect(og_arena *arena, const og_argument *arguments, int count)
{
    og_datum *items = OG_ARRAY(arena, og_datum, count);
    for (int i = 0; i < count; i++)
        items[i] = arguments[i].value;
    return (og_datum){.kind = OG_DATUM_LIST, .items = items, .count = count};
}

/* For `reshape(x, 2, 3)`. */
static bool takes_a_list_last(const og_definition *definition)
{
    const og_ast *last = definition->item->parameters.last;
    return definition->kind != OG_DEFINED_FN && last &&
           (strcmp(last->text, "shape") == 0 || strcmp(last->text, "perm") == 0 ||
            strcmp(last->text, "reps") == 0);
}

/* Fills `bound`, which has one entry for each parameter; one that gets no argument stays failed. */
static bool match(og_elaborator *elaborator, og_definition *definition,
                  const og_argument *arguments, int count, og_datum *bound)
{
    const og_item *item = definition->item;
    int positional = 0, taken = 0;
    while (positional < count && !arguments[positional].keyword)
        positional++;
    og_datum *next = bound;
    for (const og_ast *parameter = item->parameters.first; parameter; parameter = parameter->next) {
        if (parameter->collects) {
            *next++ = collect(elaborator->arena, arguments + taken, positional - taken);
            taken = positional;
        } else {
            *next++ = taken < positional ? arguments[taken++].value : OG_FAILED;
        }
    }
    const char *callee = callee_of(elaborator, definition);
    if (taken < positional) {
        bool spreads = takes_a_list_last(definition);
        og_fail(elaborator, "%s takes at most %d argument%s, but got %d%s", callee, taken,
                taken == 1 ? "" : "s", positional,
                spreads ? "; extents or axes go in one list, as in [2, 3]" : "");
        return note_signature(elaborator, definition);
    }
    for (const og_argument *argument = arguments + positional; argument < arguments + count;
         argument++) {
        if (!argument->keyword) {
            og_fail(elaborator, "a positional argument cannot follow a keyword argument");
            return false;
        }
        int position = position_of(elaborator->arena, definition, argument->keyword);
        if (position < 0)
            return unknown_keyword(elaborator, definition, argument->keyword);
        if (!og_failed(bound[position])) {
            og_fail(elaborator, "%s got two values for '%s'", callee, argument->keyword);
            return note_signature(elaborator, definition);
        }
        bound[position] = argument->value;
    }
    next = bound;
    for (const og_ast *parameter = item->parameters.first; parameter; parameter = parameter->next) {
        if (og_failed(*next++) && !parameter->right) {
            og_fail(elaborator, "%s needs a value for '%s'", callee, parameter->text);
            return note_signature(elaborator, definition);
        }
    }
    return true;
}

/* Supplies the defaults, each of which sees the parameters before it. A value is labelled with the
 * parameter that the user gave it for, and keeps that label inside the prelude. */
static bool bind(og_elaborator *elaborator, og_datum *bound, bool relabel)
{
    og_frame *frame = elaborator->frame;
    for (const og_ast *parameter = frame->item->parameters.first; parameter;
         parameter = parameter->next, bound++) {
        if (og_failed(*bound))
            *bound = og_evaluate_expression(elaborator, parameter->right);
        if (og_failed(*bound))
            return false;
        if (og_in_user_code(elaborator))
            bound->parameter = NULL;
        else if (relabel)
            bound->parameter = parameter->text;
        frame->slots[parameter->slot] = (og_cell){*bound, true};
    }
    return true;
}

static og_datum run(og_elaborator *elaborator, og_definition *definition, og_datum *bound)
{
    const og_item *item = definition->item;
    og_frame *caller = elaborator->frame;
    definition->is_used = true;
    if (!definition->slots)
        definition->slots = OG_ARRAY(elaborator->arena, og_cell, item->slot_count);
    og_frame frame = {item, definition->slots, definition->scope, NULL};
    if (definition->scope == OG_SCOPE_USER)
        frame.call = og_copy(elaborator->arena, &elaborator->builder.span, 1, sizeof(og_span));
    if (definition->active++)
        frame.slots = OG_ARRAY(elaborator->arena, og_cell, item->slot_count);
    memset(frame.slots, 0, (size_t)item->slot_count * sizeof *frame.slots);

    elaborator->frame = &frame;
    og_datum result;
    if (!bind(elaborator, bound, !caller || caller->scope == OG_SCOPE_USER))
        result = OG_FAILED;
    else if (definition->kind == OG_DEFINED_PRIMITIVE)
        result = og_apply(elaborator, definition->op, bound);
    else if (definition->kind == OG_DEFINED_BUILTIN)
        result = definition->builtin->run(elaborator, bound);
    else
        result = og_run_body(elaborator, item->body);
    elaborator->frame = caller;
    definition->active--;
    return result;
}

/* Says which call led to the errors from `first` on. A mistake in a fn shows at each of its calls,
 * so if an earlier call gave all the same errors, they are taken back instead. */
static void trace_errors(og_elaborator *elaborator, const og_definition *definition, int first)
{
    og_diags *diags = elaborator->diags;
    int errors = 0, repeats = 0;
    for (const og_diag *diag = diags->list.items + first;
         diag < diags->list.items + diags->list.count; diag++) {
        if (diag->severity != OG_SEVERITY_ERROR)
            continue;
        const char *key = og_format(elaborator->arena, "%s %u %s", definition->name,
                                    (unsigned)diag->span.begin, diag->message);
        void **seen = og_map_slot(&elaborator->frontend->library->said, key, strlen(key));
        errors++;
        repeats += *seen != NULL;
        *seen = diags;
    }
    if (repeats < errors) {
        og_note(diags, elaborator->builder.span, "in this call to '%s'", definition->name);
    } else {
        diags->list.count = first;
        diags->error_count -= errors;
        /* Finding a suggestion takes far longer than a step does. */
        elaborator->frontend->library->repeats += errors;
        elaborator->exhausted |= elaborator->frontend->library->repeats > OG_MAX_REPEATED_ERRORS;
    }
}

og_datum og_invoke(og_elaborator *elaborator, og_definition *definition,
                   const og_argument *arguments, int count)
{
    for (int i = 0; i < count; i++)
        if (og_failed(arguments[i].value))
            return OG_FAILED;
    const og_item *item = og_item_of_definition(elaborator->frontend->library, definition);
    if (!item || !og_spend(elaborator, STEPS_FOR_A_CALL + item->slot_count / 8))
        return OG_FAILED;
    if (definition->kind == OG_DEFINED_MODEL)
        return og_call_onnx(
            elaborator,
            og_path_beside(elaborator->arena, item->span.source, item->body.first->text), arguments,
            count);
    bool is_users = definition->kind == OG_DEFINED_FN;
    if (is_users && definition->active) {
        bool hides =
            og_find_definition(elaborator->frontend->library, definition->name, OG_SCOPE_PRELUDE);
        return og_fail(elaborator, "'%s' calls itself, and a fn is inlined, so it cannot%s",
                       definition->name, hides ? "; its name hides the built-in op" : "");
    }

    og_datum few[FEW_PARAMETERS];
    og_datum *bound = item->parameters.count <= FEW_PARAMETERS
                          ? few
                          : OG_ARRAY(elaborator->arena, og_datum, item->parameters.count);
    if (!match(elaborator, definition, arguments, count, bound))
        return OG_FAILED;

    og_builder before = elaborator->builder;
    int errors = elaborator->diags->error_count, messages = elaborator->diags->list.count;
    elaborator->builder.callee = is_users ? NULL : callee_of(elaborator, definition);
    elaborator->depth++;
    og_datum result = run(elaborator, definition, bound);
    elaborator->depth--;
    elaborator->builder = before;

    if (!is_users && og_exprs_take_overflow(elaborator->exprs) && !og_failed(result))
        result = og_fail(elaborator, "a size here does not fit in 64 bits");
    if (elaborator->diags->error_count == errors)
        return result;
    if (is_users && !elaborator->exhausted)
        trace_errors(elaborator, definition, messages);
    return OG_FAILED;
}

og_datum og_call(og_elaborator *elaborator, const char *name, const og_argument *arguments,
                 int count)
{
    og_definition *definition =
        og_find_definition(elaborator->frontend->library, name, OG_SCOPE_PRELUDE);
    return definition ? og_invoke(elaborator, definition, arguments, count)
                      : og_unknown_op(elaborator, name);
}

og_datum og_call_positional(og_elaborator *elaborator, const char *name, const og_datum *values,
                            int count)
{
    og_argument *arguments = OG_ARRAY(elaborator->arena, og_argument, count);
    for (int i = 0; i < count; i++)
        arguments[i].value = values[i];
    return og_call(elaborator, name, arguments, count);
}

bool og_has_op(og_elaborator *elaborator, const char *name)
{
    return og_find_definition(elaborator->frontend->library, name, OG_SCOPE_PRELUDE);
}

bool og_op_takes(og_elaborator *elaborator, const char *name, const char *parameter)
{
    og_op_library *library = elaborator->frontend->library;
    og_definition *definition = og_find_definition(library, name, OG_SCOPE_PRELUDE);
    const og_item *item = definition ? og_item_of_definition(library, definition) : NULL;
    return item && position_of(elaborator->arena, definition, parameter) >= 0;
}
