"""What a Loader hands to a training loop: its iterator, and stand-ins for samplers."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._lock import Lock
from ._stream import Stream
from .batch import Batch
from .errors import SpecError

if TYPE_CHECKING:
    from .loader import Loader

_OUT_OF_DATE = (
    "this iterator is out of date: a newer pass, a loaded state or a change of rank or process "
    "replaced it"
)


class Pass(Iterator[Batch]):
    """An iterator over one epoch. It starts at the first `next`, since frameworks call `set_epoch`
    after `iter`.
    """

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._stream: Stream | None = None
        self._number = 0
        self._finished = False
        self._lock = Lock()  # threads may share an iterator

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Batch:
        """Kept as one function, since every Python call here adds to each batch's latency."""
        with self._lock:
            loader, stream = self._loader, self._stream
            if self._finished:
                raise StopIteration
            if stream is None:
                stream, self._number = loader._begin_pass()
                self._stream = stream
                if loader._steps is not None:  # workers end with their iterator, as in PyTorch
                    weakref.finalize(self, loader._steps.end_pass, self._number).atexit = False
            if self._number != loader._pass_number:
                raise SpecError(_OUT_OF_DATE)
            if stream.cuda is not None:
                stream.follow_cuda_stream()
            if loader._mixing is not None:
                loader._follow_mixing()
            if (feed := loader._feed) is not None:
                stream.native.end_step()
                feed.top_up(stream)
            if (steps := loader._steps) is not None:
                steps.await_next(stream)
            batch = stream.native.next(stream.recipe)
            if feed is not None:
                feed.takes += 1
            if batch is None:
                self._finished = True
                if steps is not None:
                    steps.end_pass(self._number)
                raise StopIteration
            loader._last_place = batch._place
            if steps is not None:
                batch = steps.finish(stream, batch)
                stream.native.begin_step()
            return batch


class SamplerView:
    """`loader.sampler`: where Lightning, timm and most scripts set the epoch."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def __len__(self) -> int:
        """This rank's samples in an epoch, rounded up as DistributedSampler does."""
        if self._loader._feed is not None:
            return len(self._loader._feed.sampler)  # type: ignore[arg-type]
        self._loader._refuse_endless()
        stream = self._loader._open_share(need_rank=False)
        return -(-(self._loader._epoch_size or len(stream.dataset)) // stream.share.world_size)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or self._loader._feed is None:
            raise AttributeError(name)
        return getattr(self._loader._feed.sampler, name)


@dataclass(frozen=True)
class BatchSamplerView:
    sampler: SamplerView
    batch_size: int
    drop_last: bool
