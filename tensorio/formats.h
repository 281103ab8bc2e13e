/* The readers of each format, for tensorio.c. */
#ifndef OG_TENSORIO_FORMATS_H
#define OG_TENSORIO_FORMATS_H

#include "tensorio/tensorio.h"

/* Each returns NULL, or what is wrong with the bytes as the rest of a sentence about the file. */
const char *og_parse_npy(og_arena *arena, og_bytes contents, og_tensor *tensor);
const char *og_list_npz(og_arena *arena, og_bytes contents, og_tensor_file *file);
const char *og_unpack_npz_member(og_arena *arena, og_named_tensor *entry);
const char *og_list_safetensors(og_arena *arena, og_bytes contents, og_tensor_file *file);

#endif
