/* The built-ins of neural networks. Each takes the arguments of its row in network_table.c. */
#ifndef OG_FRONTEND_BUILTINS_NETWORK_H
#define OG_FRONTEND_BUILTINS_NETWORK_H

#include "frontend/elaborate/elaborate.h"
#include "ir/build/axes.h"

og_datum og_conv(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_conv_transpose(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_pool_windows(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_batch_norm(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_attention(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_einsum(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_take_along_axis(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_scatter_along_axis(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_gather_nd(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_scatter_nd(og_elaborator *elaborator, const og_datum *arguments);

#endif
