/* Feeds arbitrary bytes to each reader, and whatever it accepts to the rest of the compiler.
 * Nothing is linked or run. A finding ends the process. See docs/fuzzing.md. */
#ifndef OG_TESTS_FUZZ_FUZZ_H
#define OG_TESTS_FUZZ_FUZZ_H

#include "driver/pipeline.h"
#include "tensorio/tensorio.h"

/* How far an input got. */
typedef enum fuzz_reach { FUZZ_REFUSED, FUZZ_READ, FUZZ_LLVM_IR, FUZZ_MACHINE_CODE } fuzz_reach;

/* Each target, with and without -O0. */
enum { FUZZ_VARIANTS = 12 };

typedef struct fuzz_case {
    og_bytes input;
    int variant;
    fuzz_reach goal;
    og_text *messages; /* gets the compiler's, unless NULL */
    og_diags *diags;
    fuzz_reach reached;
} fuzz_case;

/* A mutation in progress. The result is appended to `out`. */
typedef struct fuzz_mutation {
    og_text out;
    og_bytes donor; /* another input to take parts from, or empty */
    uint64_t random;
    /* libFuzzer's own mutations, which know the dictionary and the values lately compared. */
    size_t (*scramble)(uint8_t *data, size_t size, size_t room);
} fuzz_mutation;

typedef struct fuzz_reader {
    const char *name;
    void (*read)(fuzz_case *test);
    void (*mutate)(fuzz_mutation *mutation, og_bytes input);
    unsigned compiled_share; /* libFuzzer takes one input in this many beyond FUZZ_READ */
} fuzz_reader;

extern const fuzz_reader fuzz_og, fuzz_npy, fuzz_safetensors, fuzz_onnx;

/* compile.c */

fuzz_reach fuzz_run(const fuzz_reader *reader, fuzz_case test);
/* Saves `contents` as the scratch file `name`, and compiles that as far as the case asks. */
void fuzz_compile(fuzz_case *test, const char *name, og_bytes contents, og_setting *setting);
_Noreturn void fuzz_finding(const char *what, const char *details);

/* scratch.c: an input can name files, so while one is read, only the scratch folder exists. */

void fuzz_confine(bool confined);
const char *fuzz_path(og_arena *arena, const char *name);
const char *fuzz_save(og_arena *arena, const char *name, og_bytes contents);

/* mutation.c */

/* A number below `bound`, which is positive. */
size_t fuzz_below(fuzz_mutation *mutation, size_t bound);
/* Mostly small, and else at the edge of some type. */
int64_t fuzz_integer(fuzz_mutation *mutation);
og_bytes fuzz_scrambled(fuzz_mutation *mutation, og_bytes bytes);
/* Changes a word, a number or a line of `text`, or brings one in from the donor. */
void fuzz_mutate_text(fuzz_mutation *mutation, og_bytes text);

static inline og_bytes fuzz_part(og_bytes whole, size_t begin, size_t end)
{
    return (og_bytes){whole.data + begin, end - begin};
}

static inline og_bytes fuzz_bytes_of(og_text text)
{
    return (og_bytes){(const unsigned char *)(text.chars ? text.chars : ""), text.length};
}

static inline void fuzz_put(fuzz_mutation *mutation, og_bytes bytes)
{
    og_append_bytes(&mutation->out, bytes.data, bytes.size);
}

#endif
