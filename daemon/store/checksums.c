#include "store/checksums.h"

#include <string.h>

#include "common/io.h"

#define WORD_BITS 64

static uint64_t blocks_in(uint64_t size)
{
    return div_round_up(size, CHECKSUM_BLOCK_SIZE);
}

uint64_t checksums_size(uint64_t size)
{
    return blocks_in(size) * sizeof(uint64_t);
}

uint64_t checksums_compute(const struct blocks *blocks, uint8_t *checksums)
{
    uint64_t sum = 0;
    for (uint64_t done = 0; done < blocks->length; done += CHECKSUM_BLOCK_SIZE) {
        /* The seed has the block's place, or a sum would not notice two blocks that swap. */
        uint64_t checksum = XXH3_64bits_withSeed(blocks->bytes + done,
                                                 MIN(CHECKSUM_BLOCK_SIZE, blocks->length - done),
                                                 blocks->seed + blocks->offset + done);
        if (checksums)
            memcpy(checksums + checksums_size(done), &checksum, sizeof(checksum));
        sum += checksum;
    }
    return sum;
}

bool checksums_match(const struct blocks *blocks, int fd, uint64_t copy_end)
{
    uint64_t stored[512], sum = 0;
    uint64_t start = copy_end + checksums_size(blocks->offset),
             size = checksums_size(blocks->length);
    for (uint64_t done = 0; done < size; done += sizeof(stored)) {
        size_t part = MIN(sizeof(stored), size - done);
        if (pread_all(fd, stored, part, start + done) < 0)
            return false;
        for (size_t i = 0; i < part / sizeof(*stored); i++)
            sum += stored[i];
    }
    return sum == checksums_compute(blocks, NULL);
}

void read_widen_to_blocks(struct read_request *read)
{
    uint64_t end = MIN(align_up(read->offset + read->length, CHECKSUM_BLOCK_SIZE), read->file_size);
    read->offset -= read->offset % CHECKSUM_BLOCK_SIZE;
    read->length = end - read->offset;
    read->must_verify = true;
}

size_t block_bitmap_size(uint64_t copy_size)
{
    return div_round_up(blocks_in(copy_size), WORD_BITS) * sizeof(uint64_t);
}

bool block_bitmap_has(const _Atomic uint64_t *bitmap, uint64_t offset, uint64_t length)
{
    for (uint64_t i = offset / CHECKSUM_BLOCK_SIZE; i < blocks_in(offset + length); i++) {
        if (!(bitmap[i / WORD_BITS] >> i % WORD_BITS & 1))
            return false;
    }
    return true;
}

void block_bitmap_add(_Atomic uint64_t *bitmap, uint64_t offset, uint64_t length)
{
    for (uint64_t i = offset / CHECKSUM_BLOCK_SIZE; i < blocks_in(offset + length); i++)
        bitmap[i / WORD_BITS] |= UINT64_C(1) << i % WORD_BITS;
}
