#include <gif_lib.h>
#include <spng.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <tiffio.h>
#include <webp/encode.h>

#include "common/util.h"
#include "tests/unit/decode/samples.h"

#define PICK(array) (array)[random_below(ARRAY_SIZE(array))]

/* Orientation 3, as ImageMagick writes it. */
static void set_raw_profile(spng_ctx *context)
{
    static char profile[] = "\nexif\n      22\n4d4d002a000000080001011200030000000100030000\n";
    static struct spng_text text = {"Raw profile type exif", .length = sizeof(profile) - 1,
                                    .text = profile};
    text.type = random_below(2) ? SPNG_TEXT : SPNG_ZTXT;
    REQUIRE(spng_set_text(context, &text, 1) == 0, "no text");
}

struct blob random_png(struct image_size size)
{
    static const struct png_kind {
        uint8_t color_type, samples, bits;
    } kinds[] = {{0, 1, 1},  {0, 1, 2}, {0, 1, 8}, {0, 1, 16}, {2, 3, 8},
                 {2, 3, 16}, {3, 1, 4}, {3, 1, 8}, {4, 2, 8},  {6, 4, 8}};
    struct png_kind kind = PICK(kinds);
    spng_ctx *context = spng_ctx_new(SPNG_CTX_ENCODER);
    spng_set_option(context, SPNG_ENCODE_TO_BUFFER, 1);
    spng_set_ihdr(context, &(struct spng_ihdr){size.width, size.height, kind.bits, kind.color_type,
                                               .interlace_method = random_below(2)});
    if (kind.color_type == SPNG_COLOR_TYPE_INDEXED) {
        struct spng_plte palette = {.n_entries = 1U << kind.bits};
        AUTO_BLOB struct blob colors = random_bytes(sizeof(palette.entries));
        memcpy(palette.entries, colors.data, colors.size);
        spng_set_plte(context, &palette);
    }
    if (random_below(3) == 0)
        set_raw_profile(context);
    size_t row_bytes = div_round_up(size.width * kind.samples * kind.bits, 8);
    AUTO_BLOB struct blob rows = random_bytes(row_bytes * size.height);
    int code = spng_encode_image(context, rows.data, rows.size, SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE);
    REQUIRE(code == 0, "%s", spng_strerror(code));
    struct blob file;
    file.data = spng_get_png_buffer(context, &file.size, &code);
    spng_ctx_free(context);
    return file;
}

struct blob random_webp(struct image_size size)
{
    int width = (int)size.width, height = (int)size.height;
    AUTO_BLOB struct blob rows = random_bytes((size_t)width * height * 4);
    struct blob file;
    uint32_t kind = random_below(3);
    if (kind == 0)
        file.size = WebPEncodeRGB(rows.data, width, height, width * 4, 40, &file.data);
    else if (kind == 1)
        file.size = WebPEncodeRGBA(rows.data, width, height, width * 4, 40, &file.data);
    else
        file.size = WebPEncodeLosslessRGBA(rows.data, width, height, width * 4, &file.data);
    return file;
}

static void describe_tiff(TIFF *tiff)
{
    static const struct tiff_kind {
        uint16_t photometric, samples, bits, compression, planar;
    } kinds[] = {
        {PHOTOMETRIC_MINISWHITE, 1, 1, COMPRESSION_CCITTFAX4, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_MINISBLACK, 1, 4, COMPRESSION_PACKBITS, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_MINISBLACK, 1, 12, COMPRESSION_NONE, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_MINISBLACK, 1, 16, COMPRESSION_LZW, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_MINISBLACK, 1, 32, COMPRESSION_NONE, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_MINISBLACK, 1, 64, COMPRESSION_ADOBE_DEFLATE, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_MINISBLACK, 2, 16, COMPRESSION_NONE, PLANARCONFIG_SEPARATE},
        {PHOTOMETRIC_RGB, 4, 8, COMPRESSION_NONE, PLANARCONFIG_SEPARATE},
        {PHOTOMETRIC_RGB, 3, 8, COMPRESSION_NONE, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_RGB, 3, 16, COMPRESSION_LZW, PLANARCONFIG_SEPARATE},
        {PHOTOMETRIC_RGB, 3, 8, COMPRESSION_JPEG, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_YCBCR, 3, 8, COMPRESSION_JPEG, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_YCBCR, 3, 8, COMPRESSION_LZW, PLANARCONFIG_CONTIG},
        {PHOTOMETRIC_SEPARATED, 4, 8, COMPRESSION_ADOBE_DEFLATE, PLANARCONFIG_CONTIG},
    };
    struct tiff_kind kind = PICK(kinds);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, kind.photometric);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, kind.samples);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, kind.bits);
    if (kind.bits > 16 || (kind.bits == 16 && kind.samples == 1 && random_below(2)))
        TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                     kind.bits > 16 && random_below(2) ? SAMPLEFORMAT_IEEEFP : SAMPLEFORMAT_INT);
    if (kind.samples % 2 == 0 && kind.photometric != PHOTOMETRIC_SEPARATED)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){random_below(3)});
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, kind.planar);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, kind.compression);
    if (kind.photometric == PHOTOMETRIC_YCBCR && kind.compression == COMPRESSION_JPEG)
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    TIFFSetField(tiff, TIFFTAG_ORIENTATION, random_below(2) ? 1 : 1 + random_below(8));
}

