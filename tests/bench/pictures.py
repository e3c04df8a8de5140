"""The sets of pictures, each made from one folder of photos."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from loaders import list_samples
from PIL import Image, ImageOps

CAMERA_SIZE = (4000, 3000)
COCO_SIDE = 640  # the longer one


def _resave(source: Path, target: Path) -> None:
    Image.open(source).convert("RGB").save(target, "JPEG", quality=85, subsampling="4:2:0")


def _photograph(source: Path, target: Path) -> None:
    """Enlarging leaves no fine detail, and so little to decode. A sensor's noise restores it."""
    image = Image.open(source).convert("RGB")
    size = CAMERA_SIZE if image.width >= image.height else CAMERA_SIZE[::-1]
    pixels = np.asarray(image.resize(size, Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).standard_normal((*pixels.shape[:2], 1), dtype=np.float32)
    noisy = (pixels + (4.5 * noise).round().astype(np.int16)).clip(0, 255).astype(np.uint8)
    Image.fromarray(noisy).save(target, "JPEG", quality=90, subsampling="4:2:0")


def _as_in_coco(source: Path, target: Path) -> None:
    image = ImageOps.contain(Image.open(source).convert("RGB"), (COCO_SIDE, COCO_SIDE))
    image.save(target, "JPEG", quality=95, subsampling="4:4:4")


def _as_png(source: Path, target: Path) -> None:
    Image.open(source).convert("RGB").save(target, "PNG")


def _add_comment(jpeg: Path, text: str) -> None:
    data, comment = jpeg.read_bytes(), text.encode()
    segment = b"\xff\xfe" + (2 + len(comment)).to_bytes(2) + comment
    jpeg.write_bytes(data[:2] + segment + data[2:])


@dataclass(frozen=True)
class PictureSet:
    title: str
    convert: Callable[[Path, Path], object]
    originals: int  # at most
    files: int  # by default
    batch_size: int
    suffix: str = ".jpg"
    is_numbered: bool = False  # so that no two files have the same bytes


SETS = {
    "original": PictureSet("JPEGs as they are", shutil.copyfile, 3072, 3072, 64),
    "q85": PictureSet("Re-saved as 4:2:0 at quality 85", _resave, 3072, 6144, 64),
    "12mp": PictureSet("12-megapixel photos", _photograph, 32, 96, 4),
}

# A Dataset's seek tables are found by a file's contents, so copies would share one.
SCRIPT_SETS = {
    "numbered": replace(SETS["original"], is_numbered=True),
    "coco": PictureSet("Sized as COCO's", _as_in_coco, 3072, 3072, 4, is_numbered=True),
    "png": PictureSet("Re-saved as PNG", _as_png, 3072, 3072, 64, ".png"),
}


def make_set(name: str, folder: Path, count: int, cache: Path) -> Path:
    """Made once. Copies, not links, so that it outgrows the CPU's caches.

    Each original is a class, so a label tells which picture a loader should have given.
    """
    pictures = (SETS | SCRIPT_SETS)[name]
    paths = [path for path, _ in list_samples(folder)]
    distinct = min(len(paths), pictures.originals, count)
    paths = [paths[index * len(paths) // distinct] for index in range(distinct)]
    identity = hashlib.sha256(Path(__file__).read_bytes())
    identity.update(repr([(path.resolve(), path.stat().st_mtime) for path in paths]).encode())
    target = cache / "pictures" / f"{name}-{count}-{identity.hexdigest()[:8]}"
    if target.exists():
        return target
    for outdated in target.parent.glob(f"{name}-{count}-*"):
        shutil.rmtree(outdated)
    partial = target.with_suffix(".partial")
    for index in range(count):
        copy, label = divmod(index, distinct)
        (directory := partial / f"{label:04}").mkdir(parents=True, exist_ok=True)
        path = directory / f"{copy}{pictures.suffix}"
        if copy == 0:
            pictures.convert(paths[label], path)
        else:
            shutil.copyfile(path.with_stem("0"), path)
    if pictures.is_numbered:
        for number, (path, _) in enumerate(list_samples(partial)):
            _add_comment(path, str(number))
    return partial.rename(target)


def read_set(folder: Path) -> dict[str, int]:
    """Brings it into the page cache, and counts it."""
    paths, pixels = [path for path, _ in list_samples(folder)], 0
    for path in paths:
        with Image.open(path) as image:
            pixels += image.width * image.height
    size = sum(len(path.read_bytes()) for path in paths)
    return {"files": len(paths), "bytes": size, "pixels": pixels}
