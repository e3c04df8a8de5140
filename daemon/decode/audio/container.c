#include "decode/audio/container.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "decode/audio/tags.h"
#include "decode/bytes.h"

#define PAGE_HEADER_SIZE 27 /* its last byte counts the segment sizes that follow */
#define CHECKSUM_OFFSET 22

int64_t memory_file_seek(struct memory_file *file, int64_t offset, int whence)
{
    int64_t from = whence == SEEK_SET   ? 0
                   : whence == SEEK_CUR ? file->position
                                        : (int64_t)file->size;
    if (__builtin_add_overflow(from, offset, &offset) || offset < 0)
        return -1;
    return file->position = offset;
}

int64_t memory_file_read(struct memory_file *file, void *out, int64_t count)
{
    count = MIN(count, (int64_t)file->size - file->position);
    if (count <= 0)
        return 0;
    size_t start = (size_t)file->position, end = start + (size_t)count;
    memcpy(out, file->data + start, end - start);
    size_t patch_end = MIN(end, file->patch_offset + file->patch_size);
    for (size_t at = MAX(start, file->patch_offset); at < patch_end; at++)
        ((uint8_t *)out)[at - start] = file->patch[at - file->patch_offset];
    file->position += count;
    return count;
}

/* The position and encoding of an integer in a header. */
struct number {
    size_t offset, width;
    bool is_big_endian;
};

/* Returns 0 if the integer lies past the end of the file. */
static uint64_t load(const struct memory_file *file, struct number number)
{
    if (number.offset + number.width > file->size)
        return 0;
    uint64_t value = 0;
    for (size_t i = 0; i < number.width; i++)
        value = value << 8 |
                file->data[number.offset + (number.is_big_endian ? i : number.width - 1 - i)];
    return value;
}

static void patch(struct memory_file *file, struct number number, uint64_t value)
{
    file->patch_offset = number.offset;
    file->patch_size = number.width;
    for (size_t i = 0; i < number.width; i++)
        file->patch[number.is_big_endian ? number.width - 1 - i : i] = (uint8_t)(value >> 8 * i);
}

static int require_size(const struct memory_file *file, uint64_t needed, struct error *error)
{
    if (needed <= file->size)
        return 0;
    return fail(error, EBADMSG, "the audio is cut short: it has %zu of %" PRIu64 " bytes",
                file->size, needed);
}

/* A writer that cannot seek back leaves a size at or near the signed or unsigned maximum. */
static bool is_placeholder(uint64_t size, size_t width)
{
    if (width == 8)
        return size >> 62 != 0;
    return (size >= 0x7eff0000 && size <= 0x8000ffff) || size >= 0xffff0000;
}

/* The samples run from offset `start` to `base` plus the integer at `size`. */
struct sample_data {
    struct number size;
    uint64_t base, start;
    bool precedes_chunks; /* only chunks follow `start`, so a size of 0 is real */
    bool is_overstated;
};

/* Finds where the samples end. Without a usable size in the header, they run up to any tags. */
static int find_end(struct memory_file *file, struct sample_data samples, size_t *end,
                    struct error *error)
{
    if (require_size(file, samples.start, error) < 0)
        return error->code;
    uint64_t size = load(file, samples.size);
    bool is_open = samples.is_overstated || is_placeholder(size, samples.size.width) ||
                   (samples.base + size <= samples.start && !samples.precedes_chunks);
    if (!is_open) {
        uint64_t stated_end = MAX(samples.base + size, samples.start);
        if (require_size(file, stated_end, error) < 0)
            return error->code;
        *end = stated_end;
        return 0;
    }
    /* libsndfile repeats the header when it writes to a pipe that it believes is seekable. */
    if (has_bytes_at(file->data, file->size, samples.start, (const char *)file->data, 4))
        return fail(error, EBADMSG,
                    "its header is repeated among its samples: write it again, and not to a pipe");
    *end = file->size =
        samples.start + trim_tags(file->data + samples.start, file->size - samples.start);
    patch(file, samples.size, *end - samples.base);
    return 0;
}

/* A format that is a list of chunks, each an id, a size and a body. */
struct chunk_format {
    const char *magic, *type; /* at offsets 0 and 8; any type if NULL */
    const char *data_id;
    size_t first_chunk, id_size, size_width, alignment;
    size_t data_prefix; /* bytes of the data chunk's body before the samples */
    bool is_big_endian;
    bool size_counts_header;
    bool is_wave;
};