static void write_tiles(TIFF *tiff)
{
    TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 16 << random_below(2));
    TIFFSetField(tiff, TIFFTAG_TILELENGTH, 16 << random_below(2));
    for (uint32_t i = 0; i < TIFFNumberOfTiles(tiff); i++) {
        AUTO_BLOB struct blob tile = random_bytes(TIFFTileSize(tiff));
        REQUIRE(TIFFWriteEncodedTile(tiff, i, tile.data, (tmsize_t)tile.size) > 0, "no tile");
    }
}

static void write_strips(TIFF *tiff, uint32_t height)
{
    uint32_t rows = 16 << random_below(7), per_plane = div_round_up(height, rows);
    TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, rows);
    for (uint32_t i = 0; i < TIFFNumberOfStrips(tiff); i++) {
        uint32_t count = MIN(rows, height - i % per_plane * rows);
        AUTO_BLOB struct blob strip = random_bytes(TIFFVStripSize(tiff, count));
        REQUIRE(TIFFWriteEncodedStrip(tiff, i, strip.data, (tmsize_t)strip.size) > 0, "no strip");
    }
}

struct blob random_tiff(struct image_size size)
{
    AUTO_CLOSE int fd = memfd_create("tiff", 0);
    TIFF *tiff = TIFFFdOpen(dup(fd), "sample", random_below(2) ? "wl" : "wb");
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, size.width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, size.height);
    describe_tiff(tiff);
    if (random_below(2))
        write_tiles(tiff);
    else
        write_strips(tiff, size.height);
    TIFFClose(tiff);

    struct blob file = resized((struct blob){0}, lseek(fd, 0, SEEK_END));
    REQUIRE(pread(fd, file.data, file.size, 0) == (ssize_t)file.size, "short read");
    return file;
}

static void put_le(FILE *stream, uint32_t value, int bytes)
{
    for (int i = 0; i < bytes; i++)
        fputc((int)(value >> 8 * i & 255), stream);
}

static void put_noise(FILE *stream, size_t bytes)
{
    while (bytes--)
        put_le(stream, random_below(256), 1);
}

static void put_runs(FILE *stream, struct image_size size, uint32_t bits)
{
    for (uint32_t y = 0; y < size.height; y++) {
        for (uint32_t x = 0, count; x < size.width; x += count) {
            count = 1 + random_below(MIN(size.width - x, 20));
            bool literal = count >= 3 && random_below(2);
            put_le(stream, literal ? count << 8 : count, 1 + literal);
            put_noise(stream, literal ? div_round_up(count * bits, 16) * 2 : 1);
        }
        put_le(stream, y + 1 < size.height ? 0 : 0x100, 2);
    }
}

struct blob random_bmp(struct image_size size)
{
    static const struct bmp_kind {
        uint32_t bits, compression;
    } kinds[] = {{1, 0}, {4, 0}, {8, 0}, {8, 1}, {4, 2}, {16, 0}, {24, 0}, {32, 0}, {32, 3}};
    struct bmp_kind kind = PICK(kinds);
    uint32_t table_bytes = kind.bits <= 8 ? 4U << kind.bits : kind.compression ? 12 : 0;
    const uint32_t header[] = {
        0,
        0,
        54 + table_bytes,
        40,
        size.width,
        random_below(2) ? size.height : -size.height,
        1 | kind.bits << 16,
        kind.compression,
        0,
        0,
        0,
        0,
        0,
        0x3ff00000,
        0xffc00,
        0x3ff,
    };
    struct blob file;
    FILE *stream = open_memstream((char **)&file.data, &file.size);
    fputs("BM", stream);
    for (size_t i = 0; i < ARRAY_SIZE(header) - (kind.compression == 3 ? 0 : 3); i++)
        put_le(stream, header[i], 4);
    if (kind.bits <= 8)
        put_noise(stream, table_bytes);
    if (kind.compression == 1 || kind.compression == 2)
        put_runs(stream, size, kind.bits);
    else
        put_noise(stream, div_round_up(size.width * kind.bits, 32) * 4 * size.height);
    fclose(stream);
    return file;
}

