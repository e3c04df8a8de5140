#include "decode/file_kind.h"

#include <ctype.h>
#include <stdio.h>

#include "common/text.h"
#include "common/util.h"
#include "decode/bytes.h"

#define SUPPORTED "JPEG, PNG, WebP, TIFF, GIF, BMP or PNM"
#define UNSUPPORTED(kind) kind " image, which is not supported: convert it to " SUPPORTED

struct signature {
    size_t offset;
    const char *magic;
    size_t length;
    const char *name;
    bool (*is_plausible)(const uint8_t *data, size_t size); /* NULL if the magic is enough */
};

static bool is_text(const uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (data[i] < ' ' && !isspace(data[i]))
            return false;
    }
    return true;
}

/* The first segment has a known name, or ends at another marker. */
static bool is_jpeg(const uint8_t *data, size_t size)
{
    if (size < 6 || data[3] < 0xc0)
        return false;
    size_t end = 4 + load_be16(data + 4);
    return has_bytes_at(data, size, AT(6, "JFIF")) || has_bytes_at(data, size, AT(6, "Exif")) ||
           (end + 1 < size && data[end] == 0xff && data[end + 1] >= 0xc0 && data[end + 1] != 0xff);
}

/* The directory may lie past the end of a cut file, but not absurdly far. */
static bool is_tiff(const uint8_t *data, size_t size)
{
    if (size < 8)
        return false;
    uint32_t directory = (data[0] == 'I' ? load_le32 : load_be32)(data + 4);
    return directory >= 8 && directory / 256 <= size;
}

/* A known size of header, and one plane. */
static bool is_bmp(const uint8_t *data, size_t size)
{
    if (size < 28)
        return false;
    uint32_t header = load_le32(data + 14);
    return header >= 12 && header <= 124 && header % 4 == 0 &&
           load_le16(data + (header == 12 ? 22 : 26)) == 1;
}

static bool is_pnm(const uint8_t *data, size_t size)
{
    return size >= 7 && is_one_of(data[1], "123456fF") && isspace(data[2]) && is_text(data, 7) &&
           (isdigit(data[3]) || isspace(data[3]) || data[3] == '#');
}

/* No reserved flags, a level that zlib writes, and a known operating system. */
static bool is_gzip(const uint8_t *data, size_t size)
{
    return size >= 18 && data[3] < 0x20 && (data[8] == 0 || data[8] == 2 || data[8] == 4) &&
           (data[9] <= 19 || data[9] == 255);
}

/* A version of up to 6.3, and a member whose name has 1 to 1,024 bytes. */
static bool is_zip(const uint8_t *data, size_t size)
{
    return size > 30 && data[4] <= 63 && load_le16(data + 26) - 1 < 1024;
}

/* The protocol, then a frame or the start of an object or a container, and STOP at the end. */
static bool is_pickle(const uint8_t *data, size_t size)
{
    return size >= 5 && data[1] >= 2 && data[1] <= 5 && is_one_of(data[2], "c]}(\x95") &&
           data[size - 1] == '.';
}

/* The size of its JSON header comes first. */
static bool is_safetensors(const uint8_t *data, size_t size)
{
    return load_le32(data + 4) == 0 && load_le32(data) > 16 && is_text(data + 8, MIN(size - 8, 16));
}

/* Such as "WAVE", after the size. */
static bool has_form_type(const uint8_t *data, size_t size)
{
    for (size_t i = 8; i < 12; i++) {
        if (i >= size || !(isupper(data[i]) || isdigit(data[i]) || data[i] == ' '))
            return false;
    }
    return true;
}

/* The first box is small. */
static bool is_iso_media(const uint8_t *data, size_t size)
{
    return size >= 16 && load_be32(data) < 256;
}

static bool is_id3(const uint8_t *data, size_t size)
{
    return size >= 10 && data[3] >= 2 && data[3] <= 4 && data[4] == 0 &&
           (load_be32(data + 6) & 0x80808080) == 0;
}

/* The bytes in an MPEG layer III frame with this header, or 0 if it is not one. */
static size_t mp3_frame_bytes(uint32_t header)
{
    static const uint16_t kbps[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},
    };
    static const uint16_t rates[4][4] = {
        {11025, 12000, 8000}, {0}, {22050, 24000, 16000}, {44100, 48000, 32000}};
    uint32_t version = header >> 19 & 3, is_mpeg1 = version == 3;
    uint32_t rate = rates[version][header >> 10 & 3], bitrate = kbps[is_mpeg1][header >> 12 & 15];
    if ((header & 0xffe60000) != 0xffe20000 || !rate || !bitrate)
        return 0;
    return (is_mpeg1 ? 144000 : 72000) * bitrate / rate + (header >> 9 & 1);
}

