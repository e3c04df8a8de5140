"""Saves a DataLoader's tuning spec, which describes the Loader that its next pass would use."""

from __future__ import annotations

from typing import Any

from torch.utils.data import Subset

from .. import _spec
from .._ranks import process_share
from .._sampling import DirectFeed
from ..errors import SpecError
from ..sources import Path
from .file_list import FileList
from .order import fixed_batch_size
from .plan import Epilogue


def save_spec(owner: Any, path: Path, epilogue: Epilogue | None = None) -> None:
    """Does not iterate the sampler, since that would advance the trainer's generator."""
    try:
        plan = owner._runner.plan(owner, epilogue)
        files = FileList(plan.folder.samples)
    except SpecError as reason:
        raise SpecError(f"only a loader on the native path can be tuned, and {reason}") from None
    size = fixed_batch_size(owner.batch_sampler) or owner._runner.leases.learnt_batch_size
    if not size:
        raise SpecError("the batch sampler's size is unknown: take a batch before save_spec")

    source = files.write_beside(_spec.absolute(path))
    spec = _spec.describe(plan.loader(owner, source, size, DirectFeed()))
    spec |= {"saved_by": "feedd.torch.DataLoader", "world_size": process_share()[1]}
    if not plan.daemon_runs_epilogue:
        spec["left_out"].append("what timm's prefetcher does to each batch")
    if isinstance(owner.dataset, Subset):
        spec["left_out"].append("the Subset, for which the whole folder stands in")
    _spec.save(spec, path)
