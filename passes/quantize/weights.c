#include "passes/quantize/weights.h"

#include "ir/eval/array.h"

#include <math.h>
#include <string.h>

enum {
    DEEPEST = 64,
    FREE_STEPS = 1 << 23,
    MOST_GROWTH = 8, /* in steps, over the elements of the largest weight behind a node */
};

typedef struct {
    const og_array *array;
    int64_t source_count;
} known;

static known evaluate(og_constants *constants, const og_node *node, int depth)
{
    og_arena *arena = constants->values.arena =
        constants->arena ? constants->arena : constants->graph->arena;
    const known *earlier = og_map_find_at(&constants->values, node);
    if (earlier)
        return *earlier;
    known value = {.source_count = node->op == OG_DATA ? og_static_count(node->shape) : 0};
    const og_array **operands = OG_ARRAY(arena, const og_array *, node->operand_count);
    bool ready = node->is_constant && depth < DEEPEST;
    for (int i = 0; ready && i < node->operand_count; i++) {
        known operand = evaluate(constants, node->operands[i], depth + 1);
        operands[i] = operand.array;
        ready = operand.array != NULL;
        if (node->op == OG_CONCAT)
            value.source_count += operand.source_count;
        else if (operand.source_count > value.source_count)
            value.source_count = operand.source_count;
    }
    if (ready && (og_eval_cost(node) - FREE_STEPS) / MOST_GROWTH <= value.source_count)
        value.array = og_eval_node(&(og_evaluator){.graph = constants->graph, .arena = arena}, node,
                                   operands);
    *og_map_slot_at(&constants->values, node) = og_copy(arena, &value, 1, sizeof value);
    return value;
}

const og_array *og_constant_value(og_constants *constants, const og_node *node)
{
    known value = evaluate(constants, node, 0);
    bool is_stretched = value.array && (og_array_count(value.array) - FREE_STEPS) / MOST_GROWTH >
                                           value.source_count;
    return is_stretched ? NULL : value.array;
}

og_node *og_build_weight(og_builder *builder, const og_array *array)
{
    og_arena *arena = builder->graph->arena;
    og_tensor *tensor = og_copy(arena, og_array_tensor(arena, array), 1, sizeof *tensor);
    tensor->is_derived = true;
    return og_build_data(builder, tensor);
}

/* Xored into a byte and then taken off it, this gives its value. */
static int sign_bit(og_dtype dtype)
{
    return dtype == OG_I8 ? 0x80 : 0;
}

typedef struct {
    og_dtype dtype;
    int enough;
    og_range range;
} ranger;

static void range_bytes(void *state, const og_rows *rows)
{
    enum { PIECE = 4096 };
    ranger *r = state;
    const uint8_t *x = (const uint8_t *)rows->data[0];
    int sign = sign_bit(r->dtype), least = UINT8_MAX, greatest = 0;
    for (int64_t i = 0; i < rows->length && r->range.greatest - r->range.least <= r->enough;) {
        for (int64_t end = i + PIECE < rows->length ? i + PIECE : rows->length; i < end; i++) {
            int byte = x[i * rows->strides[0]] ^ sign;
            least = byte < least ? byte : least;
            greatest = byte > greatest ? byte : greatest;
        }
        r->range.least = fmin(r->range.least, least - sign);
        r->range.greatest = fmax(r->range.greatest, greatest - sign);
    }
}

og_range og_range_of(const og_array *array, int enough)
{
    ranger r = {array->dtype, enough, {INFINITY, -INFINITY, true}};
    if (og_is_byte(array->dtype)) {
        og_visit_rows(array, 1, range_bytes, &r);
        return r.range;
    }
    og_cursor cursor = {.array = array};
    for (int64_t left = og_array_count(array); left > 0; left--) {
        double x = og_scalar_to_float(og_cursor_next(&cursor));
        r.range = (og_range){fmin(r.range.least, x), fmax(r.range.greatest, x),
                             r.range.is_whole && x == floor(x)};
    }
    return r.range;
}

static void add_bytes(void *dtype, const og_rows *rows)
{
    const uint8_t *x = (const uint8_t *)rows->data[0];
    uint32_t *sums = (uint32_t *)rows->data[1], total = 0;
    uint32_t sign = sign_bit(*(og_dtype *)dtype);
    int64_t length = rows->length, step = rows->strides[0], sum_step = rows->strides[1];
    for (int64_t i = 0; sum_step && i < length; i++)
        sums[i * sum_step] += (x[i * step] ^ sign) - sign;
    for (int64_t i = 0; !sum_step && i < length; i++)
        total += (x[i * step] ^ sign) - sign;
    *sums += total;
}

