/* An empty tensor may have other extents that are huge, as f32[10^9, 0] has, and its rows' maxima
 * would take seconds to find and then never be read. */
#ifndef OG_PASSES_SCHEDULE_EMPTY_H
#define OG_PASSES_SCHEDULE_EMPTY_H

#include "ir/program/program.h"

/* Sets each kernel step's `needed`. */
void og_skip_unneeded_steps(og_program *program);

#endif
