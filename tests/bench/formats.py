"""The same images packed three ways, read by feedd and by each format's own library.

The libraries give the encoded bytes to `decode_image`, which is faster than their default, Pillow.
"""

import os
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from contenders import BATCH_SIZE, crop_and_flip, data_loader, feedd_uint8
from torchvision.datasets import ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import feedd

SHARDS = 8
_augment = v2.Compose(crop_and_flip())


def _streaming() -> Any:
    sys.path.append(str(Path(__file__).parents[1] / "system"))
    return import_module("mosaic").import_streaming()


def _datasets() -> Any:
    os.environ["HF_DATASETS_OFFLINE"] = os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
    return import_module("datasets")


def write_formats(images: Path, root: Path) -> None:
    samples = [(Path(path).read_bytes(), label) for path, label in ImageFolder(images).samples]
    webdataset, datasets = import_module("webdataset"), _datasets()
    (root / "tar").mkdir()
    per_shard = -(-len(samples) // SHARDS)
    with webdataset.ShardWriter(f"{root}/tar/%02d.tar", maxcount=per_shard, verbose=0) as writer:
        for index, (image, label) in enumerate(samples):
            writer.write({"__key__": f"{index:06}", "jpg": image, "cls": label})

    columns = {"image": "bytes", "label": "int"}
    with _streaming().MDSWriter(out=str(root / "mds"), columns=columns) as writer:
        for image, label in samples:
            writer.write({"image": image, "label": label})

    table = {"image": [{"bytes": s[0]} for s in samples], "label": [s[1] for s in samples]}
    features = datasets.Features({"image": datasets.Image(), "label": datasets.Value("int64")})
    datasets.Dataset.from_dict(table, features).save_to_disk(root / "arrow", num_shards=SHARDS)
    os.sync()


def _prepare(encoded: bytes) -> torch.Tensor:
    tensor = torch.frombuffer(bytearray(encoded), dtype=torch.uint8)
    return _augment(decode_image(tensor, mode=ImageReadMode.RGB))


def by_webdataset(root: Path) -> Iterable[Any]:
    shards = [str(shard) for shard in sorted((root / "tar").iterdir())]
    dataset = import_module("webdataset").WebDataset(shards, shardshuffle=SHARDS).shuffle(1000)
    return data_loader(dataset.to_tuple("jpg", "cls").map_tuple(_prepare, int), shuffle=False)


def by_streaming(root: Path) -> Iterable[Any]:
    class Images(_streaming().StreamingDataset):
        def get_item(self, sample_id: int, retry: int = 7) -> tuple[torch.Tensor, int]:
            sample = super().get_item(sample_id, retry)
            return _prepare(sample["image"]), sample["label"]

    dataset = Images(local=str(root / "mds"), shuffle=True, batch_size=BATCH_SIZE)
    return data_loader(dataset, shuffle=False)


def by_datasets(root: Path) -> Iterable[Any]:
    datasets = _datasets()
    table = datasets.load_from_disk(root / "arrow").cast_column(
        "image", datasets.Image(decode=False)
    )

    class Images(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(table)

        def __getitems__(self, indices: list[int]) -> list[tuple[torch.Tensor, int]]:
            rows = table[indices]
            images = (_prepare(image["bytes"]) for image in rows["image"])
            return list(zip(images, rows["label"], strict=True))

    return data_loader(Images())


def _feedd_on_mds(root: Path) -> Iterable[Any]:
    fields = {"image": feedd.Image(), "label": feedd.Int()}
    options = {"batch_size": BATCH_SIZE, "shuffle": True, "transform": crop_and_flip()}
    return feedd.Loader(root / "mds", fields=fields, **options)


FORMAT_CONTENDERS: dict[str, Callable[[Path], Iterable[Any]]] = {
    "feedd, folder": lambda root: feedd_uint8(root / "images"),
    "feedd, WebDataset": lambda root: feedd_uint8(root / "tar/*.tar"),
    "webdataset": by_webdataset,
    "feedd, MDS": _feedd_on_mds,
    "mosaicml-streaming": by_streaming,
    "feedd, Hugging Face": lambda root: feedd_uint8(root / "arrow"),
    "datasets": by_datasets,
}

FORMAT_PAIRS = [
    ("feedd, WebDataset", "webdataset"),
    ("feedd, MDS", "mosaicml-streaming"),
    ("feedd, Hugging Face", "datasets"),
    *((f"feedd, {name}", "feedd, folder") for name in ("WebDataset", "MDS", "Hugging Face")),
]
