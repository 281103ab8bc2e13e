#include "codegen/cpu/dot.h"

#include "codegen/values/emitter.h"

#include <string.h>

typedef struct {
    og_unit *unit;
    int lanes; /* of 32 bits, in a register */
} dotter;

static int bytes_of(LLVMValueRef value)
{
    return og_lane_count(LLVMTypeOf(value)) * og_lane_bytes(LLVMTypeOf(value));
}

static LLVMValueRef as_lanes_of(og_unit *unit, LLVMTypeRef lane, LLVMValueRef value)
{
    return LLVMBuildBitCast(unit->builder, value,
                            og_lanes_of(lane, bytes_of(value) / og_lane_bytes(lane)), "");
}

/* `terms` again and again, until they fill `bytes`. */
static LLVMValueRef repeated(og_unit *unit, LLVMValueRef terms, int bytes)
{
    LLVMTypeRef whole = LLVMIntTypeInContext(unit->context, 8 * bytes_of(terms));
    LLVMValueRef copies = og_splat(unit, as_lanes_of(unit, whole, terms), bytes / bytes_of(terms));
    return as_lanes_of(unit, og_lane_type(LLVMTypeOf(terms)), copies);
}

/* Calls an intrinsic on each register's worth of its arguments, and joins the results. The lanes
 * that it wants those in differ between versions of LLVM. `types` is NULL unless it is overloaded.
 */
static LLVMValueRef by_registers(const dotter *d, const char *name, LLVMTypeRef *types,
                                 const LLVMValueRef *arguments, int count)
{
    og_unit *unit = d->unit;
    int type_count = types ? 2 : 0, registers = bytes_of(arguments[0]) / (4 * d->lanes);
    LLVMTypeRef wanted[3];
    LLVMGetParamTypes(LLVMIntrinsicGetType(unit->context, LLVMLookupIntrinsicID(name, strlen(name)),
                                           types, type_count),
                      wanted);
    LLVMValueRef results[OG_MAX_LANES];
    for (int i = 0; i < registers; i++) {
        LLVMValueRef parts[3];
        for (int j = 0; j < count; j++) {
            int lanes = og_lane_count(LLVMTypeOf(arguments[j])) / registers;
            parts[j] = LLVMBuildBitCast(unit->builder,
                                        og_take_lanes(unit, arguments[j], i * lanes, 1, lanes),
                                        wanted[j], "");
        }
        results[i] = og_call_intrinsic(unit, name, types, type_count, parts, count);
    }
    return og_join_lanes(unit, results, registers);
}

static bool is_512(const dotter *d)
{
    return d->lanes == 16;
}

static LLVMValueRef vpmaddwd(const dotter *d, LLVMValueRef a, LLVMValueRef b)
{
    const char *name = og_is_wasm(d->unit) ? "llvm.wasm.dot"
                       : is_512(d)         ? "llvm.x86.avx512.pmaddw.d.512"
                                           : "llvm.x86.avx2.pmadd.wd";
    return by_registers(d, name, NULL, (LLVMValueRef[]){a, b}, 2);
}

/* Two steps' products are added in 16 bits, and then widened together. */
static LLVMValueRef vpmaddubsw(const dotter *d, og_terms left, og_terms right)
{
    const char *name = is_512(d) ? "llvm.x86.avx512.pmaddubs.w.512" : "llvm.x86.avx2.pmadd.ub.sw";
    LLVMValueRef pairs[2];
    for (int i = 0; i < 2; i++) {
        LLVMValueRef words = repeated(d->unit, left.steps[i], bytes_of(right.steps[i]));
        pairs[i] = by_registers(d, name, NULL, (LLVMValueRef[]){right.steps[i], words}, 2);
    }
    LLVMValueRef both = LLVMBuildAdd(d->unit->builder, pairs[0], pairs[1], "");
    return vpmaddwd(d, both, og_integer(LLVMTypeOf(both), 1));
}

static LLVMValueRef neon_dot(const dotter *d, const char *name, LLVMValueRef sums, LLVMValueRef a,
                             LLVMValueRef b)
{
    LLVMTypeRef types[] = {og_lanes_of(d->unit->i32, 4), og_lanes_of(d->unit->i8, 16)};
    return by_registers(d, name, types, (LLVMValueRef[]){sums, a, b}, 3);
}

