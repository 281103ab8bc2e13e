/* `if`, `for` and `while`, and the expressions that choose or repeat. What is known at compile time
 * is decided here; the rest becomes a region, whose values are the names that it assigns. */
#include "frontend/elaborate/control.h"
#include "frontend/elaborate/interpret.h"

enum {
    ALWAYS_WRITTEN_OUT = 8,
    /* Constant extents make much better kernels than ones that change from trip to trip. */
    RATHER_THAN_RESIZED = 64,
};

/* The names that a statement assigns. */
typedef struct {
    og_elaborator *elaborator;
    const og_ast *statement;
    const og_continuation *continuation;
    og_map seen;
    OG_LIST(int) slots;
    OG_LIST(const char *) names;
    og_cell *before;
    bool returns;
} block;

static void note_targets(block *b, og_ast_list targets)
{
    for (const og_ast *target = targets.first; target; target = target->next) {
        const og_ast *name = target;
        while (name->kind == OG_AST_INDEX)
            name = name->left;
        void **seen = og_map_slot(&b->seen, &name->slot, sizeof name->slot);
        if (!*seen) {
            OG_PUSH(b->seen.arena, b->slots, name->slot);
            OG_PUSH(b->seen.arena, b->names, name->text);
        }
        *seen = b;
    }
}

static void survey(block *b, const og_ast *statement)
{
    og_spend(b->elaborator, 1);
    b->returns |= statement->kind == OG_AST_RETURN;
    if (statement->kind == OG_AST_ASSIGNMENT || statement->kind == OG_AST_FOR)
        note_targets(b, statement->kind == OG_AST_FOR ? statement->left->items : statement->items);
    if (statement->kind == OG_AST_IF)
        survey(b, statement->right);
    for (const og_ast *inner = statement->items.first; inner && statement->kind >= OG_AST_BLOCK;
         inner = inner->next)
        survey(b, inner);
}

static og_cell *cell_of(const block *b, int i)
{
    return &b->elaborator->frame->slots[b->slots.items[i]];
}

static block begin_block(og_elaborator *elaborator, const og_ast *statement,
                         const og_continuation *continuation)
{
    block b = {elaborator, statement, continuation, .seen.arena = elaborator->arena};
    survey(&b, statement);
    b.before = OG_ARRAY(elaborator->arena, og_cell, b.slots.count);
    for (int i = 0; i < b.slots.count; i++)
        b.before[i] = *cell_of(&b, i);
    return b;
}

static void restore(const block *b)
{
    for (int i = 0; i < b->slots.count; i++)
        *cell_of(b, i) = b->before[i];
}

static og_datum read_name(const block *b, int i)
{
    return cell_of(b, i)->bound ? cell_of(b, i)->value : OG_UNSET(NULL);
}

static void write_name(const block *b, int i, og_datum value)
{
    *cell_of(b, i) = (og_cell){value, value.kind != OG_DATUM_UNSET || value.string};
}

static og_datum fail_names(const block *b)
{
    for (int i = 0; i < b->slots.count; i++)
        write_name(b, i, OG_FAILED);
    return b->returns ? OG_FAILED : OG_UNSET(NULL);
}

const og_expr *og_evaluate_condition(og_elaborator *elaborator, const og_ast *condition)
{
    og_datum value = og_evaluate_expression(elaborator, condition);
    og_locate(elaborator, condition->span);
    value.parameter = value.parameter ? value.parameter : "the condition";
    return og_as_condition(elaborator, value);
}

/* The value that a choice made at run time has given. */
static og_datum chosen(og_elaborator *elaborator, og_span span, const char *what, og_datum value)
{
    og_locate(elaborator, span);
    return value.kind == OG_DATUM_UNSET ? og_fail(elaborator, "%s %s", what, value.string) : value;
}

static void evaluate_arm(void *state, bool holds, og_datum *value)
{
    const block *b = state;
    const og_ast *arm = holds ? b->statement->items.first->next : b->statement->items.last;
    *value = b->statement->is_logical
                 ? og_condition_datum(og_evaluate_condition(b->elaborator, arm))
                 : og_evaluate_expression(b->elaborator, arm);
}

