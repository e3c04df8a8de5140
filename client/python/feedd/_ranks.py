"""Which share of the data is this process's."""

import logging
import os
import sys
from functools import cache

from .errors import SpecError


def _from_environment(name: str, default: int | None) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise SpecError(f"${name} is {text!r}: correct it, or pass rank= and world_size=")
    return int(text) if text else default


def _infer() -> tuple[int | None, int | None, str]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size(), "torch.distributed"
    rank, world_size = _from_environment("RANK", None), _from_environment("WORLD_SIZE", None)
    return rank, world_size, "$RANK and $WORLD_SIZE"


@cache
def _log_once(rank: int, world_size: int, origin: str) -> None:
    logging.getLogger("feedd").info("rank %d of %d, from %s", rank, world_size, origin)


def resolve_share(rank: int | None, world_size: int | None) -> tuple[int | None, int]:
    """The rank is None if it cannot be known yet: Lightning sets $WORLD_SIZE but no $RANK."""
    if world_size == 1 and rank is None:
        rank = 0
    if rank is not None and world_size is not None:
        return rank, world_size

    found_rank, found_size, origin = _infer()
    if world_size is not None and found_size not in (None, world_size):
        raise SpecError(f"world_size is {world_size}, but {found_size} by {origin}: pass rank= too")
    rank = found_rank if rank is None else rank
    if world_size is None:
        world_size = 1 if found_size is None else found_size
    if rank is None and world_size > 1:
        return None, world_size
    _log_once(rank or 0, world_size, origin if found_size else "the defaults")
    return rank or 0, world_size
