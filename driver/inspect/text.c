/* An explanation as text. */
#include "driver/inspect/explain.h"

#include <string.h>

/* A model's offsets can run to pages. The JSON has them whole. */
enum { LONGEST_FORMULA = 100 };

static const char *string(og_text *out, const json_t *object, const char *key)
{
    return og_shown(out->arena, json_object_get(object, key));
}

static int integer(const json_t *object, const char *key)
{
    return (int)json_integer_value(json_object_get(object, key));
}

static int count(const json_t *object, const char *key)
{
    return (int)json_array_size(json_object_get(object, key));
}

/* A number if there is one, and else a formula. */
static const char *amount(og_text *out, const json_t *object, const char *key, const char *unit)
{
    const json_t *quantity = json_object_get(object, key);
    const json_t *value = json_object_get(quantity, "value");
    if (json_is_number(value))
        return og_with_unit(out->arena, json_number_value(value), unit);
    const char *formula = string(out, quantity, "formula");
    if (strlen(formula) > LONGEST_FORMULA)
        formula = "(long formula)";
    return og_format(out->arena, "%s%s", formula, *unit ? " bytes" : "");
}

static const char *joined(og_text *out, const json_t *object, const char *key, const char *between)
{
    og_text list = {.arena = out->arena};
    const json_t *item;
    og_json_each (item, object, key)
        og_append(&list, "%s%s", list.length ? between : "", og_shown(out->arena, item));
    return list.length ? list.chars : "";
}

const char *og_place_text(og_arena *arena, const json_t *object)
{
    const char *path = og_shown(arena, json_object_get(object, "file"));
    const char *slash = strrchr(path, '/');
    return *path ? og_format(arena, "%s:%d", slash ? slash + 1 : path, integer(object, "line"))
                 : "";
}

static void write_kernel(og_text *out, const json_t *kernel)
{
    og_append(out, "  %d. %s: %s", integer(kernel, "step"), string(out, kernel, "name"),
              string(out, kernel, "kind"));
    if (count(kernel, "outer_loops"))
        og_append(out, " for [%s]", joined(out, kernel, "outer_loops", ", "));
    if (count(kernel, "inner_loops"))
        og_append(out, " over [%s]", joined(out, kernel, "inner_loops", ", "));
    if (*string(out, kernel, "condition"))
        og_append(out, " if %s", string(out, kernel, "condition"));
    og_append(out, "\n");

    const json_t *item;
    og_json_each (item, kernel, "sources")
        og_append(out, "       %s  %s\n", og_place_text(out->arena, item),
                  string(out, item, "text"));
    og_json_each (item, kernel, "within")
        og_append(out, "     runs    in %s at %s\n", string(out, item, "part"),
                  og_place_text(out->arena, item));
    const char *op, *before = "     ops     ";
    json_object_foreach (json_object_get(kernel, "ops"), op, item) {
        og_append(out, "%s%s", before, op);
        if (json_integer_value(item) > 1)
            og_append(out, " x%d", (int)json_integer_value(item));
        before = ", ";
    }
    og_append(out, "%s", *before == ',' ? "\n" : "");
    if (count(kernel, "reads"))
        og_append(out, "     reads   %s: %s\n", amount(out, kernel, "bytes_read", "B"),
                  joined(out, kernel, "reads", ", "));
    og_append(out, "     writes  %s: %s\n", amount(out, kernel, "bytes_written", "B"),
              joined(out, kernel, "writes", ", "));
    const char *operations = amount(out, kernel, "operations", "");
    const char *integer = amount(out, kernel, "integer_operations", "");
    if (strcmp(operations, "0") != 0)
        og_append(out, "     does    %s operations, %s of them flops%s\n", operations,
                  amount(out, kernel, "flops", ""),
                  strcmp(integer, "0") != 0 ? og_format(out->arena, ", %s on integers", integer)
                                            : "");
    og_json_each (item, kernel, "schedule")
        og_append(out, "     %s\n", og_shown(out->arena, item));
}

static void write_unfused(og_text *out, const json_t *graph)
{
    og_append(out, "\nNot fused: %d\n", count(graph, "unfused"));
    const json_t *edge;
    og_json_each (edge, graph, "unfused")
        og_append(out, "  %s  '%s', from %d to %d: %s\n", og_place_text(out->arena, edge),
                  string(out, edge, "value"), integer(edge, "from"), integer(edge, "to"),
                  string(out, edge, "reason"));
}

static void write_memory(og_text *out, const json_t *graph)
{
    const json_t *workspace = json_object_get(graph, "workspace"), *buffer;
    og_append(out, "\nWorkspace: %s\n", amount(out, workspace, "bytes", "B"));
    og_json_each (buffer, workspace, "buffers")
        og_append(out, "  %s: %s at %s, from %d to %d\n", string(out, buffer, "name"),
                  amount(out, buffer, "bytes", "B"), amount(out, buffer, "offset", "B"),
                  integer(buffer, "first_step"), integer(buffer, "last_step"));
    double weights = json_number_value(json_object_get(graph, "weight_bytes"));
    if (weights > 0)
        og_append(out, "\nWeights: %s\n", og_with_unit(out->arena, weights, "B"));
}

static void write_collectives(og_text *out, const json_t *graph)
{
    og_append(out, "\nCollectives: %d\n", count(graph, "collectives"));
    const json_t *item;
    og_json_each (item, graph, "collectives")
        og_append(out, "  %d. %s  %s of %s from %s to %s: %s sent\n", integer(item, "step"),
                  og_place_text(out->arena, item), string(out, item, "kind"),
                  string(out, item, "type"), string(out, item, "from"), string(out, item, "to"),
                  amount(out, item, "bytes", "B"));
}

static void write_sizes(og_text *out, const json_t *graph)
{
    og_text given = {.arena = out->arena}, missing = {.arena = out->arena};
    const json_t *value;
    const char *key;
    json_object_foreach (json_object_get(graph, "sizes"), key, value) {
        const char *name = og_shown(out->arena, og_json_text(out->arena, key));
        if (json_is_integer(value))
            og_append(&given, " %s=%" JSON_INTEGER_FORMAT, name, json_integer_value(value));
        else
            og_append(&missing, " %s=VALUE", name);
    }
    if (given.length)
        og_append(out, "  with%s\n", given.chars);
    if (missing.length)
        og_append(out, "  for numbers in place of formulas, add%s\n", missing.chars);
}

static void write_graph(og_text *out, const json_t *graph)
{
    og_append(out, "%s\n", string(out, graph, "signature"));
    write_sizes(out, graph);
    const json_t *item;
    int ranks = integer(graph, "ranks");
    if (ranks > 1)
        og_append(out, "  on %d ranks; the numbers are for rank 0\n", ranks);

    og_append(out, "\nKernels: %d\n", count(graph, "kernels") - count(graph, "collectives"));
    og_json_each (item, graph, "kernels")
        write_kernel(out, item);
    og_append(out, "\nFolded: %d values became %d\n", integer(graph, "values_written"),
              integer(graph, "values_left"));
    og_json_each (item, graph, "folded")
        og_append(out, "  %s  %s\n", og_place_text(out->arena, item), string(out, item, "message"));
    write_unfused(out, graph);
    write_memory(out, graph);
    if (ranks > 1)
        write_collectives(out, graph);
}

void og_write_explanation(og_text *out, const json_t *document)
{
    const json_t *graph;
    og_json_each (graph, document, "graphs") {
        og_append(out, "%s", out->length ? "\n" : "");
        write_graph(out, graph);
    }
}
