"""Feeds a user's sampler to a loader, a few batches ahead, so that it may be endless."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from . import _native
from .errors import SpecError


class _OurEpoch(int):
    """Marks an epoch that the loader gave a sampler, so that a script's shows even if equal."""


class SamplerFeed:
    def __init__(self, sampler: Iterable[Any]) -> None:
        if not isinstance(sampler, Iterable) and not hasattr(sampler, "__getitem__"):
            raise SpecError(f"sampler must be an iterable of indices, not {sampler!r}")
        self.sampler = sampler
        self._indices: Iterator[Any] | None = None
        self._epoch_given = 0
        self._epoch_is_marked = False
        self._script_sets_epoch = False

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_indices": None}

    def set_epoch(self, epoch: int) -> None:
        if hasattr(self.sampler, "set_epoch"):
            # The mark must stay out of checkpoints: torch.load refuses classes it does not know.
            saves_epoch = hasattr(self.sampler, "state_dict")
            self.sampler.set_epoch(epoch if saves_epoch else _OurEpoch(epoch))
        self._epoch_given = epoch
        self._epoch_is_marked = isinstance(getattr(self.sampler, "epoch", None), _OurEpoch)

    def epoch_set_by_script(self) -> int | None:
        """Scripts call set_epoch on their own DistributedSampler, and the loader must follow."""
        epoch = getattr(self.sampler, "epoch", None)
        if not isinstance(epoch, int) or not hasattr(self.sampler, "set_epoch"):
            return None
        if isinstance(epoch, _OurEpoch):
            return None
        # Without the mark only a change shows, so after the first one the script rules for good.
        self._script_sets_epoch |= self._epoch_is_marked or epoch != self._epoch_given
        return epoch if self._script_sets_epoch else None

    def top_up(self, native: _native.Loader) -> None:
        while True:
            wanted, supplied = native.indices_wanted()
            if not wanted:
                return
            # An exception leaves this None, and the next call starts over and skips ahead.
            indices, self._indices = self._indices, None
            if indices is None or not supplied:
                indices = self._restart(epoch=native.save()[0], skip=supplied)
            chunk = list(islice(indices, wanted))
            try:
                packed = array("q", chunk).tobytes()
            except (TypeError, OverflowError) as error:
                raise SpecError(f"the sampler must give single dataset indices: {error}") from None
            native.supply_indices(packed, len(chunk) < wanted)
            self._indices = indices

    def _restart(self, epoch: int, skip: int) -> Iterator[Any]:
        # Without an `epoch` to read, we could not tell that we were overruling the script.
        if isinstance(getattr(self.sampler, "epoch", None), int):
            self.set_epoch(epoch)
        # An iterator cannot start over, so what it has given is gone already.
        return islice(self.sampler, 0 if isinstance(self.sampler, Iterator) else skip, None)
