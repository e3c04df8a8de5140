"""Begins each pass of a DataLoader: in the daemon if it can do everything, or else in PyTorch."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any

from .._recording.iterators import warn_of_no_daemon
from .._seeds import SeedCheck
from ..errors import DaemonError, SpecError
from .leases import Lease, Leases
from .native_pass import NativePass
from .plan import Epilogue, Plan
from .progress import Progress
from .workers import restart_workers, start_workers

_log = logging.getLogger("feedd")


class PassRunner:
    """Methods take the DataLoader as `owner`."""

    def __init__(self, owner: Any) -> None:
        self.progress = Progress(owner)
        self.leases = Leases()
        self.needs_python = ""  # a reason that no pass may be native
        self._seed_check = SeedCheck()
        self._warnings: set[str] = set()

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            _log.warning("%s", message)

    def plan(self, owner: Any, epilogue: Epilogue | None) -> Plan:
        if self.needs_python:
            raise SpecError(self.needs_python)
        return Plan(owner, epilogue)

    def begin(self, owner: Any, epilogue: Epilogue | None = None) -> Iterator[Any]:
        """Only a NativePass applies `epilogue`."""
        try:
            self._seed_check.check_sampler(owner._index_sampler)
        except SpecError as error:  # which PyTorch lets pass
            self.warn(str(error))
        native = self._open_natively(owner, epilogue) if owner._iterator is None else None
        return self._begin_in_daemon(owner, *native) if native else self._begin_in_pytorch(owner)

    def _open_natively(self, owner: Any, epilogue: Epilogue | None) -> tuple[Plan, Lease] | None:
        """Draws nothing, so that PyTorch can still make the pass exactly as it would have."""
        try:
            plan = self.plan(owner, epilogue)
            return plan, self.leases.take(owner, plan)
        except DaemonError as error:
            warn_of_no_daemon(str(error))
        except Exception as error:  # if it is the script's fault, PyTorch will say so
            _log.info("PyTorch runs the dataset: %s", error)
            if owner.feedd_cache:
                self.warn(f"cache= has no effect, since PyTorch runs the dataset: {error}")
        self.leases.close_idle()
        return None

    def _begin_in_daemon(self, owner: Any, plan: Plan, lease: Lease) -> Iterator[Any]:
        order = self.progress.next_order(owner)
        # These are the calls of PyTorch's iterators, in their order, so that the draws match.
        order.open()
        if order.seed is None:
            order.seed = self.progress.draw_seed(owner)
            if owner.num_workers:
                order.open()
        if not plan.daemon_runs_epilogue:
            self.progress.note_trainer_draws()
        return NativePass(owner, plan, order, self.leases, lease)

    def _begin_in_pytorch(self, owner: Any) -> Any:
        order = self.progress.next_order(owner)
        if owner._iterator is not None:
            return restart_workers(owner, order)
        iterator = start_workers(owner, order)
        if order.seed is None:
            self.progress.keep_workers_seed(iterator._base_seed)
        if not owner.num_workers:
            self.progress.note_trainer_draws()
        elif owner.persistent_workers:
            owner._iterator = iterator
        return iterator
