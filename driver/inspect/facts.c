/* What the passes did to one graph, as JSON. */
#include "driver/inspect/explain.h"

#include "ir/schedule/schedule.h"
#include "ir/sharding/exchange.h"

#include <stdlib.h>
#include <string.h>

/* A generated file may be one long line, which every kernel would repeat. */
enum { LONGEST_QUOTED_LINE = 240 };

typedef struct {
    og_arena *arena;
    const og_program *program;
    const og_sizes *sizes;
    int *numbers;    /* by position among all the steps: that of the latest that computes */
    og_map refusals; /* by the numbers of the producer's and the consumer's steps */
} gatherer;

static json_t *text(const gatherer *g, const char *chars)
{
    return og_json_text(g->arena, chars);
}

static json_t *known_value(const og_sizes *sizes, const og_expr *size)
{
    int64_t value;
    if (!og_evaluate_size(sizes, size, &value))
        return json_null();
    return og_json(sizes->graph->arena, "I", (json_int_t)value);
}

static json_t *quantity(const gatherer *g, const og_expr *size)
{
    return og_json(g->arena, "{sO sO}", "formula", text(g, og_expr_text(g->arena, size)), "value",
                   known_value(g->sizes, size));
}

static json_t *with_place(og_arena *arena, json_t *object, og_span span)
{
    int line = span.source ? og_span_line(span) : 0;
    og_json_set(arena, object, "file", line ? og_json_text(arena, span.source->path) : json_null());
    og_json_set(arena, object, "line", line ? og_json(arena, "i", line) : json_null());
    return object;
}

static int by_place(const void *first, const void *second)
{
    const og_span *a = first, *b = second;
    int order = strcmp(a->source->path, b->source->path);
    return order ? order : og_span_line(*a) - og_span_line(*b);
}

static json_t *line_text(og_arena *arena, og_span span)
{
    const og_source *source = span.source;
    int line = og_span_line(span);
    const char *begin = source->text + source->line_starts[line - 1];
    const char *end =
        source->text + (line < source->line_count ? source->line_starts[line] : source->length);
    while (begin < end && (*begin == ' ' || *begin == '\t'))
        begin++;
    while (begin < end && (end[-1] == '\n' || end[-1] == '\r' || end[-1] == ' '))
        end--;
    if (end - begin <= LONGEST_QUOTED_LINE)
        return og_json_bytes(arena, begin, (size_t)(end - begin));
    return og_json_text(arena, og_format(arena, "%.*s...", LONGEST_QUOTED_LINE, begin));
}

static void add_call(og_arena *arena, json_t *source, og_span span)
{
    json_t *calls = json_object_get(source, "calls");
    json_t *call = with_place(arena, og_json(arena, "{}"), span);
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (json_equal(json_array_get(calls, i), call))
            return;
    og_json_push(arena, calls, call);
}

json_t *og_step_sources(const og_sizes *sizes, const og_step *step)
{
    og_arena *arena = sizes->graph->arena;
    bool is_packing = og_served_step(sizes, step) != step;
    OG_LIST(og_span) spans = {0};
    og_each (node, step->nodes) {
        bool is_stored = (*node)->op == OG_INPUT || (*node)->op == OG_DATA;
        bool counts = is_packing ? og_ops[(*node)->op].op_class == OG_REDUCTION
                                 : !is_stored || step->nodes.count == 1;
        for (const og_span *span = &(*node)->span; counts && span; span = span->call)
            if (og_span_line(*span))
                OG_PUSH(arena, spans, *span);
    }
    if (spans.count)
        qsort(spans.items, (size_t)spans.count, sizeof(og_span), by_place);
    json_t *sources = og_json(arena, "[]");
    og_each (span, spans) {
        if (span == spans.items || by_place(span - 1, span) != 0) {
            json_t *source = with_place(arena, og_json(arena, "{s[]}", "calls"), *span);
            og_json_set(arena, source, "text", line_text(arena, *span));
            og_json_push(arena, sources, source);
        }
        if (span->call && og_span_line(*span->call))
            add_call(arena, json_array_get(sources, json_array_size(sources) - 1), *span->call);
    }
    return sources;
}

static bool packs(const gatherer *g, const og_step *step)
{
    return og_served_step(g->sizes, step) != step;
}

/* That of the step which computes this one's nodes. */
static int served_number(const gatherer *g, const og_step *step)
{
    return g->numbers[og_served_step(g->sizes, step) - g->program->steps.items];
}

