/* Lists a tar file: ustar, PAX and GNU alike. */
#pragma once

#include "source/source.h"

#define TAR_BLOCK 512

struct tar_member {
    char *name;
    char *link; /* for a hard link, until it is resolved */
    uint64_t offset, size;
    size_t archive; /* which of the file's concatenated archives holds it */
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
};

/* Lists all members, through concatenated archives. -EBADMSG if an archive is cut or damaged. */
int tar_list(const struct tar_request *request, struct tar *tar, struct error *error);
void tar_cleanup(struct tar *tar);
