"""feedctl check-gpu, on the CUDA simulator. Its figures mean nothing there."""

import json
import re
import subprocess

import pytest
from daemons import feedctl, program

pytest_plugins = ["simulator"]

CHECKS = ("opens", "busy_consumer", "engine_killed", "client_killed")


def check_gpu(machine, tmp_path, *flags, **settings):
    environment = machine.environment(TMPDIR=tmp_path, **settings)
    command = [program("feedctl"), "check-gpu", *flags]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert not list(tmp_path.iterdir())
    return result


@pytest.mark.plain_build_only
def test_each_path_passes_and_is_measured(machine, tmp_path):
    result = check_gpu(machine, tmp_path, "--json", "--device", "1")
    report = json.loads(result.stdout)
    assert result.returncode == 0 and report["passed"], report
    assert (report["device"], report["pci_bus_id"]) == (1, "FEED:02:00.0")
    for name, context_bytes in (("ipc", 16 << 20), ("upload", 0)):
        path = report["paths"][name]
        assert [path[check]["outcome"] for check in CHECKS] == ["passed"] * 4
        assert path["bytes_per_second"] > 0 and path["plain_bytes_per_second"] > 0
        assert 0 <= path["overlap"] <= 1 and path["context_bytes"] == context_bytes
    gds = report["paths"]["gds"]
    if (machine.libraries / "libcufile.so.0").exists():
        assert [gds[check]["outcome"] for check in CHECKS[:3]] == ["passed"] * 3
        assert gds["mode"]["outcome"] == "direct" and gds["bytes_per_second"] > 0


@pytest.mark.plain_build_only
def test_it_fails_where_waiting_does_not_work(machine, tmp_path):
    result = check_gpu(machine, tmp_path, skip="cuEventQuery", gds="unsupported")
    assert result.returncode == 1
    assert len(re.findall("busy consumer +failed: batch .* other bytes", result.stdout)) == 2
    assert re.search(r"gds\n +opens +unavailable: .*(its driver|without cufile.h)", result.stdout)
    machine.take_violations()


def test_an_exclusive_gpu_passes_on_upload_alone(machine, tmp_path):
    result = check_gpu(machine, tmp_path, exclusive=1)
    assert result.returncode == 0, result.stdout + result.stderr
    for line in ("opens +unavailable: .*exclusive", "copy bandwidth .* GB/s", "3 passed, 0 failed"):
        assert re.search(line, result.stdout), result.stdout


def test_it_says_when_there_is_no_such_gpu(machine):
    result = feedctl("check-gpu", "--device", 5, env=machine.environment())
    assert result.returncode == 1 and "there is no cuda:5" in result.stderr
