"""Datasets as training scripts write them. With feedd, only the call to install() differs.

Each script is a function from a ScriptTask to a dataset, whose `collate` is used if it has one.
"""

import os
import random
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter, ImageOps
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset, RandomSampler, TensorDataset
from torchvision import transforms, tv_tensors
from torchvision.datasets import CIFAR10, ImageFolder
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms import v2

from loaders import (
    END_OF_TEXT,
    MEAN,
    PREFETCH,
    SIZE,
    STD,
    Batches,
    ScriptTask,
    list_samples,
    random_box,
)

ROWS_IN_MEMORY = 50_000
FEATURES = 128  # in a row of a table

torch.set_num_threads(1)


def _normalisation() -> list[Any]:
    return [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]


def _usual_steps() -> Any:
    geometry = [transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip()]
    return transforms.Compose(geometry + _normalisation())


class Photos(Dataset):
    def __init__(self, task: ScriptTask) -> None:
        rows = [(str(path), label / 10) for path, label in list_samples(task.folder)]
        self.table = import_module("pandas").DataFrame(rows, columns=["path", "score"])
        self.transform = _usual_steps()

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, i: int) -> dict[str, Any]:
        row = self.table.iloc[i]
        image = Image.open(row.path).convert("RGB")
        return {"image": self.transform(image), "score": row.score, "name": row.path}


def hugging_face(task: ScriptTask) -> Any:
    """With the files' bytes in the table, as in a dataset from the Hub."""
    os.environ["HF_DATASETS_OFFLINE"] = "1"
    datasets, steps, samples = import_module("datasets"), _usual_steps(), list_samples(task.folder)
    table = {
        "image": [{"bytes": path.read_bytes()} for path, _ in samples],
        "label": [label for _, label in samples],
    }
    features = datasets.Features({"image": datasets.Image(), "label": datasets.Value("int64")})

    def transform(rows: dict[str, Any]) -> dict[str, Any]:
        images = [steps(image.convert("RGB")) for image in rows["image"]]
        return {"pixel_values": images, "label": rows["label"]}

    return datasets.Dataset.from_dict(table, features).with_transform(transform)


class Detection(Dataset):
    """torchvision's references/detection with `multiscale`, v2 and its default, Pillow."""

    BOXES = 7  # COCO's mean

    def __init__(self, task: ScriptTask) -> None:
        self.samples = list_samples(task.folder)
        corners = np.random.default_rng(0).random((len(self.samples), self.BOXES, 2, 2))
        self.boxes = np.sort(corners, axis=2).reshape(-1, self.BOXES, 4)  # as shares of the sides
        self.transform = v2.Compose(
            [
                v2.RandomShortestSize(list(range(480, 801, 32)), max_size=1333),
                v2.RandomHorizontalFlip(),
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.ConvertBoundingBoxFormat("XYXY"),
                v2.SanitizeBoundingBoxes(),
                v2.ToPureTensor(),
            ]
        )

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, dict[str, Any]]:
        path, label = self.samples[index]
        image = Image.open(path).convert("RGB")
        corners = (self.boxes[index] * (image.size * 2)).astype(np.float32)
        boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=image.size[::-1])
        target = {"boxes": boxes, "labels": torch.full((self.BOXES,), label), "image_id": index}
        return self.transform(image, target)

    @staticmethod
    def collate(batch: list[Any]) -> Any:
        return tuple(zip(*batch, strict=True))


class Cifar(CIFAR10):
    """torchvision's class, with noise in place of the download."""

    def __init__(self, task: ScriptTask) -> None:
        generator = np.random.default_rng(0)
        self.data = generator.integers(256, size=(ROWS_IN_MEMORY, 32, 32, 3), dtype=np.uint8)
        self.targets = generator.integers(10, size=ROWS_IN_MEMORY).tolist()
        geometry = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose(geometry + _normalisation())
        self.target_transform = None


def _blur(chance: float, image: Image.Image) -> Image.Image:
    if random.random() < chance:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))
    return image


def _dino_view(size: int, area: tuple[float, float], blurred: float, solarised: float) -> Any:
    """`blurred` and `solarised` are chances."""
    bicubic = transforms.InterpolationMode.BICUBIC
    return transforms.Compose(
        [
            transforms.RandomResizedCrop(size, area, interpolation=bicubic),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
            transforms.RandomGrayscale(0.2),
            partial(_blur, blurred),
            lambda image: ImageOps.solarize(image) if random.random() < solarised else image,
            *_normalisation(),
        ]
    )


def multi_crop(task: ScriptTask) -> Any:
    views = [_dino_view(SIZE, (0.4, 1), 1, 0), _dino_view(SIZE, (0.4, 1), 0.1, 0.2)]
    views += [_dino_view(96, (0.05, 0.4), 0.5, 0)] * 6
    return ImageFolder(task.folder, lambda image: [view(image) for view in views])


def image_folder(task: ScriptTask) -> Any:
    return ImageFolder(task.folder, _usual_steps())


