/* opgraph bench. */
#include "driver/inspect/bench.h"

#include "driver/inspect/explain.h"
#include "ir/graph/placements.h"

#include <math.h>

/* Enough to come from memory, and not from any cache. */
enum { MEMORY_COPY_BYTES = 1 << 28 };

typedef struct bench {
    og_arena *arena; /* outlives each graph's own */
    og_arguments arguments;
    og_loaded library;
    og_limits limits;
    uint64_t threads, seed;
    double memory_copy;
    json_t *graphs;
    const og_unrounded *unrounded; /* NULL unless a flag gives up precision */
    /* For the graph being timed: */
    const og_sizes *sizes;
    int position;
} bench;

/* Work, in numbers. What depends on a size that only the call finds is NaN. */
typedef struct {
    double bytes, flops, integer_operations;
    double copy_rate, copy_seconds, arithmetic_seconds; /* what the limits allow */
} load;

static double number(const bench *b, const og_expr *size)
{
    int64_t value;
    return og_evaluate_size(b->sizes, size, &value) ? (double)value : NAN;
}

static bool weigh(bench *b, const og_run *run, const og_step *step, load *l)
{
    og_work work = og_step_work(b->sizes, step);
    double wide = number(b, work.f64_flops), dense = number(b, work.dense_flops);
    *l = (load){number(b, work.bytes_read) + number(b, work.bytes_written), number(b, work.flops),
                number(b, work.integer_operations), .copy_rate = NAN};
    if (!isnan(l->bytes) && !og_measure_copy(&b->limits, run, (int64_t)l->bytes, &l->copy_rate))
        return false;
    l->copy_seconds = l->bytes / l->copy_rate;
    double plain = l->flops - wide - dense + dense / work.density;
    l->arithmetic_seconds = plain / b->limits.f32_flops + wide / b->limits.f64_flops;
    return true;
}

static double least_seconds(const load *l)
{
    return l->arithmetic_seconds > l->copy_seconds ? l->arithmetic_seconds : l->copy_seconds;
}

static json_t *whole_number(og_arena *arena, double value)
{
    return isnan(value) ? json_null() : og_json(arena, "I", (json_int_t)value);
}

static void add_rates(og_arena *arena, json_t *object, const load *l, double least, double seconds)
{
    og_json_set(arena, object, "seconds", og_json_real(arena, seconds));
    og_json_set(arena, object, "bytes", whole_number(arena, l->bytes));
    og_json_set(arena, object, "flops", whole_number(arena, l->flops));
    og_json_set(arena, object, "integer_operations", whole_number(arena, l->integer_operations));
    og_json_set(arena, object, "gb_per_s", og_json_real(arena, 1e-9 * l->bytes / seconds));
    og_json_set(arena, object, "gflop_per_s", og_json_real(arena, 1e-9 * l->flops / seconds));
    og_json_set(arena, object, "share_of_limit", og_json_real(arena, least / seconds));
}

static json_t *describe_kernel(const og_sizes *sizes, const og_step *step, int number,
                               const load *l, double seconds)
{
    og_arena *arena = sizes->graph->arena;
    json_t *kernel =
        og_json(arena, "{si sO sO}", "step", number, "name",
                og_json_text(arena, og_step_name(step)), "sources", og_step_sources(sizes, step));
    add_rates(arena, kernel, l, least_seconds(l), seconds);
    const char *limit = l->arithmetic_seconds > l->copy_seconds ? "arithmetic" : "copy";
    og_json_set(arena, kernel, "limit", isnan(l->bytes) ? json_null() : og_json(arena, "s", limit));
    og_json_set(arena, kernel, "copy_gb_per_s", og_json_real(arena, 1e-9 * l->copy_rate));
    return kernel;
}

static bool describe_graph(bench *b, const og_run *run, const og_times *times)
{
    og_arena *arena = b->arena;
    const og_graph *graph = run->graph;
    json_t *kernels = og_json(arena, "[]");
    load total = {0};
    double least = 0;
    for (int i = 0; i < graph->program->steps.count; i++) {
        const og_step *step = &graph->program->steps.items[i];
        load l;
        if (!og_step_computes(b->sizes, step))
            continue;
        if (!weigh(b, run, step, &l))
            return false;
        int position = (int)json_array_size(kernels) + 1;
        json_t *kernel = describe_kernel(b->sizes, step, position, &l, times->steps[i]);
        og_json_set(arena, kernel, "runs", og_json(arena, "I", (json_int_t)times->runs[i]));
        og_json_push(arena, kernels, kernel);
        if (!times->runs[i])
            continue;
        double runs = (double)times->runs[i];
        total.bytes += runs * l.bytes;
        total.flops += runs * l.flops;
        total.integer_operations += runs * l.integer_operations;
        least += runs * least_seconds(&l);
    }

    json_t *result = og_json(arena, "{sO sO sI sO}", "name", og_json_text(arena, graph->name),
                             "sizes", og_list_sizes(b->sizes), "calls", (json_int_t)times->calls,
                             "best_seconds", og_json_real(arena, times->best));
    add_rates(arena, result, &total, least, times->median);
    og_json_set(arena, result, "kernels", kernels);
    og_json_push(arena, b->graphs, result);
    return !b->unrounded ||
           og_describe_distances(b->unrounded, b->position, run, &b->arguments, result);
}

