#include "source/webdataset/tar.h"

#include <fcntl.h>
#include <inttypes.h>

#include "common/text.h"
#include "common/util.h"

#define TAR_MAX_ZERO_BLOCKS (8192 + 1) /* the most zero blocks that can end an archive */

#define END_MARKER_BLOCKS 2
#define DEFAULT_FACTOR 20

#define TEXT_EXTENSIONS ".txt .text .transcript .json .jsn .cls"
#define MAX_TEXT_ZEROS 3 /* UTF-32 text ends in up to 3 zeros */
#define MAX_IMAGE_ZEROS 64
#define JPEG_LAST_BYTE 0xd9
#define PNG_LAST_BYTE 0x82
#define MAX_BYTES_SEARCHED (64 * KIB)

enum {
    NAME = 0,
    SIZE = 124,
    CHECKSUM = 148,
    TYPE = 156,
    LINK = 157,
    MAGIC = 257,
    PREFIX = 345
};
enum {
    NAME_LENGTH = 100,
    SIZE_LENGTH = 12,
    CHECKSUM_LENGTH = 8,
    PREFIX_LENGTH = 155
};

#define MAX_EXTENSION_SIZE MIB

/* Small, since most of a shard is skipped, but enough for a label member and its headers. */
#define WINDOW_SIZE (4 * KIB)

#define DROP_STEP (8 * MIB)
#define PROGRESS_STEP (2 * MIB)

/*
 * With an index file, reads are probes, for which an object store fetches nothing ahead. Beyond
 * MAX_PROBES, and one more for each MEMBERS_PER_PROBE that were skipped, reading through is
 * quicker.
 */
#define MAX_PROBES 16
#define MEMBERS_PER_PROBE 16

struct scan {
    struct file_reader reader; /* has no file if only the window is to be read */
    uint64_t dropped_until;    /* pages before this offset were dropped from the page cache */
    uint64_t reported_until, unreported_entries;
    uint64_t file_size;
    uint64_t window_offset, window_size, windows_read;
    uint8_t window[WINDOW_SIZE];

    /* Which of the concatenated archives is being read. */
    size_t archive;
    uint64_t archive_offset;
    uint64_t zero_blocks; /* since its latest member */

    uint64_t headers_offset; /* where the latest member's first header starts */

    /* What extension headers have said of the next member. */
    char *name, *link;
    uint64_t size;
    bool has_size, is_sparse, awaits_member;
};

static void forget_extensions(struct scan *scan)
{
    free(TAKE(scan->name));
    free(TAKE(scan->link));
    scan->has_size = scan->is_sparse = scan->awaits_member = false;
}

static void scan_cleanup(struct scan *scan)
{
    forget_extensions(scan);
    file_reader_cleanup(&scan->reader);
}

static int read_at(struct scan *scan, uint64_t offset, void *buffer, size_t size,
                   struct error *error)
{
    bool is_in_window =
        offset >= scan->window_offset && offset + size <= scan->window_offset + scan->window_size;
    if (!is_in_window && !scan->reader.file)
        return fail(error, EBADMSG, "the headers are longer than they were said to be");
    if (size > WINDOW_SIZE)
        return file_read(&scan->reader, buffer, size, offset, error);
    if (!is_in_window) {
        scan->windows_read++;
        scan->window_offset = offset;
        scan->window_size = MAX(size, MIN(WINDOW_SIZE, scan->file_size - offset));
        if (file_read(&scan->reader, scan->window, scan->window_size, offset, error) < 0)
            return error->code;
    }
    memcpy(buffer, scan->window + (offset - scan->window_offset), size);
    return 0;
}

/* Octal, or base 256 if the top bit is set. */
static bool parse_number(const uint8_t *field, size_t length, uint64_t *number)
{
    *number = 0;
    if (field[0] == 0x80) {
        for (size_t i = 1; i < length && *number >> 55 == 0; i++) {
            *number = *number << 8 | field[i];
            if (i + 1 == length)
                return true;
        }
        return false;
    }
    size_t i = 0;
    while (i < length && field[i] == ' ')
        i++;
    for (; i < length && field[i] >= '0' && field[i] <= '7'; i++)
        *number = *number << 3 | (field[i] - '0');
    return i == length || field[i] == ' ' || field[i] == '\0';
}

static unsigned count_high_bytes(const uint8_t *header)
{
    unsigned count = 0;
    for (size_t i = 0; i < TAR_BLOCK; i++)
        count += header[i] >> 7;
    return count;
}

