#include "store/names.h"

#include <stdbool.h>
#include <stdint.h>

#define ESCAPED_BYTES 0xdc00

struct reader {
    const uint8_t *at, *end;
};

static bool is_well_formed(uint32_t point, size_t size)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    return point >= least[size] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff);
}

static uint32_t take_code_point(struct reader *reader)
{
    uint8_t lead = *reader->at++;
    if (lead < 0x80)
        return lead;
    size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead >= 0xf8 || (size_t)(reader->end - reader->at) < size - 1)
        return ESCAPED_BYTES + lead;
    uint32_t point = lead & (0x7f >> size);
    for (size_t i = 0; i < size - 1; i++) {
        if ((reader->at[i] & 0xc0) != 0x80)
            return ESCAPED_BYTES + lead;
        point = point << 6 | (reader->at[i] & 0x3f);
    }
    if (!is_well_formed(point, size))
        return ESCAPED_BYTES + lead;
    reader->at += size - 1;
    return point;
}

int names_compare(const char *left, size_t left_size, const char *right, size_t right_size)
{
    struct reader one = {(const uint8_t *)left, (const uint8_t *)left + left_size};
    struct reader other = {(const uint8_t *)right, (const uint8_t *)right + right_size};
    while (one.at < one.end && other.at < other.end) {
        uint32_t ours = take_code_point(&one), theirs = take_code_point(&other);
        if (ours != theirs)
            return ours < theirs ? -1 : 1;
    }
    return (one.at < one.end) - (other.at < other.end);
}
