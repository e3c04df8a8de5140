#include "decode/bmp_rle.h"

#include "common/util.h"
#include "decode/bytes.h"

enum {
    END_OF_ROW,
    END_OF_IMAGE,
    MOVE
};

struct cursor {
    struct image_rect window;
    uint8_t *indices;
    uint32_t bits;
    uint64_t x, y;
};

/* A run takes all its pixels from one byte, with `step` 0; a literal has `step` 1. */
static void draw(struct cursor *cursor, const uint8_t *source, size_t step, uint32_t count)
{
    struct image_rect window = cursor->window;
    uint64_t start = cursor->x, end = MIN(start + count, window.x + window.width);
    cursor->x += count;
    if (cursor->y < window.y || cursor->y >= window.y + window.height)
        return;
    uint8_t *row = cursor->indices + (cursor->y - window.y) * window.width;
    for (uint64_t x = MAX(start, window.x); x < end; x++) {
        uint64_t i = x - start;
        row[x - window.x] =
            cursor->bits == 8 ? source[i * step] : source[i / 2 * step] >> (i % 2 ? 0 : 4) & 15;
    }
}

static bool is_finished(const struct cursor *cursor, struct image_size image)
{
    return cursor->y >= image.height || (cursor->y == image.height - 1 && cursor->x >= image.width);
}

bool bmp_rle_decode(const uint8_t *data, size_t size, uint32_t bits, struct image_size image,
                    struct image_rect window, uint8_t *indices)
{
    struct cursor cursor = {.window = window, .indices = indices, .bits = bits};
    for (size_t at = 0; !is_finished(&cursor, image);) {
        if (at + 2 > size)
            return false;
        uint32_t count = data[at], code = data[at + 1];
        at += 2;
        if (count > 0) {
            draw(&cursor, data + at - 1, 0, count);
        } else if (code == END_OF_ROW) {
            /* The zeros that pad a cut download read as empty rows, with no end-of-image code. */
            if (cursor.x == 0 && cursor.y == image.height - 1 && is_all_zero(data + at, size - at))
                return false;
            cursor.x = 0;
            cursor.y++;
        } else if (code == END_OF_IMAGE) {
            break;
        } else {
            size_t bytes = code == MOVE ? 2 : div_round_up((uint64_t)code * bits, 8);
            if (at + bytes > size)
                return false;
            if (code == MOVE) {
                cursor.x += data[at];
                cursor.y += data[at + 1];
            } else {
                draw(&cursor, data + at, 1, code);
            }
            at += align_up(bytes, 2);
        }
    }
    return true;
}
