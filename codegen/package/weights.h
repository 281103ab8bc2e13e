/* A module's weights, which on Linux go straight from their tensors to a file, not through LLVM.
 * They are one block: an og_weights_header (runtime/abi.h), then each graph's in turn. */
#ifndef OG_CODEGEN_PACKAGE_WEIGHTS_H
#define OG_CODEGEN_PACKAGE_WEIGHTS_H

#include "codegen/options.h"
#include "runtime/abi.h"
#include "tensorio/output.h"

static inline int64_t og_round_up(int64_t bytes, int64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/* The room that a graph takes in the block, and that all of them do. */
int64_t og_graph_weight_bytes(const og_graph *graph);
int64_t og_module_weight_bytes(const og_module *module);

/* The hidden symbol at the start of the block. */
const char *og_weights_symbol(const og_module *module, const og_codegen_options *options);

/* `file` is the name, without a folder, of the file that will hold the data; NULL to embed it. */
og_weights_header og_describe_weights(const og_module *module, const char *file);

bool og_write_weight_data(og_output *output, const og_module *module);
bool og_write_weight_file(og_output *output, const og_module *module,
                          const og_weights_header *header);

/* The header, and the data if that is embedded: for formats whose objects only LLVM writes. */
og_text og_weight_block(const og_module *module, const og_weights_header *header);

/* An ELF object that defines og_weights_symbol: the header, and the data if that is embedded.
 * A `sliced` one has many small sections, which spares a linker memory. It is for our own links
 * only, since --gc-sections would drop all but the first. The size is that of an unsliced one. */
int64_t og_weight_object_bytes(const og_module *module, const og_codegen_options *options,
                               const og_weights_header *header);
bool og_write_weight_object(og_output *output, const og_module *module,
                            const og_codegen_options *options, const og_weights_header *header,
                            bool sliced);

#endif
