"""PyTorch's DataLoader, with the daemon doing as much of its work as it can."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar

from torch.utils.data import DataLoader as _StockLoader
from torch.utils.data import IterableDataset

from ._checks import one_of
from ._lock import Lock
from ._recording.iterators import install, recording_iterator
from ._resume import lightning
from ._torch.plan import Epilogue
from ._torch.runner import PassRunner
from ._torch.spec import save_spec
from .errors import SpecError
from .sources import Path

__all__ = ["DataLoader", "install"]

_Sample_co = TypeVar("_Sample_co", covariant=True)
_Loader = TypeVar("_Loader")

_OWN_DEFAULTS = {"cache": None, "on_error": "raise", "name": None}
_NO_POSITION = "has_no_position"


class DataLoader(_StockLoader[_Sample_co]):
    """A drop-in for PyTorch's DataLoader. It takes any dataset, and all of PyTorch's arguments.

    `cache` is feedd.Loader's, for an ImageFolder that the daemon loads alone. With
    `on_error="skip"`, another sample replaces one that raises. `feedctl` shows `name`.
    """

    def __init__(
        self,
        *arguments: Any,
        cache: Literal["encoded", "decoded"] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
        name: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self._set_up(cache=cache, on_error=on_error, name=name)

    def _set_up(self, **options: Any) -> None:
        if options["cache"] is not None:
            one_of("cache", options["cache"], ("encoded", "decoded"))
        if options["name"] is not None and not str(options["name"]).isprintable():
            raise SpecError(f"name must be printable text, not {options['name']!r}")
        self.feedd_cache, self.feedd_name = options["cache"], options["name"]
        self.feedd_on_error = one_of("on_error", options["on_error"], ("raise", "skip"))
        # Lightning rebuilds a loader from the attributes that are named as its parameters. A
        # subclass may have its own use for those names, so defaults are left out.
        self.__dict__.update(
            (key, value) for key, value in options.items() if value != _OWN_DEFAULTS[key]
        )
        self._runner = PassRunner(self)

    def _get_iterator(self) -> Any:
        return recording_iterator(self)

    @property
    def _has_position(self) -> bool:
        """False if there are no indices, or if a subclass's own iterator reads them."""
        is_own = getattr(self._get_iterator, "__func__", None) is DataLoader._get_iterator
        return is_own and not isinstance(self.dataset, IterableDataset)

    def __iter__(self) -> Any:
        if not self._has_position:
            if self.feedd_cache or self.feedd_on_error == "skip":
                self._runner.warn("cache= and on_error= have no effect on an IterableDataset")
            return super().__iter__()
        lightning.watch_trainer()
        if self._runner.progress.is_just_loaded and lightning.is_calling():
            return _LatePass(self)
        return self._begin()

    def _begin(self, epilogue: Epilogue | None = None) -> Iterator[Any]:
        return self._runner.begin(self, epilogue)

    def state_dict(self) -> dict[str, Any]:
        """Returns the position after the last delivered batch, for `load_state_dict`."""
        return self._state_dict(batches_ahead=0)

    def _state_dict(self, batches_ahead: int) -> dict[str, Any]:
        checkpoint = lightning.current_checkpoint()
        ahead = batches_ahead + checkpoint.batches_ahead
        state = self._save(ahead, ends_pass=checkpoint.ends_epoch)
        return checkpoint.completed(state, differs_by_rank=self._has_position)

    def _save(self, batches_ahead: int, *, ends_pass: bool) -> dict[str, Any]:
        """`batches_ahead` were delivered to a wrapper, which has not handed them on."""
        if not self._has_position:
            return {_NO_POSITION: True}
        return self._runner.progress.save(self, batches_ahead=batches_ahead, ends_pass=ends_pass)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop resume from `state`, unless the sampler is set to another epoch."""
        if not self._has_position or (isinstance(state, Mapping) and _NO_POSITION in state):
            self._runner.warn(
                "the state of a loader over an IterableDataset holds no position: as with "
                "PyTorch's loader, the next loop begins wherever the dataset itself begins"
            )
            return
        self._runner.progress.load(self, lightning.own_state(state))
        self._iterator = None  # persistent workers would go on with the draws of another pass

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
        return bool(vars(self).get("_is_prepared"))

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, is_prepared: bool) -> None:
        self._is_prepared = is_prepared


def _spell_out_signature() -> None:
    """Gives __init__ this version of PyTorch's parameters, which frameworks inspect."""
    stock, ours = map(inspect.signature, (_StockLoader.__init__, DataLoader.__init__))
    parameters = [*stock.parameters.values(), *(ours.parameters[name] for name in _OWN_DEFAULTS)]
    vars(DataLoader.__init__)["__signature__"] = stock.replace(parameters=parameters)


_spell_out_signature()


class _LatePass(Iterator[Any]):
    """Begins at the first `next`: on a resume, Lightning sets the sampler's epoch after `iter`."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader = loader
        self._batches: Iterator[Any] | None = None
        self._lock = Lock()  # threads may share an iterator

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        with self._lock:
            if self._batches is None:
                self._batches = self._loader._begin()
            return next(self._batches)


def rebuild(loader: Any, cls: type[_Loader], like: Any = None) -> _Loader:
    """A loader of class `cls` with the dataset, samplers and PyTorch options of `loader`.

    It has the `cache`, `on_error` and `name` of `like`, if that is one of feedd's.
    """
    rebuilt = cls.__new__(cls)
    vars(rebuilt).update(vars(loader), _iterator=None)
    if isinstance(rebuilt, DataLoader):
        options = _OWN_DEFAULTS.items()
        rebuilt._set_up(**{key: getattr(like, f"feedd_{key}", default) for key, default in options})
    return rebuilt
