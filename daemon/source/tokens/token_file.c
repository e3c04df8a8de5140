#include "source/tokens/token_file.h"

#include <endian.h>
#include <inttypes.h>

#include "common/util.h"
#include "source/npy/arrays.h"
#include "source/tokens/corpus.h"
#include "source/tokens/flat.h"
#include "source/tokens/litdata.h"
#include "source/tokens/megatron.h"

#define LLMC_HEADER_SIZE 1024
#define LLMC_EVALUATION 20240522
#define LITGPT_MAGIC "LITPKDS"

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
                                                          &huggingface_format};
    /* Trust these extensions: bare tokens can start with any bytes. */
    if (!file->is_folder && has_extension(file->name, ".bin .idx .npy"))
        return 0;
    int result = 0;
    for (size_t i = 0; result == 0 && i < ARRAY_SIZE(formats); i++)
        result = formats[i]->recognises(file, head, error);
    return result;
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
