#include "tests/cuda/driver/ledger.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "common/cleanup.h"
#include "common/util.h"
#include "tests/cuda/driver/call.h"
#include "tests/cuda/driver/settings.h"

#define CONTEXT_BYTES (16 * MIB)

/* Locks are advisory, so their offsets are unrelated to the entries': byte 0 guards the file. */
#define LOCK_LEDGER() __attribute__((cleanup(unlock_ledger))) int guard_ = lock_byte(0, F_WRLCK)

struct entry {
    uint64_t nonce, bytes;
    int32_t gpu, is_context;
};

struct survey {
    uint64_t used_bytes, vacant_index;
    bool has_context;
};

struct file_name {
    char text[32];
};

/* Never closed: that would drop every record lock of this process. */
static int ledger = -1;

static int lock_byte(off_t byte, short type)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(ledger, F_SETLKW, &lock));
}

static void unlock_ledger(const int *guard)
{
    if (*guard == 0)
        lock_byte(0, F_UNLCK);
}

static off_t role_byte(uint64_t index, enum role role)
{
    return (off_t)(1 + 2 * index + role);
}

static bool is_held(uint64_t index, enum role role)
{
    /* Unlike F_GETLK, this also sees the locks of the calling process. */
    struct flock lock = {.l_type = F_WRLCK, .l_start = role_byte(index, role), .l_len = 1};
    return fcntl(ledger, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

static bool is_alive(uint64_t index)
{
    return is_held(index, ROLE_OWNER) || is_held(index, ROLE_IMPORTER);
}

static bool read_entry(uint64_t index, struct entry *entry)
{
    return pread(ledger, entry, sizeof(*entry), (off_t)(index * sizeof(*entry))) == sizeof(*entry);
}

static struct file_name memory_file(uint64_t nonce)
{
    struct file_name name;
    snprintf(name.text, sizeof(name.text), "memory.%016" PRIx64, nonce);
    return name;
}

/* Also deletes the memory that dead processes left. */
static struct survey survey_gpu(int gpu)
{
    struct survey survey = {.vacant_index = UINT64_MAX};
    struct entry entry;
    uint64_t index = 0;
    for (; read_entry(index, &entry); index++) {
        if (!is_alive(index)) {
            machine_unlink(memory_file(entry.nonce).text);
            survey.vacant_index = MIN(survey.vacant_index, index);
        } else if (entry.gpu == gpu) {
            survey.used_bytes += entry.bytes;
            survey.has_context |= entry.is_context;
        }
    }
    survey.vacant_index = MIN(survey.vacant_index, index);
    return survey;
}

static uint64_t free_bytes(const struct survey *survey)
{
    return settings.memory_bytes - MIN(survey->used_bytes, settings.memory_bytes);
}

static CUresult add_entry(struct entry entry, struct claim *claim)
{
    LOCK_LEDGER();
    struct survey survey = survey_gpu(entry.gpu);
    if (entry.is_context && settings.exclusive && survey.has_context)
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    if (entry.bytes > free_bytes(&survey))
        return CUDA_ERROR_OUT_OF_MEMORY;

    uint64_t index = survey.vacant_index;
    if (getrandom(&entry.nonce, sizeof(entry.nonce), 0) != sizeof(entry.nonce) ||
        pwrite(ledger, &entry, sizeof(entry), (off_t)(index * sizeof(entry))) != sizeof(entry) ||
        lock_byte(role_byte(index, ROLE_OWNER), F_RDLCK) < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *claim = (struct claim){index, entry.nonce};
    return CUDA_SUCCESS;
}

CUresult ledger_open(void)
{
    ledger = machine_open("ledger", O_RDWR | O_CREAT);
    return ledger < 0 ? CUDA_ERROR_OPERATING_SYSTEM : CUDA_SUCCESS;
}

CUresult ledger_add_context(int gpu, struct claim *claim)
{
    return add_entry((struct entry){.bytes = CONTEXT_BYTES, .gpu = gpu, .is_context = true}, claim);
}

CUresult ledger_add_memory(int gpu, uint64_t bytes, struct claim *claim, int *fd)
{
    TRY(add_entry((struct entry){.bytes = bytes, .gpu = gpu}, claim));
    AUTO_CLOSE int file = machine_open(memory_file(claim->nonce).text, O_RDWR | O_CREAT);
    if (file < 0 || ftruncate(file, (off_t)bytes) < 0) {
        ledger_release(*claim, ROLE_OWNER);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    *fd = take_fd(&file);
    return CUDA_SUCCESS;
}

CUresult ledger_import(struct claim claim, int gpu, uint64_t bytes, int *fd)
{
    LOCK_LEDGER();
    struct entry entry;
    /* No violation: an importer cannot know that a handle is forged, or its exporter gone. */
    if (!read_entry(claim.index, &entry) || entry.nonce != claim.nonce || entry.bytes != bytes ||
        !is_held(claim.index, ROLE_OWNER))
        return CUDA_ERROR_INVALID_HANDLE;
    if (entry.gpu != gpu)
        return violation(CUDA_ERROR_INVALID_VALUE, "the memory is on another GPU");

    AUTO_CLOSE int file = machine_open(memory_file(claim.nonce).text, O_RDWR);
    if (file < 0 || lock_byte(role_byte(claim.index, ROLE_IMPORTER), F_RDLCK) < 0)
        return CUDA_ERROR_OPERATING_SYSTEM;
    *fd = take_fd(&file);
    return CUDA_SUCCESS;
}

bool ledger_is_imported(struct claim claim)
{
    return is_held(claim.index, ROLE_IMPORTER);
}

void ledger_release(struct claim claim, enum role role)
{
    LOCK_LEDGER();
    lock_byte(role_byte(claim.index, role), F_UNLCK);
    if (!is_alive(claim.index))
        machine_unlink(memory_file(claim.nonce).text);
}

uint64_t ledger_free_bytes(int gpu)
{
    LOCK_LEDGER();
    struct survey survey = survey_gpu(gpu);
    return free_bytes(&survey);
}
