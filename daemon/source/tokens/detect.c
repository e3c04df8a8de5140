#include "source/tokens/detect.h"

#include <endian.h>
#include <inttypes.h>

#include "cache/disk/decompress.h"
#include "common/text.h"
#include "common/util.h"
#include "source/arrow/message.h"
#include "source/formats.h"
#include "source/npy/arrays.h"
#include "source/tokens/corpus.h"
#include "source/tokens/litdata.h"
#include "source/tokens/megatron.h"
#include "source/webdataset/tar.h"

#define LLMC_HEADER_SIZE 1024
#define LLMC_EVALUATION 20240522
#define LITGPT_MAGIC "LITPKDS"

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
    SIGNATURE("PAR1\x15", "Parquet, whose name must end in .parquet"),
    SIGNATURE("TNTIDX\0\0", "an index of Megatron's or fairseq's"),
    SIGNATURE("SQLite format 3", "an SQLite database"),
    SIGNATURE("GGUF\3\0\0\0", "GGUF"),
    SIGNATURE("\x04\x22\x4d\x18", "compressed with LZ4"),
    SIGNATURE("version https://git-lfs", "a Git LFS pointer, not the file that it points to"),
};

static const struct {
    uint32_t magic, version;
    enum dtype dtype;
} llmc_versions[] = {{20240520, 1, DTYPE_UINT16}, {20240801, 7, DTYPE_UINT32}};

static int describe_npy(struct token_file *file, struct error *error)
{
    struct npy_header header;
    if (arrays_read_header(&file->file, &header, error) < 0)
        return error->code;
    if (header.ndim > 2)
        return fail(error, EINVAL, "it has %u dimensions, and tokens have 1 or 2", header.ndim);
    file->dtype = header.dtype;
    file->swapped = header.swapped;
    file->offset = header.data_offset;
    file->tokens = header.data_size / dtype_size(header.dtype);
    file->stores_documents = header.ndim == 2;
    file->documents = file->stores_documents && file->tokens ? (uint64_t)header.shape[0] : 0;
    return 0;
}

/* Returns 1 if the file has no llm.c header. */
static int describe_llmc(struct token_file *file, const uint32_t *head, struct error *error)
{
    uint32_t magic = le32toh(head[0]), version = le32toh(head[1]);
    if (magic == LLMC_EVALUATION && version == 1)
        return fail(error, EINVAL, "it is an evaluation file of llm.c, not a sequence of tokens");
    size_t i = 0;
    while (i < ARRAY_SIZE(llmc_versions) && llmc_versions[i].magic != magic)
        i++;
    if (i == ARRAY_SIZE(llmc_versions))
        return 1;
    if (version != llmc_versions[i].version)
        return fail(error, EBADMSG, "it has llm.c's header, of the unknown version %" PRIu32,
                    version);
    file->dtype = llmc_versions[i].dtype;
    file->offset = LLMC_HEADER_SIZE;
    file->tokens = le32toh(head[2]);
    uint64_t size = file->offset + file->tokens * dtype_size(file->dtype);
    if (size != file->file.size)
        return fail(error, EBADMSG,
                    "its llm.c header counts %" PRIu64 " tokens, which end at byte %" PRIu64
                    ", but it has %" PRIu64 " bytes",
                    file->tokens, size, file->file.size);
    return 0;
}

int token_file_has_columns(const struct source_file *file, const uint8_t *head, struct error *error)
{
    static const struct source_format *const formats[] = {&mds_format, &arrow_format,
                                                          &huggingface_format, &parquet_format};
    /* Trust these extensions: bare tokens can start with any bytes. */
    if (!file->is_folder && has_extension(file->name, ".bin .idx .npy"))
        return 0;
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(formats); i++)
        result = formats[i]->recognises(file, head, error);
    return result;
}

/* Bare tokens have no header, so any file would parse as tokens. This rejects other formats. */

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

/* Blocks. `head` is the file's first SOURCE_HEAD_SIZE bytes. Errors do not name the file. */
static int flat_describe(struct token_file *file, const uint8_t *head, enum dtype dtype,
                         enum track track, struct error *error)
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

static int describe(struct token_file *file, enum dtype given, enum track track,
                    struct error *error)
{
    if (file->chunk.dtype)
        return litdata_describe(file, error);
    if (file->file.is_folder)
        return fail(error, EINVAL, "it is a folder: name the token files in it, as with *.bin");
    uint32_t head[SOURCE_HEAD_SIZE / sizeof(uint32_t)] = {0};
    if (source_file_read_head(&file->file, (uint8_t *)head, error) < 0)
        return error->code;
    if (npy_has_magic((uint8_t *)head, sizeof(head)))
        return describe_npy(file, error);
    if (megatron_has_magic((uint8_t *)head))
        return fail(error, EINVAL, "it is Megatron's index, so its name must end in .idx");
    if (memcmp(head, LITGPT_MAGIC, strlen(LITGPT_MAGIC)) == 0)
        return fail(error, EINVAL, "it has LitGPT's header, which feedd does not read: convert it");
    int has_columns = token_file_has_columns(&file->file, (uint8_t *)head, error);
    if (has_columns)
        return has_columns < 0
                   ? has_columns
                   : fail(error, EINVAL,
                          "it has columns, so it cannot follow token files: use feedd.Mix");
    int result = describe_llmc(file, head, error);
    return result <= 0 ? result : flat_describe(file, (uint8_t *)head, given, track, error);
}

int token_file_open(const struct source_file *given, const struct token_options *options,
                    enum track track, struct token_file *file, struct error *error)
{
    file->file = *given;
    int is_megatron = megatron_open(file, options->tracks[track].dtype != 0, error);
    if (is_megatron < 0)
        return is_megatron;
    if ((!is_megatron && describe(file, options->tracks[track].dtype, track, error) < 0) ||
        corpus_check_dtype(options, track, file->dtype, error) < 0)
        return error_prefix(error, "%s", file->file.name);
    return 0;
}

void token_file_cleanup(struct token_file *file)
{
    free(file->bin_path);
    free(file->index_path);
}

int token_file_list_starts(const struct token_file *file, uint64_t first, uint64_t count,
                           uint64_t *starts, struct error *error)
{
    if (file->index.name)
        return megatron_list_starts(file, first, count, starts, error);
    if (file->chunk.dtype)
        return litdata_list_starts(file, first, count, starts, error);
    for (uint64_t i = 0; i < count; i++)
        starts[i] = (first + i) * (file->tokens / file->documents);
    return 0;
}
