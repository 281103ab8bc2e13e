/* Carries values round a loop. Their types are first taken to be those that they come in with. If
 * the body leaves a wider one, or another extent, it is built again with that. */
#include "frontend/elaborate/control.h"
#include "frontend/elaborate/library.h"
#include "ir/build/control.h"
#include "ir/build/layouts.h"

og_trial og_begin_trial(og_elaborator *elaborator)
{
    og_op_library *library = elaborator->frontend->library;
    og_trial trial = {elaborator->diags->list.count,
                      elaborator->diags->error_count,
                      elaborator->builder.graph->nodes.count,
                      library->repeats,
                      elaborator->streams,
                      library->said};
    library->said = (og_map){.arena = elaborator->arena};
    return trial;
}

void og_end_trial(og_elaborator *elaborator, const og_trial *trial, bool takes_back)
{
    elaborator->frontend->library->said = trial->said;
    if (!takes_back)
        return;
    elaborator->frontend->library->repeats = trial->repeats;
    elaborator->diags->list.count = trial->messages;
    elaborator->diags->error_count = trial->errors;
    elaborator->streams =
        trial->streams > elaborator->kept_streams ? trial->streams : elaborator->kept_streams;
}

/* A value that is carried, or a list of them. */
typedef struct carried_value {
    og_datum first;
    struct carried_value *items;
    og_value_form form;
    og_axis_set resized;
    /* These belong to one try: for each axis that is resized, and last for the value itself. */
    og_node *carried[OG_MAX_RANK + 1], *next[OG_MAX_RANK + 1], *start[OG_MAX_RANK + 1];
} carried_value;

enum {
    WHOLE = OG_MAX_RANK,
    /* Retries multiply in a nest of loops, and each costs far more than an expression does. */
    STEPS_PER_RETRY = 1000,
};

typedef struct {
    og_elaborator *elaborator;
    og_carrying *loop;
    og_region *region;
    const char *name; /* of the value at hand */
    bool has_widened;
    const char *stretched;  /* the numbers that the last try made tensors with axes, or NULL */
    bool has_resized;       /* in the last try */
    og_node_list combiners; /* the last try's */
} loop_builder;

static carried_value new_carried(og_elaborator *elaborator, og_datum first)
{
    carried_value c = {first, .form = og_is_numeric(first) ? og_form_of(first) : OG_AS_TENSOR};
    if (first.kind != OG_DATUM_LIST || !og_spend(elaborator, (int64_t)first.count * OG_MAX_RANK))
        return c;
    c.items = OG_ARRAY(elaborator->arena, carried_value, first.count);
    for (int i = 0; i < first.count; i++)
        c.items[i] = new_carried(elaborator, first.items[i]);
    return c;
}

/* The value as a trip finds it, or with a `run` as the loop leaves it. */
static og_datum read_carried(loop_builder *k, carried_value *c, og_node *run)
{
    og_elaborator *elaborator = k->elaborator;
    og_builder *builder = &elaborator->builder;
    if (c->items) {
        og_datum *items = OG_ARRAY(elaborator->arena, og_datum, c->first.count);
        for (int i = 0; i < c->first.count; i++)
            items[i] = read_carried(k, &c->items[i], run);
        return og_list_datum(elaborator->arena, items, c->first.count);
    }
    if (!og_is_numeric(c->first))
        return c->first;
    const og_node *first = c->form == OG_AS_TENSOR ? c->first.node : NULL;
    og_shape shape = og_copy_shape(elaborator->arena, first ? first->shape : (og_shape){0});
    for (int part = 0;; part++) {
        if (part < WHOLE && !(c->resized >> part & 1))
            continue;
        og_shape own = part == WHOLE ? shape : (og_shape){0};
        og_dtype dtype = part < WHOLE             ? OG_I64
                         : first                  ? first->dtype
                         : c->form == OG_AS_FLOAT ? OG_F64
                                                  : OG_I64;
        if (!run)
            c->carried[part] = og_build_carried(builder, dtype, own,
                                                part == WHOLE && first ? first->layout : NULL);
        og_node *node = run ? og_build_loop_result(builder, run, c->start[part], c->next[part],
                                                   c->carried[part], own)
                            : c->carried[part];
        if (part == WHOLE)
            return og_from_node(elaborator, node, c->form, k->name);
        ((const og_expr **)shape.extents)[part] = og_pass_extent(elaborator, node, k->name, part);
    }
}

static og_builder *outside(const loop_builder *k)
{
    og_enter_region(k->elaborator->builder.graph, k->region->parent);
    return &k->elaborator->builder;
}