bool tar_header_is_sound(const uint8_t *header)
{
    /* Each half's sum fits 16 bits, which vectorises twice as wide. */
    uint16_t halves[2] = {0};
    for (size_t i = 0; i < TAR_BLOCK / 2; i++) {
        halves[0] += header[i];
        halves[1] += header[TAR_BLOCK / 2 + i];
    }
    unsigned sum = CHECKSUM_LENGTH * ' ' + halves[0] + halves[1];
    for (size_t i = CHECKSUM; i < CHECKSUM + CHECKSUM_LENGTH; i++)
        sum -= header[i];
    /* Some old writers summed signed bytes. A blank field reads as 0, which any data can sum to. */
    uint64_t stated;
    return parse_number(header + CHECKSUM, CHECKSUM_LENGTH, &stated) && stated != 0 &&
           (stated == sum || stated == sum - 256 * count_high_bytes(header));
}

static int replace(char **text, const char *bytes, size_t length, struct error *error)
{
    free(*text);
    return (*text = strndup(bytes, length)) ? 0 : fail_no_memory(error);
}

/* Records are "<length> <key>=<value>\n". `text` ends in a NUL. */
static int parse_pax(struct scan *scan, const char *text, size_t size, struct error *error)
{
    int result = 0;
    for (const char *end = text + size; result == 0 && text < end && *text;) {
        char *key;
        unsigned long length = strtoul(text, &key, 10);
        const char *value = *key == ' ' ? strchr(key, '=') : NULL;
        if (!value || length > (size_t)(end - text) || value + 1 >= text + length)
            return fail(error, EBADMSG, "a PAX header is damaged");
        key++;
        value++;
        text += length;
        if (strncmp(key, "path=", 5) == 0)
            result = replace(&scan->name, value, (size_t)(text - 1 - value), error);
        else if (strncmp(key, "linkpath=", 9) == 0)
            result = replace(&scan->link, value, (size_t)(text - 1 - value), error);
        scan->is_sparse |= strncmp(key, "GNU.sparse.", 11) == 0;
        if (strncmp(key, "size=", 5) == 0) {
            scan->size = strtoull(value, NULL, 10);
            scan->has_size = true;
        }
    }
    return result;
}

static int read_extension(struct scan *scan, char type, uint64_t offset, uint64_t size,
                          struct error *error)
{
    if (size > MAX_EXTENSION_SIZE)
        return fail(error, EBADMSG, "an extended header has %" PRIu64 " bytes", size);
    AUTO_FREE char *text = calloc(1, size + 1);
    if (!text)
        return fail_no_memory(error);
    if (read_at(scan, offset, text, size, error) < 0)
        return error->code;
    if (type == 'L' || type == 'K')
        return replace(type == 'L' ? &scan->name : &scan->link, text, size, error);
    return parse_pax(scan, text, size, error);
}

static char *name_in(const char *header)
{
    /* GNU's magic is "ustar ", and it keeps other things where the prefix would be. */
    bool has_prefix = memcmp(header + MAGIC, "ustar", 6) == 0 && header[PREFIX];
    if (!has_prefix)
        return strndup(header + NAME, NAME_LENGTH);
    return text_format("%.*s/%.*s", PREFIX_LENGTH, header + PREFIX, NAME_LENGTH, header + NAME);
}

static int add_member(struct scan *scan, const char *header, uint64_t offset, uint64_t size,
                      struct tar *tar, struct error *error)
{
    char type = header[TYPE];
    tar->symbolic_links += type == '2';
    if (type != '0' && type != '\0' && type != '7' && type != '1' && type != 'S')
        return 0;
    AUTO_FREE char *name = scan->name ? TAKE(scan->name) : name_in(header);
    AUTO_FREE char *link = type != '1'  ? NULL
                           : scan->link ? TAKE(scan->link)
                                        : strndup(header + LINK, NAME_LENGTH);
    if (!name || (type == '1' && !link) ||
        array_reserve(&tar->members, &tar->capacity, tar->count + 1, sizeof(*tar->members)) < 0)
        return fail_no_memory(error);
    if (type == 'S' || scan->is_sparse)
        return fail(error, EINVAL, "%s is stored as a sparse file: make the shard without --sparse",
                    name);
    tar->members[tar->count++] =
        (struct tar_member){TAKE(name), TAKE(link), offset, size, .archive = scan->archive};
    return 0;
}

