/* libFuzzer's entry points, for the reader that READER names. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <string.h>

/* Instruction selection takes most of a compilation's time, so only one input in this many goes on
 * to it. The others end with LLVM's IR verified and optimised. */
enum { MACHINE_CODE_SHARE = 4 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static long inputs_reaching[FUZZ_MACHINE_CODE + 1];

__attribute__((destructor)) static void report(void)
{
    fprintf(stderr, "reach: %ld refused, %ld only read, %ld to LLVM IR, %ld to machine code\n",
            inputs_reaching[FUZZ_REFUSED], inputs_reaching[FUZZ_READ],
            inputs_reaching[FUZZ_LLVM_IR], inputs_reaching[FUZZ_MACHINE_CODE]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t hash = og_hash(data, size, 0) >> 16, lot = hash / FUZZ_VARIANTS;
    fuzz_case test = {.input = {data, size}, .variant = (int)(hash % FUZZ_VARIANTS)};
    test.goal = lot % READER.compiled_share                        ? FUZZ_READ
                : lot / READER.compiled_share % MACHINE_CODE_SHARE ? FUZZ_LLVM_IR
                                                                   : FUZZ_MACHINE_CODE;
    inputs_reaching[fuzz_run(&READER, test)]++;
    return 0;
}

static size_t mutate(og_bytes input, og_bytes donor, uint8_t *out, size_t room, unsigned seed)
{
    og_arena arena = {0};
    fuzz_mutation mutation = {{.arena = &arena}, donor, seed, LLVMFuzzerMutate};
    READER.mutate(&mutation, input);
    og_bytes result = fuzz_bytes_of(mutation.out);
    size_t size = result.size < room ? result.size : room;
    memcpy(out, result.data, size);
    og_arena_release(&arena);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return mutate((og_bytes){data, size}, (og_bytes){data, 0}, data, room, seed);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *data, size_t size, const uint8_t *other,
                                 size_t other_size, uint8_t *out, size_t room, unsigned seed)
{
    return mutate((og_bytes){data, size}, (og_bytes){other, other_size}, out, room, seed);
}
