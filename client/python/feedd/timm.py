"""timm's create_loader, with the daemon in place of its workers and its prefetcher."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from functools import wraps
from typing import Any

from timm.data.loader import PrefetchLoader
from timm.data.loader import create_loader as _create_stock

from . import transforms
from ._torch.order import epoch_keeper
from .errors import SpecError
from .torch import DataLoader, rebuild

__all__ = ["create_loader"]

# Any other argument must keep its default, so that one which a later timm adds is not ignored.
_HONOURED = """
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
        if self.device.type == "cpu" and not erases_some_rows and len(mean) == len(std) == 3:
            scaling = transforms.ToDtype("float32", scale=True)
            conversion = transforms.ToDtype(self._dtype)
            self.steps = [scaling, transforms.Normalize(mean, std), conversion, self._erasing]

    def __call__(self, batch: Any) -> Any:
        images, targets = (part.to(device=self.device, non_blocking=True) for part in batch)
        images = images.to(self._dtype).sub_(self._mean).div_(self._std)
        return images if self._erasing is None else self._erasing(images), targets


class _PrefetchLoader(PrefetchLoader):
    """Keeps timm's attributes, `mixup_enabled` among them. Its loader does all the work."""

    def __init__(self, stock: Any, loader: DataLoader) -> None:
        self.__dict__ = {**vars(stock), "loader": loader}

    def __iter__(self) -> Iterator[Any]:
        return map(tuple, self.loader)

    def state_dict(self) -> dict[str, Any]:
        return self.loader.state_dict()  # type: ignore[no-any-return]

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def end_pass(self) -> None:
        self.loader.end_pass()

    def save_spec(self, path: Any) -> None:
        self.loader.save_spec(path)


class _MultiEpochsLoader(DataLoader):
    """Moves the sampler on to the next epoch unless the script has, as timm's does."""

    _last_epoch = None

    def __iter__(self) -> Iterator[Any]:
        if (sampler := epoch_keeper(self)) is not None:
            if sampler.epoch == self._last_epoch:
                sampler.set_epoch(sampler.epoch + 1)
            self._last_epoch = sampler.epoch
        return super().__iter__()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        # A pass that is resumed keeps its epoch.
        return state | {"last_epoch": None if state["is_inside"] else self._last_epoch}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._last_epoch = state.get("last_epoch")


@wraps(_create_stock, assigned=("__doc__",))
def create_loader(*arguments: Any, **options: Any) -> Any:
    signature = inspect.signature(_create_stock)
    call = signature.bind(*arguments, **options)
    for name, value in call.arguments.items():
        is_harmless = name in _HONOURED.split() or name.startswith(_DEPENDENT)
        if not is_harmless and value != signature.parameters[name].default:
            raise SpecError(f"feedd cannot honour {name}={value!r}: keep timm's create_loader")
    call.apply_defaults()
    given = call.arguments
    if callable(given["worker_seeding"]):
        raise SpecError("feedd cannot honour worker_seeding=FUNCTION, since it starts no workers")

    # timm's loader starts nothing until it is iterated, so build it to read its settings.
    stock = _create_stock(**given | {"use_multi_epochs_loader": False})
    cls = _MultiEpochsLoader if given["use_multi_epochs_loader"] else DataLoader
    loader = rebuild(stock.loader if given["use_prefetcher"] else stock, cls)
    loader._runner.harmless_init = loader.worker_init_fn  # it only seeds NumPy
    if not given["use_prefetcher"]:
        return loader
    loader._runner.epilogue = _Normalising(stock, given["mean"], given["std"])
    return _PrefetchLoader(stock, loader)
