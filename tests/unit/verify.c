/* The verifiers are what stands between a mistaken pass and a wrong library. Each test damages
 * sound IR in one place, expects a refusal, and puts it right again. */
#include "ir/graph/verify.h"
#include "driver/pipeline.h"
#include "ir/schedule/schedule.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

static og_arena arena;
static og_diags diags = {.arena = &arena};
static og_graph *graph;

/* `body` has x: f32[N, 64], w: f32[64, 64] and k: i64[8], and gives y. */
static void compile(const char *body, const char *target, og_pass last)
{
    og_compilation *compilation = og_new_compilation("g.og", target, &diags);
    compilation->text = og_format(
        &arena, "graph g(x: f32[N, 64], w: f32[64, 64], k: i64[8]) -> (y) {\n%s\n}", body);
    compilation->length = strlen(compilation->text);
    assert_true(og_compile_through(compilation, last));
    graph = compilation->module.graphs.items[0];
}

static bool is_sound(void)
{
    return og_verify_graph(graph, &diags) &&
           (!graph->program || (og_verify_program(graph->program, &diags) &&
                                og_verify_schedules(graph->program, &diags)));
}

/* Swaps `size` bytes in, and back. The schedules are constant only to code generation. */
static void expect_refusal(const void *place, const void *damage, size_t size, const char *words,
                           const char *what)
{
    const void *before = og_copy(&arena, place, 1, size);
    memcpy((void *)place, damage, size);
    const char *message = is_sound() ? "accepted" : diags.list.items[0].message;
    memcpy((void *)place, before, size);
    if (!strstr(message, "internal error") || !strstr(message, words)) {
        print_error("%s: %s\n", what, message);
        fail();
    }
    diags.error_count = diags.list.count = 0;
    assert_true(is_sound());
}

