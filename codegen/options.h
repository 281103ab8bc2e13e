/* What code generation is asked for. No LLVM type appears here. */
#ifndef OG_CODEGEN_OPTIONS_H
#define OG_CODEGEN_OPTIONS_H

#include "ir/program/program.h"
#include "target/target.h"

typedef struct og_codegen_options {
    og_target target;
    const char *prefix;    /* before every C name; never NULL */
    bool unoptimised;      /* -O0: quick to compile, and through other parts of LLVM */
    bool debug_info;       /* map kernels to their source lines */
    bool separate_weights; /* in a mapped file beside the library */
    bool groups_state;     /* the header offers in-place tensors as one struct, however few */
    bool anonymous;        /* only the descriptor is exported, so any graph name will do */
    bool profile;          /* the body reports the start of each step: see og_call_mark */
} og_codegen_options;

typedef enum og_code_form { OG_CODE_OBJECT, OG_CODE_LLVM, OG_CODE_ASM, OG_CODE_PTX } og_code_form;

typedef OG_LIST(og_text) og_object_list;

#endif
