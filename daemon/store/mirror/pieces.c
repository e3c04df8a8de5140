#include "store/mirror/pieces.h"

#include "common/io.h"

/* A piece that takes this long is not waited for, since its fetcher may be a suspended job's. */
#define OVERDUE_SECONDS 60

enum piece_state {
    PIECE_MISSING,
    PIECE_COMING,
    PIECE_PRESENT,
};

/*
 * The pack's record of such a copy is unfinished, and is written with the first piece. Which pieces
 * it has is not recorded: a piece's checksums are zeros until it has been written.
 */
struct partial_copy {
    uint64_t offset, size;
    uint64_t version_key; /* 0 until a piece has come */
    uint64_t checksum;    /* the sum over the pieces that are present */
    uint64_t absent;
    struct piece {
        uint32_t state : 2;
        uint32_t since_seconds : 30; /* by now_ns() */
    } pieces[];
};

static uint64_t pieces_in(uint64_t size)
{
    return div_round_up(size, PIECE_SIZE);
}

bool pieces_are_present(const struct mirrored_file *file, uint64_t offset, uint64_t length)
{
    if (!file || !file->partial)
        return mirrored_file_has_copy(file) && offset + length <= file->record.size;
    if (offset + length > file->partial->size)
        return false;
    for (uint64_t piece = offset / PIECE_SIZE; piece < pieces_in(offset + length); piece++) {
        if (file->partial->pieces[piece].state != PIECE_PRESENT)
            return false;
    }
    return true;
}

static void set_states(struct partial_copy *copy, uint64_t offset, uint64_t length,
                       enum piece_state state)
{
    struct piece piece = {state, (uint32_t)(now_ns() / NS_PER_S)};
    for (uint64_t i = 0; i < pieces_in(length); i++)
        copy->pieces[offset / PIECE_SIZE + i] = piece;
    copy->absent -= state == PIECE_PRESENT ? pieces_in(length) : 0;
}

static void finish_if_whole(struct mirror *mirror, const struct held_file *held)
{
    struct mirrored_file *file = held->file, before = *file;
    const struct partial_copy *copy = file->partial;
    if (copy->absent > 0)
        return;
    struct pack_record record = {file->record.name, copy->version_key, copy->offset, copy->size,
                                 copy->checksum};
    free(TAKE(file->partial));
    mirror_record(mirror, held, &record);
    file->original = before.original;
    file->checked_ns = before.checked_ns;
}

static void drop(struct mirror *mirror, const struct held_file *held)
{
    struct mirrored_file *file = held->file;
    uint64_t offset = file->partial ? file->partial->offset : file->record.offset;
    mirror_record(mirror, held, &(struct pack_record){file->record.name, .offset = offset});
}

void pieces_note_checked(struct mirror *mirror, const struct read_request *check)
{
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(check->path), false);
    struct mirrored_file *file = held.file;
    if (!file || (!file->partial && file->record.size == 0))
        return;
    uint64_t size = file->partial ? file->partial->size : file->record.size;
    uint64_t key = file->partial ? file->partial->version_key : pack_record_original(&file->record);
    if (size != check->found_size || (key && key != check->found.key)) {
        drop(mirror, &held);
    } else if (key) {
        file->original = check->found;
        file->checked_ns = MAX(check->began_ns, file->checked_ns);
    }
}

/* Beginning a copy. */

/* Finds the pieces that an earlier engine wrote. One that cannot be read counts as missing. */
static void find_written_pieces(struct mirror *mirror, struct partial_copy *copy)
{
    int fd = pack_fd(mirror->pack, &(bool){false});
    for (uint64_t offset = 0; offset < copy->size; offset += PIECE_SIZE) {
        uint64_t checksums[PIECE_SIZE / CHECKSUM_BLOCK_SIZE], sum = 0;
        uint64_t length = MIN(PIECE_SIZE, copy->size - offset), size = checksums_size(length);
        bool is_written =
            pread_all(fd, checksums, size, copy->offset + copy->size + checksums_size(offset)) == 0;
        for (size_t i = 0; is_written && i < size / sizeof(*checksums); i++) {
            is_written = checksums[i] != 0;
            sum += checksums[i];
        }
        if (is_written) {
            set_states(copy, offset, length, PIECE_PRESENT);
            copy->checksum += sum;
        }
    }
}