og_array og_sum_bytes(og_arena *arena, const og_array *bytes, og_axis_set axes)
{
    og_array sums = *bytes;
    sums.dtype = OG_I32;
    for (int axis = 0; axis < sums.rank; axis++)
        sums.shape[axis] = axes >> axis & 1 ? 1 : sums.shape[axis];
    og_array_allocate(arena, &sums);
    for (int axis = 0; axis < sums.rank; axis++)
        sums.strides[axis] = axes >> axis & 1 ? 0 : sums.strides[axis];
    og_visit_rows((og_array[]){*bytes, sums}, 2, add_bytes, &(og_dtype){bytes->dtype});
    return sums;
}

og_array og_pack_bits(og_arena *arena, const og_array *bytes, og_bit_packing packing)
{
    int word_bytes = og_dtype_bytes(packing.word), per_byte = 8 / packing.bits;
    int64_t apart = packing.run;
    for (int axis = packing.axis + 1; axis < bytes->rank; axis++)
        apart *= bytes->shape[axis];
    og_array words = *bytes;
    words.dtype = packing.word;
    words.shape[packing.axis] /= (int64_t)word_bytes * per_byte;
    og_array_allocate(arena, &words);

    const uint8_t *from = og_array_tensor(arena, bytes)->data;
    uint8_t *to = (uint8_t *)words.data;
    int fields = word_bytes * per_byte;
    for (int64_t left = og_array_count(&words); left > 0;
         left -= apart, from += (fields - 1) * apart)
        for (int64_t i = 0; i < apart; i++, from++, to += word_bytes) {
            uint32_t word = 0;
            for (int field = 0; field < fields; field++)
                word |= (uint32_t)(uint8_t)(from[field * apart] - packing.least)
                        << field * packing.bits;
            for (int byte = 0; byte < word_bytes; byte++)
                to[byte] = (uint8_t)(word >> 8 * byte);
        }
    return words;
}

static float float_at(const char *floats, int64_t position)
{
    float x;
    memcpy(&x, floats + position * sizeof x, sizeof x);
    return x;
}

/* The one of the greatest magnitude, or NaN. */
static float peak_of(const char *floats, int64_t count)
{
    float peak = 0;
    for (int64_t i = 0; i < count && !isnan(peak); i++)
        peak = fabsf(float_at(floats, i)) <= fabsf(peak) ? peak : float_at(floats, i);
    return peak;
}

bool og_round_weights(og_arena *arena, const og_array *floats, int64_t block, int bits,
                      og_array *integers, og_array *scales)
{
    const double rounder = 0x1.8p52; /* adding it and taking it off again leaves an integer */
    int64_t blocks = og_array_count(floats) / block;
    *integers = (og_array){bits == 8 ? OG_I8 : OG_U8, 2, .shape = {blocks, block}};
    *scales = (og_array){bits == 8 ? OG_F32 : OG_BF16, 2, .shape = {blocks, 1}};
    og_array_allocate(arena, integers);
    og_array_allocate(arena, scales);
    const char *from = og_array_tensor(arena, floats)->data;
    uint8_t *to = (uint8_t *)integers->data;
    int zero = bits == 8 ? 0 : 8, greatest = bits == 8 ? INT8_MAX : 7;
    for (int64_t b = 0; b < blocks; b++, from += block * sizeof(float)) {
        float peak = peak_of(from, block);
        if (!isfinite(peak))
            return false;
        /* With so few steps, it matters that the peak gets the side that has one more. */
        og_scalar stored =
            og_scalar_from_float(scales->dtype, bits == 8 ? fabsf(peak) / INT8_MAX : peak / -8);
        if (bits == 8)
            ((uint32_t *)scales->data)[b] = (uint32_t)stored.bits;
        else
            ((uint16_t *)scales->data)[b] = (uint16_t)stored.bits;
        double scale = og_scalar_to_float(stored);
        double inverse = scale == 0 ? 0 : 1 / scale;
        for (int64_t i = 0; i < block; i++) {
            int steps = (int)(float_at(from, i) * inverse + rounder - rounder);
            steps = steps > greatest ? greatest : steps < -greatest - 1 ? -greatest - 1 : steps;
            *to++ = (uint8_t)(steps + zero);
        }
    }
    return true;
}
