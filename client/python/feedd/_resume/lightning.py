"""Makes up for what Lightning does not tell a loader.

Lightning saves only rank 0's state, does not say when it has ended an epoch or fetched ahead, and
drops the state if the checkpoint ends an epoch or the loader was set up before the checkpoint was
restored. It has no hook for loaders, so its training loop is found on the call stack.
If a version's loop is not as expected, training and saving go on, and the resume is refused.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any

from .._frameworks import version_of
from .._ranks import process_group, process_share
from .._state import from_dict
from ..errors import SpecError
from .record import Record
from .variables import global_variables, set_values

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_UNKNOWN_TRAINER = "unknown_trainer"


def _lightning_frames() -> Iterator[tuple[str, FrameType]]:
    """Lightning's calls on the stack, each named as "module.function"."""
    frame: FrameType | None = sys._getframe() if any(map(sys.modules.get, _PACKAGES)) else None
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_PACKAGES):
            yield f"{module.rpartition('.')[2]}.{frame.f_code.co_name}", frame
        frame = frame.f_back


@dataclass(frozen=True)
class Checkpoint:
    """The trainer's position during a save. The defaults apply outside Lightning."""

    ends_epoch: bool = False
    batches_ahead: int = 0  # fetched, and not yet trained on
    is_collective: bool = False  # every rank is saving too, and will wait for the others
    is_understood: bool = True

    def completed(self, state: dict[str, Any], *, differs_by_rank: bool) -> dict[str, Any]:
        """Adds what `own_state` needs: every rank's state, or a mark that the loop is unknown."""
        if not self.is_understood:
            return state | {_UNKNOWN_TRAINER: True}
        if not (differs_by_rank and self.is_collective and (distributed := process_group())):
            return state
        states = [state] * distributed.get_world_size()
        distributed.all_gather_object(states, state)
        return state | {"ranks": states}


def current_checkpoint() -> Checkpoint:
    frames = dict(_lightning_frames())
    if "fit_loop.on_save_checkpoint" not in frames:
        # Lightning may be calling a script's own hook, which may save the state at any place.
        return Checkpoint(is_understood=not any(name.endswith("._state_dicts") for name in frames))
    try:
        return _checkpoint_of(frames["fit_loop.on_save_checkpoint"].f_locals["self"], frames)
    except (AttributeError, KeyError):
        return Checkpoint(is_understood=False)


def _checkpoint_of(loop: Any, frames: Mapping[str, FrameType]) -> Checkpoint:
    # After a signal or an exception, other ranks may be anywhere.
    is_signalled = any(name.startswith("signal_connector.") for name in frames)
    return Checkpoint(
        loop.epoch_loop.batch_progress.is_last_batch,
        len(getattr(loop._data_fetcher, "batches", ())),
        "trainer.save_checkpoint" in frames and not (is_signalled or loop.trainer.interrupted),
    )


def _unknown_version() -> SpecError:
    return SpecError(
        "feedd does not know the training loop of this version of Lightning, and cannot resume "
        "with the right batches: use an earlier Lightning or a later feedd, or load the weights"
    )


def own_state(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """This rank's part of what `Checkpoint.completed` gave."""
    if isinstance(state, Mapping) and _UNKNOWN_TRAINER in state:
        raise _unknown_version()
    if not isinstance(state, Mapping) or "ranks" not in state:
        return state
    rank, world_size = process_share()
    if len(state["ranks"]) != world_size:
        return state
    first = state["ranks"][0]
    edits = {key: value for key, value in state.items() if first.get(key) != value}
    return {**state["ranks"][rank], **edits}


def is_calling() -> bool:
    return next(_lightning_frames(), None) is not None


def watch_trainer() -> None:
    """If Lightning is setting up a training loader, hooks `reset` to load states it would drop."""
    for name, frame in _lightning_frames():
        if name == "fit_loop.setup_data" and (loop := frame.f_locals.get("self")):
            loop.reset = partial(_reset_and_load, loop)


def _is_ours(loader: object) -> bool:
    return any(cls.__module__.startswith("feedd.") for cls in type(loader).__mro__)


def _is_stateful(loader: object) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")


def _check_version(loop: Any) -> None:
    """Older versions drop a batch that they fetched ahead, or miscount a resumed epoch."""
    is_unsized = loop.max_batches == float("inf")
    oldest = (2, 5, 3) if is_unsized else (2, 5) if loop.restarting else (2, 4)
    package = sys.modules[type(loop).__module__.partition(".")[0]]
    if version_of(package) < oldest:
        raise SpecError(
            f"Lightning {package.__version__} would not resume this run with the right batches: "
            f"install {'.'.join(map(str, oldest))} or later"
        )


def _reset_and_load(loop: Any) -> None:
    """Lightning calls `reset` once the checkpoint is restored, before any training hook."""
    type(loop).reset(loop)
    if loop.trainer.ckpt_path is not None:
        try:
            _load_states(loop)
        except AttributeError as error:
            raise _unknown_version() from error


def _load_states(loop: Any) -> None:
    _check_version(loop)
    states, loop._combined_loader_states_to_load = loop._combined_loader_states_to_load, []
    loaders = [*filter(_is_stateful, loop._combined_loader.flattened)]
    gets_new_loaders = not loop.restarting and loop.trainer.reload_dataloaders_every_n_epochs
    if not states or len(states) != len(loaders):
        return
    for loader, state in zip(loaders, states, strict=True):
        if _is_ours(loader) and gets_new_loaders:
            _load_global_generators(own_state(state))
            _repeat_set_up(loader)
        elif _is_ours(loader) and loop.restarting:
            loader.load_state_dict(state)
        elif _is_ours(loader):
            _load_next_epoch(loader, state)
    iter(loop._data_fetcher)  # drops any batch that was fetched before the load


def _load_global_generators(state: Mapping[str, Any]) -> None:
    """Restores only the global generators: a recreated loader inherits nothing else."""
    text = from_dict(state).sampler if "extra" in state else state.get("sampler")
    if text and ((record := Record.from_json(text)).rank, record.world_size) == process_share():
        set_values(global_variables(), record.now)


def _repeat_set_up(loader: Any) -> None:
    """Lightning calls a new loader's `iter` twice, but on a resume only once."""
    if runner := getattr(loader, "_runner", None):  # a DataLoader, for which each call draws
        runner.progress.is_just_loaded = False
        iter(loader)
        runner.progress.is_just_loaded = True


def _load_next_epoch(loader: Any, state: Mapping[str, Any]) -> None:
    """Lightning lets a run go on from the end of an epoch with other data."""
    if "default_generator" in state:  # a version 1 DataLoader state does not record its end
        return
    try:
        loader.load_state_dict(state)
    except SpecError as error:
        logging.getLogger("feedd").warning("the next epoch starts afresh: %s", error)
    if hasattr(loader, "end_pass"):  # Lightning counts an epoch in which it stopped as over
        loader.end_pass()