/* Four frames in a row, which are not one repeated number. */
static bool is_mp3(const uint8_t *data, size_t size)
{
    for (size_t frames = 0, at = 0, bytes; frames < 4; frames++, at += bytes) {
        if (at + 8 > size || !(bytes = mp3_frame_bytes(load_be32(data + at))) ||
            memcmp(data + at, data + at + 4, 2) == 0)
            return false;
    }
    return true;
}

static bool is_parquet(const uint8_t *data, size_t size)
{
    return size >= 12 && memcmp(data + size - 4, data, 4) == 0;
}

/* Its width and height account for its size. */
static bool is_optical_flow(const uint8_t *data, size_t size)
{
    return size > 12 && (uint64_t)load_le32(data + 4) * load_le32(data + 8) == (size - 12) / 8;
}

static const struct signature images[] = {
    {AT(0, "\xff\xd8\xff"), "JPEG", is_jpeg},
    {AT(0, "\x89PNG\r\n\x1a\n"), "PNG", NULL},
    {AT(8, "WEBPVP8"), "WebP", NULL},
    {AT(0, "II*\0"), "TIFF", is_tiff},
    {AT(0, "MM\0*"), "TIFF", is_tiff},
    {AT(0, "II+\0\x08\0\0\0"), "BigTIFF", NULL},
    {AT(0, "MM\0+\0\x08\0\0"), "BigTIFF", NULL},
    {AT(0, "GIF87a"), "GIF", NULL},
    {AT(0, "GIF89a"), "GIF", NULL},
    {AT(0, "BM"), "BMP", is_bmp},
    {AT(0, "P"), "PNM", is_pnm},
};

