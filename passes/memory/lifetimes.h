/* When each buffer is live. */
#ifndef OG_PASSES_MEMORY_LIFETIMES_H
#define OG_PASSES_MEMORY_LIFETIMES_H

#include "ir/program/program.h"

/* A temporary that is used both inside and outside a loop or a branch is live throughout it. */
void og_find_lifetimes(og_program *program);

/* For each step that opens a block, the one that closes it; for any other, itself. */
int *og_match_steps(const og_program *program);

#endif
