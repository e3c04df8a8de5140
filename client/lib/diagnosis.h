/* Describes what a dead or stalled engine was doing, from its activity log. */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "proto/notes.h"

struct diagnosis {
    struct note note; /* the oldest work; its stage is NOTE_UNUSED if there is none */
    unsigned others;  /* at the same stage */
};

/* Picks the note to blame, from the `preferred` stage if possible. `notes_fd` may be -1. */
void diagnose(int notes_fd, enum note_stage preferred, struct diagnosis *diagnosis);

/* Appends, say, "<lead> reading /data/a.jpg" to the error's text. Returns the error's code. */
int diagnosis_append(const struct diagnosis *diagnosis, const char *lead, struct error *error);
