#include "decode/jpeg_copy.h"

#include <jerror.h>
#include <string.h>

#include "decode/baseline/frame.h"

/* Baseline has codes for AC values of 10 bits, and for differences of 11 bits between DC values. */
#define MAX_COEFFICIENT 1023

static bool has_8_bit_quantisers(const struct jpeg_decompress_struct *info)
{
    unsigned all_bits = 0;
    for (int slot = 0; slot < NUM_QUANT_TBLS; slot++) {
        for (int i = 0; info->quant_tbl_ptrs[slot] && i < DCTSIZE2; i++)
            all_bits |= info->quant_tbl_ptrs[slot]->quantval[i];
    }
    return all_bits <= UINT8_MAX;
}

bool jpeg_suits_copy(const struct jpeg_decompress_struct *info)
{
    if (!info->progressive_mode || info->arith_code ||
        (info->jpeg_color_space != JCS_GRAYSCALE && info->jpeg_color_space != JCS_YCbCr))
        return false;
    const jpeg_component_info *components = info->comp_info;
    for (int i = 1; i < info->num_components; i++) {
        if (components[i].h_samp_factor != 1 || components[i].v_samp_factor != 1)
            return false;
    }
    bool is_grey = info->num_components == 1;
    struct mcu_grid grid = {info->image_width, info->image_height, info->num_components,
                            is_grey ? 1 : components->h_samp_factor,
                            is_grey ? 1 : components->v_samp_factor};
    return grid_is_supported(&grid) && has_8_bit_quantisers(info);
}

static bool block_fits_baseline(const JCOEF *block)
{
    int16_t misfits = 0;
    for (int i = 0; i < DCTSIZE2; i++)
        misfits += (uint16_t)(block[i] + MAX_COEFFICIENT) > 2 * MAX_COEFFICIENT;
    /* Black at the finest quantiser has a DC value of one less, which fits. */
    return misfits == (block[0] == -MAX_COEFFICIENT - 1);
}

/* libjpeg-turbo's encoder does not check this, and would write a wrong code. */
static bool fits_baseline(struct jpeg_decompress_struct *info, jvirt_barray_ptr *coefficients)
{
    for (int i = 0; i < info->num_components; i++) {
        for (JDIMENSION y = 0; y < info->comp_info[i].height_in_blocks; y++) {
            JBLOCKROW row =
                *info->mem->access_virt_barray((j_common_ptr)info, coefficients[i], y, 1, FALSE);
            for (JDIMENSION x = 0; x < info->comp_info[i].width_in_blocks; x++) {
                if (!block_fits_baseline(row[x]))
                    return false;
            }
        }
    }
    return true;
}

static void do_nothing(j_compress_ptr info)
{
}

static boolean refuse_more(j_compress_ptr info)
{
    ERREXIT(info, JERR_BUFFER_SIZE);
    return FALSE;
}

/* The least EXIF that states an orientation: a TIFF header, and a directory of one entry. */
static void write_orientation(struct jpeg_compress_struct *info, enum orientation orientation)
{
    static const char before[] = "Exif\0\0MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0";
    uint8_t exif[sizeof(before) + 6] = {0};
    memcpy(exif, before, sizeof(before));
    exif[sizeof(before) - 1] = orientation;
    jpeg_write_marker(info, JPEG_APP0 + 1, exif, sizeof(exif));
}

bool jpeg_write_copy(struct jpeg_writer *writer, struct jpeg_decompress_struct *source,
                     jvirt_barray_ptr *coefficients, enum orientation orientation)
{
    if (!fits_baseline(source, coefficients))
        return false;
    struct jpeg_compress_struct *info = &writer->info;
    info->err = source->err;
    info->client_data = source->client_data;
    jpeg_create_compress(info);
    info->dest = &writer->destination;
    info->dest->init_destination = info->dest->term_destination = do_nothing;
    info->dest->empty_output_buffer = refuse_more;
    jpeg_copy_critical_parameters(source, info);
    jpeg_write_coefficients(info, coefficients);
    if (orientation != ORIENTATION_UNSTATED)
        write_orientation(info, orientation);
    jpeg_finish_compress(info);
    return true;
}
