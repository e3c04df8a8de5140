#include "tests/unit/decode/samples.h"

#include <string.h>

#include "common/util.h"

static uint64_t random_state;

void seed_random(unsigned seed)
{
    random_state = seed;
}

uint32_t random_below(uint32_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (random_state >> 32) * limit >> 32;
}

/* Often tiny, where edges meet. */
static uint32_t random_length(uint32_t longest)
{
    return 1 + random_below(random_below(4) ? longest : MIN(longest, 5));
}

struct image_size random_size(uint32_t longest)
{
    uint32_t width = random_length(longest);
    return (struct image_size){width, random_length(longest)};
}

struct image_rect random_crop(struct image_size size)
{
    uint32_t width = random_length(size.width), height = random_length(size.height);
    uint32_t x = random_below(size.width - width + 1), y = random_below(size.height - height + 1);
    return (struct image_rect){x, y, width, height};
}

struct blob random_bytes(size_t size)
{
    struct blob blob = resized((struct blob){0}, size);
    for (size_t i = 0; i < size; i++)
        blob.data[i] = random_below(256);
    return blob;
}

struct blob resized(struct blob blob, size_t size)
{
    struct blob copy = {calloc(MAX(size, 1), 1), size};
    if (!copy.data)
        abort();
    if (blob.data)
        memcpy(copy.data, blob.data, MIN(size, blob.size));
    return copy;
}

struct blob random_file(int format, struct image_size size)
{
    static struct blob (*const makers[FORMATS])(struct image_size) = {
        random_jpeg, random_png, random_webp, random_tiff,
        random_bmp,  random_pnm, random_gif,  random_pillow,
    };
    AUTO_BLOB struct blob file = makers[format](size);
    return resized(file, file.size);
}

static struct encoded_image request = {.exif_transpose = true, .to_8_bits = TO_8_BITS_CLIP};

void choose_random_request(void)
{
    static const char *const modes[] = {"L", "I", "F", "RGB"};
    request.form = random_below(3);
    request.mode = random_below(3) ? NULL : modes[random_below(ARRAY_SIZE(modes))];
}

struct encoded_image request_for(struct blob file)
{
    struct encoded_image image = request;
    image.data = file.data;
    image.size = file.size;
    return image;
}

static void keep_rows(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
    struct decoded *decoded = CONTAINER_OF(sink, struct decoded, sink);
    size_t row_bytes = decoded->crop.width * pixel_bytes(decoded->header.pixel);
    REQUIRE(count > 0 && decoded->rows + count <= decoded->crop.height, "too many rows");
    decoded->puts++;
    for (const uint8_t *row = rows; row < rows + count * stride; row += stride) {
        memcpy(decoded->pixels.data + decoded->rows++ * row_bytes, row, row_bytes);
        (void)*(const volatile uint8_t *)&row[row_bytes + IMAGE_ROW_SLACK - 1];
    }
}

struct decoded decode(struct decoder *decoder, struct blob file, const struct image_rect *crop)
{
    struct decoded out = {.sink.put = keep_rows};
    struct encoded_image image = request_for(file);
    int r = decoder_open(decoder, &image, &out.header, &out.error);
    if (r == 0) {
        struct image_size size = out.header.size;
        out.crop = crop ? *crop : (struct image_rect){0, 0, size.width, size.height};
        out.pixels = resized(out.pixels, (size_t)out.crop.width * out.crop.height *
                                             pixel_bytes(out.header.pixel));
        r = decoder_read(decoder, out.crop, &out.sink, &out.error);
    }
    REQUIRE(r < 0 || out.rows == out.crop.height, "too few rows");
    REQUIRE(r == 0 || r == out.error.code, "returned %d for \"%s\"", r, out.error.text);
    out.error.code = r;
    return out;
}

void require_part_of(const struct decoded *part, const struct decoded *whole)
{
    REQUIRE(whole->error.code == 0, "%s", whole->error.text);
    REQUIRE(part->error.code == 0, "%s", part->error.text);
    struct image_rect crop = part->crop;
    size_t step = pixel_bytes(whole->header.pixel), row_bytes = crop.width * step;
    for (size_t y = 0; y < crop.height; y++) {
        size_t at = ((crop.y + y) * whole->crop.width + crop.x) * step;
        REQUIRE(memcmp(part->pixels.data + y * row_bytes, whole->pixels.data + at, row_bytes) == 0,
                "row %zu differs in %ux%u+%u+%u of %ux%u", y, crop.width, crop.height, crop.x,
                crop.y, whole->crop.width, whole->crop.height);
    }
}