def _flip_and_normalise(pixels: np.ndarray) -> torch.Tensor:
    """In place and on whole rows, which NumPy does nearly as fast as albumentations."""
    height, width, _ = pixels.shape
    if random.random() < 0.5:
        pixels = pixels[:, ::-1]
    values = pixels.reshape(height, -1).astype(np.float32)
    values -= np.tile(np.float32(MEAN) * 255, width)
    values *= np.tile(1 / (np.float32(STD) * 255), width)
    return torch.from_numpy(values.reshape(height, width, 3).transpose(2, 0, 1))


def pillow_then_numpy(task: ScriptTask) -> Any:
    """The whole picture becomes an array before any step, as albumentations needs."""

    def transform(image: Image.Image) -> torch.Tensor:
        pixels = np.array(image)
        left, top, across, down = random_box(pixels.shape[1], pixels.shape[0])
        rows, columns = (np.arange(SIZE) * side // SIZE for side in (down, across))
        return _flip_and_normalise(pixels.take(top + rows, 0).take(left + columns, 1))

    return ImageFolder(task.folder, transform)


def decoded_by_torchvision(task: ScriptTask) -> Any:
    steps = [
        v2.RandomResizedCrop(SIZE),
        v2.RandomHorizontalFlip(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(MEAN, STD),
    ]
    decode = partial(decode_image, mode=ImageReadMode.RGB)
    return ImageFolder(task.folder, v2.Compose(steps), loader=decode)


def processor(task: ScriptTask) -> Any:
    process = import_module("transformers").ViTImageProcessor()
    return ImageFolder(
        task.folder, lambda image: process(image, return_tensors="pt")["pixel_values"][0]
    )


def opencv(task: ScriptTask) -> Any:
    sys.path.append(str(task.packages))
    cv2 = import_module("cv2")
    cv2.setNumThreads(0)

    def read(path: str) -> np.ndarray:
        return cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB)

    def transform(pixels: np.ndarray) -> torch.Tensor:
        left, top, across, down = random_box(pixels.shape[1], pixels.shape[0])
        crop = pixels[top : top + down, left : left + across]
        return _flip_and_normalise(cv2.resize(crop, (SIZE, SIZE)))

    return ImageFolder(task.folder, transform, loader=read)


def tensors(task: ScriptTask) -> Any:
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(ROWS_IN_MEMORY, FEATURES, generator=generator)
    return TensorDataset(features, torch.randint(10, (ROWS_IN_MEMORY,), generator=generator))


class NumpyRows(Dataset):
    def __init__(self, task: ScriptTask) -> None:
        self.features, self.labels = (tensor.numpy() for tensor in tensors(task).tensors)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[np.ndarray, int]:
        return self.features[index], self.labels[index]


class Text(Dataset):
    """Documents that were tokenised beforehand, padded to the longest in the batch."""

    def __init__(self, task: ScriptTask) -> None:
        generator = np.random.default_rng(0)
        lengths = generator.integers(16, 512, ROWS_IN_MEMORY // 5)
        self.documents = [generator.integers(END_OF_TEXT, size=length) for length in lengths]

    def __len__(self) -> int:
        return len(self.documents)

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.tensor(self.documents[index])

    @staticmethod
    def collate(batch: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        tokens = pad_sequence(batch, batch_first=True, padding_value=END_OF_TEXT)
        return {"input_ids": tokens, "attention_mask": (tokens != END_OF_TEXT).long()}


SCRIPTS: dict[str, Callable[[ScriptTask], Any]] = {
    "photos": Photos,
    "hugging_face": hugging_face,
    "detection": Detection,
    "cifar": Cifar,
    "multi_crop": multi_crop,
    "image_folder": image_folder,
    "pillow_then_numpy": pillow_then_numpy,
    "decoded_by_torchvision": decoded_by_torchvision,
    "processor": processor,
    "opencv": opencv,
    "tensors": tensors,
    "numpy_rows": NumpyRows,
    "text": Text,
}


def parts(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """A batch's values, with tensors as arrays. A place is the types and keys on the way."""
    place += type(value).__name__
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from parts(item, f"{place}[{key}].")
    else:
        yield place, value.numpy() if isinstance(value, torch.Tensor) else value


def _read(value: Any) -> None:
    """Every byte of every tensor, as a copy to a GPU does. Reading faults shared pages in."""
    if isinstance(value, torch.Tensor):
        value.numpy().max(initial=0)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _read(item)


def stock(task: ScriptTask) -> Batches:
    """Seeded, so that every run of a script gives the same batches."""
    dataset = SCRIPTS[task.script](task)
    options = {
        "persistent_workers": True,
        "prefetch_factor": PREFETCH,
        "multiprocessing_context": "fork",
    }
    random.seed(0)  # only now, since importing a library may draw numbers
    torch.manual_seed(0)
    loader = DataLoader(
        dataset,
        task.batch_size,
        sampler=RandomSampler(dataset, num_samples=sys.maxsize),  # shuffled epochs end to end
        num_workers=task.workers,
        collate_fn=getattr(dataset, "collate", None),
        **(options if task.workers else {}),
    )
    for batch in loader:
        _read(batch)
        yield range(task.batch_size), batch


def with_feedd(task: ScriptTask) -> Batches:
    import_module("feedd.torch").install()
    return stock(task)
