"""Work on image files: decoding each codec, masks, and reading each packed format."""

import io
import json
import os
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow.feather
import pyarrow.parquet
import torch
from PIL import Image
from torch.utils.data import Dataset
from torchvision import transforms, tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import feedd
from wide.image_files import (
    COUNTS,
    MOSAIC,
    PHOTO,
    THUMBNAIL,
    Codec,
    ImageFiles,
    MaskFiles,
    PackedFiles,
    Size,
    support_module,
)
from wide.work import Fetch, Samples, Way, Work, collated

BATCH_SIZES = {THUMBNAIL: 128, PHOTO: 16, MOSAIC: 2}
TORCHVISION_CODECS = ("JPEG", "PNG", "WebP", "GIF")


@dataclass(frozen=True, kw_only=True)
class CropWork(Work):
    """A random resized crop and a flip, to uint8."""

    size: Size
    is_random: bool = True
    tolerance = 0.005

    @property
    def about(self) -> str:
        return "{}×{}".format(*self.size)

    @property
    def batch_size(self) -> int:
        return BATCH_SIZES[self.size]

    def without_draws(self) -> Work | None:
        return replace(self, is_random=False) if self.is_random else None

    def steps(self, module: Any) -> list[Any]:
        side = min(224, *self.size)
        if self.is_random:
            return [module.RandomResizedCrop(side), module.RandomHorizontalFlip()]
        return [module.Resize(side * 8 // 7), module.CenterCrop(side)]

    def pillow_transform(self) -> Callable[[Image.Image], torch.Tensor]:
        """v1, whose steps cost less to call than v2's."""
        return transforms.Compose([*self.steps(transforms), transforms.PILToTensor()])

    def by_pillow(self) -> Callable[[Any], torch.Tensor]:
        transform = self.pillow_transform()
        return lambda file: transform(_rgb(file))

    def by_torchvision(self) -> Callable[[Any], torch.Tensor]:
        transform = transforms.Compose(self.steps(v2))
        return lambda file: transform(decode_image(file, ImageReadMode.RGB))


def _rgb(file: Any) -> Image.Image:
    """Spares the copy that `convert` makes of an image that is RGB already."""
    image = Image.open(file)
    return image if image.mode == "RGB" else image.convert("RGB")


def _listed(folder: Path) -> list[tuple[str, int]]:
    return [(str(path), int(path.parent.name)) for path in sorted(folder.glob("*/*"))]


def _from_folder(prepare: Callable[[str], Any], folder: Path) -> Fetch:
    samples = _listed(folder)
    return collated(lambda index: (prepare(samples[index][0]), samples[index][1]))


@dataclass(frozen=True, kw_only=True)
class Decoding(CropWork):
    codec: Codec

    @property
    def files(self) -> ImageFiles:
        return ImageFiles(self.codec, self.size)

    @property
    def formats(self) -> tuple[str, ...]:
        return self.codec.name, "image folder", "file list"  # the last is the drop-in's

    def loader_options(self, folder: Path) -> dict[str, Any]:
        fields = {"image": feedd.Image(), "label": feedd.Int()}
        source = feedd.ImageFolder(folder)
        return {"source": source, "fields": fields, "transform": self.steps(transforms)}

    def plain_ways(self) -> dict[str, Way]:
        ways = {"Pillow": partial(_from_folder, self.by_pillow())}
        if self.codec.name in TORCHVISION_CODECS:
            ways["`decode_image`"] = partial(_from_folder, self.by_torchvision())
        return ways

    def dataset(self, folder: Path) -> Dataset:
        return ImageFolder(folder, self.pillow_transform())


@dataclass(frozen=True, kw_only=True)
class Views(Decoding):
    """Two crops of each image."""

    def loader_options(self, folder: Path) -> dict[str, Any]:
        view = feedd.Image(key="image", transform=self.steps(transforms))
        return {"source": folder, "fields": {"first": view, "second": view}}

    def _views(self, decode: Callable[[str], Any], transform: Any, folder: Path) -> Samples:
        samples = _listed(folder)

        def load(index: int) -> tuple[torch.Tensor, torch.Tensor]:
            image = decode(samples[index][0])
            return transform(image), transform(image)

        return Samples(len(samples), load)

    def plain_ways(self) -> dict[str, Way]:
        views = partial(self._views, decode_image, transforms.Compose(self.steps(v2)))
        return {"`decode_image`": lambda folder: collated(views(folder).__getitem__)}

    def dataset(self, folder: Path) -> Dataset:
        return self._views(_rgb, self.pillow_transform(), folder)


@dataclass(frozen=True, kw_only=True)
class WholeImages(Decoding):
    """A list of images, with no transform."""

    is_random: bool = False

    def loader_options(self, folder: Path) -> dict[str, Any]:
        return {"source": folder, "fields": {"image": feedd.Image(ragged=True)}}

    def plain_ways(self) -> dict[str, Way]:
        def way(folder: Path) -> Fetch:
            samples = _listed(folder)
            return lambda rows: [[decode_image(samples[index][0]) for index in rows]]

        return {"`decode_image`": way}

    def dataset(self, folder: Path) -> None:
        return None


@dataclass(frozen=True, kw_only=True)
class Segmentation(CropWork):
    codec: Codec
    formats = ("paired folders",)

    @property
    def files(self) -> MaskFiles:
        return MaskFiles(self.codec, self.size)

    def loader_options(self, folder: Path) -> dict[str, Any]:
        source = feedd.PairedFolders(folder / "images", folder / "masks")
        fields = {"image": feedd.Image(), "mask": feedd.Mask(dtype="uint8")}
        return {"source": source, "fields": fields, "transform": self.steps(v2)}

    def _pairs(self, decode: Callable[[str], Any], folder: Path) -> Samples:
        images, masks = (sorted(map(str, folder.glob(f"{name}/*"))) for name in ("images", "masks"))
        transform = v2.Compose([*self.steps(v2), v2.PILToTensor()])

        def load(index: int) -> tuple[torch.Tensor, torch.Tensor]:
            mask = tv_tensors.Mask(Image.open(masks[index]))
            image, mask = transform(decode(images[index]), mask)
            return image, mask.as_subclass(torch.Tensor)[0]

        return Samples(len(images), load)

    def plain_ways(self) -> dict[str, Way]:
        def way(decode: Callable[[str], Any], folder: Path) -> Fetch:
            return collated(self._pairs(decode, folder).__getitem__)

        return {"Pillow": partial(way, _rgb), "`decode_image`": partial(way, decode_image)}

    def dataset(self, folder: Path) -> Dataset:
        return self._pairs(_rgb, folder)


Read = Callable[[int], tuple[bytes, int]]  # a sample's encoded image, and its label


def read_tar(path: Path) -> Read:
    """From an index of offsets, since the `webdataset` library cannot read in any order."""
    with tarfile.open(path) as tar:
        places = [(member.size, member.offset_data) for member in tar]
    file = io.FileIO(path)

    def read(index: int) -> tuple[bytes, int]:
        image, label = places[2 * index : 2 * index + 2]
        return os.pread(file.fileno(), *image), int(os.pread(file.fileno(), *label))

    return read


def read_mds(path: Path) -> Read:
    dataset = support_module("mosaic").import_streaming().LocalDataset(str(path))
    return lambda index: tuple(dataset[index].values())


def _from_table(table: pyarrow.Table, images: pyarrow.ChunkedArray) -> Read:
    labels = table["label"].to_pylist()
    return lambda index: (images[index].as_py(), labels[index])


def read_arrow(path: Path) -> Read:
    table = pyarrow.feather.read_table(path, memory_map=True)
    return _from_table(table, table["image"])


def read_parquet(path: Path) -> Read:
    """From the whole table, in memory."""
    table = pyarrow.parquet.read_table(path)
    return _from_table(table, table["image"])


def read_hugging_face(path: Path) -> Read:
    """From the Arrow table beneath the dataset, which is cheaper than indexing the dataset."""
    table = import_module("loaders.packed").import_datasets().load_from_disk(path).data.table
    return _from_table(table, table.flatten()["image.bytes"])


def read_manifest(path: Path) -> Read:
    """Always by the list in JSON, since reading the list is not timed."""
    records = [*map(json.loads, path.with_suffix(".jsonl").read_text().splitlines())]
    samples = [(path.parent / record["path"], record["label"]) for record in records]
    return lambda index: (samples[index][0].read_bytes(), samples[index][1])


@dataclass(frozen=True)
class Packing:
    name: str  # the daemon's
    file: str  # among PackedFiles
    source: Callable[[Path], Any]
    reader: str  # the name of what `read` uses
    read: Callable[[Path], Read]
    keys: tuple[str, str] = ("image", "label")


@dataclass(frozen=True, kw_only=True)
class Packed(CropWork):
    packing: Packing

    @property
    def files(self) -> PackedFiles:
        return PackedFiles(self.size)

    @property
    def formats(self) -> tuple[str, ...]:
        return (self.packing.name,)

    def loader_options(self, folder: Path) -> dict[str, Any]:
        image, label = self.packing.keys
        fields = {"image": feedd.Image(key=image), "label": feedd.Int(key=label)}
        source = self.packing.source(folder / self.packing.file)
        return {"source": source, "fields": fields, "transform": self.steps(transforms)}

    def _samples(self, wrap: Callable[[bytes], Any], prepare: Any, folder: Path) -> Samples:
        read = self.packing.read(folder / self.packing.file)

        def load(index: int) -> tuple[torch.Tensor, int]:
            image, label = read(index)
            return prepare(wrap(image)), label

        return Samples(COUNTS[self.size], load)

    def plain_ways(self) -> dict[str, Way]:
        def way(wrap: Callable[[bytes], Any], prepare: Any, folder: Path) -> Fetch:
            return collated(self._samples(wrap, prepare, folder).__getitem__)

        as_tensor, reader = partial(torch.frombuffer, dtype=torch.uint8), self.packing.reader
        return {
            f"{reader}, Pillow": partial(way, io.BytesIO, self.by_pillow()),
            f"{reader}, `decode_image`": partial(way, as_tensor, self.by_torchvision()),
        }

    def dataset(self, folder: Path) -> Dataset:
        return self._samples(io.BytesIO, self.by_pillow(), folder)


@dataclass(frozen=True, kw_only=True)
class Encoded(Packed):
    """The files as they are stored."""

    is_random: bool = False

    def loader_options(self, folder: Path) -> dict[str, Any]:
        image, label = self.packing.keys
        fields = {"file": feedd.Bytes(key=image), "label": feedd.Int(key=label)}
        return {"source": self.packing.source(folder / self.packing.file), "fields": fields}

    def plain_ways(self) -> dict[str, Way]:
        packing = self.packing
        return {packing.reader: lambda folder: collated(packing.read(folder / packing.file))}

    def dataset(self, folder: Path) -> None:
        return None
