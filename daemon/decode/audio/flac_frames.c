/*
 * Finds a FLAC file's frames without decoding them. The last frame shows that the file is whole,
 * and gives the length if the header does not. Others become the points of a seek table.
 */
#include <pthread.h>

#include "common/util.h"
#include "decode/audio/decoder.h"
#include "decode/audio/tags.h"
#include "decode/bytes.h"

/* In STREAMINFO, the first block. The length is the low 36 bits of 5 bytes. */
#define BLOCK_SIZE_OFFSET 10
#define LENGTH_OFFSET 21
#define STREAMINFO_END 42

#define MAGIC_SIZE 4
#define BLOCK_HEADER_SIZE 4 /* a flag for the last block and a type, then 3 bytes of size */
#define LAST_BLOCK 0x80

#define MAX_FRAME_HEADER_SIZE 16
#define MAX_FRAME_SIZE (3 * MIB) /* 65,535 samples of 32 bits in 8 channels, rounded up */
#define MAX_CANDIDATES 4         /* compressed samples seldom look like a header */

/* crc_tables[n][byte] is the CRC-16 of that byte and then n zeros. */
static uint16_t crc_tables[4][256];

static void make_crc_tables(void)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        unsigned crc = byte << 8;
        for (size_t n = 0; n < ARRAY_SIZE(crc_tables); n++) {
            for (int bit = 0; bit < 8; bit++)
                crc = (crc << 1 ^ (crc & 0x8000 ? 0x8005 : 0)) & 0xffff;
            crc_tables[n][byte] = (uint16_t)crc;
        }
    }
}

/* Returns 0 for an intact frame, even if zeros were added to or trimmed from its end. */
static unsigned crc16(const uint8_t *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_crc_tables);
    unsigned crc = 0;
    for (; size >= 4; data += 4, size -= 4)
        crc = crc_tables[3][crc >> 8 ^ data[0]] ^ crc_tables[2][(crc & 0xff) ^ data[1]] ^
              crc_tables[1][data[2]] ^ crc_tables[0][data[3]];
    for (; size > 0; data++, size--)
        crc = (crc << 8 & 0xffff) ^ crc_tables[0][crc >> 8 ^ *data];
    return crc;
}

static unsigned crc8(const uint8_t *data, size_t size)
{
    unsigned crc = 0;
    for (size_t i = 0; i < size; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = (crc << 1 ^ (crc & 0x80 ? 0x07 : 0)) & 0xff;
    }
    return crc;
}

/* Reads a frame or sample number, which is coded like a UTF-8 character of up to 7 bytes. */
static uint64_t take_position(const uint8_t **at)
{
    unsigned first = *(*at)++, ones = (unsigned)__builtin_clz(~(first << 24));
    uint64_t position = first & 0x7fU >> ones;
    for (unsigned i = 1; i < MIN(ones, 7); i++)
        position = position << 6 | (*(*at)++ & 0x3f);
    return position;
}

static uint64_t take_block_size(unsigned code, const uint8_t **at)
{
    if (code == 6)
        return *(*at)++ + UINT64_C(1);
    if (code == 7)
        return load_be16((*at += 2) - 2) + UINT64_C(1);
    return code <= 1 ? 192 : (code <= 5 ? UINT64_C(144) : 1) << code;
}

/* The samples of one frame. */
struct samples {
    uint64_t start, end;
};

/* All 0 if there is no header here. */
static struct samples samples_of(const uint8_t *frame, size_t size, uint64_t usual_block_size)
{
    uint8_t header[MAX_FRAME_HEADER_SIZE] = {0};
    memcpy(header, frame, MIN(size, sizeof(header)));
    if ((header[1] & 0xfe) != 0xf8)
        return (struct samples){0};
    const uint8_t *at = header + 4;
    bool counts_samples = header[1] & 1;
    uint64_t start = take_position(&at) * (counts_samples ? 1 : usual_block_size);
    uint64_t block_size = take_block_size(header[2] >> 4, &at);
    unsigned rate_code = header[2] & 0xf;
    at += rate_code == 12 ? 1 : rate_code > 12 ? 2 : 0;
    size_t header_size = (size_t)(at - header) + 1;
    bool is_header = header_size < size && crc8(header, header_size) == 0;
    return is_header ? (struct samples){start, start + block_size} : (struct samples){0};
}

