/* Fills the locals of a matrix product. */
#ifndef OG_CODEGEN_CPU_STAGING_H
#define OG_CODEGEN_CPU_STAGING_H

#include "codegen/cpu/task.h"

/* The loops that it does not run itself must have their values. */
void og_emit_staging(og_task *task, const og_staging *staging);

#endif
