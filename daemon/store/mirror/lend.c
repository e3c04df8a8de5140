/*
 * Points a read at a file's copy. Each block of a copy is compared with its checksum when it is
 * first read, and again after any write to the pack.
 */
#include "common/util.h"
#include "store/mirror/internal.h"

void mirror_lend(struct mirror *mirror, struct mirrored_file *file, struct read_request *read)
{
    /* An outdated version is good enough here: mirror_finish_lent() looks again. */
    read->lent_version = pack_version(mirror->pack, 0);
    if (!mirrored_file_is_verified(file, read->lent_version, read->offset, read->length)) {
        read->lent_version = pack_version(mirror->pack, now_ns());
        read_widen_to_blocks(read);
    }
    read->lent_fd = pack_fd(mirror->pack, &read->is_direct);
    read->lent_offset = file->record.offset;
    read->offset += file->record.offset;
    read->is_local = true;
    read->found = file->original;
    read->found_ns = file->checked_ns;
}

static struct pack_record record_of(struct mirror *mirror, const char *path)
{
    AUTO(held_file)
    struct held_file held = mirror_table_hold(&mirror->table, mirrored_name(path), false);
    return held.file->record;
}

static bool is_copy_that_was_read(const struct pack_record *record, const struct read_request *read)
{
    return record->offset == read->lent_offset && record->size > 0;
}

/* Whether the bytes that were read from a copy match its checksums. Removes a damaged copy. */
static bool verify(struct mirror *mirror, const struct read_request *read)
{
    struct pack_record record = record_of(mirror, read->path);
    if (!is_copy_that_was_read(&record, read))
        return false;
    struct blocks blocks = {pack_record_original(&record), read->offset - record.offset,
                            read->length, read->data};
    int fd = pack_fd(mirror->pack, &(bool){false});
    bool is_whole = read->length == record.size && record.version != PACK_UNFINISHED;
    if (is_whole ? checksums_compute(&blocks, NULL) != record.checksum
                 : !checksums_match(&blocks, fd, record.offset + record.size)) {
        mirror_drop_damaged(mirror, &record, read->path);
        return false;
    }
    AUTO(held_file) struct held_file held = mirror_table_hold(&mirror->table, record.name, false);
    if (is_copy_that_was_read(&held.file->record, read))
        mirrored_file_note_verified(held.file, read->lent_version, blocks.offset, blocks.length);
    return true;
}

bool mirror_finish_lent(struct mirror *mirror, const struct read_request *read)
{
    if (read->error->code == -EIO)
        mirror_give_up(mirror, read->error);
    if (read->error->code)
        return read->error->code == -EIO;
    return read->must_verify ? !verify(mirror, read)
                             : read->lent_version != pack_version(mirror->pack, read->began_ns);
}
