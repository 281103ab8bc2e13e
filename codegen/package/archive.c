#include "codegen/package/archive.h"

#include <elf.h>
#include <inttypes.h>
#include <string.h>

static const char magic[] = "!<arch>\n";
enum { MEMBER_HEADER_BYTES = 60 };

typedef struct symbol_index {
    og_text names;
    OG_LIST(int) members;
} symbol_index;

static void add_symbol(symbol_index *index, const char *name, int member)
{
    og_append_bytes(&index->names, name, strlen(name) + 1);
    OG_PUSH(index->names.arena, index->members, member);
}

/* The objects are our own, so they are sound, but they need not be aligned. */
static Elf64_Shdr read_section(const char *object, unsigned number)
{
    Elf64_Ehdr file;
    Elf64_Shdr section = {0};
    memcpy(&file, object, sizeof file);
    if (number < file.e_shnum)
        memcpy(&section, object + file.e_shoff + number * sizeof section, sizeof section);
    return section;
}

static void add_defined_symbols(symbol_index *index, const char *object, int member)
{
    Elf64_Shdr table;
    unsigned number = 1;
    do
        table = read_section(object, number++);
    while (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_NULL);
    const char *strings = object + read_section(object, table.sh_link).sh_offset;
    for (size_t i = table.sh_info; i < table.sh_size / sizeof(Elf64_Sym); i++) {
        Elf64_Sym symbol;
        memcpy(&symbol, object + table.sh_offset + i * sizeof symbol, sizeof symbol);
        if (symbol.st_shndx != SHN_UNDEF)
            add_symbol(index, strings + symbol.st_name, member);
    }
}

static void append_big_endian(og_text *out, int64_t value)
{
    unsigned char bytes[] = {value >> 24, value >> 16, value >> 8, value};
    og_append_bytes(out, bytes, sizeof bytes);
}

/* With no date and no owner, so that two builds give the same bytes. */
static bool write_member(og_output *output, const og_member *member)
{
    og_arena *arena = output->diags->arena;
    const char *header =
        og_format(arena, "%-16s%-12d%-6d%-6d%-8d%-10" PRId64 "`\n",
                  og_format(arena, "%s/", member->name), 0, 0, 0, 644, member->size);
    if (!og_write_output(output, header, MEMBER_HEADER_BYTES))
        return false;
    return !member->bytes || (og_write_output(output, member->bytes, (size_t)member->size) &&
                              og_write_output(output, "\n", (size_t)member->size % 2));
}

static int64_t room_for(int64_t size)
{
    return MEMBER_HEADER_BYTES + size + size % 2;
}

bool og_write_archive(og_output *output, const og_member *members, int count)
{
    og_arena *arena = output->diags->arena;
    symbol_index index = {.names.arena = arena};
    for (int i = 0; i < count; i++)
        if (members[i].bytes)
            add_defined_symbols(&index, members[i].bytes, i);
        else
            add_symbol(&index, members[i].symbol, i);

    int64_t *offsets = OG_ARRAY(arena, int64_t, count);
    offsets[0] = (int64_t)strlen(magic) +
                 room_for(4 * (1 + index.members.count) + (int64_t)index.names.length);
    for (int i = 1; i < count; i++)
        offsets[i] = offsets[i - 1] + room_for(members[i - 1].size);

    og_text table = {.arena = arena};
    append_big_endian(&table, index.members.count);
    og_each (member, index.members)
        append_big_endian(&table, offsets[*member]);
    og_append_bytes(&table, index.names.chars, index.names.length);

    bool ok = og_write_output(output, magic, strlen(magic)) &&
              write_member(output, &(og_member){"", (int64_t)table.length, table.chars, NULL});
    for (int i = 0; i < count && ok; i++)
        ok = write_member(output, &members[i]);
    return ok;
}
