"""Decoded pixels against Pillow's, through the daemon."""

import io
import itertools
import struct
import zlib

import numpy as np
import pytest
from image_files import (
    HEIGHT,
    WIDTH,
    bmp,
    bmp_runs,
    gif,
    noise,
    picture,
    png_chunk,
    pnm,
    saved,
    tiff,
)
from members import take
from PIL import Image, ImageOps

import feedd
from feedd import transforms

ORIENTATION = 0x112
EXTRA_SAMPLES = 338


def load(path, turn=False, to_8_bits="clip"):
    fields = {"image": feedd.Image(exif_transpose=turn or None, to_8_bits=to_8_bits)}
    with feedd.Loader(path, batch_size=1, output="numpy", fields=fields) as loader:
        (images,) = next(iter(loader))
        return images[0].transpose(1, 2, 0).copy()


def pillow(content, turn=False):
    image = Image.open(io.BytesIO(content))
    if turn:
        image = ImageOps.exif_transpose(image)
    image.info.pop("transparency", None)  # else convert() warns that it drops it
    return np.asarray(image.convert("RGB"))


@pytest.fixture
def decode(tmp_path):
    """Decodes bytes. Every file is named .jpg, so only its content can choose the codec."""
    numbers = itertools.count()

    def run(content, turn=False):
        path = tmp_path / f"image{next(numbers)}.jpg"
        path.write_bytes(content)
        return load(path, turn, to_8_bits=None)

    return run


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def grey(levels):
    return np.repeat(levels, 3, axis=2).astype(np.uint8)


@pytest.mark.parametrize(
    "folder", ["jpeg", "png", pytest.param("imagenet-200", marks=pytest.mark.plain_build_only)]
)
def test_real_files_equal_pillow(data, folder):
    suffixes = {".jpg", ".jpeg", ".png"}
    paths = [path for path in (data / folder).rglob("*") if path.suffix.lower() in suffixes]
    assert len(paths) > 40
    for path in paths:
        try:
            expected = pillow(path.read_bytes())
        except OSError:  # one of Pillow's samples has a header and no pixels
            with pytest.raises(feedd.DataError, match=path.name):
                load(path)
        else:
            assert np.array_equal(load(path), expected), path


def test_mpo_gives_its_first_picture(data, decode):
    content = (data / "jpeg/pillow/sugarshack.mpo").read_bytes()
    assert_same(decode(content), pillow(content))


def test_interlaced_png_equals_its_plain_twin(data):
    suite = data / "png/pngsuite"
    assert_same(load(suite / "basi2c08.png"), load(suite / "basn2c08.png"))


def animation(first, **options):
    return saved(first, "WEBP", save_all=True, append_images=[picture("RGBA")], **options)


def inset():
    """Transparent at the edges, which the encoder leaves out of the frame."""
    canvas = Image.new("RGBA", (WIDTH, HEIGHT))
    canvas.paste(picture().crop((0, 0, 15, 11)), (6, 8))
    return canvas


