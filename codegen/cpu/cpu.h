/* The CPU back end. A kernel becomes a function that does a range of tasks, which the runtime
 * shares among threads. How the work is cut into tasks depends on sizes alone, never on the number
 * of threads, so every sum is formed in one order. */
#ifndef OG_CODEGEN_CPU_CPU_H
#define OG_CODEGEN_CPU_CPU_H

#include "codegen/host/host.h"

/* After the slots of this many locals there is a spare one, for the scratch buffer. */
enum { OG_MAX_LOCALS = 4 };

/* Loops are chosen for this many lanes on every CPU, so that the variants of one library agree on
 * their scratch space. */
enum { OG_NOMINAL_LANES = 8 };

/* A core fetches a third more from memory along this many streams, far apart, than along one. That
 * shows in a stage of no more than so many vector instructions. */
enum { OG_STREAMS = 4, OG_COSTLIEST_STARVED = 8 };

/* A buffer on a task's stack. Its slot follows the kernel's own. */
typedef struct og_local {
    og_dtype dtype;
    int64_t count;
    const og_value *source; /* for a transposed tile, the load that fills it */
} og_local;

typedef struct og_prefetch {
    int slot;
    og_dtype dtype;
    const og_expr *index;
} og_prefetch;

/* How a sweep does the elements that are left after its last whole vector. */
typedef enum og_tail {
    OG_TAIL_MASKED,
    OG_TAIL_SCALAR,
    OG_TAIL_OVERLAPPED, /* by a whole vector that ends where they do; masked if the stage reduces */
} og_tail;

/* How a kernel's loops map to tasks and lanes. The tasks are a grid: one for each point of `rows`,
 * each `band` of `across`, each `block` of `vector` if that is an outer loop, and each chunk. */
typedef struct og_cpu_plan {
    og_kernel *kernel; /* rewritten to suit, with its math expanded */
    og_expr_list rows;
    const og_expr *vector; /* NULL for scalar code */
    bool along_rows;       /* `vector` is the last inner loop */
    const og_expr *across; /* the other axis of transposed tiles, or NULL */
    int band, block;
    bool is_resident; /* with the lanes across rows, the inner loops bring in no new memory */
    int copies;       /* of the original kernel's body, made by writing out short loops */
    og_tail tail;
    int lanes;      /* in one register */
    int interleave; /* registers in one iteration */
    /* When there are too few tasks to go round, the first inner loop is cut into this many chunks,
     * and each stage is a phase of its own that leaves partial results in the scratch buffer. */
    const og_expr *chunks;
    const og_expr *scratch_cells; /* of 8 bytes */
    OG_LIST(og_local) locals;
    OG_LIST(og_prefetch) prefetches;
    const og_stage *prefetching; /* the stage that makes them */
    int cost;                    /* vector instructions for each point of the loops */
} og_cpu_plan;

og_cpu_plan og_plan_kernel(og_program *program, const og_kernel *kernel, const og_cpu *cpu);
/* The grid's extents, without the chunks. */
og_expr_list og_grid_of(og_graph *graph, const og_cpu_plan *plan);

/* The rewrites that a plan makes. Each leaves the kernel computing what it did. */
void og_unroll_short_loops(og_values *values, og_cpu_plan *plan);
void og_take_rows_abreast(og_values *values, og_cpu_plan *plan);
void og_tile_transposes(og_values *values, og_cpu_plan *plan);
void og_keep_between_stages(og_values *values, og_cpu_plan *plan);
void og_narrow_choices(og_values *values, og_cpu_plan *plan);
void og_convert_small_integers(og_values *values, og_cpu_plan *plan);

/* Whether an index walks through memory and never comes back. */
bool og_is_stream(og_exprs *pool, const og_cpu_plan *plan, const og_expr *index);
void og_plan_prefetches(og_graph *graph, og_cpu_plan *plan);

