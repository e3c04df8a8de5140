"""Which way batches take to the GPU, what limits them, and machines that have no GPU."""

import contextlib
import ctypes
import json
import os
import re
import uuid

import psutil
import pytest
from daemons import feedctl, open_loader, wait_for
from installs import FEEDCTL
from sysfs_trees import two_socket_host

import feedd

pytest_plugins = ["simulator"]

# The engine's settings, the trainer's, and the reason.
OBSTACLES = {
    "exclusive": ({"exclusive": 1}, {"exclusive": 1}, "exclusive mode"),
    "mps": ({}, {"mps": 1}, "MPS"),
    "refused": ({"ipc": "refuse"}, {}, "cannot open the trainer's device memory"),
    "detached": ({"ipc": "detached"}, {}, "did not arrive"),
    "unseen": ({"CUDA_VISIBLE_DEVICES": "1"}, {}, "does not see this GPU"),
    "old driver": ({"driver_version": 11080}, {"driver_version": 11080}, "InsufficientDriver"),
    "engine out of memory": ({"fail": "cudaSetDevice:1:2"}, {}, "out of memory"),
}

OPEN_AND_REPORT = """
free = gpu().free_bytes()
loader = gpu_loader(**OPTIONS)
same(loader, host_loader())
stats = loader.stats()
if stats["handoff"] == "upload":
    until(lambda: free - gpu().free_bytes() == stats["device_bytes"])
pause(*(stats[key] for key in ("handoff", "pinned_bytes", "device_bytes", "handoff_reason")))
"""


def has_driver():
    with contextlib.suppress(OSError):
        return bool(ctypes.CDLL("libcuda.so.1"))
    return False


no_driver = pytest.mark.skipif(has_driver(), reason="there is an NVIDIA driver")


def choice_of(machine, settings=None, **options):
    """The path and the reason, on which the loader and the daemon must agree."""
    trainer = machine.start(OPEN_AND_REPORT, settings, OPTIONS=options)
    path, pinned, device, reason = trainer.says().split(" ", 3)
    (stream,) = wait_for(lambda: len(s := machine.daemon.streams()) == 1 and s, "one stream")
    assert (stream["handoff"], stream["handoff_reason"]) == (path, reason)
    assert (stream["pinned_bytes"], stream["device_bytes"]) == (int(pinned), int(device))
    assert int(pinned) > 5 * 8 * 3 * 40 * 48 and int(device) == 2 << 20
    assert f"{path}, since {reason}" in feedctl("status", env=machine.environment()).stdout
    return path, reason


def test_ipc_is_chosen_where_it_works(machine):
    assert choice_of(machine) == ("ipc", "the handshake passed")


def test_a_stream_goes_to_the_node_that_cuda_names(machine, tmp_path):
    two_socket_host(tmp_path)
    machine.stop_daemon()
    machine.start_daemon(FEEDD_SYSFS_ROOT=str(tmp_path))
    machine.start(OPEN_AND_REPORT, {"numa": "1,0"}, OPTIONS={}).says()
    topo = json.loads(feedctl("topo", "--json", env=machine.environment()).stdout)
    (stream,) = topo["engines"][0]["streams"][:1]
    assert (stream["node"], stream["reason"]) == (1, "its GPU is there, says CUDA")


def test_upload_can_be_forced_and_keeps_the_engine_out_of_cuda(machine):
    assert choice_of(machine, handoff="upload") == ("upload", "it was asked for")
    assert machine.lines(f"calls.{machine.daemon.engine.pid}") == []


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_upload_is_chosen_with_the_reason(machine, obstacle):
    engine, trainer, expected = OBSTACLES[obstacle]
    machine.start_daemon(**engine)
    path, reason = choice_of(machine, trainer)
    assert path == "upload" and expected in reason
    if obstacle not in ("refused", "detached"):
        assert machine.gpus_used_by(machine.daemon.engine.pid) == []


@pytest.mark.parametrize("obstacle", ["exclusive", "detached"])
def test_forcing_ipc_past_an_obstacle_is_an_error_that_frees_all(machine, obstacle):
    engine, trainer, expected = OBSTACLES[obstacle]
    machine.start_daemon(**engine)
    script = """
    free = gpu().free_bytes()
    with failure(feedd.SpecError, f"ipc hand-off cannot work here.*{REASON}"):
        len(gpu_loader(handoff="ipc"))
    assert gpu().free_bytes() == free
    """
    machine.run(script, trainer, REASON=expected)


