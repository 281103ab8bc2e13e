/* Goes through the steps backwards, and keeps for each temporary some sizes of which any, if it is
 * 0, means that nothing reads it. */
#include "passes/schedule/empty.h"

#include "ir/kernel/access.h"

enum { MOST_SIZES = 8 };

typedef struct {
    bool is_known; /* for a buffer: some later step reads it */
    int count;
    const og_expr *sizes[MOST_SIZES];
} size_set;

static bool has(const size_set *set, const og_expr *size)
{
    for (int i = 0; i < set->count; i++)
        if (set->sizes[i] == size)
            return true;
    return false;
}

static void add_factors(size_set *set, const og_expr *size)
{
    if (size->kind == OG_EXPR_SUM && size->term_count == 1 && size->constant == 0) {
        add_factors(set, size->terms[0].factor);
    } else if (size->kind == OG_EXPR_PRODUCT) {
        add_factors(set, size->lhs);
        add_factors(set, size->rhs);
    } else if (size->min == 0 && set->count < MOST_SIZES && !has(set, size)) {
        set->sizes[set->count++] = size;
    }
}

static void add_loops(size_set *set, og_expr_list loops)
{
    og_each (loop, loops)
        add_factors(set, og_loop_extent(*loop));
}

static void intersect(size_set *set, const size_set *other)
{
    size_set common = {.is_known = true};
    for (int i = 0; i < other->count; i++)
        if (!set->is_known || has(set, other->sizes[i]))
            common.sizes[common.count++] = other->sizes[i];
    *set = common;
}

/* The sizes for want of which a kernel writes nothing that is read. */
static size_set idle_sizes(const og_step *step, const size_set *unread)
{
    size_set idle = {0};
    for (int slot = 0; slot < step->buffers.count; slot++) {
        const og_buffer *buffer = step->buffers.items[slot];
        if (step->kernel->slots.items[slot].written)
            intersect(&idle,
                      buffer->kind == OG_BUFFER_TEMPORARY ? &unread[buffer->id] : &(size_set){0});
    }
    return idle;
}

static void note_reads(og_arena *arena, const og_step *step, size_set idle, size_set *unread)
{
    size_set in_stages = idle;
    add_loops(&in_stages, step->kernel->inner);
    og_access_list accesses = og_accesses(arena, step->kernel);
    og_value_list last = og_stage_values(arena, &step->kernel->last);
    og_each (access, accesses)
        if (access->load)
            intersect(&unread[step->buffers.items[access->slot]->id],
                      og_contains_value(last, access->load) ? &idle : &in_stages);
}

void og_skip_unneeded_steps(og_program *program)
{
    og_arena *arena = program->graph->arena;
    og_exprs *pool = program->graph->exprs;
    size_set *unread = OG_ARRAY(arena, size_set, program->buffers.count);
    for (int i = program->steps.count - 1, depth = 0; i >= 0; i--) {
        og_step *step = &program->steps.items[i];
        depth += og_step_closes(step->kind) - og_step_opens(step->kind);
        /* In a loop, an earlier step may be the next to read what a later one writes. */
        if (step->kind != OG_STEP_KERNEL || depth) {
            og_each (buffer, step->buffers)
                intersect(&unread[(*buffer)->id], &(size_set){0});
            continue;
        }
        /* While sizes are being found, a later step's may have no value yet. */
        size_set idle = i < program->sizing_steps ? (size_set){0} : idle_sizes(step, unread);
        size_set own = {0};
        bool has_only_stages = !step->kernel->outer.count && !step->kernel->last.stores.count;
        add_loops(&own, has_only_stages ? step->kernel->inner : step->kernel->outer);
        if (!step->kernel->last.stores.count)
            add_loops(&idle, step->kernel->inner);
        for (int j = 0; j < idle.count; j++) {
            const og_expr *is_inhabited = og_expr_less(pool, og_int(pool, 0), idle.sizes[j]);
            if (!has(&own, idle.sizes[j]))
                step->needed =
                    step->needed ? og_expr_min(pool, step->needed, is_inhabited) : is_inhabited;
        }
        add_loops(&idle, step->kernel->outer);
        note_reads(arena, step, idle, unread);
    }
}