/* A task's closure is an array of 8-byte words: these, the slots, and then the symbols. */
enum {
    OG_WORD_GENERATOR,
    OG_WORD_FAULT,
    OG_WORD_SCRATCH,
    OG_WORD_PHASE, /* the stage to do, or -1 for all of them, unchunked */
    OG_FIRST_SLOT_WORD,
};

/* A task function under construction. */
typedef struct og_task {
    og_unit *unit;
    og_graph *graph;
    const og_cpu *cpu;
    const og_cpu_plan *plan;
    og_emitter emitter;
    LLVMValueRef function, closure;
    /* For the task at hand: */
    LLVMValueRef begin, end;           /* of the block */
    LLVMValueRef band_begin, band_end; /* of `across` */
    bool reducing;                     /* so no element may be done twice */
    LLVMValueRef phase, chunk, chunks; /* NULL if the kernel is never chunked */
} og_task;

/* Starts an og_task_fn, whose emitter knows the closure's contents. */
og_task og_begin_task(og_unit *unit, og_graph *graph, const og_kernel *kernel, const char *name,
                      const og_cpu *cpu);
LLVMValueRef og_closure_word(og_task *task, LLVMTypeRef type, int word);
LLVMValueRef og_extent(og_task *task, const og_expr *loop);

/* Emits the function of a planned kernel. */
LLVMValueRef og_emit_task(og_unit *unit, og_graph *graph, const og_cpu_plan *plan,
                          const og_cpu *cpu);

/* Emits `body` across the lanes for the vector loop's [begin, end): with `interleave` registers at
 * a time and then, for any rest, one. `begin` is a multiple of both widths. */
typedef void og_sweep_fn(og_task *task, void *state);
void og_sweep(og_task *task, LLVMValueRef begin, LLVMValueRef end, int interleave,
              og_sweep_fn *body, void *state);
/* The same for one whole vector. */
void og_emit_vector(og_task *task, LLVMValueRef first, int lanes, og_sweep_fn *body, void *state);
/* The widths of a sweep's two loops; 0 for one that is never needed. */
typedef struct og_widths {
    int wide, narrow;
} og_widths;
og_widths og_sweep_widths(const og_task *task, int interleave);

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

/* One task of each kind. */
void og_emit_map(og_task *task);
void og_emit_stages(og_task *task);
/* For a scatter with its lanes along the updates, which the second says whether to plan. */
void og_emit_scatter(og_task *task);
bool og_scatters_by_vectors(og_arena *arena, const og_kernel *kernel);

/* What og_emit_stages needs of a schedule: see codegen/cpu/stages.c. Results are kept in `totals`,
 * one for each of the stage's reductions. */
typedef struct og_stage_run {
    og_task *task;
    const og_stage *stage;
    int number;
    const og_value *running; /* the scan that the stage stores, or NULL */
    og_value_list kept;      /* the reductions, or the scan */
    LLVMValueRef *totals;
    LLVMValueRef begin, end; /* of the first inner loop */
} og_stage_run;

/* Runs all but the last of the inner loops, and has `innermost` do that one's [begin, end). */
typedef void og_innermost_fn(og_stage_run *run, LLVMValueRef begin, LLVMValueRef end, void *state);
void og_run_nest(og_stage_run *run, og_innermost_fn *innermost, void *state);

/* With the lanes along a row, a total is a scalar variable. */
void og_run_along_rows(og_stage_run *run);
og_dtype og_row_total_dtype(const og_task *task, const og_value *kept);
/* With the lanes across rows, it is an array with an element for each row of the block. */
void og_run_across_rows(og_stage_run *run);
LLVMValueRef og_column_total(og_task *task, const og_value *kept, LLVMValueRef totals);
/* Defines the earlier stages' results for the lanes at hand. */
void og_recall_columns(og_task *task, const og_stage *stage);

/* For og_schedule_program. */
void og_schedule_cpu(og_program *program, const og_target *target);

#endif
