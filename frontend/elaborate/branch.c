/* Joins the values of a branch's arms. */
#include "frontend/elaborate/control.h"
#include "frontend/syntax/bounds.h"
#include "ir/build/control.h"
#include "ir/build/layouts.h"

og_value_form og_form_of(og_datum value)
{
    og_dtype held = og_held_dtype(value);
    return !og_is_weak(value) ? OG_AS_TENSOR
           : held == OG_BOOL  ? OG_AS_CONDITION
           : held == OG_F64   ? OG_AS_FLOAT
                              : OG_AS_SIZE;
}

og_node *og_to_node(og_elaborator *elaborator, og_datum value, og_value_form form)
{
    return og_as_tensor_beside(elaborator, value, form == OG_AS_FLOAT ? OG_F64 : OG_I64);
}

og_datum og_from_node(og_elaborator *elaborator, og_node *node, og_value_form form,
                      const char *name)
{
    og_builder *builder = &elaborator->builder;
    node->name = name;
    name = name ? name : "size";
    switch (form) {
    case OG_AS_CONDITION: return og_condition_datum(og_bind_symbol(builder, node, name, 0, 1));
    case OG_AS_SIZE:
        return og_size_datum(og_bind_symbol(builder, node, name, INT64_MIN, INT64_MAX));
    case OG_AS_FLOAT: return og_computed_datum(node);
    case OG_AS_TENSOR: break;
    }
    return og_tensor_datum(node);
}

const og_expr *og_pass_extent(og_elaborator *elaborator, og_node *node, const char *name, int axis)
{
    node->name = og_format(elaborator->arena, "%s_extent%d", name ? name : "some", axis);
    return og_bind_symbol(&elaborator->builder, node, node->name, 0, INT64_MAX);
}

bool og_may_nest(og_elaborator *elaborator)
{
    const og_region *region = elaborator->builder.graph->region;
    if (region && region->depth >= OG_MAX_BLOCKS && !elaborator->exhausted) {
        og_fail(elaborator, "run-time loops and branches are nested more than %d deep",
                OG_MAX_BLOCKS);
        elaborator->exhausted = true;
    }
    return !elaborator->exhausted;
}

/* One value that has to pass through a result. */
typedef struct {
    og_datum *joined;
    const char *name;
    og_value_form form;
    og_node *nodes[2];
    /* For each axis, the extent if it is known ahead; or else the arms' as nodes. */
    const og_expr *extents[OG_MAX_RANK];
    og_node *sizes[OG_MAX_RANK][2];
} arm_result;

typedef struct {
    og_elaborator *elaborator;
    const og_region *arms[2];
    OG_LIST(arm_result) crossings;
} joiner;

static bool is_from_outside(const joiner *j, const og_expr *size)
{
    return size->depth < j->arms[0]->depth;
}

/* Of two sizes or two conditions, if no arm has to run for it; else NULL. */
static const og_expr *select_ahead(const joiner *j, const og_datum *values, og_value_form form)
{
    og_exprs *pool = j->elaborator->exprs;
    const og_expr *sizes[2];
    for (int arm = 0; arm < 2; arm++) {
        og_datum value = values[arm];
        if (value.kind == OG_DATUM_COMPUTED || og_held_dtype(value) == OG_U64)
            return NULL;
        sizes[arm] = value.kind == OG_DATUM_LITERAL ? og_int(pool, og_scalar_to_int(value.scalar))
                                                    : value.size;
        if (!is_from_outside(j, sizes[arm]))
            return NULL;
    }
    if (form == OG_AS_SIZE)
        return og_expr_select(pool, j->arms[0]->enters, sizes[0], sizes[1]);
    return og_expr_max(pool, og_expr_min(pool, j->arms[0]->enters, sizes[0]),
                       og_expr_min(pool, j->arms[1]->enters, sizes[1]));
}

