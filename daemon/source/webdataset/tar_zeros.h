/*
 * Tells the zeros that end a tar archive from those that a failed download or copy leaves.
 *
 * An archive ends in two blocks of zeros, and then as many as fill its last record. The size of a
 * record, in blocks, is the writer's blocking factor, and is not stored.
 */
#pragma once

#include "source/webdataset/tar.h"

#define TAR_MAX_ZERO_BLOCKS (8192 + 1) /* the most zero blocks that can end an archive */

/* The zeros after an archive's last member. */
struct tar_ending {
    uint64_t zero_blocks;
    uint64_t archive_blocks; /* with the zeros */
    bool is_only_archive;    /* no other archive comes before it or after it */
    bool follows_zero;       /* the last member's last byte is 0 too */
};

bool tar_ending_is_padding(struct tar_ending ending);

/* Blocks. Fails with -EBADMSG if a member ends in zeros that its kind of file cannot end in. */
int tar_check_member_end(struct file_reader *reader, const struct tar_member *member,
                         bool *ends_in_zero, struct error *error);
