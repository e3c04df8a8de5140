/* Puts a range of one version of an object together, from responses that may be cut or overlap. */
#pragma once

#include "common/util.h"
#include "fetcher/http/response.h"

/* A server that ignores Range sends the whole object for each read, so only up to this size. */
#define MAX_WHOLE_OBJECT (16 * MIB)

#define SIZE_UNKNOWN UINT64_MAX

/* The caller sets the first three members, and zeroes the rest. */
struct download {
    uint8_t *buffer;
    uint64_t offset, length;
    uint64_t filled;     /* bytes at the start of the buffer */
    unsigned generation; /* how many versions have been seen */
    uint64_t version, size;
};

/* One response's body. */
struct download_part {
    uint64_t asked;         /* the offset that was asked for */
    uint64_t position, end; /* in the object */
    unsigned generation;
};

/* Where the next request should start. */
uint64_t download_position(const struct download *download);

/*
 * Checks the head of a 200 or 206. Another version empties the buffer. Fails with -ESTALE if the
 * part is then of no use, so that it must be asked for again.
 */
int download_begin(struct download *download, struct download_part *part,
                   const struct response *response, struct error *error);

/* Takes the part's next bytes. Fails like download_begin(). */
int download_write(struct download *download, struct download_part *part, const void *bytes,
                   size_t size, struct error *error);

/* Notes that the part's body came whole. */
void download_end(struct download *download, const struct download_part *part);

bool download_is_complete(const struct download *download);
