#include "codegen/llvm/lanes.h"

#include "codegen/llvm/flow.h"

#include <assert.h>

static bool is_vector(LLVMTypeRef type)
{
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind;
}

int og_lane_count(LLVMTypeRef type)
{
    return is_vector(type) ? (int)LLVMGetVectorSize(type) : 1;
}

LLVMTypeRef og_lane_type(LLVMTypeRef type)
{
    return is_vector(type) ? LLVMGetElementType(type) : type;
}

int og_lane_bytes(LLVMTypeRef type)
{
    LLVMTypeRef lane = og_lane_type(type);
    LLVMTypeKind kind = LLVMGetTypeKind(lane);
    if (kind == LLVMIntegerTypeKind)
        return (int)(LLVMGetIntTypeWidth(lane) + 7) / 8;
    return kind == LLVMHalfTypeKind ? 2 : kind == LLVMFloatTypeKind ? 4 : 8;
}

LLVMTypeRef og_lanes_of(LLVMTypeRef element, int lanes)
{
    return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

LLVMTypeRef og_shaped_like(LLVMTypeRef element, LLVMValueRef value)
{
    return og_lanes_of(element, og_lane_count(LLVMTypeOf(value)));
}

static LLVMValueRef as_vector(og_unit *unit, LLVMValueRef value)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (is_vector(type))
        return value;
    return LLVMBuildInsertElement(unit->builder, LLVMGetPoison(LLVMVectorType(type, 1)), value,
                                  og_i32(unit, 0), "");
}

LLVMValueRef og_splat(og_unit *unit, LLVMValueRef value, int lanes)
{
    LLVMTypeRef type = LLVMTypeOf(value);
    if (lanes == 1 || is_vector(type))
        return value;
    LLVMValueRef poison = LLVMGetPoison(LLVMVectorType(type, lanes));
    LLVMValueRef first = LLVMBuildInsertElement(unit->builder, poison, value, og_i32(unit, 0), "");
    return LLVMBuildShuffleVector(unit->builder, first, poison,
                                  LLVMConstNull(LLVMVectorType(unit->i32, lanes)), "");
}

LLVMValueRef og_lane(og_unit *unit, LLVMValueRef value, int lane)
{
    return og_lane_count(LLVMTypeOf(value)) == 1
               ? value
               : LLVMBuildExtractElement(unit->builder, value, og_i32(unit, lane), "");
}

LLVMValueRef og_lane_numbers(LLVMTypeRef element, int lanes)
{
    LLVMValueRef numbers[OG_MAX_LANES] = {0};
    for (int i = 0; i < lanes; i++)
        numbers[i] = og_integer(element, i);
    return lanes == 1 ? numbers[0] : LLVMConstVector(numbers, lanes);
}

LLVMValueRef og_first_lanes(og_unit *unit, LLVMValueRef count, int lanes)
{
    count = og_resize(unit, og_least(unit, count, og_i64(unit, lanes)), unit->i32);
    return og_below(unit, og_lane_numbers(unit->i32, lanes), og_splat(unit, count, lanes));
}

LLVMValueRef og_shuffle(og_unit *unit, LLVMValueRef a, LLVMValueRef b, const int *picks, int count)
{
    assert(count <= OG_MAX_LANES);
    LLVMValueRef mask[OG_MAX_LANES];
    for (int i = 0; i < count; i++)
        mask[i] = og_i32(unit, picks[i]);
    a = as_vector(unit, a);
    b = b ? as_vector(unit, b) : LLVMGetPoison(LLVMTypeOf(a));
    LLVMValueRef picked =
        LLVMBuildShuffleVector(unit->builder, a, b, LLVMConstVector(mask, count), "");
    return count > 1 ? picked : LLVMBuildExtractElement(unit->builder, picked, og_i32(unit, 0), "");
}

LLVMValueRef og_take_lanes(og_unit *unit, LLVMValueRef vector, int first, int step, int count)
{
    if (count == 1 && !is_vector(LLVMTypeOf(vector)))
        return vector;
    if (count == 1)
        return LLVMBuildExtractElement(unit->builder, vector, og_i32(unit, first), "");
    int picks[OG_MAX_LANES] = {0};
    for (int i = 0; i < count; i++)
        picks[i] = first + i * step;
    return og_shuffle(unit, vector, NULL, picks, count);
}

/* As many lanes as `size` vectors have, of which `count` are given. */
static LLVMValueRef join(og_unit *unit, const LLVMValueRef *vectors, int count, int size)
{
    if (size == 1)
        return vectors[0];
    int half = size / 2, picks[OG_MAX_LANES] = {0};
    LLVMValueRef low = join(unit, vectors, count, half);
    LLVMValueRef high = count > half ? join(unit, vectors + half, count - half, half) : NULL;
    int lanes = 2 * og_lane_count(LLVMTypeOf(low));
    assert(lanes <= OG_MAX_LANES);
    for (int i = 0; i < lanes; i++)
        picks[i] = i;
    return og_shuffle(unit, low, high, picks, lanes);
}

LLVMValueRef og_join_lanes(og_unit *unit, const LLVMValueRef *vectors, int count)
{
    int size = 1;
    while (size < count)
        size *= 2;
    return join(unit, vectors, count, size);
}

LLVMValueRef og_interleave(og_unit *unit, const LLVMValueRef *vectors, int count)
{
    int lanes = og_lane_count(LLVMTypeOf(vectors[0])), picks[OG_MAX_LANES] = {0};
    LLVMValueRef joined = og_join_lanes(unit, vectors, count);
    for (int i = 0; i < lanes * count; i++)
        picks[i] = i % count * lanes + i / count;
    return og_shuffle(unit, joined, NULL, picks, lanes * count);
}

/* Swaps the off-diagonal blocks of each size in turn. Only the largest cross a 128-bit half. */
void og_transpose_lanes(og_unit *unit, LLVMValueRef *rows, int count)
{
    for (int size = count / 2; size > 0; size /= 2) {
        int upper[OG_MAX_LANES] = {0}, lower[OG_MAX_LANES] = {0};
        for (int lane = 0; lane < count; lane++) {
            upper[lane] = lane & size ? count + lane - size : lane;
            lower[lane] = lane & size ? count + lane : lane + size;
        }
        for (int row = 0; row < count; row++) {
            if (row & size)
                continue;
            LLVMValueRef a = rows[row], b = rows[row + size];
            rows[row] = og_shuffle(unit, a, b, upper, count);
            rows[row + size] = og_shuffle(unit, a, b, lower, count);
        }
    }
}

LLVMValueRef og_any_lane(og_unit *unit, LLVMValueRef condition)
{
    LLVMTypeRef type = LLVMTypeOf(condition);
    if (!is_vector(type))
        return condition;
    return og_call_intrinsic(unit, "llvm.vector.reduce.or", &type, 1, &condition, 1);
}
