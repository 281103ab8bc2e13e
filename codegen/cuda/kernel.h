/* What the GPU's schedules share. A schedule maps a kernel's loops to the threads of a
 * one-dimensional grid of blocks, and leaves the values to codegen/values/emitter.h.
 *
 * One kernel gives a few variants, of which the host launches the first that applies: typically one
 * with 16-byte accesses and 32-bit indices, and one that assumes nothing. */
#ifndef OG_CODEGEN_CUDA_KERNEL_H
#define OG_CODEGEN_CUDA_KERNEL_H

#include "codegen/values/emitter.h"
#include "runtime/cuda_abi.h"

enum {
    OG_WARP = 32,
    OG_LOG_WARP = 5,
    OG_BLOCK = OG_CUDA_BLOCK_THREADS,
    OG_LOG_BLOCK = 8,
    OG_GPU_ACCESS_BYTES = 16,
    OG_GPU_SHARED_SPACE = 3,
    /* Leaves room for the threads that are past the end of a loop. */
    OG_NARROW_LIMIT = INT32_MAX - (1 << 22),
};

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

typedef struct og_gpu_definition {
    const og_expr *symbol, *value;
} og_gpu_definition;

/* One PTX kernel, and how to launch it. */
typedef struct og_gpu_variant {
    int number; /* among the module's */
    const og_kernel *kernel;

    /* It applies if `condition` holds, the slots of its vector accesses are aligned and, if it is
     * narrow, every index is below OG_NARROW_LIMIT. */
    const og_expr *condition;
    const og_expr *vector; /* the loop that runs across a thread's lanes, or NULL */
    int lanes;
    bool narrow;

    /* The host gives these symbols values before it works out the sizes below. */
    const og_expr *first; /* where the last outer loop starts: see `leaves_rest`; may be NULL */
    const og_expr *phase; /* the launch's number, from 0 to `phases`; may be NULL */
    OG_LIST(og_gpu_definition) definitions;

    const og_expr *phases, *blocks;
    OG_LIST(og_gpu_parameter) parameters;
    bool leaves_rest; /* does whole vectors only; the last variant does what is left of `vector` */
} og_gpu_variant;

typedef OG_LIST(og_gpu_variant *) og_gpu_variants;

/* A PTX module under construction. */
typedef struct og_gpu_module {
    og_unit *unit;
    og_program *program;
    og_exprs *exprs;
    og_map taken;  /* names */
    og_text names; /* of the kernels, each terminated */
    int kernel_count;
} og_gpu_module;

/* One variant under construction. */
typedef struct og_gpu {
    og_gpu_module *module;
    og_unit *unit;
    og_exprs *exprs;
    og_gpu_variant *variant;
    og_emitter emitter;
    LLVMValueRef thread, block; /* of the emitter's index type */
    LLVMValueRef draft;         /* holds the code until the parameters are known */
    OG_LIST(LLVMValueRef) placeholders;
    LLVMValueRef shared;
    int64_t shared_bytes;
} og_gpu;

/* Every schedule appends a kernel's variants, best first. The kernel's math has been expanded. */
void og_gpu_emit_map(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out);
void og_gpu_emit_reduce(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out);
void og_gpu_emit_scan(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out);
void og_gpu_emit_scatter(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out);
/* These two return false, having done nothing, for a kernel that they do not suit. */
bool og_gpu_emit_transpose(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out);
bool og_gpu_emit_tiled_product(og_gpu_module *module, const og_kernel *kernel,
                               og_gpu_variants *out);
void og_gpu_emit_top_indices(og_gpu_module *module, const og_step *step, og_gpu_variants *out);

/* The bytes of scratch that those schedules need. */
const og_expr *og_gpu_reduce_scratch(og_graph *graph, const og_kernel *kernel);
const og_expr *og_gpu_scan_scratch(og_graph *graph, const og_kernel *kernel);

/* The OG_MUL that a contraction sums; NULL for any other kernel. */
const og_value *og_gpu_product_of(const og_kernel *kernel);
bool og_gpu_suits_tiled_product(const og_kernel *kernel);

/* cuda_access.c: what a kernel's loads and stores allow. */

typedef struct og_gpu_access {
    int slot;
    og_dtype dtype;
    const og_expr *index;
    const og_value *load; /* NULL for a store */
} og_gpu_access;

typedef OG_LIST(og_gpu_access) og_gpu_access_list;

og_gpu_access_list og_gpu_accesses(og_arena *arena, const og_kernel *kernel);
/* Whether memory runs along the last outer loop rather than along the last inner one. */
bool og_gpu_reads_columns(og_graph *graph, const og_kernel *kernel);