static const struct chunk_format chunk_formats[] = {
    {"RIFF", "WAVE", "data", 12, 4, 4, 2, .is_wave = true},
    {"RIFX", "WAVE", "data", 12, 4, 4, 2, .is_wave = true, .is_big_endian = true},
    {"RF64", "WAVE", "data", 12, 4, 4, 2, .is_wave = true},
    {"riff", NULL, "data", 40, 16, 8, 8, .is_wave = true, .size_counts_header = true},
    {"FORM", "AIFF", "SSND", 12, 4, 4, 2, .is_big_endian = true, .data_prefix = 8},
    {"FORM", "AIFC", "SSND", 12, 4, 4, 2, .is_big_endian = true, .data_prefix = 8},
    {"FORM", "8SVX", "BODY", 12, 4, 4, 2, .is_big_endian = true},
    {"FORM", "16SV", "BODY", 12, 4, 4, 2, .is_big_endian = true},
    {"caff", "desc", "data", 8, 4, 8, 1, .is_big_endian = true, .data_prefix = 4},
};

static size_t header_size(const struct chunk_format *format)
{
    return format->id_size + format->size_width;
}

static struct number size_of_chunk(const struct chunk_format *format, size_t chunk)
{
    return (struct number){chunk + format->id_size, format->size_width, format->is_big_endian};
}

/* Where the chunk's size counts from. */
static size_t base_of_chunk(const struct chunk_format *format, size_t chunk)
{
    return chunk + (format->size_counts_header ? 0 : header_size(format));
}

/* The end of a whole chunk with a printable id, or 0. */
static size_t end_of_chunk(const struct memory_file *file, const struct chunk_format *format,
                           size_t chunk)
{
    if (chunk + header_size(format) > file->size)
        return 0;
    for (size_t i = 0; i < 4; i++) {
        if (!isprint(file->data[chunk + i]))
            return 0;
    }
    size_t base = base_of_chunk(format, chunk);
    uint64_t size = load(file, size_of_chunk(format, chunk));
    return size <= file->size - base && base + size > chunk ? base + size : 0;
}

/* The end of the last whole chunk from `end` on, with its padding. */
static size_t end_of_chunks(const struct memory_file *file, const struct chunk_format *format,
                            size_t end)
{
    for (size_t next = end; next; next = end_of_chunk(file, format, end))
        end = align_up(next, format->alignment);
    return MIN(end, file->size);
}

static bool only_chunks_follow(const struct memory_file *file, const struct chunk_format *format,
                               size_t start)
{
    if (!end_of_chunk(file, format, start))
        return false;
    size_t end = end_of_chunks(file, format, start);
    return skip_tags_and_zeros(file->data + end, file->size - end) == file->size - end;
}

/* The chunk's offset, or 0. */
static size_t find_chunk(const struct memory_file *file, const struct chunk_format *format,
                         const char *id)
{
    size_t chunk = format->first_chunk, last = chunk;
    for (size_t end; !has_bytes_at(file->data, file->size, chunk, id, 4);) {
        if (!(end = end_of_chunk(file, format, chunk))) {
            /* Some writers misstate a size or omit padding, which libsndfile tolerates. */
            last = MIN(last, file->size);
            const uint8_t *found = memmem(file->data + last, file->size - last, id, 4);
            return found ? (size_t)(found - file->data) : 0;
        }
        last = chunk;
        chunk = align_up(end, format->alignment);
    }
    return chunk;
}

static bool wave_holds_mpeg(const struct memory_file *file, const struct chunk_format *format)
{
    enum {
        LAYER_1_OR_2 = 0x50,
        LAYER_3 = 0x55
    };
    size_t chunk = find_chunk(file, format, "fmt ");
    uint64_t codec =
        load(file, (struct number){chunk + header_size(format), 2, format->is_big_endian});
    return chunk && (codec == LAYER_1_OR_2 || codec == LAYER_3);
}

/*
 * Whether the writer wrongly counted the header in the data chunk's size. The total size after the
 * magic then matches the file, whereas in a truncated file it would cover the samples.
 */
static bool overstates_samples(const struct memory_file *file, const struct chunk_format *format,
                               struct sample_data samples)
{
    uint64_t whole = load(file, size_of_chunk(format, 0)),
             stated_end = samples.base + load(file, samples.size);
    return samples.size.width == 4 && (whole + 8 == file->size || whole == file->size) &&
           stated_end > whole + 8 && stated_end <= file->size + samples.start;
}