static og_builder *in_arm(const joiner *j, int arm)
{
    og_enter_region(j->elaborator->builder.graph, j->arms[arm]);
    return &j->elaborator->builder;
}

static void settle_extent(const joiner *j, arm_result *c, int axis)
{
    const og_expr *extents[] = {c->nodes[0]->shape.extents[axis], c->nodes[1]->shape.extents[axis]};
    for (int arm = 0; arm < 2; arm++) {
        og_builder *builder = in_arm(j, arm);
        if (is_from_outside(j, extents[!arm]) && extents[!arm]->min >= 0 &&
            og_known_equal(builder->graph, extents[0], extents[1])) {
            og_shape shape = og_copy_shape(builder->graph->arena, c->nodes[arm]->shape);
            c->extents[axis] = ((const og_expr **)shape.extents)[axis] = extents[!arm];
            c->nodes[arm] = og_build_as_shape(builder, c->nodes[arm], shape);
            return;
        }
    }
    if (is_from_outside(j, extents[0]) && is_from_outside(j, extents[1])) {
        /* It is used ahead of the arm's own check that it is not negative. */
        og_exprs *pool = j->elaborator->exprs;
        c->extents[axis] =
            og_expr_select(pool, j->arms[0]->enters, og_expr_max(pool, extents[0], og_int(pool, 0)),
                           og_expr_max(pool, extents[1], og_int(pool, 0)));
        return;
    }
    for (int arm = 0; arm < 2; arm++)
        c->sizes[axis][arm] = og_build_size(in_arm(j, arm), extents[arm]);
}

static og_datum disagreement(const joiner *j, const og_datum *values)
{
    og_arena *arena = j->elaborator->arena;
    const char *texts[2];
    for (int arm = 0; arm < 2; arm++)
        texts[arm] = values[arm].kind == OG_DATUM_TENSOR
                         ? og_type_text(arena, values[arm].node->dtype, values[arm].node->shape)
                         : og_describe_datum(arena, values[arm]);
    return OG_UNSET(
        og_format(arena,
                  "is %s in one arm and %s in the other, of a choice that is made at run "
                  "time; they must agree in dtype and rank",
                  texts[0], texts[1]));
}

/* Whether a weak value could stand beside a tensor of this dtype, as far as can be told now. */
static bool suits(og_datum value, og_dtype dtype)
{
    return !og_is_weak(value) || og_held_dtype(value) != OG_F64 || og_dtype_is(dtype, OG_FLOATING);
}

static void join_numbers(joiner *j, const og_datum *values, const char *name, og_datum *joined)
{
    og_elaborator *elaborator = j->elaborator;
    og_value_form passages[] = {og_form_of(values[0]), og_form_of(values[1])};
    int leader = passages[1] > passages[0];
    arm_result c = {joined, name, .form = passages[leader]};
    const og_expr *ahead = c.form <= OG_AS_SIZE ? select_ahead(j, values, c.form) : NULL;
    *joined = c.form == OG_AS_SIZE ? og_size_datum(ahead) : og_condition_datum(ahead);
    if (ahead)
        return;
    const og_node *model = c.form == OG_AS_TENSOR ? values[leader].node : NULL;
    const og_node *other = values[!leader].kind == OG_DATUM_TENSOR ? values[!leader].node : NULL;
    if (model && (other ? other->dtype != model->dtype || other->shape.rank != model->shape.rank
                        : model->shape.rank > 0 || !suits(values[!leader], model->dtype))) {
        *joined = disagreement(j, values);
        return;
    }
    const og_layout *layout =
        model ? og_layout_for_both(elaborator->builder.graph->module, model, other ? other : model)
              : NULL;
    for (int arm = 0; arm < 2; arm++) {
        og_builder *builder = in_arm(j, arm);
        og_node *node = model ? og_as_tensor_beside(elaborator, values[arm], model->dtype)
                              : og_to_node(elaborator, values[arm], c.form);
        if (!(c.nodes[arm] = og_build_to_global(builder, node, layout)))
            return;
    }
    for (int axis = 0; axis < c.nodes[0]->shape.rank; axis++)
        settle_extent(j, &c, axis);
    *joined = OG_NONE;
    OG_PUSH(elaborator->arena, j->crossings, c);
}

