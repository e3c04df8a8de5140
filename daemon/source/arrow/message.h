/* Reads the framing of Arrow IPC files. Calls block, and their errors do not name the file. */
#pragma once

#include "source/arrow/schema.h"
#include "store/file.h"

#define ARROW_FILE_PREAMBLE 8 /* the magic, padded */

enum message_kind {
    MESSAGE_END,
    MESSAGE_SCHEMA,
    MESSAGE_DICTIONARY,
    MESSAGE_BATCH
};

/* Starts zeroed, and is never moved. */
struct arrow_message {
    struct flatbuffer metadata;
    struct flat_table header;
    enum message_kind kind;
    bool is_version_4;
    uint64_t body, end; /* offsets in the file */
};

/* Starts zeroed, and is never moved. */
struct arrow_file {
    struct file_reader reader;
    uint64_t size;
    struct flatbuffer footer; /* empty in a stream */
    uint64_t first_message;   /* of a stream, after its schema */
};
bool arrow_head_is_sound(const uint8_t *head, size_t size);

int arrow_file_open(const struct source_file *source, struct arrow_file *file,
                    struct arrow_schema *schema, struct error *error);
void arrow_file_cleanup(struct arrow_file *file);

/* The footer's list of messages of one kind. Each item's first word is the message's offset. */
struct flat_vector arrow_file_blocks(struct arrow_file *file, enum message_kind kind);

int arrow_message_read(struct arrow_file *file, uint64_t offset, struct arrow_message *message,
                       struct error *error);
void arrow_message_cleanup(struct arrow_message *message);
