/* feedctl preview: writes a batch of images as one PNG. */
#include <fcntl.h>
#include <limits.h>
#include <spng.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "client/feedctl/dataset.h"
#include "common/cleanup.h"
#include "common/text.h"
#include "common/util.h"
#include "feedd/feedd.h"

/* Contact sheets: a batch of images as one PNG. */

#define CHANNELS 3
#define GAP 4
#define BACKGROUND 0x40
#define MAX_PIXELS (256 * MIB)

/* In a text chunk near the start of every sheet. */
#define MARK "feedctl preview"
#define MARKED_HEAD_SIZE 128

static bool is_sheet(const char *path)
{
    char head[MARKED_HEAD_SIZE];
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = fd < 0 ? -1 : read(fd, head, sizeof(head));
    return size > 4 && memcmp(head, "\x89PNG", 4) == 0 &&
           memmem(head, (size_t)size, MARK, strlen(MARK));
}

/* Fails if `path` is inside one of `sources`, or exists and is not a contact sheet. */
static int sheet_check_path(const char *path, const char *const *sources, struct error *error)
{
    if (output_check_place(path, sources, "--output", error) < 0)
        return error->code;
    /* A manifest's samples may be anywhere, so no other file is safe to replace. */
    struct stat status;
    if (lstat(path, &status) == 0 && !is_sheet(path))
        return fail(error, EEXIST, "%s exists, and is no earlier preview: give another --output",
                    path);
    return 0;
}

/* The values that black and white stand for. */
struct scale {
    float black, white;
};

static float value_at(const struct feedd_tensor *images, int64_t index)
{
    if (images->dtype.bits == 8)
        return ((const uint8_t *)images->data)[index];
    return ((const float *)images->data)[index];
}

static struct scale scale_of(const struct feedd_tensor *images)
{
    if (images->dtype.bits == 8)
        return (struct scale){0, 255};
    struct scale scale = {0, 1};
    for (int64_t i = 0; i < images->shape[0] * images->strides[0]; i++)
        scale = (struct scale){MIN(scale.black, value_at(images, i)),
                               MAX(scale.white, value_at(images, i))};
    return scale;
}

static void paste(const struct feedd_tensor *images, int64_t index, struct scale scale,
                  uint8_t *corner, size_t width)
{
    const int64_t *strides = images->strides;
    for (int64_t y = 0; y < images->shape[2]; y++) {
        uint8_t *out = corner + (size_t)y * width * CHANNELS;
        for (int64_t x = 0; x < images->shape[3]; x++) {
            int64_t pixel = index * strides[0] + y * strides[2] + x * strides[3];
            for (int64_t channel = 0; channel < CHANNELS; channel++) {
                float value = value_at(images, pixel + channel % images->shape[1] * strides[1]);
                float level = (value - scale.black) / (scale.white - scale.black) * 255 + 0.5F;
                *out++ = level < 255 ? (uint8_t)level : 255;
            }
        }
    }
}

static int encode(FILE *file, const uint8_t *pixels, size_t width, size_t height)
{
    spng_ctx *context = spng_ctx_new(SPNG_CTX_ENCODER);
    if (!context)
        return SPNG_EMEM;
    struct spng_ihdr header = {(uint32_t)width, (uint32_t)height, .bit_depth = 8,
                               .color_type = SPNG_COLOR_TYPE_TRUECOLOR};
    struct spng_text mark = {"Software", SPNG_TEXT, .length = strlen(MARK), .text = MARK};
    int problem = spng_set_png_file(context, file);
    problem = problem ?: spng_set_ihdr(context, &header);
    problem = problem ?: spng_set_text(context, &mark, 1);
    problem = problem
                  ?: spng_encode_image(context, pixels, width * height * CHANNELS, SPNG_FMT_PNG,
                                       SPNG_ENCODE_FINALIZE);
    spng_ctx_free(context);
    return problem;
}

static int save(const char *path, const uint8_t *pixels, size_t width, size_t height,
                struct error *error)
{
    if (is_sheet(path))
        unlink(path);
    FILE *file = fopen(path, "wxe");
    if (!file)
        return fail(error, errno, "cannot write %s: %m", path);
    int problem = encode(file, pixels, width, height);
    if (fclose(file) == 0 && !problem)
        return 0;
    const char *cause =
        problem && problem != SPNG_IO_ERROR ? spng_strerror(problem) : strerror(errno);
    unlink(path);
    return fail(error, EIO, "cannot write %s: %s", path, cause);
}

