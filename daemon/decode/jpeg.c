/* JPEG through libjpeg-turbo, decoding as little outside the crop as the library allows. */
#include <setjmp.h>
#include <stdio.h>

#include <jerror.h>
#include <jpeglib.h>

#include "common/util.h"
#include "decode/baseline/frame.h"
#include "decode/bytes.h"
#include "decode/codec.h"
#include "decode/decode.h"
#include "decode/jpeg_copy.h"
#include "decode/pixels.h"
#include "decode/strip.h"

/* Encoders write about 10 scans. A scan of a few bytes still costs a pass over the whole image. */
#define MAX_SCANS 256

struct jpeg {
    struct jpeg_decompress_struct info;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    struct error *error;
    bool multiple_scans;
    bool ran_out; /* the library asked for more bytes than the file has */
    struct strip *strip;
};

static _Noreturn void on_error(j_common_ptr info)
{
    struct jpeg *jpeg = info->client_data;
    char text[JMSG_LENGTH_MAX];
    info->err->format_message(info, text);
    if (info->err->msg_code == JERR_OUT_OF_MEMORY)
        (void)fail_no_memory(jpeg->error);
    else if (jpeg->ran_out)
        (void)fail_truncated(jpeg->error);
    else
        error_format(jpeg->error, -EBADMSG, "%s", text);
    longjmp(jpeg->escape, 1);
}

static void on_message(j_common_ptr info, int level)
{
    struct jpeg *jpeg = info->client_data;
    if (level >= 0) /* a trace */
        return;
    switch (info->err->msg_code) {
    case JWRN_JPEG_EOF: /* harmless if only the end marker is missing */
        jpeg->ran_out = true;
        break;
    case JWRN_ADOBE_XFORM:
    case JWRN_EXTRANEOUS_DATA:
    case JWRN_JFIF_MAJOR:
    case JWRN_NOT_SEQUENTIAL:
        break;
    default: /* the library would go on with invented pixels */
        on_error(info);
    }
}

static void on_progress(j_common_ptr info)
{
    struct jpeg *jpeg = info->client_data;
    if (jpeg->info.input_scan_number <= MAX_SCANS)
        return;
    error_format(jpeg->error, -EBADMSG, "it is over the limit of %d scans", MAX_SCANS);
    longjmp(jpeg->escape, 1);
}

static void limit_scans(struct jpeg *jpeg)
{
    jpeg->progress.progress_monitor = on_progress;
    jpeg->info.progress = &jpeg->progress;
}

static bool jpeg_matches(const uint8_t *data, size_t size)
{
    return STARTS_WITH(data, size, "\xff\xd8\xff");
}

static enum orientation read_orientation(const struct jpeg_decompress_struct *info)
{
    struct metadata metadata = {0};
    for (jpeg_saved_marker_ptr marker = info->marker_list; marker; marker = marker->next)
        metadata_add_jpeg_segment(&metadata, marker->data, marker->data_length);
    return find_orientation(&metadata);
}

/* A file of several scans is decoded to coefficients in full before its first row comes out. */
static size_t coefficient_blocks(const struct jpeg_decompress_struct *info)
{
    size_t blocks = 0;
    for (int i = 0; i < info->num_components; i++) {
        const jpeg_component_info *component = &info->comp_info[i];
        blocks += align_up(component->width_in_blocks, component->h_samp_factor) *
                  align_up(component->height_in_blocks, component->v_samp_factor);
    }
    return blocks;
}

/* Tables, and for each component ten row groups of samples and one upsampled. */
static size_t library_bytes(const struct jpeg_decompress_struct *info)
{
    size_t rows = (size_t)info->num_components * info->max_v_samp_factor * (DCTSIZE + 3);
    return 128 * KIB + rows * (info->image_width + 128);
}