og_datum og_evaluate_choice(og_elaborator *elaborator, const og_ast *choice)
{
    const og_expr *holds = og_evaluate_condition(elaborator, choice->items.first);
    block b = {elaborator, .statement = choice};
    og_datum value = OG_FAILED;
    if (holds && og_expr_is_constant(holds))
        evaluate_arm(&b, holds->constant, &value);
    else if (holds)
        og_join_arms(elaborator, holds, evaluate_arm, &b, NULL, &value, 1);
    return chosen(elaborator, choice->span, "this", value);
}

static og_datum run_arm(og_elaborator *elaborator, const og_ast *branch, bool holds,
                        const og_continuation *continuation)
{
    return og_run_statements(elaborator, (holds ? branch : branch->right)->items.first,
                             continuation);
}

static void assign_in_arm(void *state, bool holds, og_datum *values)
{
    const block *b = state;
    restore(b);
    run_arm(b->elaborator, b->statement, holds, b->continuation);
    for (int i = 0; i < b->slots.count; i++)
        values[i] = read_name(b, i);
}

/* If either arm may return, each goes on to the end of the fn. */
static void return_from_arm(void *state, bool holds, og_datum *result)
{
    const block *b = state;
    og_frame *frame = b->elaborator->frame;
    og_cell *slots = frame->slots;
    frame->slots =
        og_copy(b->elaborator->arena, slots, (size_t)frame->item->slot_count, sizeof *slots);
    og_spend(b->elaborator, frame->item->slot_count);
    *result = run_arm(b->elaborator, b->statement, holds, b->continuation);
    for (const og_continuation *rest = b->continuation; rest && result->kind == OG_DATUM_UNSET;
         rest = rest->outer)
        *result = og_run_statements(b->elaborator, rest->statement, rest->outer);
    *result = result->kind == OG_DATUM_UNSET ? OG_NONE : *result;
    frame->slots = slots;
}

static bool is_in_loop(const og_continuation *continuation)
{
    return continuation && (continuation->is_loop || is_in_loop(continuation->outer));
}

static og_datum refuse_return(const block *b)
{
    og_locate(b->elaborator, b->statement->span);
    return og_fail(
        b->elaborator,
        "'return' cannot leave a loop at run time; end it with 'while', and return after it");
}

static og_datum run_if(og_elaborator *elaborator, const og_ast *branch,
                       const og_continuation *continuation)
{
    const og_expr *holds = og_evaluate_condition(elaborator, branch->left);
    if (holds && og_expr_is_constant(holds))
        return run_arm(elaborator, branch, holds->constant, continuation);
    block b = begin_block(elaborator, branch, continuation);
    if (!holds)
        return fail_names(&b);
    og_datum *values = OG_ARRAY(elaborator->arena, og_datum, b.slots.count + 1);
    if (b.returns) {
        if (is_in_loop(continuation))
            return refuse_return(&b);
        og_join_arms(elaborator, holds, return_from_arm, &b, NULL, values, 1);
        return chosen(elaborator, branch->left->span, "what is returned", *values);
    }
    og_join_arms(elaborator, holds, assign_in_arm, &b,
                 og_in_user_code(elaborator) ? b.names.items : NULL, values, b.slots.count);
    for (int i = 0; i < b.slots.count; i++)
        write_name(&b, i, values[i]);
    return OG_UNSET(NULL);
}

/* What a `for` goes over: the items of a list or a tensor, or else numbers. */
typedef struct {
    og_datum whole, start, step;
    const og_expr *count; /* NULL after an error */
    bool may_run;
} iterable;

