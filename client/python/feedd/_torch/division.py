"""Divides a DataLoader's work between the daemon and the trainer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from torch.utils.data import default_collate

from .._transforms.callables import Tail, as_left_by, fixes_size, name_of
from .catalog import View
from .collating import after_stacking, mixer_of, only_stacks


class Epilogue(Protocol):
    """A step after `collate_fn`. If the daemon does everything else, it runs `steps` instead."""

    steps: list[object] | None
    device: object

    def __call__(self, batch: Any) -> Any: ...


def _as_list(images: Any, labels: Any) -> Any:
    return [images, labels]


@dataclass
class Division:
    options: dict[str, Any]  # for feedd.Loader
    finish: Callable[..., Any] = _as_list  # given images and labels, and ids unless `is_whole`
    is_whole: bool = False  # the daemon does everything up to the epilogue

    def absorb(self, epilogue: Epilogue | None) -> bool:
        """Moves what it can of `epilogue` into the daemon's options. True if all of it moved."""
        if epilogue is None:
            return True
        if epilogue.steps is not None:
            self.options["transform"] = [self.options["transform"], epilogue.steps]
        elif str(epilogue.device).startswith("cuda"):
            self.options["device"] = epilogue.device
        return epilogue.steps is not None


def obstacle(loader: Any, steps: list[object], tail: Tail) -> str | None:
    """Names what may expect images of varying size, which the daemon cannot batch; or None."""
    if fixes_size(steps):
        return None
    if tail.steps:
        return f"the transform {tail.first_unknown}"
    collate_fn = loader.collate_fn
    if not (only_stacks(collate_fn) or after_stacking(collate_fn) or mixer_of(collate_fn)):
        return f"the collate_fn {name_of(collate_fn)}"
    return "batch_size=1" if getattr(loader.batch_sampler, "batch_size", None) == 1 else None


def divide(
    view: View,
    steps: list[object],
    tail: Callable[[Iterable[Any]], list[Any]] | None,
    collate_fn: Any,
    has_labels: bool,
    *,
    may_mix: bool,
) -> Division:
    """`may_mix` says that the daemon's batches equal the sampler's, which mixing requires."""
    options: dict[str, Any] = {"transform": steps}
    has_labels = has_labels and view.target_transform is None
    if has_labels and tail is None:
        if only_stacks(collate_fn):
            return Division(options, is_whole=True)
        if may_mix and (mixer := mixer_of(collate_fn)) is not None:
            return Division({**options, "batch_transform": mixer}, _as_pair, is_whole=True)

    def by_batch(images: Any, labels: Any, ids: Any) -> Any:
        batch = [images, labels if has_labels else default_collate(view.targets(ids.tolist()))]
        return batch if mix is None else mix(*batch)

    def by_sample(images: Any, labels: Any, ids: Any) -> Any:
        images = (tail or list)(map(as_left_by(steps), images))
        return collate_fn(list(zip(images, view.targets(ids.tolist()), strict=True)))

    mix = after_stacking(collate_fn)
    is_stacked = tail is None and (collate_fn is default_collate or mix is not None)
    return Division(options, by_batch if is_stacked else by_sample)


def _as_pair(images: Any, labels: Any) -> Any:
    return images, labels
