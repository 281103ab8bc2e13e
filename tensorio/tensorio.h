/* Tensors in files: .npy, .npz and safetensors. */
#ifndef OG_TENSORIO_TENSORIO_H
#define OG_TENSORIO_TENSORIO_H

#include "ir/type/dtype.h"
#include "support/diag.h"
#include "support/map.h"
#include "tensorio/output.h"

typedef struct og_bytes {
    const unsigned char *data;
    size_t size;
} og_bytes;

/* The contents of a file, read-only, for as long as the diagnostics' arena lives. A regular file
 * is mapped, and anything else is read. Errors, here and below, name the file and point at `span`.
 */
bool og_map_file(const char *path, og_bytes *contents, og_diags *diags, og_span span);

typedef struct og_named_tensor {
    const char *name; /* NULL for the one tensor of a .npy file */
    og_tensor tensor; /* its `path` and `key` are NULL; in a .npz, filled only once asked for */
    og_bytes member;  /* in a .npz, the stored bytes until then */
    uint64_t member_size;
    uint32_t member_checksum;
    bool compressed;
    const char *refusal; /* why it cannot be read, such as an unknown dtype; else NULL */
} og_named_tensor;

/* Open one for each file, and ask it for any number of tensors. It lives in the arena. */
typedef struct og_tensor_file {
    og_arena *arena; /* which also keeps what has been unpacked */
    const char *path;
    OG_LIST(og_named_tensor) entries; /* in the file's order */
    og_map by_name;
} og_tensor_file;

/* The format is told from the contents. Returns NULL after reporting an error. */
og_tensor_file *og_open_tensors(const char *path, og_diags *diags, og_span span);
/* The same for bytes in memory, which must outlive the result. `path` is only for messages. */
og_tensor_file *og_parse_tensors(const char *path, og_bytes contents, og_diags *diags,
                                 og_span span);

bool og_has_tensor(const og_tensor_file *file, const char *name);

/* A NULL `name` asks for the file's only tensor. The data is the file's own, and so may be
 * unaligned, unless it had to be inflated, byte-swapped or reordered. */
bool og_read_tensor(og_tensor_file *file, const char *name, og_tensor *tensor, og_diags *diags,
                    og_span span);

/* "f32[2, 3]" */
const char *og_tensor_type_text(og_arena *arena, const og_tensor *tensor);

/* The size of the tensor's data. False if that, or the product of its nonzero extents, overflows.
 */
bool og_checked_tensor_bytes(const og_tensor *tensor, uint64_t *bytes);

static inline size_t og_tensor_bytes(const og_tensor *tensor)
{
    return (size_t)og_tensor_count(tensor) * (size_t)og_dtype_bytes(tensor->dtype);
}

/* A file may hold any nonzero byte for true, whereas generated code relies on 1. Gives a bool
 * tensor a clean copy of its data if it needs one. */
void og_normalise_booleans(og_arena *arena, og_tensor *tensor);

/* Everything in a .npy file that comes before the data. NumPy has no bf16, so it is written as
 * two-byte voids, as ml_dtypes does, and those are read back as bf16. */
og_text og_npy_header(og_arena *arena, const og_tensor *tensor);

/* These write to an output that the caller then publishes. */
bool og_write_npy(og_output *output, const og_tensor *tensor);
/* Only the `name` and `tensor` of each entry are read. */
bool og_write_safetensors(og_output *output, const og_named_tensor *entries, int count);

#endif