static json_t *count_ops(const gatherer *g, const og_step *step)
{
    json_t *ops = og_json(g->arena, "{}");
    og_map seen = {.arena = g->arena};
    og_each (item, step->nodes) {
        const og_node *node = *item;
        void **mark = og_map_slot(&seen, &node->id, sizeof node->id);
        if (*mark || packs(g, step) || og_ops[node->op].op_class == OG_SOURCE)
            continue;
        *mark = ops;
        const char *name = og_ops[node->op].name;
        json_int_t count = json_integer_value(json_object_get(ops, name)) + 1;
        og_json_set(g->arena, ops, name, og_json(g->arena, "I", count));
    }
    return ops;
}

/* By slot. */
static const bool *find_reads(og_arena *arena, const og_step *step)
{
    bool *reads = OG_ARRAY(arena, bool, step->buffers.count);
    if (!step->kernel) {
        reads[0] = true;
        return reads;
    }
    og_value_list values = og_kernel_values(arena, step->kernel);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD || (*value)->kind == OG_VALUE_ARGUMENT)
            reads[(*value)->slot] = true;
    return reads;
}

static json_t *extents_of(const gatherer *g, og_expr_list loops)
{
    json_t *extents = og_json(g->arena, "[]");
    og_each (loop, loops)
        og_json_push(g->arena, extents, text(g, og_expr_text(g->arena, og_loop_extent(*loop))));
    return extents;
}

static const char *kind_of(const gatherer *g, const og_step *step)
{
    if (packs(g, step))
        return "pack";
    if (!step->kernel)
        return step->node->op == OG_COLLECTIVE ? "collective" : "call";
    switch (step->kernel->kind) {
    case OG_KERNEL_MAP: return "map";
    case OG_KERNEL_REDUCE: return "reduce";
    case OG_KERNEL_SCAN: return "scan";
    case OG_KERNEL_CONTRACT: return "contract";
    case OG_KERNEL_SCATTER: return "scatter";
    case OG_KERNEL_COMPRESS: return "compress";
    case OG_KERNEL_ATTENTION: return "attention";
    case OG_KERNEL_RECURRENCE: return "recurrence";
    }
    return NULL;
}

static json_t *condition_of(const gatherer *g, const og_step *step)
{
    if (!step->condition)
        return json_null();
    og_text condition = {.arena = g->arena};
    og_print_condition(&condition, step->condition, NULL);
    return text(g, condition.chars);
}

/* Its lines, as `dump` prints them. */
static json_t *schedule_of(const gatherer *g, const og_step *step)
{
    og_text printed = {.arena = g->arena};
    og_print_schedule(&printed, step);
    json_t *lines = og_json(g->arena, "[]");
    for (const char *line = printed.chars; line && *line; line = strchr(line, '\n') + 1)
        og_json_push(g->arena, lines, og_json_bytes(g->arena, line + 2, strcspn(line + 2, "\n")));
    return lines;
}

typedef OG_LIST(const og_step *) step_list;

/* The loops and arms that are open, from the outermost. That a loop makes a trip goes unsaid. */
static json_t *blocks_of(const gatherer *g, step_list open)
{
    json_t *blocks = og_json(g->arena, "[]");
    og_each (mark, open) {
        og_step_kind kind = (*mark)->kind;
        bool is_loop = kind != OG_STEP_TILES && (*mark)->node->attributes.region->trip;
        if (is_loop && kind == OG_STEP_IF)
            continue;
        const char *part = kind == OG_STEP_TILES    ? "each tile of the result"
                           : kind == OG_STEP_REPEAT ? "each trip of the loop"
                           : is_loop                ? "a call that skips the loop"
                           : kind == OG_STEP_IF     ? "the first arm of the branch"
                                                    : "the second arm of the branch";
        og_json_push(
            g->arena, blocks,
            with_place(g->arena, og_json(g->arena, "{ss}", "part", part), (*mark)->node->span));
    }
    return blocks;
}