#define DAMAGE(place, value, words)                                                    \
    expect_refusal((const void *)&(place), (const void *)(__typeof__(place)[]){value}, \
                   sizeof(__typeof__(place)), words, #place " = " #value)

static const og_expr *number(int64_t value)
{
    return og_int(graph->exprs, value);
}

static og_node *node_of(og_op op)
{
    og_each (node, graph->nodes)
        if ((*node)->op == op)
            return *node;
    fail_msg("there is no %s", og_ops[op].name);
    return NULL;
}

/* With one axis more, or fewer, or with one extent changed. */
static og_shape reshaped(og_shape shape, int rank, int axis)
{
    const og_expr **extents = OG_ARRAY(&arena, const og_expr *, rank);
    for (int i = 0; i < rank; i++)
        extents[i] = i < shape.rank && i != axis ? shape.extents[i] : number(97);
    return (og_shape){rank, extents};
}

static void every_node_has_the_type_of_its_rule(void **state)
{
    (void)state;
    enum { ALL = 0xffff };
    static const struct {
        const char *body;
        og_op op;
        og_axis_set checked; /* the axes whose extents follow from the operands' */
    } cases[] = {
        {"w + w", OG_ADD, ALL},
        {"w < w", OG_LESS, ALL},
        {"where(w < 0, w, 1)", OG_WHERE, ALL},
        {"bitcast(w, i32)", OG_BITCAST, ALL},
        {"rand([4])", OG_RANDOM, ALL},
        {"tensor([1.0, 2.0])", OG_DATA, ALL},
        {"arange(5)", OG_IOTA, 0},
        {"reshape(w, [8, 512])", OG_RESHAPE, ALL},
        {"x.T", OG_TRANSPOSE, ALL},
        {"w[1:]", OG_SLICE, 0},
        {"pad(w, [[1, 1], [0, 0]])", OG_PAD, 0},
        {"concat([w, w])", OG_CONCAT, 2},
        {"update_slice(w, w[:2], [1, 0])", OG_UPDATE, ALL},
        {"gather(w, k, axis=1)", OG_GATHER, ALL},
        {"sum(w, axis=0)", OG_REDUCE, ALL},
        {"cumsum(w, axis=0)", OG_CUMSUM, ALL},
        {"x @ w", OG_MATMUL, ALL},
        {"scatter_nd(w, k[:, None], w[:8])", OG_SCATTER, ALL},
        {"sort(w)", OG_SORT, ALL},
        {"top_k(reshape(w, [2, -1]), 2)[1]", OG_TOP_INDICES, 1},
        {"conv(w[None], w[:, :, None], w[0])", OG_CONV, 0},
        {"w if k[0] > 0 else -w", OG_ARM_RESULT, 0},
    };
    for (int i = 0; i < OG_COUNT(cases); i++) {
        /* An output's own type is checked first, so the node is not one. */
        compile(og_format(&arena, "y = sum(cast(%s, f64))", cases[i].body), NULL, OG_PASS_INFER);
        og_node *node = node_of(cases[i].op);
        og_shape shape = node->shape;
        const char *named = og_format(&arena, "node %d of", node->id);
        DAMAGE(node->dtype, OG_I16, named);
        DAMAGE(node->shape, reshaped(shape, shape.rank + 1, -1), named);
        DAMAGE(node->shape, reshaped(shape, shape.rank - 1, -1), named);
        for (int axis = 0; axis < shape.rank; axis++)
            if (cases[i].checked >> axis & 1)
                DAMAGE(node->shape, reshaped(shape, shape.rank, axis), named);
        DAMAGE(node->operand_count, !node->operand_count, named);

        /* Every operand has a rank and a dtype that its user depends on. */
        for (int j = node->op == OG_ARM_RESULT; j < node->operand_count; j++) {
            DAMAGE(node->operands[j], node, "does not come before it");
            DAMAGE(node->operands[j], NULL, "does not come before it");
            og_node *other = graph->inputs.items[node->operands[j]->dtype == OG_F32 ? 2 : 1].node;
            if (node->op != OG_CONV || j < 2)
                DAMAGE(node->operands[j], other, named);
        }
    }
}

static void attributes_agree_with_types(void **state)
{
    (void)state;
    compile("y = sum(sum(x.T[1:] * 2.0, axis=0)) + sum(gather(w, k, axis=0))", NULL, OG_PASS_INFER);
    const char *words = "does not have the type";
    og_attributes *input = &node_of(OG_INPUT)->attributes;
    DAMAGE(input->input, -1, words);
    DAMAGE(input->input, 1, words);
    DAMAGE(input->input, 3, words);
    DAMAGE(node_of(OG_FILL)->attributes.value.bits, UINT64_MAX, words);
    DAMAGE(node_of(OG_FILL)->dtype, OG_F64, words);
    DAMAGE(node_of(OG_FILL)->op, OG_TRIP, words);
    DAMAGE(node_of(OG_MUL)->op, OG_AND, words);
    DAMAGE(node_of(OG_TRANSPOSE)->attributes.order[1], 1, words);
    DAMAGE(node_of(OG_TRANSPOSE)->attributes.order[1], 2, words);
    DAMAGE(node_of(OG_TRANSPOSE)->attributes.order[1], -1, words);
    DAMAGE(node_of(OG_SLICE)->attributes.starts, NULL, words);
    DAMAGE(node_of(OG_SLICE)->attributes.steps, NULL, words);
    DAMAGE(node_of(OG_REDUCE)->attributes.axes, 5, words);
    DAMAGE(node_of(OG_GATHER)->attributes.axis, 2, words);
}

static void ports_sizes_and_regions_are_consistent(void **state)
{
    (void)state;
    compile("v = w\nfor i in range(k[0]) { v = v.T + 1 }\ny = sum(v[: k[1]] + x)", NULL,
            OG_PASS_INFER);
    og_node *run = node_of(OG_RUN), *result = node_of(OG_LOOP_RESULT);
    DAMAGE(graph->inputs.items[0].dtype, OG_F64, "an input's node");
    DAMAGE(graph->outputs.items[0].dtype, OG_F64, "an output's node");
    DAMAGE(graph->outputs.items[0].node, NULL, "an output's node");
    DAMAGE(graph->outputs.items[0].partner, 0, "partner");
    DAMAGE(graph->bindings.items[0].node, result, "not a 0-D i64");
    DAMAGE(graph->bindings.items[0].node, NULL, "not a 0-D i64");
    DAMAGE(graph->sizes.count, 0, "no value yet");
    DAMAGE(graph->checks.items[0].holds, og_expr_loop(graph->exprs, 0, number(2)), "a check");
    DAMAGE(result->operands[OG_ITS_CARRIED], result->operands[OG_ITS_NEXT], "the type");
    DAMAGE(result->operands[OG_ITS_FIRST], result->operands[OG_ITS_NEXT], "inside a loop");
    DAMAGE(run->attributes.region->parent, run->attributes.region, "the type");
}

/* The last step with a kernel of that kind. */
static og_step *step_of(og_kernel_kind kind)
{
    for (int i = graph->program->steps.count; i-- > 0;) {
        og_step *step = &graph->program->steps.items[i];
        if (step->kernel && step->kernel->kind == kind)
            return step;
    }
    fail_msg("there is no such kernel");
    return NULL;
}

static void programs_read_what_has_been_written(void **state)
{
    (void)state;
    compile("y = w - sum(x)", "x86-64-v3", OG_PASS_SCHEDULE);
    og_step *total = step_of(OG_KERNEL_REDUCE), *last = step_of(OG_KERNEL_MAP);
    og_buffer *y = last->buffers.items[last->kernel->last.stores.items[0].slot];
    DAMAGE(total->kind, OG_STEP_REPEAT, "no earlier step writes");
    DAMAGE(total->kind, OG_STEP_END, "has not begun");
    DAMAGE(last->kind, OG_STEP_REPEAT, "unfinished");
    DAMAGE(last->buffers.count, 1, "one buffer for each slot");
    DAMAGE(y->dtype, OG_F64, "another dtype");
    DAMAGE(y->kind, OG_BUFFER_WEIGHT, "writes a weight");
    DAMAGE(graph->program->sizing_steps, graph->program->steps.count, "while sizes");
    DAMAGE(total->kernel->inner.count, 0, "has no value there");
    DAMAGE(total->scratch, NULL, "other scratch");
    DAMAGE(last->schedule, NULL, "has no schedule");
}

static void sweeps_cover_their_loops(void **state)
{
    (void)state;
    compile("y = x.T[0] + 1", "x86-64-v3", OG_PASS_SCHEDULE);
    const og_cpu_schedule *s = step_of(OG_KERNEL_MAP)->schedule->cpus.items[0];
    DAMAGE(s->sweep.wide, 24, "impossible width");
    DAMAGE(s->sweep.narrow, 3, "impossible width");
    DAMAGE(s->sweep.narrow, 512, "impossible width");
    DAMAGE(s->sweep.wide, 1024, "impossible width");
    DAMAGE(s->sweep.tail, OG_TAIL_NONE, "undone");
    DAMAGE(s->vector, NULL, "no loop for them");
    DAMAGE(s->block, 1001, "not whole vectors");
    DAMAGE(s->along_rows, true, "not the last");
    DAMAGE(s->tasks, number(1), "one task for each point");
    DAMAGE(s->locals.count, OG_MAX_LOCALS + 1, "too many locals");

    compile("y = softmax(x)", "x86-64-v3", OG_PASS_SCHEDULE);
    s = step_of(OG_KERNEL_REDUCE)->schedule->cpus.items[0];
    DAMAGE(s->stages, NULL, "no schedule for its stages");
    DAMAGE(s->stages[0].sweep.wide, 24, "impossible width");
    DAMAGE(s->stages[0].sweep.tail, OG_TAIL_OVERLAPPED, "twice");
    DAMAGE(s->stages[1].streams, 4, "out of order");
    DAMAGE(s->rows.count, 0, "each outer loop once");
    DAMAGE(s->locals.count, 0, "a local that it lacks");
}

static void tiles_fit_their_microkernels(void **state)
{
    (void)state;
    compile("y = x @ w", "x86-64-v3", OG_PASS_SCHEDULE);
    const og_cpu_schedule *s = step_of(OG_KERNEL_CONTRACT)->schedule->cpus.items[0];
    const og_cpu_product *p = s->product;
    /* The table's own rows are read-only. */
    const og_microkernel *row = og_copy(&arena, p->microkernel, 1, sizeof *row);
    ((og_cpu_product *)p)->microkernel = row;
    DAMAGE(s->product, NULL, "another kind of kernel");
    DAMAGE(row->sum, OG_F64, "another dtype");
    DAMAGE(row->left, OG_F64, "another dtype");
    DAMAGE(row->right, OG_F64, "a right factor of another dtype");
    DAMAGE(row->mr, OG_LARGEST_MR + 1, "do not fit");
    DAMAGE(row->mr, 1, "larger than its microkernel");
    DAMAGE(row->kr, 7, "do not come out even");
    DAMAGE(p->nr, 7, "do not fit");
    DAMAGE(p->direct.unroll, 7, "");
    DAMAGE(p->direct.tiles.items[0].across, OG_MOST_TILES_ACROSS + 1, "larger than");
    DAMAGE(p->direct.tiles.count, 0, "no tiles");

    compile("y = softmax(w @ x.T) @ x", "x86-64-v3", OG_PASS_SCHEDULE);
    s = step_of(OG_KERNEL_ATTENTION)->schedule->cpus.items[0];
    DAMAGE(s->attention, NULL, "another kind of kernel");
    DAMAGE(s->attention->block, 49, "do not fit");
    DAMAGE(s->attention->width, 3, "do not fit");
    DAMAGE(s->attention->tiles[0].rows, 48, "do not fit");
}

static void a_gpu_has_a_variant_for_every_call(void **state)
{
    (void)state;
    compile("y = x + 1", "cuda", OG_PASS_SCHEDULE);
    og_gpu_variants variants = step_of(OG_KERNEL_MAP)->schedule->gpu->variants;
    const og_gpu_variant *v = variants.items[variants.count - 1];
    DAMAGE(v->blocks, NULL, "no grid");
    DAMAGE(v->blocks, og_expr_loop(graph->exprs, 0, number(2)), "no grid");
    DAMAGE(v->lanes, 3, "number of lanes");
    DAMAGE(v->lanes, 2, "number of lanes");
    DAMAGE(v->items_per_thread, 0, "number of items");
    DAMAGE(v->items_per_thread, OG_GPU_MOST_ITEMS + 1, "number of items");
    DAMAGE(v->phases, number(2), "no scratch");
    DAMAGE(v->condition, number(0), "always applies");
    DAMAGE(v->alignments.count, 1, "always applies");
    DAMAGE(v->sm, 80, "always applies");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_node_has_the_type_of_its_rule),
        cmocka_unit_test(attributes_agree_with_types),
        cmocka_unit_test(ports_sizes_and_regions_are_consistent),
        cmocka_unit_test(programs_read_what_has_been_written),
        cmocka_unit_test(sweeps_cover_their_loops),
        cmocka_unit_test(tiles_fit_their_microkernels),
        cmocka_unit_test(a_gpu_has_a_variant_for_every_call),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    og_arena_release(&arena);
    return failures;
}