/* The count of samples, or 0 if the bytes do not end with a whole frame. */
static uint64_t count_samples(const uint8_t *data, size_t size)
{
    size = trim_zeros(data, size);
    if (size <= STREAMINFO_END)
        return 0;
    const uint8_t *end = data + size, *at = end;
    const uint8_t *first = end - MIN(size - STREAMINFO_END, MAX_FRAME_SIZE);
    for (int tried = 0;
         tried < MAX_CANDIDATES && (at = memrchr(first, 0xff, (size_t)(at - first)));) {
        uint64_t samples =
            samples_of(at, (size_t)(end - at), load_be16(data + BLOCK_SIZE_OFFSET)).end;
        if (samples && crc16(at, (size_t)(end - at)) == 0)
            return samples;
        tried += samples != 0;
    }
    return 0;
}

static void patch_length(struct memory_file *file, uint64_t samples)
{
    file->patch_offset = LENGTH_OFFSET;
    file->patch_size = 5;
    for (size_t i = 0; i < file->patch_size; i++)
        file->patch[i] = (uint8_t)(samples >> (32 - 8 * i));
    file->patch[0] = (file->data[LENGTH_OFFSET] & 0xf0) | (file->patch[0] & 0xf);
}

int flac_inspect(struct container *container, struct error *error)
{
    struct memory_file *file = &container->file;
    if (file->size < STREAMINFO_END)
        return fail(error, EBADMSG, "the audio is cut short inside its header");
    const uint8_t *length = file->data + LENGTH_OFFSET;
    uint64_t stated = (uint64_t)(length[0] & 0xf) << 32 | load_be32(length + 1);
    uint64_t found = count_samples(file->data, file->size);
    if (!found)
        found = count_samples(file->data, file->size = trim_tags(file->data, file->size));
    container->must_read_end = stated && found != stated;
    if (stated)
        return 0;
    if (!found)
        return fail(error, EBADMSG,
                    "the audio is cut short or damaged: its last frame is not whole");
    patch_length(file, found);
    return 0;
}

/* The first byte after the metadata blocks, or NULL. */
static const uint8_t *first_frame(const struct memory_file *file)
{
    size_t at = MAGIC_SIZE;
    for (bool is_last = false; !is_last && at + BLOCK_HEADER_SIZE <= file->size;) {
        is_last = file->data[at] & LAST_BLOCK;
        at += BLOCK_HEADER_SIZE + (load_be32(file->data + at) & 0xffffff);
    }
    return at + BLOCK_HEADER_SIZE <= file->size ? file->data + at : NULL;
}

/* Whether two headers have the same sync code, rate and sample size. */
static bool are_alike(const uint8_t *header, const uint8_t *other)
{
    return ((load_be32(header) ^ load_be32(other)) & 0xffff0f0f) == 0;
}

/*
 * A point could be compressed samples that look like a header. Decoding from or up to it would then
 * fail a checksum, and the crop would be made without the table.
 */
static void add_points(struct table_builder *builder, const struct memory_file *file,
                       const uint8_t *first, uint64_t frames)
{
    const uint8_t *end = file->data + file->size, *last = end - BLOCK_HEADER_SIZE;
    uint64_t block_size = load_be16(file->data + BLOCK_SIZE_OFFSET), reached = 0;
    for (const uint8_t *at = first; at < last && (at = memchr(at, 0xff, (size_t)(last - at)));) {
        struct samples samples = {0};
        if (are_alike(at, first))
            samples = samples_of(at, (size_t)(end - at), block_size);
        bool is_frame = samples.end && samples.start >= reached && samples.end <= frames;
        if (is_frame) {
            table_builder_add(builder, at, (int64_t)samples.start);
            reached = samples.end;
        }
        at += is_frame ? MIN(builder->spacing, (size_t)(last - at)) : 1;
    }
}

bool flac_survey(const struct memory_file *file, uint64_t frames, struct table_builder *builder)
{
    const uint8_t *first = first_frame(file);
    bool starts_with_streaminfo = (file->data[MAGIC_SIZE] & ~LAST_BLOCK) == 0;
    if (!first || !starts_with_streaminfo ||
        !table_builder_begin(builder, AUDIO_FLAC, STREAMINFO_END))
        return false;
    add_points(builder, file, first, frames);
    if (builder->table->point_count == 0 || builder->file + builder->table->points->offset != first)
        return false;
    uint8_t *header = table_builder_end(builder, file->data + file->size, frames);
    struct memory_file start = *file;
    start.position = 0;
    memory_file_read(&start, header, STREAMINFO_END);
    header[MAGIC_SIZE] |= LAST_BLOCK;
    return true;
}
