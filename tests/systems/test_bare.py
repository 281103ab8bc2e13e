"""The runtime with no system under it."""

import platform
import subprocess

import numpy as np
import pytest
from harness import ROOT

PROGRAM = """
#include "k.h"
#include "runtime/os/system.h"
static _Alignas(OG_ALIGNMENT) char memory[1 << 20];
static size_t used;
void *og_caller_allocate(size_t bytes)
{
    bytes = (bytes / OG_ALIGNMENT + 1) * OG_ALIGNMENT;
    return bytes > sizeof memory - used ? NULL : memory + (used += bytes) - bytes;
}
void og_caller_free(void *given) { (void)given; }
void *memset(void *to, int byte, size_t n) { while (n--) ((char *)to)[n] = byte; return to; }
void *memmove(void *to, const void *from, size_t n)
{
    for (size_t i = 0; i < n; i++)
        ((char *)to)[to < from ? i : n - 1 - i] = ((const char *)from)[to < from ? i : n - 1 - i];
    return to;
}
void *memcpy(void *to, const void *from, size_t n) { return memmove(to, from, n); }
int memcmp(const void *a, const void *b, size_t n)
{
    for (const unsigned char *x = a, *y = b; n--; x++, y++)
        if (*x != *y)
            return *x - *y;
    return 0;
}
static float x[1 << 20] = {3, 1, 2}, y[1 << 20];
__attribute__((force_align_arg_pointer)) void _start(void)
{
    og_load_runtime();
    int code = k(NULL, 3, x, y) ? 1 : (int)(y[0] + 10 * y[1]);
    code += k(NULL, 1 << 20, x, y) == OG_ERROR_MEMORY && *og_last_error(NULL) ? 0 : 100;
    __asm__ volatile("syscall" : : "a"(60), "D"(code));
}
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="its exit is written for x86-64")
def test_a_program_with_no_c_library(opgraph):
    np.save(opgraph.folder / "w.npy", np.ones(1000, np.float32))
    source = 'graph k(x: f32[N]) -> (y) { y = sort(x) + load("w.npy")[cast(x, i32)] }'
    opgraph("build", opgraph.file(source), "-o", "k.o")
    (opgraph.folder / "main.c").write_text(PROGRAM)
    sources = [f for part in ("core", "ops", "os") for f in ROOT.glob(f"runtime/{part}/*.c")]
    flags = ["-DOG_BARE", "-ffreestanding", "-nostdlib", "-static", "-fno-stack-protector"]
    subprocess.run(
        ["cc", *flags, f"-I{ROOT}", "main.c", "k.o", *sources], cwd=opgraph.folder, check=True
    )
    assert subprocess.run([opgraph.folder / "a.out"]).returncode == 2 + 10 * 3
