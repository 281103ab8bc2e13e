/* Philox 4x32-10: see og_random for the counter and the key. */
#include "codegen/values/emitter.h"

enum { WORDS = 4, ROUNDS = 10, WIDEST_STEP = 16 };

static const uint32_t multipliers[] = {0xd2511f53, 0xcd9e8d57};
static const uint32_t key_steps[] = {0x9e3779b9, 0xbb67ae85};

static LLVMValueRef high_word(og_unit *unit, LLVMValueRef x)
{
    return LLVMBuildLShr(unit->builder, x, og_integer(LLVMTypeOf(x), 32), "");
}

static LLVMValueRef mix(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMBuildXor(unit->builder, a, b, "");
}

/* Each word sits in the low half of an i64 lane, with anything above it: that is the form in which
 * vector units multiply 32 bits by 32, so the rounds need no shuffles. */
static void emit_blocks(og_emitter *e, og_random random, LLVMValueRef blocks, LLVMValueRef *words)
{
    og_unit *unit = e->unit;
    LLVMTypeRef type = LLVMTypeOf(blocks);
    int lanes = og_lane_count(type);
    LLVMValueRef seed = random.seed ? og_i64(unit, (int64_t)random.seed) : e->seed;
    LLVMValueRef call = random.seed ? og_i64(unit, 0) : e->call;
    LLVMValueRef key[] = {seed, high_word(unit, mix(unit, seed, call))};
    words[0] = blocks;
    words[1] = high_word(unit, blocks);
    words[2] = og_integer(type, (int64_t)random.stream * 16 + random.draw);
    words[3] = og_splat(unit, call, lanes);
    for (int round = 0; round < ROUNDS; round++) {
        LLVMValueRef products[2], mixed[2];
        for (int i = 0; i < 2; i++) {
            LLVMValueRef low =
                LLVMBuildAnd(unit->builder, words[2 * (size_t)i], og_integer(type, UINT32_MAX), "");
            products[i] = og_mul(unit, low, og_integer(type, multipliers[i]));
            mixed[i] = mix(unit, words[2 * i + 1], og_splat(unit, key[i], lanes));
            key[i] = og_add(unit, key[i], og_i64(unit, key_steps[i]));
        }
        words[0] = mix(unit, high_word(unit, products[1]), mixed[0]);
        words[1] = products[1];
        words[2] = mix(unit, high_word(unit, products[0]), mixed[1]);
        words[3] = products[0];
    }
}

static LLVMValueRef low_word(og_unit *unit, LLVMValueRef x)
{
    return LLVMBuildTrunc(unit->builder, x, og_shaped_like(unit->i32, x), "");
}

/* Whether the lanes are evenly spaced among the words of some consecutive blocks. If so, lane 0 has
 * word `*first` of them. The lanes of a written-out loop's other copies have the rest. */
static bool takes_whole_blocks(og_emitter *e, const og_value *position, int *first)
{
    if (position->kind != OG_VALUE_INDEX || e->lanes % WORDS)
        return false;
    int64_t step = og_slope(e, position->index);
    if (step < 1 || step > (e->register_lanes ? WIDEST_STEP : 1) || step * e->lanes > OG_MAX_LANES)
        return false;
    const og_expr *rest =
        og_expr_sub(e->exprs, position->index, og_expr_scale(e->exprs, e->vector, step));
    *first = (int)((rest->constant % step + step) % step);
    rest = og_expr_offset(e->exprs, rest, -*first);
    return og_expr_is(og_expr_mod(e->exprs, rest, og_int(e->exprs, WORDS)), 0);
}

static LLVMValueRef block_of(og_unit *unit, LLVMValueRef position)
{
    return LLVMBuildLShr(unit->builder, position, og_integer(LLVMTypeOf(position), 2), "");
}

/* Two words of each block, side by side in an i64. */
static LLVMValueRef pair(og_unit *unit, LLVMValueRef low, LLVMValueRef high)
{
    LLVMBuilderRef b = unit->builder;
    LLVMTypeRef type = LLVMTypeOf(low);
    return LLVMBuildOr(b, LLVMBuildAnd(b, low, og_integer(type, UINT32_MAX), ""),
                       LLVMBuildShl(b, high, og_integer(type, 32), ""), "");
}

LLVMValueRef og_emit_random(og_emitter *e, const og_value *value)
{
    og_unit *unit = e->unit;
    LLVMValueRef words[WORDS];
    int first;
    if (takes_whole_blocks(e, value->operands[0], &first)) {
        const og_expr *index = value->operands[0]->index;
        int step = (int)og_slope(e, index), count = step * e->lanes / WORDS;
        LLVMValueRef start = og_emit_index(e, og_expr_offset(e->exprs, index, -first));
        start = LLVMBuildSExt(unit->builder, start, unit->i64, "");
        LLVMValueRef blocks = og_splat(unit, block_of(unit, start), count);
        blocks = og_add(unit, blocks, og_lane_numbers(unit->i64, count));
        /* Under a guard the first positions may be negative, and the blocks must then wrap to 0. */
        blocks = og_and(unit, blocks, og_integer(LLVMTypeOf(blocks), INT64_MAX >> 1));
        emit_blocks(e, value->random, blocks, words);
        LLVMValueRef pairs[2] = {pair(unit, words[0], words[1])};
        pairs[1] = pair(unit, words[2], words[3]);
        LLVMValueRef all = LLVMBuildBitCast(unit->builder, og_interleave(unit, pairs, 2),
                                            og_lanes_of(unit->i32, step * e->lanes), "");
        return step == 1 ? all : og_take_lanes(unit, all, first, step, e->lanes);
    }
    LLVMValueRef position = og_emit_value(e, value->operands[0]);
    emit_blocks(e, value->random, block_of(unit, position), words);
    LLVMValueRef which = low_word(unit, position), chosen = low_word(unit, words[0]);
    which = LLVMBuildAnd(unit->builder, which, og_integer(LLVMTypeOf(which), WORDS - 1), "");
    for (int i = 1; i < WORDS; i++) {
        LLVMValueRef is_this = og_compare(unit, which, LLVMIntEQ, og_integer(LLVMTypeOf(which), i));
        chosen = og_choose(unit, is_this, low_word(unit, words[i]), chosen);
    }
    return chosen;
}