static iterable evaluate_iterable(og_elaborator *elaborator, const og_ast *expression)
{
    iterable c = {OG_NONE, .may_run = true};
    og_datum steps = og_evaluate_steps(elaborator, expression, &c.may_run);
    if (steps.kind == OG_DATUM_LIST)
        return (iterable){OG_NONE, steps.items[0], steps.items[1],
                          og_as_size(elaborator, steps.items[2]), c.may_run};
    c.whole = og_failed(steps) ? steps : og_evaluate_expression(elaborator, expression);
    c.whole.parameter = "what 'for' goes over";
    c.may_run = c.whole.kind == OG_DATUM_TENSOR;
    og_locate(elaborator, expression->span);
    if (c.whole.kind == OG_DATUM_LIST)
        c.count = og_int(elaborator->exprs, c.whole.count);
    else if (c.may_run && c.whole.node->shape.rank > 0)
        c.count = c.whole.node->shape.extents[0];
    else
        og_mismatch(elaborator, c.whole, "a range, a list or a tensor with an axis");
    return c;
}

static void enter_trip(og_elaborator *elaborator, const og_ast *loop, const iterable *c,
                       og_datum trip)
{
    og_locate(elaborator, loop->right->span);
    og_datum item = og_is_none(c->whole)
                        ? og_apply(elaborator, OG_ADD,
                                   (og_datum[]){c->start, og_apply(elaborator, OG_MUL,
                                                                   (og_datum[]){c->step, trip})})
                        : og_index(elaborator, c->whole, &trip, 1);
    og_assign_all(elaborator, loop->left->items, loop->left->span, item);
}

static bool can_write_out(og_elaborator *elaborator, const og_ast *header, const og_expr *count)
{
    og_locate(elaborator, header->span);
    if (!og_expr_is_constant(count) || count->constant > OG_MAX_WRITTEN_OUT)
        og_fail(elaborator, "this would be written out %s times, and the limit is %d",
                og_expr_text(elaborator->arena, count), OG_MAX_WRITTEN_OUT);
    return og_expr_is_constant(count) && count->constant <= OG_MAX_WRITTEN_OUT;
}

/* The body of a loop, or the item of a comprehension. Written out or not, each random op in it has
 * one stream for all the trips. */
static og_datum make_trip(og_elaborator *elaborator, const og_ast *loop, og_datum number,
                          uint32_t streams)
{
    og_trip trip = {number, elaborator->trip};
    uint32_t most_streams = elaborator->streams;
    if (og_in_user_code(elaborator)) {
        elaborator->trip = &trip;
        elaborator->streams = streams;
    }
    og_datum result =
        loop->kind == OG_AST_EACH
            ? og_evaluate_expression(elaborator, loop->items.first)
            : og_run_statements(elaborator, loop->items.first, &(og_continuation){.is_loop = true});
    elaborator->trip = trip.outer;
    elaborator->streams = most_streams > elaborator->streams ? most_streams : elaborator->streams;
    return result;
}

og_datum og_evaluate_each(og_elaborator *elaborator, const og_ast *each)
{
    iterable c = evaluate_iterable(elaborator, each->right);
    if (!c.count || !can_write_out(elaborator, each->right, c.count))
        return OG_FAILED;
    block b =
        begin_block(elaborator, &(og_ast){OG_AST_ASSIGNMENT, .items = each->left->items}, NULL);
    OG_LIST(og_datum) items = {0};
    uint32_t streams = elaborator->streams;
    for (int i = 0; i < c.count->constant && !(i && og_failed(items.items[i - 1])); i++) {
        enter_trip(elaborator, each, &c, og_int_datum(i));
        OG_PUSH(elaborator->arena, items, make_trip(elaborator, each, og_int_datum(i), streams));
    }
    restore(&b);
    return og_list_datum(elaborator->arena, items.items, items.count);
}

static og_datum write_out(const block *b, const iterable *c)
{
    og_elaborator *elaborator = b->elaborator;
    int errors = elaborator->diags->error_count;
    uint32_t streams = elaborator->streams;
    if (!can_write_out(elaborator, b->statement->right, c->count))
        return fail_names(b);
    og_datum result = OG_UNSET(NULL);
    for (int i = 0; i < c->count->constant && result.kind == OG_DATUM_UNSET; i++) {
        enter_trip(elaborator, b->statement, c, og_int_datum(i));
        result = make_trip(elaborator, b->statement, og_int_datum(i), streams);
        if (elaborator->diags->error_count > errors || !og_spend(elaborator, 1))
            return fail_names(b);
    }
    return result;
}

