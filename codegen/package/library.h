/* A library that is being put together, for link.c and the linker of each system. */
#ifndef OG_CODEGEN_PACKAGE_LIBRARY_H
#define OG_CODEGEN_PACKAGE_LIBRARY_H

#include "codegen/options.h"
#include "codegen/package/archive.h"
#include "codegen/package/carried.h"
#include "runtime/abi.h"

typedef struct og_package {
    og_module *module;
    const og_codegen_options *options;
    og_arena *arena;
    og_diags *diags;
    bool uses_mpi;
    og_weights_header weights;   /* `bytes` is 0 if there are none */
    OG_LIST(og_member) objects;  /* the graphs' code first */
    OG_LIST(og_output *) inputs; /* files made for the linker */
    OG_LIST(og_output *) files;  /* those that are to appear beside it */
} og_package;

typedef struct og_architecture_name {
    const char *own, *debian;
} og_architecture_name;

extern const og_architecture_name og_architecture_names[];

/* One that is carried for the library's target, or NULL. */
const og_embedded_file *og_runtime_file(const og_package *lib, const char *name);

const char *og_file_name(const char *path);
const char *og_with_extension(og_arena *arena, const char *path, const char *extension);
bool og_add_file(og_package *lib, const char *path, const og_text *contents);

/* elf.c */
bool og_write_shared_object(og_package *lib, og_output *output);
bool og_join_with_weights(og_package *lib, og_output *output);

/* lld.c */
bool og_write_dll(og_package *lib, og_output *output);
bool og_write_wasm_module(og_package *lib, og_output *output);

#endif
