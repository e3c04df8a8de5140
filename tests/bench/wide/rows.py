"""The rows of the table. Each has the same work on a small and on a large input."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from loaders import MEAN, STD
from torchvision.transforms import InterpolationMode, v2

import feedd
from wide import images, tables, tokens
from wide.audio import Listening
from wide.audio_files import AudioFiles, Sound
from wide.image_files import CLASSES, JPEG, MOSAIC, PHOTO, THUMBNAIL, Codec, Size
from wide.images import Decoding, Encoded, Packed, Packing, Segmentation, Views, WholeImages
from wide.steps import LARGE_SIDE, SMALL_SIDE, Chain, Mixing, Transforming
from wide.table_files import END_OF_TEXT
from wide.work import Work

Row = list[Work]


def _photos(kind: type[Work], sizes: tuple[Size, Size] = (PHOTO, MOSAIC), **options: Any) -> Row:
    return [kind(size=size, **options) for size in sizes]


def _codec(name: str, suffix: str, mode: str = "RGB", **options: Any) -> Row:
    return _photos(Decoding, codec=Codec(name, suffix, options, mode))


PNG = Codec("PNG", ".png", {})

CODECS = {
    "JPEG": _photos(Decoding, codec=JPEG),
    "JPEG, progressive": _codec("JPEG", ".jpg", quality=90, progressive=True),
    "JPEG, CMYK": _codec("JPEG", ".jpg", "CMYK", quality=90),
    "PNG": _photos(Decoding, codec=PNG),
    "WebP": _codec("WebP", ".webp", quality=85, method=2),
    "WebP, lossless": _codec("WebP", ".webp", lossless=True, quality=25, method=1),
    "TIFF, LZW": _codec("TIFF", ".tif", compression="tiff_lzw"),
    "TIFF, Deflate": _codec("TIFF", ".tif", compression="tiff_adobe_deflate"),
    # Image folders skip the suffix .gif, but every decoder goes by a file's content.
    "GIF": _codec("GIF", ".bmp", "P", format="GIF"),
    "BMP": _codec("BMP", ".bmp"),
    "PNM": _codec("PNM", ".ppm"),
}


def _clips(suffix: str, rate: int = 16000) -> Row:
    """Whole files, at 16 kHz."""
    sounds = {Sound(1, rate, 1, 256): 64, Sound(15, rate, 1, 32): 4}
    return [
        Listening(files=AudioFiles(suffix, sound), batch_size=n, seconds=sound.seconds, rate=16000)
        for sound, n in sounds.items()
    ]


def _crops(suffix: str) -> Row:
    crop = partial(Listening, batch_size=4, seconds=1, is_random=True)
    sounds = Sound(60, 16000, 1, 16), Sound(180, 48000, 2, 4)
    return [crop(files=AudioFiles(suffix, sound), rate=sound.rate) for sound in sounds]


_AUDIO_CODECS = {"WAV": "wav", "FLAC": "flac", "Ogg Vorbis": "ogg", "Opus": "opus", "MP3": "mp3"}

AUDIO = {
    **{f"{name}, whole": _clips(suffix) for name, suffix in _AUDIO_CODECS.items()},
    "WAV, resampled to 16 kHz": _clips("wav", rate=44100),
    **{f"{name}, a random second": _crops(suffix) for name, suffix in _AUDIO_CODECS.items()},
}


def _packed(*packing: Any) -> Row:
    return _photos(Packed, (THUMBNAIL, PHOTO), packing=Packing(*packing))


def _table(column: tables.Column, source: Callable[[Path], Any], *formats: str) -> Row:
    row = partial(tables.Gathering, column=column, source=source, formats=formats)
    return [row(shape=shape) for shape in (tables.NARROW, tables.WIDE)]


def _arrays(file: str, format_name: str) -> Row:
    return _table(tables.ARRAYS, lambda folder: folder / file, format_name)


def _tokens(file: str, **options: Any) -> Row:
    return [tokens.Reading(seq_len=n, file=file, **options) for n in (tokens.SHORT, tokens.LONG)]


def _split(folder: Path) -> feedd.Split:
    """Of all the rows, so that a sample keeps its number."""
    return feedd.Split(folder / "array.npy", range=(0, None))


def _mix_of_parts(folder: Path) -> feedd.Mix:
    parts = (feedd.Split(folder / "array.npy", range=part) for part in ((0, 1024), (1024, None)))
    return feedd.Mix([*zip(parts, (0.3, 0.7), strict=True)])


TAR = "WebDataset", "shard.tar", feedd.WebDataset, "`pread`", images.read_tar, ("jpg", "cls")
FLAT = {"dtype": "uint16"}
DOCUMENTS = {**FLAT, "eos_id": END_OF_TEXT}

FORMATS = {
    "JPEGs in a folder": _photos(Decoding, (THUMBNAIL, PHOTO), codec=JPEG),
    "JPEGs in WebDataset": _packed(*TAR),
    "JPEGs in MDS": _packed("MDS", "mds", Path, "`streaming`", images.read_mds),
    "JPEGs in Arrow": _packed(
        "Arrow", "table.arrow", feedd.ArrowFiles, "pyarrow", images.read_arrow
    ),
    "JPEGs in Parquet": _packed(
        "Parquet",
        "hub",
        partial(feedd.ParquetFolder, split="train"),
        "pyarrow",
        images.read_parquet,
    ),
    "JPEGs in Hugging Face": _packed(
        "Hugging Face", "saved", Path, "pyarrow", images.read_hugging_face
    ),
    "JPEGs in a CSV manifest": _packed(
        "manifest", "list.csv", Path, "`open`", images.read_manifest
    ),
    "JPEGs in a JSON manifest": _packed(
        "manifest", "list.jsonl", Path, "`open`", images.read_manifest
    ),
    "Arrays in .npy": _arrays("array.npy", "NumPy"),
    "Arrays in Arrow": _arrays("table.arrow", "Arrow"),
    "Arrays in Feather, LZ4": _arrays("lz4.feather", "Arrow"),
    "Arrays in Feather, zstd": _arrays("zstd.feather", "Arrow"),
    "Arrays in Parquet, Snappy": _arrays("snappy.parquet", "Parquet"),
    "Arrays in Parquet, zstd": _arrays("zstd.parquet", "Parquet"),
    "Arrays in a Split": _table(tables.ARRAYS, _split, "split"),
    "Arrays in a Mix": _table(tables.ARRAYS, _mix_of_parts, "mix"),
    "Tokens, flat": _tokens("flat.bin", options=FLAT),
    "Tokens, llm.c": _tokens("llmc.bin"),
    "Tokens, .npy": _tokens("tokens.npy"),
    "Tokens, Megatron": _tokens("megatron"),
    "Tokens, litdata": _tokens("litdata"),
    "Tokens, MDS": _tokens("mds"),
    "Tokens, Arrow": _tokens("tokens.arrow"),
    "Tokens, Parquet": _tokens("tokens.parquet"),
    "Tokens, padded": _tokens(
        "flat.bin", options={**DOCUMENTS, "layout": "padded"}, plain=tokens.padded
    ),
    "Text, once tokenised": _tokens("text.jsonl", source=tokens.text),
}


def _column(column: tables.Column) -> Row:
    return _table(column, lambda folder: folder / "table.arrow", "Arrow")


FIELDS = {
    "Image, whole and ragged": _photos(WholeImages, codec=JPEG),
    "Image, two views": _photos(Views, codec=JPEG),
    "Mask, with a JPEG": _photos(Segmentation, codec=JPEG),
    "Mask, with a PNG": _photos(Segmentation, codec=PNG),
    "Int": _column(tables.INTEGERS),
    "Float": _column(tables.FLOATS),
    "MultiHot": _column(tables.MULTI_HOT),
    "Array, padded": _column(tables.PADDED),
    "Matrix": _column(tables.MATRIX),
    "Str": _column(tables.STRINGS),
    "Bytes": _photos(Encoded, (THUMBNAIL, PHOTO), packing=Packing(*TAR)),
    "Offsets": _tokens(
        "flat.bin",
        options={**DOCUMENTS, "extras": ["cu_seqlens"]},
        fields={"inputs": feedd.Array(), "targets": feedd.Array(), "cu_seqlens": feedd.Offsets()},
        plain=tokens.windows_with_offsets,
    ),
}


def _step(chain: Chain, **options: Any) -> Row:
    """In a chain, T is torchvision's v1 or v2, and n is the images' side."""
    options = {"tensor_chain": chain} | options
    return [Transforming(side=side, chain=chain, **options) for side in (SMALL_SIDE, LARGE_SIDE)]


_fixed = partial(_step, has_no_draws=True)
_random = partial(_step, is_random=True)
_conversion = partial(_fixed, converts=True)
_timms = partial(_step, tensor_chain=None)


def _timm(module: str) -> Any:
    return import_module(f"timm.data.{module}")


def _floats(*steps: Any) -> Chain:
    return lambda T, n: [v2.ToDtype(torch.float32, scale=True), *steps]


def _mixing(mix: Any) -> Row:
    return [Mixing(side=side, mix=mix) for side in (SMALL_SIDE, LARGE_SIDE)]


BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC

# Where it costs the same, a random step always applies, by one amount, so that it can be checked.
TRANSFORMS = {
    "PILToTensor": _conversion(lambda T, n: [T.PILToTensor()]),
    "Identity, RGB, ToImage, ToPureTensor": _conversion(
        lambda T, n: [v2.Identity(), v2.RGB(), v2.ToImage(), v2.ToPureTensor()]
    ),
    "ToTensor": _conversion(lambda T, n: [T.ToTensor()], tensor_chain=_floats()),
    "MaybeToTensor": _conversion(
        lambda T, n: [_timm("transforms").MaybeToTensor()], tensor_chain=_floats()
    ),
    "ToDtype, bfloat16": _conversion(
        lambda T, n: [T.PILToTensor(), v2.ToDtype(torch.bfloat16, scale=True)]
    ),
    "ConvertImageDtype, float16": _conversion(
        lambda T, n: [T.PILToTensor(), T.ConvertImageDtype(torch.float16)]
    ),
    "Normalize": _conversion(
        lambda T, n: [T.ToTensor(), T.Normalize(MEAN, STD, inplace=True)],
        tensor_chain=_floats(v2.Normalize(MEAN, STD, inplace=True)),
    ),
    "Resize, bilinear": _fixed(lambda T, n: [T.Resize(n * 3 // 4)]),
    "Resize, bicubic, larger": _fixed(lambda T, n: [T.Resize(n * 3 // 2, BICUBIC)]),
    "Resize, nearest": _fixed(lambda T, n: [T.Resize(n * 2, InterpolationMode.NEAREST_EXACT)]),
    "ResizeKeepRatio": _timms(lambda T, n: [_timm("transforms").ResizeKeepRatio(n * 3 // 4)]),
    "CenterCrop": _fixed(lambda T, n: [T.CenterCrop(n * 7 // 8)]),
    "CenterCropOrPad": _timms(lambda T, n: [_timm("transforms").CenterCropOrPad(n * 9 // 8)]),
    "Pad, reflect": _fixed(lambda T, n: [T.Pad(n // 8, padding_mode="reflect")]),
    "RandomCrop, padded": _random(lambda T, n: [T.RandomCrop(n, padding=n // 8)]),
    "RandomResizedCrop": _random(lambda T, n: [T.RandomResizedCrop(n)]),
    "RandomHorizontalFlip": _step(lambda T, n: [T.RandomHorizontalFlip(1)]),
    "RandomVerticalFlip": _step(lambda T, n: [T.RandomVerticalFlip(1)]),
    "RandomRotation, nearest": _step(lambda T, n: [T.RandomRotation((20, 20))]),
    "RandomAffine, bilinear": _step(
        lambda T, n: [T.RandomAffine((20, 20), scale=(1.5, 1.5), interpolation=BILINEAR)]
    ),
    "ColorJitter": _random(lambda T, n: [T.ColorJitter(0.4, 0.4, 0.4, 0.1)]),
    "Grayscale": _fixed(lambda T, n: [T.Grayscale()]),
    "RandomGrayscale": _step(lambda T, n: [T.RandomGrayscale(1)]),
    "GaussianBlur": _step(lambda T, n: [T.GaussianBlur(n // 10 | 1, 1.5)]),
    "RandomSolarize": _step(lambda T, n: [T.RandomSolarize(128, 1)]),
    "RandomPosterize": _step(lambda T, n: [T.RandomPosterize(4, 1)]),
    "RandomAdjustSharpness": _step(lambda T, n: [T.RandomAdjustSharpness(2, 1)]),
    "RandomInvert": _step(lambda T, n: [T.RandomInvert(1)]),
    "RandomAutocontrast": _step(lambda T, n: [T.RandomAutocontrast(1)]),
    "RandomEqualize": _step(lambda T, n: [T.RandomEqualize(1)]),
    "RandomErasing": _random(lambda T, n: [T.PILToTensor(), T.RandomErasing(1)], converts=True),
    "TimmRandomErasing": _random(
        lambda T, n: [
            T.ToTensor(),
            _timm("random_erasing").RandomErasing(1, mode="pixel", device="cpu"),
        ],
        tensor_chain=None,
        converts=True,
    ),
    "RandomApply": _step(lambda T, n: [T.RandomApply([T.RandomInvert(1)], 1)]),
    "RandomChoice": _random(
        lambda T, n: [T.RandomChoice([T.RandomInvert(1), T.RandomVerticalFlip(1)])]
    ),
    "RandAugment": _random(lambda T, n: [T.RandAugment()]),
    "TrivialAugmentWide": _random(lambda T, n: [T.TrivialAugmentWide()]),
    "AutoAugment": _random(lambda T, n: [T.AutoAugment()]),
    "TimmAugmentOp, contrast": _timms(
        lambda T, n: [_timm("auto_augment").AugmentOp("Contrast", prob=1, magnitude=8)]
    ),
    "TimmRandAugment": _timms(
        lambda T, n: [_timm("auto_augment").rand_augment_transform("rand-m9-mstd0.5-inc1", {})],
        is_random=True,
    ),
    "MixUp": _mixing(v2.MixUp(num_classes=CLASSES)),
    "CutMix": _mixing(v2.CutMix(num_classes=CLASSES)),
}

SECTIONS = {
    "Image codecs": CODECS,
    "Audio": AUDIO,
    "Formats": FORMATS,
    "Fields": FIELDS,
    "Transforms": TRANSFORMS,
}
