#include "driver/inspect/bench.h"

#include <math.h>

struct og_unrounded {
    og_compilation *compilation;
    og_loaded library;
};

const og_unrounded *og_compile_unrounded(const og_compilation *rounded)
{
    og_arena *arena = rounded->module.arena;
    og_unrounded *self = OG_NEW(arena, og_unrounded);
    og_compilation *same = self->compilation =
        og_new_compilation(rounded->path, rounded->target_name, rounded->module.diags);
    same->text = rounded->text;
    same->length = rounded->length;
    same->frontend.settings = rounded->frontend.settings;
    same->frontend.setting_count = rounded->frontend.setting_count;
    same->frontend.only_graph = rounded->frontend.only_graph;
    same->frontend.states = rounded->frontend.states;
    same->frontend.narrows_caches = rounded->frontend.narrows_caches;
    same->passes.optimise = rounded->passes.optimise;
    same->passes.single_process = true;
    return og_compile_and_load(same, arena, &self->library) ? self : NULL;
}

static json_t *describe_distance(og_arena *arena, const char *name, const og_tensor *found,
                                 const og_tensor *right)
{
    int64_t count = og_tensor_count(right);
    double largest = count == og_tensor_count(found) ? 0 : NAN;
    double both = 0, found_squares = 0, right_squares = 0, error_squares = 0;
    for (int64_t i = 0; i < count && !isnan(largest); i++) {
        double x = og_scalar_to_float(og_tensor_at(found, i)),
               y = og_scalar_to_float(og_tensor_at(right, i));
        if (!isfinite(y) && (x == y || (isnan(x) && isnan(y))))
            continue;
        largest = fabs(x - y) <= largest ? largest : fabs(x - y);
        both += x * y;
        found_squares += x * x;
        right_squares += y * y;
        error_squares += (x - y) * (x - y);
    }
    double relative =
        largest == 0 || isnan(largest) ? largest : sqrt(error_squares / right_squares);
    double cosine =
        largest == 0 || isnan(largest) ? 1 - largest : both / sqrt(found_squares * right_squares);
    return og_json(arena, "{sO sO sO sO}", "output", og_json_text(arena, name), "cosine",
                   og_json_real(arena, cosine), "relative_error", og_json_real(arena, relative),
                   "largest_error", og_json_real(arena, largest));
}

static bool call_once(og_run *run, const og_arguments *arguments)
{
    og_sizes sizes;
    return og_find_sizes(&sizes, run->graph, arguments) &&
           og_bind_random_inputs(run, &sizes, arguments) && og_call_library(run);
}

bool og_describe_distances(const og_unrounded *unrounded, int position, const og_run *timed,
                           const og_arguments *arguments, json_t *result)
{
    og_run rounded = {.diags = timed->diags,
                      .graph = timed->graph,
                      .seed = timed->seed,
                      .threads = timed->threads,
                      .library = timed->library,
                      .descriptor = timed->descriptor};
    og_run exact = rounded;
    exact.graph = unrounded->compilation->module.graphs.items[position];
    exact.library = &unrounded->library;
    exact.descriptor = unrounded->library.descriptor->graphs[position];
    if (!call_once(&rounded, arguments) || !call_once(&exact, arguments))
        return false;
    og_arena *arena = timed->graph->arena;
    json_t *distances = og_json(arena, "[]");
    for (int i = 0; i < timed->graph->outputs.count; i++)
        og_json_push(arena, distances,
                     describe_distance(arena, timed->graph->outputs.items[i].name,
                                       &rounded.outputs[i], &exact.outputs[i]));
    og_json_set(arena, result, "distances", distances);
    return true;
}
