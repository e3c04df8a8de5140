"""Keeps a DataLoader's streams open from one native pass to the next."""

from __future__ import annotations

import weakref
from operator import length_hint
from typing import Any, NamedTuple

from .._sampling import DirectFeed
from ..loader import Loader
from .file_list import FileList
from .order import fixed_batch_size
from .plan import Plan

_GUESSED_BATCH_SIZE = 1  # to learn whether the daemon takes the job, before the sampler is read


class Lease(NamedTuple):
    """An open Loader that one pass has to itself."""

    loader: Loader
    indices: DirectFeed
    purpose: object  # equal for Loaders that would do the same


class Leases:
    def __init__(self) -> None:
        self.learnt_batch_size = 0  # that of a batch sampler's first batch
        self._files: FileList | None = None
        self._idle: list[Lease] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Leases, ()

    def learn_batch_size(self, owner: Any, first_batch: Any) -> bool:
        """Returns True if the batch size was a guess until now, so that a new lease is due."""
        if fixed_batch_size(owner.batch_sampler) or self.learnt_batch_size:
            return False
        self.learnt_batch_size = length_hint(first_batch)
        return True

    def take(self, owner: Any, plan: Plan) -> Lease:
        """Reuses a matching idle Loader, or opens one. Overlapping passes need one each."""
        if self._files is None or not self._files.lists(plan.folder.samples):
            self._files = FileList(plan.folder.samples)
        size = fixed_batch_size(owner.batch_sampler) or self.learnt_batch_size
        indices = DirectFeed()
        wanted = plan.loader(owner, self._files.write(), size or _GUESSED_BATCH_SIZE, indices)
        purpose = wanted._options, wanted._device, plan.mixer
        while self._idle:
            if (idle := self._idle.pop()).purpose == purpose:
                return idle
            idle.loader.close()
        wanted._open()
        return Lease(wanted, indices, purpose)

    def lend(self, lease: Lease, borrower: object) -> weakref.finalize[Any, Any]:
        """The lease comes back when `borrower` is freed, or when the result is called."""
        return weakref.finalize(borrower, self._idle.append, lease)

    def close_idle(self) -> None:
        while self._idle:
            self._idle.pop().loader.close()
