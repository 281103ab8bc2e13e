/* The kernel IR: loops around scalar values, with no word yet of vectors or threads.
 *
 * A kernel is parallel outer loops around a sequence of stages. Each stage but the last runs the
 * inner loops and may reduce over them; its results are values that later stages use. A plain
 * elementwise kernel has no inner loops and only the last stage.
 *
 * Values are interned for the whole graph and refer to buffers by slot, so two kernels that do the
 * same thing to different buffers are made of the same pointers. */
#ifndef OG_IR_KERNEL_KERNEL_H
#define OG_IR_KERNEL_KERNEL_H

#include "ir/graph/graph.h"

/* A kernel's outer loops are numbered from 0 and its inner loops from OG_FIRST_INNER. */
enum { OG_FIRST_INNER = OG_MAX_LOOPS / 2 };
#define OG_OUTER_LOOPS (((og_loop_set)1 << OG_FIRST_INNER) - 1)
#define OG_INNER_LOOPS (~OG_OUTER_LOOPS)

static inline const og_expr *og_loop_extent(const og_expr *loop)
{
    return loop->lhs;
}

typedef enum og_value_kind {
    OG_VALUE_CONSTANT, /* bits */
    OG_VALUE_INDEX,    /* index, as an i64 or, from a condition, a bool */
    OG_VALUE_ARGUMENT, /* the by-value input in `slot` */
    OG_VALUE_LOAD,     /* element `index` of the buffer in `slot` */
    OG_VALUE_APPLY,    /* op on the operands; `random` for OG_RANDOM */
    OG_VALUE_GUARDED,  /* as `where`, but an operand may touch memory only where it is chosen */
    OG_VALUE_CHECKED,  /* an i32 or i64 wrapped into [0, index); else 0, and fault `slot` */
    OG_VALUE_REDUCED,  /* the operand combined by op over the inner loops */
    OG_VALUE_RUNNING,  /* the operand's sum over the one inner loop so far, this element included */
    /* These two are for element `index` of a recurrence's state. */
    OG_VALUE_CARRIED, /* the operand at first, and then what FINAL value `slot` last had */
    OG_VALUE_FINAL,   /* the operand, as it is in the last iteration of the one inner loop */
    /* All that a compression stores: each element that is kept goes after the last, from the
     * store's index on, while there is room. */
    OG_VALUE_KEPT,
} og_value_kind;

enum { OG_KEPT_ELEMENT, OG_KEPT_IF, OG_KEPT_ROOM };

/* An opaque leaf of an index has a CHECKED value as its payload. f16 and bf16 values are only
 * moved, selected and cast to or from f32. */
typedef struct og_value {
    og_value_kind kind;
    og_op op;
    og_dtype dtype;
    int slot;
    const struct og_value *operands[3];
    const og_expr *index;
    uint64_t bits;
    og_random random;
    og_span span; /* of the first node that needed it; no part of its identity */
    /* Derived from the above: */
    int id;
    int stage;         /* the first stage in which it is known */
    og_loop_set loops; /* the variables that it changes with */
    bool touches_memory;
} og_value;

typedef struct og_store {
    int slot;
    const og_expr *index;
    const og_value *value;
} og_store;

/* Whether a value is known only once the inner loops have run. */
static inline bool og_ends_stage(const og_value *value)
{
    return value->kind == OG_VALUE_REDUCED || value->kind == OG_VALUE_FINAL;
}

typedef OG_LIST(const og_value *) og_value_list;
typedef OG_LIST(const og_expr *) og_expr_list;

static inline const og_expr *og_last_loop(og_expr_list loops)
{
    return loops.count ? loops.items[loops.count - 1] : NULL;
}

/* Every value of one iteration is read before any of its stores is made. */
typedef struct og_stage {
    og_value_list reductions;
    OG_LIST(og_store) stores;
} og_stage;

typedef enum og_kernel_kind {
    OG_KERNEL_MAP,
    OG_KERNEL_REDUCE,
    OG_KERNEL_SCAN,       /* stage 0 stores values made from one RUNNING */
    OG_KERNEL_CONTRACT,   /* stage 0 has one reduction, a sum of an OG_MUL, and no store */
    OG_KERNEL_SCATTER,    /* stage 0 stores at indices from data, so its iterations go in order */
    OG_KERNEL_COMPRESS,   /* stage 0 stores one KEPT value */
    OG_KERNEL_ATTENTION,  /* see ir/kernel/attention.h */
    OG_KERNEL_RECURRENCE, /* stage 0 has FINAL values for reductions, by slot, and goes in order */
} og_kernel_kind;

typedef struct og_slot {
    og_dtype dtype;
    bool by_value, written;
} og_slot;

typedef struct og_kernel {
    og_kernel_kind kind;
    const char *name;
    og_expr_list outer, inner; /* loop variables, outermost first */
    OG_LIST(og_stage) stages;  /* over the inner loops */
    og_stage last;             /* once for each outer iteration; has no reductions */
    OG_LIST(og_slot) slots;    /* no two overlap, if either is written */
    og_expr_list symbols;      /* every symbol that it mentions */
    /* Those extents of its loops that are a minimum or a maximum, as a slice's is. Code gains
     * nothing from seeing inside one, and may serve other kernels too if it is given the value. */
    og_expr_list clamped_extents;
    bool was_contraction; /* so its products may be fused with their additions */
    bool draws, faults;   /* uses the context's generator; has a CHECKED value */
} og_kernel;

