"""What a cell of the table holds: files, and the ways to make the same batches from them."""

import hashlib
import inspect
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch.utils.data import Dataset, default_collate

Fetch = Callable[[np.ndarray], Sequence[Any]]  # from the numbers of samples to a batch's fields
Way = Callable[[Path], Fetch]  # given the folder of the files. Whatever it prepares is not timed.


class Files(ABC):
    """A frozen dataclass, whose values decide the files' content."""

    @abstractmethod
    def write(self, folder: Path, photos: list[Path]) -> None: ...

    def folder(self, photos: list[Path], cache: Path) -> Path:
        """Written once, and again if the photos or the module that writes the files change."""
        identity = hashlib.sha256(Path(inspect.getfile(type(self))).read_bytes())
        identity.update(repr([(path.resolve(), path.stat().st_mtime) for path in photos]).encode())
        name = f"{type(self).__name__}-{hashlib.sha256(repr(self).encode()).hexdigest()[:8]}"
        target = cache / "wide" / f"{name}-{identity.hexdigest()[:8]}"
        if not target.exists():
            for outdated in target.parent.glob(f"{name}-*"):
                shutil.rmtree(outdated)
            (partial := target.with_suffix(".partial")).mkdir(parents=True)
            self.write(partial, photos)
            partial.rename(target)
        return target


class Work(ABC):
    files: Files
    about: str  # the input, in a few words
    batch_size: int
    formats: tuple[str, ...] = ()  # the daemon's names for the sources and codecs that it reads
    tolerance = 0.0  # for a sample's mean error, as a share of the range of the field's values
    is_random = False  # each library draws its own numbers, so the values cannot be compared

    @abstractmethod
    def loader_options(self, folder: Path) -> dict[str, Any]:
        """For feedd.Loader, with the source."""

    @abstractmethod
    def plain_ways(self) -> dict[str, Way]:
        """By name. Each is checked and tried, and the fastest takes the timed turns."""

    def dataset(self, folder: Path) -> Dataset | None:
        """For the drop-in, if that has something to speed up."""
        return None

    def without_draws(self) -> "Work | None":
        """Like a random work, but with a fixed crop, so that the values can be compared."""
        return None


class Samples(Dataset):
    def __init__(self, count: int, load: Callable[[int], Any]) -> None:
        self._count, self._load = count, load

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        return self._load(index)


def collated(load: Callable[[int], Any]) -> Fetch:
    """What DataLoader does with no workers, which is its cheapest in CPU time."""
    return lambda rows: default_collate([load(index) for index in rows.tolist()])
