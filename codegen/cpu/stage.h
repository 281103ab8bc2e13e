/* One stage of a kernel with inner loops. */
#ifndef OG_CODEGEN_CPU_STAGE_H
#define OG_CODEGEN_CPU_STAGE_H

#include "codegen/cpu/task.h"

/* Results are kept in `totals`, one for each of `kept`. */
typedef struct og_stage_run {
    og_task *task;
    const og_stage *stage;
    const og_cpu_stage *schedule;
    int number;
    const og_value *running; /* the scan that the stage stores, or NULL */
    og_value_list kept;      /* the reductions, or the scan */
    LLVMValueRef *totals;
    LLVMValueRef base; /* in a chunked scan, a total that holds the sum of the chunks before */
    LLVMValueRef begin, end; /* of the first inner loop */
} og_stage_run;

/* Does the last inner loop's [begin, end). */
typedef void og_innermost_fn(og_stage_run *run, LLVMValueRef begin, LLVMValueRef end, void *state);

/* Runs all the other inner loops around it. */
void og_run_nest(og_stage_run *run, og_innermost_fn *innermost, void *state);

/* With the lanes along a row, a total is a scalar variable. */
void og_run_along_rows(og_stage_run *run);
/* With the lanes across rows, it is an array with an element for each row of the block. */
void og_run_across_rows(og_stage_run *run);
LLVMValueRef og_column_total(og_task *task, const og_value *kept, LLVMValueRef totals);
/* Defines the earlier stages' results for the lanes at hand. */
void og_recall_columns(og_task *task, const og_stage *stage);

#endif
