#include "codegen/cuda/warp.h"

enum {
    LANES_IN_A_ROW = 4,
    /* A warp's patch of shared memory. The padding spreads a fragment's rows over the banks. */
    PATCH_FRAGMENTS = OG_GPU_WARP_COLUMNS / OG_GPU_MMA_COLUMNS,
    PATCH_PITCH = OG_GPU_WARP_COLUMNS + OG_GPU_MMA_COLUMNS,
    PATCH_CELLS = OG_GPU_MMA_ROWS * PATCH_PITCH,
};

static LLVMValueRef bits_of(og_unit *unit, LLVMValueRef x, int first, int count)
{
    return og_and(unit, og_shift_right(unit, x, og_i32(unit, first)),
                  og_i32(unit, (1 << count) - 1));
}

og_warp og_own_warp(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef thread = og_resize(unit, gpu->thread, unit->i32);
    return (og_warp){gpu, bits_of(unit, thread, OG_LOG_WARP, OG_LOG_BLOCK - OG_LOG_WARP),
                     bits_of(unit, thread, 0, OG_LOG_WARP), bits_of(unit, thread, 2, 3),
                     og_mul(unit, bits_of(unit, thread, 0, 2), og_i32(unit, 2))};
}

og_warp_sums og_new_sums(og_unit *unit, LLVMTypeRef type, int down, int across)
{
    int count = down * across * OG_CELLS;
    og_warp_sums sums = {down, across, OG_ARRAY(unit->arena, LLVMValueRef, count)};
    for (int i = 0; i < count; i++)
        sums.cells[i] = og_variable_of(unit, LLVMConstNull(type));
    return sums;
}

/* Tensor cores would cut the spare bits off, which biases every sum. */
static LLVMValueRef round_to_tf32(og_gpu *gpu, LLVMValueRef word)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef x = LLVMBuildBitCast(unit->builder, word, unit->f32, "");
    return og_gpu_instruction(gpu, unit->i32, "cvt.rna.tf32.f32 $0, $1;", "=r,f", &x, 1);
}

static LLVMTypeRef tuple_of(og_unit *unit, LLVMTypeRef type, int count)
{
    LLVMTypeRef fields[] = {type, type, type, type};
    return LLVMStructTypeInContext(unit->context, fields, (unsigned)count, false);
}

/* ldmatrix reads four matrices of eight chunks, and each lane gives it the address of one. */
og_operand og_load_operand(const og_warp *warp, const og_ring_loop *loop, const og_gpu_tile *tile,
                           og_role role, LLVMValueRef first, int step)
{
    og_gpu *gpu = warp->gpu;
    og_unit *unit = gpu->unit;
    LLVMValueRef eight = og_i32(unit, OG_HALF_FRAGMENT), line = bits_of(unit, warp->lane, 0, 3);
    if (role == OG_RIGHT_FACTOR_INTERLEAVED)
        line = og_add(unit, bits_of(unit, line, 1, 2),
                      og_mul(unit, bits_of(unit, line, 0, 1), og_i32(unit, LANES_IN_A_ROW)));
    bool is_left = role == OG_LEFT_FACTOR;
    LLVMValueRef side = og_add(unit, bits_of(unit, warp->lane, is_left ? 3 : 4, 1),
                               og_shift_right(unit, first, og_i32(unit, 3)));
    LLVMValueRef depth =
        og_add(unit, bits_of(unit, warp->lane, is_left ? 4 : 3, 1), og_i32(unit, 2 * step));
    LLVMValueRef address = og_gpu_shared_offset(
        gpu, og_chunk_address(loop, tile, og_mul(unit, tile->is_transposed ? depth : side, eight),
                              line, tile->is_transposed ? side : depth));
    const char *text =
        og_format(unit->arena, "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {$0, $1, $2, $3}, [$4];",
                  tile->is_transposed ? ".trans" : "");
    LLVMValueRef words = og_gpu_instruction(gpu, tuple_of(unit, unit->i32, 4), text,
                                            "=r,=r,=r,=r,r,~{memory}", &address, 1);
    og_operand operand;
    for (unsigned i = 0; i < OG_COUNT(operand.words); i++) {
        operand.words[i] = LLVMBuildExtractValue(unit->builder, words, i, "");
        if (tile->element->dtype == OG_F32)
            operand.words[i] = round_to_tf32(gpu, operand.words[i]);
    }
    return operand;
}

LLVMValueRef og_pack_word(og_gpu *gpu, const LLVMValueRef *elements, int count)
{
    og_unit *unit = gpu->unit;
    if (count == 1)
        return round_to_tf32(gpu, elements[0]);
    LLVMValueRef word = LLVMGetPoison(og_lanes_of(LLVMTypeOf(elements[0]), count));
    for (int i = 0; i < count; i++)
        word = LLVMBuildInsertElement(unit->builder, word, elements[i], og_i32(unit, i), "");
    return LLVMBuildBitCast(unit->builder, word, unit->i32, "");
}