static bool can_resume(const struct pack_record *record, uint64_t size)
{
    return record->version == PACK_UNFINISHED && record->size == size;
}

/* NULL if there is no room. */
static struct partial_copy *partial_copy_new(struct mirror *mirror, struct pack_record earlier,
                                             uint64_t size)
{
    uint64_t offset = earlier.offset;
    struct error error;
    if (!can_resume(&earlier, size) &&
        pack_reserve(mirror->pack, size + checksums_size(size), &offset, &error) < 0) {
        mirror_note_full(mirror, &error);
        return NULL;
    }
    struct partial_copy *copy = calloc(1, sizeof(*copy) + pieces_in(size) * sizeof(struct piece));
    if (!copy)
        return NULL;
    *copy = (struct partial_copy){offset, size, .absent = pieces_in(size)};
    if (can_resume(&earlier, size)) {
        copy->version_key = pack_record_original(&earlier);
        find_written_pieces(mirror, copy);
    }
    return copy;
}

/* Gives the file a copy. Unlocks it meanwhile, so `held->file` may move. */
static void begin_copy(struct mirror *mirror, struct held_file *held, uint64_t size)
{
    struct pack_record earlier = held->file->record;
    held->file->is_being_copied = true;
    held_file_cleanup(held);
    struct partial_copy *copy = partial_copy_new(mirror, earlier, size);
    *held = mirror_table_hold(&mirror->table, earlier.name, false);
    held->file->is_being_copied = false;
    /* A check may have removed the copy that was being resumed. */
    if (copy && copy->version_key && !can_resume(&held->file->record, size))
        free(TAKE(copy));
    if ((held->file->partial = copy))
        finish_if_whole(mirror, held);
    held_file_announce(held);
}

static bool may_begin_copy(struct mirror *mirror, const struct mirrored_file *file,
                           struct pieces_wanted wanted)
{
    if (!pack_is_writable(mirror->pack) || mirror->is_broken)
        return false;
    if (can_resume(&file->record, wanted.range->file_size))
        return true;
    return wanted.may_fetch && !file->cannot_be_kept && mirror_has_room(mirror);
}

/* Claiming. */

static bool claim_missing(struct mirrored_file *file, struct pieces_wanted wanted,
                          struct piece_claim *claim)
{
    struct partial_copy *copy = file->partial;
    uint64_t first = wanted.range->offset / PIECE_SIZE;
    uint64_t end = pieces_in(wanted.range->offset + wanted.range->length);
    while (first < end && copy->pieces[first].state != PIECE_MISSING)
        first++;
    uint64_t count = 0;
    while (first + count < end && (count + 1) * PIECE_SIZE <= wanted.longest &&
           copy->pieces[first + count].state == PIECE_MISSING)
        count++;
    if (count == 0)
        return false;
    uint64_t offset = first * PIECE_SIZE;
    *claim = (struct piece_claim){file->record.name, copy->offset, offset,
                                  MIN(count * PIECE_SIZE, copy->size - offset), now_ns()};
    if (wanted.may_fetch)
        set_states(copy, claim->offset, claim->length, PIECE_COMING);
    return true;
}

/* When the first of the range's coming pieces is overdue. It must have one. */
static uint64_t deadline_of(const struct partial_copy *copy, const struct read_request *range)
{
    uint64_t earliest = UINT32_MAX, end = pieces_in(range->offset + range->length);
    for (uint64_t i = range->offset / PIECE_SIZE; i < end; i++) {
        if (copy->pieces[i].state == PIECE_COMING)
            earliest = MIN(earliest, (uint64_t)copy->pieces[i].since_seconds);
    }
    return (earliest + OVERDUE_SECONDS) * NS_PER_S;
}

