/* Emits one variant of a kernel, and leaves its values to codegen/values/emitter.h. */
#ifndef OG_CODEGEN_CUDA_KERNEL_H
#define OG_CODEGEN_CUDA_KERNEL_H

#include "codegen/values/emitter.h"
#include "ir/schedule/gpu.h"
#include "runtime/cuda/abi.h"

enum { OG_GPU_GLOBAL_SPACE = 1, OG_GPU_SHARED_SPACE = 3 };

_Static_assert((int)OG_BLOCK == OG_CUDA_BLOCK_THREADS, "the runtime launches blocks of that size");

typedef enum og_gpu_parameter_kind {
    OG_GPU_SLOT,       /* slot `number`; the one after the step's last buffer is its scratch */
    OG_GPU_WORD,       /* og_cuda_word `number` */
    OG_GPU_SIZE,       /* `size` */
    OG_GPU_MULTIPLIER, /* these two divide by `size`, in `number` bits */
    OG_GPU_SHIFT,
} og_gpu_parameter_kind;

typedef struct og_gpu_parameter {
    og_gpu_parameter_kind kind;
    int number;
    const og_expr *size;
} og_gpu_parameter;

/* A variant as a kernel of a PTX module. */
typedef struct og_gpu_entry {
    const og_gpu_variant *variant;
    const struct og_gpu_module *module;
    int number; /* among the module's */
    OG_LIST(og_gpu_parameter) parameters;
} og_gpu_entry;

typedef OG_LIST(og_gpu_entry) og_gpu_entries;

/* A PTX module under construction. */
typedef struct og_gpu_module {
    og_unit *unit;
    og_program *program;
    og_exprs *exprs;
    og_map taken;  /* names */
    og_text names; /* of the kernels, each terminated */
    int kernel_count;
    int first_number; /* of its kernels among the graph's */
} og_gpu_module;

/* One variant under construction. */
typedef struct og_gpu {
    og_gpu_module *module;
    og_unit *unit;
    og_exprs *exprs;
    const og_gpu_variant *variant;
    og_gpu_entry entry;
    og_emitter emitter;
    LLVMValueRef thread, block; /* of the emitter's index type */
    LLVMValueRef draft;         /* holds the code until the parameters are known */
    OG_LIST(LLVMValueRef) placeholders;
    LLVMValueRef shared;
    int64_t shared_bytes;
} og_gpu;

/* The body of a variant, for each strategy. */
void og_gpu_emit_map(og_gpu *gpu);
void og_gpu_emit_transpose(og_gpu *gpu);
void og_gpu_emit_reduce(og_gpu *gpu);
void og_gpu_emit_scan(og_gpu *gpu);
void og_gpu_emit_product(og_gpu *gpu);
void og_gpu_emit_tiled_attention(og_gpu *gpu);
void og_gpu_emit_attention(og_gpu *gpu);
void og_gpu_emit_sorted_scatter(og_gpu *gpu);
void og_gpu_emit_histogram(og_gpu *gpu);
void og_gpu_emit_ordered_scatter(og_gpu *gpu);
void og_gpu_emit_atomic_scatter(og_gpu *gpu);
void og_gpu_emit_compression(og_gpu *gpu);
void og_gpu_emit_recurrence(og_gpu *gpu);
void og_gpu_emit_sort(og_gpu *gpu);
void og_gpu_emit_top_indices(og_gpu *gpu);

/* These add a kernel for the runtime to launch, and give its number. */
int og_gpu_emit_replay_counter(og_gpu_module *module);
int og_gpu_emit_row_copier(og_gpu_module *module, og_dtype dtype);
int og_gpu_emit_adder(og_gpu_module *module, og_dtype dtype);

/* One round of a merge sort, for one key among rows of `length`. */
void og_gpu_merge(og_gpu *gpu, LLVMTypeRef type, LLVMValueRef from, LLVMValueRef to,
                  LLVMValueRef round, LLVMValueRef item, const og_expr *length);

