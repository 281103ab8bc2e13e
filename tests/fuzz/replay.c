/* Usage: fuzz_replay READER FILE...
 *
 * Takes each file to machine code, for every target and at both levels. A file whose name begins
 * with "good" has to get there, and one that begins with "bad" has to be refused. */
#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <string.h>

static bool replay(const fuzz_reader *reader, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    og_arena arena = {0};
    og_diags diags = {.arena = &arena};
    og_text messages = {.arena = &arena};
    og_bytes mapped;
    const char *fault = og_map_file(path, &mapped, &diags, OG_NOWHERE) ? NULL : "cannot be read";
    for (int variant = 0; !fault && variant < FUZZ_VARIANTS; variant++) {
        /* A sanitizer sees a read past the end of a copy, but not of a mapping. */
        og_bytes input = {og_copy(&arena, mapped.data, mapped.size, 1), mapped.size};
        fuzz_reach reached = fuzz_run(reader, (fuzz_case){.input = input,
                                                          .variant = variant,
                                                          .goal = FUZZ_MACHINE_CODE,
                                                          .messages = &messages});
        if (strncmp(name, "good", 4) == 0 && reached != FUZZ_MACHINE_CODE)
            fault = "did not compile";
        if (strncmp(name, "bad", 3) == 0 && reached == FUZZ_MACHINE_CODE)
            fault = "was not refused";
        if (reached == FUZZ_REFUSED)
            break;
    }
    if (fault)
        fprintf(stderr, "%s %s\n%s", path, fault, messages.length ? messages.chars : "");
    og_arena_release(&arena);
    return !fault;
}

int main(int count, char **words)
{
    const fuzz_reader *const readers[] = {&fuzz_og, &fuzz_npy, &fuzz_safetensors, &fuzz_onnx};
    for (int i = 0; count > 2 && i < OG_COUNT(readers); i++) {
        if (strcmp(words[1], readers[i]->name) != 0)
            continue;
        bool ok = true;
        for (int file = 2; file < count; file++)
            ok &= replay(readers[i], words[file]);
        return !ok;
    }
    fprintf(stderr, "usage: fuzz_replay og|npy|safetensors|onnx FILE...\n");
    return 2;
}