typedef struct {
    const block *block;
    const iterable *iterable; /* NULL for a `while` */
    OG_LIST(int) carried;     /* among the block's names */
} running;

static const og_expr *run_trip(void *state, const og_expr *trip, og_datum *values)
{
    const running *r = state;
    const block *b = r->block;
    restore(b);
    for (int i = 0; i < r->carried.count; i++)
        write_name(b, r->carried.items[i], values[i]);
    if (r->iterable)
        enter_trip(b->elaborator, b->statement, r->iterable, og_size_datum(trip));
    make_trip(b->elaborator, b->statement, og_size_datum(trip), b->elaborator->streams);
    for (int i = 0; i < r->carried.count; i++)
        values[i] = read_name(b, r->carried.items[i]);
    if (r->iterable)
        return NULL;
    og_trip next = {og_size_datum(trip), b->elaborator->trip};
    b->elaborator->trip = &next;
    const og_expr *repeats = og_evaluate_condition(b->elaborator, b->statement->left);
    b->elaborator->trip = next.outer;
    return repeats;
}

static bool is_wanted_later(const block *b, int i)
{
    const og_item *item = b->elaborator->frame->item;
    for (const og_ast *output = item->outputs.first; output; output = output->next)
        if (output->slot == b->slots.items[i])
            return true;
    return item->last_mentions[b->slots.items[i]] >= b->statement->span.end;
}

/* Every trip begins by setting the names after `for`. */
static bool is_counter(const block *b, int i)
{
    return b->statement->kind == OG_AST_FOR && i < b->statement->left->items.count;
}

static bool run_loop(const block *b, const iterable *c, og_carrying loop)
{
    og_elaborator *elaborator = b->elaborator;
    running r = {b, .iterable = c};
    bool makes_a_trip = (c ? loop.count : loop.enters)->min > 0;
    const char **names = OG_ARRAY(elaborator->arena, const char *, b->slots.count);
    loop.values = OG_ARRAY(elaborator->arena, og_datum, b->slots.count);
    for (int i = 0; i < b->slots.count; i++) {
        bool is_set = read_name(b, i).kind != OG_DATUM_UNSET;
        if (is_set ? is_counter(b, i) && !is_wanted_later(b, i) && !is_in_loop(b->continuation)
                   : !makes_a_trip || !is_wanted_later(b, i))
            continue;
        names[loop.value_count] = b->names.items[i];
        loop.values[loop.value_count++] = read_name(b, i);
        OG_PUSH(elaborator->arena, r.carried, i);
    }
    loop.names = names;
    loop.body = run_trip;
    loop.state = &r;
    og_locate(elaborator, (c ? b->statement->right : b->statement->left)->span);
    bool ok = og_carry(elaborator, &loop);
    for (int i = 0; i < b->slots.count; i++)
        write_name(b, i,
                   OG_UNSET("is set only inside a loop that may make no trips; give it a value "
                            "before the loop"));
    for (int i = 0; i < r.carried.count; i++)
        write_name(b, r.carried.items[i], loop.values[i]);
    return ok;
}