static const struct signature others[] = {
    {AT(0, "RIFF"), "a WAV or other RIFF file", has_form_type},
    {AT(0, "RIFX"), "a WAV file", has_form_type},
    {AT(0, "RF64\xff\xff\xff\xff"), "a WAV file", NULL},
    {AT(0, "riff\x2e\x91\xcf\x11"), "a Wave64 file", NULL},
    {AT(0, "FORM"), "an AIFF or other IFF file", has_form_type},
    {AT(0, "fLaC\0\0\0\x22"), "a FLAC file", NULL},
    {AT(0, "fLaC\x80\0\0\x22"), "a FLAC file", NULL},
    {AT(0, "OggS\0\x02"), "an Ogg file", NULL},
    {AT(0, "ID3"), "an audio file with an ID3 tag", is_id3},
    {AT(0, "\xff"), "an MP3 file", is_mp3},
    {AT(0, "NIST_1A\n"), "a SPHERE audio file", NULL},
    {AT(0, ".snd\0\0"), "an AU audio file", NULL},
    {AT(0, "caff\0\x01"), "a CAF audio file", NULL},
    {AT(4, "ftyp"), "an MP4, AVIF or HEIC file", is_iso_media},
    {AT(0, "\x1a\x45\xdf\xa3"), "a Matroska or WebM file", NULL},

    {AT(0, "PK\x03\x04"), "a zip file, as .npz and torch.save() make", is_zip},
    {AT(0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"), "a file from torch.save()", NULL},
    {AT(0, "\x80"), "a pickle", is_pickle},
    {AT(8, "{\""), "a safetensors file", is_safetensors},
    {AT(0, "\x89HDF\r\n\x1a\n"), "an HDF5 file", NULL},
    {AT(0, "MATLAB "), "a MATLAB file", NULL},
    {AT(0, "ARROW1"), "an Arrow file", NULL},
    {AT(0, "PAR1"), "a Parquet file", is_parquet},
    {AT(0, "~TenBin~"), "a WebDataset .ten file", NULL},

    {AT(0, "\x1f\x8b\x08"), "a gzip file", is_gzip},
    {AT(0, "\x28\xb5\x2f\xfd"), "a zstd file", NULL},
    {AT(0, "\x04\x22\x4d\x18"), "an LZ4 file", NULL},
    {AT(0, "\xfd"
           "7zXZ\0"),
     "an xz file", NULL},
    {AT(4, "1AY&SY"), "a bzip2 file", NULL},
    {AT(257, "ustar"), "a tar file", NULL},

    {AT(0, "\x76\x2f\x31\x01\x02"), "an OpenEXR image", NULL},
    {AT(0, "#?RADIANCE"), "a Radiance HDR image", NULL},
    {AT(4, "jP  \r\n"), "a JPEG 2000 image", NULL},
    {AT(4, "JXL \r\n"), "a JPEG XL image", NULL},
    {AT(0, "PIEH"), "a .flo file", is_optical_flow},
    {AT(128, "DICM\x02\0"), "a DICOM file", NULL},
    {AT(344, "n+1\0"), "a NIfTI file", NULL},
    {AT(0, "NRRD000"), "an NRRD file", NULL},
    {AT(0, "SIMPLE  ="), "a FITS file", NULL},
    {AT(0, "ply\nformat "), "a PLY file", NULL},
    {AT(0, "%PDF-"), "a PDF document", NULL},
    {AT(0, "version https://git-lfs"), "a Git LFS pointer", NULL},
};

static const char *find_name(const struct signature *signature, size_t count, const uint8_t *data,
                             size_t size)
{
    for (; count > 0; count--, signature++) {
        /* Every raw buffer passes here, and one byte rules most signatures out. */
        if (signature->offset < size && data[signature->offset] == (uint8_t)signature->magic[0] &&
            has_bytes_at(data, size, signature->offset, signature->magic, signature->length) &&
            (!signature->is_plausible || signature->is_plausible(data, size)))
            return signature->name;
    }
    return NULL;
}

bool is_image_file(const uint8_t *data, size_t size)
{
    return find_name(images, ARRAY_SIZE(images), data, size);
}

const char *other_file_kind(const uint8_t *data, size_t size)
{
    return find_name(others, ARRAY_SIZE(others), data, size);
}

bool looks_like_json(const uint8_t *data, size_t size)
{
    const size_t shortest = 8; /* fewer bytes are too often text by chance */
    size_t end = size;
    while (end > 0 && isspace(data[end - 1]))
        end--;
    return end >= shortest &&
           ((data[0] == '[' && data[end - 1] == ']') || (data[0] == '{' && data[end - 1] == '}')) &&
           is_text(data, end);
}

static const struct {
    size_t offset;
    const char *magic;
    size_t length;
    const char *description;
} signatures[] = {
    {AT(4, "ftypavi"), UNSUPPORTED("an AVIF")},
    {AT(4, "ftyphe"), UNSUPPORTED("a HEIC")},
    {AT(4, "ftypmif1"), UNSUPPORTED("a HEIC or AVIF")},
    {AT(4, "ftyp"), "an MP4 or QuickTime video, not an image"},
    {AT(4, "jP  "), UNSUPPORTED("a JPEG 2000")},
    {AT(0, "\xff\x4f\xff\x51"), UNSUPPORTED("a JPEG 2000")},
    {AT(4, "JXL "), UNSUPPORTED("a JPEG XL")},
    {AT(0, "\xff\x0a"), UNSUPPORTED("a JPEG XL")},
    {AT(0, "8BPS"), UNSUPPORTED("a Photoshop")},
    {AT(0, "P7\n"), UNSUPPORTED("a PAM")},
    {AT(0, "PF\n"), UNSUPPORTED("a colour PFM")},
    {AT(0, "%PDF"), "a PDF document, not an image"},
    {AT(0, "version https://git-lfs"), "a Git LFS pointer, not an image: run `git lfs pull`"},
    {AT(0, "\0\x05\x16\x07"), "AppleDouble metadata from macOS, not an image: delete it"},
};

static bool is_markup(const uint8_t *data, size_t size)
{
    size_t at = text_bom_size(data, size);
    while (at < size && isspace(data[at]))
        at++;
    return at + 1 < size && data[at] == '<' &&
           (isalpha(data[at + 1]) || data[at + 1] == '!' || data[at + 1] == '?');
}

static const char *describe(const uint8_t *data, size_t size)
{
    if (size == 0)
        return "empty";
    for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
        if (has_bytes_at(data, size, signatures[i].offset, signatures[i].magic,
                         signatures[i].length))
            return signatures[i].description;
    return is_markup(data, size) ? "HTML or XML text, not an image: perhaps a failed download"
                                 : NULL;
}

int fail_foreign_file(const uint8_t *data, size_t size, struct error *error)
{
    const char *description = describe(data, size);
    if (description)
        return fail(error, EBADMSG, "the file is %s", description);

    char start[8 * 3 + 1] = "";
    for (size_t i = 0; i < MIN(size, 8); i++)
        snprintf(start + 3 * i, 4, " %02x", data[i]);
    return fail(error, EBADMSG, "the file is not a " SUPPORTED " image: it starts with%s", start);
}