static struct blob random_pfm(struct image_size size)
{
    struct blob file;
    FILE *stream = open_memstream((char **)&file.data, &file.size);
    fprintf(stream, "Pf\n%u %u\n%s\n", size.width, size.height, random_below(2) ? "-1.0" : "1");
    put_noise(stream, sizeof(float) * size.width * size.height);
    fclose(stream);
    return file;
}

struct blob random_pnm(struct image_size size)
{
    if (random_below(7) == 0)
        return random_pfm(size);
    static const uint32_t maxvals[] = {7, 255, 1000};
    uint32_t kind = 1 + random_below(6), maxval = kind % 3 == 1 ? 1 : PICK(maxvals);
    size_t count = (size_t)size.width * size.height * (kind % 3 == 0 ? 3 : 1);
    struct blob file;
    FILE *stream = open_memstream((char **)&file.data, &file.size);
    fprintf(stream, "P%u # made up\n%u %u\n", kind, size.width, size.height);
    if (kind % 3 != 1)
        fprintf(stream, "%u\n", maxval);
    if (kind == 4)
        put_noise(stream, div_round_up(size.width, 8) * size.height);
    else if (kind > 4)
        put_noise(stream, count << (maxval > 255));
    for (size_t i = 0; kind < 4 && i < count; i++)
        fprintf(stream, "%u\n", random_below(maxval + 1));
    fclose(stream);
    return file;
}

static int put_gif_bytes(GifFileType *gif, const GifByteType *bytes, int count)
{
    return (int)fwrite(bytes, 1, count, gif->UserData);
}

static void put_gif_frame(GifFileType *gif, struct image_rect frame, const ColorMapObject *palette)
{
    bool is_interlaced = random_below(2);
    REQUIRE(EGifPutImageDesc(gif, (int)frame.x, (int)frame.y, (int)frame.width, (int)frame.height,
                             is_interlaced, palette),
            "no frame");
    for (uint32_t y = 0; y < frame.height; y++) {
        AUTO_BLOB struct blob line = random_bytes(frame.width);
        REQUIRE(EGifPutLine(gif, line.data, (int)frame.width), "no line");
    }
}

struct blob random_gif(struct image_size size)
{
    struct blob file;
    FILE *stream = open_memstream((char **)&file.data, &file.size);
    GifFileType *gif = EGifOpen(stream, put_gif_bytes, NULL);
    int bits = 1 + (int)random_below(8);
    AUTO_BLOB struct blob colors = random_bytes(sizeof(GifColorType) << bits);
    ColorMapObject palette = {1 << bits, bits, .Colors = (GifColorType *)colors.data};
    bool is_local = random_below(2);
    EGifSetGifVersion(gif, true);
    EGifPutScreenDesc(gif, (int)size.width, (int)size.height, 8, 0, is_local ? NULL : &palette);
    if (random_below(2))
        EGifPutExtension(gif, GRAPHICS_EXT_FUNC_CODE, 4, (uint8_t[]){1, 0, 0, random_below(256)});
    struct image_rect screen = {0, 0, size.width, size.height};
    put_gif_frame(gif, random_below(2) ? screen : random_crop(size), is_local ? &palette : NULL);
    EGifCloseFile(gif, NULL);
    fclose(stream);
    return file;
}

struct blob random_pillow(struct image_size size)
{
    static const struct pillow_kind {
        const char *mode;
        uint32_t bits;
    } kinds[] = {{"1", 1},  {"L", 8},  {"LA", 16},  {"I;16", 16}, {"I;16B", 16},
                 {"I", 32}, {"F", 32}, {"RGB", 24}, {"RGBA", 32}, {"CMYK", 32}};
    struct pillow_kind kind = PICK(kinds);
    struct blob file;
    FILE *stream = open_memstream((char **)&file.data, &file.size);
    put_le(stream, size.width, 4);
    put_le(stream, size.height, 4);
    put_le(stream, strlen(kind.mode), 4);
    fputs(kind.mode, stream);
    put_noise(stream, div_round_up(size.width * kind.bits, 8) * size.height);
    fclose(stream);
    return file;
}
