#include "codegen/cpu/stage.h"

void og_run_nest(og_stage_run *run, og_innermost_fn *innermost, void *state)
{
    og_task *task = run->task;
    og_expr_list inner = task->schedule->kernel->inner;
    og_kernel_loop loops[OG_FIRST_INNER];
    LLVMValueRef begin = run->begin, end = run->end;
    for (int depth = 0; depth + 1 < inner.count; depth++) {
        loops[depth] = og_begin_loop(task, inner.items[depth], begin, end);
        begin = og_i64(task->unit, 0);
        end = og_extent(task, inner.items[depth + 1]);
    }
    innermost(run, begin, end, state);
    for (int depth = inner.count - 2; depth >= 0; depth--)
        og_end_loop(task, &loops[depth]);
}
