/*
 * After the header, an index has an int32 length in tokens for each sequence, an int64 pointer in
 * bytes for each, and the int64 number of each document's first sequence and of the end.
 */
#include "source/tokens/megatron.h"

#include <endian.h>
#include <inttypes.h>

#include "common/text.h"
#include "common/util.h"

#define MAGIC "MMIDIDX\0"
#define OLD_MAGIC "TNTIDX\0"
#define SEQUENCES_PER_READ 16384

struct __attribute__((packed)) header {
    char magic[sizeof(MAGIC)];
    uint64_t version;
    uint8_t dtype;
    uint64_t sequences, document_entries;
};

/* GPT-NeoX swaps 6 and 7, but both are floats, and so refused. */
static const enum dtype dtypes[] = {
    [1] = DTYPE_UINT8, [2] = DTYPE_INT8,    [3] = DTYPE_INT16,   [4] = DTYPE_INT32,
    [5] = DTYPE_INT64, [6] = DTYPE_FLOAT64, [7] = DTYPE_FLOAT32, [8] = DTYPE_UINT16};

bool megatron_has_magic(const uint8_t *head)
{
    return memcmp(head, MAGIC, sizeof(MAGIC)) == 0;
}

static uint64_t length_offset(uint64_t sequence)
{
    return sizeof(struct header) + sequence * sizeof(int32_t);
}

static uint64_t pointer_offset(const struct token_file *file, uint64_t sequence)
{
    return length_offset(file->sequences) + sequence * sizeof(int64_t);
}

static uint64_t document_offset(const struct token_file *file, uint64_t document)
{
    return pointer_offset(file, file->sequences) + document * sizeof(int64_t);
}

static int read_words(struct file_reader *reader, uint64_t offset, uint64_t count, uint64_t *words,
                      struct error *error)
{
    if (file_read(reader, words, count * sizeof(*words), offset, error) < 0)
        return error->code;
    for (uint64_t i = 0; i < count; i++)
        words[i] = le64toh(words[i]);
    return 0;
}

/*
 * Reads sequence pointers, checking that each sequence ends where the next starts or the .bin ends.
 */
static int read_pointers(const struct token_file *file, struct file_reader *reader, uint64_t first,
                         uint64_t count, uint64_t pointers[SEQUENCES_PER_READ + 1],
                         struct error *error)
{
    uint32_t lengths[SEQUENCES_PER_READ];
    bool has_last = first + count == file->sequences;
    pointers[count] = file->file.size;
    if (file_read(reader, lengths, count * sizeof(*lengths), length_offset(first), error) < 0 ||
        read_words(reader, pointer_offset(file, first), count + !has_last, pointers, error) < 0)
        return error->code;
    uint64_t width = dtype_size(file->dtype);
    for (uint64_t i = 0; i < count; i++) {
        int32_t length = (int32_t)le32toh(lengths[i]);
        if (length >= 0 && pointers[i] <= file->file.size && pointers[i] % width == 0 &&
            (first + i > 0 || pointers[i] == 0) &&
            pointers[i] + (uint64_t)length * width == pointers[i + 1])
            continue;
        bool is_last = has_last && i + 1 == count;
        return fail(error, EBADMSG,
                    "it does not fit %s: sequence %" PRIu64 " has %" PRId32
                    " tokens of %s from byte %" PRId64 ", but %s at byte %" PRId64 "%s",
                    source_file_base_name(&file->file), first + i, length, dtype_text(file->dtype),
                    (int64_t)pointers[i], is_last ? "that file ends" : "the next starts",
                    (int64_t)pointers[i + 1],
                    (int64_t)pointers[i] < 0 ? ": its writer overflowed at 2 GiB" : "");
    }
    return 0;
}

static int check_ends(const struct token_file *file, struct file_reader *reader,
                      struct error *error)
{
    if (file->sequences == 0)
        return file->file.size
                   ? fail(error, EBADMSG, "it lists no sequence of the %" PRIu64 " bytes in %s",
                          file->file.size, source_file_base_name(&file->file))
                   : 0;
    uint64_t pointers[SEQUENCES_PER_READ + 1], first = 0, end = file->sequences;
    if (read_pointers(file, reader, file->sequences - 1, 1, pointers, error) < 0 ||
        read_pointers(file, reader, 0, 1, pointers, error) < 0 ||
        (file->groups_sequences &&
         (read_words(reader, document_offset(file, 0), 1, &first, error) < 0 ||
          read_words(reader, document_offset(file, file->documents), 1, &end, error) < 0)))
        return error->code;
    if (first != 0 || end != file->sequences)
        return fail(error, EBADMSG,
                    "its documents run from sequence %" PRIu64 " to %" PRIu64 ", of %" PRIu64,
                    first, end, file->sequences);
    return 0;
}

