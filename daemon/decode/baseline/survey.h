/*
 * The first pass over a JPEG file: walks the whole scan, computing only the DC values, to validate
 * the scan and find its seek points.
 */
#pragma once

#include "decode/baseline/huffman.h"
#include "decode/baseline/seek_table.h"
#include "decode/baseline/window.h"

#define SKIP_BITS 11
#define DC_LOOKUP_BITS 8

struct surveyor {
    struct window window;
    struct {
        struct {
            uint8_t total_bits, code_bits; /* 0 for a longer code */
        } dc[1 << DC_LOOKUP_BITS];
        /* One table for each count of bits up to SKIP_BITS, at [1 << count]. See build_skips(). */
        uint16_t skips[2 << SKIP_BITS];
    } tables[MAX_PLANES];
};

/* Fills `survey`. False if any part of the scan is malformed. */
bool survey_scan(struct surveyor *surveyor, const struct frame *frame,
                 const struct frame_codes *codes, const uint8_t *file, size_t size,
                 struct survey *survey);
