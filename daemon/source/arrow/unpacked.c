#include "source/arrow/unpacked.h"

#include "common/text.h"
#include "common/util.h"
#include "source/arrow/buffers.h"

#define KIND "arrow-unpacked-1"
#define BUFFER_ALIGNMENT 64
#define PIECE_SIZE (256 * KIB)

/* So that no sum of sizes can overflow. */
#define MAX_COPY_SIZE (UINT64_C(1) << 44)

struct originals {
    const struct source_request *request;
    const struct index *index;
    uint64_t *first_records; /* of each file, and then the count of all */
    bool *is_compressed;
};

/* Goes through one file's buffers in the order in which its copy has them. */
struct walk {
    struct file_reader reader;
    enum codec codec; /* of the current record */
    uint64_t size;    /* of the copy so far */

    /* Set to write the copy, and not only to lay it out. */
    decompress_sink sink;
    void *sink_context;
    uint64_t expected; /* bytes that the current buffer has still to give */
};

static void walk_cleanup(struct walk *walk)
{
    file_reader_cleanup(&walk->reader);
}

static int fail_wrong_size(struct error *error)
{
    return fail(error, EBADMSG, "a compressed buffer does not have the size that it claims");
}

static int send_piece(void *context, const uint8_t *bytes, size_t size, struct error *error)
{
    struct walk *walk = context;
    if (size > walk->expected)
        return fail_wrong_size(error);
    walk->expected -= size;
    return walk->sink(walk->sink_context, bytes, size, error);
}

static int send_as_stored(struct walk *walk, struct extent from, struct error *error)
{
    AUTO_FREE uint8_t *piece = malloc(MIN(from.size, PIECE_SIZE) + 1);
    if (!piece)
        return fail_no_memory(error);
    for (uint64_t done = 0, size; done < from.size; done += size) {
        size = MIN(from.size - done, PIECE_SIZE);
        if (file_read(&walk->reader, piece, size, from.offset + done, error) < 0 ||
            send_piece(walk, piece, size, error) < 0)
            return error->code;
    }
    return 0;
}

static int send_buffer(struct walk *walk, const struct stored_buffer *stored, struct error *error)
{
    static const uint8_t zeros[BUFFER_ALIGNMENT];
    const struct decompressor *codec =
        stored->codec == CODEC_LZ4 ? &lz4_frame_decompressor : &zstd_decompressor;
    walk->expected = stored->size;
    int result = stored->codec == CODEC_NONE
                     ? send_as_stored(walk, stored->data, error)
                     : decompress_range(codec, &walk->reader, stored->data.offset,
                                        stored->data.size, send_piece, walk, error);
    if (result < 0 || walk->expected > 0)
        return result ?: fail_wrong_size(error);
    return walk->sink(walk->sink_context, zeros,
                      align_up(stored->size, BUFFER_ALIGNMENT) - stored->size, error);
}

/* Changes `buffer` to its place in the copy. */
static int move_buffer(struct walk *walk, struct extent *buffer, struct error *error)
{
    struct stored_buffer stored = {CODEC_NONE, *buffer, buffer->size};
    if (buffer->size == 0)
        return 0;
    uint8_t prefix[BUFFER_PREFIX_SIZE] = {0};
    if (walk->codec != CODEC_NONE &&
        (file_read(&walk->reader, prefix, MIN(sizeof(prefix), buffer->size), buffer->offset,
                   error) < 0 ||
         buffer_parse_prefix(prefix, walk->codec, *buffer, &stored, error) < 0))
        return error->code;
    *buffer = (struct extent){walk->size, stored.size};
    walk->size += align_up(stored.size, BUFFER_ALIGNMENT);
    if (walk->size > MAX_COPY_SIZE)
        return fail(error, EBADMSG, "its buffers claim over %d TiB", (int)(MAX_COPY_SIZE >> 40));
    return walk->sink ? send_buffer(walk, &stored, error) : 0;
}

/* `part` may be NULL. */
static int put(struct index_part *part, const void *bytes, size_t size, struct error *error)
{
    return part ? index_put(part, bytes, size, error) : 0;
}

/* Adds the record to `part`, unless that is NULL, as it is for the copy. */
static int move_record(struct walk *walk, struct index_record record, struct index_part *part,
                       struct error *error)
{
    struct batch_head head = batch_head(record);
    walk->codec = (enum codec)head.codec;
    head.codec = CODEC_NONE;
    int result = put(part, &head, sizeof(head), error);
    size_t viewed_count = 0;
    for (size_t i = 0; result == 0 && i < head.arrays; i++) {
        struct batch_array array = batch_array(record, i);
        for (size_t buffer = 0; result == 0 && buffer < ARRAY_SIZE(array.buffers); buffer++)
            result = move_buffer(walk, &array.buffers[buffer], error);
        result = result ?: put(part, &array, sizeof(array), error);
        viewed_count += array.viewed_count;
    }
    for (size_t i = 0; result == 0 && i < viewed_count; i++) {
        struct extent viewed = batch_viewed_buffer(record, i);
        result = move_buffer(walk, &viewed, error) ?: put(part, &viewed, sizeof(viewed), error);
    }
    return result;
}

