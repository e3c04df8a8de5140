"""Long rows and unpacked Arrow buffers count against the budgets."""

import os
import random
from pathlib import Path

import pytest
from daemons import wait_for
from loading import load
from shards import write_tar

import feedd

MIB = 2**20


def charged(daemon):
    return daemon.status()["budgets"]["memory"]["used"]


def spilled(daemon):
    descriptors = Path(f"/proc/{daemon.engine.pid}/fd").iterdir()
    files = [fd for fd in descriptors if "feedd-spill" in os.path.realpath(fd)]
    return sum(file.stat().st_blocks * 512 for file in files)


def with_long_rows(tmp_path, size):
    """Ten batches of 64. The second has three long rows, which opening does not come across."""
    rows = [random.Random(n).randbytes(size if n in (70, 71, 72) else 16) for n in range(640)]
    path = tmp_path / "a.tar"
    write_tar(path, [(f"{n:03}.bin", row) for n, row in enumerate(rows)])
    return load(path, 64, fields={"bin": feedd.Bytes()}, shuffle=False, prefetch=2), rows


def test_long_rows_are_charged_until_they_are_delivered(start_daemon, tmp_path):
    daemon = start_daemon(config="[node]\nmemory = 16M\n")
    loader, rows = with_long_rows(tmp_path, 3 * MIB)
    with loader:
        batches = iter(loader)
        assert next(batches)["bin"] == rows[:64]
        ring = daemon.streams()[0]["ring_bytes"]
        wait_for(lambda: spilled(daemon) >= 9 * MIB, "the long rows")
        assert ring + 9 * MIB <= charged(daemon) <= ring + 10 * MIB
        held = next(batches)
        wait_for(lambda: charged(daemon) == ring, "the share to come back")
        assert spilled(daemon) == 0
        assert held["bin"] == rows[64:128]
        assert [row for batch in batches for row in batch["bin"]] == rows[128:]
        for _ in range(3):
            assert [row for batch in loader for row in batch["bin"]] == rows
    wait_for(lambda: charged(daemon) == 0, "the loader's share to come back")


@pytest.mark.parametrize("section", ["node", "user"])
def test_long_rows_over_the_budget_are_refused(start_daemon, tmp_path, section):
    daemon = start_daemon(config=f"[{section}]\nmemory = 8M\n")
    loader, rows = with_long_rows(tmp_path, 3 * MIB)
    with loader:
        batches = iter(loader)
        assert next(batches)["bin"] == rows[:64]
        with pytest.raises(feedd.SpecError, match=rf"budget is 8.0 MiB.*\[{section}\] memory"):
            next(batches)
        assert spilled(daemon) <= charged(daemon) <= 8 * MIB
