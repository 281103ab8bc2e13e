/* Emits a kernel's values, for every back end. A schedule supplies the loops: it defines each loop
 * variable, says which one runs across the lanes, and asks for values and stores.
 *
 * What has been emitted is remembered until the scope that it was emitted in closes, so open a
 * scope before defining a loop variable and around anything that runs conditionally. */
#ifndef OG_CODEGEN_VALUES_EMITTER_H
#define OG_CODEGEN_VALUES_EMITTER_H

#include "codegen/llvm/flow.h"
#include "codegen/llvm/lanes.h"
#include "ir/kernel/access.h"
#include "runtime/abi.h"

typedef struct og_emitter og_emitter;

struct og_emitter {
    og_unit *unit;
    og_exprs *exprs;
    LLVMTypeRef index_type; /* i64, unless the schedule knows that i32 will do */

    /* Lane k has `vector` at its defined value plus k. That is a multiple of `lanes`, except in an
     * overlapped tail, which a kernel that draws never has. */
    const og_expr *vector; /* NULL: there is one lane */
    int lanes;
    LLVMValueRef mask; /* the lanes that exist; NULL for all. See og_masks_cheaply for none. */

    LLVMValueRef *slots;     /* a buffer's address, or a by-value input in its storage type */
    LLVMValueRef seed, call; /* the context's generator, as i64, in a kernel that draws */
    LLVMValueRef fault;      /* the address of three i64, which start as zeros: see og_fault */

    /* Optional: */
    LLVMValueRef fault_claim; /* an i64 that threads compete for, if `fault` allows no atomics */
    int register_lanes;       /* of a CPU, which lets short strides be shuffled */
    int alignment;            /* of every unmasked access to consecutive lanes, up to their size */
    const LLVMValueRef *streaming; /* by slot, NULL or an i1: stores should bypass the cache */
    /* A whole vector may be stored in these, in place of one with lanes missing from its end. */
    int first_padded_slot, padded_slots;
    bool masks_are_slow;     /* so it pays to branch around a mask that is full */
    LLVMValueRef overflowed; /* an i1, into which index arithmetic ors its overflows */
    /* a / divisor, for a >= 0 and a divisor that is not a constant; if that is 0, any value will
     * do. NULL, here or as the result, leaves it to the hardware. */
    LLVMValueRef (*divide)(og_emitter *emitter, LLVMValueRef a, const og_expr *divisor);
    /* Reads one element in place of a plain load. */
    LLVMValueRef (*read)(og_emitter *emitter, LLVMTypeRef type, LLVMValueRef address);
    /* Gives a symbol that has not been provided. */
    LLVMValueRef (*fetch)(og_emitter *emitter, const og_expr *symbol);
    void *state; /* for those three */

    og_map fields; /* see og_note_fields */
    og_map known;
    OG_LIST(struct og_undo) undo;
};

og_emitter og_emitter_new(og_unit *unit, og_exprs *exprs);

int og_open_scope(og_emitter *emitter);
void og_close_scope(og_emitter *emitter, int scope);

/* `what` is a symbol or loop variable (of index_type), or a value: REDUCED and RUNNING ones must
 * be defined by the schedule. */
void og_provide(og_emitter *emitter, const void *what, LLVMValueRef value);
LLVMValueRef og_lookup(const og_emitter *emitter, const void *what);

/* In registers bool is i1, and in memory i8. f16 and bf16 are i16 in both. */
LLVMTypeRef og_register_type(og_unit *unit, og_dtype dtype);
LLVMTypeRef og_storage_type(og_unit *unit, og_dtype dtype);
LLVMValueRef og_from_storage(og_unit *unit, og_dtype dtype, LLVMValueRef stored);
LLVMValueRef og_to_storage(og_unit *unit, og_dtype dtype, LLVMValueRef value);
LLVMValueRef og_emit_scalar(og_unit *unit, og_scalar scalar);

/* Whether something that changes with `loops` differs from lane to lane. */
bool og_varies(const og_emitter *emitter, og_loop_set loops);

/* An index in lane 0, as index_type. It must have no opaque leaf that varies. */
LLVMValueRef og_emit_index(og_emitter *emitter, const og_expr *index);
/* An index in every lane, as integers of `type`. */
LLVMValueRef og_emit_index_lanes(og_emitter *emitter, const og_expr *index, LLVMTypeRef type);
/* How much an index grows from each lane to the next, or OG_IRREGULAR if that is not a constant. */
enum { OG_IRREGULAR = INT32_MAX };
int64_t og_slope(const og_emitter *emitter, const og_expr *index);

/* A scalar if the value is the same in every lane, else a vector. Math must have been expanded. */
LLVMValueRef og_emit_value(og_emitter *emitter, const og_value *value);
LLVMValueRef og_emit_lanes(og_emitter *emitter, const og_value *value);

/* Emits now the parts of a stage that change with none of `loops`, ahead of those loops, which must
 * be about to run at least once. */
void og_hoist(og_emitter *emitter, const og_stage *stage, og_loop_set loops);
void og_hoist_value(og_emitter *emitter, const og_value *value, og_loop_set loops);

/* Lets a CPU load at once the neighbouring elements that a kernel reads whatever its guards say. */
void og_note_fields(og_emitter *emitter, const og_kernel *kernel);
/* Whether a load costs little under a mask, even one without lanes. */
bool og_masks_cheaply(og_emitter *emitter, const og_value *load);
/* A guess at whether a condition is `usual` all along the vector's loop, but for a page or so at
 * either end. */
bool og_differs_only_near_edges(const og_emitter *emitter, const og_expr *condition, bool usual);
LLVMValueRef og_emit_load(og_emitter *emitter, const og_value *load);
/* Computes all of a stage's stored values, and then stores them. */
void og_emit_stores(og_emitter *emitter, const og_stage *stage);

/* One arithmetic op or predicate on operands of one width. `dtype` is that of the last operand. */
LLVMValueRef og_emit_op(og_unit *unit, og_op op, og_dtype dtype, const LLVMValueRef *operands);
/* A step of a sum of floating products: an fma, wherever that is as fast as anything else. */
LLVMValueRef og_add_product(og_unit *unit, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum);
LLVMValueRef og_emit_cast(og_unit *unit, LLVMValueRef x, og_dtype from, og_dtype to);
/* A cast of `rint(x) + zero point` to a byte, if there is a quick way to do it whole; else NULL. */
LLVMValueRef og_emit_quantized(og_emitter *emitter, const og_value *cast);
LLVMValueRef og_emit_random(og_emitter *emitter, const og_value *value);

/* A step of a REDUCED value's reduction, lane by lane; and all of a vector's lanes down to `lanes`.
 */
LLVMValueRef og_combine(og_unit *unit, const og_value *reduced, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef og_combine_lanes(og_unit *unit, const og_value *reduced, LLVMValueRef vector,
                              int lanes);

#endif