static int read_index(struct token_file *file, const struct header *header, struct error *error)
{
    uint64_t size = file->index.size, entries = le64toh(header->document_entries);
    if (size < sizeof(*header))
        return fail(error, EBADMSG, "it is cut short inside its header");
    if (le64toh(header->version) != 1)
        return fail(error, EBADMSG, "it has the unknown version %" PRIu64,
                    (uint64_t)le64toh(header->version));
    if (header->dtype >= ARRAY_SIZE(dtypes) || !(file->dtype = dtypes[header->dtype]))
        return fail(error, EBADMSG, "it has the unknown dtype code %u", header->dtype);
    file->sequences = le64toh(header->sequences);
    /* A multimodal index has one more byte for each sequence. */
    uint64_t end = document_offset(file, entries);
    if (file->sequences > size / 12 || entries > size / 8 ||
        (size != end && size != end + file->sequences))
        return fail(error, EBADMSG,
                    "its %" PRIu64 " bytes do not match the %" PRIu64 " sequences and %" PRIu64
                    " document entries in its header",
                    size, file->sequences, entries);
    /* Some writers never end a document. Megatron's GPT reader takes each sequence for one. */
    file->groups_sequences = entries > 1;
    file->documents = file->groups_sequences ? entries - 1 : file->sequences;
    file->stores_documents = true;
    file->tokens = file->file.size / dtype_size(file->dtype);
    AUTO(file_reader) struct file_reader reader = file_reader_for(&file->index);
    return check_ends(file, &reader, error);
}

static char *with_extension(const char *path, const char *extension)
{
    return text_format("%.*s%s", (int)(strlen(path) - strlen(extension)), path, extension);
}

/* 1 if there is an .idx. */
static int find_pair(struct token_file *file, struct error *error)
{
    struct source_file given = file->file;
    if (has_extension(given.name, ".idx")) {
        file->index = given;
        if (!(file->bin_path = with_extension(given.name, ".bin")))
            return fail_no_memory(error);
        return source_file_find(given.store, file->bin_path, &file->file, error) ?: 1;
    }
    if (!has_extension(given.name, ".bin"))
        return 0;
    char *path = file->index_path = with_extension(given.name, ".idx");
    if (!path)
        return fail_no_memory(error);
    int exists = path_exists(given.store, path, strlen(path), error);
    return exists <= 0 ? exists : source_file_find(given.store, path, &file->index, error) ?: 1;
}

int megatron_open(struct token_file *file, bool may_be_flat, struct error *error)
{
    int found = find_pair(file, error);
    if (found <= 0)
        return found;
    uint8_t head[SOURCE_HEAD_SIZE] = {0};
    struct header header;
    int result = source_file_read_head(&file->index, head, error);
    if (result == 0 && memcmp(head, OLD_MAGIC, sizeof(OLD_MAGIC)) == 0)
        result = fail(error, EINVAL, "it has the old TNTIDX layout: write it with the mmap one");
    if (result == 0 && !megatron_has_magic(head) && may_be_flat && file->index_path) {
        file->index = (struct source_file){0};
        return 0;
    }
    if (result == 0 && !megatron_has_magic(head))
        result = fail(error, EBADMSG,
                      "it does not start as Megatron's index does: if %s is a flat file, name it "
                      "and give its dtype",
                      source_file_base_name(&file->file));
    result = result ?: read_index(file, memcpy(&header, head, sizeof(header)), error);
    return result < 0 ? error_prefix(error, "%s", file->index.name) : 1;
}

/* Each document's first sequence, and that of the one after. */
static int list_sequences(const struct token_file *file, struct file_reader *reader, uint64_t first,
                          uint64_t count, uint64_t *sequences, struct error *error)
{
    for (uint64_t i = 0; i <= count; i++)
        sequences[i] = first + i;
    if (file->groups_sequences &&
        read_words(reader, document_offset(file, first), count + 1, sequences, error) < 0)
        return error->code;
    for (uint64_t i = 0; i < count; i++) {
        if (sequences[i] > sequences[i + 1] || sequences[i + 1] > file->sequences)
            return fail(
                error, EBADMSG,
                "document %" PRIu64 " runs from sequence %" PRId64 " to %" PRId64 ", of %" PRIu64,
                first + i, (int64_t)sequences[i], (int64_t)sequences[i + 1], file->sequences);
    }
    return 0;
}

static int list_starts(const struct token_file *file, uint64_t first, uint64_t count,
                       uint64_t *starts, struct error *error)
{
    AUTO_FREE uint64_t *sequences = calloc(count + 1, sizeof(*sequences));
    if (!sequences)
        return fail_no_memory(error);
    AUTO(file_reader) struct file_reader reader = file_reader_for(&file->index);
    if (list_sequences(file, &reader, first, count, sequences, error) < 0)
        return error->code;
    uint64_t pointers[SEQUENCES_PER_READ + 1] = {0}, at = sequences[0], document = 0;
    do {
        /* Read at least one, or the pointer of empty documents would go unchecked. */
        uint64_t wanted = MAX(sequences[count] - at, 1);
        uint64_t length = MIN(MIN(wanted, file->sequences - at), SEQUENCES_PER_READ);
        if (read_pointers(file, &reader, at, length, pointers, error) < 0)
            return error->code;
        for (; document < count && sequences[document] <= at + length; document++)
            starts[document] = pointers[sequences[document] - at] / dtype_size(file->dtype);
        at += length;
    } while (at < sequences[count]);
    return 0;
}

int megatron_list_starts(const struct token_file *file, uint64_t first, uint64_t count,
                         uint64_t *starts, struct error *error)
{
    if (list_starts(file, first, count, starts, error) < 0)
        return error_prefix(error, "%s", file->index.name);
    return 0;
}
