#include "ir/program/program.h"

og_buffer *og_add_buffer(og_program *program, og_buffer_kind kind, const char *name, og_dtype dtype,
                         const og_expr *count)
{
    og_arena *arena = program->graph->arena;
    og_buffer *buffer = OG_NEW(arena, og_buffer);
    *buffer = (og_buffer){kind, program->buffers.count, name, dtype,
                          .shape = {1, (const og_expr *const *)og_copy(arena, (const void *)&count,
                                                                       1, sizeof(void *))}};
    OG_PUSH(arena, program->buffers, buffer);
    return buffer;
}
