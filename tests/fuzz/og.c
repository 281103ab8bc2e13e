/* The language. */
#include "tests/fuzz/fuzz.h"

static void read_source(fuzz_case *test)
{
    fuzz_compile(test, "main.og", test->input, NULL);
}

const fuzz_reader fuzz_og = {"og", read_source, fuzz_mutate_text, 1};
