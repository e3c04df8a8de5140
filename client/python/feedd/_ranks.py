"""Finds this process's rank and world size."""

import logging
import os
import sys
from functools import cache
from typing import Any, NamedTuple

from ._frameworks import require
from .errors import SpecError

# The variables for a task's rank and for the number of tasks.
_MPI_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),  # Open MPI
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),  # MVAPICH
    ("PMI_RANK", "PMI_SIZE"),  # MPICH, Intel MPI, Cray
)
# These launchers give a rank and no count.
_RANK_VARIABLES = ("PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "PMI_ID")
# Slurm numbers its own steps, such as the batch script and salloc's shell, from here on.
_FIRST_SPECIAL_SLURM_STEP = 0xFFFFFFF0


class Task(NamedTuple):
    """This process's rank among the tasks of srun or mpirun, and the variable that revealed it."""

    rank: int
    tasks: int
    variable: str


def _from_environment(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise SpecError(f"${name} is {text!r}: correct it, or pass rank= and world_size=")
    return int(text) if text else None


def _slurm_task() -> Task | None:
    """A batch script or an interactive shell is one process, whatever its allocation holds."""
    rank, step = _from_environment("SLURM_PROCID"), _from_environment("SLURM_STEP_ID")
    if rank is None or "SLURM_PTY_PORT" in os.environ or (step or 0) >= _FIRST_SPECIAL_SLURM_STEP:
        return None
    if tasks := _from_environment("SLURM_STEP_NUM_TASKS"):
        return Task(rank, tasks, "SLURM_STEP_NUM_TASKS")
    if rank == 0 and step is None and "SLURM_JOB_ID" in os.environ:
        return None
    return Task(rank, _from_environment("SLURM_NTASKS") or 1, "SLURM_NTASKS")


def _launcher_task() -> Task | None:
    """MPI comes first: inside an allocation, its tasks inherit Slurm's variables."""
    for rank_variable, size_variable in _MPI_VARIABLES:
        if tasks := _from_environment(size_variable):
            return Task(_from_environment(rank_variable) or 0, tasks, size_variable)
    if (task := _slurm_task()) and task.tasks > 1:
        return task
    for variable in _RANK_VARIABLES:
        if rank := _from_environment(variable):
            return Task(rank, rank + 1, variable)
    return None


def process_group() -> Any:
    """torch.distributed, if it is initialised."""
    distributed = sys.modules.get("torch.distributed")
    is_ready = distributed and distributed.is_available() and distributed.is_initialized()
    return distributed if is_ready else None


def _infer(asks_jax: bool) -> tuple[int | None, int | None, str]:
    if distributed := process_group():
        return distributed.get_rank(), distributed.get_world_size(), "torch.distributed"
    if asks_jax and (jax := require("jax", 'output="jax"')).process_count() > 1:
        return jax.process_index(), jax.process_count(), "JAX"
    return _from_environment("RANK"), _from_environment("WORLD_SIZE"), "$RANK and $WORLD_SIZE"


@cache
def _log_once(rank: int, world_size: int, origin: str) -> None:
    logging.getLogger("feedd").info("rank %d of %d, from %s", rank, world_size, origin)


def resolve_share(
    rank: int | None, world_size: int | None, *, asks_jax: bool = False
) -> tuple[int | None, int]:
    """Returns (rank, world_size). The rank is None if only the size is known, as in Lightning.

    `asks_jax` starts JAX's backend, after which `jax.distributed.initialize` fails.
    """
    if world_size == 1 and rank is None:
        rank = 0
    if rank is not None and world_size is not None:
        return rank, world_size

    found_rank, found_size, origin = _infer(asks_jax)
    if world_size is not None and found_size not in (None, world_size):
        raise SpecError(f"world_size is {world_size}, but {found_size} by {origin}: pass rank= too")
    rank = found_rank if rank is None else rank
    if world_size is None:
        world_size = 1 if found_size is None else found_size
    if rank is None and world_size > 1:
        return None, world_size
    _log_once(rank or 0, world_size, origin if found_size else "the defaults")
    return rank or 0, world_size


def unranked_task(world_size: int | None) -> Task | None:
    """The launcher's task, if there are several and nothing else gives a world size; else None."""
    if world_size is not None or _infer(asks_jax=False)[1] is not None:
        return None
    task = _launcher_task()
    return task if task and task.tasks > 1 else None


def refuse_unranked(task: Task) -> SpecError:
    """The error for a task with no rank. Tasks may be separate runs, so feedd does not guess."""
    return SpecError(
        f"${task.variable} shows that this process is one of several tasks, and nothing gives it "
        "a rank, so every task would get the same samples. To shard them, pass rank= and "
        "world_size=, set $RANK and $WORLD_SIZE, or initialise torch.distributed or "
        "jax.distributed before the first batch. For all samples in each task, pass world_size=1"
    )


def process_share() -> tuple[int, int]:
    """The best known rank and world size of this process, for loaders that do not shard."""
    if task := unranked_task(None):
        return task.rank, task.tasks
    rank, world_size = resolve_share(None, None)
    return rank or 0, world_size


def guess_share() -> tuple[int, int]:
    """Like process_share(), but logs nothing, for a loader that only shows its rank."""
    if task := unranked_task(None):
        return task.rank, task.tasks
    rank, world_size, _ = _infer(asks_jax=False)
    return rank or 0, world_size or 1
