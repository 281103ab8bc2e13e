/* What the runtime needs to know of the processor and of its share of it. */
#ifndef OG_RUNTIME_OS_MACHINE_H
#define OG_RUNTIME_OS_MACHINE_H

#include "runtime/abi.h"
#include "runtime/os/system.h"

/* On Linux, the tightest CPU quota, in cores and rounded up, of the cgroups that the file
 * `membership` lists (as /proc/self/cgroup does) and of their ancestors below `root`. INT_MAX if
 * there is none. */
int og_machine_quota(const char *membership, const char *root);

/* A thread's floating-point modes and exception flags. */
typedef struct og_float_state {
    uint64_t control, status;
} og_float_state;

/* Writing these registers is slow, and they seldom need it, so they are compared first. */
#if defined(__x86_64__)

/* Rounds to nearest, keeps subnormals and traps nothing. Returns the state to put back. */
static inline og_float_state og_enter_ieee_mode(void)
{
    const uint32_t flags = 0x3f, ieee = 0x1f80;
    uint32_t found = __builtin_ia32_stmxcsr();
    if ((found & ~flags) != ieee)
        __builtin_ia32_ldmxcsr(ieee);
    return (og_float_state){found, 0};
}

static inline void og_leave_ieee_mode(og_float_state found)
{
    if (__builtin_ia32_stmxcsr() != found.control)
        __builtin_ia32_ldmxcsr((uint32_t)found.control);
}

static inline void og_pause(void)
{
    __builtin_ia32_pause();
}

#elif defined(__aarch64__)

static inline og_float_state og_enter_ieee_mode(void)
{
    og_float_state found;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(found.control), "=r"(found.status));
    if (found.control)
        __asm__ volatile("msr fpcr, xzr");
    return found;
}

static inline void og_leave_ieee_mode(og_float_state found)
{
    uint64_t status;
    __asm__ volatile("mrs %0, fpsr" : "=r"(status));
    if (status != found.status)
        __asm__ volatile("msr fpsr, %0" : : "r"(found.status));
    if (found.control)
        __asm__ volatile("msr fpcr, %0" : : "r"(found.control));
}

static inline void og_pause(void)
{
    __asm__ volatile("isb"); /* `yield` does nothing on most cores */
}

#elif defined(__wasm__)

/* It has no other mode. */
static inline og_float_state og_enter_ieee_mode(void)
{
    return (og_float_state){0, 0};
}

static inline void og_leave_ieee_mode(og_float_state found)
{
    (void)found;
}

static inline void og_pause(void)
{
}

#else
#error "The opgraph runtime needs x86-64, AArch64 or WebAssembly"
#endif

#endif
