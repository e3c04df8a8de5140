"""The loaders that are measured. Each gives the same work's batches, on the device, for ever.

The work is ImageNet's recipe: a random resized crop, a flip, and normalised float32.
"""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import torch
from own_daemons import OwnDaemon

import feedd
from kit.settings import Settings
from kit.steps import FailStep, SkipStep

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Batches = Iterator[tuple[Any, Any]]


def _need(*modules: str) -> None:
    for module in modules:
        parts = module.split(".")
        if not all(importlib.util.find_spec(".".join(parts[: n + 1])) for n in range(len(parts))):
            raise SkipStep(f"{module} is not installed")


@contextmanager
def _daemon(workers: int) -> Iterator[OwnDaemon]:
    daemon = OwnDaemon("--workers", str(workers))
    try:
        daemon.await_start()
        os.environ["FEEDD_RUNTIME_DIR"] = daemon.directory
        yield daemon
    finally:
        daemon.stop()


def _recipe(transforms: Any, settings: Settings) -> list[Any]:
    crop = transforms.RandomResizedCrop(settings.sizes.side)
    to_floats = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    return [crop, transforms.RandomHorizontalFlip(), *to_floats]


def _from_feedd(settings: Settings, workers: int, handoff: str) -> Batches:
    if settings.gpu == "none":
        raise SkipStep("there is no GPU that PyTorch can use")
    if settings.gpu == "simulated":
        from kit import simulated_trainer  # takes PyTorch's place in feedd

    options = {"batch_size": settings.sizes.batch_size, "shuffle": True, "drop_last": True}
    options["transform"] = _recipe(feedd.transforms, settings)
    options["handoff"] = "auto" if handoff == "ipc" else handoff  # to learn why it does not work
    with _daemon(workers), feedd.Loader(settings.images, device="cuda", **options) as loader:
        if (stats := loader.stats())["handoff"] != handoff:
            raise SkipStep(f"{handoff} does not work here: {stats['handoff_reason']}")
        while True:
            for images, labels in loader:
                yield images, labels
                if settings.gpu == "simulated":
                    simulated_trainer.gpu().free_all()


def ipc(settings: Settings, workers: int) -> Batches:
    return _from_feedd(settings, workers, "ipc")


def upload(settings: Settings, workers: int) -> Batches:
    return _from_feedd(settings, workers, "upload")


class Photos(torch.utils.data.Dataset):
    """As people write one."""

    def __init__(self, root: Path, transform: Any) -> None:
        folders = sorted(path for path in root.iterdir() if path.is_dir())
        self.samples = [(path, n) for n, folder in enumerate(folders) for path in folder.iterdir()]
        self.transform = transform

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        from PIL import Image

        path, label = self.samples[index]
        return self.transform(Image.open(path).convert("RGB")), label


def _from_data_loader(kind: Any, dataset_kind: Any, settings: Settings, workers: int) -> Batches:
    from torchvision import transforms

    dataset = dataset_kind(settings.images, transforms.Compose(_recipe(transforms, settings)))
    # One long pass, since a short epoch would leave workers idle at each end.
    batch_size = settings.sizes.batch_size
    sampler = torch.utils.data.RandomSampler(dataset, num_samples=2000 * batch_size)
    options = {"num_workers": workers, "multiprocessing_context": "fork"}
    options["pin_memory"] = settings.gpu == "real"
    loader = kind(dataset, batch_size, sampler=sampler, **options)
    while True:
        for batch in loader:
            images, labels = (part.to(settings.device, non_blocking=True) for part in batch)
            yield images, labels


def _served_by(daemon: OwnDaemon, batches: Batches) -> Batches:
    """Without its daemon, feedd would leave the work to Pillow, and only warn."""
    with closing(batches):
        yield next(batches)
        if not daemon.status()["engines"]:
            raise FailStep("the daemon is not doing the work")
        yield from batches


def drop_in(settings: Settings, workers: int) -> Batches:
    _need("torchvision")
    from torchvision.datasets import ImageFolder

    with _daemon(workers) as daemon:
        batches = _from_data_loader(feedd.torch.DataLoader, ImageFolder, settings, workers)
        yield from _served_by(daemon, batches)


def dataset_with_feedd(settings: Settings, workers: int) -> Batches:
    _need("torchvision")
    feedd.torch.install()
    with _daemon(workers) as daemon:
        batches = _from_data_loader(torch.utils.data.DataLoader, Photos, settings, workers)
        yield from _served_by(daemon, batches)


def dataset_with_pytorch(settings: Settings, workers: int) -> Batches:
    _need("torchvision")
    yield from _from_data_loader(torch.utils.data.DataLoader, Photos, settings, workers)


def dali(settings: Settings, workers: int) -> Batches:
    """After DALI's ResNet-50 example. Without a GPU, the same pipeline decodes on the CPU."""
    _need("nvidia.dali")
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.plugin.pytorch import DALIGenericIterator

    side, on_gpu = settings.sizes.side, settings.gpu == "real"

    @pipeline_def(batch_size=settings.sizes.batch_size, num_threads=workers)
    def pipeline():
        files, labels = fn.readers.file(file_root=str(settings.images), shuffle_after_epoch=True)
        crop = {"random_area": [0.08, 1.0], "random_aspect_ratio": [3 / 4, 4 / 3]}
        images = fn.decoders.image_random_crop(files, device="mixed" if on_gpu else "cpu", **crop)
        images = fn.crop_mirror_normalize(
            fn.resize(images, resize_x=side, resize_y=side),
            dtype=types.FLOAT,
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in STD],
            mirror=fn.random.coin_flip(),
        )
        return images, labels

    built = pipeline(device_id=0 if on_gpu else None)
    for (batch,) in DALIGenericIterator(built, ["images", "labels"]):
        yield batch["images"], batch["labels"].view(-1).long().to(settings.device)


def synthetic(settings: Settings, workers: int) -> Batches:
    batch_size, side = settings.sizes.batch_size, settings.sizes.side
    images = torch.randn(batch_size, 3, side, side, device=settings.device)
    labels = torch.randint(1000, (batch_size,), device=settings.device)
    while True:
        yield images, labels
