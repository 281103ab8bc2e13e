/* NumPy's .npz: a zip archive of .npy files. A member is used where it lies, or is inflated when it
 * is asked for.
 *
 * The directory is read here because libzip does not say where a member lies, and Debian's minizip
 * misreads the zip64 fields that NumPy writes once an archive passes 2 GiB. */
#include "tensorio/formats.h"

#include <limits.h>
#include <string.h>
#include <zlib.h>

/* Deflate can do no better, so a member that claims more is damaged. */
enum { BEST_COMPRESSION = 1032 };

enum { ENCRYPTED_FLAG = 1, STORED = 0, ZIP64_EXTRA = 1, LONGEST_COMMENT = 0xffff };
enum { END_BYTES = 22, ZIP64_LOCATOR_BYTES = 20 };

static const char damaged[] = "is damaged or cut short";

/* Reading past the end gives zeros and sets `failed`, so a record needs only one check. */
typedef struct cursor {
    og_bytes bytes;
    uint64_t at;
    bool failed;
} cursor;

static og_bytes take(cursor *from, uint64_t size)
{
    from->failed |= from->at > from->bytes.size || size > from->bytes.size - from->at;
    if (from->failed)
        return (og_bytes){from->bytes.data, 0};
    from->at += size;
    return (og_bytes){from->bytes.data + from->at - size, size};
}

static uint64_t take_number(cursor *from, size_t width)
{
    uint64_t number = 0;
    og_bytes stored = take(from, width);
    memcpy(&number, stored.data, stored.size);
    return number;
}

static void expect(cursor *from, const char signature[4])
{
    og_bytes found = take(from, 4);
    from->failed |= found.size != 4 || memcmp(found.data, signature, 4) != 0;
}

static cursor record_at(og_bytes archive, uint64_t offset, const char signature[4])
{
    cursor record = {.bytes = archive, .at = offset};
    expect(&record, signature);
    return record;
}

/* The archive ends with a record that locates the directory, and then a comment. Where its fields
 * are too narrow, a locator just before it leads to a wider copy. */
static cursor find_directory(og_bytes archive, uint64_t *count)
{
    cursor end = {.bytes = archive, .failed = true};
    for (size_t back = END_BYTES;
         end.failed && back <= END_BYTES + LONGEST_COMMENT && back <= archive.size; back++)
        end = record_at(archive, archive.size - back, "PK\5\6");
    cursor locator = record_at(archive, end.at - 4 - ZIP64_LOCATOR_BYTES, "PK\6\7");
    bool is_wide = !end.failed && !locator.failed;
    if (is_wide) {
        take(&locator, 4); /* a disk's number */
        end = record_at(archive, take_number(&locator, 8), "PK\6\6");
    }
    take(&end, is_wide ? 28 : 6); /* versions, and counts for archives of several disks */
    *count = take_number(&end, is_wide ? 8 : 2);
    take(&end, is_wide ? 8 : 4); /* the directory's size */
    uint64_t offset = take_number(&end, is_wide ? 8 : 4);
    return (cursor){archive, offset, end.failed};
}

/* Empty if there is none. */
static cursor find_zip64_extra(og_bytes extras)
{
    for (cursor list = {.bytes = extras}; !list.failed;) {
        uint64_t kind = take_number(&list, 2);
        og_bytes contents = take(&list, take_number(&list, 2));
        if (kind == ZIP64_EXTRA)
            return (cursor){.bytes = contents};
    }
    return (cursor){.bytes = {extras.data, 0}};
}

/* A field of all ones stands for the next number of the zip64 extra. */
static uint64_t widen(uint64_t field, cursor *zip64)
{
    return field == UINT32_MAX ? take_number(zip64, 8) : field;
}

static const char *tensor_name(og_arena *arena, og_bytes file_name)
{
    size_t length = file_name.size;
    if (length >= 4 && memcmp(file_name.data + length - 4, ".npy", 4) == 0)
        length -= 4;
    return memcpy(og_alloc(arena, length + 1, 1), file_name.data, length);
}

