/* Vectors of any width, which LLVM splits into registers. One lane is a plain scalar. */
#ifndef OG_CODEGEN_LLVM_LANES_H
#define OG_CODEGEN_LLVM_LANES_H

#include "codegen/llvm/flow.h"
#include "codegen/llvm/unit.h"
#include "ir/schedule/cpu.h"

int og_lane_count(LLVMTypeRef type);
LLVMTypeRef og_lane_type(LLVMTypeRef type);
int og_lane_bytes(LLVMTypeRef type);
LLVMTypeRef og_lanes_of(LLVMTypeRef element, int lanes);
/* `element` in as many lanes as `value` has. */
LLVMTypeRef og_shaped_like(LLVMTypeRef element, LLVMValueRef value);

/* A value that is a vector already is returned as it is. */
LLVMValueRef og_splat(og_unit *unit, LLVMValueRef value, int lanes);
/* A scalar is every lane of itself. */
LLVMValueRef og_lane(og_unit *unit, LLVMValueRef value, int lane);
/* 0, 1, 2, ... */
LLVMValueRef og_lane_numbers(LLVMTypeRef element, int lanes);
/* A mask of the first `count` lanes, which is an i64 and may be more than there are. */
LLVMValueRef og_first_lanes(og_unit *unit, LLVMValueRef count, int lanes);

/* Picks from the lanes of `a` and then `b`, which may be NULL. */
LLVMValueRef og_shuffle(og_unit *unit, LLVMValueRef a, LLVMValueRef b, const int *picks, int count);
/* Lanes first, first + step, ... */
LLVMValueRef og_take_lanes(og_unit *unit, LLVMValueRef vector, int first, int step, int count);
/* Vectors of one type, end to end. The result may have unspecified lanes after those. */
LLVMValueRef og_join_lanes(og_unit *unit, const LLVMValueRef *vectors, int count);
/* Lane 0 of each vector, then lane 1 of each, and so on. */
LLVMValueRef og_interleave(og_unit *unit, const LLVMValueRef *vectors, int count);
/* Transposes `count` vectors of `count` lanes, a power of two, in place. */
void og_transpose_lanes(og_unit *unit, LLVMValueRef *rows, int count);

LLVMValueRef og_any_lane(og_unit *unit, LLVMValueRef condition);

/* Each gives as many lanes as x has. */

static inline LLVMValueRef og_like(LLVMValueRef x, int64_t value)
{
    return og_integer(LLVMTypeOf(x), value);
}

static inline LLVMValueRef og_resize_lanes(og_unit *unit, LLVMValueRef x, LLVMTypeRef lane,
                                           bool is_signed)
{
    return LLVMBuildIntCast2(unit->builder, x, og_shaped_like(lane, x), is_signed, "");
}

static inline LLVMValueRef og_reinterpret(og_unit *unit, LLVMValueRef x, LLVMTypeRef lane)
{
    return LLVMBuildBitCast(unit->builder, x, og_shaped_like(lane, x), "");
}

#endif