/* A job of its own, so that one graph's tensors are gone before the next one's are made. */
static bool time_graph(og_diags *diags, void *state)
{
    bench *b = state;
    og_run run = {.diags = diags,
                  .graph = b->sizes->graph,
                  .seed = b->seed,
                  .threads = b->threads,
                  .library = &b->library,
                  .descriptor = b->library.descriptor->graphs[b->position]};
    og_times times;
    if (!og_bind_random_inputs(&run, b->sizes, &b->arguments) || !og_prepare_call(&run) ||
        !og_time_run(&run, run.graph->program->steps.count, &times))
        return false;
    b->limits.threads = b->library.threads(run.context);
    return og_measure_arithmetic(&b->limits, &run) &&
           og_measure_copy(&b->limits, &run, MEMORY_COPY_BYTES, &b->memory_copy) &&
           describe_graph(b, &run, &times);
}

/* Reports each size that is missing, once. */
static bool check_sizes(og_invocation *invocation, const og_sizes *sizes, int count)
{
    og_text missing = {.arena = invocation->diags->arena};
    json_t *seen = og_json(missing.arena, "{}");
    for (int i = 0; i < count; i++) {
        og_each (size, sizes[i].graph->sizes) {
            if (sizes[i].known[(*size)->number] || json_object_get(seen, (*size)->name))
                continue;
            og_json_set(missing.arena, seen, (*size)->name, json_true());
            og_append(&missing, " %s=VALUE", (*size)->name);
        }
    }
    return !missing.length ||
           og_misuse(invocation, "the inputs need their sizes; add%s%s", missing.chars,
                     count > 1 ? ", or choose a graph with --graph" : "");
}

/* One for each graph; NULL after an error. */
static const og_sizes *compile(og_invocation *invocation, bench *b)
{
    og_compilation *compilation = invocation->compilation;
    const og_module *module = &compilation->module;
    compilation->codegen.profile = compilation->passes.single_process = true;
    if (!og_infer_with_arguments(compilation, &b->arguments))
        return NULL;
    og_each (graph, module->graphs)
        if (og_is_global(*graph))
            og_note(module->diags, OG_NOWHERE,
                    "'%s' has placements, but is timed whole on one process", (*graph)->name);
    if (!og_compile_through(compilation, OG_PASS_PLAN))
        return NULL;
    og_sizes *sizes = OG_ARRAY(b->arena, og_sizes, module->graphs.count);
    for (int i = 0; i < module->graphs.count; i++)
        if (!og_find_sizes(&sizes[i], module->graphs.items[i], &b->arguments))
            return NULL;
    bool ok = og_check_names_used(invocation, &b->arguments) &&
              check_sizes(invocation, sizes, module->graphs.count) &&
              og_compile_and_load(compilation, b->arena, &b->library);
    return ok ? sizes : NULL;
}

static json_t *describe_limits(const bench *b)
{
    const og_limits *limits = &b->limits;
    json_t *threads = limits->target->cuda ? json_null() : og_json(b->arena, "i", limits->threads);
    return og_json(b->arena, "{sO sO sO sO}", "threads", threads, "copy_gb_per_s",
                   og_json_real(b->arena, 1e-9 * b->memory_copy), "f32_gflop_per_s",
                   og_json_real(b->arena, 1e-9 * limits->f32_flops), "f64_gflop_per_s",
                   og_json_real(b->arena, 1e-9 * limits->f64_flops));
}

bool og_bench_command(og_invocation *invocation)
{
    og_arena *arena = invocation->diags->arena;
    bench b = {.arena = arena, .graphs = og_json(arena, "[]")};
    if (!og_read_call_options(invocation, &b.threads, &b.seed))
        return false;
    og_compilation *compilation = og_begin_compilation(invocation);
    if (!compilation || !og_read_arguments(invocation->operands, &b.arguments, invocation->diags))
        return false;
    const og_sizes *sizes = compile(invocation, &b);
    if (!sizes)
        return false;

    if (compilation->passes.weight_bits || compilation->passes.bf16_products) {
        b.unrounded = og_compile_unrounded(compilation);
        if (!b.unrounded)
            return false;
    }

    b.limits = (og_limits){&compilation->module, &compilation->codegen.target,
                           compilation->target_name, .copies.arena = arena};
    for (int i = 0; i < compilation->module.graphs.count; i++) {
        b.sizes = &sizes[i];
        b.position = i;
        og_job job = {0};
        bool timed = og_do_job(&job, time_graph, &b);
        og_report(&job);
        og_arena_release(&job.arena);
        if (!timed)
            return og_error(invocation->diags, OG_NOWHERE, "'%s' could not be timed",
                            b.sizes->graph->name);
    }

    json_t *document = og_json(arena, "{si sO sO sO sO}", "version", OG_JSON_VERSION, "file",
                               og_json_text(arena, compilation->path), "target",
                               og_json_text(arena, b.limits.target_name), "limits",
                               describe_limits(&b), "graphs", b.graphs);
    if (invocation->options[OG_OPTION_JSON])
        og_write_json(&invocation->out, document, JSON_INDENT(2));
    else
        og_write_timings(&invocation->out, document);
    return true;
}
