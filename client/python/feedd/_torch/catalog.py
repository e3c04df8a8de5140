"""Tells the daemon which files a Python dataset lists, through a manifest in the cache folder.

The dataset's own list is the truth: a script may have filtered, relabelled or reordered it.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import Any

from torch.utils.data import Subset
from torchvision.datasets import DatasetFolder, folder

from .._cache_folder import cache_folder, hold, register, scratch_folder
from .._drafts import write_whole
from .._transforms.callables import name_of
from ..errors import SpecError


def _is_timms(instance: object, name: str) -> bool:
    """Of that class of timm's, or of a subclass that reads samples in the same way."""
    reader = getattr(type(instance), "__getitem__", None)
    is_timms = getattr(reader, "__module__", "").startswith("timm.")
    return is_timms and getattr(reader, "__qualname__", "") == f"{name}.__getitem__"


def _refuse(what: str) -> SpecError:
    return SpecError(f"feedd cannot honour {what}: keep torch's DataLoader, or use feedd.Loader")


def _samples_of_timm(dataset: Any) -> Any:
    if not _is_timms(dataset.reader, "ReaderImageFolder"):
        raise _refuse(f"a dataset whose reader is {name_of(dataset.reader)}")
    for name, usual in ("load_bytes", False), ("input_img_mode", "RGB"):
        if getattr(dataset, name) != usual:
            raise _refuse(f"{name}={getattr(dataset, name)!r}")
    if getattr(dataset, "additional_features", None) is not None:
        raise _refuse("additional_features")
    return dataset.reader.samples


def _samples_of(dataset: Any) -> Any:
    if _is_timms(dataset, "ImageDataset"):
        return _samples_of_timm(dataset)
    if not isinstance(dataset, DatasetFolder):
        raise _refuse(f"a dataset of class {name_of(dataset)}, which is no ImageFolder or Subset")
    if type(dataset).__getitem__ is not DatasetFolder.__getitem__:
        raise _refuse(f"the __getitem__ of {name_of(dataset)}")
    if hasattr(dataset, "__getitems__"):
        raise _refuse(f"the __getitems__ of {name_of(dataset)}")
    if dataset.loader not in (folder.default_loader, folder.pil_loader):
        raise _refuse(f"loader={name_of(dataset.loader)}, since the daemon decodes")
    return dataset.samples


class View:
    """A snapshot of a dataset: the samples beneath any Subsets, and the Subsets' indices."""

    def __init__(self, dataset: Any) -> None:
        self.subsets = []
        while isinstance(dataset, Subset) and type(dataset).__getitem__ is Subset.__getitem__:
            self.subsets.append(dataset.indices)
            dataset = dataset.dataset
        self.samples: Sequence[Any] = _samples_of(dataset)
        self.transform = dataset.transform
        self.target_transform = dataset.target_transform
        self.skips_damaged = _is_timms(dataset, "ImageDataset")

    def locate(self, indices: Sequence[Any]) -> Sequence[Any]:
        for subset in self.subsets:
            indices = [subset[index] for index in indices]
        count = len(self.samples)
        return [index + count if -count <= index < 0 else index for index in indices]

    def targets(self, ids: list[int]) -> tuple[Any, ...]:
        targets = [self.samples[index][1] for index in ids]
        if self.target_transform is None:
            return tuple(targets)
        return tuple(map(self.target_transform, targets))


def _publish(path: Path, text: bytes) -> bool:
    """Writes the file. Returns False if it exists already with this content."""
    with suppress(FileNotFoundError):
        if path.read_bytes() == text:
            return False
        path.unlink()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Ranks race here. The loser must not replace the file, which the daemon may have open.
    write_whole(path, text, replace=False)
    return True


class Manifest:
    """A CSV of the samples. It is named by content, so ranks and later runs share its index."""

    def __init__(self, samples: Sequence[Any]) -> None:
        self._samples = [*map(tuple, samples)]
        self._directory = os.path.join(os.getcwd(), "")
        kinds: set[type] = {type(target) for _, target in self._samples}
        self.has_labels = bool not in kinds and all(issubclass(kind, Integral) for kind in kinds)
        self._path: Path | None = None

    def lists(self, samples: Sequence[Any]) -> bool:
        return len(samples) == len(self._samples) and all(
            now is before or (now[0] is before[0] and now[1] is before[1])
            for now, before in zip(samples, self._samples, strict=True)
        )

    def _text(self) -> bytes:
        rows = ["path,label\n"]
        for path, target in self._samples:
            name = os.fspath(path)
            name = name if name.startswith("/") else self._directory + name
            quoted = name.replace('"', '""')
            rows.append(f'"{quoted}",{target if self.has_labels else 0}\n')
        return os.fsencode("".join(rows))

    def write_beside(self, file: Path) -> Path:
        """Writes a copy beside `file`, named by its content, that outlasts the cache."""
        text = self._text()
        name = f"{file.stem}.{hashlib.sha256(text).hexdigest()[:12]}.csv"
        _publish(path := file.with_name(name), text)
        return path

    def write(self) -> Path:
        if self._path is None or not self._path.exists():
            text = self._text()
            path = cache_folder() / "manifests" / f"{hashlib.sha256(text).hexdigest()[:32]}.csv"
            try:
                held = hold(path)
                if _publish(path, text) and held:
                    register(path, os.path.dirname(self._samples[0][0]))
            except OSError:
                _publish(path := scratch_folder() / path.name, text)
            self._path = path
        return self._path
