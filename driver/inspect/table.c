/* Timings as text. */
#include "driver/inspect/bench.h"
#include "driver/inspect/explain.h"

#include <string.h>

static double number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static const char *cell(og_text *out, const json_t *object, const char *key, double scale,
                        int decimals, const char *suffix)
{
    if (!json_is_number(json_object_get(object, key)))
        return "?";
    return og_format(out->arena, "%.*f%s", decimals, scale * number(object, key), suffix);
}

static void write_rates(og_text *out, const json_t *row)
{
    og_append(out, " %9s %8s %8s %6s", og_with_unit(out->arena, number(row, "seconds"), "s"),
              cell(out, row, "gb_per_s", 1, 1, ""), cell(out, row, "gflop_per_s", 1, 1, ""),
              cell(out, row, "share_of_limit", 100, 0, "%"));
}

static const char *lines_of(og_text *out, const json_t *kernel)
{
    const json_t *sources = json_object_get(kernel, "sources");
    size_t count = json_array_size(sources);
    const json_t *first = json_array_get(sources, 0), *last = json_array_get(sources, count - 1);
    const char *place = og_place_text(out->arena, first);
    if (count < 2)
        return place;
    if (json_equal(json_object_get(first, "file"), json_object_get(last, "file")))
        return og_format(out->arena, "%s-%.0f", place, number(last, "line"));
    return og_format(out->arena, "%s .. %s", place, og_place_text(out->arena, last));
}

static void write_kernel(og_text *out, const json_t *kernel, int width)
{
    const char *limit = og_shown(out->arena, json_object_get(kernel, "limit"));
    if (number(kernel, "runs") == 0)
        limit = "not run";
    else if (strcmp(limit, "copy") == 0)
        limit = og_format(out->arena, "copy, %.1f GB/s", number(kernel, "copy_gb_per_s"));
    og_append(out, "%4.0f  %-*s", number(kernel, "step"), width,
              og_shown(out->arena, json_object_get(kernel, "name")));
    write_rates(out, kernel);
    og_append(out, "  %-18s %s\n", limit, lines_of(out, kernel));
}

static void write_graph(og_text *out, const json_t *graph)
{
    og_arena *arena = out->arena;
    og_append(out, "\ngraph %s", og_shown(arena, json_object_get(graph, "name")));
    const json_t *item;
    const char *name;
    json_object_foreach (json_object_get(graph, "sizes"), name, item)
        if (json_is_integer(item))
            og_append(out, " %s=%" JSON_INTEGER_FORMAT, og_shown(arena, og_json_text(arena, name)),
                      json_integer_value(item));
    og_append(out, ": median %s, best %s, of %.0f calls\n",
              og_with_unit(arena, number(graph, "seconds"), "s"),
              og_with_unit(arena, number(graph, "best_seconds"), "s"), number(graph, "calls"));

    int width = (int)strlen("whole call");
    og_json_each (item, graph, "kernels") {
        int length = (int)json_string_length(json_object_get(item, "name"));
        width = length > width ? length : width;
    }
    og_append(out, "      %-*s %9s %8s %8s %6s  %-18s %s\n", width, "kernel", "time", "GB/s",
              "GFLOP/s", "share", "of the limit", "source");
    og_json_each (item, graph, "kernels")
        write_kernel(out, item, width);
    og_append(out, "      %-*s", width, "whole call");
    write_rates(out, graph);
    og_append(out, "\n");
    og_json_each (item, graph, "distances")
        og_append(
            out, "%s against the unquantised: cosine %s, relative error %s, largest error %s\n",
            og_shown(arena, json_object_get(item, "output")), cell(out, item, "cosine", 1, 6, ""),
            cell(out, item, "relative_error", 100, 3, "%"),
            json_is_number(json_object_get(item, "largest_error"))
                ? og_format(arena, "%.3g", number(item, "largest_error"))
                : "?");
}

void og_write_timings(og_text *out, const json_t *document)
{
    const json_t *limits = json_object_get(document, "limits"), *graph;
    int threads = (int)number(limits, "threads");
    og_append(out, "Limits on %s: memory copies at %.1f GB/s; %.0f GFLOP/s in f32, %.0f in f64\n",
              threads ? og_format(out->arena, "%d thread%s", threads, threads == 1 ? "" : "s")
                      : "the GPU",
              number(limits, "copy_gb_per_s"), number(limits, "f32_gflop_per_s"),
              number(limits, "f64_gflop_per_s"));
    og_json_each (graph, document, "graphs")
        write_graph(out, graph);
}
