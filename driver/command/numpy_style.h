/* Tensors as text, the way NumPy's print() lays them out with its default options. */
#ifndef OG_DRIVER_COMMAND_NUMPY_STYLE_H
#define OG_DRIVER_COMMAND_NUMPY_STYLE_H

#include "ir/type/dtype.h"
#include "support/arena.h"

/* With no newline at the end. Large tensors are summarised. */
void og_print_like_numpy(og_text *out, const og_tensor *tensor);

#endif
