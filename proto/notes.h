/*
 * The activity log: what an engine is doing for one stream, in a file that the client can read. It
 * is the only evidence from a stuck, frozen or dead engine. The engine never reads it back.
 */
#pragma once

#include <assert.h>
#include <stdint.h>

/* The file is a sparse array of this many. */
#define NOTES_PER_STREAM 1024

enum note_stage {
    NOTE_UNUSED,
    NOTE_OPENING, /* a file or folder, while the dataset is opened */
    NOTE_READING,
    NOTE_QUEUED, /* read, and waiting for a worker */
    NOTE_DECODING,
    NOTE_COPYING, /* a whole batch, to the GPU */
};

struct note {
    _Atomic uint32_t stage;
    uint32_t reserved;
    uint64_t since_ns; /* only to be compared with that of other notes */
    uint64_t sample;
    char label[104]; /* such as "row 12"; from a trial engine alone */
    char path[896];  /* the end of it, if it is longer */
};

static_assert(sizeof(struct note) == 1024, "note layout");
