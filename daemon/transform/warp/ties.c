#include "transform/warp/ties.h"

#include <math.h>
#include <string.h>

#include "common/util.h"

#define TIE_DISTANCE 3e-5 /* float32's step at a few hundred pixels */
#define MIN_TIES 3        /* fewer may be chance */

/* Adding this and taking it away rounds a number of up to 2^22 to a whole one, a half to even. */
#define FLOAT_ROUNDER 0x1.8p23F
#define DOUBLE_ROUNDER 0x1.8p52

static bool is_tie(const struct coordinate *coordinate, uint32_t x, uint32_t y)
{
    double place = coordinate_at(coordinate, x + 0.5, y + 0.5);
    return fabs(place + DOUBLE_ROUNDER - DOUBLE_ROUNDER - place) < TIE_DISTANCE;
}

/* Looks along the diagonal, which crosses every row and every column. */
bool warp_has_ties(const struct warp *warp)
{
    struct image_size size = warp->output;
    uint32_t ties = 0;
    for (uint32_t i = 0; i < MAX(size.width, size.height) && ties < MIN_TIES; i++) {
        uint32_t x = MIN(i, size.width - 1), y = MIN(i, size.height - 1);
        ties += is_tie(&warp->map.x, x, y) || is_tie(&warp->map.y, x, y);
    }
    return ties == MIN_TIES;
}

/* Takes pixels from the output's middle to torchvision's grid, where the input is from -1 to 1. */
struct grid_axis {
    float per_x, per_y, offset, half_side;
};

static struct grid_axis grid_axis_of(const struct coordinate *coordinate, uint32_t side,
                                     struct image_size output)
{
    double middle = coordinate_at(coordinate, output.width / 2.0, output.height / 2.0);
    float half = (float)side / 2;
    return (struct grid_axis){(float)coordinate->per_x / half, (float)coordinate->per_y / half,
                              (float)(middle - half) / half, half};
}

static float nearest_index(struct grid_axis axis, float x, float y)
{
    float on_grid = x * axis.per_x + y * axis.per_y + axis.offset;
    return (on_grid + 1) * axis.half_side - 0.5F + FLOAT_ROUNDER - FLOAT_ROUNDER;
}

void warp_nearest_as_tensor(const struct warp *warp, const uint8_t *input, uint8_t *output)
{
    const struct image_size from = warp->input, to = warp->output;
    const struct grid_axis across = grid_axis_of(&warp->map.x, from.width, to),
                           down = grid_axis_of(&warp->map.y, from.height, to);
    float left = (1 - (float)to.width) / 2, top = (1 - (float)to.height) / 2;
    for (uint32_t y = 0; y < to.height; y++) {
        for (uint32_t x = 0; x < to.width; x++, output += IMAGE_CHANNELS) {
            float column = nearest_index(across, left + (float)x, top + (float)y);
            float row = nearest_index(down, left + (float)x, top + (float)y);
            const uint8_t *pixel = warp->fill;
            if (column >= 0 && column < (float)from.width && row >= 0 && row < (float)from.height)
                pixel = input + ((int64_t)row * from.width + (int64_t)column) * IMAGE_CHANNELS;
            memcpy(output, pixel, IMAGE_CHANNELS);
        }
    }
}
