/* Lists a tar file: ustar, PAX and GNU alike. */
#pragma once

#include "source/source.h"

#define TAR_BLOCK 512

struct tar_member {
    char *name;
    char *link; /* for a hard link, until it is resolved */
    uint64_t offset, size;
    size_t archive; /* which of the file's concatenated archives holds it */
    bool is_listed; /* the request's `listed` has it */
    /* If it was taken from `listed` unseen: the size of its headers, which end at `offset`. */
    uint32_t unchecked_headers;
};

/* Starts zeroed. */
struct tar {
    struct tar_member *members; /* regular files, and hard links to them */
    size_t count, capacity;
    size_t symbolic_links;
};

bool tar_header_is_sound(const uint8_t *header);

struct tar_request {
    const struct source_file *file;
    struct index_part *part; /* is told of the progress */
    bool drops_pages;        /* from the page cache, once they are scanned */
    /* Optional: what an index file says of the members, sorted by offset. */
    const struct tar *listed;
};

/*
 * Lists all members, through concatenated archives. -EBADMSG if an archive is cut or damaged, or is
 * found to differ from `listed`.
 *
 * With `listed`, most members are taken on trust, and whoever reads one must call
 * tar_headers_match(). A few are checked, and all that lies between or after them is scanned.
 */
int tar_list(const struct tar_request *request, struct tar *tar, struct error *error);
void tar_cleanup(struct tar *tar);

/*
 * Whether a member's `unchecked_headers` describe one regular file, of this name and size. Returns
 * 1, 0 or -ENOMEM. Never blocks.
 */
int tar_headers_match(const uint8_t *headers, size_t headers_size, const char *name, uint64_t size,
                      struct error *error);
