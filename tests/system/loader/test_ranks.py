"""Finding the rank: from JAX, and under Slurm and MPI."""

import subprocess
import sys

import pytest
import torch
from loading import ids, load
from torch.utils.data import DistributedSampler
from torchvision.datasets import ImageFolder

import feedd
from feedd.torch import DataLoader

pytestmark = pytest.mark.plain_build_only

ALLOCATION = {"SLURM_JOB_ID": 7, "SLURM_NTASKS": 2}
STEP = {**ALLOCATION, "SLURM_PROCID": 0, "SLURM_STEP_ID": 0}
SEVERAL_TASKS = {
    "srun": {**STEP, "SLURM_STEP_NUM_TASKS": 2},
    "srun, with no count for the step": STEP,
    "Open MPI": {"OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 2},
    "MPICH": {"PMI_RANK": 1, "PMI_SIZE": 2},
    "MVAPICH": {"MV2_COMM_WORLD_RANK": 0, "MV2_COMM_WORLD_SIZE": 2},
    "PMIx": {"PMIX_RANK": 1},
    "mpirun in sbatch": {**ALLOCATION, "SLURM_PROCID": 0, "PMI_RANK": 0, "PMI_SIZE": 2},
}
ONE_PROCESS = {
    "sbatch": {**ALLOCATION, "SLURM_PROCID": 0},
    "salloc": ALLOCATION,
    "salloc's interactive step": {**STEP, "SLURM_STEP_ID": 0xFFFFFFFA},
    "srun --pty": {**STEP, "SLURM_STEP_NUM_TASKS": 2, "SLURM_PTY_PORT": 1},
    "srun -n 1": {**STEP, "SLURM_STEP_NUM_TASKS": 1},
    "mpirun -n 1": {**STEP, "OMPI_COMM_WORLD_RANK": 0, "OMPI_COMM_WORLD_SIZE": 1},
}


@pytest.fixture
def launch(monkeypatch):
    return lambda variables: [monkeypatch.setenv(*map(str, pair)) for pair in variables.items()]


@pytest.mark.parametrize("launcher", SEVERAL_TASKS)
def test_several_tasks_must_shard_or_opt_out(folder, launch, launcher):
    launch(SEVERAL_TASKS[launcher])
    for options in {}, {"rank": 0}, {"sampler": range(9)}:
        with pytest.raises(feedd.SpecError, match=r"pass rank= and world_size=.*pass world_size=1"):
            ids(load(folder, **options))
    assert ids(load(folder, world_size=1)) == [*range(50)]
    assert ids(load(folder, 25, rank=1, world_size=2)) == [*range(25, 50)]
    sampler = DistributedSampler(range(50), 2, 1, shuffle=False)
    assert ids(load(folder, sampler=sampler)) == [*range(1, 50, 2)]


@pytest.mark.parametrize("launcher", ONE_PROCESS)
def test_one_process_in_an_allocation_gets_everything(folder, launch, launcher):
    launch(ONE_PROCESS[launcher])
    assert ids(load(folder)) == [*range(50)]


def test_the_rank_may_come_after_the_loader_is_opened(folder, launch):
    """As under Lightning, which sets up its group in fit()."""
    launch(SEVERAL_TASKS["srun"])
    loader = load(folder, 25)
    assert (len(loader.dataset.classes), len(loader)) == (5, 1)
    launch({"RANK": 1, "WORLD_SIZE": 2})
    assert ids(loader) == [*range(25, 50)]


def test_the_drop_in_shards_nothing_and_tasks_draw_apart(folder, launch):
    batches = []
    for rank in 0, 1:
        launch({"PMI_RANK": rank, "PMI_SIZE": 2})
        torch.manual_seed(0)
        batches += DataLoader(ImageFolder(folder, feedd.transforms.RandomCrop(4)), 50)
    (first, labels), (second, other_labels) = batches
    assert labels.tolist() == other_labels.tolist() and first.tolist() != second.tolist()


def test_jax_is_asked(folder, launch, monkeypatch):
    import jax

    launch(SEVERAL_TASKS["srun"])
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "process_index", lambda: 1)
    loader = load(folder, 25, output="jax")
    assert (len(loader), ids(loader)) == (1, [*range(25, 50)])


def test_jax_can_still_be_initialised_after_a_loader_is_set_up(folder):
    script = """
import sys, feedd, jax._src.xla_bridge as bridge
loader = feedd.Loader(sys.argv[1], batch_size=8, output="jax")
loader.set_epoch(len(loader.dataset.classes))
loader.load_state_dict(loader.state_dict())
assert not bridge.backends_are_initialized()
"""
    subprocess.run([sys.executable, "-c", script, folder], check=True)