static const char *ptx_type(og_dtype dtype)
{
    return dtype == OG_F32 ? "tf32" : dtype == OG_I8 ? "s8" : og_dtype_name(dtype);
}

/* One instruction's text and operands, as they are added. */
typedef struct {
    og_text text, constraints;
    LLVMValueRef operands[4 + 2 + OG_CELLS];
    int count, outputs;
} assembly;

/* With NULL for `values`, they are outputs. */
static void add_tuple(assembly *a, const char *constraint, const LLVMValueRef *values, int count)
{
    for (int i = 0; i < count; i++) {
        og_append(&a->constraints, "%s%s%s", a->constraints.length ? "," : "", values ? "" : "=",
                  constraint);
        og_append(&a->text, "%s$%d", i ? ", " : a->outputs ? ", {" : " {", a->outputs + a->count);
        if (values)
            a->operands[a->count++] = values[i];
        else
            a->outputs++;
    }
    og_append(&a->text, "}");
}

static void emit_mma(og_gpu *gpu, const og_microkernel *m, const LLVMValueRef *left,
                     const LLVMValueRef *right, int chunks, const LLVMValueRef *cells)
{
    og_unit *unit = gpu->unit;
    bool is_float = m->sum == OG_F32;
    const char *sum = is_float ? "f32" : "s32", *constraint = is_float ? "f" : "r";
    int halves = m->mr / OG_HALF_FRAGMENT, count = 2 * halves;
    assembly a = {.text.arena = unit->arena, .constraints.arena = unit->arena};
    og_append(&a.text, "mma.sync.aligned.m%dn%dk%d.row.col.%s.%s.%s.%s", m->mr, m->nr, m->kr, sum,
              ptx_type(m->left), ptx_type(m->right), sum);
    LLVMValueRef old[OG_CELLS] = {0};
    for (int i = 0; i < count; i++)
        old[i] = og_get(unit, cells[i]);
    add_tuple(&a, constraint, NULL, count);
    add_tuple(&a, "r", left, halves * chunks);
    add_tuple(&a, "r", right, chunks);
    add_tuple(&a, constraint, old, count);
    og_append(&a.text, ";");
    LLVMValueRef sums =
        og_gpu_instruction(gpu, tuple_of(unit, og_register_type(unit, m->sum), count), a.text.chars,
                           a.constraints.chars, a.operands, a.count);
    for (int i = 0; i < count; i++)
        og_set(unit, cells[i], LLVMBuildExtractValue(unit->builder, sums, (unsigned)i, ""));
}

/* An older GPU's instruction takes one of a step's two chunks, and perhaps half of the rows. */
void og_mma(og_gpu *gpu, const og_microkernel *microkernel, const og_operand *left,
            const LLVMValueRef *right, const LLVMValueRef *cells)
{
    int chunks = microkernel->kr / og_gpu_chunk_length(microkernel->left);
    for (ptrdiff_t chunk = 0; chunk < 2; chunk += chunks)
        for (ptrdiff_t half = 0; half < 2; half += microkernel->mr / OG_HALF_FRAGMENT)
            emit_mma(gpu, microkernel, &left->words[2 * chunk + half], &right[chunk], chunks,
                     &cells[2 * half]);
}

static LLVMValueRef patch_cell(const og_warp *warp, LLVMTypeRef type, LLVMValueRef row,
                               LLVMValueRef column)
{
    og_unit *unit = warp->gpu->unit;
    row = og_add(unit, row, og_mul(unit, warp->number, og_i32(unit, OG_GPU_MMA_ROWS)));
    return og_gpu_shared(warp->gpu, type, 0, (int64_t)PATCH_CELLS * OG_BLOCK / OG_WARP,
                         og_add(unit, og_mul(unit, row, og_i32(unit, PATCH_PITCH)), column));
}

static LLVMValueRef own_row(const og_warp *warp, int half)
{
    return og_add(warp->gpu->unit, warp->row, og_i32(warp->gpu->unit, half * OG_HALF_FRAGMENT));
}

static void fill_patch(const og_warp *warp, const og_warp_sums *sums, int down, int first)
{
    og_unit *unit = warp->gpu->unit;
    LLVMTypeRef type = LLVMGetAllocatedType(sums->cells[0]);
    for (int i = 0; i < PATCH_FRAGMENTS && first + i < sums->across; i++)
        for (int half = 0; half < 2; half++) {
            LLVMValueRef pair = LLVMGetPoison(og_lanes_of(type, 2));
            for (int k = 0; k < 2; k++)
                pair = LLVMBuildInsertElement(
                    unit->builder, pair,
                    og_get(unit, og_fragment(sums, down, first + i)[2 * half + k]), og_i32(unit, k),
                    "");
            LLVMValueRef column = og_add(unit, warp->column, og_i32(unit, i * OG_GPU_MMA_COLUMNS));
            LLVMSetAlignment(
                og_put(unit, patch_cell(warp, type, own_row(warp, half), column), pair),
                2 * (unsigned)og_lane_bytes(type));
        }
}