static int describe(struct jpeg *jpeg, struct stored_image *image, struct error *error)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    image->size = (struct image_size){info->image_width, info->image_height};
    int r = check_image_size(image->size, error);
    if (r < 0)
        return r;
    if (info->jpeg_color_space == JCS_UNKNOWN)
        return fail(error, EBADMSG, "%d colour components are not supported", info->num_components);
    image->mode = info->num_components == 1   ? PIL_L
                  : info->num_components == 4 ? PIL_CMYK
                                              : PIL_RGB;

    image->orientation = read_orientation(info);
    image->scratch_bytes = library_bytes(info);
    jpeg->multiple_scans = jpeg_has_multiple_scans(info);
    if (jpeg->multiple_scans) {
        /* Each block takes at least one bit: reject a damaged size before allocating gigabytes. */
        size_t blocks = coefficient_blocks(info);
        if (!info->arith_code && blocks / 16 > info->src->bytes_in_buffer)
            return fail_truncated(error);
        size_t block_rows = (size_t)info->num_components * (info->image_height / DCTSIZE + 4);
        image->scratch_bytes += blocks * sizeof(JBLOCK) + block_rows * sizeof(JBLOCKROW);
        /* A copy has the standard codes, and spends up to a byte on a block that is empty. */
        if (jpeg_suits_copy(info))
            image->copy_bytes = 4 * KIB + 2 * info->src->bytes_in_buffer + blocks;
    }
    return 0;
}

static int jpeg_open(void *state, const struct encoded_image *file, struct stored_image *image,
                     struct error *error)
{
    struct jpeg *jpeg = state;
    jpeg->info.client_data = jpeg;
    jpeg->info.err = jpeg_std_error(&jpeg->errors);
    jpeg->errors.error_exit = on_error;
    jpeg->errors.emit_message = on_message;
    jpeg->error = error;
    if (setjmp(jpeg->escape))
        return error->code;

    /* A reused decompressor would keep its tables for a later file that lacks its own. */
    jpeg_create_decompress(&jpeg->info);
    jpeg->info.mem->max_memory_to_use = 0; /* whatever $JPEGMEM says */
    jpeg_mem_src(&jpeg->info, file->data, file->size);
    if (file->exif_transpose)
        jpeg_save_markers(&jpeg->info, JPEG_APP0 + 1, 0xffff);
    jpeg_read_header(&jpeg->info, TRUE);
    return jpeg->ran_out ? fail_truncated(error) : describe(jpeg, image, error);
}

/* An interrupted download leaves trailing zeros, which would decode as a pattern of pixels. */
static void drop_trailing_zeros(struct jpeg_source_mgr *source)
{
    const size_t zeros_kept = 16; /* zeros to keep: a flat area can end in a few */
    size_t size = source->bytes_in_buffer;
    while (size > 0 && source->next_input_byte[size - 1] == 0)
        size--;
    source->bytes_in_buffer = MIN(source->bytes_in_buffer, size + zeros_kept);
}

static bool has_every_component(const struct jpeg_decompress_struct *info)
{
    for (int i = 0; i < info->num_components; i++)
        if (!info->comp_info[i].quant_table) /* set by the component's first scan */
            return false;
    return true;
}

static bool has_every_coefficient(const struct jpeg_decompress_struct *info)
{
    for (int i = 0; info->progressive_mode && i < info->num_components; i++)
        for (int k = 0; k < DCTSIZE2; k++)
            if (info->coef_bits[i][k] != 0)
                return false;
    return true;
}

/* Narrows the decode to little more than the crop, and returns the first column that it keeps. */
static uint32_t narrow_to(struct jpeg_decompress_struct *info, struct image_rect crop)
{
    /* Missing coefficients are estimated from neighbouring blocks, which narrowing would cut. */
    if (!has_every_coefficient(info))
        return 0;
    /* Upsampling treats the window's edges as the image's, and needs three samples across. */
    uint32_t margin = info->max_h_samp_factor > 1 ? info->max_h_samp_factor : 0;
    JDIMENSION end = MIN(crop.x + crop.width + 2 * margin, info->output_width);
    JDIMENSION x = crop.x - MIN(crop.x, 2 * margin), width = end - x;
    jpeg_crop_scanline(info, &x, &width);
    return x;
}

/* Pillow takes every CMYK file to be inverted, as Adobe writes it. */
static void inverted_cmyk_to_rgb(uint8_t *row, uint32_t width)
{
    for (size_t x = 0; x < width; x++) {
        uint8_t cmyk[4];
        memcpy(cmyk, row + x * sizeof(cmyk), sizeof(cmyk));
        for (int i = 0; i < IMAGE_CHANNELS; i++)
            row[x * IMAGE_CHANNELS + i] = light_through(cmyk[i], cmyk[3]);
    }
}

static void invert(uint8_t *row, size_t size)
{
    for (size_t i = 0; i < size; i++)
        row[i] = ~row[i];
}