/* A variant with as many lanes along `loop` as fill an access, if the kernel allows any: then it
 * needs whole vectors too, unless it `leaves_rest`. Otherwise, and for NULL, it has one lane. */
og_gpu_variant og_gpu_fast_variant(og_graph *graph, const og_kernel *kernel, const og_expr *loop,
                                   bool leaves_rest);
og_gpu_variant og_gpu_general_variant(og_graph *graph, const og_kernel *kernel);
/* Whether the variant applies whatever the sizes and the addresses. */
bool og_gpu_always_applies(og_graph *graph, const og_gpu_variant *variant);
/* Every size and index that a narrow variant must be able to hold. */
og_expr_list og_gpu_magnitudes(og_graph *graph, const og_kernel *kernel);

/* The loads that a stage makes whatever its data, and that change with any of `loops`. */
og_value_list og_gpu_plain_loads(og_arena *arena, const og_stage *stage, og_loop_set loops);

/* cuda_kernel.c: building a variant. */

void og_gpu_begin(og_gpu *gpu, og_gpu_module *module, og_gpu_variant variant);
/* `suffix` follows the kernel's name. */
void og_gpu_finish(og_gpu *gpu, const char *suffix, og_gpu_variants *out);

/* A symbol for `value`, which keeps the expressions that are built on it small. */
const og_expr *og_gpu_name(og_gpu *gpu, const og_expr *value);
/* A size, which the host works out, and a constant, both as the emitter's index type. */
LLVMValueRef og_gpu_size(og_gpu *gpu, const og_expr *size);
LLVMValueRef og_gpu_int(const og_gpu *gpu, int64_t value);
LLVMValueRef og_gpu_scratch(og_gpu *gpu);
/* Without hardware division. `x` is not negative. The remainder is stored if it is wanted. */
LLVMValueRef og_gpu_divide(og_gpu *gpu, LLVMValueRef x, const og_expr *divisor,
                           LLVMValueRef *remainder);

/* A power of two, with its logarithm. */
typedef struct og_gpu_power {
    const og_expr *value, *log;
} og_gpu_power;

/* The fewest threads, up to a block, that do `items` with at most `each` apiece. */
og_gpu_power og_gpu_threads_for(og_gpu *gpu, const og_expr *items, int64_t each);

/* Some loops, seen as one range of items. An item has all the lanes of the vector loop. */
typedef struct og_gpu_range {
    og_expr_list loops;
    const og_expr **extents, *items;
} og_gpu_range;

og_gpu_range og_gpu_range_of(og_gpu *gpu, og_expr_list loops);

/* A thread's place in a range, and what it has already computed there. A thread that is past the
 * end is not `live`, and has the last item's place, so that it may load without a branch. */
typedef struct og_gpu_point {
    LLVMValueRef live;
    OG_LIST(struct og_gpu_fact) facts;
} og_gpu_point;

/* The range must not be empty. */
og_gpu_point og_gpu_locate(og_gpu *gpu, const og_gpu_range *range, LLVMValueRef item);
void og_gpu_note(og_gpu *gpu, og_gpu_point *point, const void *what, LLVMValueRef value);
/* Opens a scope of the emitter in which the point's facts are defined. */
int og_gpu_enter(og_gpu *gpu, const og_gpu_point *point);
/* Emits `values` at each point in turn, and keeps them: so loads are all in flight together. */
void og_gpu_fetch(og_gpu *gpu, og_gpu_point *points, int count, og_value_list values);
void og_gpu_store_if_live(og_gpu *gpu, const og_gpu_point *point, const og_stage *stage);

/* cuda_block.c: threads working together. */

/* Element `index` of an array of `count` in the block's shared memory, `offset` bytes in. */
LLVMValueRef og_gpu_shared(og_gpu *gpu, LLVMTypeRef type, int64_t offset, int64_t count,
                           LLVMValueRef index);
/* `how` is "bfly", "up" or "idx", as in PTX. Every thread of the warp must take part. */
LLVMValueRef og_gpu_shuffle(og_gpu *gpu, const char *how, LLVMValueRef value, LLVMValueRef lane);
LLVMValueRef og_gpu_identity(og_gpu *gpu, const og_value *reduced, int lanes);
/* Combines `value` among the threads whose numbers differ only in the bits of `members`, and gives
 * each the result. Every thread of the block must take part. */
LLVMValueRef og_gpu_combine(og_gpu *gpu, const og_value *reduced, LLVMValueRef value,
                            LLVMValueRef members);

#endif
