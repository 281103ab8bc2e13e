#include "target/target.h"

#include "runtime/abi.h"
#include "runtime/os/cpu_features.h"

#include <stdlib.h>
#include <string.h>

/* Best first within an architecture. */
static const og_cpu cpus[] = {
    {"x86-64-v4", OG_X86_64, "x86-64-v4", "-prefer-256-bit", "icelake-server", OG_CPU_AVX512,
     OG_CPU_AVX512 | OG_CPU_AVX2, OG_CPU_AVX512_VNNI | OG_CPU_AVX512_BF16, 64, 32, 1 << 20, true,
     true},
    {"x86-64-v3", OG_X86_64, "x86-64-v3", "", "skylake", OG_CPU_AVX2, OG_CPU_AVX2, OG_CPU_AVX_VNNI,
     32, 16, 512 << 10, false, true},
    {"aarch64", OG_AARCH64, "generic", "+neon", "generic", OG_CPU_NEON, OG_CPU_NEON,
     OG_CPU_DOTPROD | OG_CPU_I8MM, 16, 32, 512 << 10, false, true},
    {"wasm32", OG_WASM32, "mvp", OG_WASM_FEATURES, "", OG_CPU_SIMD128, OG_CPU_SIMD128, 0, 16, 16,
     512 << 10, false, false},
};

static const char *const triples[][OG_NO_SYSTEM + 1] = {
    [OG_X86_64] = {"x86_64-unknown-linux-gnu", "x86_64-w64-windows-gnu"},
    [OG_AARCH64] = {"aarch64-unknown-linux-gnu", "aarch64-w64-windows-gnu"},
    [OG_WASM32] = {[OG_NO_SYSTEM] = "wasm32-unknown-unknown"},
};

enum { OLDEST_SM = 75 };

/* What a target may have beyond its baseline, by LLVM's names. */
static const struct extension {
    const char *name;
    og_cpu_feature feature;
} extensions[] = {
    {"avxvnni", OG_CPU_AVX_VNNI},
    {"avx512vnni", OG_CPU_AVX512_VNNI},
    {"avx512bf16", OG_CPU_AVX512_BF16},
    {"dotprod", OG_CPU_DOTPROD},
    {"i8mm", OG_CPU_I8MM},
};

og_cpu og_cpu_using(og_arena *arena, const og_cpu *cpu, uint32_t features)
{
    og_cpu extended = *cpu;
    for (int i = 0; i < OG_COUNT(extensions); i++)
        if (features & extensions[i].feature)
            extended.llvm_features =
                og_format(arena, "%s%s+%s", extended.llvm_features,
                          *extended.llvm_features ? "," : "", extensions[i].name);
    return extended;
}

og_cpu og_cpu_without_gathers(og_arena *arena, og_cpu cpu)
{
    if (cpu.architecture == OG_X86_64)
        cpu.llvm_features = og_format(arena, "%s%s+prefer-no-gather", cpu.llvm_features,
                                      *cpu.llvm_features ? "," : "");
    return cpu;
}

/* A GPU's host only works out sizes, so it gets the instructions that most machines have. */
static const char *gpu_host_cpu(void)
{
#ifdef __x86_64__
    return "x86-64-v3";
#else
    return "aarch64";
#endif
}

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && memcmp(text, word, length) == 0;
}

static bool refuse(const char *text, og_diags *diags)
{
    return og_error(diags, OG_NOWHERE,
                    "unknown target '%s'; the targets are native, x86-64-v3, x86-64-v4, "
                    "x86-64-v3,x86-64-v4 (chosen at run time), aarch64, cuda, cuda:sm_NN and "
                    "wasm32; a CPU's name may end in -windows",
                    text);
}

/* Takes any "-windows" off the end of a word. */
static bool names_windows(const char *word, size_t *length)
{
    static const char suffix[] = "-windows";
    size_t stem = *length - strlen(suffix);
    if (*length <= strlen(suffix) || !is_word(word + stem, strlen(suffix), suffix))
        return false;
    *length = stem;
    return true;
}

static bool parse_cpus(const char *text, og_target *target, og_diags *diags)
{
    bool listed[OG_COUNT(cpus)] = {false};
    for (const char *item = text;; item++) {
        size_t length = strcspn(item, ","), name_length = length;
        if (names_windows(item, &name_length))
            target->system = OG_WINDOWS;
        int row = 0;
        while (row < OG_COUNT(cpus) && !is_word(item, name_length, cpus[row].name))
            row++;
        if (row == OG_COUNT(cpus))
            return refuse(text, diags);
        listed[row] = true;
        item += length;
        if (*item == '\0')
            break;
    }
    for (int row = 0; row < OG_COUNT(cpus); row++) {
        if (!listed[row])
            continue;
        if (target->variant_count && cpus[row].architecture != target->architecture)
            return og_error(diags, OG_NOWHERE, "one library cannot hold code for both %s and %s",
                            target->variants[0].name, cpus[row].name);
        target->architecture = cpus[row].architecture;
        target->variants[target->variant_count++] = cpus[row];
    }
    if (target->architecture == OG_WASM32 && target->system == OG_LINUX)
        target->system = OG_NO_SYSTEM;
    target->triple = triples[target->architecture][target->system];
    return target->triple || refuse(text, diags);
}

/* cuda[:sm_NN][:tf32] */
static bool parse_cuda(const char *text, og_target *target, og_diags *diags)
{
    const char *rest = text + strlen("cuda");
    if (strncmp(rest, ":sm_", 4) == 0) {
        rest += 4;
        size_t digits = strspn(rest, "0123456789");
        if (digits < 2 || digits > 3)
            return refuse(text, diags);
        target->sm = (int)strtol(rest, NULL, 10);
        rest += digits;
        if (target->sm < OLDEST_SM)
            return og_error(diags, OG_NOWHERE, "sm_%d is too old: the cuda target needs sm_%d",
                            target->sm, OLDEST_SM);
    }
    target->cuda = true;
    target->tf32 = strcmp(rest, ":tf32") == 0;
    return *rest && !target->tf32 ? refuse(text, diags) : parse_cpus(gpu_host_cpu(), target, diags);
}

static bool describe_this_machine(og_target *target, og_diags *diags)
{
    uint32_t features = og_detect_cpu_features();
    for (int row = 0; row < OG_COUNT(cpus); row++) {
        if (!(features & cpus[row].baseline))
            continue;
        parse_cpus(cpus[row].name, target, diags);
        target->variants[0].features = features;
        target->variants[0].optional = 0;
        return true;
    }
    return og_error(diags, OG_NOWHERE,
                    "this processor lacks AVX2 and FMA (x86-64-v3), which generated code needs; "
                    "--target x86-64-v3 compiles for another machine");
}

bool og_parse_target(const char *text, og_target *target, og_diags *diags)
{
    *target = (og_target){0};
    if (strncmp(text, "cuda", 4) == 0)
        return parse_cuda(text, target, diags);
    if (strcmp(text, "native") == 0)
        return describe_this_machine(target, diags);
    return parse_cpus(text, target, diags);
}

const og_expr *og_sorting_bytes(og_exprs *pool, const og_expr *length)
{
    const og_expr *is_shared = og_expr_at_most(pool, og_int(pool, OG_SORT_SHARED_LENGTH), length);
    return og_expr_scale(pool, is_shared, OG_SORT_SHARED_BYTES);
}
