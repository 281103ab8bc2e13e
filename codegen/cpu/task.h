/* A kernel becomes a function that does a range of its tasks. This is what all of those share. */
#ifndef OG_CODEGEN_CPU_TASK_H
#define OG_CODEGEN_CPU_TASK_H

#include "codegen/host/host.h"
#include "ir/schedule/cpu.h"

/* A task's closure is an array of 8-byte words: these, the slots, the symbols, and then the
 * clamped extents. */
enum {
    OG_WORD_GENERATOR,
    OG_WORD_FAULT,
    OG_WORD_SCRATCH,
    OG_WORD_PHASE, /* the stage to do, or -1 for all of them, unchunked */
    OG_FIRST_SLOT_WORD,
};

/* A task function under construction. Its emitter has a spare slot after those of the locals. */
typedef struct og_task {
    og_unit *unit;
    og_graph *graph;
    const og_cpu_schedule *schedule;
    og_emitter emitter;
    LLVMValueRef function, closure;
    int64_t scratch_used; /* bytes */
    /* For the task at hand: */
    LLVMValueRef begin, end;               /* of the block */
    LLVMValueRef across_begin, across_end; /* of a transposed tile */
    LLVMValueRef phase, chunk, chunks;     /* NULL if the kernel is never chunked */
} og_task;

/* Starts an og_task_fn or an og_scratch_task_fn, whose emitter knows the closure's contents. */
og_task og_begin_task(og_unit *unit, og_graph *graph, const og_cpu_schedule *schedule,
                      const og_cpu *cpu);
/* An array of the task's own: in its scratch if it has any, else on the stack. */
LLVMValueRef og_task_array(og_task *task, og_dtype dtype, int64_t count);
/* Gives the slots of the locals such arrays. */
void og_allocate_locals(og_task *task);
LLVMValueRef og_closure_word(og_task *task, LLVMTypeRef type, int word);
LLVMValueRef og_extent(og_task *task, const og_expr *loop);

/* Takes the last digit off a number in a mixed base. */
LLVMValueRef og_take_digit(og_task *task, LLVMValueRef *number, const og_expr *base);
/* Gives `loops` the values of one point of theirs. */
void og_enter_point(og_task *task, og_expr_list loops, LLVMValueRef position);

/* Emits `body` across the lanes for the vector loop's [begin, end). `begin` is a multiple of both
 * of the sweep's widths. */
typedef void og_sweep_fn(og_task *task, void *state);
void og_emit_sweep(og_task *task, og_sweep sweep, LLVMValueRef begin, LLVMValueRef end,
                   og_sweep_fn *body, void *state);
/* The same for one whole vector. */
void og_emit_vector(og_task *task, LLVMValueRef first, int lanes, og_sweep_fn *body, void *state);

/* Emits one value with the lanes along `loop`, which may be NULL. */
LLVMValueRef og_emit_across(og_task *task, const og_value *value, const og_expr *loop, int lanes,
                            LLVMValueRef mask);

/* A scalar loop over a kernel's loop variable, with a scope of its own. */
typedef struct og_kernel_loop {
    og_for loop;
    int scope;
} og_kernel_loop;
og_kernel_loop og_begin_loop(og_task *task, const og_expr *variable, LLVMValueRef begin,
                             LLVMValueRef end);
void og_end_loop(og_task *task, og_kernel_loop *loop);

/* LLVM's numbers for them. */
typedef enum og_cache_level { OG_INTO_L2 = 2, OG_INTO_L1 = 3 } og_cache_level;
void og_emit_prefetch(og_unit *unit, LLVMValueRef address, og_cache_level level);
/* For the body of a sweep over `stage`. */
void og_emit_prefetches(og_task *task, const og_stage *stage);

#endif
