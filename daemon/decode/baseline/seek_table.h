/*
 * A seek table: the places in one JPEG file at which decoding can start. Every row of MCUs has one
 * at its left edge and more at a fixed spacing, as close together as the table's size allows.
 */
#pragma once

#include "decode/baseline/frame.h"
#include "decode/seek.h"

/* Some or all of a file. `data` is the byte at `span.offset`. */
struct file_part {
    const uint8_t *data;
    struct byte_span span;
};

/* All that a decoder needs to start at an MCU. */
struct seek_point {
    uint32_t offset; /* in the file */
    uint8_t bit;
    int16_t dc[MAX_PLANES]; /* the previous block's DC value, by component */
};

/* The candidate points, of which a table keeps a subset: each row's, then the end of the scan. */
struct survey {
    uint32_t spacing; /* in MCUs */
    struct seek_point *points;
};

uint32_t survey_spacing(const struct mcu_grid *grid);
size_t survey_point_count(const struct mcu_grid *grid);

/*
 * In memory, the struct is followed by the JPEG header without its metadata, if that fits, and then
 * by the bit-packed points: each has its distance from its row's start and its DC values.
 */
struct seek_table {
    uint32_t size, file_size;
    struct mcu_grid grid;
    uint8_t orientation;
    uint8_t distance_bits, dc_bits[MAX_PLANES];
    uint8_t has_header;
    int16_t dc_base[MAX_PLANES];
    uint32_t spacing; /* in MCUs */
    uint32_t header_size, header_checksum;
    struct seek_row {
        uint32_t offset, checksum;
    } rows[]; /* and one for the end of the scan */
};

/* The most that seek_table_build() writes. */
size_t seek_table_max_size(const struct frame *frame);

/* Writes a table, with a spacing wide enough to meet SEEK_TABLE_SHARE if any spacing can. */
void seek_table_build(struct seek_table *table, const struct frame *frame,
                      const struct survey *survey, const uint8_t *file, size_t file_size);

/*
 * Parses the table's copy of the JPEG header or, if it has none, the header in `part`. False if
 * that header is missing, changed or invalid.
 */
bool seek_table_open(const struct seek_table *table, struct file_part part, struct frame *frame);

/* Whether `part` contains these MCU rows, and their checksums match the table's. */
bool seek_table_matches_rows(const struct seek_table *table, struct file_part part, uint32_t first,
                             uint32_t count);

/* The point at a multiple of the spacing. Its offset is within the row's span. */
struct seek_point seek_table_point(const struct seek_table *table, uint32_t row, uint32_t column);

/* An upper bound on the file offset at which the row's MCUs before `column` end. */
uint32_t seek_table_end_of(const struct seek_table *table, uint32_t row, uint32_t column);
