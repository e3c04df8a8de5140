"""Resumed runs against an unbroken one, in each framework and sampler mode."""

import json
import os
import subprocess
import sys

import pytest
import resume_matrix
from resume_matrix import CELLS, SAVES

pytestmark = pytest.mark.plain_build_only


@pytest.fixture(scope="module")
def results(shared_daemon, tmp_path_factory):
    """By world size, each rank's cells."""
    folder = tmp_path_factory.mktemp("matrix")
    settings = {"FEEDD_RUNTIME_DIR": str(shared_daemon.directory), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, resume_matrix.__file__, folder]
    subprocess.run(command, env=os.environ | settings, cwd=folder, check=True)
    return {
        size: [json.loads((folder / f"{size}-{rank}.json").read_text()) for rank in range(size)]
        for size in (1, 2)
    }


@pytest.mark.parametrize("world_size", [1, 2])
@pytest.mark.parametrize("cell", CELLS)
def test_a_resumed_run_is_the_rest_of_the_unbroken_run(results, cell, world_size):
    """Samples and pixels, on every rank, to the end of the epoch after the one that was cut."""
    ranks = [cells[cell] for cells in results[world_size]]
    for rank in ranks:
        assert "error" not in rank, rank["error"]
        for save in SAVES:
            done, resumed = rank["resumed"][save]
            assert resumed and resumed == rank["whole"][done:], save
    if world_size == 2:
        assert ranks[0]["whole"] != ranks[1]["whole"]
