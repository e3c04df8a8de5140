/* Image and audio files. A crop of an image must be that part of the whole. */
#include <string.h>

#include "common/util.h"
#include "decode/audio/audio.h"
#include "decode/decode.h"
#include "decode/file_kind.h"
#include "tests/fuzz/fuzz.h"

#define MAX_PIXELS 65536
#define MAX_SCRATCH (16 * MIB)
#define RATE 8000
#define FRAMES 256
#define MAX_TABLE_FRAMES 100000

/* libsndfile 1.2 leaks libvorbis's state when an Ogg file's headers are damaged. */
__attribute__((visibility("default"))) const char *
known_leaks(void) __asm__("__lsan_default_suppressions");
const char *known_leaks(void)
{
    return "leak:libvorbis.so";
}

struct canvas {
    struct row_sink sink;
    size_t pixel_size, row_size, rows;
    uint8_t pixels[MAX_PIXELS * sizeof(double)];
};

static void paint(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct canvas *canvas = CONTAINER_OF(sink, struct canvas, sink);
    for (size_t y = 0; y < count; y++) {
        fuzz_touch(rows + y * stride, canvas->row_size + IMAGE_ROW_SLACK);
        memcpy(canvas->pixels + canvas->rows++ * canvas->row_size, rows + y * stride,
               canvas->row_size);
    }
}

/* Leaves out a third on each side if `middle`. False if it is refused, or too large to be quick. */
static bool decode(const uint8_t *data, size_t size, size_t choice, bool middle,
                   struct canvas *canvas, struct image_rect *crop)
{
    AUTO(decoder) struct decoder *decoder = decoder_new();
    struct image_header header;
    struct error error = {0};
    static const char *const modes[] = {NULL, NULL, NULL, "L", "RGBA", "F", "I;16"};
    struct encoded_image file = {data,
                                 size,
                                 .exif_transpose = true,
                                 .form = choice % 3,
                                 .to_8_bits = choice % 2 ? TO_8_BITS_SCALE : TO_8_BITS_CLIP,
                                 .mode = modes[choice % ARRAY_SIZE(modes)]};
    if (decoder_open(decoder, &file, &header, &error) == 0) {
        uint32_t width = header.size.width, height = header.size.height;
        if ((uint64_t)width * height > MAX_PIXELS || header.scratch_bytes > MAX_SCRATCH)
            return false;
        uint32_t x = middle ? width / 3 : 0, y = middle ? height / 3 : 0;
        *crop = (struct image_rect){x, y, width - 2 * x, height - 2 * y};
        canvas->pixel_size = pixel_bytes(header.pixel);
        canvas->row_size = crop->width * canvas->pixel_size;
        canvas->rows = 0;
        if (decoder_read(decoder, *crop, &canvas->sink, &error) == 0) {
            REQUIRE(canvas->rows == crop->height);
            return true;
        }
    }
    if (error.code != -EINVAL) /* which even a sound seed may get, for what was asked of it */
        fuzz_refused(&error);
    return false;
}

static void require_middle_of(const struct canvas *whole, const uint8_t *data, size_t size,
                              size_t choice)
{
    static struct canvas part = {.sink = {paint}};
    struct image_rect crop;
    REQUIRE(decode(data, size, choice, true, &part, &crop));
    const uint8_t *corner = whole->pixels + crop.y * whole->row_size + crop.x * whole->pixel_size;
    for (size_t y = 0; y < crop.height; y++)
        REQUIRE(
            !memcmp(part.pixels + y * part.row_size, corner + y * whole->row_size, part.row_size));
}

static void try_image(const uint8_t *data, size_t size)
{
    static struct canvas whole = {.sink = {paint}};
    struct image_rect crop;
    is_image_file(data, size);
    other_file_kind(data, size);
    looks_like_json(data, size);
    /* The size chooses what is asked for, so that every mutation of it tries another path. */
    if (!decode(data, size, size, false, &whole, &crop))
        return;
    require_middle_of(&whole, data, size, size);
    static uint8_t copy[MAX_PIXELS];
    size_t copy_size = sizeof(copy);
    if (jpeg_copy_as_baseline(data, size, copy, &copy_size) == 0)
        require_middle_of(&whole, copy, copy_size, size);
}

static void try_audio_table(const uint8_t *data, size_t size, struct audio *audio)
{
    struct vorbis_setup *setup = NULL;
    AUTO_FREE struct audio_table *table = NULL;
    struct error error;
    /* Resampling takes time in proportion to the start, which a header can put anywhere. */
    if (audio_frames(audio) < MAX_TABLE_FRAMES &&
        audio_build_table(audio, size, &setup, &table, &error) == 0 && table) {
        float frames[FRAMES];
        struct audio_clip clip = {audio_frames(audio) / 5 * (size % 5), frames, FRAMES, 0};
        audio_read_by_table(&(struct audio_excerpt){table, data, {0, size}}, RATE, &setup, &clip,
                            &error);
    }
    vorbis_setup_free(setup);
}

static void try_audio(const uint8_t *data, size_t size)
{
    AUTO(audio) struct audio *audio = NULL;
    float frames[FRAMES];
    struct audio_clip clip = {size % 3, frames, FRAMES, 0};
    struct error error = {0};
    int result = audio_open(data, size, RATE, &audio, &error);
    if (result == 0)
        try_audio_table(data, size, audio);
    if (result < 0 || audio_read(audio, &clip, &error) < 0)
        fuzz_refused(&error);
}

/* The first byte says which it is. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0)
        (*data == 'a' ? try_audio : try_image)(data + 1, size - 1);
    return 0;
}
