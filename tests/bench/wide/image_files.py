"""The pictures of the table: in each codec, with masks, packed in each format, and as arrays."""

import io
import json
import sys
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
from PIL import Image, ImageOps

from wide.work import Files

Size = tuple[int, int]  # width and height

THUMBNAIL, PHOTO, MOSAIC = (64, 64), (500, 375), (2000, 1125)
COUNTS = {THUMBNAIL: 1024, PHOTO: 64, MOSAIC: 8}
CLASSES, MASK_CLASSES = 4, 21


@dataclass(frozen=True)
class Codec:
    name: str  # the daemon's
    suffix: str
    options: dict[str, Any]  # for Pillow's save
    mode: str = "RGB"


JPEG = Codec("JPEG", ".jpg", {"quality": 90})


def pictures(photos: list[Path], size: Size, count: int) -> Iterator[Image.Image]:
    """Large ones are mosaics, since enlarging would leave no fine detail to decode."""
    tile = min(size, PHOTO)

    def fitted(path: Path) -> Image.Image:
        image = Image.open(path)
        image.draft("RGB", tile)
        return ImageOps.fit(image.convert("RGB"), tile)

    tiles = cycle(map(fitted, photos))
    for _ in range(count):
        picture = Image.new("RGB", size)
        for corner in product(range(0, size[0], tile[0]), range(0, size[1], tile[1])):
            picture.paste(next(tiles), corner)
        yield picture


def _numbered(photos: list[Path], size: Size) -> Iterator[tuple[str, int, Image.Image]]:
    """Names that sort in order, labels and pictures."""
    for index, picture in enumerate(pictures(photos, size, COUNTS[size])):
        yield f"{index:05}", index * CLASSES // COUNTS[size], picture


@dataclass(frozen=True)
class ImageFiles(Files):
    """A folder for each class."""

    codec: Codec
    size: Size

    def write(self, folder: Path, photos: list[Path]) -> None:
        for name, label, picture in _numbered(photos, self.size):
            (folder / str(label)).mkdir(exist_ok=True)
            path = folder / str(label) / f"{name}{self.codec.suffix}"
            picture.convert(self.codec.mode).save(path, **self.codec.options)


@dataclass(frozen=True)
class MaskFiles(Files):
    """images/ and masks/. A mask has smooth regions of a palette's indices, as Pascal VOC's do."""

    codec: Codec
    size: Size

    def write(self, folder: Path, photos: list[Path]) -> None:
        (folder / "images").mkdir()
        (folder / "masks").mkdir()
        for name, _, picture in _numbered(photos, self.size):
            picture.save(folder / "images" / f"{name}{self.codec.suffix}", **self.codec.options)
            smooth = picture.convert("L").resize((12, 9)).resize(self.size)
            mask = smooth.point(lambda level: level * MASK_CLASSES // 256)
            mask.putpalette(range(3 * MASK_CLASSES))
            mask.save(folder / "masks" / f"{name}.png")


def support_module(name: str) -> Any:
    """One of the system tests' helpers."""
    sys.path.append(str(Path(__file__).parents[2] / "system" / "support"))
    return import_module(name)


@dataclass(frozen=True)
class PackedFiles(Files):
    """The same JPEGs and labels in each format."""

    size: Size

    def write(self, folder: Path, photos: list[Path]) -> None:
        (folder / "files").mkdir()
        images, records = [], []
        for name, label, picture in _numbered(photos, self.size):
            picture.save(path := folder / "files" / f"{name}.jpg", **JPEG.options)
            images.append(path.read_bytes())
            records.append({"path": f"files/{name}.jpg", "label": label})
        labels = [record["label"] for record in records]
        (folder / "list.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
        lines = ["path,label", *(f"{r['path']},{r['label']}" for r in records), ""]
        (folder / "list.csv").write_text("\n".join(lines))
        _write_tar(folder / "shard.tar", images, labels)
        _write_mds(folder / "mds", images, labels)
        table = pa.table({"image": images, "label": labels})
        (folder / "hub").mkdir()
        pyarrow.parquet.write_table(table, folder / "hub" / "train.parquet")
        pyarrow.feather.write_feather(table, folder / "table.arrow", compression="uncompressed")
        _write_hugging_face(folder / "saved", images, labels)


def _write_tar(path: Path, images: list[bytes], labels: list[int]) -> None:
    with tarfile.open(path, "w") as tar:
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            for suffix, content in ("jpg", image), ("cls", b"%d" % label):
                member = tarfile.TarInfo(f"{index:05}.{suffix}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))


def _write_mds(path: Path, images: list[bytes], labels: list[int]) -> None:
    streaming = support_module("mosaic").import_streaming()
    with streaming.MDSWriter(out=str(path), columns={"image": "bytes", "label": "int"}) as writer:
        for image, label in zip(images, labels, strict=True):
            writer.write({"image": image, "label": label})


def _write_hugging_face(path: Path, images: list[bytes], labels: list[int]) -> None:
    datasets = import_module("loaders.packed").import_datasets()
    features = datasets.Features({"image": datasets.Image(), "label": datasets.Value("int64")})
    columns = {"image": [{"bytes": image} for image in images], "label": labels}
    datasets.Dataset.from_dict(columns, features).save_to_disk(path)


@dataclass(frozen=True)
class PixelFiles(Files):
    """images.npy, with channels last, and labels.npy."""

    side: int
    count: int

    def write(self, folder: Path, photos: list[Path]) -> None:
        squares = pictures(photos, (self.side, self.side), self.count)
        np.save(folder / "images.npy", np.stack([*map(np.asarray, squares)]))
        np.save(folder / "labels.npy", [*islice(cycle(range(CLASSES)), self.count)])
