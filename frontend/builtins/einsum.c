/* Einstein summation, as views and one contraction for each pair of operands. */
#include "frontend/builtins/network.h"

#include <string.h>

/* A label is a letter, or for the axes under an ellipsis a small number: 1 for the last of them,
 * so that they align from the right as in broadcasting. */
enum { LABEL_COUNT = 'z' + 1 };

typedef struct term {
    og_node *node;
    int rank;
    unsigned char labels[2 * OG_MAX_RANK];
} term;

typedef struct equation {
    og_elaborator *elaborator;
    const char *next;
    int ellipsis_rank;        /* the greatest among the operands */
    int readers[LABEL_COUNT]; /* the axes with each label, in the output and the operands to come */
} equation;

static bool refuse(equation *state, const char *reason)
{
    og_fail(state->elaborator, "the einsum equation %s", reason);
    return false;
}

static int find_label(const term *in, unsigned char label)
{
    const unsigned char *found = memchr(in->labels, label, (size_t)in->rank);
    return found ? (int)(found - in->labels) : -1;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Reads up to a comma, an arrow or the end. `rank` is negative for the output. */
static bool read_term(equation *state, int rank, term *result)
{
    int ellipsis = -1;
    for (; *state->next && *state->next != ',' && *state->next != '-'; state->next++) {
        if (ellipsis < 0 && strncmp(state->next, "...", 3) == 0) {
            ellipsis = result->rank;
            state->next += 2;
        } else if (is_letter(*state->next) && result->rank < OG_MAX_RANK) {
            result->labels[result->rank++] = (unsigned char)*state->next;
        } else if (*state->next != ' ') {
            return refuse(state, "allows each term up to 16 letters and one '...'");
        }
    }
    int hidden = rank < 0 ? state->ellipsis_rank : rank - result->rank;
    if (rank >= 0 && (hidden < 0 || (hidden > 0 && ellipsis < 0)))
        return refuse(state,
                      og_format(state->elaborator->arena, "has %d labels for an operand of rank %d",
                                result->rank, rank));
    if (ellipsis < 0)
        return true;
    unsigned char *gap = result->labels + ellipsis;
    memmove(gap + hidden, gap, (size_t)(result->rank - ellipsis));
    for (int i = 0; i < hidden; i++)
        gap[i] = (unsigned char)(hidden - i);
    result->rank += hidden;
    if (hidden > state->ellipsis_rank)
        state->ellipsis_rank = hidden;
    return true;
}

/* Without an arrow, the output is the ellipsis and then the letters that occur once, sorted. */
static bool imply_output(equation *state, term *output)
{
    for (int label = state->ellipsis_rank; label > 0; label--)
        output->labels[output->rank++] = (unsigned char)label;
    for (int label = 'A'; label < LABEL_COUNT && output->rank <= OG_MAX_RANK; label++) {
        if (state->readers[label] == 1)
            output->labels[output->rank++] = (unsigned char)label;
    }
    return output->rank <= OG_MAX_RANK || refuse(state, "gives more than 16 axes");
}

static bool read_output(equation *state, term *output)
{
    if (!*state->next)
        return imply_output(state, output);
    if (*state->next == ',')
        return refuse(state, "has more terms than there are operands");
    if (strncmp(state->next, "->", 2) != 0)
        return refuse(state, "has a '-' that is not part of '->'");
    state->next += 2;
    if (!read_term(state, -1, output))
        return false;
    for (int axis = 0; axis < output->rank; axis++) {
        unsigned char label = output->labels[axis];
        if (state->readers[label] == 0 || find_label(output, label) != axis)
            return refuse(state,
                          og_format(state->elaborator->arena,
                                    "repeats '%c' in its output, or has it only there", label));
    }
    return !*state->next || refuse(state, "has more than one output");
}

static void count_readers(equation *state, const term *of, int change)
{
    for (int axis = 0; axis < of->rank; axis++)
        state->readers[of->labels[axis]] += change;
}

/* x's axes in the order of `wanted`, with extent 1 for each label that it lacks. */
static og_node *arrange(og_elaborator *elaborator, const term *x, const term *wanted)
{
    if (!x->node)
        return NULL;
    int order[OG_MAX_RANK], count = 0;
    og_extents shape = {0};
    for (int i = 0; i < wanted->rank; i++) {
        int axis = find_label(x, wanted->labels[i]);
        og_add_extent(&shape,
                      axis < 0 ? og_int(elaborator->exprs, 1) : x->node->shape.extents[axis]);
        if (axis >= 0)
            order[count++] = axis;
    }
    og_node *ordered = og_build_transpose(&elaborator->builder, x->node, order);
    return og_build_reshape(&elaborator->builder, ordered, og_extents_shape(&shape));
}

/* Of two axes with one label: with both last and flattened, every (n + 1)th element. */
static term take_diagonal(og_elaborator *elaborator, term x, int first, int second)
{
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    const og_expr *n = x.node->shape.extents[first], *m = x.node->shape.extents[second];
    if (!og_require(builder, og_expr_equal(pool, n, m), "one label has extents {} and {}", n, m))
        return (term){0};
    term result = {0};
    og_extents shape = {0};
    const og_expr *starts[OG_MAX_RANK], *steps[OG_MAX_RANK];
    for (int axis = 0; axis < x.rank; axis++) {
        starts[axis] = og_int(pool, 0);
        steps[axis] = og_int(pool, 1);
        if (axis != first && axis != second) {
            result.labels[result.rank++] = x.labels[axis];
            og_add_extent(&shape, x.node->shape.extents[axis]);
        }
    }
    int last = result.rank++;
    result.labels[last] = x.labels[first];
    og_add_extent(&shape, og_expr_mul(pool, n, n));
    og_node *moved = og_move_axis(builder, x.node, second, x.rank - 1);
    moved = og_move_axis(builder, moved, first, x.rank - 1);
    moved = og_build_reshape(builder, moved, og_extents_shape(&shape));
    shape.items[last] = n;
    steps[last] = og_expr_offset(pool, n, 1);
    result.node = og_build_slice(builder, moved, starts, steps, og_extents_shape(&shape));
    return result;
}

/* Takes diagonals, and sums over the labels that neither `partner` nor anything later has. */
static term simplify_term(equation *state, term x, const term *partner)
{
    for (int axis = 0; x.node && axis < x.rank; axis++) {
        int first = find_label(&x, x.labels[axis]);
        if (first < axis) {
            x = take_diagonal(state->elaborator, x, first, axis);
            axis = 0;
        }
    }
    term result = {0};
    og_axis_set summed = 0;
    for (int axis = 0; axis < x.rank; axis++) {
        if (state->readers[x.labels[axis]] == 0 && find_label(partner, x.labels[axis]) < 0)
            summed |= 1U << axis;
        else
            result.labels[result.rank++] = x.labels[axis];
    }
    result.node =
        summed ? og_build_reduce(&state->elaborator->builder, OG_ADD, x.node, summed) : x.node;
    return result;
}

static term contract_pair(equation *state, const term *a, const term *b)
{
    og_builder *builder = &state->elaborator->builder;
    term result = {0};
    for (int i = 0; i < a->rank + b->rank; i++) {
        unsigned char label = i < a->rank ? a->labels[i] : b->labels[i - a->rank];
        if (state->readers[label] > 0 && find_label(&result, label) < 0)
            result.labels[result.rank++] = label;
    }
    term both = result;
    og_axis_set summed = 0;
    for (int axis = 0; axis < a->rank; axis++) {
        if (state->readers[a->labels[axis]] == 0) {
            summed |= 1U << both.rank;
            both.labels[both.rank++] = a->labels[axis];
        }
    }
    if (both.rank > OG_MAX_RANK) {
        refuse(state, "needs more than 16 axes at once");
        return (term){0};
    }
    og_node *pair[] = {arrange(state->elaborator, a, &both), arrange(state->elaborator, b, &both)};
    result.node = summed ? og_build_contract(builder, pair[0], pair[1], summed)
                         : og_build_apply(builder, OG_MUL, pair);
    return result;
}

static bool read_operands(equation *state, og_datum operands, term *terms)
{
    if (!operands.count)
        return refuse(state, "has no operands");
    og_node **nodes = og_as_tensors(state->elaborator, operands.items, operands.count,
                                    OG_ARRAY(state->elaborator->arena, og_node *, operands.count));
    for (int i = 0; nodes && i < operands.count; i++) {
        if (i > 0 && *state->next++ != ',')
            return refuse(state, "has fewer terms than there are operands");
        terms[i].node = nodes[i];
        if (!read_term(state, terms[i].node->shape.rank, &terms[i]))
            return false;
        if (terms[i].node->dtype != terms[0].node->dtype)
            return og_mismatch(state->elaborator, operands.items[i], "of the first one's dtype");
        count_readers(state, &terms[i], 1);
    }
    return nodes != NULL;
}

og_datum og_einsum(og_elaborator *elaborator, const og_datum *arguments)
{
    og_builder *builder = &elaborator->builder;
    equation state = {.elaborator = elaborator, .next = og_as_string(elaborator, arguments[0])};
    int count = arguments[1].count;
    term *terms = OG_ARRAY(elaborator->arena, term, count), output = {0};
    if (!state.next || !read_operands(&state, arguments[1], terms) || !read_output(&state, &output))
        return OG_FAILED;
    count_readers(&state, &output, 1);

    og_dtype dtype = terms[0].node->dtype;
    term result = {0};
    for (int i = 0; i < count; i++) {
        count_readers(&state, &terms[i], -1);
        terms[i].node = og_build_cast(builder, terms[i].node, og_compute_dtype(dtype));
        term next = simplify_term(&state, terms[i], &result);
        result = i == 0 || !next.node ? next : contract_pair(&state, &result, &next);
        if (!result.node)
            return OG_FAILED;
    }
    return og_tensor_datum(og_build_cast(builder, arrange(elaborator, &result, &output), dtype));
}
