#include "source/parquet/pages.h"

#include <inttypes.h>

#include "common/cleanup.h"

/* A header says nothing of its own size, and may hold two whole values as statistics. */
#define USUAL_HEADER 512
#define MAX_HEADER (16 * MIB)

/* Ids and numbers from parquet.thrift. */
enum {
    HEADER_TYPE = 1,
    HEADER_SIZE = 2,
    HEADER_STORED_SIZE = 3,
    HEADER_CHECKSUM = 4,
    HEADER_V1 = 5,
    HEADER_DICTIONARY = 7,
    HEADER_V2 = 8,
};
enum {
    TYPE_V1 = 0,
    TYPE_DICTIONARY = 2,
    TYPE_V2 = 3,
};
enum {
    V1_VALUES = 1,
    V1_ENCODING,
    V1_DEFINITION_ENCODING,
    V1_REPETITION_ENCODING
};
enum {
    DICTIONARY_VALUES = 1,
    DICTIONARY_ENCODING
};
enum {
    V2_VALUES = 1,
    V2_ENCODING = 4,
    V2_DEFINITION_SIZE = 5,
    V2_REPETITION_SIZE = 6,
    V2_IS_COMPRESSED = 7,
};

static int fail_header(struct error *error)
{
    return fail(error, EBADMSG, "a page's header is damaged");
}

/* `header` points into `bytes`. Moves the chunk's offset to the page's body. */
static int read_header(struct pages *pages, struct buffer *bytes, struct thrift_struct *header,
                       struct error *error)
{
    uint64_t offset = pages->chunk.offset, file_size = pages->body.reader->file->size;
    uint64_t limit = offset < file_size ? MIN(file_size - offset, MAX_HEADER) : 0;
    while (bytes->size < limit) {
        size_t have = bytes->size, more = MIN(MAX(USUAL_HEADER, 7 * have), limit - have);
        if (!buffer_extend(bytes, more))
            return fail_no_memory(error);
        if (file_read(pages->body.reader, bytes->bytes + have, more, offset + have, error) < 0)
            return error->code;
        struct cursor cursor = cursor_over(bytes->bytes, bytes->size);
        *header = thrift_read(&cursor);
        if (!cursor.damaged) {
            pages->chunk.offset += bytes->size - cursor_left(&cursor);
            return 0;
        }
    }
    return fail_header(error);
}

/* Copies the levels, since the body moves on to the values. */
static int keep_levels(struct cursor bytes, unsigned highest, struct buffer *kept,
                       struct runs *runs, struct error *error)
{
    kept->size = 0;
    buffer_add(kept, bytes.at, cursor_left(&bytes));
    if (highest == 0)
        *runs = (struct runs){.left = UINT64_MAX};
    else
        *runs = (struct runs){cursor_over(kept->bytes, kept->size),
                              .width = 32 - (unsigned)__builtin_clz(highest)};
    return kept->failed ? fail_buffer(error) : 0;
}

static int take_v1_levels(struct body *body, unsigned highest, int64_t encoding,
                          struct cursor *bytes, struct error *error)
{
    *bytes = (struct cursor){0};
    if (highest == 0)
        return 0;
    if (encoding != ENCODING_RLE)
        return fail(error, EINVAL,
                    "its levels have the obsolete encoding %" PRId64 ": write it again", encoding);
    return body_take(body, 4, bytes, error)
               ?: body_take(body, cursor_number(bytes, 4), bytes, error);
}

static int start_v1(struct pages *pages, const struct thrift_struct *page, uint64_t size,
                    struct error *error)
{
    struct levels highest = pages->values.leaf->levels;
    struct body *body = &pages->body;
    struct cursor bytes = {0};
    pages->left = (uint64_t)thrift_number(page, V1_VALUES);
    values_start_page(&pages->values, (uint64_t)thrift_number(page, V1_ENCODING));
    return body_start(body, pages->chunk.codec, size, error)
        ?: take_v1_levels(body, highest.repetition, thrift_number(page, V1_REPETITION_ENCODING), &bytes, error)
        ?: keep_levels(bytes, highest.repetition, &pages->level_bytes[0], &pages->repetitions, error)
        ?: take_v1_levels(body, highest.defined, thrift_number(page, V1_DEFINITION_ENCODING), &bytes, error)
        ?: keep_levels(bytes, highest.defined, &pages->level_bytes[1], &pages->definitions, error);
}

