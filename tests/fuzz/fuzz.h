/* What libFuzzer calls, and what the targets share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* Each target defines the first, and may define the second in terms of the third. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_abort(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_abort(const char *file, int line, const char *what);

/* For each refusal. It must blame the input and say why; and a seed must not be refused at all. */
void fuzz_refused(const struct error *error);

/* Reads every byte, for AddressSanitizer to judge. */
void fuzz_touch(const void *bytes, size_t size);

/* As LLVMFuzzerMutate(), but often swaps a decimal number for one at some limit. */
size_t fuzz_mutate_text(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* The same, but mostly keeps the length, for formats that are all offsets. */
size_t fuzz_mutate_in_place(uint8_t *data, size_t size, size_t capacity, unsigned seed);

/* A folder of this process's own, removed at exit. Paths below are relative to it. */
const char *fuzz_folder(void);
int fuzz_folder_fd(void);

/* The same for every input, as in an engine. */
struct memory_caches *fuzz_memory_caches(void);

/* Makes the folders above it too. Does nothing if a file or a folder is in the way. */
void fuzz_write_file(const char *path, const void *bytes, size_t size);
void fuzz_remove_tree(const char *path);