static json_t *describe_step(const gatherer *g, const og_step *step, int number, step_list open)
{
    json_t *reads = og_json(g->arena, "[]"), *writes = og_json(g->arena, "[]");
    const bool *is_read = find_reads(g->arena, step);
    for (int slot = 0; slot < step->buffers.count; slot++) {
        json_t *name = text(g, step->buffers.items[slot]->name);
        if (is_read[slot])
            og_json_push(g->arena, reads, name);
        if (og_step_writes(step, slot))
            og_json_push(g->arena, writes, name);
    }
    const og_kernel *kernel = step->kernel ? step->kernel : &(og_kernel){0};
    og_work work = og_step_work(g->sizes, step);
    /* clang-format off */
    return og_json(g->arena, "{si sO ss sO sO sO sO sO sO sO sO sO sO sO sO sO sO}",
                   "step", number,
                   "name", text(g, og_step_name(step)),
                   "kind", kind_of(g, step),
                   "condition", condition_of(g, step),
                   "within", blocks_of(g, open),
                   "outer_loops", extents_of(g, kernel->outer),
                   "inner_loops", extents_of(g, kernel->inner),
                   "schedule", schedule_of(g, step),
                   "sources", og_step_sources(g->sizes, step),
                   "ops", count_ops(g, step),
                   "reads", reads,
                   "writes", writes,
                   "bytes_read", quantity(g, work.bytes_read),
                   "bytes_written", quantity(g, work.bytes_written),
                   "operations", quantity(g, work.operations),
                   "flops", quantity(g, work.flops),
                   "integer_operations", quantity(g, work.integer_operations));
    /* clang-format on */
}

static json_t *describe_collective(const gatherer *g, const og_step *step, int number)
{
    const og_exchange *exchange = step->node->attributes.exchange;
    /* clang-format off */
    json_t *facts = og_json(g->arena, "{si ss sO sO sO sO sO}",
                            "step", number,
                            "kind", og_exchange_name(exchange),
                            "value", text(g, step->buffers.items[0]->name),
                            "type", text(g, og_type_text(g->arena, step->node->dtype, exchange->whole)),
                            "from", text(g, og_layout_text(g->arena, exchange->from)),
                            "to", text(g, og_layout_text(g->arena, exchange->to)),
                            "bytes", quantity(g, exchange->bytes));
    /* clang-format on */
    return with_place(g->arena, facts, step->node->span);
}

static void index_refusals(gatherer *g)
{
    int count = g->program->graph->nodes.count;
    int *first_step = OG_ARRAY(g->arena, int, count);
    og_each (step, g->program->steps)
        og_each (node, step->nodes)
            if (og_step_computes(g->sizes, step) && (*node)->id < count && !first_step[(*node)->id])
                first_step[(*node)->id] = served_number(g, step);
    og_each (refusal, g->program->refusals) {
        int key[] = {first_step[refusal->producer->id], first_step[refusal->consumer->id]};
        void **slot = og_map_slot(&g->refusals, key, sizeof key);
        *slot = *slot ? *slot : refusal;
    }
}

/* `fuse` gives its reason when it starts a new kernel. These are the other ways to stay apart. */
static const char *plain_reason(const gatherer *g, const og_step *writer, const og_step *reader,
                                int slot)
{
    if (packs(g, writer))
        return "it is packed once, in the order in which the product reads it many times";
    if (!writer->kernel || !reader->kernel)
        return "the runtime does one of these steps, from memory to memory";
    if (og_step_writes(reader, slot))
        return "it is then written over in place";
    if (reader->kernel->kind == OG_KERNEL_CONTRACT)
        return "its reader is fused into a product instead, which takes in only what follows it";
    return "its reader joined another kernel, with which this one could not be merged";
}

/* Its reduction's if it has one, and else its first node's. */
static og_span place_of(const og_step *step)
{
    og_each (node, step->nodes)
        if (og_ops[(*node)->op].op_class == OG_REDUCTION)
            return (*node)->span;
    return step->nodes.count ? step->nodes.items[0]->span : OG_NOWHERE;
}

static json_t *describe_edge(const gatherer *g, const og_step *writer, const og_step *reader,
                             int slot)
{
    int key[] = {served_number(g, writer), served_number(g, reader)};
    const og_refusal *refusal = og_map_find(&g->refusals, key, sizeof key);
    const og_step *steps = g->program->steps.items;
    json_t *edge =
        og_json(g->arena, "{sO si si ss}", "value", text(g, reader->buffers.items[slot]->name),
                "from", g->numbers[writer - steps], "to", g->numbers[reader - steps], "reason",
                refusal ? refusal->reason : plain_reason(g, writer, reader, slot));
    return with_place(g->arena, edge, refusal ? refusal->consumer->span : place_of(reader));
}

