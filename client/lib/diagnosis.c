#include "client/lib/diagnosis.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"

static const char *const activities[] = {
    [NOTE_OPENING] = "opening",
    [NOTE_READING] = "reading",
    [NOTE_QUEUED] = "waiting for a worker to decode",
    [NOTE_DECODING] = "decoding",
    [NOTE_COPYING] = "copying a batch to the GPU",
};

/* Ranks a stage as the cause of a stall. A sample that is only queued ranks lowest. */
static unsigned suspicion(uint32_t stage, enum note_stage preferred)
{
    if (stage == NOTE_UNUSED || stage >= ARRAY_SIZE(activities))
        return 0;
    return stage == preferred ? 3 : stage == NOTE_QUEUED ? 1 : 2;
}

void diagnose(int notes_fd, enum note_stage preferred, struct diagnosis *diagnosis)
{
    *diagnosis = (struct diagnosis){0};
    struct note note, *chosen = &diagnosis->note;
    unsigned counts[ARRAY_SIZE(activities)] = {0};
    for (size_t i = 0; notes_fd >= 0 && i < NOTES_PER_STREAM; i++) {
        if (pread(notes_fd, &note, sizeof(note), (off_t)(i * sizeof(note))) != sizeof(note))
            break;
        unsigned rank = suspicion(note.stage, preferred),
                 best = suspicion(chosen->stage, preferred);
        if (rank == 0)
            continue;
        counts[note.stage]++;
        if (rank > best || (rank == best && note.since_ns < chosen->since_ns))
            memcpy(chosen, &note, sizeof(note));
    }
    diagnosis->others = MAX(counts[chosen->stage], 1) - 1;
    /* A live engine may be writing these strings, so terminate them. */
    chosen->label[sizeof(chosen->label) - 1] = chosen->path[sizeof(chosen->path) - 1] = '\0';
}

int diagnosis_append(const struct diagnosis *diagnosis, const char *lead, struct error *error)
{
    const struct note *note = &diagnosis->note;
    if (note->stage == NOTE_UNUSED)
        return error->code;
    char sample[48] = "", others[48] = "";
    if (note->stage != NOTE_OPENING && note->stage != NOTE_COPYING)
        snprintf(sample, sizeof(sample), " sample %" PRIu64 "%s", note->sample,
                 *note->path ? " from" : "");
    if (diagnosis->others)
        snprintf(others, sizeof(others), " (and %u more)", diagnosis->others);
    size_t used = strlen(error->text);
    snprintf(error->text + used, sizeof(error->text) - used, "%s %s%s%s%s%s", lead,
             activities[note->stage], sample, *note->path ? " " : "", note->path, others);
    return error->code;
}
