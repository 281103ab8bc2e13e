/* A factor that no trip changes is packed once, ahead of its loop. The checks that it may rely on
 * go with it, or else keep it back. */
#include "ir/kernel/access.h"
#include "passes/schedule/cpu/pack.h"

typedef struct {
    og_map changed; /* buffers and symbols */
    bool found;
} loop_facts;

static void note(loop_facts *loop, const void *what)
{
    *og_map_slot_at(&loop->changed, what) = loop;
}

static void look_up(loop_facts *loop, const void *what)
{
    loop->found |= og_map_find_at(&loop->changed, what) != NULL;
}

static void look_up_part(void *loop, const og_expr *part)
{
    look_up(loop, part);
}

static bool writes(const og_step *step, int slot)
{
    return step->kernel ? step->kernel->slots.items[slot].written : step->kind != OG_STEP_BIND;
}

/* False if the loop resizes a buffer, which moves whatever else it keeps. */
static bool survey(loop_facts *loop, const og_step *begin, const og_step *end)
{
    for (const og_step *step = begin; step < end; step++) {
        if (step->symbol)
            note(loop, step->symbol);
        for (int slot = 0; slot < step->buffers.count; slot++) {
            const og_buffer *buffer = step->buffers.items[slot];
            if (buffer->resizing)
                return false;
            if (writes(step, slot) || buffer->twin)
                note(loop, buffer);
        }
    }
    return true;
}

static bool is_steady(loop_facts *loop, const og_step *step)
{
    if (step->kind == OG_STEP_CHECK) {
        loop->found = false;
        og_walk_check(step->check, look_up_part, loop);
        return !loop->found;
    }
    loop->found = !step->only_packs || step->kernel->faults;
    if (loop->found)
        return false;
    og_each (symbol, step->kernel->symbols)
        look_up(loop, *symbol);
    if (step->condition)
        og_expr_walk(step->condition, look_up_part, loop);
    for (int slot = 0; slot < step->buffers.count; slot++) {
        const og_buffer *buffer = step->buffers.items[slot];
        if (writes(step, slot))
            og_expr_walk(buffer->shape.extents[0], look_up_part, loop);
        else
            look_up(loop, buffer);
    }
    return !loop->found;
}

static bool needs_no_check(og_arena *arena, const og_step *step)
{
    if (!step->kernel || step->kernel->symbols.count)
        return false;
    og_access_list accesses = og_accesses(arena, step->kernel);
    og_each (access, accesses)
        if (access->index->min < 0 ||
            access->index->max >= og_static_count(step->buffers.items[access->slot]->shape))
            return false;
    return true;
}

static void hoist_from(og_arena *arena, og_step *repeat)
{
    og_step *end = repeat + 1;
    for (int depth = 1; (depth += og_step_opens(end->kind) - og_step_closes(end->kind));)
        end++;
    loop_facts loop = {.changed.arena = arena};
    bool packs = false;
    for (const og_step *step = repeat; step < end; step++)
        packs |= step->only_packs;
    if (!packs || !survey(&loop, repeat, end))
        return;
    int depth = 0;
    bool is_past_check = false;
    for (og_step *step = repeat + 1; step < end; step++) {
        depth += og_step_opens(step->kind) - og_step_closes(step->kind);
        if (depth)
            continue;
        if (!is_steady(&loop, step) || (is_past_check && !needs_no_check(arena, step))) {
            is_past_check |= step->kind == OG_STEP_CHECK && step->check->is_relied_on;
            continue;
        }
        og_step moved = *step;
        for (og_step *later = step; later > repeat; later--)
            *later = later[-1];
        *repeat++ = moved;
    }
}

void og_hoist_packing(og_program *program)
{
    for (int i = program->steps.count - 1; i >= 0; i--)
        if (program->steps.items[i].kind == OG_STEP_REPEAT)
            hoist_from(program->graph->arena, &program->steps.items[i]);
}