static int inspect_chunks(struct container *container, const struct chunk_format *format,
                          struct error *error)
{
    struct memory_file *file = &container->file;
    size_t chunk = find_chunk(file, format, format->data_id), end = 0;
    if (!chunk)
        return fail(error, EBADMSG,
                    "the audio is cut short, or its header is damaged: it has no %s chunk",
                    format->data_id);
    struct sample_data samples = {size_of_chunk(format, chunk), base_of_chunk(format, chunk),
                                  .start = chunk + header_size(format) + format->data_prefix};
    samples.precedes_chunks = only_chunks_follow(file, format, samples.start);
    /* RF64 keeps the real size in its first chunk. */
    if (strcmp(format->magic, "RF64") == 0 && has_bytes_at(file->data, file->size, 12, "ds64", 4))
        samples.size = (struct number){28, 8, false};
    samples.is_overstated = overstates_samples(file, format, samples);
    if (find_end(file, samples, &end, error) < 0)
        return error->code;
    if (format->is_wave && wave_holds_mpeg(file, format)) {
        container->holds_mpeg = true;
        container->mpeg_is_whole = file->patch_size == 0;
        *file = (struct memory_file){file->data + samples.start, .size = end - samples.start};
        return 0;
    }
    /* Chunks after the samples may be needed, but in W64 libsndfile would take them for samples. */
    file->size = format->size_counts_header ? end : end_of_chunks(file, format, end);
    return 0;
}

static int inspect_au(struct container *container, struct error *error)
{
    enum {
        HEADER_SIZE = 24
    };
    struct memory_file *file = &container->file;
    bool is_big_endian = file->data[0] == '.';
    uint64_t start = MAX(load(file, (struct number){4, 4, is_big_endian}), HEADER_SIZE);
    return find_end(file, (struct sample_data){{8, 4, is_big_endian}, start, .start = start},
                    &file->size, error);
}

/* For formats that state a count of frames. With 0, the samples run up to any tags. */
static int expect_frames(struct container *container, size_t header, uint64_t frames,
                         struct error *error)
{
    container->stated_frames = frames;
    if (frames == 0)
        container->file.size = trim_tags(container->file.data, container->file.size);
    return require_size(&container->file, header, error);
}

static int inspect_sphere(struct container *container, struct error *error)
{
    enum {
        HEADER_SIZE = 1024
    };
    static const char key[] = "\nsample_count -i ";
    char header[HEADER_SIZE + 1] = "";
    memcpy(header, container->file.data, MIN(container->file.size, HEADER_SIZE));
    if (strstr(header, "embedded-shorten"))
        return fail(error, EBADMSG, "it is SPHERE compressed by shorten: convert it with sph2pipe");
    const char *count = strstr(header, key);
    return expect_frames(container, HEADER_SIZE,
                         count ? strtoull(count + strlen(key), NULL, 10) : 0, error);
}

static int expect_frames_at(struct container *container, size_t header, struct number frames,
                            struct error *error)
{
    return expect_frames(container, header, load(&container->file, frames), error);
}

static int inspect_avr(struct container *container, struct error *error)
{
    return expect_frames_at(container, 128, (struct number){26, 4, true}, error);
}

static int inspect_mpc2k(struct container *container, struct error *error)
{
    return expect_frames_at(container, 42, (struct number){30, 4, false}, error);
}

static int inspect_wve(struct container *container, struct error *error)
{
    return expect_frames_at(container, 32, (struct number){18, 4, true}, error);
}

/* In both MATLAB formats a matrix with the rate comes first. The second has a column a frame. */
static int inspect_mat4(struct container *container, struct error *error)
{
    bool is_big_endian = container->file.data[3] != 0;
    size_t name = load(&container->file, (struct number){16, 4, is_big_endian});
    size_t matrix = 20 + name + sizeof(double);
    return expect_frames_at(container, matrix + 20, (struct number){matrix + 8, 4, is_big_endian},
                            error);
}

static int inspect_mat5(struct container *container, struct error *error)
{
    const struct memory_file *file = &container->file;
    bool is_big_endian = has_bytes_at(file->data, file->size, 126, "MI", 2);
    size_t matrix = 136 + load(file, (struct number){132, 4, is_big_endian});
    /* Without a rate, the samples come first. */
    if (load(file, (struct number){164, 4, is_big_endian}) != 1)
        matrix = 128;
    return expect_frames_at(container, matrix + 40, (struct number){matrix + 36, 4, is_big_endian},
                            error);
}

/* A MIDI sample dump has 7 bits in a byte, and 120 bytes of samples in a packet of 127. */
static int inspect_sds(struct container *container, struct error *error)
{
    struct memory_file *file = &container->file;
    uint64_t bits = load(file, (struct number){6, 1, false}),
             length = load(file, (struct number){10, 3, false});
    uint64_t frames = (length & 0x7f) | (length >> 1 & 0x3f80) | (length >> 2 & 0x1fc000);
    uint64_t end = 21 + 127 * div_round_up(frames, bits < 14 ? 60 : bits < 21 ? 40 : 30);
    if (require_size(file, end, error) < 0)
        return error->code;
    file->size = end;
    return 0;
}

static int inspect_xi(struct container *container, struct error *error)
{
    struct memory_file *file = &container->file;
    uint64_t start = 298 + 40 * load(file, (struct number){296, 2, false});
    return find_end(file, (struct sample_data){{298, 4, false}, start, .start = start}, &file->size,
                    error);
}

