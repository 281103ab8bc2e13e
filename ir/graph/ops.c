#include "ir/graph/ops.h"

#include <assert.h>
#include <math.h>

const og_op_info og_ops[OG_OP_COUNT] = {
#define X(id, spelling, operands, class, kinds, doc) {spelling, operands, class, kinds, doc},
    OG_OPS(X)
#undef X
};

og_scalar og_identity(og_op combine, og_dtype dtype)
{
    if (combine == OG_ADD || combine == OG_MUL)
        return og_scalar_from_int(dtype, combine == OG_MUL);
    assert(combine == OG_MINIMUM || combine == OG_MAXIMUM);
    if (dtype == OG_BOOL)
        return (og_scalar){dtype, combine == OG_MINIMUM};
    return og_scalar_from_float(dtype, combine == OG_MINIMUM ? INFINITY : -INFINITY);
}
