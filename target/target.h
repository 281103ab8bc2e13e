/* The machines that we compile for. LLVM cannot be asked about them safely, so this is a table. */
#ifndef OG_TARGET_TARGET_H
#define OG_TARGET_TARGET_H

#include "ir/expr/expr.h"
#include "support/diag.h"

typedef enum og_architecture { OG_X86_64, OG_AARCH64, OG_WASM32 } og_architecture;
typedef enum og_system { OG_LINUX, OG_WINDOWS, OG_NO_SYSTEM } og_system;

/* One instruction set of a CPU. */
typedef struct og_cpu {
    const char *name;
    og_architecture architecture;
    const char *llvm_cpu, *llvm_features, *llvm_tuning;
    /* og_cpu_feature bits: the one that any code may use, all that microkernels may, and those that
     * they may once the library has found them. */
    uint32_t baseline, features, optional;
    int vector_bytes, vector_registers;
    int l2_bytes; /* the least that such a CPU is likely to have for each core */
    bool has_mask_registers, has_prefetch;
} og_cpu;

/* What every engine with SIMD has. */
#define OG_WASM_FEATURES "+simd128,+bulk-memory,+sign-ext,+nontrapping-fptoint,+mutable-globals"

enum { OG_MAX_VARIANTS = 2 };

typedef struct og_target {
    og_architecture architecture; /* of the host code */
    og_system system;
    const char *triple;
    og_cpu variants[OG_MAX_VARIANTS]; /* best first; the library picks at run time */
    int variant_count;
    bool cuda;
    int sm;    /* with `cuda`, the GPU to assemble for as well, such as 90; else 0 */
    bool tf32; /* with `cuda`, matrix products may use TF32 */
} og_target;

/* Reads the value of --target. */
bool og_parse_target(const char *text, og_target *target, og_diags *diags);

/* `cpu`, for code that uses `features` besides its baseline. */
og_cpu og_cpu_using(og_arena *arena, const og_cpu *cpu, uint32_t features);

/* `cpu`, for code that loads scattered lanes one by one. */
og_cpu og_cpu_without_gathers(og_arena *arena, og_cpu cpu);

/* The bytes that the runtime's sort needs for a row of this length, beyond a copy of the keys. */
const og_expr *og_sorting_bytes(og_exprs *pool, const og_expr *length);

#endif