void og_gpu_begin(og_gpu *gpu, og_gpu_module *module, const og_gpu_variant *variant);
/* `suffix` follows the kernel's name. */
og_gpu_entry og_gpu_finish(og_gpu *gpu, const char *suffix);

/* A size, which the host works out, and a constant, both as the emitter's index type. */
LLVMValueRef og_gpu_size(og_gpu *gpu, const og_expr *size);
LLVMValueRef og_gpu_int(const og_gpu *gpu, int64_t value);
/* item + count * step, for a `count` of any width. */
LLVMValueRef og_gpu_advance(og_gpu *gpu, LLVMValueRef item, LLVMValueRef count, int step);
/* The thread's number in the grid. */
LLVMValueRef og_gpu_own_item(og_gpu *gpu);
/* For the values that are emitted next. */
void og_gpu_use_lanes(og_gpu *gpu, og_gpu_lanes lanes);
LLVMValueRef og_gpu_scratch(og_gpu *gpu);
/* Without hardware division. `x` is not negative. The remainder is stored if it is wanted. */
LLVMValueRef og_gpu_divide(og_gpu *gpu, LLVMValueRef x, const og_expr *divisor,
                           LLVMValueRef *remainder);

/* A thread's place in a range, and what it has already computed there. A thread that is past the
 * end is not `live`, and has the last item's place, so that it may load without a branch. */
typedef struct og_gpu_point {
    LLVMValueRef live;
    OG_LIST(struct og_gpu_fact) facts;
} og_gpu_point;

/* The range must not be empty. */
og_gpu_point og_gpu_locate(og_gpu *gpu, const og_gpu_range *range, LLVMValueRef item);
/* The same for an item that is known to exist. */
og_gpu_point og_gpu_place(og_gpu *gpu, const og_gpu_range *range, LLVMValueRef item);
void og_gpu_note(og_gpu *gpu, og_gpu_point *point, const void *what, LLVMValueRef value);
/* Opens a scope of the emitter in which the point's facts are defined. */
int og_gpu_enter(og_gpu *gpu, const og_gpu_point *point);
/* Emits `values` at each point in turn, and keeps them: so loads are all in flight together. */
void og_gpu_fetch(og_gpu *gpu, og_gpu_point *points, int count, og_value_list values);
void og_gpu_store_if_live(og_gpu *gpu, const og_gpu_point *point, const og_stage *stage);

/* Element `index` of an array of `count` in the block's shared memory, `offset` bytes in. */
LLVMValueRef og_gpu_shared(og_gpu *gpu, LLVMTypeRef type, int64_t offset, int64_t count,
                           LLVMValueRef index);
/* Such an address as instructions take it: an i32. */
LLVMValueRef og_gpu_shared_offset(og_gpu *gpu, LLVMValueRef address);
/* PTX, as LLVM's inline assembly. Its intrinsics for these change from version to version. */
LLVMValueRef og_gpu_instruction(og_gpu *gpu, LLVMTypeRef result, const char *text,
                                const char *constraints, LLVMValueRef *operands, int count);
/* One with no operands, which memory accesses may not cross. */
void og_gpu_statement(og_gpu *gpu, const char *text);
/* `how` is "bfly" or "idx", as in PTX. Every thread of the warp must take part. */
LLVMValueRef og_gpu_shuffle(og_gpu *gpu, const char *how, LLVMValueRef value, LLVMValueRef lane);
LLVMValueRef og_gpu_identity(og_gpu *gpu, const og_value *reduced, int lanes);
/* Combines `value` among the threads whose numbers differ only in the bits of `members`, and gives
 * each the result. Every thread of the block must take part. */
LLVMValueRef og_gpu_combine(og_gpu *gpu, const og_value *reduced, LLVMValueRef value,
                            LLVMValueRef members);

#endif
