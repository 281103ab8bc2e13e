#include "codegen/package/weights.h"

#include "codegen/names.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int64_t og_graph_weight_bytes(const og_graph *graph)
{
    return og_round_up(graph->program->weight_bytes, OG_BUFFER_ALIGNMENT);
}

int64_t og_module_weight_bytes(const og_module *module)
{
    int64_t bytes = 0;
    og_each (graph, module->graphs)
        bytes += og_graph_weight_bytes(*graph);
    return bytes;
}

const char *og_weights_symbol(const og_module *module, const og_codegen_options *options)
{
    return og_format(module->arena, "og_weights_of_%s",
                     og_function_name(module->graphs.items[0], options));
}

typedef struct piece {
    int64_t offset, bytes;
    const void *data;
} piece;

typedef OG_LIST(piece) piece_list;

static int by_offset(const void *a, const void *b)
{
    int64_t x = ((const piece *)a)->offset, y = ((const piece *)b)->offset;
    return (x > y) - (x < y);
}

/* In order of their offsets in the data. */
static piece_list list_pieces(const og_module *module)
{
    piece_list pieces = {0};
    int64_t base = 0;
    og_each (graph, module->graphs) {
        og_each (item, (*graph)->program->buffers) {
            const og_buffer *buffer = *item;
            if (buffer->kind != OG_BUFFER_WEIGHT || !buffer->offset)
                continue;
            int64_t bytes = og_tensor_count(buffer->tensor) * og_dtype_bytes(buffer->tensor->dtype);
            if (bytes > 0)
                OG_PUSH(module->arena, pieces,
                        (piece){base + buffer->offset->constant, bytes, buffer->tensor->data});
        }
        base += og_graph_weight_bytes(*graph);
    }
    if (pieces.count)
        qsort(pieces.items, (size_t)pieces.count, sizeof(piece), by_offset);
    return pieces;
}

og_weights_header og_describe_weights(const og_module *module, const char *file)
{
    og_weights_header header = {.version = OG_WEIGHTS_VERSION,
                                .bytes = (uint64_t)og_module_weight_bytes(module)};
    memcpy(header.magic, OG_WEIGHTS_MAGIC, sizeof header.magic);
    if (!file)
        return header;
    snprintf(header.file, sizeof header.file, "%s", file);
    piece_list pieces = list_pieces(module);
    og_each (next, pieces) {
        header.fingerprint = og_hash(&next->offset, sizeof next->offset, header.fingerprint);
        header.fingerprint = og_hash(next->data, (size_t)next->bytes, header.fingerprint);
    }
    return header;
}

static bool write_zeros(og_output *output, int64_t count)
{
    static const char zeros[1024];
    assert(count >= 0);
    for (; count > 0; count -= (int64_t)sizeof zeros)
        if (!og_write_output(output, zeros,
                             count < (int64_t)sizeof zeros ? (size_t)count : sizeof zeros))
            return false;
    return true;
}

bool og_write_weight_data(og_output *output, const og_module *module)
{
    piece_list pieces = list_pieces(module);
    int64_t written = 0;
    og_each (next, pieces) {
        if (next != pieces.items && next->offset == next[-1].offset)
            continue; /* two buffers show one tensor */
        if (!write_zeros(output, next->offset - written) ||
            !og_write_output(output, next->data, (size_t)next->bytes))
            return false;
        written = next->offset + next->bytes;
    }
    return write_zeros(output, og_module_weight_bytes(module) - written);
}

bool og_write_weight_file(og_output *output, const og_module *module,
                          const og_weights_header *header)
{
    og_weights_header nameless = *header;
    memset(nameless.file, 0, sizeof nameless.file);
    return og_write_output(output, &nameless, sizeof nameless) &&
           og_write_weight_data(output, module);
}

og_text og_weight_block(const og_module *module, const og_weights_header *header)
{
    size_t bytes = sizeof *header + (header->file[0] ? 0 : header->bytes);
    char *block = OG_ARRAY(module->arena, char, bytes);
    memcpy(block, header, sizeof *header);
    piece_list pieces = header->file[0] ? (piece_list){0} : list_pieces(module);
    og_each (next, pieces)
        memcpy(block + sizeof *header + next->offset, next->data, (size_t)next->bytes);
    return (og_text){.chars = block, .length = bytes};
}