/* The stages in order: number `stages.count` is the last. */
static inline const og_stage *og_stage_of(const og_kernel *kernel, int number)
{
    return number < kernel->stages.count ? &kernel->stages.items[number] : &kernel->last;
}

typedef struct og_values {
    og_graph *graph;
    og_map interned;
    int count;
    og_span span; /* for new values that have none */
} og_values;

/* The one value equal to `value` in its given fields. */
const og_value *og_intern_value(og_values *values, og_value value);
const og_value *og_value_constant(og_values *values, og_scalar scalar);
const og_value *og_value_index(og_values *values, og_dtype dtype, const og_expr *index);
const og_value *og_value_cast(og_values *values, const og_value *x, og_dtype dtype);
/* Any elementwise op but the casts and OG_RANDOM. Missing operands are NULL. */
const og_value *og_value_apply(og_values *values, og_op op, const og_value *x, const og_value *y,
                               const og_value *z);

const og_value *og_value_load(og_values *values, og_dtype dtype, int slot, const og_expr *index);
const og_value *og_value_guarded(og_values *values, const og_value *condition, const og_value *x,
                                 const og_value *y);

/* The f16 or bf16 that an f32 is widened from, or NULL. */
static inline const og_value *og_half_under(const og_value *value)
{
    bool is_cast = value->kind == OG_VALUE_APPLY && value->op == OG_CAST && value->dtype == OG_F32;
    return is_cast && og_is_half(value->operands[0]->dtype) ? value->operands[0] : NULL;
}

/* Whether an f32 is sure to be an integer that a signed or an unsigned byte holds. */
bool og_is_zero_point(const og_value *value);

/* Calls `visit` on a value's operands and on the values behind its index's opaque leaves. */
void og_visit_parts(const og_value *value, void (*visit)(void *state, const og_value *part),
                    void *state);

/* Roughly the vector instructions that an op costs. */
int og_op_cost(og_op op, og_dtype dtype);

/* Rebuilds values from the leaves up. Either hook may be NULL. */
typedef struct og_rewriter {
    og_values *values;
    og_leaf_fn *leaf; /* replaces loop variables and symbols */
    /* Given a value whose parts are already rewritten, returns it or a replacement. */
    const og_value *(*value)(void *state, const og_value *value);
    void *state;
    og_map done;
} og_rewriter;

/* What each loop becomes, by its number; NULL leaves it be. */
typedef struct og_substitution {
    const og_expr *by[OG_MAX_LOOPS];
} og_substitution;

og_rewriter og_substituting(og_values *values, og_substitution *substitution);
/* Settles in advance what one value becomes. */
void og_rewrite_as(og_rewriter *rewriter, const og_value *old, const og_value *replacement);
const og_value *og_rewrite_value(og_rewriter *rewriter, const og_value *value);
const og_expr *og_rewrite_index(og_rewriter *rewriter, const og_expr *index);
/* A copy with every reduction and store rewritten. The loops are left to the caller. */
og_kernel *og_rewrite_kernel(og_rewriter *rewriter, const og_kernel *kernel);

/* Every value that a kernel (or a stage, or a value) uses, once each, operands first. For a stage
 * or a value, that stops at the results of earlier stages. */
og_value_list og_kernel_values(og_arena *arena, const og_kernel *kernel);
og_value_list og_stage_values(og_arena *arena, const og_stage *stage);
og_value_list og_values_under(og_arena *arena, const og_value *value);

/* Those of them that are computed whichever way each guard and each `rarely` goes. */
og_value_list og_unguarded_values(og_arena *arena, const og_stage *stage);
og_value_list og_unguarded_under(og_arena *arena, const og_value *value);
/* The RUNNING value that a stage stores, or has among its reductions; or NULL. */
const og_value *og_running_of(og_arena *arena, const og_stage *stage);
int og_reduction_count(const og_kernel *kernel);
bool og_contains_value(og_value_list values, const og_value *value);

/* Whether it loads from a slot that it also stores in. */
bool og_reads_own_stores(og_arena *arena, const og_kernel *kernel);

/* The index of every value and every store. */
og_expr_list og_kernel_indices(og_arena *arena, const og_kernel *kernel);

/* Fills in its `symbols` and `clamped_extents`. */
void og_list_symbols(og_arena *arena, og_kernel *kernel);

/* The sum of og_op_cost over a stage, with 1 for each load and store. */
int og_stage_cost(og_arena *arena, const og_stage *stage);
/* Whether each step of `loop`, which may be NULL, moves an index to the next element. */
bool og_is_consecutive(og_exprs *pool, const og_expr *index, const og_expr *loop);
og_expr_list og_loops_without(og_arena *arena, og_expr_list loops, const og_expr *unwanted);
/* The product of the loops' extents. */
const og_expr *og_iteration_count(og_exprs *pool, og_expr_list loops);

/* Splits loops until no index divides them, then merges those that every index takes together. */
og_kernel *og_simplify_loops(og_values *values, og_kernel *kernel);
og_kernel *og_merge_inner_loops(og_values *values, og_kernel *kernel);

/* A copy in which every OG_MATH op is replaced by its arithmetic. */
og_kernel *og_expand_math(og_values *values, const og_kernel *kernel);
const og_value *og_expand_value(og_values *values, const og_value *value);

#endif
