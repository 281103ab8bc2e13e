/* Data that a user gives in another dtype than the graph takes. */
#ifndef OG_TENSORIO_CONVERT_H
#define OG_TENSORIO_CONVERT_H

#include "ir/type/dtype.h"
#include "support/diag.h"

/* `given` in `dtype`: itself, or a copy and a note that calls it `name`. Floats round to floats,
 * and integers go to integers that hold them. Anything else is an error at `span`, and NULL. */
const og_tensor *og_convert_tensor(const og_tensor *given, og_dtype dtype, const char *name,
                                   og_diags *diags, og_span span);

#endif