/* Here only the values are compressed, if anything is. */
static int start_v2(struct pages *pages, const struct thrift_struct *page, uint64_t size,
                    struct error *error)
{
    struct levels highest = pages->values.leaf->levels;
    struct body *body = &pages->body;
    uint64_t repetitions = (uint64_t)thrift_number(page, V2_REPETITION_SIZE);
    uint64_t definitions = (uint64_t)thrift_number(page, V2_DEFINITION_SIZE);
    if (repetitions > size || definitions > size - repetitions)
        return fail_header(error);
    bool is_compressed =
        !thrift_has(page, V2_IS_COMPRESSED) || thrift_number(page, V2_IS_COMPRESSED);
    struct cursor bytes = {0};
    pages->left = (uint64_t)thrift_number(page, V2_VALUES);
    values_start_page(&pages->values, (uint64_t)thrift_number(page, V2_ENCODING));
    return body_take_stored(body, repetitions, &bytes, error)
        ?: keep_levels(bytes, highest.repetition, &pages->level_bytes[0], &pages->repetitions, error)
        ?: body_take_stored(body, definitions, &bytes, error)
        ?: keep_levels(bytes, highest.defined, &pages->level_bytes[1], &pages->definitions, error)
        ?: body_start(body, is_compressed ? pages->chunk.codec : PAGE_RAW, size - repetitions - definitions, error);
}

static int read_dictionary(struct pages *pages, const struct thrift_struct *page, uint64_t size,
                           struct error *error)
{
    int64_t encoding = thrift_number(page, DICTIONARY_ENCODING);
    if (encoding != ENCODING_PLAIN && encoding != ENCODING_OLD_DICTIONARY)
        return fail(error, EINVAL, "its dictionary has the unknown encoding %" PRId64, encoding);
    return body_start(&pages->body, pages->chunk.codec, size, error)
               ?: values_load_dictionary(&pages->values,
                                         (uint64_t)thrift_number(page, DICTIONARY_VALUES), error);
}

/* Leaves `left` at 0 for a page without rows, such as a dictionary. */
static int start_page(struct pages *pages, struct error *error)
{
    AUTO(buffer) struct buffer bytes = {0};
    struct thrift_struct header = {0};
    if (read_header(pages, &bytes, &header, error) < 0)
        return error->code;
    uint64_t size = (uint64_t)thrift_number(&header, HEADER_SIZE);
    uint64_t stored_size = (uint64_t)thrift_number(&header, HEADER_STORED_SIZE);
    if (!thrift_has(&header, HEADER_STORED_SIZE) || size > INT32_MAX || stored_size > INT32_MAX ||
        stored_size > pages->body.reader->file->size - pages->chunk.offset)
        return fail_header(error);
    body_open(&pages->body, pages->chunk.offset, stored_size, thrift_has(&header, HEADER_CHECKSUM));
    pages->checksum = (uint32_t)thrift_number(&header, HEADER_CHECKSUM);
    pages->chunk.offset += stored_size;

    int64_t type = thrift_number(&header, HEADER_TYPE);
    struct thrift_struct page = thrift_child(&header, type == TYPE_V1   ? HEADER_V1
                                                      : type == TYPE_V2 ? HEADER_V2
                                                                        : HEADER_DICTIONARY);
    int result = type == TYPE_V1           ? start_v1(pages, &page, size, error)
                 : type == TYPE_V2         ? start_v2(pages, &page, size, error)
                 : type == TYPE_DICTIONARY ? read_dictionary(pages, &page, size, error)
                                           : 0;
    if (result == 0 && pages->left > MIN(pages->chunk.values, INT32_MAX))
        return fail_header(error);
    pages->chunk.values -= pages->left;
    return result;
}

int pages_advance(struct pages *pages, struct error *error)
{
    while (pages->left == 0) {
        if (body_verify(&pages->body, pages->checksum, error) < 0)
            return error->code;
        if ((pages->has_ended = pages->chunk.values == 0))
            return 0;
        if (start_page(pages, error) < 0)
            return error->code;
    }
    pages->left--;
    pages->repetition = runs_next(&pages->repetitions);
    pages->definition = runs_next(&pages->definitions);
    const struct levels *highest = &pages->values.leaf->levels;
    if (pages->repetitions.input.damaged || pages->definitions.input.damaged ||
        pages->repetition > highest->repetition || pages->definition > highest->defined)
        return fail(error, EBADMSG, "a page's levels are damaged");
    return 0;
}

int pages_open(struct pages *pages, struct file_reader *reader, const struct node *leaf,
               struct column_chunk chunk, struct ipc_writer *copy, struct error *error)
{
    if (chunk.refusal)
        return fail(error, EINVAL, "%s", chunk.refusal);
    pages->chunk = chunk;
    pages->body.reader = reader;
    pages->values = (struct values){leaf, &pages->body, .copy = copy};
    return pages_advance(pages, error);
}

void pages_cleanup(struct pages *pages)
{
    body_cleanup(&pages->body);
    values_cleanup(&pages->values);
    buffer_cleanup(&pages->level_bytes[0]);
    buffer_cleanup(&pages->level_bytes[1]);
    *pages = (struct pages){0};
}
