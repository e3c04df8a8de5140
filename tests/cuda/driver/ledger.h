/*
 * The machine's contexts and allocations, in one file that all its processes share. An entry lives
 * while some process has a record lock on it, so the kernel takes back what the dead held.
 */
#pragma once

#include <stdbool.h>

#include "tests/cuda/api.h"

enum role {
    ROLE_OWNER,
    ROLE_IMPORTER,
};

/* Names an entry for good: one that takes its place has another nonce. */
struct claim {
    uint64_t index, nonce;
};

CUresult ledger_open(void);

CUresult ledger_add_context(int gpu, struct claim *claim);

/* Both give a descriptor of the file that holds the bytes. Importing needs a live owner. */
CUresult ledger_add_memory(int gpu, uint64_t bytes, struct claim *claim, int *fd);
CUresult ledger_import(struct claim claim, int gpu, uint64_t bytes, int *fd);

bool ledger_is_imported(struct claim claim);
void ledger_release(struct claim claim, enum role role);
uint64_t ledger_free_bytes(int gpu);
