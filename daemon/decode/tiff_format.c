#include "decode/tiff_format.h"

#include <endian.h>

#include "common/util.h"

#define LITTLE_ENDIAN_HOST (BYTE_ORDER == LITTLE_ENDIAN)

static uint16_t short_tag(TIFF *handle, uint32_t tag, uint16_t fallback)
{
    uint16_t value;
    return TIFFGetField(handle, tag, &value) ? value : fallback;
}

static int read_palette(TIFF *handle, struct pixel_format *pixels, struct error *error)
{
    uint16_t *map[IMAGE_CHANNELS];
    if (pixels->bits > 8)
        return fail(error, EBADMSG, "a %u-bit palette is not supported", pixels->bits);
    if (!TIFFGetField(handle, TIFFTAG_COLORMAP, &map[0], &map[1], &map[2]))
        return fail(error, EBADMSG, "the palette is missing");

    /* Some writers store 8-bit values, which would come out black. */
    uint32_t entries = 1U << pixels->bits, shift = 0;
    for (uint32_t i = 0; i < entries; i++)
        if ((map[0][i] | map[1][i] | map[2][i]) > 255)
            shift = 8;
    pixels->model = COLOR_INDEXED;
    pixels->mode = PIL_P;
    for (uint32_t i = 0; i < entries; i++)
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++)
            pixels->palette[i][channel] = map[channel][i] >> shift;
    return 0;
}