static og_builder *inside(const loop_builder *k)
{
    og_enter_region(k->elaborator->builder.graph, k->region);
    return &k->elaborator->builder;
}

/* A shape with 0 for each extent that means nothing before the loop. */
static og_shape shape_before(const loop_builder *k, og_shape shape)
{
    shape = og_copy_shape(k->elaborator->arena, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        if (shape.extents[axis]->depth >= k->region->depth || shape.extents[axis]->min < 0)
            ((const og_expr **)shape.extents)[axis] = og_int(k->elaborator->exprs, 0);
    return shape;
}

static og_datum placeholder(const loop_builder *k, og_datum next)
{
    og_arena *arena = k->elaborator->arena;
    if (next.kind == OG_DATUM_LIST) {
        og_datum *items = OG_ARRAY(arena, og_datum, next.count);
        for (int i = 0; i < next.count; i++)
            items[i] = placeholder(k, next.items[i]);
        return og_list_datum(arena, items, next.count);
    }
    if (next.kind != OG_DATUM_TENSOR)
        return og_is_weak(next) ? og_literal_datum((og_scalar){og_held_dtype(next), 0}) : next;
    return og_tensor_datum(og_build_fill(outside(k), (og_scalar){next.node->dtype, 0},
                                         shape_before(k, next.node->shape)));
}

static const char *type_text(og_arena *arena, og_datum value)
{
    return value.kind == OG_DATUM_TENSOR ? og_type_text(arena, value.node->dtype, value.node->shape)
                                         : og_describe_datum(arena, value);
}

static void refuse_change(const loop_builder *k, const carried_value *c, og_datum next)
{
    og_arena *arena = k->elaborator->arena;
    og_fail(k->elaborator,
            "'%s' is carried from trip to trip, so it must keep its %s, but it begins as %s and "
            "becomes %s",
            k->name,
            og_is_numeric(c->first) ? "dtype and rank"
            : c->items              ? "length"
                                    : "value",
            type_text(arena, c->first), type_text(arena, next));
    if (next.kind == OG_DATUM_TENSOR && next.node->region == k->region)
        og_note(k->elaborator->diags, next.node->span, "it becomes that here");
}

/* A number that meets a tensor becomes one, as it would in the first trip. */
static void widen(loop_builder *k, carried_value *c, og_datum next)
{
    k->has_widened = true;
    c->form = og_form_of(next);
    if (c->form != OG_AS_TENSOR)
        return;
    og_builder *builder = outside(k);
    og_shape shape = shape_before(k, next.node->shape);
    if (!og_same_shape(shape, next.node->shape))
        refuse_change(k, c, next);
    if (shape.rank > 0)
        k->stretched = og_format(k->elaborator->arena, "%s%s'%s'", k->stretched ? k->stretched : "",
                                 k->stretched ? " or " : "", k->name);
    c->first = og_tensor_datum(og_build_broadcast(
        builder, og_as_tensor_beside(k->elaborator, c->first, next.node->dtype), shape));
}

static void set_next_tensor(loop_builder *k, carried_value *c, og_datum value)
{
    og_builder *builder = inside(k);
    og_node *carried = c->carried[WHOLE],
            *next = og_as_tensor_beside(k->elaborator, value, carried->dtype);
    if (!next)
        return;
    if (next->dtype != carried->dtype || next->shape.rank != carried->shape.rank) {
        refuse_change(k, c, value);
        return;
    }
    const og_layout *layout = og_layout_for_both(builder->graph->module, c->first.node, next);
    if (layout != carried->layout) {
        c->first = og_tensor_datum(og_build_to_global(outside(k), c->first.node, layout));
        k->has_widened = true;
        return;
    }
    og_shape shape = og_copy_shape(k->elaborator->arena, next->shape);
    for (int axis = 0; axis < shape.rank; axis++) {
        const og_expr *old = carried->shape.extents[axis], *new = shape.extents[axis];
        if (c->resized >> axis & 1) {
            c->start[axis] = og_build_size(outside(k), c->first.node->shape.extents[axis]);
            c->next[axis] = og_build_size(inside(k), new);
        } else if (og_known_equal(builder->graph, old, new)) {
            ((const og_expr **)shape.extents)[axis] = old;
        } else {
            c->resized |= 1U << axis;
            k->has_widened = k->has_resized = k->loop->resizes = true;
        }
    }
    c->start[WHOLE] = c->first.node;
    c->next[WHOLE] =
        og_build_to_global(builder, og_build_as_shape(builder, next, shape), carried->layout);
}

/* Takes in what a trip leaves. */
static void set_next(loop_builder *k, carried_value *c, og_datum next)
{
    og_elaborator *elaborator = k->elaborator;
    if (og_failed(c->first) || og_failed(next)) {
        *c = new_carried(elaborator, OG_FAILED);
    } else if (c->first.kind == OG_DATUM_UNSET) {
        *c = new_carried(elaborator, placeholder(k, next));
        k->has_widened |= next.kind != OG_DATUM_UNSET;
    } else if (next.kind == OG_DATUM_UNSET) {
        og_fail(elaborator, "'%s' %s", k->name, next.string);
    } else if (c->items && next.kind == OG_DATUM_LIST && next.count == c->first.count) {
        for (int i = 0; i < next.count; i++)
            set_next(k, &c->items[i], next.items[i]);
    } else if (c->first.kind == OG_DATUM_TENSOR &&
               (og_is_numeric(next) || next.kind == OG_DATUM_LIST)) {
        set_next_tensor(k, c, next);
    } else if (!og_is_numeric(c->first) || !og_is_numeric(next)) {
        if (!og_same_datum(c->first, next))
            refuse_change(k, c, next);
    } else if (og_form_of(next) > c->form) {
        widen(k, c, next);
    } else {
        outside(k);
        c->start[WHOLE] = og_to_node(elaborator, c->first, c->form);
        inside(k);
        c->next[WHOLE] = og_to_node(elaborator, next, c->form);
    }
}

static void read_all_carried(loop_builder *k, carried_value *values, og_node *run)
{
    for (int i = 0; i < k->loop->value_count; i++) {
        k->name = k->loop->names[i];
        k->loop->values[i] = read_carried(k, &values[i], run);
    }
}

static void compare_with_last_try(loop_builder *k, int first_node, bool is_sound)
{
    og_node_list combiners = og_list_combiners(k->elaborator->builder.graph, first_node);
    /* A new extent may change the ops as well. */
    const og_node *changed = k->stretched && is_sound && !k->has_resized
                                 ? og_find_changed_combiner(k->combiners, combiners, k->region)
                                 : NULL;
    if (changed) {
        og_fail(k->elaborator,
                "%s begins as a number and becomes a tensor, and the body depends on which it "
                "is; give it its whole shape before the loop",
                k->stretched);
        og_note(k->elaborator->diags, changed->span,
                "this would see the number stretched to that shape");
    }
    k->stretched = NULL;
    k->has_resized = false;
    k->combiners = combiners;
}

/* False after an error, even one that was reported before. */
static bool try_body(loop_builder *k, carried_value *values)
{
    og_elaborator *elaborator = k->elaborator;
    og_carrying *loop = k->loop;
    og_builder before = elaborator->builder;
    int errors = elaborator->diags->error_count, first = before.graph->nodes.count;
    k->region = og_open_loop(&elaborator->builder, loop->count, loop->enters, loop->trip_name);
    read_all_carried(k, values, NULL);
    const og_expr *repeats = loop->body(loop->state, k->region->trip, loop->values);
    elaborator->builder = before;
    k->region->repeats = loop->count ? k->region->repeats : repeats;
    compare_with_last_try(k, first, elaborator->diags->error_count == errors);
    k->has_widened = false;
    bool is_sound = k->region->repeats != NULL;
    for (int i = 0; i < loop->value_count; i++) {
        k->name = loop->names[i];
        is_sound &= !og_failed(loop->values[i]);
        set_next(k, &values[i], loop->values[i]);
    }
    if (!k->has_widened && !loop->count && repeats && og_expr_is(repeats, 1))
        og_fail(elaborator, "this loop would never end");
    return is_sound && elaborator->diags->error_count == errors && !elaborator->exhausted;
}

bool og_carry(og_elaborator *elaborator, og_carrying *loop)
{
    loop_builder k = {elaborator, .loop = loop};
    carried_value *values = OG_ARRAY(elaborator->arena, carried_value, loop->value_count);
    for (int i = 0; i < loop->value_count; i++)
        values[i] = new_carried(elaborator, loop->values[i]);
    for (bool is_sound = og_may_nest(elaborator); is_sound;) {
        og_trial trial = og_begin_trial(elaborator);
        is_sound = try_body(&k, values);
        og_end_trial(elaborator, &trial, is_sound && k.has_widened);
        if (is_sound && !k.has_widened) {
            read_all_carried(&k, values, og_build_run(&elaborator->builder, k.region));
            return true;
        }
        og_abandon_region(elaborator->builder.graph, k.region, trial.nodes);
        is_sound = is_sound && !(loop->resizes && loop->stays_steady) &&
                   og_spend(elaborator, STEPS_PER_RETRY);
    }
    for (int i = 0; i < loop->value_count; i++)
        loop->values[i] = OG_FAILED;
    return false;
}