/* A register of sums is two rows by two columns, and each of those has its eight terms together. */
static LLVMValueRef smmla(const dotter *d, LLVMValueRef sums, const og_terms *left, og_terms right)
{
    og_unit *unit = d->unit;
    LLVMValueRef rows[] = {left[0].steps[0], left[0].steps[1], left[1].steps[0], left[1].steps[1]};
    LLVMValueRef square = LLVMGetPoison(og_lanes_of(unit->i32, 4));
    for (int i = 0; i < OG_COUNT(rows); i++)
        square = LLVMBuildInsertElement(unit->builder, square,
                                        as_lanes_of(unit, unit->i32, rows[i]), og_i32(unit, i), "");
    int lanes = og_lane_count(LLVMTypeOf(sums)), picks[OG_MAX_LANES] = {0};
    for (int i = 0; i < lanes; i++)
        picks[i] = i % 4;
    LLVMValueRef steps[] = {as_lanes_of(unit, unit->i32, right.steps[0]),
                            as_lanes_of(unit, unit->i32, right.steps[1])};
    return neon_dot(d, "llvm.aarch64.neon.smmla", sums,
                    og_shuffle(unit, square, NULL, picks, lanes), og_interleave(unit, steps, 2));
}

static LLVMValueRef smull(const dotter *d, LLVMValueRef a, LLVMValueRef b)
{
    og_unit *unit = d->unit;
    LLVMValueRef products =
        og_mul(unit, og_emit_cast(unit, a, OG_I8, OG_I16), og_emit_cast(unit, b, OG_I8, OG_I16));
    LLVMTypeRef types[] = {og_lanes_of(unit->i32, 4), og_lanes_of(unit->i16, 8)};
    return by_registers(d, "llvm.aarch64.neon.saddlp", types, &products, 1);
}

int og_rows_per_dot(const og_microkernel *microkernel)
{
    return microkernel->dot == OG_DOT_SMMLA ? 2 : 1;
}

/* Whether each half of a word has a sum of its own, until the end. */
static bool sums_halves(const og_microkernel *microkernel)
{
    return microkernel->dot == OG_DOT_VPMADDWD || microkernel->dot == OG_DOT_SMULL;
}

LLVMTypeRef og_sums_type(og_unit *unit, const og_microkernel *microkernel, int columns)
{
    return og_lanes_of(og_register_type(unit, microkernel->sum),
                       columns * og_rows_per_dot(microkernel) * (1 + sums_halves(microkernel)));
}

LLVMValueRef og_emit_dot(og_unit *unit, const og_microkernel *microkernel, int register_lanes,
                         LLVMValueRef sums, const og_terms *left, og_terms right)
{
    const dotter *d = &(dotter){unit, register_lanes};
    LLVMValueRef a = left->steps[0], b = right.steps[0];
    a = microkernel->kr == 1 ? og_splat(unit, a, og_lane_count(LLVMTypeOf(b)))
                             : repeated(unit, a, bytes_of(b));
    bool is_unsigned = microkernel->left == OG_U8;
    switch (microkernel->dot) {
    case OG_DOT_FMA:
        if (microkernel->sum == OG_I32)
            return LLVMBuildAdd(unit->builder, sums, LLVMBuildMul(unit->builder, a, b, ""), "");
        return og_add_product(unit, a, b, sums);
    case OG_DOT_VPDPBF16PS:
        return by_registers(d, "llvm.x86.avx512bf16.dpbf16ps.512", NULL,
                            (LLVMValueRef[]){sums, b, a}, 3);
    case OG_DOT_VPDPBUSD:
        return by_registers(
            d, is_512(d) ? "llvm.x86.avx512.vpdpbusd.512" : "llvm.x86.avx512.vpdpbusd.256", NULL,
            (LLVMValueRef[]){sums, is_unsigned ? a : b, is_unsigned ? b : a}, 3);
    case OG_DOT_VPMADDUBSW:
        return LLVMBuildAdd(unit->builder, sums, vpmaddubsw(d, *left, right), "");
    case OG_DOT_VPMADDWD: return LLVMBuildAdd(unit->builder, sums, vpmaddwd(d, a, b), "");
    case OG_DOT_SMMLA: return smmla(d, sums, left, right);
    case OG_DOT_SDOT: return neon_dot(d, "llvm.aarch64.neon.sdot", sums, b, a);
    case OG_DOT_SMULL: return LLVMBuildAdd(unit->builder, sums, smull(d, a, b), "");
    case OG_DOT_MMA: break;
    }
    return NULL;
}

LLVMValueRef og_row_of_sums(og_unit *unit, const og_microkernel *microkernel, LLVMValueRef sums,
                            int row)
{
    int half = og_lane_count(LLVMTypeOf(sums)) / 2, picks[OG_MAX_LANES] = {0};
    if (sums_halves(microkernel))
        return LLVMBuildAdd(unit->builder, og_take_lanes(unit, sums, 0, 2, half),
                            og_take_lanes(unit, sums, 1, 2, half), "");
    if (og_rows_per_dot(microkernel) == 1)
        return sums;
    for (int column = 0; column < half; column++)
        picks[column] = column / 2 * 4 + row * 2 + column % 2;
    return og_shuffle(unit, sums, NULL, picks, half);
}