def filtered_rows(samples, bits, filters):
    """Any bytes are valid after a filter's number. Small ones make Paeth's ties common."""
    generator = np.random.default_rng(samples * bits)
    rows = generator.integers(0, 256, (HEIGHT, 1 + (WIDTH * samples * bits + 7) // 8), np.uint8)
    rows[: HEIGHT // 2] %= 4
    rows[:, 0] = generator.choice(filters, HEIGHT)
    return rows.tobytes()


def png_of(parts, colour_type=2, bits=8):
    header = png_chunk(b"IHDR", struct.pack(">2I5B", WIDTH, HEIGHT, bits, colour_type, 0, 0, 0))
    data = b"".join(png_chunk(b"IDAT", part) for part in parts)
    return b"\x89PNG\r\n\x1a\n" + header + data + png_chunk(b"IEND", b"")


def test_every_png_filter_at_every_pixel_size(tmp_path):
    files = [
        png_of([zlib.compress(filtered_rows(samples, bits, filters))], colour_type, bits)
        for colour_type, samples in [(0, 1), (2, 3), (4, 2), (6, 4)]
        for bits in ([1, 2, 4, 8] if samples == 1 else [8, 16])
        for filters in [[1], [2], [3], [4], [0, 2], [0, 2, 2, 2, 4], range(5)]
    ]
    wanted = np.array([pillow(file).transpose(2, 0, 1) for file in files])
    assert_same(take(tmp_path, feedd.Image(), files)[0], wanted)
    top, left = (HEIGHT - 5) // 2, (WIDTH - 5) // 2
    centre = feedd.Image(transform=[transforms.CenterCrop((HEIGHT - 2 * top, WIDTH - 2 * left))])
    assert_same(take(tmp_path, centre, files)[0], wanted[..., top:-top, left:-left])


def test_odd_png_data_is_judged_as_it_is_read(decode):
    rows = filtered_rows(3, 8, range(5))
    data = zlib.compress(rows)
    for parts in [data[:9], data[9:]], [data + b"more"], [zlib.compress(rows + bytes(99))]:
        assert_same(decode(png_of(parts)), pillow(png_of([data])))
    for damaged in zlib.compress(b"\5" + rows[1:]), zlib.compress(rows[:-1]), data[:-99]:
        with pytest.raises(feedd.DataError):
            decode(png_of([damaged]))


def before_iend(png, chunk):
    return png[:-12] + chunk + png[-12:]


def after_ihdr(png, chunk):
    return png[:33] + chunk + png[33:]


def samples(channels, bits=8):
    return noise(HEIGHT, WIDTH, channels, top=1 << bits)


RAMP = bytes(level for level in range(8) for _ in "RGB")
JPEG, PNG = saved(picture(), "JPEG"), saved(picture(), "PNG")
TIFF_MODES = ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "CMYK"]
VARIANTS = {
    **{f"jpeg-{mode}": saved(picture(mode), "JPEG") for mode in ["L", "RGB", "CMYK"]},
    "jpeg-progressive-cmyk": saved(picture("CMYK"), "JPEG", progressive=True),
    "jpeg-without-ycbcr": saved(picture(), "JPEG", keep_rgb=True),
    "jpeg-restarts": saved(picture(), "JPEG", restart_marker_blocks=2),
    "jpeg-junk-after-end": JPEG + b"junk\xff\xd8\xff",
    "jpeg-extraneous-bytes": JPEG[:20] + b"\0\0\0" + JPEG[20:],
    "jpeg-jfif-version-7": JPEG[:11] + b"\7" + JPEG[12:],
    **{f"png-{mode}": saved(picture(mode), "PNG") for mode in ["1", "L", "LA", "P", "RGBA"]},
    "png-animated": saved(picture(), "PNG", save_all=True, append_images=[picture().rotate(9)]),
    "png-junk-after-end": PNG + b"junk",
    "png-without-end": PNG[:-12],
    "png-many-texts": after_ihdr(PNG, png_chunk(b"tEXt", b"key\0value") * 2000),
    "png-faulty-profile": after_ihdr(PNG, png_chunk(b"iCCP", b"name\0\0not deflated")),
    "webp-lossy": saved(picture(), "WEBP"),
    "webp-lossy-alpha": saved(picture("RGBA"), "WEBP"),
    "webp-lossless": saved(picture(), "WEBP", lossless=True),
    "webp-lossless-alpha": saved(picture("RGBA"), "WEBP", lossless=True, exact=True),
    "webp-animated": animation(picture()),
    "webp-animated-inset": animation(inset(), lossless=True),
    "webp-animated-inset-lossy": animation(inset()),
    **{
        f"tiff-{mode}-{compression}": saved(picture(mode), "TIFF", compression=compression)
        for mode in TIFF_MODES
        for compression in ["raw", "tiff_lzw"]
    },
    **{
        f"tiff-{mode}-{compression}": saved(picture(mode), "TIFF", compression=compression)
        for mode, compression in [
            ("1", "group3"),
            ("1", "group4"),
            ("RGB", "packbits"),
            ("RGB", "tiff_adobe_deflate"),
            ("L", "jpeg"),
            ("RGB", "jpeg"),
            ("CMYK", "jpeg"),
            ("YCbCr", "jpeg"),
            ("YCbCr", "tiff_lzw"),
        ]
    },
    "tiff-big": saved(picture(), "TIFF", big_tiff=True),
    "tiff-pages": saved(picture(), "TIFF", save_all=True, append_images=[picture("L")]),
    "tiff-tiles": tiff(samples(3), 2, tile=16),
    "tiff-planes": tiff(samples(3), 2, planar=True),
    "tiff-tiled-planes": tiff(samples(4), 5, tile=16, planar=True),
    "tiff-rgb16-little": tiff(samples(3, 16), 2, 16),
    "tiff-rgb16-big": tiff(samples(3, 16), 2, 16, order=">"),
    "tiff-grey2": tiff(samples(1, 2), 1, 2),
    "tiff-grey4-inverted": tiff(samples(1, 4), 0, 4, tile=16),
    "tiff-palette4": tiff(samples(1, 4), 3, 4, tags={320: noise(48, top=65536)}),
    "tiff-premultiplied": tiff(samples(4), 2, tags={EXTRA_SAMPLES: [1]}),
    "tiff-unexplained-alpha": tiff(samples(4), 2),
    "tiff-rgba16": tiff(samples(4, 16), 2, 16, tile=16, tags={EXTRA_SAMPLES: [2]}),
    "tiff-extra-bands": tiff(samples(5), 2, tags={EXTRA_SAMPLES: [0, 0]}),
    **{f"gif-{mode}": saved(picture(mode), "GIF") for mode in ["1", "L", "P", "RGBA"]},
    "gif-animated": saved(picture(), "GIF", save_all=True, append_images=[picture("L")]),
    "gif-interlaced": gif(interlace=True),
    "gif-interlaced-low": gif((0, 0, WIDTH, 3), interlace=True),
    "gif-local-palette": gif(palettes=(4, 16)),
    "gif-short-palette": gif(palettes=(4, 0)),
    "gif-no-palette": gif(palettes=(0, 0)),
    "gif-short-grey-ramp": gif(palettes=(RAMP, 0)),
    "gif-local-grey-ramp": gif(palettes=(16, RAMP)),
    "gif-inset": gif((5, 3, 20, 11), interlace=True),
    "gif-inset-transparent": gif((5, 3, 20, 11), transparent=9),
    "gif-beyond-its-screen": gif((30, 20, 20, 11)),
    "gif-stray-bytes": gif().replace(b"comment\0", b"comment\0\0\0"),
    "gif-without-end": gif()[:-1],
    "gif-zeros-after-end": gif() + bytes(99),
    **{f"bmp-{mode}": saved(picture(mode), "BMP") for mode in ["1", "L", "P", "RGB", "RGBA"]},
    **{f"bmp-{bits}": bmp(bits) for bits in [1, 4, 8, 16, 24, 32]},
    **{f"bmp-os2-{bits}": bmp(bits, header=12) for bits in [1, 8, 24]},
    **{f"bmp-header-{size}": bmp(8, header=size) for size in [64, 108, 124]},
    **{f"bmp-rle{bits}": bmp(bits, run_length=bmp_runs(bits)) for bits in [4, 8]},
    "bmp-top-down": bmp(24, top_down=True),
    "bmp-565": bmp(16, masks=(0xF800, 0x7E0, 0x1F)),
    "bmp-rgba": bmp(32, header=124, masks=(0xFF, 0xFF00, 0xFF0000, 0xFF000000)),
    "bmp-xbgr": bmp(32, masks=(0xFF000000, 0xFF0000, 0xFF00)),
    **{f"pnm-{mode}": saved(picture(mode), "PPM") for mode in ["1", "L", "RGB"]},
    **{f"p{kind}": pnm(kind, 1) for kind in [1, 4]},
    **{f"p{kind}-{top}": pnm(kind, top) for kind in [2, 3, 5, 6] for top in [1, 6, 100, 255]},
    **{f"p{kind}-{top}": pnm(kind, top) for kind in [3, 6] for top in [256, 1020, 65535]},
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.arm
def test_variant_equals_pillow(decode, name):
    assert_same(decode(VARIANTS[name]), pillow(VARIANTS[name]))


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_as_an_array_equals_pillow(tmp_path, name):
    image = Image.open(io.BytesIO(VARIANTS[name]))
    assert_same(take(tmp_path, feedd.Array(), [VARIANTS[name]])[0][0], np.asarray(image))


def test_uncompressed_ycbcr_is_within_a_level_as_rgb_and_exact_as_an_array(decode, tmp_path):
    content = saved(picture("YCbCr"), "TIFF")
    np.testing.assert_allclose(decode(content).astype(int), pillow(content), atol=1)
    assert_same(take(tmp_path, feedd.Array(), [content])[0][0], np.asarray(picture("YCbCr")))


def test_tiff_palette_of_8_bit_values_is_not_black(decode):
    indices, palette = samples(1, 4), noise(3, 16)
    expected = palette.T[indices[..., 0]].astype(np.uint8)
    assert_same(decode(tiff(indices, 3, 4, tags={320: palette.ravel()})), expected)


def exif(orientation, order=">"):
    tags = Image.Exif()
    tags.endian = order
    tags[0x10F], tags[ORIENTATION] = "a camera", orientation
    return tags.tobytes()


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_turns_only_when_asked(decode, kind, orientation):
    content = saved(picture(), kind, exif=exif(orientation, "<>"[orientation % 2]))
    assert_same(decode(content), pillow(content))
    assert_same(decode(content, turn=True), pillow(content, turn=True))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("photometric", [2, 6], ids=["rgb", "ycbcr"])
def test_tiff_is_always_turned_once(decode, photometric, orientation):
    tags = {530: [1, 1]}
    upright = Image.fromarray(pillow(tiff(samples(3), photometric, tags=tags)))
    upright.getexif()[ORIENTATION] = orientation
    expected = np.asarray(ImageOps.exif_transpose(upright))
    content = tiff(samples(3), photometric, tags=tags | {ORIENTATION: [orientation]})
    if photometric == 2:
        assert_same(pillow(content), expected)
    assert_same(decode(content), expected)
    assert_same(decode(content, turn=True), expected)


XMP = b'<rdf:Description tiff:Orientation="6"/>'
PROFILE = b"\nexif\n      99\n" + exif(6).hex("\n", -36).encode() + b"\n"


def with_texts(*texts):
    """A PNG with a chunk for each (kind, keyword, text). "ziTXt" is a compressed iTXt."""
    heads = {"tEXt": b"", "zTXt": b"\0", "iTXt": b"\0\0en\0\0", "ziTXt": b"\1\0\0word\0"}
    chunks = [
        png_chunk(
            kind[-4:].encode(),
            keyword + b"\0" + heads[kind] + (zlib.compress(text) if "z" in kind else text),
        )
        for kind, keyword, text in texts
    ]
    return after_ihdr(PNG, b"".join(chunks))


RAW_EXIF, XMP_KEYWORD = b"Raw profile type exif", b"XML:com.adobe.xmp"
TURNED_ELSEWHERE = {
    **{
        f"png-{keyword.decode()}-{kind}": with_texts((kind, keyword, text))
        for keyword, text in [(RAW_EXIF, PROFILE), (XMP_KEYWORD, XMP)]
        for kind in ["tEXt", "zTXt", "iTXt", "ziTXt"]
    },
    "png-exif-as-text": with_texts(("tEXt", b"exif", exif(5))),
    "png-exif-over-profile": with_texts(("tEXt", b"exif", exif(8)), ("tEXt", RAW_EXIF, PROFILE)),
    "png-profile-over-xmp": with_texts(
        ("zTXt", RAW_EXIF, PROFILE.upper()), ("iTXt", XMP_KEYWORD, XMP.replace(b"6", b"8"))
    ),
    "jpeg-xmp": saved(picture(), "JPEG", xmp=XMP),
    "jpeg-exif-over-xmp": saved(picture(), "JPEG", xmp=XMP, exif=exif(8)),
    "webp-xmp": saved(picture(), "WEBP", xmp=b"<tiff:Orientation>5</tiff:Orientation>"),
    "png-xmp": after_ihdr(PNG, png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + XMP)),
    "png-exif-after-pixels": before_iend(PNG, png_chunk(b"eXIf", exif(6)[6:])),
    "tiff-xmp": saved(picture(), "TIFF", tiffinfo={700: XMP}),
}


@pytest.mark.parametrize("name", TURNED_ELSEWHERE)
def test_orientation_is_found_where_pillow_finds_it(decode, name):
    turned = decode(TURNED_ELSEWHERE[name], turn=True)
    assert turned.shape == (WIDTH, HEIGHT, 3)
    assert_same(turned, pillow(TURNED_ELSEWHERE[name], turn=True))


def test_a_faulty_raw_profile_is_ignored_and_a_huge_one_refused(decode):
    for text in [b"", b"\n\n", PROFILE.replace(b"4d", b"?d")]:
        assert_same(decode(with_texts(("zTXt", RAW_EXIF, text)), turn=True), pillow(PNG))
    with pytest.raises(feedd.DataError, match="limit of 1 MiB"):
        decode(with_texts(("zTXt", RAW_EXIF, PROFILE + b"00" * 2**20)), turn=True)


@pytest.mark.parametrize("name", ["Portrait_1.jpg", "Portrait_6.jpg", "Portrait_7.jpg"])
def test_photos_come_upright(data, name):
    path = data / "jpeg/exif-nonsquare" / name
    assert_same(load(path, turn=True), pillow(path.read_bytes(), turn=True))


REFUSED = {
    "empty": (b"", "is empty"),
    "gif-without-frame": (gif()[:61] + b";", "no frame"),
    "avif": (b"\0\0\0\x1cftypavif\0\0\0\0", "AVIF"),
    "heic": (b"\0\0\0\x18ftypheic\0\0\0\0", "HEIC"),
    "html": (b"\n<!DOCTYPE html><title>404</title>", "HTML"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "apple-double": (b"\0\5\x16\7\0\2\0\0Mac OS X", "AppleDouble"),
    "unknown": (b"hello", "starts with 68 65 6c 6c 6f"),
    "too-large": (b"P5 30000 30000 255\n", "30000x30000 pixels is over the limit"),
    "png-flipped-byte": (PNG[:99] + bytes([PNG[99] ^ 1]) + PNG[100:], "checksum"),
    "png-apple": (PNG[:8] + png_chunk(b"CgBI", b"P\0 \2") + PNG[8:], "CgBI"),
    "tiff-float-colour": (tiff(samples(3), 2, 32, tags={339: [3] * 3}), "32-bit floating-point"),
    "tiff-lab": (tiff(samples(3), 8), "Lab"),
    "tiff-bands": (tiff(samples(5), 1), "5 bands"),
    **{
        f"cut-{name}": (VARIANTS[name][:-100], "truncated")
        for name in ["jpeg-RGB", "png-RGBA", "webp-lossy", "tiff-RGB-raw", "bmp-rle8", "p3-255"]
    },
    "cut-gif": (gif()[:-100], "truncated"),
    "cut-pfm": (saved(picture("F"), "PPM")[:-1], "truncated"),
    **{
        f"zero-padded-{name}": (VARIANTS[name][:-100] + bytes(100), "truncated")
        for name in ["gif-P", "bmp-rle8"]
    },
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusal_names_the_file_and_the_cause(decode, name):
    content, cause = REFUSED[name]
    with pytest.raises(feedd.DataError, match=rf"image0\.jpg.*{cause}"):
        decode(content)