static void read_ycbcr(TIFF *handle, struct tiff_format *format)
{
    if (format->pixels.samples == 1) {
        pixel_format_set_grey(&format->pixels, false);
        return;
    }
    format->pixels.model = COLOR_RGB;
    format->pixels.mode = PIL_RGB;
    if (format->compression == COMPRESSION_JPEG && !format->planar)
        TIFFSetField(handle, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    else
        format->through_rgba = true;
    /* Pillow leaves only uncompressed YCbCr unconverted. */
    uint16_t across = 0, down = 0;
    TIFFGetFieldDefaulted(handle, TIFFTAG_YCBCRSUBSAMPLING, &across, &down);
    if (format->compression == COMPRESSION_NONE && across == 1 && down == 1 &&
        format->pixels.bits == 8 && format->pixels.samples == 3)
        format->pixels.mode = PIL_YCBCR;
}

static int read_color_model(TIFF *handle, struct tiff_format *format, struct error *error)
{
    struct pixel_format *pixels = &format->pixels;
    uint16_t photometric =
        short_tag(handle, TIFFTAG_PHOTOMETRIC,
                  pixels->samples >= 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISWHITE);
    switch (photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
        if (pixels->samples > 2)
            return fail(error, EBADMSG, "%u bands without colours are not supported",
                        pixels->samples);
        pixel_format_set_grey(pixels, photometric == PHOTOMETRIC_MINISWHITE);
        return 0;
    case PHOTOMETRIC_PALETTE:
        return read_palette(handle, pixels, error);
    case PHOTOMETRIC_RGB:
        pixels->model = COLOR_RGB;
        pixels->mode = PIL_RGB;
        return 0;
    case PHOTOMETRIC_SEPARATED:
        if (short_tag(handle, TIFFTAG_INKSET, INKSET_CMYK) != INKSET_CMYK)
            return fail(error, EBADMSG, "inks other than CMYK are not supported");
        pixels->model = COLOR_CMYK;
        pixels->mode = PIL_CMYK;
        return 0;
    case PHOTOMETRIC_YCBCR:
        read_ycbcr(handle, format);
        return 0;
    case PHOTOMETRIC_CIELAB:
    case PHOTOMETRIC_ICCLAB:
    case PHOTOMETRIC_ITULAB:
        return fail(error, EBADMSG, "Lab colour is not supported");
    default:
        return fail(error, EBADMSG, "photometric interpretation %u is not supported", photometric);
    }
}

static void read_alpha(TIFF *handle, struct tiff_format *format)
{
    struct pixel_format *pixels = &format->pixels;
    uint16_t count, *kinds, kind = EXTRASAMPLE_UNSPECIFIED;
    if (TIFFGetField(handle, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count > 0)
        kind = kinds[0];
    else if (pixels->mode == PIL_RGB && pixels->samples == 4)
        kind = EXTRASAMPLE_UNASSALPHA; /* as Pillow takes it; OpenCV writes such files */
    if (kind == EXTRASAMPLE_UNSPECIFIED || pixels->bits < 8 || format->through_rgba)
        return;
    pixels->premultiplied = kind == EXTRASAMPLE_ASSOCALPHA;
    if (pixels->samples == mode_pixel(pixels->mode).channels)
        return; /* the tag names a sample that is not there */
    pixels->mode = pixels->mode == PIL_RGB ? PIL_RGBA
                   : pixels->mode == PIL_L ? PIL_LA
                   : pixels->mode == PIL_P ? PIL_PA
                                           : pixels->mode;
}

/* Accepts unsigned samples of up to 16 bits. Only grey may have other types, which set `deep`. */
static int read_sample_kind(TIFF *handle, struct pixel_format *pixels, struct error *error)
{
    static const struct {
        uint16_t kind;
        enum dtype dtype;
    } deep_kinds[] = {
        {SAMPLEFORMAT_UINT, DTYPE_UINT32},    {SAMPLEFORMAT_INT, DTYPE_INT16},
        {SAMPLEFORMAT_INT, DTYPE_INT32},      {SAMPLEFORMAT_INT, DTYPE_INT64},
        {SAMPLEFORMAT_IEEEFP, DTYPE_FLOAT32}, {SAMPLEFORMAT_IEEEFP, DTYPE_FLOAT64},
    };
    uint32_t bits = pixels->bits;
    uint16_t kind = short_tag(handle, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    if ((kind == SAMPLEFORMAT_UINT || kind == SAMPLEFORMAT_VOID) && bits >= 1 && bits <= 16)
        return 0;
    if (kind == SAMPLEFORMAT_INT && bits == 8 && pixels->samples == 1)
        return 0; /* Pillow reads these as unsigned */
    for (size_t i = 0; pixels->samples == 1 && i < ARRAY_SIZE(deep_kinds); i++) {
        if (deep_kinds[i].kind == kind && 8 * dtype_size(deep_kinds[i].dtype) == bits) {
            pixels->deep = deep_kinds[i].dtype;
            return 0;
        }
    }
    const char *name = kind == SAMPLEFORMAT_UINT     ? "unsigned"
                       : kind == SAMPLEFORMAT_INT    ? "signed"
                       : kind == SAMPLEFORMAT_IEEEFP ? "floating-point"
                                                     : "complex or untyped";
    return fail(error, EBADMSG, "%u-bit %s samples, %u to a pixel, are not supported", bits, name,
                pixels->samples);
}

int tiff_read_format(TIFF *handle, struct tiff_format *format, struct error *error)
{
    struct pixel_format *pixels = &format->pixels;
    pixels->bits = short_tag(handle, TIFFTAG_BITSPERSAMPLE, 1);
    pixels->samples = short_tag(handle, TIFFTAG_SAMPLESPERPIXEL, 1);
    pixels->little_endian = LITTLE_ENDIAN_HOST; /* libtiff converts to host order */
    format->planar =
        short_tag(handle, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) == PLANARCONFIG_SEPARATE;
    format->compression = short_tag(handle, TIFFTAG_COMPRESSION, COMPRESSION_NONE);
    if (!TIFFIsCODECConfigured(format->compression))
        return fail(error, EBADMSG, "compression %u is not supported", format->compression);

    int r = read_sample_kind(handle, pixels, error) ?: read_color_model(handle, format, error);
    if (r < 0)
        return r;
    read_alpha(handle, format);
    if (pixels->samples < pixel_samples_used(pixels))
        return fail(error, EBADMSG, "%u samples a pixel are too few for its colours",
                    pixels->samples);
    if (pixels->model != COLOR_INDEXED && pixels->bits < 8)
        return fail(error, EBADMSG, "%u-bit colour samples are not supported", pixels->bits);
    return 0;
}