static void join(joiner *j, og_datum then, og_datum otherwise, const char *name, og_datum *joined)
{
    og_datum values[] = {then, otherwise};
    if (og_failed(then) || og_failed(otherwise) || !og_spend(j->elaborator, 1)) {
        *joined = OG_FAILED;
    } else if (then.kind == OG_DATUM_UNSET || otherwise.kind == OG_DATUM_UNSET) {
        og_datum unset = values[then.kind != OG_DATUM_UNSET];
        *joined = unset.string || then.kind == otherwise.kind
                      ? unset
                      : OG_UNSET("is set in only one arm of an 'if' that is decided at run time; "
                                 "give it a value before, or in an 'else'");
    } else if (og_same_datum(then, otherwise)) {
        *joined = then;
    } else if (og_is_numeric(then) && og_is_numeric(otherwise)) {
        join_numbers(j, values, name, joined);
    } else if (then.kind == OG_DATUM_LIST && otherwise.kind == OG_DATUM_LIST &&
               then.count == otherwise.count) {
        og_datum *items = OG_ARRAY(j->elaborator->arena, og_datum, then.count);
        *joined = (og_datum){OG_DATUM_LIST, then.count, .items = items};
        for (int i = 0; i < then.count && joined->kind == OG_DATUM_LIST; i++) {
            join(j, then.items[i], otherwise.items[i], name, &items[i]);
            if (og_failed(items[i]) || items[i].kind == OG_DATUM_UNSET)
                *joined = items[i];
        }
    } else {
        *joined = disagreement(j, values);
    }
}

static void build_result(og_elaborator *elaborator, og_node *run, arm_result *c)
{
    og_builder *builder = &elaborator->builder;
    og_shape shape = {c->nodes[0]->shape.rank, c->extents};
    for (int axis = 0; axis < shape.rank; axis++) {
        og_node **sizes = c->sizes[axis];
        if (sizes[0])
            c->extents[axis] = og_pass_extent(
                elaborator, og_build_arm_result(builder, run, sizes[0], sizes[1], (og_shape){0}),
                c->name, axis);
    }
    *c->joined =
        og_from_node(elaborator, og_build_arm_result(builder, run, c->nodes[0], c->nodes[1], shape),
                     c->form, c->name);
}

const og_region *og_join_arms(og_elaborator *elaborator, const og_expr *holds, og_arm_fn *arm,
                              void *state, const char *const *names, og_datum *values, int count)
{
    og_builder before = elaborator->builder;
    og_graph *graph = before.graph;
    for (int i = 0; i < count; i++)
        values[i] = OG_FAILED;
    if (!og_may_nest(elaborator))
        return NULL;
    int nodes = graph->nodes.count, checks = graph->checks.count;
    const og_region *then = og_open_branch(&elaborator->builder, holds);
    joiner j = {elaborator, .arms = {then, then->otherwise}};
    og_datum *ends = OG_ARRAY(elaborator->arena, og_datum, 2 * count);
    for (int i = 0; i < 2; i++) {
        in_arm(&j, i);
        arm(state, i == 0, ends + (ptrdiff_t)i * count);
        elaborator->builder = before;
    }
    for (int i = 0; i < count; i++)
        join(&j, ends[i], ends[count + i], names ? names[i] : NULL, &values[i]);
    if (!j.crossings.count && graph->checks.count == checks) {
        og_abandon_region(graph, then, nodes);
        return NULL;
    }
    og_node *run = og_build_run(&elaborator->builder, then);
    og_each (c, j.crossings)
        build_result(elaborator, run, c);
    return then;
}