@pytest.mark.plain_build_only
@pytest.mark.skipif(os.path.exists("/run/feedd"), reason="clients would use the system's daemon")
def test_a_private_daemon_sees_gpus_that_its_first_client_does_not(machine, tmp_path):
    for library in machine.plain_libraries.glob("libcuda*.so.*"):
        if library.is_file():
            (tmp_path / library.name).symlink_to(library)
    (tmp_path / "machine").symlink_to(machine.directory)
    script = """
    import json, subprocess
    del os.environ["FEEDD_RUNTIME_DIR"]
    loader = gpu_loader()
    same(loader, host_loader())
    status = json.loads(subprocess.check_output([FEEDCTL, "status", "--json"]))
    pause(loader.stats()["handoff"], status["pid"], status["engines"][0]["pid"])
    """
    job = {"libraries": tmp_path, "SLURM_JOB_ID": uuid.uuid4().hex}
    ranks = (
        machine.start(script, {**job, "CUDA_VISIBLE_DEVICES": gpu}, FEEDCTL=str(FEEDCTL))
        for gpu in "10"
    )
    first, second = (rank.says().split() for rank in ranks)
    psutil.Process(int(first[1])).terminate()
    assert first == second and first[0] == "ipc"
    assert machine.gpus_used_by(int(first[2])) == [1, 0]


@pytest.mark.parametrize(
    ("flag", "size", "figures"),
    [
        ("--pinned-memory", "1.5M", r"0\.6 MiB of pinned memory, others use 1\.2 MiB, .* is 1\.5"),
        ("--device-memory", "5MiB", r"2\.0 MiB of this GPU's memory, others use 4\.0 MiB, .* 5\.0"),
    ],
)
def test_a_budget_refuses_with_the_figures_until_there_is_room(machine, flag, size, figures):
    machine.start_daemon(flag, size)
    script = """
    first, second, third = gpu_loader(), gpu_loader(handoff="upload"), gpu_loader()
    len(first), len(second)
    with failure(feedd.SpecError, f"{FIGURES}.*{FLAG}"):
        len(third)
    assert len(host_loader()) == 7
    if FLAG == "--device-memory":
        assert len(gpu_loader(device="cuda:1")) == len(pinned_loader()) == 7
    else:
        with failure(feedd.SpecError, FLAG):
            len(pinned_loader())
    first.close()
    same(third, host_loader())
    """
    machine.run(script, FLAG=flag, FIGURES=figures)


def test_the_device_budget_defaults_to_a_quarter_of_the_gpu(machine):
    script = """
    with failure(feedd.SpecError, r"the budget is 16\\.0 MiB"):
        len(gpu_loader(transform=transforms.Resize((512, 512))))
    """
    machine.run(script, {"memory_mb": 64})


def test_a_full_gpu_is_an_error_that_says_what_to_change(machine, handoff):
    machine.start_daemon("--device-memory", "1G", memory_mb=64)
    script = """
    with failure(feedd.DaemonError, "62 MiB on the GPU .try a lower prefetch.: out of memory"):
        len(gpu_loader(handoff=HANDOFF, transform=transforms.Resize((512, 1024))))
    same(gpu_loader(handoff=HANDOFF), host_loader())
    """
    machine.run(script, {"memory_mb": 64}, HANDOFF=handoff)


@no_driver
def test_an_engine_with_the_real_runtime_and_no_driver_leaves_it_to_upload(machine, tmp_path):
    machine.start_daemon(libraries=tmp_path)
    path, reason = choice_of(machine)
    assert path == "upload" and "cudaErrorInsufficientDriver" in reason


@no_driver
def test_without_a_driver_a_gpu_is_a_clear_error(machine, folder, tmp_path):
    with pytest.raises(feedd.SpecError, match=r'PyTorch sees none.*device="cpu"'):
        open_loader(folder, device="cuda", output="torch")
    with pytest.raises(feedd.SpecError, match="JAX has no cuda:0"):
        open_loader(folder, device="cuda", output="jax")
    script = """
    Gpu.__init__ = lambda self, index: None
    with failure(feedd.SpecError, "cannot put batches on a GPU: there is no NVIDIA driver"):
        len(gpu_loader())
    """
    machine.run(script, {"libraries": tmp_path})


@no_driver
@pytest.mark.parametrize("output", ["torch", "numpy"])
def test_without_a_driver_pin_memory_is_only_a_warning(folder, caplog, output):
    loader = open_loader(folder, pin_memory=True, output=output)
    assert sum(len(batch.ids) for batch in loader) == 50
    assert loader.stats()["handoff"] == "host"
    assert len(re.findall("pin_memory has no effect: .*NVIDIA driver", caplog.text)) == 1


def test_a_gpu_that_does_not_exist_is_named(machine):
    script = """
    Gpu.__init__ = lambda self, index: None
    with failure(feedd.SpecError, "there is no cuda:2, as this process sees 2 GPUs"):
        len(gpu_loader(device="cuda:2"))
    """
    machine.run(script)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"device": "cuda:x"}, "device must be"),
        ({"device": "cuda", "output": "numpy"}, "NumPy has no arrays on a GPU"),
        ({"handoff": "ipc"}, 'handoff= is for device="cuda"'),
        ({"device": "cuda", "handoff": "dma"}, "handoff"),
        ({"normalize_on_device": True, "output": "jax"}, 'needs output="torch"'),
    ],
)
def test_options_that_make_no_sense(folder, options, complaint):
    with pytest.raises(feedd.SpecError, match=complaint):
        feedd.Loader(folder, batch_size=4, **options)
