"""PyTorch's DataLoader, with the daemon in place of its workers."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from functools import wraps
from typing import Any

from torch.utils.data import DataLoader as _StockLoader

from ._lock import Lock
from ._resume import lightning
from ._torch.catalog import View
from ._torch.runner import PassRunner
from ._torch.spec import save_spec
from ._transforms.callables import split
from .errors import SpecError
from .sources import Path

__all__ = ["DataLoader"]


class DataLoader(_StockLoader):
    """A drop-in for PyTorch's DataLoader over an ImageFolder, or a Subset of one.

    It uses PyTorch's samplers, and so gives the same order. The dataset, its transforms and
    `collate_fn` are read again at the start of each loop.
    """

    @wraps(_StockLoader.__init__, assigned=("__doc__",))  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.batch_sampler is None:
            raise SpecError("feedd cannot honour batch_size=None: it makes whole batches")
        if self.pin_memory_device not in ("", "cuda"):
            raise SpecError(f"feedd cannot honour pin_memory_device={self.pin_memory_device!r}")
        split(View(self.dataset).transform)  # raises now for an unsupported transform
        self._runner = PassRunner(self)

    def check_worker_number_rationality(self) -> None:
        """Silences PyTorch's warning about too many workers, since feedd starts none."""

    def __iter__(self) -> Iterator[Any]:
        lightning.watch_trainer()
        return _Pass(self)

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last delivered batch, for `load_state_dict`."""
        checkpoint = lightning.current_checkpoint()
        state = self._runner.progress.save(
            self, batches_ahead=checkpoint.batches_ahead, ends_pass=checkpoint.ends_epoch
        )
        return checkpoint.completed(state, differs_by_rank=True)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop resume from `state`, unless the sampler is set to another epoch."""
        self._runner.progress.load(self, lightning.own_state(state))

    def end_pass(self) -> None:
        """Drops the rest of an interrupted or loaded epoch, so that no saved state resumes it."""
        self._runner.progress.end_pass()

    def save_spec(self, path: Path) -> None:
        """Writes a spec for `feedctl tune` to `path`, and a list of the files beside it."""
        save_spec(self, path)

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Warns, since Accelerate reads this just before it swaps in a stock DataLoader."""
        if "accelerate" in sys.modules:
            self._runner.warn(
                "accelerate.Accelerator replaces feedd's DataLoader with PyTorch's: "
                "import Accelerator from feedd.accelerate"
            )
        return False


class _Pass(Iterator[Any]):
    """Begins at the first `next`, since Lightning sets the sampler's epoch after `iter`."""

    def __init__(self, loader: DataLoader) -> None:
        self._loader = loader
        self._batches: Iterator[Any] | None = None
        self._lock = Lock()  # threads may share an iterator

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        with self._lock:
            if self._batches is None:
                self._batches = self._loader._runner.begin(self._loader)
            try:
                return next(self._batches)
            except StopIteration:
                self._batches = iter(())  # which frees the stream for the next pass
                raise


def rebuild(loader: Any, cls: Any = DataLoader) -> Any:
    """A loader of class `cls` with the dataset, samplers and options of `loader`."""
    names = ["num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn", "generator"]
    names += ["multiprocessing_context", "prefetch_factor", "persistent_workers"]
    is_custom = loader.batch_size is None and loader.batch_sampler is not None
    names += ["batch_sampler"] if is_custom else ["batch_size", "sampler", "drop_last"]
    return cls(loader.dataset, **{name: getattr(loader, name) for name in names})
