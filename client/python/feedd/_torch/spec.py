"""Saves a DataLoader's tuning spec, which describes the Loader that its next pass would use."""

from __future__ import annotations

from typing import Any

from torch.utils.data import Subset

from .. import _spec
from .._ranks import process_share
from .._sampling import DirectFeed
from .._transforms.callables import Tail, name_of, split
from ..errors import SpecError
from ..sources import Path
from .catalog import Manifest, View
from .division import divide, obstacle
from .order import fixed_batch_size
from .runner import loader_for


def save_spec(owner: Any, path: Path) -> None:
    """Does not iterate the sampler, since that would advance the trainer's generator."""
    runner, view = owner._runner, View(owner.dataset)
    steps, rest = split(view.transform)
    tail = Tail(rest)
    if reason := obstacle(owner, steps, tail):
        raise SpecError(f"no crop comes before {reason}, so the daemon has no work to tune")
    size = fixed_batch_size(owner.batch_sampler)
    if not (size or runner.batch_size):
        raise SpecError("the batch sampler's size is unknown: take a batch before save_spec")

    manifest, may_mix = Manifest(view.samples), size is not None
    division = divide(
        view, steps, tail if rest else None, owner.collate_fn, manifest.has_labels, may_mix=may_mix
    )
    is_complete = division.is_whole and division.absorb(runner.epilogue)
    source = manifest.write_beside(_spec.absolute(path))
    loader = loader_for(owner, view, division, source, size or runner.batch_size, DirectFeed())
    spec = _spec.describe(loader)
    spec |= {"saved_by": "feedd.torch.DataLoader", "world_size": process_share()[1]}
    if rest:
        spec["left_out"].append(f"the Python steps from {name_of(rest[0])} on")
    elif not is_complete:
        spec["left_out"].append("what the trainer does to each batch, such as collate_fn")
    if isinstance(owner.dataset, Subset):
        spec["left_out"].append("the Subset, for which the whole folder stands in")
    _spec.save(spec, path)