/* Moves `offset` past a header and what follows it. */
static int read_entry(struct scan *scan, const uint8_t *header, uint64_t *offset, struct tar *tar,
                      struct error *error)
{
    uint64_t size;
    if (!tar_header_is_sound(header) || !parse_number(header + SIZE, SIZE_LENGTH, &size))
        return fail(error, EBADMSG, "there is no sound tar header at byte %" PRIu64, *offset);
    char type = (char)header[TYPE];
    bool is_extension = type == 'x' || type == 'X' || type == 'L' || type == 'K';
    if (!is_extension && scan->has_size)
        size = scan->size;
    if (type >= '1' && type <= '6')
        size = 0;
    uint64_t data = *offset + TAR_BLOCK;
    if (size > scan->file_size - data)
        return fail(error, EBADMSG, "the shard is cut short inside %.*s",
                    scan->name ? PATH_MAX : NAME_LENGTH, scan->name ?: (const char *)header);
    if (!scan->awaits_member)
        scan->headers_offset = *offset;
    *offset = data + align_up(size, TAR_BLOCK);
    scan->awaits_member = is_extension;
    if (is_extension)
        return read_extension(scan, type, data, size, error);
    int result = add_member(scan, (const char *)header, data, size, tar, error);
    forget_extensions(scan);
    return result;
}

int tar_headers_match(const uint8_t *headers, size_t headers_size, const char *name, uint64_t size,
                      struct error *error)
{
    AUTO(scan) struct scan scan = {.file_size = headers_size + size, .window_size = headers_size};
    AUTO(tar) struct tar found = {0};
    memcpy(scan.window, headers, headers_size);
    uint64_t offset = 0;
    do {
        uint8_t header[TAR_BLOCK];
        if (read_at(&scan, offset, header, TAR_BLOCK, error) < 0 ||
            read_entry(&scan, header, &offset, &found, error) < 0)
            return error->code == -ENOMEM ? -ENOMEM : 0;
    } while (scan.awaits_member);
    const struct tar_member *member = found.members;
    return found.count == 1 && !member->link && member->offset == headers_size &&
           member->size == size && strcmp(member->name, name) == 0;
}

static int fail_unlike(const struct tar_member *listed, struct error *error)
{
    return fail(error, EBADMSG, "the shard has no %s of %" PRIu64 " bytes at byte %" PRIu64,
                listed->name, listed->size, listed->offset);
}

static int check_headers(struct scan *scan, struct tar_member *member, struct error *error)
{
    uint8_t headers[WINDOW_SIZE];
    size_t size = member->unchecked_headers;
    if (read_at(scan, member->offset - size, headers, size, error) < 0)
        return error->code;
    member->unchecked_headers = 0;
    int matches = tar_headers_match(headers, size, member->name, member->size, error);
    return matches ? MIN(matches, 0) : fail_unlike(member, error);
}

static int compare_members(const void *left_member, const void *right_member)
{
    const struct tar_member *left = *(struct tar_member *const *)left_member;
    const struct tar_member *right = *(struct tar_member *const *)right_member;
    return strcmp(left->name, right->name) ?: (left > right) - (left < right);
}

/* The last member of that name before the link. */
static struct tar_member *find_target(struct tar_member *const *sorted, size_t count,
                                      const struct tar_member *link)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        int order = strcmp(sorted[middle]->name, link->link);
        if (order < 0 || (order == 0 && sorted[middle] < link))
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 && strcmp(sorted[low - 1]->name, link->link) == 0 ? sorted[low - 1] : NULL;
}

static int resolve_links(struct scan *scan, struct tar *tar, struct error *error)
{
    AUTO_FREE struct tar_member **sorted = NULL;
    for (size_t i = 0; i < tar->count; i++) {
        struct tar_member *member = &tar->members[i];
        if (!member->link)
            continue;
        if (!sorted) {
            if (!(sorted = calloc(tar->count, sizeof(void *))))
                return fail_no_memory(error);
            for (size_t j = 0; j < tar->count; j++)
                sorted[j] = &tar->members[j];
            qsort(sorted, tar->count, sizeof(void *), compare_members);
        }
        struct tar_member *target = find_target(sorted, tar->count, member);
        if (!target)
            return fail(error, EBADMSG, "%s is a hard link to %s, which is not in the shard",
                        member->name, member->link);
        /* A read of the link could not check the target, whose name it does not know. */
        if (target->unchecked_headers && check_headers(scan, target, error) < 0)
            return error->code;
        member->offset = target->offset;
        member->size = target->size;
    }
    return 0;
}

/* Drops scanned pages, as read-ahead would otherwise fill the page cache with the whole shard. */
static void drop_scanned_pages(struct scan *scan, uint64_t offset)
{
    if (offset - scan->dropped_until < DROP_STEP && offset < scan->file_size)
        return;
    /* Start one step back, since the kernel keeps pages that are still being read. */
    uint64_t start = scan->dropped_until - MIN(scan->dropped_until, DROP_STEP);
    file_reader_forget(&scan->reader, start, offset - start);
    scan->dropped_until = offset;
}

