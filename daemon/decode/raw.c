#include "decode/raw.h"

#include "decode/pixels.h"
#include "decode/strip.h"

int raw_image_read(const struct raw_image *image, struct image_rect crop, struct row_sink *sink,
                   struct error *error)
{
    struct pixel_format format = {.model = COLOR_RGB, .bits = 8, .samples = image->channels};
    if (image->channels == 1)
        pixel_format_set_grey(&format, false);
    /* Even RGB is copied, since a sink may load from beyond a row's end. */
    AUTO(strip) struct strip *strip = strip_new(sink, (size_t)crop.width * IMAGE_CHANNELS, 0);
    if (!strip)
        return fail_no_memory(error);
    size_t stride = (size_t)image->size.width * image->channels;
    for (size_t y = crop.y; y < crop.y + crop.height; y++)
        pixels_convert(&format, ROWS_RGB, image->pixels + y * stride, crop.x, crop.width,
                       strip_add_row(strip));
    strip_flush(strip);
    return 0;
}