/* `images` is N x C x H x W with 1 or 3 channels, in uint8 or float32. */
static int sheet_write(const char *path, const struct feedd_tensor *images, struct error *error)
{
    if (images->dtype.bits != 8 && images->dtype.bits != 32)
        return fail(error, EINVAL, "cannot show these 16-bit floats: convert to float32 instead");
    size_t count = (size_t)images->shape[0], columns = 1;
    while (columns * columns < count)
        columns++;
    size_t cell_height = (size_t)images->shape[2] + GAP,
           cell_width = (size_t)images->shape[3] + GAP;
    size_t width = GAP + columns * cell_width;
    size_t height = GAP + div_round_up(count, columns) * cell_height;
    if (width * height > MAX_PIXELS)
        return fail(error, EINVAL, "the sheet would be %zu by %zu pixels: lower --batch-size",
                    width, height);
    AUTO_FREE uint8_t *pixels = malloc(width * height * CHANNELS);
    if (!pixels)
        return fail_no_memory(error);
    memset(pixels, BACKGROUND, width * height * CHANNELS);
    struct scale scale = scale_of(images);
    for (size_t i = 0; i < count; i++) {
        size_t top = GAP + i / columns * cell_height, left = GAP + i % columns * cell_width;
        paste(images, (int64_t)i, scale, pixels + (top * width + left) * CHANNELS, width);
    }
    return save(path, pixels, width, height, error);
}

/* Loading the batch. */

#define THUMBNAILS "[{\"op\": \"Resize\", \"size\": 128}, {\"op\": \"CenterCrop\", \"size\": 128}]"

static const char *output_of(const struct command *command)
{
    return command->output ?: "preview.png";
}

static const json_t *first_image_field(const json_t *fields)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        if (field_is(json_array_get(fields, i), "Image"))
            return json_array_get(fields, i);
    }
    return NULL;
}

static int write_batch(const struct command *command, const struct feedd_batch *batch)
{
    for (size_t i = 0; feedd_batch_skipped(batch, i); i++)
        complain("skipped ", feedd_batch_skipped(batch, i), 0);
    struct error error;
    if (sheet_write(output_of(command), feedd_batch_field(batch, 0), &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    char path[4096];
    text_escape(path, sizeof(path), output_of(command));
    if (command->as_json)
        return print_json(
            json_pack("{s:s, s:i}", "output", path, "images", (int)feedd_batch_rows(batch)));
    printf("wrote %u images to %s\n", feedd_batch_rows(batch), path);
    return EXIT_SUCCESS;
}

/* `to_8_bits` may be NULL. The caller closes the loader, also after a failure. */
static int take_batch(const struct command *command, const char *key, const char *to_8_bits,
                      struct feedd_loader **loader, struct feedd_batch **batch)
{
    struct feedd_options options = dataset_options(command);
    options.transform = command->transform ?: THUMBNAILS;
    options.batch_size = command->batch_size;
    options.prefetch = 1;
    options.shuffle = true;
    options.skip_damaged = true;
    options.normalize_on_device = true; /* so that pixels arrive unnormalised */
    json_t *spec = json_pack("{s:s, s:s, s:s, s:s*}", "name", "image", "type", "Image", "key", key,
                             "to_8_bits", to_8_bits);
    int result = dataset_open_field(options, spec, loader);
    return result < 0 ? result : feedd_loader_next(*loader, -1, batch);
}

/* Images of over 8 bits are shown scaled if they can be, and otherwise clipped. */
static int preview_field(const struct command *command, const char *key)
{
    static const char *const choices[] = {NULL, "scale", "clip"};
    int status = EXIT_FAILURE;
    bool needs_choice = true;
    for (size_t i = 0; needs_choice && i < ARRAY_SIZE(choices); i++) {
        struct feedd_loader *loader = NULL;
        struct feedd_batch *batch = NULL;
        int result = take_batch(command, key, choices[i], &loader, &batch);
        needs_choice = result == -EINVAL && i + 1 < ARRAY_SIZE(choices) &&
                       strstr(feedd_error_message(), "to_8_bits");
        if (result >= 0 && choices[i])
            complain("warning: some images have over 8 bits, and are shown with to_8_bits=",
                     choices[i], 0);
        if (!needs_choice)
            status = result < 0 ? complain("", feedd_error_message(), EXIT_FAILURE)
                                : write_batch(command, batch);
        feedd_batch_release(batch);
        feedd_loader_close(loader);
    }
    return status;
}

int preview(const struct command *command)
{
    struct error error;
    if (sheet_check_path(output_of(command), command->paths, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    json_auto_t *description = dataset_describe(command);
    if (!description)
        return EXIT_FAILURE;
    const json_t *warnings = json_object_get(description, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        complain("warning: ", json_string_value(json_array_get(warnings, i)), 0);
    const json_t *fields = json_object_get(description, "fields");
    const json_t *field = first_image_field(fields);
    if (!field)
        return complain("the dataset has no Image field: see feedctl inspect", "", EXIT_FAILURE);
    AUTO_FREE char *key = field_key(fields, field);
    return preview_field(command, key);
}
