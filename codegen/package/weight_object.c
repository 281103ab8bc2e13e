/* Writes weights as an ELF object, so that they never pass through LLVM. */
#include "codegen/package/weights.h"

#include <assert.h>
#include <elf.h>
#include <stdio.h>
#include <string.h>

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
        og_round_up((int64_t)(strings_offset + strings.length), OG_BUFFER_ALIGNMENT);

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
           (header->file[0] || og_write_weight_data(output, module));
}
