#include "base/activity_log.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "common/cleanup.h"
#include "common/util.h"

#define FILE_SIZE (NOTES_PER_STREAM * sizeof(struct note))

struct activity_log {
    struct note *notes;
    _Atomic uint64_t taken[NOTES_PER_STREAM / 64];
};

static _Thread_local struct {
    struct activity_log *activity_log;
    struct note *note;
} followed;

int activity_log_new(struct activity_log **created, int *client_fd, struct error *error)
{
    AUTO_FREE struct activity_log *activity_log = calloc(1, sizeof(*activity_log));
    if (!activity_log)
        return fail_no_memory(error);
    AUTO_CLOSE int fd = memfd_create("feedd-notes", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Seal the size, or a client that truncates the file could crash the engine with SIGBUS. */
    if (fd < 0 || ftruncate(fd, FILE_SIZE) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return fail(error, errno, "cannot create a file for the stream's notes: %m");
    activity_log->notes = mmap(NULL, FILE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (activity_log->notes == MAP_FAILED)
        return fail(error, errno, "cannot map the stream's notes: %m");
    *created = TAKE(activity_log);
    *client_fd = take_fd(&fd);
    return 0;
}

void activity_log_free(struct activity_log *activity_log)
{
    if (activity_log)
        munmap(activity_log->notes, FILE_SIZE);
    free(activity_log);
}

/* Takes the first free note, so that only as many pages are touched as peak use needs. */
struct note *activity_log_take(struct activity_log *activity_log)
{
    for (size_t word = 0; activity_log && word < ARRAY_SIZE(activity_log->taken); word++) {
        for (uint64_t taken = activity_log->taken[word]; ~taken;) {
            unsigned bit = (unsigned)__builtin_ctzll(~taken);
            if (atomic_compare_exchange_weak(&activity_log->taken[word], &taken,
                                             taken | UINT64_C(1) << bit))
                return &activity_log->notes[word * 64 + bit];
        }
    }
    return NULL;
}

void activity_log_put_back(struct activity_log *activity_log, struct note *note)
{
    if (!note)
        return;
    note_set_stage(note, NOTE_UNUSED);
    size_t index = (size_t)(note - activity_log->notes);
    atomic_fetch_and(&activity_log->taken[index / 64], ~(UINT64_C(1) << index % 64));
}

void note_set_stage(struct note *note, enum note_stage stage)
{
    /* Release order: a reader that sees the stage also sees the rest of the note. */
    if (note)
        atomic_store_explicit(&note->stage, stage, memory_order_release);
}

static void copy_end(char *target, size_t size, const char *text)
{
    size_t length = strlen(text), kept = MIN(length, size - 1);
    memcpy(target, text + length - kept, kept + 1);
    if (kept < length)
        memset(target, '.', 3);
}

void note_write(struct note *note, enum note_stage stage, uint64_t sample, const char *label,
                const char *path)
{
    if (!note)
        return;
    note->since_ns = now_ns();
    note->sample = sample;
    copy_end(note->label, sizeof(note->label), label);
    copy_end(note->path, sizeof(note->path), path);
    note_set_stage(note, stage);
}

void activity_log_follow_thread(struct activity_log *activity_log)
{
    activity_log_put_back(followed.activity_log, followed.note);
    followed.activity_log = activity_log;
    followed.note = activity_log_take(activity_log);
}

struct activity_log *activity_log_of_thread(void)
{
    return followed.activity_log;
}

void note_opening(const char *path)
{
    note_write(followed.note, NOTE_OPENING, 0, "", path);
}

void note_done_opening(void)
{
    note_set_stage(followed.note, NOTE_UNUSED);
}
