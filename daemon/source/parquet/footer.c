#include "source/parquet/footer.h"

#include "source/parquet/hints.h"

#define MAX_FOOTER (256 * MIB)
#define TAIL_SIZE (4 + PARQUET_MAGIC_SIZE)
#define LFS_POINTER "version https://git-lfs"

/* Ids from parquet.thrift. */
enum {
    FILE_ROWS = 3,
    FILE_GROUPS
};
enum {
    GROUP_CHUNKS = 1,
    GROUP_ROWS = 3,
};
enum {
    CHUNK_PATH = 1,
    CHUNK_METADATA = 3,
    CHUNK_ENCRYPTION = 8,
};
enum {
    COLUMN_CODEC = 4,
    COLUMN_VALUES = 5,
    COLUMN_DATA_OFFSET = 9,
    COLUMN_DICTIONARY_OFFSET = 11,
};

static int fail_without_footer(const struct source_file *source, struct error *error)
{
    uint8_t head[SOURCE_HEAD_SIZE] = {0};
    if (source_file_read_head(source, head, error) < 0)
        return error->code;
    if (memcmp(head, PARQUET_ENCRYPTED_MAGIC, PARQUET_MAGIC_SIZE) == 0)
        return fail(error, EINVAL, "it is encrypted: write it again without encryption");
    if (memcmp(head, LFS_POINTER, strlen(LFS_POINTER)) == 0)
        return fail(error, EINVAL, "it is a Git LFS pointer: `git lfs pull` fetches the file");
    if (memcmp(head, PARQUET_MAGIC, PARQUET_MAGIC_SIZE) != 0)
        return fail(error, EBADMSG, "it is not a Parquet file");
    return fail(error, EBADMSG, "the file is cut short or damaged: it has no footer");
}

static int fail_damaged(struct error *error)
{
    return fail(error, EBADMSG, "its footer is damaged");
}

int parquet_file_open(const struct source_file *source, struct parquet_file *file,
                      struct error *error)
{
    uint8_t tail[TAIL_SIZE] = {0};
    file->reader = file_reader_for(source);
    if (source->size >= TAIL_SIZE &&
        file_read(&file->reader, tail, TAIL_SIZE, source->size - TAIL_SIZE, error) < 0)
        return error->code;
    if (memcmp(tail + 4, PARQUET_MAGIC, PARQUET_MAGIC_SIZE) != 0)
        return fail_without_footer(source, error);
    uint32_t size;
    memcpy(&size, tail, sizeof(size));
    if (size == 0 || size > source->size - TAIL_SIZE || size > MAX_FOOTER)
        return fail_damaged(error);
    if (!(file->footer = malloc(size)))
        return fail_no_memory(error);
    if (file_read(&file->reader, file->footer, size, source->size - TAIL_SIZE - size, error) < 0)
        return error->code;
    struct cursor cursor = cursor_over(file->footer, size);
    struct thrift_struct metadata = thrift_read(&cursor);
    if (!thrift_has(&metadata, FILE_ROWS))
        return fail_damaged(error);
    file->rows = (uint64_t)thrift_number(&metadata, FILE_ROWS);
    file->groups = thrift_list(&metadata, FILE_GROUPS);
    return parquet_schema_parse(&metadata, &file->schema, error)
               ?: hints_apply(&metadata, &file->schema, error);
}

void parquet_file_cleanup(struct parquet_file *file)
{
    file_reader_cleanup(&file->reader);
    parquet_schema_cleanup(&file->schema);
    free(file->footer);
}

int parquet_next_group(struct parquet_file *file, struct row_group *group, struct error *error)
{
    struct thrift_struct found = thrift_read(&file->groups.items);
    file->groups.count--;
    int64_t rows = thrift_number(&found, GROUP_ROWS);
    *group = (struct row_group){(uint64_t)rows, thrift_list(&found, GROUP_CHUNKS)};
    return rows >= 0 && group->chunks.count == file->schema.leaves ? 0 : fail_damaged(error);
}

struct column_chunk parquet_next_chunk(struct row_group *group)
{
    struct thrift_struct found = thrift_read(&group->chunks.items);
    struct thrift_struct column = thrift_child(&found, CHUNK_METADATA);
    struct column_chunk chunk = {
        .offset = (uint64_t)thrift_number(&column, COLUMN_DATA_OFFSET),
        .values = (uint64_t)thrift_number(&column, COLUMN_VALUES),
        .codec = (uint64_t)thrift_number(&column, COLUMN_CODEC),
    };
    /* Some writers give 0 for a dictionary that is absent. */
    uint64_t dictionary = (uint64_t)thrift_number(&column, COLUMN_DICTIONARY_OFFSET);
    if (dictionary > 0 && dictionary < chunk.offset)
        chunk.offset = dictionary;
    struct cursor path = thrift_bytes(&found, CHUNK_PATH);
    if (thrift_has(&found, CHUNK_ENCRYPTION))
        chunk.refusal = "it is encrypted";
    else if (cursor_left(&path))
        chunk.refusal = "its pages are in another file";
    return chunk;
}
