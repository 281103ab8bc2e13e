#include "passes/memory/lifetimes.h"

typedef struct {
    int block; /* the step that opens it, or -1; a step that opens or closes one is outside it */
    int depth;
    int begin, end; /* of the loop or the branch that the step is a mark of; else its own number */
} place;

int *og_match_steps(const og_program *program)
{
    og_arena *arena = program->graph->arena;
    int *closers = OG_ARRAY(arena, int, program->steps.count);
    int *open = OG_ARRAY(arena, int, program->steps.count), depth = 0;
    for (int i = 0; i < program->steps.count; i++) {
        closers[i] = i;
        if (og_step_closes(program->steps.items[i].kind))
            closers[open[--depth]] = i;
        if (og_step_opens(program->steps.items[i].kind))
            open[depth++] = i;
    }
    return closers;
}

static void place_steps(const int *closers, place *places, int block, int end, int depth)
{
    for (int begin = block + 1, last; begin < end; begin = last + 1) {
        for (last = begin; closers[last] != last; last = closers[last])
            place_steps(closers, places, last, closers[last], depth + 1);
        for (int mark = begin; mark != last; mark = closers[mark])
            places[mark] = (place){block, depth, begin, last};
        places[last] = (place){block, depth, begin, last};
    }
}

static void note_use(og_buffer *buffer, int step)
{
    if (buffer->first_step < 0)
        buffer->first_step = step;
    buffer->last_step = step;
}

void og_find_lifetimes(og_program *program)
{
    og_each (buffer, program->buffers)
        (*buffer)->first_step = (*buffer)->last_step = -1;
    for (int i = 0; i < program->steps.count; i++) {
        og_step *step = &program->steps.items[i];
        og_each (buffer, step->buffers) {
            note_use(*buffer, i);
            if ((*buffer)->twin)
                note_use((*buffer)->twin, i);
        }
        if (step->scratch)
            note_use(step->scratch, i);
    }
    place *places = OG_ARRAY(program->graph->arena, place, program->steps.count);
    place_steps(og_match_steps(program), places, -1, program->steps.count, 0);
    og_each (item, program->buffers) {
        int *first = &(*item)->first_step, *last = &(*item)->last_step;
        while (*first >= 0 && places[*first].block != places[*last].block) {
            if (places[*first].depth >= places[*last].depth)
                *first = places[places[*first].block].begin;
            else
                *last = places[places[*last].block].end;
        }
    }
}
