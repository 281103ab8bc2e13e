#include "frontend/builtins/builtins.h"
#include "frontend/builtins/network.h"

const og_builtin og_network_builtins[] = {
    {"conv", "x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1", og_conv,
     "Cross-correlates x: [N, C, ...] with weight: [M, C / groups, ...] over 1 to 6 spatial axes, "
     "giving [N, M, ...]. `stride` and `dilation` are one number, or one for each spatial axis. "
     "So is `padding`, whose entries may also be [before, after]; or it is \"valid\", \"same\" or "
     "\"same_lower\", which puts an odd element first."},
    {"conv_transpose",
     "x, weight, bias=None, stride=1, padding=0, output_padding=0, dilation=1, groups=1",
     og_conv_transpose,
     "The transpose of `conv`, with weight: [C, M / groups, ...]. `padding` is cut from the "
     "result, and `output_padding` is added at its far end."},
    {"_pool_windows", "x, kernel, stride, padding, dilation, ceil_mode, border, overhang",
     og_pool_windows,
     "The windows of x: [N, C, ...] as [N, ..., C, kernel...]. `border` fills the padding, and "
     "`overhang` what `ceil_mode` adds beyond it."},
    {"_batch_norm", "x, weight, bias, mean, var, eps", og_batch_norm, NULL},
    {"_attention", "q, k, v, scale, mask, causal", og_attention, NULL},
    {"einsum", "equation, *operands", og_einsum,
     "Einstein summation, as in NumPy. Operands are contracted in pairs, from the left."},
    {"take_along_axis", "x, indices, axis=-1", og_take_along_axis,
     "One element of x for each of `indices`, which has x's rank and gives the position along "
     "`axis`. On the other axes it may be shorter than x."},
    {"scatter_along_axis", "x, indices, updates, axis=-1, combine=\"replace\"",
     og_scatter_along_axis,
     "x with `updates` put where `take_along_axis` would read, in order. `combine` is \"replace\", "
     "\"add\", \"mul\", \"minimum\" or \"maximum\"."},
    {"gather_nd", "x, indices, batch_dims=0", og_gather_nd,
     "The slices of x whose leading coordinates lie along the last axis of `indices`. The first "
     "`batch_dims` axes are shared."},
    {"scatter_nd", "x, indices, updates, combine=\"replace\"", og_scatter_nd,
     "x with `updates` put where `gather_nd` would read, in order. `combine` is as for "
     "`scatter_along_axis`."},
    {0},
};