static void send_rows(struct jpeg *jpeg, struct image_rect crop, enum row_form form)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    /* Skip only from the top: libjpeg-turbo has mishandled skips that start inside an MCU row. */
    jpeg_skip_scanlines(info, crop.y);
    for (uint32_t i = 0; i < crop.height; i++) {
        uint8_t *row = strip_add_row(jpeg->strip);
        jpeg_read_scanlines(info, &row, 1);
        if (info->out_color_space == JCS_CMYK && form == ROWS_ARRAY)
            invert(row, 4 * (size_t)info->output_width);
        else if (info->out_color_space == JCS_CMYK)
            inverted_cmyk_to_rgb(row, info->output_width);
    }
    strip_flush(jpeg->strip);
}

static void discard_remaining_rows(struct jpeg *jpeg)
{
    uint8_t *row = strip_add_row(jpeg->strip);
    while (jpeg->info.output_scanline < jpeg->info.output_height)
        jpeg_read_scanlines(&jpeg->info, &row, 1);
}

static int decode_crop(struct jpeg *jpeg, const struct row_request *request, struct error *error)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    struct image_rect crop = request->crop;
    info->out_color_space = info->num_components == 4   ? JCS_CMYK
                            : request->pixel_bytes == 1 ? JCS_GRAYSCALE
                                                        : JCS_EXT_RGB;
    bool terminated = scan_ends_in_eoi(info->src->next_input_byte, info->src->bytes_in_buffer);
    if (!terminated)
        drop_trailing_zeros(info->src);
    if (jpeg->multiple_scans)
        limit_scans(jpeg);
    jpeg_start_decompress(info);
    if (!has_every_component(info) || (jpeg->ran_out && !has_every_coefficient(info)))
        return fail_truncated(error);

    uint32_t first_column = narrow_to(info, crop);
    jpeg->strip = strip_new(request->sink, (size_t)info->output_width * info->output_components,
                            (crop.x - first_column) * request->pixel_bytes);
    if (!jpeg->strip)
        return fail_no_memory(error);
    send_rows(jpeg, crop, request->form);

    /* Without an end marker, only decoding every row shows whether pixels are missing too. */
    if (!terminated && !jpeg->multiple_scans)
        discard_remaining_rows(jpeg);
    /* An arithmetic decoder carries on past the end without a warning. */
    return jpeg->ran_out && info->arith_code ? fail_truncated(error) : 0;
}

static int jpeg_read(void *state, const struct row_request *request, struct error *error)
{
    struct jpeg *jpeg = state;
    jpeg->error = error;
    if (setjmp(jpeg->escape))
        return error->code;
    return decode_crop(jpeg, request, error);
}

static void jpeg_close(void *state)
{
    struct jpeg *jpeg = state;
    jpeg_destroy_decompress(&jpeg->info);
    strip_free(jpeg->strip);
}

/* Where coefficients are missing, libjpeg smooths blocks, which it would not do for a copy. */
static int write_copy(struct jpeg *jpeg, enum orientation orientation, struct jpeg_writer *writer)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    if (setjmp(jpeg->escape))
        return jpeg->error->code;
    limit_scans(jpeg);
    if (!scan_ends_in_eoi(info->src->next_input_byte, info->src->bytes_in_buffer))
        drop_trailing_zeros(info->src);
    jvirt_barray_ptr *coefficients = jpeg_read_coefficients(info);
    bool is_whole = !jpeg->ran_out && has_every_component(info) && has_every_coefficient(info);
    return is_whole && jpeg_write_copy(writer, info, coefficients, orientation) ? 0 : -ENOTSUP;
}

int jpeg_copy_as_baseline(const uint8_t *data, size_t size, uint8_t *copy, size_t *copy_size)
{
    if (!jpeg_matches(data, size))
        return -ENOTSUP;
    struct jpeg jpeg = {0};
    struct jpeg_writer writer = {.destination = {copy, .free_in_buffer = *copy_size}};
    struct stored_image image = {0};
    struct error error;
    int r = jpeg_open(&jpeg, &(struct encoded_image){data, size, .exif_transpose = true}, &image,
                      &error);
    if (r == 0)
        r = image.copy_bytes ? write_copy(&jpeg, image.orientation, &writer) : -ENOTSUP;
    *copy_size -= writer.destination.free_in_buffer;
    jpeg_destroy_compress(&writer.info);
    jpeg_close(&jpeg);
    return r == 0 || r == -ENOMEM ? r : -ENOTSUP;
}

const struct codec jpeg_codec = {
    .name = "JPEG",
    .state_size = sizeof(struct jpeg),
    .matches = jpeg_matches,
    .open = jpeg_open,
    .read = jpeg_read,
    .close = jpeg_close,
};