/* Every buffer that passes from one step to another. */
static json_t *list_unfused(gatherer *g)
{
    const og_step **writers = OG_ARRAY(g->arena, const og_step *, g->program->buffers.count);
    json_t *edges = og_json(g->arena, "[]");
    index_refusals(g);
    og_each (step, g->program->steps) {
        for (int slot = 0; og_step_computes(g->sizes, step) && slot < step->buffers.count; slot++) {
            const og_step **writer = &writers[step->buffers.items[slot]->id];
            bool writes = og_step_writes(step, slot);
            if (*writer && !(writes && packs(g, step)))
                og_json_push(g->arena, edges, describe_edge(g, *writer, step, slot));
            *writer = writes ? step : *writer;
        }
    }
    return edges;
}

static json_t *list_folded(const gatherer *g)
{
    json_t *folded = og_json(g->arena, "[]");
    og_each (remark, g->program->graph->remarks) {
        json_t *fold = og_json(g->arena, "{sO}", "message", text(g, remark->message));
        og_json_push(g->arena, folded, with_place(g->arena, fold, remark->span));
    }
    return folded;
}

static json_t *describe_workspace(const gatherer *g)
{
    json_t *buffers = og_json(g->arena, "[]");
    og_each (item, g->program->buffers) {
        const og_buffer *buffer = *item;
        if (buffer->kind != OG_BUFFER_TEMPORARY)
            continue;
        /* Its life may begin, or lie wholly, in steps that are for other sizes. */
        const og_step *birth = &g->program->steps.items[buffer->first_step];
        int first = g->numbers[buffer->first_step] + !og_step_computes(g->sizes, birth);
        int last = g->numbers[buffer->last_step];
        if (first > last)
            continue;
        /* clang-format off */
        og_json_push(g->arena, buffers, og_json(g->arena, "{sO sO sO sO si si}",
                     "name", text(g, buffer->name),
                     "type", text(g, og_type_text(g->arena, buffer->dtype, buffer->shape)),
                     "offset", quantity(g, buffer->offset),
                     "bytes", quantity(g, buffer->bytes),
                     "first_step", first,
                     "last_step", last));
        /* clang-format on */
    }
    return og_json(g->arena, "{sO sO}", "bytes", quantity(g, g->program->workspace_bytes),
                   "buffers", buffers);
}

static void list_size(json_t *object, const og_sizes *sizes, const og_expr *symbol)
{
    og_arena *arena = sizes->graph->arena;
    og_json_set(arena, object, symbol->name, known_value(sizes, symbol));
}

json_t *og_list_sizes(const og_sizes *sizes)
{
    json_t *object = og_json(sizes->graph->arena, "{}");
    og_each (size, sizes->graph->sizes)
        list_size(object, sizes, *size);
    og_each (binding, sizes->graph->bindings)
        if (og_bound_input(binding))
            list_size(object, sizes, binding->symbol);
    return object;
}

json_t *og_graph_facts(const og_explanation *explanation)
{
    const og_graph *graph = explanation->graph;
    const og_program *program = graph->program;
    og_arena *arena = graph->arena;
    gatherer g = {arena, program, &explanation->sizes, OG_ARRAY(arena, int, program->steps.count),
                  .refusals.arena = arena};
    json_t *kernels = og_json(arena, "[]"), *collectives = og_json(arena, "[]");
    step_list open = {0};
    for (int i = 0, number = 0; i < program->steps.count; i++) {
        const og_step *step = &program->steps.items[i];
        open.count -= og_step_closes(step->kind);
        if (og_step_opens(step->kind))
            OG_PUSH(arena, open, step);
        g.numbers[i] = number += og_step_computes(g.sizes, step);
        if (og_step_computes(g.sizes, step))
            og_json_push(arena, kernels, describe_step(&g, step, number, open));
        if (step->kind == OG_STEP_CALL && step->node->op == OG_COLLECTIVE)
            og_json_push(arena, collectives, describe_collective(&g, step, number));
    }
    /* clang-format off */
    json_t *facts = og_json(arena, "{sO sO sO si si si sO sO sO sO sI sO}",
                   "name", text(&g, graph->name),
                   "signature", text(&g, explanation->signature),
                   "sizes", og_list_sizes(g.sizes),
                   "ranks", graph->rank ? graph->rank_count : 1,
                   "values_written", explanation->values_written,
                   "values_left", graph->nodes.count,
                   "kernels", kernels,
                   "folded", list_folded(&g),
                   "unfused", list_unfused(&g),
                   "workspace", describe_workspace(&g),
                   "weight_bytes", (json_int_t)program->weight_bytes,
                   "collectives", collectives);
    /* clang-format on */
    return with_place(arena, facts, graph->span);
}
