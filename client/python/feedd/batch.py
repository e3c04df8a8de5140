"""What a loader yields."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from ._native import Tensor
from .errors import SpecError


class Batch(tuple[Any, ...]):
    """A tuple with one element for each field. Index it by position or by field name."""

    names: tuple[str, ...] = ()
    _ids: Any = None
    _valid: Any = None
    _convert: Callable[[Tensor], Any]
    _place: tuple[int, int] | None = None  # epoch and position

    @property
    def ids(self) -> Any:
        """Each row's index in the dataset."""
        if type(self._ids) is Tensor:
            self._ids = self._convert(self._ids)
        return self._ids

    @property
    def valid(self) -> Any:
        """For each row, False if it is padding or a substitute for a damaged sample."""
        if type(self._valid) is Tensor:
            self._valid = self._convert(self._valid)
        return self._valid

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if key not in self.names:
            raise KeyError(f"the batch has no field {key!r}, only {', '.join(self.names)}")
        return super().__getitem__(self.names.index(key))

    def asdict(self) -> dict[str, Any]:
        return dict(zip(self.names, self, strict=True))

    def to(self, device: Any, *, non_blocking: bool = False) -> Batch:
        """Returns a batch with every tensor, including `ids` and `valid`, on `device`."""
        if type(device).__name__ == "dtype":
            raise SpecError("Batch.to takes a device: a dtype would round the labels and ids too")
        leaves, frame = _flatten(self)
        return _unflatten([_move(leaf, device, non_blocking) for leaf in leaves], frame)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_flatten(self)[0], self.names, self._place)


def _move(value: Any, device: Any, non_blocking: bool) -> Any:
    if isinstance(value, list):
        return [_move(row, device, non_blocking) for row in value]
    if hasattr(value, "to"):
        return value.to(device, non_blocking=non_blocking)
    return value.to_device(device) if hasattr(value, "to_device") else value


@dataclass(frozen=True)
class _Frame:
    """A batch's pytree metadata. `place` is not compared, so all batches share one structure."""

    names: tuple[str, ...]
    place: tuple[int, int] | None = field(default=None, compare=False)


def _flatten(batch: Batch) -> tuple[list[Any], _Frame]:
    return [*batch, batch.ids, batch.valid], _Frame(batch.names, batch._place)


def _unflatten(leaves: Iterable[Any], frame: _Frame) -> Batch:
    *values, ids, valid = leaves
    batch = Batch(values)
    batch.names, batch._place, batch._ids, batch._valid = frame.names, frame.place, ids, valid
    return batch


def rebuilt(batch: Batch, values: Iterable[Any], ids: Any, valid: Any) -> Batch:
    return _unflatten([*values, ids, valid], _Frame(batch.names, batch._place))


def _unpickle(leaves: list[Any], names: tuple[str, ...], place: tuple[int, int] | None) -> Batch:
    register_pytrees()
    return _unflatten(leaves, _Frame(names, place))


@cache
def _register_with_torch() -> None:
    sys.modules["torch.utils._pytree"].register_pytree_node(Batch, _flatten, _unflatten)


@cache
def _register_with_jax() -> None:
    # Without the place: jit would hand every later batch the first one's.
    sys.modules["jax.tree_util"].register_pytree_node(
        Batch,
        lambda batch: (_flatten(batch)[0], batch.names),
        lambda names, leaves: _unflatten(leaves, _Frame(names)),
    )


def register_pytrees() -> None:
    """Registers Batch as a pytree with PyTorch and JAX, if they are imported."""
    if "torch.utils._pytree" in sys.modules:
        _register_with_torch()
    if "jax.tree_util" in sys.modules:
        _register_with_jax()
