"""The same images packed three ways, read by feedd and by each format's own library.

The libraries give the encoded bytes to `decode_image`, which is faster than their default, Pillow.
"""

import os
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

import feedd
from loaders import Batches, Task, list_samples
from loaders.pytorch import from_data_loader, from_feedd, geometry

SHARDS = 8
SHUFFLE_BUFFER = 1000  # samples, for the libraries that stream


def _streaming() -> Any:
    sys.path.append(str(Path(__file__).parents[2] / "system" / "support"))
    return import_module("mosaic").import_streaming()


def import_datasets() -> Any:
    os.environ["HF_DATASETS_OFFLINE"] = os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
    return import_module("datasets")


def write_tars(samples: list[tuple[bytes, int]], root: Path) -> None:
    webdataset = import_module("webdataset")
    (root / "tar").mkdir()
    per_shard = -(-len(samples) // SHARDS)
    with webdataset.ShardWriter(f"{root}/tar/%02d.tar", maxcount=per_shard, verbose=0) as writer:
        for index, (image, label) in enumerate(samples):
            writer.write({"__key__": f"{index:06}", "jpg": image, "cls": label})


def write_mds(samples: list[tuple[bytes, int]], root: Path) -> None:
    columns = {"image": "bytes", "label": "int"}
    with _streaming().MDSWriter(out=str(root / "mds"), columns=columns) as writer:
        for image, label in samples:
            writer.write({"image": image, "label": label})


def write_formats(images: Path, root: Path) -> None:
    samples = [(path.read_bytes(), label) for path, label in list_samples(images)]
    write_tars(samples, root)
    write_mds(samples, root)

    datasets = import_datasets()
    table = {"image": [{"bytes": s[0]} for s in samples], "label": [s[1] for s in samples]}
    features = datasets.Features({"image": datasets.Image(), "label": datasets.Value("int64")})
    datasets.Dataset.from_dict(table, features).save_to_disk(root / "arrow", num_shards=SHARDS)


def prepare_image(transform: Any, encoded: bytes) -> torch.Tensor:
    tensor = torch.frombuffer(bytearray(encoded), dtype=torch.uint8)
    return transform(decode_image(tensor, mode=ImageReadMode.RGB))


def by_webdataset(task: Task) -> Batches:
    return from_webdataset(task, [str(shard) for shard in sorted((task.scratch / "tar").iterdir())])


def from_webdataset(task: Task, shards: list[str]) -> Batches:
    prepare = partial(prepare_image, v2.Compose(geometry(task)))
    dataset = import_module("webdataset").WebDataset(shards, shardshuffle=SHARDS)
    dataset = dataset.shuffle(SHUFFLE_BUFFER).to_tuple("jpg", "cls").map_tuple(prepare, int)
    return from_data_loader(task, dataset)


def by_streaming(task: Task) -> Batches:
    return from_streaming(task, local=str(task.scratch / "mds"))


def from_streaming(task: Task, **places: str) -> Batches:
    transform = v2.Compose(geometry(task))

    class Images(_streaming().StreamingDataset):
        def get_item(self, sample_id: int, retry: int = 7) -> tuple[torch.Tensor, int]:
            sample = super().get_item(sample_id, retry)
            return prepare_image(transform, sample["image"]), sample["label"]

    dataset = Images(**places, shuffle=True, batch_size=task.batch_size)
    return from_data_loader(task, dataset)


def by_datasets(task: Task) -> Batches:
    return from_datasets_table(task, import_datasets().load_from_disk(task.scratch / "arrow"))


def from_datasets_table(task: Task, table: Any) -> Batches:
    transform = v2.Compose(geometry(task))
    table = table.cast_column("image", import_datasets().Image(decode=False))

    class Images(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(table)

        def __getitems__(self, indices: list[int]) -> list[tuple[torch.Tensor, int]]:
            rows = table[indices]
            images = (prepare_image(transform, image["bytes"]) for image in rows["image"])
            return list(zip(images, rows["label"], strict=True))

    return from_data_loader(task, Images(), shuffle=True)


def feedd_on_tar(task: Task) -> Batches:
    return from_feedd(task, task.scratch / "tar/*.tar", geometry(task))


def feedd_on_mds(task: Task) -> Batches:
    fields = {"image": feedd.Image(), "label": feedd.Int()}
    return from_feedd(task, task.scratch / "mds", geometry(task), fields=fields)


def feedd_on_arrow(task: Task) -> Batches:
    return from_feedd(task, task.scratch / "arrow", geometry(task))
