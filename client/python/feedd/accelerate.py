"""Accelerate's Accelerator, which keeps feedd's DataLoader where the stock one would drop it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import accelerate
import torch
from accelerate.data_loader import DataLoaderDispatcher
from accelerate.utils import is_torchdata_stateful_dataloader_available

from ._frameworks import version_of
from .errors import SpecError
from .torch import DataLoader, rebuild

__all__ = ["Accelerator", "skip_first_batches"]

_OLDEST_ACCELERATE = (0, 34, 1)


class _WrapperState:
    """The state of Accelerate's wrapper, which fetches ahead of the batch that it yields."""

    def __init__(self, wrapper: Any) -> None:
        self._wrapper = wrapper
        self._yielded = 0  # batches of the loader inside
        self._finished_iteration: int | None = None

    def update(self) -> None:
        """The wrapper calls this before each fetch, and before it yields the last batch."""
        wrapper = self._wrapper
        order = wrapper.base_dataloader._runner.progress.order
        self._yielded = order.delivered if order else 0
        self._finished_iteration = wrapper.iteration if wrapper.end_of_dataloader else None
        if isinstance(wrapper, DataLoaderDispatcher) and not wrapper.split_batches:
            self._yielded -= self._yielded % wrapper.state.num_processes  # it fetches for all ranks

    def save(self) -> dict[str, Any]:
        """Also saves the wrapper's iteration count, which it gives the sampler as the epoch."""
        loader, iteration = self._wrapper.base_dataloader, self._wrapper.iteration
        order = loader._runner.progress.order
        ahead = order.delivered - self._yielded if order else 0
        state = loader._save(ahead, ends_pass=self._finished_iteration is not None)
        return {**state, "iteration": iteration + (iteration == self._finished_iteration)}

    def load(self, state: Mapping[str, Any]) -> None:
        self._wrapper.base_dataloader.load_state_dict(state)
        self._wrapper.iteration = state.get("iteration", self._wrapper.iteration)
        self._finished_iteration = None


def _put_back(wrapper: Any, original: Any) -> Any:
    """Puts feedd's DataLoader, and its state, back inside what Accelerate made of `original`."""
    if type(wrapper) is torch.utils.data.DataLoader:
        return rebuild(wrapper, DataLoader, original)
    if "base_dataloader" not in vars(wrapper):  # as for a TPU
        return wrapper
    wrapper.base_dataloader = rebuild(wrapper.base_dataloader, DataLoader, original)
    state = _WrapperState(wrapper)
    wrapper._update_state_dict = state.update
    wrapper.state_dict, wrapper.load_state_dict = state.save, state.load
    return wrapper


def skip_first_batches(dataloader: Any, num_batches: int = 0) -> Any:
    skipping = accelerate.skip_first_batches(dataloader, num_batches)
    if not isinstance(dataloader, DataLoader):  # a wrapper passes for what it wraps
        return skipping
    return _put_back(skipping, dataloader)


def _state_file(folder: str, number: int, rank: int) -> Path:
    """A rank's state file. Rank 0's has the name that Accelerate uses for loader `number`."""
    suffix = (f"_{number}" if number else "") + (f"_rank{rank}" if rank else "")
    return Path(folder, f"dl_state_dict{suffix}.bin")


class Accelerator(accelerate.Accelerator):
    """An Accelerator that keeps feedd's DataLoader and saves each rank's state in its own file."""

    _has_hooks = False

    def prepare_data_loader(self, data_loader: Any, *arguments: Any, **options: Any) -> Any:
        if not issubclass(type(data_loader), DataLoader):
            return super().prepare_data_loader(data_loader, *arguments, **options)
        if version_of(accelerate) < _OLDEST_ACCELERATE:
            raise SpecError(
                f"Accelerate {accelerate.__version__} would not use feedd's loader or its state: "
                "pip install 'feedd[accelerate]'"
            )
        stock = rebuild(data_loader, torch.utils.data.DataLoader)
        config: Any = self.dataloader_config  # type: ignore[has-type]
        needs_torchdata = config.use_stateful_dataloader and not data_loader._has_position
        if needs_torchdata and is_torchdata_stateful_dataloader_available():
            return super().prepare_data_loader(stock, *arguments, **options)
        # feedd's loader has a state already, so Accelerate need not ask torchdata for one.
        self.dataloader_config = replace(config, use_stateful_dataloader=False)
        try:
            wrapper = super().prepare_data_loader(stock, *arguments, **options)
        finally:
            self.dataloader_config = config
        if config.use_stateful_dataloader and not self._has_hooks:
            self._has_hooks = True
            self.register_save_state_pre_hook(self._save_loaders)
            self.register_load_state_pre_hook(self._load_loaders)
        return _put_back(wrapper, data_loader)

    def _loaders_with_state(self) -> Iterator[tuple[int, Any]]:
        for number, wrapper in enumerate(self._dataloaders):
            # With dispatch_batches, only the main process reads.
            is_idle = isinstance(wrapper, DataLoaderDispatcher) and not self.is_main_process
            if isinstance(wrapper, DataLoader) and not is_idle:
                yield number, wrapper

    def _save_loaders(self, models: Any, weights: Any, folder: str) -> None:
        for number, wrapper in self._loaders_with_state():
            state = wrapper.state_dict() | {"world_size": self.num_processes}
            torch.save(state, _state_file(folder, number, self.process_index))

    def _load_loaders(self, models: Any, folder: str) -> None:
        """Falls back on rank 0's state if this rank has no file or the world size has changed."""
        for number, wrapper in self._loaders_with_state():
            files = [_state_file(folder, number, rank) for rank in (0, self.process_index)]
            states = [torch.load(file, weights_only=True) for file in files if file.exists()]
            if states:
                is_same_size = states[0].get("world_size") == self.num_processes
                wrapper.load_state_dict(states[-1] if is_same_size else states[0])

    def skip_first_batches(self, dataloader: Any, num_batches: int = 0) -> Any:
        return skip_first_batches(dataloader, num_batches)
