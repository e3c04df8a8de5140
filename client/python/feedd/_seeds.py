"""Checks that the ranks of a job shuffle with one seed, through their framework's key-value store.

Ranks run the same script, so their loaders are matched by call site and creation count. The daemon
cannot match them: it may be seeing a second loader or the next epoch's, so it only warns.
"""

from __future__ import annotations

import os
import sys
import traceback
import zlib
from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import Any

from ._ranks import process_group
from ._resume.variables import is_distributed_sampler, nested_samplers
from .errors import SpecError

_CALLERS = 6  # stack frames that identify a call site; outer ones differ on rank 0
_JAX_TIMEOUT_MS = 1000

_made_at: Counter[int] = Counter()
_shares_connection = False  # with the parent of this forked process


def _note_fork() -> None:
    global _shares_connection
    _shares_connection = bool(process_group() or _jax_state())


os.register_at_fork(after_in_child=_note_fork)


def _jax_state() -> Any:
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    return state if getattr(state, "client", None) else None


def _first_value(key: str, value: str, share: tuple[int, int]) -> str:
    """Stores `value` unless another rank has, and returns the stored value. Waits for no rank.

    If `share` differs from the framework's, the processes may be separate jobs: returns `value`.
    """
    with suppress(Exception):  # the store's host may have ended, or a later version have moved it
        if (group := process_group()) and share == (group.get_rank(), group.get_world_size()):
            store = group.distributed_c10d._get_default_store()
            return str(store.compare_set(key, "", value).decode())
        if (jax := _jax_state()) and share == (jax.process_id, jax.num_processes):
            with suppress(RuntimeError):  # the key exists
                jax.client.key_value_set(key, value)
            return str(jax.client.blocking_key_value_get(key, _JAX_TIMEOUT_MS))
    return value


class SeedCheck:
    """The seed check of one loader. Create it in the constructor, to note the call site."""

    def __init__(self) -> None:
        frames = islice(traceback.walk_stack(sys._getframe(1)), _CALLERS)
        place = zlib.crc32(str([(frame.f_code.co_name, line) for frame, line in frames]).encode())
        _made_at[place] += 1
        self._name = f"{place}.{_made_at[place]}"
        self._has_passed = False

    def check(self, seed: int, share: tuple[int, int], samples: int, owner: str) -> None:
        """Raises SpecError if another rank has another seed. Call it before a shuffled pass."""
        if self._has_passed or _shares_connection or share[1] == 1:
            return
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")  # the store survives restarts
        key = f"feedd/seed/{attempt}/{share[1]}/{samples}/{self._name}"
        rank, other_seed = map(int, _first_value(key, f"{share[0]} {seed}", share).split())
        if other_seed != seed and rank != share[0]:
            raise SpecError(
                f"rank {share[0]} has seed {seed} but rank {rank} has seed {other_seed}, so some "
                f"samples would repeat and others never come. Pass the same seed= to {owner} on "
                "every rank, without adding the rank: ranks get their own samples and draws anyway"
            )
        self._has_passed = True

    def check_sampler(self, sampler: Any) -> None:
        for each in nested_samplers(sampler):
            if is_distributed_sampler(each) and each.shuffle:
                owner = "DistributedSampler (or to Lightning's seed_everything)"
                self.check(int(each.seed), (each.rank, each.num_replicas), len(each.dataset), owner)
