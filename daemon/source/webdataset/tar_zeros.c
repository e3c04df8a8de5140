#include "source/webdataset/tar_zeros.h"

#include "common/util.h"

#define END_MARKER_BLOCKS 2
#define DEFAULT_FACTOR 20

#define TEXT_EXTENSIONS ".txt .text .transcript .json .jsn .cls"
#define MAX_TEXT_ZEROS 3 /* UTF-32 text ends in up to 3 zeros */
#define MAX_IMAGE_ZEROS 64
#define JPEG_LAST_BYTE 0xd9
#define PNG_LAST_BYTE 0x82
#define MAX_BYTES_SEARCHED (64 * KIB)

static bool fills_record(struct tar_ending ending, uint64_t factor)
{
    return ending.archive_blocks % factor == 0 && ending.zero_blocks < END_MARKER_BLOCKS + factor;
}

/* Only usual blocking factors count: any zeroed tail could be the padding of one huge record. */
static bool fills_usual_record(struct tar_ending ending)
{
    for (uint64_t factor = 1; factor < TAR_MAX_ZERO_BLOCKS; factor *= 2) {
        if (fills_record(ending, factor))
            return true;
    }
    return fills_record(ending, DEFAULT_FACTOR) || fills_record(ending, 10) ||
           fills_record(ending, 126);
}

bool tar_ending_is_padding(struct tar_ending ending)
{
    if (ending.zero_blocks == ending.archive_blocks)
        return ending.zero_blocks <= DEFAULT_FACTOR;
    if (!ending.is_only_archive)
        return ending.zero_blocks >= END_MARKER_BLOCKS && fills_usual_record(ending);
    /* `tar --concatenate` leaves the endings of two archives. */
    uint64_t endings = ending.follows_zero ? 1 : 2;
    return ending.zero_blocks < endings * (END_MARKER_BLOCKS + DEFAULT_FACTOR) ||
           fills_usual_record(ending);
}

/* Counts the zeros that end a member, up to a limit, and gives the byte before them or 0. */
static int count_final_zeros(struct file_reader *reader, const struct tar_member *member,
                             uint64_t *zeros, uint8_t *last, struct error *error)
{
    uint64_t limit = MIN(member->size, MAX_BYTES_SEARCHED);
    while (*zeros < limit && !*last) {
        uint8_t block[TAR_BLOCK];
        size_t size = MIN(sizeof(block), limit - *zeros);
        if (file_read(reader, block, size, member->offset + member->size - *zeros - size, error) <
            0)
            return error->code;
        for (; size > 0 && block[size - 1] == 0; size--)
            ++*zeros;
        *last = size > 0 ? block[size - 1] : 0;
    }
    return 0;
}

int tar_check_member_end(struct file_reader *reader, const struct tar_member *member,
                         bool *ends_in_zero, struct error *error)
{
    uint64_t zeros = 0;
    uint8_t last = 0;
    if (count_final_zeros(reader, member, &zeros, &last, error) < 0)
        return error->code;
    *ends_in_zero = zeros > 0;
    bool is_cut_text = has_extension(member->name, TEXT_EXTENSIONS) && zeros > MAX_TEXT_ZEROS;
    /* Some cameras pad a whole image with zeros. */
    bool is_cut_image = has_extension(member->name, ".jpg .jpeg .png") && zeros > MAX_IMAGE_ZEROS &&
                        last != JPEG_LAST_BYTE && last != PNG_LAST_BYTE;
    if (!is_cut_text && !is_cut_image)
        return 0;
    return fail(error, EBADMSG,
                "the shard is damaged: it turns to zeros inside %s, as an unfinished download "
                "does. Copy it again",
                member->name);
}