enum pieces_outcome pieces_claim(struct mirror *mirror, struct pieces_wanted wanted,
                                 struct piece_claim *claim)
{
    const struct read_request *range = wanted.range;
    bool may_add = wanted.may_fetch && mirror_has_room(mirror), has_begun = false;
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(range->path), may_add);
    while (held.file) {
        struct mirrored_file *file = held.file;
        if (file->is_being_copied) {
            held_file_await(&held, 0);
        } else if (file->partial) {
            if (file->partial->size != range->file_size)
                return PIECES_UNCLAIMED;
            if (claim_missing(file, wanted, claim))
                return wanted.may_fetch ? PIECES_CLAIMED : PIECES_NOT_KEPT;
            if (!wanted.awaits || pieces_are_present(file, range->offset, range->length))
                return PIECES_UNCLAIMED;
            uint64_t deadline_ns = wanted.awaits_overdue ? 0 : deadline_of(file->partial, range);
            if (deadline_ns && now_ns() >= deadline_ns)
                break;
            held_file_await(&held, deadline_ns);
        } else if (mirrored_file_has_copy(file)) {
            return PIECES_UNCLAIMED;
        } else if (!has_begun && may_begin_copy(mirror, file, wanted)) {
            begin_copy(mirror, &held, range->file_size);
            has_begun = true;
        } else {
            break;
        }
    }
    return PIECES_NOT_KEPT;
}

/* Settling. */

static struct partial_copy *copy_of_claim(const struct held_file *held,
                                          const struct piece_claim *claim)
{
    struct partial_copy *copy = held->file->partial;
    return copy && copy->offset == claim->copy_offset ? copy : NULL;
}

/* Whether the bytes belong in the claim's copy. If they are of another version, it is removed. */
static bool accept_version(struct mirror *mirror, const struct piece_claim *claim,
                           const struct file_status *found)
{
    AUTO(held_file) struct held_file held = mirror_table_hold(&mirror->table, claim->name, false);
    struct partial_copy *copy = copy_of_claim(&held, claim);
    if (!copy)
        return false;
    uint64_t key = found->version.key;
    held.file->cannot_be_kept = !file_version_is_cacheable(&found->version);
    if (held.file->cannot_be_kept || found->size != copy->size ||
        (copy->version_key && copy->version_key != key)) {
        drop(mirror, &held);
        return false;
    }
    if (!copy->version_key && claim->length < copy->size)
        mirror_record(mirror, &held,
                      &(struct pack_record){claim->name, PACK_UNFINISHED, copy->offset, copy->size,
                                            .checksum = key});
    copy->version_key = key;
    held.file->original = found->version;
    held.file->checked_ns = MAX(claim->began_ns, held.file->checked_ns);
    return true;
}

void pieces_settle(struct mirror *mirror, const struct piece_claim *claim,
                   const struct file_status *found, const uint8_t *bytes)
{
    struct pack_record written = {.offset = claim->copy_offset};
    struct error error = {0};
    bool is_accepted = found && accept_version(mirror, claim, found);
    if (is_accepted) {
        written.size = found->size;
        struct blocks blocks = {found->version.key, claim->offset, claim->length, bytes};
        if (mirror_write_blocks(mirror, &blocks, &written, &error) < 0)
            mirror_note_full(mirror, &error);
    }
    AUTO(held_file) struct held_file held = mirror_table_hold(&mirror->table, claim->name, false);
    struct partial_copy *copy = copy_of_claim(&held, claim);
    if (copy && error.code) {
        drop(mirror, &held); /* or each read would fetch a piece that it cannot keep */
    } else if (copy) {
        set_states(copy, claim->offset, claim->length, is_accepted ? PIECE_PRESENT : PIECE_MISSING);
        copy->checksum += written.checksum;
        finish_if_whole(mirror, &held);
    }
    held_file_announce(&held);
}
