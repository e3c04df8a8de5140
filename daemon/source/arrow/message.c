#include "source/arrow/message.h"

#include <inttypes.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/util.h"

#define MAGIC "ARROW1"
#define MAGIC_SIZE 6
#define CONTINUATION UINT32_MAX
#define MAX_METADATA (256 * MIB)
#define BLOCK_SIZE_IN_FOOTER 24

/* Slots and numbers from Message.fbs and File.fbs. */
enum {
    SLOT_VERSION,
    SLOT_KIND,
    SLOT_HEADER,
    SLOT_BODY_SIZE,
    SLOT_METADATA
};
enum {
    FOOTER_SCHEMA = 1,
    FOOTER_DICTIONARIES,
    FOOTER_BATCHES
};
enum {
    VERSION_4 = 3,
    VERSION_5
};

bool arrow_head_is_sound(const uint8_t *head, size_t size)
{
    if (memcmp(head, MAGIC, MAGIC_SIZE) == 0)
        return true;
    size_t prefix = memcmp(head, &(uint32_t){CONTINUATION}, 4) == 0 ? 8 : 4;
    struct flatbuffer start = {.bytes = head + prefix, .size = size - prefix};
    struct flat_table root = flat_root(&start);
    uint64_t version = flat_number(root, SLOT_VERSION, 2);
    return (version == VERSION_4 || version == VERSION_5) &&
           flat_number(root, SLOT_KIND, 1) == MESSAGE_SCHEMA && !start.damaged;
}

static int check_room(const struct arrow_file *file, uint64_t offset, uint64_t size,
                      struct error *error)
{
    if (offset <= file->size && size <= file->size - offset)
        return 0;
    return fail(error, EBADMSG,
                "the file is cut short or damaged: it has %" PRIu64 " bytes, but needs %" PRIu64
                " from byte %" PRIu64,
                file->size, size, offset);
}

static int read_at(struct arrow_file *file, void *out, size_t size, uint64_t offset,
                   struct error *error)
{
    int result = check_room(file, offset, size, error);
    return result < 0 ? result : file_read(&file->reader, out, size, offset, error);
}

static int read_metadata(struct arrow_file *file, uint64_t offset, size_t size,
                         struct flatbuffer *metadata, struct error *error)
{
    if (check_room(file, offset, size, error) < 0)
        return error->code;
    if (size == 0 || size > MAX_METADATA)
        return fail(error, EBADMSG, "the metadata at byte %" PRIu64 " is damaged", offset);
    uint8_t *bytes = malloc(size);
    if (!bytes)
        return fail_no_memory(error);
    *metadata = (struct flatbuffer){.bytes = bytes, .size = size};
    return file_read(&file->reader, bytes, size, offset, error);
}

static int parse_message(struct arrow_file *file, uint64_t offset, struct arrow_message *message,
                         struct error *error)
{
    struct flat_table root = flat_root(&message->metadata);
    uint64_t version = flat_number(root, SLOT_VERSION, 2), kind = flat_number(root, SLOT_KIND, 1),
             body_size = flat_number(root, SLOT_BODY_SIZE, 8);
    message->header = flat_table(root, SLOT_HEADER);
    if (message->metadata.damaged || !message->header.at || !kind || kind > MESSAGE_BATCH)
        return fail(error, EBADMSG, "the message at byte %" PRIu64 " is damaged", offset);
    if (version != VERSION_4 && version != VERSION_5)
        return fail(error, EINVAL, "it has metadata of version %" PRIu64 ", not 4 or 5",
                    version + 1);
    if (flat_look_up(root, SLOT_METADATA, "ARROW:experimental:compression"))
        return fail(error, EINVAL, "it has the compression of Arrow 0.17: write it again");
    message->kind = (enum message_kind)kind;
    message->is_version_4 = version == VERSION_4;
    message->end = message->body + body_size;
    return check_room(file, message->body, body_size, error);
}

int arrow_message_read(struct arrow_file *file, uint64_t offset, struct arrow_message *message,
                       struct error *error)
{
    uint32_t size = 0;
    if (read_at(file, &size, 4, offset, error) < 0)
        return error->code;
    /* Before Arrow 0.15 the size came first. */
    uint64_t start = offset + (size == CONTINUATION ? 8 : 4);
    if (size == CONTINUATION && read_at(file, &size, 4, offset + 4, error) < 0)
        return error->code;
    message->body = message->end = start + size;
    if (size == 0)
        return 0;
    int result = read_metadata(file, start, size, &message->metadata, error);
    return result < 0 ? result : parse_message(file, offset, message, error);
}

void arrow_message_cleanup(struct arrow_message *message)
{
    free((void *)message->metadata.bytes);
}

static int open_footer(struct arrow_file *file, struct arrow_schema *schema, struct error *error)
{
    uint8_t tail[4 + MAGIC_SIZE] = {0};
    uint64_t end = file->size - MIN(file->size, sizeof(tail));
    if (read_at(file, tail, sizeof(tail), end, error) < 0)
        return error->code;
    uint32_t size;
    memcpy(&size, tail, sizeof(size));
    if (memcmp(tail + 4, MAGIC, MAGIC_SIZE) != 0 || size > end)
        return fail(error, EBADMSG, "the file is cut short or damaged: it has no footer");
    if (read_metadata(file, end - size, size, &file->footer, error) < 0)
        return error->code;
    return arrow_schema_parse(flat_table(flat_root(&file->footer), FOOTER_SCHEMA), schema, error);
}

static int open_stream(struct arrow_file *file, struct arrow_schema *schema, struct error *error)
{
    AUTO(arrow_message) struct arrow_message message = {0};
    if (arrow_message_read(file, 0, &message, error) < 0)
        return error->code;
    if (message.kind != MESSAGE_SCHEMA)
        return fail(error, EBADMSG, "it does not start with an Arrow schema");
    file->first_message = message.end;
    return arrow_schema_parse(message.header, schema, error);
}

int arrow_file_open(const struct source_file *source, struct arrow_file *file,
                    struct arrow_schema *schema, struct error *error)
{
    char magic[MAGIC_SIZE] = "";
    file->size = source->size;
    file->reader = file_reader_for(source);
    if (read_at(file, magic, sizeof(magic), 0, error) < 0)
        return error->code;
    if (memcmp(magic, "FEA1", 4) == 0)
        return fail(error, EINVAL, "it is Feather version 1: write it again as version 2");
    return memcmp(magic, MAGIC, MAGIC_SIZE) == 0 ? open_footer(file, schema, error)
                                                 : open_stream(file, schema, error);
}

void arrow_file_cleanup(struct arrow_file *file)
{
    file_reader_cleanup(&file->reader);
    free((void *)file->footer.bytes);
}

struct flat_vector arrow_file_blocks(struct arrow_file *file, enum message_kind kind)
{
    return flat_vector(flat_root(&file->footer),
                       kind == MESSAGE_BATCH ? FOOTER_BATCHES : FOOTER_DICTIONARIES,
                       BLOCK_SIZE_IN_FOOTER);
}