/* VOC is a list of blocks, each a type and a size. libsndfile reads on from the first sound. */
static int inspect_voc(struct container *container, struct error *error)
{
    enum {
        END = 0,
        SOUND = 1,
        NEW_SOUND = 9
    };
    struct memory_file *file = &container->file;
    file->size = trim_tags(file->data, file->size);
    uint64_t end = load(file, (struct number){20, 2, false}), type;
    do {
        type = load(file, (struct number){end, 1, false});
        end += 4 + load(file, (struct number){end + 1, 3, false});
    } while (type != END && type != SOUND && type != NEW_SOUND);
    return require_size(file, end, error);
}

#define FORMAT(magic, inspect) {magic, sizeof(magic) - 1, inspect}

/* Finds the end of an Ogg file's first link (chained stream), which libsndfile does not check. */

/* Parses a page in place: ogg_sync_pageout() would copy and checksum the whole file per crop. */
bool ogg_view_page(const uint8_t *data, size_t size, ogg_page *page)
{
    if (size < PAGE_HEADER_SIZE || !STARTS_WITH(data, size, "OggS"))
        return false;
    size_t header = PAGE_HEADER_SIZE + (size_t)data[PAGE_HEADER_SIZE - 1], body = 0;
    if (header > size)
        return false;
    for (size_t i = PAGE_HEADER_SIZE; i < header; i++)
        body += data[i];
    *page = (ogg_page){(uint8_t *)data, (long)header, (uint8_t *)data + header, (long)body};
    return body <= size - header;
}

bool ogg_checksum_matches(ogg_page page)
{
    uint8_t copy[PAGE_HEADER_SIZE + UINT8_MAX];
    const uint8_t *header = page.header;
    page.header = memcpy(copy, header, (size_t)page.header_len);
    ogg_page_checksum_set(&page);
    return memcmp(copy + CHECKSUM_OFFSET, header + CHECKSUM_OFFSET, 4) == 0;
}

static int ogg_inspect(struct container *container, struct error *error)
{
    struct memory_file *file = &container->file;
    size_t end = 0;
    long open_streams = 0;
    ogg_page page;
    do {
        if (!ogg_view_page(file->data + end, file->size - end, &page))
            return fail(error, EBADMSG,
                        "the audio is cut short or damaged: its Ogg pages stop at byte %zu of %zu, "
                        "with no end of stream",
                        end, file->size);
        end += (size_t)(page.header_len + page.body_len);
        open_streams += (ogg_page_bos(&page) != 0) - (ogg_page_eos(&page) != 0);
    } while (open_streams > 0);
    /* The last page gives the length. If it is damaged, libsndfile goes by the one before. */
    if (!ogg_checksum_matches(page))
        return fail(error, EBADMSG,
                    "the audio is cut short or damaged: its last Ogg page fails its checksum");

    size_t next = end + skip_tags(file->data + end, file->size - end);
    container->next_link = memmem(file->data + next, file->size - next, "OggS", 4);
    file->size = end;
    return 0;
}

static const struct {
    const char *magic;
    size_t magic_size;
    int (*inspect)(struct container *container, struct error *error);
} other_formats[] = {
    FORMAT("fLaC", flac_inspect),
    FORMAT("OggS", ogg_inspect),
    FORMAT("NIST_1A", inspect_sphere),
    FORMAT(".snd", inspect_au),
    FORMAT("dns.", inspect_au),
    FORMAT("2BIT", inspect_avr),
    FORMAT("\1\4", inspect_mpc2k),
    FORMAT("ALawSoundFil", inspect_wve),
    FORMAT("\0\0\0\0\1\0\0\0\1\0\0\0", inspect_mat4),
    FORMAT("\0\0\3\xe8\0\0\0\1\0\0\0\1", inspect_mat4),
    FORMAT("MATLAB 5", inspect_mat5),
    FORMAT("\xf0\x7e", inspect_sds),
    FORMAT("Extended Ins", inspect_xi),
    FORMAT("Creative Voice", inspect_voc),
};

int container_inspect(const uint8_t *data, size_t size, struct container *container,
                      struct error *error)
{
    *container = (struct container){.file = {data, .size = size}, .end = data + size};
    for (size_t i = 0; i < ARRAY_SIZE(chunk_formats); i++) {
        const struct chunk_format *format = &chunk_formats[i];
        if (has_bytes_at(data, size, 0, format->magic, 4) &&
            (!format->type || has_bytes_at(data, size, 8, format->type, 4)))
            return inspect_chunks(container, format, error);
    }
    for (size_t i = 0; i < ARRAY_SIZE(other_formats); i++) {
        if (has_bytes_at(data, size, 0, other_formats[i].magic, other_formats[i].magic_size))
            return other_formats[i].inspect(container, error);
    }
    container->file.size = trim_tags(data, size);
    return 0;
}
