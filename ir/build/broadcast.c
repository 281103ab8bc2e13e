/* Which extents stretch, and the view that stretches them. */
#include "ir/build/private.h"

static og_node *refuse_broadcast(og_builder *builder, const og_node *x, og_shape shape)
{
    og_refuse(builder, "%s cannot stretch %s from %s to %s", og_callee(builder, OG_BROADCAST),
              og_subject(builder, x, "its operand"), og_type_of(builder, x),
              og_type_text(builder->graph->arena, x->dtype, shape));
    og_note_origin(builder, x);
    return NULL;
}

/* Small values for each size of one extent, in search of a 1, and a small or a large one for each
 * size that only the other has. */
enum { MOST_SAMPLED = 4, OWN_BITS = 8, OWN = 1, OTHER = 2, SMALL = 2, LARGE = 1024 };

typedef struct {
    const og_expr *symbols[MOST_SAMPLED + 1];
    unsigned sides[MOST_SAMPLED + 1], side; /* which of the extents mention each */
    int count, own_count;                   /* the own come first */
    bool divides;
    unsigned sample;
} sampler;

static int position_of(const sampler *s, const og_expr *symbol)
{
    int i = 0;
    while (i < s->count && i < MOST_SAMPLED && s->symbols[i] != symbol)
        i++;
    return i;
}

static void note_part(void *state, const og_expr *part)
{
    sampler *s = state;
    s->divides |= part->kind == OG_EXPR_DIV;
    if (part->kind != OG_EXPR_SYMBOL)
        return;
    int i = position_of(s, part);
    s->symbols[i] = part;
    s->sides[i] |= s->side;
    s->count += i == s->count;
}

static int64_t sampled(void *state, const og_expr *symbol)
{
    const sampler *s = state;
    int i = position_of(s, symbol), bits = OWN_BITS / s->own_count;
    int64_t value = i < s->own_count ? s->sample >> bits * i & ((1U << bits) - 1)
                    : s->sample >> (OWN_BITS + i - s->own_count) & 1 ? LARGE
                                                                     : SMALL;
    return value < symbol->min ? symbol->min : value > symbol->max ? symbol->max : value;
}

/* Whether `own` can be 1 where `other` is more. A wrong "no" costs a failed check, and a needless
 * "yes" costs fusion. So two ways of scaling one image down and up again are taken to be equal. */
static bool can_be_one_alone(og_exprs *pool, const og_expr *own, const og_expr *other)
{
    sampler s = {.side = OWN};
    og_expr_walk(own, note_part, &s);
    s.own_count = s.count;
    s.side = OTHER;
    og_expr_walk(other, note_part, &s);
    bool has_same_sizes = true, are_unrelated = true;
    for (int i = 0; i < s.count; i++) {
        has_same_sizes &= s.sides[i] == (OWN | OTHER);
        are_unrelated &= s.sides[i] != (OWN | OTHER);
    }
    if (own->min > 1 || og_expr_is(other, 1))
        return false;
    if (are_unrelated || og_expr_is(og_expr_equal(pool, own, other), 0))
        return true;
    if (has_same_sizes && s.divides)
        return false;
    for (; s.count <= MOST_SAMPLED && s.sample >> (OWN_BITS + s.count - s.own_count) == 0;
         s.sample++) {
        int64_t a, b;
        if (og_expr_evaluate(own, sampled, &s, &a) && og_expr_evaluate(other, sampled, &s, &b) &&
            a == 1 && b > 1)
            return true;
    }
    return s.count > MOST_SAMPLED;
}

static bool is_at_most_one(og_exprs *pool, const og_expr *extent)
{
    return og_expr_is(og_expr_at_most(pool, extent, og_int(pool, 1)), 1);
}

bool og_may_stretch(og_builder *builder, const og_expr *own, const og_expr *other)
{
    return own != other && !og_expr_is_constant(own) &&
           !og_known_equal(builder->graph, own, other) &&
           (is_at_most_one(builder->graph->exprs, own) ||
            (builder->stretches_any_one && can_be_one_alone(builder->graph->exprs, own, other)));
}

const og_expr *og_stretched_extent(og_builder *builder, const og_expr *a, const og_expr *b)
{
    og_exprs *pool = builder->graph->exprs;
    if (is_at_most_one(pool, a) && is_at_most_one(pool, b))
        return og_expr_min(pool, a, b);
    a = og_abbreviate(builder, a);
    b = og_abbreviate(builder, b);
    return a && b
               ? og_abbreviate(builder,
                               og_expr_select(pool, og_expr_equal(pool, a, og_int(pool, 1)), b, a))
               : NULL;
}

og_node *og_build_broadcast(og_builder *builder, og_node *x, og_shape shape)
{
    if (!x || og_same_shape(x->shape, shape))
        return x;
    if (!og_require_shape(builder, shape))
        return NULL;
    int added = shape.rank - x->shape.rank;
    if (added < 0)
        return refuse_broadcast(builder, x, shape);
    og_exprs *pool = builder->graph->exprs;
    const og_expr *extents[OG_MAX_RANK], *starts[OG_MAX_RANK], *steps[OG_MAX_RANK];
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const og_expr *own = x->shape.extents[axis], *target = shape.extents[added + axis];
        extents[axis] = own;
        starts[axis] = og_int(pool, 0);
        steps[axis] = og_int(pool, 1);
        if (own == target || og_expr_is(own, 1))
            continue;
        static const char message[] = "an extent of {} cannot stretch to {}";
        extents[axis] = target;
        if (og_may_stretch(builder, own, target)) {
            const og_expr *named = og_abbreviate(builder, own), *one = og_int(pool, 1);
            if (!named)
                return NULL;
            const og_expr *is_one = og_expr_equal(pool, named, one);
            steps[axis] =
                is_at_most_one(pool, own) ? og_int(pool, 0) : og_expr_sub(pool, one, is_one);
            const og_expr *fits = og_expr_max(pool, is_one, og_expr_equal(pool, named, target));
            if (!og_require(builder, fits, message, named, target))
                return NULL;
        } else if (og_expr_is(og_expr_equal(pool, own, target), 0)) {
            return refuse_broadcast(builder, x, shape);
        } else if (!og_require_equal(builder, own, target, message)) {
            return NULL;
        }
    }
    og_shape stretched = {x->shape.rank, extents};
    if (!og_same_shape(x->shape, stretched))
        x = og_build_slice(builder, x, starts, steps, stretched);
    if (!x || og_same_shape(x->shape, shape))
        return x;
    return og_finish(builder, (og_node){OG_BROADCAST, x->dtype, shape, &x, .operand_count = 1});
}
