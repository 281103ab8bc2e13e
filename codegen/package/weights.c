#include "codegen/package/weights.h"

#include "codegen/names.h"

#include <assert.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int64_t round_up(int64_t bytes, int64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

int64_t og_graph_weight_bytes(const og_graph *graph)
{
    return round_up(graph->program->weight_bytes, OG_BUFFER_ALIGNMENT);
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

static bool write_data(og_output *output, const og_module *module)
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
    return og_write_output(output, &nameless, sizeof nameless) && write_data(output, module);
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

enum { SYMBOL_SECTION = 1, STRING_SECTION, STACK_SECTION, BLOCK_SECTION };

/* GNU ld reads a section whole. */
enum { SLICE_BYTES = 16 << 20 };

/* An object file is this, the headers of the block's sections, the strings, padding, the block. */
typedef struct object_start {
    Elf64_Ehdr file;
    Elf64_Sym symbols[2];
    Elf64_Shdr sections[BLOCK_SECTION];
} object_start;

static Elf64_Word add_string(og_text *strings, const char *text)
{
    size_t offset = strings->length;
    og_append_bytes(strings, text, strlen(text) + 1);
    return (Elf64_Word)offset;
}

static int64_t block_bytes(const og_weights_header *header)
{
    return (int64_t)(sizeof *header + (header->file[0] ? 0 : header->bytes));
}

/* Everything before the block. */
static og_text object_prologue(const og_module *module, const og_codegen_options *options,
                               const og_weights_header *header, bool sliced)
{
    int64_t bytes = block_bytes(header), slice = sliced ? SLICE_BYTES : bytes;
    int64_t slices = (bytes + slice - 1) / slice;
    bool x86 = options->target.architecture == OG_X86_64;
    object_start start = {.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                                               ELFDATA2LSB, EV_CURRENT},
                                   .e_type = ET_REL,
                                   .e_machine = x86 ? EM_X86_64 : EM_AARCH64,
                                   .e_version = EV_CURRENT,
                                   .e_shoff = offsetof(object_start, sections),
                                   .e_ehsize = sizeof(Elf64_Ehdr),
                                   .e_shentsize = sizeof(Elf64_Shdr),
                                   .e_shnum = (Elf64_Half)(BLOCK_SECTION + slices),
                                   .e_shstrndx = STRING_SECTION}};
    og_text strings = {.arena = module->arena};
    add_string(&strings, "");
    start.symbols[1] =
        (Elf64_Sym){.st_name = add_string(&strings, og_weights_symbol(module, options)),
                    .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT),
                    .st_other = STV_HIDDEN,
                    .st_shndx = BLOCK_SECTION,
                    .st_size = (Elf64_Xword)bytes};
    start.sections[SYMBOL_SECTION] = (Elf64_Shdr){.sh_name = add_string(&strings, ".symtab"),
                                                  .sh_type = SHT_SYMTAB,
                                                  .sh_offset = offsetof(object_start, symbols),
                                                  .sh_size = sizeof start.symbols,
                                                  .sh_link = STRING_SECTION,
                                                  .sh_info = 1,
                                                  .sh_addralign = 8,
                                                  .sh_entsize = sizeof(Elf64_Sym)};
    /* Without this, a linker takes the object to need an executable stack. */
    start.sections[STACK_SECTION] =
        (Elf64_Shdr){.sh_name = add_string(&strings, ".note.GNU-stack"), .sh_type = SHT_PROGBITS};
    /* "Large" data is laid out last, so it cannot push code out of 32-bit reach of its own data. */
    Elf64_Word block_name = add_string(&strings, x86 ? ".lrodata" : ".rodata");
    Elf64_Word strings_name = add_string(&strings, ".strtab");
    size_t strings_offset = sizeof start + (size_t)slices * sizeof(Elf64_Shdr);
    start.sections[STRING_SECTION] = (Elf64_Shdr){.sh_name = strings_name,
                                                  .sh_type = SHT_STRTAB,
                                                  .sh_offset = strings_offset,
                                                  .sh_size = strings.length};
    int64_t block_offset =
        round_up((int64_t)(strings_offset + strings.length), OG_BUFFER_ALIGNMENT);

    og_text prologue = {.arena = module->arena};
    og_append_bytes(&prologue, &start, sizeof start);
    for (int64_t done = 0; done < bytes; done += slice) {
        Elf64_Shdr section = {.sh_name = block_name,
                              .sh_type = SHT_PROGBITS,
                              .sh_flags = SHF_ALLOC,
                              .sh_offset = (Elf64_Off)(block_offset + done),
                              .sh_size = (Elf64_Xword)(bytes - done < slice ? bytes - done : slice),
                              .sh_addralign = OG_BUFFER_ALIGNMENT};
        og_append_bytes(&prologue, &section, sizeof section);
    }
    og_append_bytes(&prologue, strings.chars, strings.length);
    while ((int64_t)prologue.length < block_offset)
        og_append_bytes(&prologue, "", 1);
    return prologue;
}

int64_t og_weight_object_bytes(const og_module *module, const og_codegen_options *options,
                               const og_weights_header *header)
{
    return (int64_t)object_prologue(module, options, header, false).length + block_bytes(header);
}

bool og_write_weight_object(og_output *output, const og_module *module,
                            const og_codegen_options *options, const og_weights_header *header,
                            bool sliced)
{
    og_text prologue = object_prologue(module, options, header, sliced);
    return og_write_output(output, prologue.chars, prologue.length) &&
           og_write_output(output, header, sizeof *header) &&
           (header->file[0] || write_data(output, module));
}
