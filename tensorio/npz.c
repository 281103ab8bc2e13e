/* NumPy's .npz: a zip archive of .npy files. minizip finds the members, and each is inflated only
 * when it is asked for. */
#include "tensorio/formats.h"

#include <limits.h>
#include <minizip/unzip.h>
#include <string.h>

/* Deflate can do no better, so a member that claims more is damaged. */
enum { BEST_COMPRESSION = 1032, ENCRYPTED_FLAG = 1 };

static const char damaged[] = "is damaged or cut short";

typedef struct archive {
    og_bytes contents;
    uint64_t position;
    unzFile handle;
} archive;

static voidpf open_archive(voidpf state, const void *path, int mode)
{
    (void)path, (void)mode;
    return state;
}

static uLong read_archive(voidpf state, voidpf stream, void *buffer, uLong size)
{
    (void)stream;
    archive *zip = state;
    if (size > zip->contents.size - zip->position)
        size = zip->contents.size - zip->position;
    memcpy(buffer, zip->contents.data + zip->position, size);
    zip->position += size;
    return size;
}

static ZPOS64_T tell_archive(voidpf state, voidpf stream)
{
    (void)stream;
    return ((archive *)state)->position;
}

static long seek_archive(voidpf state, voidpf stream, ZPOS64_T offset, int origin)
{
    (void)stream;
    archive *zip = state;
    offset += origin == ZLIB_FILEFUNC_SEEK_CUR   ? zip->position
              : origin == ZLIB_FILEFUNC_SEEK_END ? zip->contents.size
                                                 : 0;
    if (offset > zip->contents.size)
        return -1;
    zip->position = offset;
    return 0;
}

static int no_error(voidpf state, voidpf stream)
{
    (void)state, (void)stream;
    return 0;
}

static void close_archive(void *resource)
{
    archive *zip = resource;
    if (zip->handle)
        unzClose(zip->handle);
}

static bool describe_member(og_arena *arena, archive *zip, og_named_tensor *entry)
{
    unz_file_info64 info;
    if (unzGetCurrentFileInfo64(zip->handle, &info, NULL, 0, NULL, 0, NULL, 0) != UNZ_OK)
        return false;
    char *name = og_alloc(arena, info.size_filename + 1, 1);
    if (unzGetCurrentFileInfo64(zip->handle, NULL, name, info.size_filename, NULL, 0, NULL, 0))
        return false;
    size_t length = strlen(name);
    if (length >= 4 && strcmp(name + length - 4, ".npy") == 0)
        name[length - 4] = '\0';

    *entry = (og_named_tensor){.name = name,
                               .member_size = info.uncompressed_size,
                               .member_checksum = (uint32_t)info.crc,
                               .compressed = info.compression_method == Z_DEFLATED};
    if ((info.flag & ENCRYPTED_FLAG) || (info.compression_method && !entry->compressed)) {
        entry->refusal = "is encrypted, or compressed by a method other than deflate";
        return true;
    }
    if (unzOpenCurrentFile2(zip->handle, NULL, NULL, true) != UNZ_OK)
        return false;
    uint64_t offset = unzGetCurrentFileZStreamPos64(zip->handle);
    unzCloseCurrentFile(zip->handle);
    if (offset > zip->contents.size || info.compressed_size > zip->contents.size - offset)
        return false;
    entry->member = (og_bytes){zip->contents.data + offset, info.compressed_size};
    return true;
}

const char *og_list_npz(og_arena *arena, og_bytes contents, og_tensor_file *file)
{
    archive *zip = OG_NEW(arena, archive);
    zip->contents = contents;
    og_arena_defer(arena, close_archive, zip);
    zlib_filefunc64_def access = {.zopen64_file = open_archive,
                                  .zread_file = read_archive,
                                  .ztell64_file = tell_archive,
                                  .zseek64_file = seek_archive,
                                  .zclose_file = no_error,
                                  .zerror_file = no_error,
                                  .opaque = zip};
    unz_global_info64 directory;
    zip->handle = unzOpen2_64("", &access);
    if (!zip->handle || unzGetGlobalInfo64(zip->handle, &directory) != UNZ_OK)
        return damaged;

    for (uint64_t i = 0; i < directory.number_entry; i++) {
        og_named_tensor entry;
        int status = i ? unzGoToNextFile(zip->handle) : unzGoToFirstFile(zip->handle);
        if (status != UNZ_OK || !describe_member(arena, zip, &entry))
            return damaged;
        OG_PUSH(arena, file->entries, entry);
    }
    return NULL;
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