static void store_patch(const og_warp *warp, LLVMTypeRef type, const og_gpu_results *results,
                        LLVMValueRef first_row, LLVMValueRef first_column)
{
    og_gpu *gpu = warp->gpu;
    og_unit *unit = gpu->unit;
    int lanes = results->lanes.count;
    og_for cells =
        og_begin_for(unit, og_i32(unit, 0), og_i32(unit, OG_GPU_MMA_ROWS * OG_GPU_WARP_COLUMNS),
                     (int64_t)OG_WARP * lanes);
    LLVMValueRef cell = og_add(unit, cells.counter, og_mul(unit, warp->lane, og_i32(unit, lanes)));
    LLVMValueRef row = og_shift_right(unit, cell, og_i32(unit, __builtin_ctz(OG_GPU_WARP_COLUMNS)));
    LLVMValueRef column = og_and(unit, cell, og_i32(unit, OG_GPU_WARP_COLUMNS - 1));
    og_gpu_point down = og_gpu_locate(gpu, &results->rows, og_gpu_advance(gpu, first_row, row, 1));
    og_gpu_point point =
        og_gpu_locate(gpu, &results->columns, og_gpu_advance(gpu, first_column, column, 1));
    point.live = og_and(unit, point.live, down.live);
    LLVMValueRef sum = og_load(unit, og_lanes_of(type, lanes), patch_cell(warp, type, row, column));
    LLVMSetAlignment(sum, (unsigned)(lanes * og_lane_bytes(type)));
    og_dtype dtype = results->sum->dtype;
    if (og_dtype_is(dtype, OG_INTEGER))
        sum = og_resize(unit, sum, og_lanes_of(og_register_type(unit, dtype), lanes));
    og_gpu_note(gpu, &point, results->sum, sum);
    if (results->total)
        og_gpu_note(
            gpu, &point, results->total,
            og_load(unit, type, patch_cell(warp, type, row, og_i32(unit, OG_GPU_WARP_COLUMNS))));
    int scope = og_gpu_enter(gpu, &down);
    og_gpu_use_lanes(gpu, results->lanes);
    og_gpu_store_if_live(gpu, &point, &gpu->variant->kernel->last);
    og_gpu_use_lanes(gpu, (og_gpu_lanes){NULL, 1});
    og_close_scope(&gpu->emitter, scope);
    og_end_for(unit, &cells);
}

static void warp_barrier(og_unit *unit)
{
    LLVMValueRef all = og_i32(unit, -1);
    og_call_intrinsic(unit, "llvm.nvvm.bar.warp.sync", NULL, 0, &all, 1);
}

/* A row's total is kept in its padding. */
static void put_totals(const og_warp *warp, const LLVMValueRef *totals)
{
    og_unit *unit = warp->gpu->unit;
    og_branch leads = og_if(unit, og_is_zero(unit, warp->column));
    for (int half = 0; half < 2; half++)
        og_put(unit,
               patch_cell(warp, unit->f32, own_row(warp, half), og_i32(unit, OG_GPU_WARP_COLUMNS)),
               totals[half]);
    og_end_if(unit, &leads);
}

void og_store_sums(const og_warp *warp, const og_warp_sums *sums, const og_gpu_results *results,
                   LLVMValueRef first_row, LLVMValueRef first_column, const LLVMValueRef *totals)
{
    og_gpu *gpu = warp->gpu;
    og_unit *unit = gpu->unit;
    int across = (sums->across + PATCH_FRAGMENTS - 1) / PATCH_FRAGMENTS;
    if (totals)
        put_totals(warp, totals);
    og_for patches = og_begin_for(unit, og_i32(unit, 0), og_i32(unit, sums->down * across), 1);
    for (int i = 0; i < sums->down * across; i++) { /* registers cannot be indexed */
        og_branch due = og_if(unit, og_compare(unit, patches.counter, LLVMIntEQ, og_i32(unit, i)));
        fill_patch(warp, sums, i / across, i % across * PATCH_FRAGMENTS);
        og_end_if(unit, &due);
    }
    warp_barrier(unit);
    LLVMValueRef down = LLVMBuildUDiv(unit->builder, patches.counter, og_i32(unit, across), "");
    LLVMValueRef right = LLVMBuildURem(unit->builder, patches.counter, og_i32(unit, across), "");
    store_patch(warp, LLVMGetAllocatedType(sums->cells[0]), results,
                og_gpu_advance(gpu, first_row, down, OG_GPU_MMA_ROWS),
                og_gpu_advance(gpu, first_column, right, OG_GPU_WARP_COLUMNS));
    warp_barrier(unit);
    og_end_for(unit, &patches);
}