static const char *last_name(const struct tar *tar)
{
    return tar->count ? tar->members[tar->count - 1].name : "its start";
}

/*
 * Tells the zeros that end a tar archive from those that a failed download or copy leaves.
 *
 * An archive ends in two blocks of zeros, and then as many as fill its last record. The size of a
 * record, in blocks, is the writer's blocking factor, and is not stored.
 */

/* The zeros after an archive's last member. */
struct tar_ending {
    uint64_t zero_blocks;
    uint64_t archive_blocks; /* with the zeros */
    bool is_only_archive;    /* no other archive comes before it or after it */
    bool follows_zero;       /* the last member's last byte is 0 too */
};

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

static bool tar_ending_is_padding(struct tar_ending ending)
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

/* Blocks. Fails with -EBADMSG if a member ends in zeros that its kind of file cannot end in. */
static int tar_check_member_end(struct file_reader *reader, const struct tar_member *member,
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

/* Checks the zeros that run up to `offset`, and starts the next archive there. */
static int end_archive(struct scan *scan, const struct tar *tar, uint64_t offset,
                       struct error *error)
{
    struct tar_ending ending = {
        .zero_blocks = scan->zero_blocks,
        .archive_blocks = (offset - scan->archive_offset) / TAR_BLOCK,
        .is_only_archive = scan->archive == 0 && offset == scan->file_size,
    };
    if (tar->count && tar_check_member_end(&scan->reader, &tar->members[tar->count - 1],
                                           &ending.follows_zero, error) < 0)
        return error->code;
    if (scan->awaits_member || !tar_ending_is_padding(ending))
        return fail(error, EBADMSG,
                    "the shard is damaged: the zeros after %s, from byte %" PRIu64
                    ", are not the padding of a tar, so members are missing%s. Copy it again or, "
                    "if it is whole, make it again with tar's default blocking factor",
                    last_name(tar), (offset / TAR_BLOCK - scan->zero_blocks) * TAR_BLOCK,
                    scan->archive ? " there or at an earlier run of zeros" : "");
    scan->archive++;
    scan->archive_offset = offset;
    scan->zero_blocks = 0;
    return 0;
}

/* Moves `offset` past a block of zeros, or a header and what follows it. */
static int read_next(struct scan *scan, uint64_t *offset, struct tar *tar, struct error *error)
{
    static const uint8_t zeros[TAR_BLOCK];
    uint8_t header[TAR_BLOCK] = {0};
    size_t size = MIN(TAR_BLOCK, scan->file_size - *offset);
    if (read_at(scan, *offset, header, size, error) < 0)
        return error->code;
    bool is_zero = memcmp(header, zeros, TAR_BLOCK) == 0;
    if (size < TAR_BLOCK) {
        *offset += size;
        scan->zero_blocks = is_zero ? scan->zero_blocks : 0;
        return 0;
    }
    if (is_zero) {
        *offset += size;
        /* Stop at the limit without reading the rest, which may be most of a huge file. */
        return ++scan->zero_blocks > TAR_MAX_ZERO_BLOCKS ? end_archive(scan, tar, *offset, error)
                                                         : 0;
    }
    if (scan->zero_blocks && end_archive(scan, tar, *offset, error) < 0)
        return error->code;
    return read_entry(scan, header, offset, tar, error);
}

/*
 * Skips the members that an index file lists.
 *
 * The gap between two listed members holds the second one's headers, but may also hold what index
 * files leave out: links, folders, hidden files, or the end of an archive. So only the smallest gap
 * is trusted, once the scan has seen a member's own headers fill it. Every other gap is scanned.
 */

struct guide {
    const struct tar_member *members; /* entries with one offset are a file and its hard links */
    size_t count, next, skipped;
    uint64_t usual_gap;
    bool is_trusted;
};

static uint64_t end_of(const struct tar_member *member)
{
    return member->offset + align_up(member->size, TAR_BLOCK);
}

static int guide_init(struct guide *guide, const struct tar *listed, uint64_t file_size,
                      struct error *error)
{
    *guide = (struct guide){listed->members, listed->count, .usual_gap = UINT64_MAX};
    uint64_t end = 0;
    for (size_t i = 0; i < listed->count; i++) {
        const struct tar_member *member = &listed->members[i];
        if (i > 0 && member->offset == member[-1].offset && member->size == member[-1].size)
            continue;
        if (member->offset % TAR_BLOCK || member->offset <= end || member->offset >= file_size ||
            member->size > file_size - member->offset)
            return fail_unlike(member, error);
        guide->usual_gap = MIN(guide->usual_gap, member->offset - end);
        end = end_of(member);
    }
    return 0;
}

/*
 * The first, the middle and the last member are always read, which exposes most stale files. So is
 * a member before an unusual gap: wds2idx lists one with a long GNU name too early.
 */
static bool may_skip(const struct guide *guide, const struct scan *scan, uint64_t offset)
{
    if (!guide->is_trusted || guide->next + 1 >= guide->count || guide->next == guide->count / 2 ||
        scan->awaits_member || scan->zero_blocks)
        return false;
    const struct tar_member *member = &guide->members[guide->next];
    return member->offset == offset + guide->usual_gap &&
           member[1].offset == end_of(member) + guide->usual_gap;
}

static int skip_member(struct guide *guide, const struct scan *scan, uint64_t *offset,
                       struct tar *tar, struct error *error)
{
    struct tar_member member = guide->members[guide->next++];
    member.archive = scan->archive;
    member.is_listed = true;
    guide->skipped++;
    member.unchecked_headers = (uint32_t)guide->usual_gap;
    if (array_reserve(&tar->members, &tar->capacity, tar->count + 1, sizeof(member)) < 0 ||
        !(member.name = strdup(member.name)))
        return fail_no_memory(error);
    tar->members[tar->count++] = member;
    *offset = end_of(&member);
    return 0;
}

/* Compares the listed members that the scan has passed with its latest member, which may be NULL.
 */
static int catch_up(struct guide *guide, const struct scan *scan, uint64_t offset,
                    struct tar_member *latest, struct error *error)
{
    const struct tar_member *passed = NULL;
    bool is_found = false;
    for (; guide->next < guide->count && guide->members[guide->next].offset <= offset;
         guide->next++) {
        passed = &guide->members[guide->next];
        if (!latest || latest->link || latest->offset != passed->offset ||
            latest->size != passed->size)
            return fail_unlike(passed, error);
        is_found |= strcmp(latest->name, passed->name) == 0;
    }
    if (!is_found)
        return passed ? fail_unlike(passed, error) : 0;
    latest->is_listed = true;
    guide->is_trusted |= latest->offset - scan->headers_offset == guide->usual_gap &&
                         guide->usual_gap <= WINDOW_SIZE;
    return 0;
}

static int take_next(struct guide *guide, struct scan *scan, uint64_t *offset, struct tar *tar,
                     struct error *error)
{
    if (may_skip(guide, scan, *offset))
        return skip_member(guide, scan, offset, tar, error);
    scan->reader.request.is_probe =
        guide->count > 0 && scan->windows_read < MAX_PROBES + guide->skipped / MEMBERS_PER_PROBE;
    if (read_next(scan, offset, tar, error) < 0)
        return error->code;
    return catch_up(guide, scan, *offset, tar->count ? &tar->members[tar->count - 1] : NULL, error);
}

static int note_progress(struct scan *scan, struct index_part *part, uint64_t offset,
                         struct error *error)
{
    if (offset - scan->reported_until < PROGRESS_STEP && offset < scan->file_size)
        return 0;
    uint64_t entries = scan->unreported_entries;
    scan->unreported_entries = 0;
    scan->reported_until = MIN(offset, scan->file_size);
    return index_advance(part, entries, scan->reported_until, error);
}

int tar_list(const struct tar_request *request, struct tar *tar, struct error *error)
{
    const struct source_file *file = request->file;
    AUTO(scan) struct scan scan = {.reader = file_reader_for(file), .file_size = file->size};
    struct guide guide = {0};
    if (request->listed && guide_init(&guide, request->listed, file->size, error) < 0)
        return error->code;
    for (uint64_t offset = 0; offset < file->size;) {
        scan.unreported_entries++;
        if (take_next(&guide, &scan, &offset, tar, error) < 0 ||
            note_progress(&scan, request->part, offset, error) < 0)
            return error->code;
        if (request->drops_pages)
            drop_scanned_pages(&scan, offset);
    }
    if (!scan.zero_blocks)
        return fail(error, EBADMSG, "the shard is cut short: it has no end marker after %s",
                    last_name(tar));
    return end_archive(&scan, tar, file->size, error) ?: resolve_links(&scan, tar, error);
}

void tar_cleanup(struct tar *tar)
{
    for (size_t i = 0; i < tar->count; i++) {
        free(tar->members[i].name);
        free(tar->members[i].link);
    }
    free(tar->members);
}
