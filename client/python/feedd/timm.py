"""timm's create_loader, with the daemon doing as much of its work as it can."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import wraps
from operator import length_hint
from typing import Any

from timm.data.loader import MultiEpochsDataLoader, PrefetchLoader
from timm.data.loader import create_loader as _create_stock

from . import transforms
from ._recording.iterators import recording_iterator
from ._resume import lightning
from ._resume.variables import epoch_keeper
from ._torch.native_pass import NativePass
from ._torch.plan import Epilogue
from ._torch.spec import save_spec
from .errors import SpecError
from .torch import DataLoader, rebuild

__all__ = ["create_loader"]

# With any other argument, such as one that a later timm adds, timm's own code does the loading.
_KNOWN = """
    dataset input_size batch_size is_training no_aug re_prob re_mode re_count re_split
    train_crop_mode scale ratio hflip vflip color_jitter color_jitter_prob grayscale_prob
    gaussian_blur_prob auto_augment num_aug_repeats interpolation mean std num_workers distributed
    crop_pct crop_mode crop_border_pixels collate_fn pin_memory fp16 img_dtype device use_prefetcher
    use_multi_epochs_loader persistent_workers worker_seeding
"""
# These matter only with input_size_choices, and train.py passes them regardless.
_DEPENDENT = ("batch_choice_", "batch_schedule_", "batch_size_choices", "num_batches")


class _Normalising:
    """What timm's prefetcher does to a batch of uint8. On a GPU that is best done there."""

    def __init__(self, stock: Any, mean: Any, std: Any) -> None:
        self.device, self._dtype = stock.device, stock.img_dtype
        self._mean, self._std, self._erasing = stock.mean, stock.std, stock.random_erasing
        self.steps: list[object] | None = None
        erases_some_rows = self._erasing is not None and self._erasing.num_splits > 1
        has_3_channels = all(length_hint(each) == 3 for each in (mean, std, stock.mean[0]))
        if self.device.type == "cpu" and not erases_some_rows and has_3_channels:
            scaling = transforms.ToDtype("float32", scale=True)
            conversion = transforms.ToDtype(self._dtype)
            self.steps = [scaling, transforms.Normalize(mean, std), conversion, self._erasing]

    def __call__(self, batch: Any) -> Any:
        images, targets = (part.to(device=self.device, non_blocking=True) for part in batch)
        images = images.to(self._dtype).sub_(self._mean).div_(self._std)
        return images if self._erasing is None else self._erasing(images), targets


class _PrefetchLoader(PrefetchLoader):
    """timm's prefetcher, which leaves its work to the daemon on the native path."""

    def __init__(self, stock: Any, loader: DataLoader[Any], epilogue: _Normalising) -> None:
        self.__dict__ = {**vars(stock), "loader": loader}
        self._epilogue = epilogue
        self._yielded: int | None = None  # in a pass of timm's, which fetches a batch ahead

    def __iter__(self) -> Iterator[Any]:
        lightning.watch_trainer()
        return self._batches()

    def _batches(self) -> Iterator[Any]:
        """Begins at the first `next`, as timm's does."""
        loader, self._yielded = self.loader, None
        if not loader._has_position:
            yield from super().__iter__()
            return
        batches = loader._begin(self._epilogue)
        if isinstance(batches, NativePass):
            yield from map(tuple, batches)
            return
        progress, prefetcher = loader._runner.progress, copy.copy(self)
        progress.note_trainer_draws()  # for erasing
        prefetcher.loader, self._yielded = batches, progress.order.delivered
        for batch in PrefetchLoader.__iter__(prefetcher):
            self._yielded += 1
            self.stream = getattr(prefetcher, "stream", None)  # timm keeps one for all passes
            yield batch

    def state_dict(self) -> dict[str, Any]:
        order = self.loader._runner.progress.order
        ahead = 0 if order is None or self._yielded is None else order.delivered - self._yielded
        return self.loader._state_dict(ahead)  # type: ignore[no-any-return]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def end_pass(self) -> None:
        self.loader.end_pass()

    def save_spec(self, path: Any) -> None:
        save_spec(self.loader, path, self._epilogue)


class _MultiEpochsLoader(DataLoader[Any]):
    """Moves the sampler on to the next epoch unless the script has, as timm's does."""

    _last_epoch = None

    def _begin(self, epilogue: Epilogue | None = None) -> Iterator[Any]:
        if (sampler := epoch_keeper(self.batch_sampler)) is not None:
            if sampler.epoch == self._last_epoch:
                sampler.set_epoch(sampler.epoch + 1)
            self._last_epoch = sampler.epoch
        return super()._begin(epilogue)

    def _save(self, batches_ahead: int, *, ends_pass: bool) -> dict[str, Any]:
        state = super()._save(batches_ahead, ends_pass=ends_pass)
        # A pass that is resumed keeps its epoch.
        return state | {"last_epoch": None if state["is_inside"] else self._last_epoch}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._last_epoch = state.get("last_epoch")


class _RecordedMultiEpochsLoader(MultiEpochsDataLoader):
    """timm's own. One iterator runs through all epochs, so there is no state to save."""

    def _get_iterator(self) -> Any:
        return recording_iterator(self)


def _is_known(name: str, value: object, default: object) -> bool:
    return name in _KNOWN.split() or name.startswith(_DEPENDENT) or value == default


def _multi_epochs_loader(stock: Any, is_known: bool) -> Any:
    # timm's has one iterator, and so draws one seed, as if its workers were persistent.
    once = copy.copy(stock)
    vars(once).update(batch_sampler=stock.batch_sampler.sampler, persistent_workers=True)
    loader = rebuild(once, _MultiEpochsLoader)
    with suppress(SpecError):
        if is_known and loader._runner.plan(loader, None):
            return loader
    return rebuild(stock, _RecordedMultiEpochsLoader)


@wraps(_create_stock, assigned=("__doc__",))
def create_loader(*arguments: Any, **options: Any) -> Any:
    # timm's loader starts nothing until it is iterated, so build it to read its settings.
    stock = _create_stock(*arguments, **options)
    signature = inspect.signature(_create_stock)
    call = signature.bind(*arguments, **options)
    call.apply_defaults()
    given = call.arguments
    unknown = [
        name
        for name in given
        if not _is_known(name, given[name], signature.parameters[name].default)
    ]

    inner = stock.loader if isinstance(stock, PrefetchLoader) else stock
    if isinstance(inner, MultiEpochsDataLoader):
        loader = _multi_epochs_loader(inner, is_known=not unknown)
    else:
        loader = rebuild(inner, DataLoader)
        loader._runner.needs_python = f"create_loader has {unknown[0]}=" if unknown else ""
    if inner is stock:
        return loader
    if not isinstance(loader, DataLoader):
        stock.loader = loader
        return stock
    return _PrefetchLoader(stock, loader, _Normalising(stock, given["mean"], given["std"]))
