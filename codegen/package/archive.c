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

static void add_elf_symbols(symbol_index *index, const char *object, int member)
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

static uint32_t little_endian(const char *bytes, size_t count)
{
    uint32_t value = 0;
    memcpy(&value, bytes, count);
    return value;
}

/* A symbol is its name or where that is, a value, a section, a type, a class, and the number of
 * further records that belong to it. */
static void add_coff_symbols(symbol_index *index, const char *object, int member)
{
    enum { RECORD = 18, SHORT_NAME = 8, SECTION = 12, CLASS = 16, FURTHER = 17, EXTERNAL = 2 };
    const char *symbol = object + little_endian(object + 8, 4);
    const char *strings = symbol + (size_t)RECORD * little_endian(object + 12, 4);
    for (; symbol < strings; symbol += RECORD * (1 + little_endian(symbol + FURTHER, 1)))
        if (symbol[CLASS] == EXTERNAL && little_endian(symbol + SECTION, 2))
            add_symbol(index,
                       little_endian(symbol, 4)
                           ? og_format(index->names.arena, "%.*s", SHORT_NAME, symbol)
                           : strings + little_endian(symbol + 4, 4),
                       member);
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
        if (!members[i].bytes)
            add_symbol(&index, members[i].symbol, i);
        else if (memcmp(members[i].bytes, ELFMAG, SELFMAG) == 0)
            add_elf_symbols(&index, members[i].bytes, i);
        else
            add_coff_symbols(&index, members[i].bytes, i);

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