static bool read_entry(og_arena *arena, cursor *directory, og_named_tensor *entry)
{
    expect(directory, "PK\1\2");
    take(directory, 4); /* versions */
    uint64_t flags = take_number(directory, 2);
    uint64_t method = take_number(directory, 2);
    take(directory, 4); /* a date */
    uint64_t checksum = take_number(directory, 4);
    uint64_t packed_size = take_number(directory, 4);
    uint64_t size = take_number(directory, 4);
    uint64_t name_length = take_number(directory, 2);
    uint64_t extras_length = take_number(directory, 2);
    uint64_t comment_length = take_number(directory, 2);
    take(directory, 8); /* a disk's number, and attributes */
    uint64_t offset = take_number(directory, 4);
    og_bytes name = take(directory, name_length);
    cursor zip64 = find_zip64_extra(take(directory, extras_length));
    take(directory, comment_length);
    size = widen(size, &zip64);
    packed_size = widen(packed_size, &zip64);
    offset = widen(offset, &zip64);

    cursor member = record_at(directory->bytes, offset, "PK\3\4");
    take(&member, 22); /* what the directory said already */
    name_length = take_number(&member, 2);
    extras_length = take_number(&member, 2);
    take(&member, name_length + extras_length);
    *entry = (og_named_tensor){.name = tensor_name(arena, name),
                               .member = take(&member, packed_size),
                               .member_size = size,
                               .member_checksum = (uint32_t)checksum,
                               .compressed = method == Z_DEFLATED};
    if ((flags & ENCRYPTED_FLAG) || (method != STORED && method != Z_DEFLATED))
        entry->refusal = "is encrypted, or compressed by a method other than deflate";
    return !directory->failed && !zip64.failed && !member.failed;
}

const char *og_list_npz(og_arena *arena, og_bytes contents, og_tensor_file *file)
{
    uint64_t count;
    cursor directory = find_directory(contents, &count);
    for (uint64_t i = 0; i < count; i++) {
        og_named_tensor entry;
        if (!read_entry(arena, &directory, &entry))
            return damaged;
        const char *leaf = strrchr(entry.name, '/');
        if (leaf && strcmp(leaf, "/data.pkl") == 0)
            return "is a PyTorch checkpoint: save its tensors as safetensors or .npz";
        OG_PUSH(arena, file->entries, entry);
    }
    return directory.failed ? damaged : NULL;
}

/* zlib counts in 32 bits, so longer members go through it in parts. */
static uInt next_part(uint64_t remaining)
{
    return remaining < UINT_MAX ? (uInt)remaining : UINT_MAX;
}

static bool inflate_whole(og_bytes packed, unsigned char *plain, uint64_t size)
{
    z_stream stream = {.next_in = (Bytef *)packed.data, .next_out = plain};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return false;
    int status;
    do {
        stream.avail_in = next_part(packed.size - stream.total_in);
        stream.avail_out = next_part(size - stream.total_out);
        status = inflate(&stream, Z_NO_FLUSH);
    } while (status == Z_OK);
    bool whole = status == Z_STREAM_END && stream.total_out == size;
    inflateEnd(&stream);
    return whole;
}

const char *og_unpack_npz_member(og_arena *arena, og_named_tensor *entry)
{
    og_bytes member = entry->member;
    entry->member.data = NULL;
    if (entry->compressed) {
        if (entry->member_size / BEST_COMPRESSION > member.size)
            return damaged;
        unsigned char *plain = og_alloc(arena, entry->member_size + 1, 1);
        if (!inflate_whole(member, plain, entry->member_size))
            return damaged;
        member = (og_bytes){plain, entry->member_size};
    }
    if (crc32_z(0, member.data, member.size) != entry->member_checksum)
        return damaged;
    return og_parse_npy(arena, member, &entry->tensor);
}
