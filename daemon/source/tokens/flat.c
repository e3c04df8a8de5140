#include "source/tokens/flat.h"

#include <endian.h>
#include <inttypes.h>

#include "cache/disk/decompress.h"
#include "common/text.h"
#include "common/util.h"
#include "source/arrow/message.h"
#include "source/webdataset/tar.h"

#define NOT_FLAT                                                                           \
    ".gz .zst .zstd .bz2 .xz .lz4 .zip .npz .tar .pt .pth .pkl .parquet .safetensors .h5 " \
    ".hdf5 .tfrecord .tfrecords"
#define TEXT ".txt .json .jsonl .csv .md"
#define DATATROVE_SIDE_FILES ".index .metadata"

#define HEAD_WORDS (SOURCE_HEAD_SIZE / sizeof(uint32_t))
#define MIN_OFFSETS_OF_A_CUT_TABLE 8

/*
 * Tokens can start with any bytes, so each signature is longer than its format's magic if possible.
 */
#define SIGNATURE(bytes, what) {bytes, sizeof(bytes) - 1, what}
static const struct {
    const char *bytes;
    size_t size;
    const char *what;
} signatures[] = {
    SIGNATURE("PK\3\4", "a zip archive, as torch.save and numpy.savez write"),
    SIGNATURE("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "a file of torch.save"),
    SIGNATURE("\x80\2cnumpy", "a pickle"),
    SIGNATURE("\x80\3cnumpy", "a pickle"),
    SIGNATURE("\x89HDF\r\n\x1a\n", "HDF5"),
    SIGNATURE("PAR1\x15", "Parquet"),
    SIGNATURE("TNTIDX\0\0", "an index of Megatron's or fairseq's"),
    SIGNATURE("SQLite format 3", "an SQLite database"),
    SIGNATURE("GGUF\3\0\0\0", "GGUF"),
    SIGNATURE("\x04\x22\x4d\x18", "compressed with LZ4"),
    SIGNATURE("version https://git-lfs", "a Git LFS pointer, not the file that it points to"),
};

static uint64_t number_at(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return le64toh(number);
}

static uint64_t word_at(const uint8_t *head, size_t place)
{
    return number_at(head + place * sizeof(uint32_t), sizeof(uint32_t));
}

static bool is_framed_pickle(const uint8_t *head, uint64_t size)
{
    return head[0] == 0x80 && (head[1] == 4 || head[1] == 5) && head[2] == 0x95 &&
           number_at(head + 3, sizeof(uint64_t)) < size;
}

static bool is_safetensors(const uint8_t *head, uint64_t size)
{
    return memcmp(head + 8, "{\"", 2) == 0 && number_at(head, sizeof(uint64_t)) < size &&
           memmem(head, SOURCE_HEAD_SIZE, "\":", 2);
}

static bool is_json(const uint8_t *head)
{
    return memcmp(head, "{\"", 2) == 0 && memmem(head, SOURCE_HEAD_SIZE, "\":", 2);
}

/* As litdata and MDS start: a count, and then the offset of each item and of the end. */
static int has_offset_table(const struct source_file *file, const uint8_t *head,
                            struct error *error)
{
    uint64_t items = word_at(head, 0), table_end = (items + 2) * sizeof(uint32_t);
    if (items == 0 || word_at(head, 1) < table_end)
        return 0;
    for (size_t i = 1; i <= items && i + 1 < HEAD_WORDS; i++) {
        if (word_at(head, i) > word_at(head, i + 1))
            return 0;
    }
    if (items >= MIN_OFFSETS_OF_A_CUT_TABLE && word_at(head, 1) == table_end)
        return 1;
    if (table_end > file->size)
        return 0;
    uint32_t end = 0;
    if (source_file_read(file, &end, sizeof(end), table_end - sizeof(end), error) < 0)
        return error->code;
    return le32toh(end) == file->size;
}

static int stop_unpacking(void *context, const uint8_t *bytes, size_t size, struct error *error)
{
    return fail(error, ECANCELED, "enough has been unpacked");
}

/* 1 if its start unpacks without an error. */
static int is_compressed_stream(const struct source_file *file, const uint8_t *head,
                                struct error *error)
{
    const struct decompressor *codec = decompressor_for(head);
    if (!codec)
        return 0;
    int result = decompress_file(codec, file, stop_unpacking, NULL, error);
    return result == -ECANCELED ? 1 : result == -EBADMSG ? 0 : result;
}

/* NULL if the head alone shows no other format. */
static const char *format_of(const uint8_t *head, uint64_t size, enum dtype dtype)
{
    for (size_t i = 0; i < ARRAY_SIZE(signatures); i++) {
        if (memcmp(head, signatures[i].bytes, signatures[i].size) == 0)
            return signatures[i].what;
    }
    if (is_framed_pickle(head, size))
        return "a pickle";
    if (is_safetensors(head, size))
        return "safetensors";
    if ((memcmp(head, "ARROW1", 6) == 0 || word_at(head, 0) == UINT32_MAX) &&
        arrow_head_is_sound(head, SOURCE_HEAD_SIZE))
        return "Arrow, whose name must end in .arrow";
    if (memmem(head, SOURCE_HEAD_SIZE, "ustar", 5) && tar_header_is_sound(head))
        return "a tar archive";
    /* Any text may serve as tokens of one byte. */
    return dtype != DTYPE_UINT8 && is_json(head) ? "JSON, which feedd.Text reads" : NULL;
}

static int refuse_by_content(const struct source_file *file, const uint8_t *head, enum dtype dtype,
                             struct error *error)
{
    const char *format = format_of(head, file->size, dtype);
    if (format)
        return fail(error, EINVAL, "it is not bare tokens but %s", format);
    int found = is_compressed_stream(file, head, error);
    if (found)
        return found < 0 ? found : fail(error, EINVAL, "it is compressed: unpack it");
    found = has_offset_table(file, head, error);
    if (found <= 0)
        return found;
    return fail(error, EINVAL,
                "it starts with a table of offsets, as a litdata chunk or an MDS shard does, but "
                "no index.json beside it lists it: give the folder that its writer made");
}

static int refuse_by_name(const char *name, enum track track, struct error *error)
{
    if (has_extension(name, TEXT))
        return fail(error, EINVAL, "by its name it is text, not tokens: use feedd.Text");
    if (has_extension(name, NOT_FLAT))
        return fail(error, EINVAL, "by its name it is not bare tokens: unpack or convert it");
    if (has_extension(name, DATATROVE_SIDE_FILES) ||
        (track == TRACK_TOKENS && has_extension(name, ".loss")))
        return fail(error, EINVAL,
                    "by its name it only describes tokens: name the token files, as with *.ds");
    return 0;
}

/* datatrove keeps the uint64 end of each document of x.ds in x.ds.index. */
static int check_datatrove_index(const struct token_file *file, struct error *error)
{
    AUTO_FREE char *path = text_format("%s.index", file->file.name);
    if (!path)
        return fail_no_memory(error);
    int exists = path_exists(file->file.store, path, strlen(path), error);
    struct source_file index;
    if (exists <= 0 || source_file_find(file->file.store, path, &index, error) < 0)
        return exists ? error->code : 0;
    uint64_t tokens = 0;
    if (index.size >= sizeof(tokens) &&
        source_file_read(&index, &tokens, sizeof(tokens), index.size - sizeof(tokens), error) < 0)
        return error_prefix(error, "%s", path);
    if (le64toh(tokens) == file->tokens)
        return 0;
    return fail(error, EBADMSG,
                "it has %" PRIu64 " tokens of %s, but its .index counts %" PRIu64
                ": the dtype is wrong, or one of the two is cut short",
                file->tokens, dtype_text(file->dtype), (uint64_t)le64toh(tokens));
}

int flat_describe(struct token_file *file, const uint8_t *head, enum dtype dtype, enum track track,
                  struct error *error)
{
    if (refuse_by_name(file->file.name, track, error) < 0 ||
        refuse_by_content(&file->file, head, dtype, error) < 0)
        return error->code;
    if (!dtype)
        return fail(error, EINVAL,
                    "it has no header and no .idx beside it, so it does not say how its numbers "
                    "are stored: give %s, which for nanoGPT's files is \"uint16\"",
                    dtype_option_of(track));
    size_t width = dtype_size(dtype), rest = file->file.size % width;
    if (rest)
        return fail(error, EBADMSG,
                    "its %" PRIu64 " bytes are not a whole number of %s: the last, at byte %" PRIu64
                    ", is cut short",
                    file->file.size, dtype_text(dtype), file->file.size - rest);
    file->dtype = dtype;
    file->tokens = file->file.size / width;
    return has_extension(file->file.name, ".ds") ? check_datatrove_index(file, error) : 0;
}