static int index_copy(void *context, size_t number, struct index_part *part, struct error *error)
{
    const struct originals *originals = context;
    const struct source_file *file = &originals->request->files[number];
    AUTO(walk) struct walk walk = {.reader = file_reader_for(file)};
    for (uint64_t i = originals->first_records[number]; i < originals->first_records[number + 1];
         i++) {
        struct index_record record = index_record(originals->index, i);
        int result = originals->is_compressed[number]
                         ? move_record(&walk, record, part, error)
                         : index_put(part, record.bytes, record.size, error);
        if (result < 0 || index_end_record(part, error) < 0 ||
            source_advance(originals->request, 1, error) < 0)
            return error_prefix(error, "%s", file->name);
    }
    if (json_object_set_new(part->meta, "size", json_integer((json_int_t)walk.size)) < 0)
        return fail_no_memory(error);
    return 0;
}

static int write_copy(const void *context, size_t number, decompress_sink sink, void *sink_context,
                      struct error *error)
{
    const struct originals *originals = context;
    AUTO(walk)
    struct walk walk = {.reader = file_reader_for(&originals->request->files[number]),
                        .sink = sink,
                        .sink_context = sink_context};
    for (uint64_t i = originals->first_records[number]; i < originals->first_records[number + 1];
         i++) {
        if (move_record(&walk, index_record(originals->index, i), NULL, error) < 0)
            return error->code;
    }
    return 0;
}

static int open_copies(struct originals *originals, struct strings *warnings,
                       struct arrow_copies *copies, struct error *error)
{
    const struct source_request *request = originals->request;
    size_t count = request->file_count;
    for (uint64_t i = 0; i < index_count(originals->index); i++)
        originals->first_records[index_record(originals->index, i).part + 1]++;
    for (size_t i = 0; i < count; i++)
        originals->first_records[i + 1] += originals->first_records[i];
    struct index_recipe layout = {KIND, .parts = count, .build = index_copy, .context = originals};
    if (index_open(request, &layout, warnings, &copies->index, error) < 0)
        return error->code;

    AUTO_FREE uint64_t *sizes = calloc(count, sizeof(*sizes));
    if (!sizes)
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++)
        sizes[i] = (uint64_t)json_integer_value(
            json_object_get(index_part_meta(copies->index, i), "size"));
    struct unpack_recipe recipe = {KIND, sizes, write_copy, originals};
    struct unpack_request unpack = {source_cache_request(request), request->files, count,
                                    originals->is_compressed, .recipe = &recipe};
    return unpacked_open(&unpack, &copies->files, error);
}

int arrow_copies_open(const struct source_request *request, const struct index *index,
                      struct strings *warnings, struct arrow_copies *copies, struct error *error)
{
    AUTO_FREE uint64_t *first_records = calloc(request->file_count + 1, sizeof(*first_records));
    AUTO_FREE bool *is_compressed = calloc(request->file_count + 1, sizeof(*is_compressed));
    if (!first_records || !is_compressed)
        return fail_no_memory(error);
    bool has_compressed = false;
    for (size_t i = 0; i < request->file_count; i++) {
        is_compressed[i] = json_is_true(json_object_get(index_part_meta(index, i), "compressed"));
        has_compressed |= is_compressed[i];
    }
    struct originals originals = {request, index, first_records, is_compressed};
    if (!has_compressed || open_copies(&originals, warnings, copies, error) == 0)
        return 0;
    arrow_copies_cleanup(copies);
    /* In place, the cache is not needed, and a damaged buffer spoils only its own rows. */
    if (error->code != -ENOSPC && error->code != -EINVAL && error->code != -EBADMSG)
        return error->code;
    char *warning = text_format("%s is compressed, and is not unpacked into the cache folder, so "
                                "shuffling may be slow: %s",
                                request->path, error->text);
    error->code = 0;
    return strings_add(warnings, warning) < 0 ? fail_no_memory(error) : 0;
}

void arrow_copies_cleanup(struct arrow_copies *copies)
{
    unpacked_free(copies->files);
    index_free(copies->index);
    *copies = (struct arrow_copies){0};
}