/* A loop of a known length is written out if it is short, or if it turns out that it has to be. */
static og_datum run_for(const block *b)
{
    og_elaborator *elaborator = b->elaborator;
    iterable c = evaluate_iterable(elaborator, b->statement->right);
    if (!c.count)
        return fail_names(b);
    bool is_known = og_expr_is_constant(c.count);
    if (is_known && (!c.may_run || b->returns || c.count->constant <= ALWAYS_WRITTEN_OUT))
        return write_out(b, &c);
    if (b->returns)
        return refuse_return(b);
    const og_ast *counter = b->statement->left->items.first;
    bool counts_trips =
        og_same_datum(c.start, og_int_datum(0)) && og_same_datum(c.step, og_int_datum(1));
    og_trial trial = og_begin_trial(elaborator);
    bool ok = run_loop(
        b, &c,
        (og_carrying){c.count, .trip_name = counts_trips ? counter->text : "trip",
                      .stays_steady = is_known && c.count->constant <= RATHER_THAN_RESIZED});
    bool tries_again =
        !ok && is_known && c.count->constant <= OG_MAX_WRITTEN_OUT && !elaborator->exhausted;
    og_end_trial(elaborator, &trial, tries_again);
    if (tries_again) {
        restore(b);
        return write_out(b, &c);
    }
    if (!ok && elaborator->diags->error_count > trial.errors && og_in_user_code(elaborator) &&
        !elaborator->exhausted)
        og_note(
            elaborator->diags, b->statement->right->span,
            is_known
                ? "this loop runs at run time, since at most %d trips are written out"
                : "this loop runs at run time; one of a known length, up to %d, can be written out",
            OG_MAX_WRITTEN_OUT);
    return ok ? OG_UNSET(NULL) : fail_names(b);
}

/* Writes out trips while the condition is known to hold, and gives the first that is not. */
static const og_expr *write_out_while(const block *b, const og_expr *holds)
{
    og_elaborator *elaborator = b->elaborator;
    int errors = elaborator->diags->error_count;
    uint32_t streams = elaborator->streams;
    for (int i = 0; holds && og_expr_is(holds, 1); i++) {
        make_trip(elaborator, b->statement, og_int_datum(i), streams);
        if (elaborator->diags->error_count > errors || !og_spend(elaborator, 1) ||
            !can_write_out(elaborator, b->statement->left, og_int(elaborator->exprs, i + 1)))
            return NULL;
        holds = og_evaluate_condition(elaborator, b->statement->left);
    }
    return holds;
}

static bool carry_while(const block *b, const og_expr *enters)
{
    return enters && (og_expr_is(enters, 0) ||
                      run_loop(b, NULL, (og_carrying){.enters = enters, .trip_name = "trip"}));
}

static bool try_while(const block *b, const og_expr *enters, bool is_written_out)
{
    og_trial trial = og_begin_trial(b->elaborator);
    const og_expr *rest = is_written_out ? write_out_while(b, enters) : NULL;
    bool ok = is_written_out ? rest && og_expr_is(rest, 0) : carry_while(b, enters);
    og_end_trial(b->elaborator, &trial, !ok && !b->elaborator->exhausted);
    if (!ok)
        restore(b);
    return ok;
}

/* A program's `while` is written out only if it has to be, and the prelude's as far as it can be.
 */
static og_datum run_while(block *b)
{
    og_elaborator *elaborator = b->elaborator;
    const og_expr *enters = og_evaluate_condition(elaborator, b->statement->left);
    if (enters && og_expr_is(enters, 0))
        return OG_UNSET(NULL);
    if (b->returns)
        return refuse_return(b);
    if (!og_in_user_code(elaborator)) {
        enters = write_out_while(b, enters);
        *b = begin_block(elaborator, b->statement, b->continuation);
    } else if (enters && og_expr_is(enters, 1) &&
               (try_while(b, enters, false) || try_while(b, enters, true))) {
        return OG_UNSET(NULL);
    }
    return !elaborator->exhausted && carry_while(b, enters) ? OG_UNSET(NULL) : fail_names(b);
}

og_datum og_run_compound(og_elaborator *elaborator, const og_ast *statement,
                         const og_continuation *continuation)
{
    if (!og_spend(elaborator, 1))
        return OG_FAILED;
    og_datum result;
    elaborator->depth += 2; /* it takes as much stack as two expressions */
    if (statement->kind == OG_AST_IF) {
        result = run_if(elaborator, statement, continuation);
    } else {
        block b = begin_block(elaborator, statement, continuation);
        result = statement->kind == OG_AST_FOR ? run_for(&b) : run_while(&b);
    }
    elaborator->depth -= 2;
    return result;
}
