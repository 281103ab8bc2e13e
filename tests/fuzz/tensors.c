/* .npy, .npz and safetensors: read as `run` reads inputs, then compiled in, by `load` and --set. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

/* Most mutations change only the data, which makes little difference to the code. */
enum { COMPILED_SHARE = 8, MOST_TENSORS_COMPILED = 3 };

/* Saved and read again, it must be the same. This also touches every byte of it. */
static void check_round_trip(og_diags *diags, const og_tensor *tensor)
{
    size_t bytes = og_tensor_bytes(tensor);
    og_text saved = og_npy_header(diags->arena, tensor);
    og_append_bytes(&saved, tensor->data, bytes);
    og_tensor_file *file = og_parse_tensors("saved", fuzz_bytes_of(saved), diags, OG_NOWHERE);
    og_tensor again;
    if (!file || !og_read_tensor(file, NULL, &again, diags, OG_NOWHERE) ||
        strcmp(og_tensor_type_text(diags->arena, &again),
               og_tensor_type_text(diags->arena, tensor)) != 0 ||
        (bytes && memcmp(again.data, tensor->data, bytes) != 0))
        fuzz_finding("a tensor changed when it was saved and read again", "");
}

static void append_load(og_text *source, int index, const char *name)
{
    og_append(source, "  w%d = load(\"input\"%s", index, name ? ", \"" : "");
    for (const char *c = name; c && *c; c++)
        og_append(source, "\\x%02x", (unsigned char)*c);
    og_append(source, "%s)\n", name ? "\"" : "");
}

/* The weight is folded, read by a kernel and, if it is a matrix, packed for a product. */
static void append_uses(og_text *source, int index, const og_tensor *tensor)
{
    og_append(source, "  w = cast(w%d, f32)\n  y = y + sum(w.T * x)\n", index);
    if (tensor->rank == 2)
        og_append(source, "  y = y + sum(full([N, w.shape[0]], x) @ w)\n");
}

static void read_tensors(fuzz_case *test)
{
    og_diags *diags = test->diags;
    og_tensor_file *file = og_parse_tensors("input", test->input, diags, OG_NOWHERE);
    if (!file)
        return;
    og_text body = {.arena = diags->arena};
    og_setting setting = {.name = "given"};
    int count = 0;
    og_each (entry, file->entries) {
        og_tensor tensor;
        if (!og_read_tensor(file, entry->name, &tensor, diags, OG_NOWHERE))
            continue;
        check_round_trip(diags, &tensor);
        if (count == 0)
            setting.tensor = og_copy(diags->arena, &tensor, 1, sizeof tensor);
        if (count < MOST_TENSORS_COMPILED) {
            append_load(&body, count, entry->name);
            append_uses(&body, count++, &tensor);
        }
    }
    if (!setting.tensor)
        return;
    test->reached = FUZZ_READ;
    if (test->goal == FUZZ_READ)
        return;
    fuzz_save(diags->arena, "input", test->input);
    og_text source = {.arena = diags->arena};
    og_append(&source,
              "graph g(x: f32[], rows: u8[N], given: %s) -> (y, w0, z) {\n  y = x\n%s  z = given "
              "== w0\n}\n",
              og_tensor_type_text(diags->arena, setting.tensor), body.chars);
    fuzz_compile(test, "main.og", fuzz_bytes_of(source), &setting);
}

/* Both formats are a length of `width` bytes at `at`, a text of that length, and the data. Half the
 * time this changes the text and keeps the length true. Padding lets a shape grow. */
static void mutate_header(fuzz_mutation *mutation, og_bytes input, size_t at, size_t width)
{
    uint64_t length = 0;
    size_t start = at + width;
    if (input.size >= start)
        memcpy(&length, input.data + at, width);
    if (input.size < start || length > input.size - start || fuzz_below(mutation, 2)) {
        fuzz_put(mutation, fuzz_scrambled(mutation, input));
        return;
    }
    fuzz_put(mutation, fuzz_part(input, 0, start));
    fuzz_mutate_text(mutation, fuzz_part(input, start, start + length));
    uint64_t changed = mutation->out.length - start;
    memcpy(mutation->out.chars + at, &changed, width);
    fuzz_put(mutation, fuzz_part(input, start + length, input.size));
    if (fuzz_below(mutation, 8) == 0)
        fuzz_put(mutation, input);
}

static void mutate_npy(fuzz_mutation *mutation, og_bytes input)
{
    enum { VERSION_AT = 6, LENGTH_AT = 8 };
    bool is_first_version = input.size > VERSION_AT && input.data[VERSION_AT] == 1;
    mutate_header(mutation, input, LENGTH_AT, is_first_version ? 2 : 4);
}

static void mutate_safetensors(fuzz_mutation *mutation, og_bytes input)
{
    mutate_header(mutation, input, 0, sizeof(uint64_t));
}

const fuzz_reader fuzz_npy = {"npy", read_tensors, mutate_npy, COMPILED_SHARE};
const fuzz_reader fuzz_safetensors = {"safetensors", read_tensors, mutate_safetensors,
                                      COMPILED_SHARE};
