"""What happened to the images of one batch. It travels to the trainer with the batch."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


class CallSite(NamedTuple):
    """A call that needed an image's pixels, and the line of the script that led to it."""

    call: str
    file: str
    line: int


@dataclass
class Counts:
    samples: int = 0  # 0 if the batch has no known size
    images: int = 0  # that were recorded at all
    recorded: int = 0  # of those, the ones that stayed so until they were tensors
    made_real: Counter[CallSite] = field(default_factory=Counter)  # the others
    converted: int = 0  # real images whose steps to a tensor were merged into one
    bytes_read: int = 0  # of the files that the daemon decoded
    decode_ns: int = 0  # the daemon's time
    transform_ns: int = 0
    no_daemon: str = ""  # why Pillow had to do the daemon's work
