"""What `pip install .`, `./dev wheel` and `./dev gpu-kit` give. One file, to build one wheel."""

import json
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import psutil
import pytest
from daemons import Trainer, has_ended, wait_for, with_own_mounts
from installs import OPEN_ON_GPU, ROOT, Install, build_wheel, empty_build_folder
from object_stores.static import Static

pytestmark = [
    pytest.mark.plain_build_only,
    pytest.mark.skipif(Path("/run/feedd").exists(), reason="clients would use the system's daemon"),
]

FROM_THE_HOST = re.compile(r"ld-.*|lib(c|dl|m|pthread|resolv|rt|gcc_s|stdc\+\+)[-.].*")


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, timeout=120, **options)


def libraries_in(maps):
    paths = map(Path, re.findall(r"/\S+\.so[.\d]*$", maps, re.MULTILINE))
    return {path for path in paths if not FROM_THE_HOST.fullmatch(path.name)}


def libraries_of(pid):
    return libraries_in(Path(f"/proc/{pid}/maps").read_text())


@pytest.fixture(scope="module")
def toolchain():
    if "FEEDD_WHEEL_TOOLCHAIN" not in os.environ or platform.machine() != "x86_64":
        pytest.skip("the wheel is built through ./dev, on x86-64")
    return Path(os.environ["FEEDD_WHEEL_TOOLCHAIN"])


@pytest.fixture(scope="module")
def wheel(toolchain, tmp_path_factory):
    directory, script = tmp_path_factory.mktemp("dist"), ROOT / "client/python/wheel/build_wheel.py"
    subprocess.run([sys.executable, script, toolchain, ROOT / "build/wheel", directory], check=True)
    (wheel,) = directory.iterdir()
    return wheel


@pytest.fixture(scope="module")
def install(wheel, tmp_path_factory):
    return Install(wheel, tmp_path_factory.mktemp("venv"))


@pytest.fixture(scope="module")
def simulator():
    if "FEEDD_TEST_BUILD" not in os.environ:
        pytest.skip("there is no simulator: run this through ./dev")
    return Path(os.environ["FEEDD_TEST_BUILD"]) / "tests" / "cuda"


@pytest.fixture(scope="module")
def build_cudart():
    return Path(output_of(sys.executable, ROOT / "common" / "find_cuda.py").splitlines()[1])


@pytest.fixture(scope="module")
def without_cudart(build_cudart):
    """A command prefix that empties this machine's copies of the CUDA runtime."""
    known = re.findall(r"=> (/\S+/libcudart\.\S+)", output_of("/sbin/ldconfig", "-p"))
    hidden = {Path(path).resolve() for path in known} | {build_cudart}
    return with_own_mounts(" && ".join(f"mount --bind /dev/null '{path}'" for path in hidden))


@contextmanager
def loading(install, folder, script="", prefix=(), **variables):
    """A trainer after one epoch, and the status of the daemon that it started."""
    epoch = f"loader = open_loader({str(folder)!r}); print(len(list(loader)), feedd.__file__)\n"
    environment = install.environment(**variables)
    python = install.bin / "python"
    with Trainer(epoch + script, prefix=prefix, python=python, env=environment) as trainer:
        assert trainer.says() == f"10 {install.packages}/feedd/__init__.py"
        # Each mount namespace has its own daemon.
        beside_it = ["nsenter", "--mount", f"--target={trainer.pid}"] if prefix else []
        feedctl = [*beside_it, install.bin / "feedctl", "status", "--json"]
        status = json.loads(output_of(*feedctl, env=environment))
        try:
            assert status["engines"][0]["streams"][0]["pid"] == trainer.pid
            assert Path(f"/proc/{status['pid']}/exe").readlink() == install.programs / "feedd"
            yield trainer, status
        finally:
            os.kill(status["pid"], signal.SIGTERM)


def test_pip_brings_the_daemon_along(folder, tmp_path):
    install = Install(build_wheel(empty_build_folder("test-wheel")), tmp_path)
    with loading(install, folder) as (_, status):
        version = output_of(install.bin / "feedd", "--version", env=install.environment())
        assert version == f"feedd {status['version']}\n"
    assert (install.packages / "feedd" / "py.typed").exists()


def test_feedctl_starts_a_daemon_from_a_venv_that_is_not_active(install, folder):
    said = output_of(install.bin / "feedctl", "inspect", folder, env=install.environment())
    assert re.search(r"samples +50", said)


def test_the_wheel_is_small_and_its_tag_is_honest(wheel, install):
    assert wheel.stat().st_size < 20e6
    assert wheel.name.endswith("-cp310-abi3-manylinux_2_28_x86_64.whl")
    patterns = ("feedd/*.so", "feedd/bin/*", "feedd.libs/*")
    binaries = [path for pattern in patterns for path in install.packages.glob(pattern)]
    versions = re.findall(r"Name: GLIBC_2\.(\d+)", output_of("readelf", "-V", *binaries))
    assert max(map(int, versions)) <= 28


def test_the_wheel_has_the_real_cudart_and_no_other_cuda(install, wheel, build_cudart):
    names = [Path(name) for name in zipfile.ZipFile(wheel).namelist() if "licenses/" not in name]
    (cudart,) = [name for name in names if name.name.startswith("libcuda")]
    assert (install.packages / cudart).read_bytes() == build_cudart.read_bytes()
    assert bytes(build_cudart) not in (install.programs / "feedd").read_bytes()


def test_every_bundled_library_has_its_notice_and_none_is_under_the_gpl(install):
    (notices,) = install.packages.glob("feedd-*.dist-info/licenses/bundled")
    rows = [line.split("\t") for line in (notices / "INDEX.tsv").read_text().splitlines()[1:]]
    libraries = [*install.packages.glob("feedd.libs/*"), *install.programs.glob("lib*")]
    sonames = {re.sub(r"-[0-9a-f]{8}\.so", ".so", library.name) for library in libraries}
    assert len(sonames) > 10 and sonames <= {row[0] for row in rows}
    assert not [name for name in sonames if re.match(r"lib(jbig|gomp|stdc|gcc|readline)", name)]
    for _, folder, licence, *_ in rows:
        assert not re.match("A?GPL", licence)
        assert any(path.stat().st_size > 100 for path in (notices / folder).rglob("*"))


def test_the_build_refuses_a_library_under_the_gpl(wheel, toolchain, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "client/python/wheel")
    write_notices, tools = import_module("notices").write_notices, import_module("toolchain")
    libraries = {"libgomp.so.1": (toolchain / "lib/libgomp.so.1").resolve()}
    with pytest.raises(SystemExit, match="may not hold libgomp, which is GPL"):
        write_notices(libraries, Path(), tools.Toolchain(toolchain), tmp_path)


def test_the_wheel_looks_for_nothing_where_it_was_built(install, toolchain):
    files = [*install.programs.iterdir(), *(install.packages / "feedd.libs").iterdir()]
    assert [path.name for path in files if bytes(toolchain) in path.read_bytes()] == []


def test_the_wheel_loads_with_its_own_libraries(install, folder):
    with loading(install, folder) as (_, status):
        libraries = libraries_of(status["engines"][0]["pid"])
    assert {library.parent for library in libraries} == {install.packages / "feedd.libs"}
    assert not [library for library in libraries if re.match("libcurl|libcrypto", library.name)]


def test_the_wheel_fetches_with_its_own_libraries(install, serve, certificate, tmp_path):
    (tmp_path / "x.txt").write_text("fetched")
    web = serve(Static(tmp_path, certificate=certificate))
    fetcher = install.programs / "feedd-fetch"
    environment = install.environment(**web.environment())
    assert output_of(fetcher, "cat", input=f"{web.url}/x.txt", env=environment) == "fetched"
    libraries = libraries_in(re.sub(r" \(0x.*", "", output_of("ldd", fetcher)))
    assert {path.parent.resolve() for path in libraries} == {install.packages / "feedd.libs"}
    assert "libcurl" not in output_of("ldd", install.programs / "feedd")


@pytest.mark.parametrize(
    "bundle", ["ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt", "ssl/elsewhere"]
)
def test_the_wheel_trusts_what_debian_and_rhel_trust(install, serve, certificate, tmp_path, bundle):
    (tmp_path / "greeting").write_text("hello")
    url = f"{serve(Static(tmp_path, certificate=certificate)).url}/greeting"
    setup = f"mount -t tmpfs none /etc && install -D '{certificate}' /etc/{bundle}"
    command = [*with_own_mounts(setup), install.programs / "feedd-fetch", "cat"]
    environment = install.environment()
    result = subprocess.run(command, input=url, env=environment, capture_output=True, text=True)
    if bundle == "ssl/elsewhere":
        assert result.returncode and "certificate" in result.stderr
    else:
        assert result.stdout == "hello", result.stderr


OLD_HOST_TRAINER = """
import hashlib, os, platform, sys, feedd
from feedd import transforms
steps = [transforms.RandomResizedCrop(24), transforms.ToTensor()]
options = {"batch_size": 5, "shuffle": True, "transform": steps, "output": "numpy", "timeout": 60}
with feedd.Loader(sys.argv[1], cache="encoded", **options) as loader:
    pixels = b"".join(images.tobytes() for _ in range(2) for images, _ in loader)
print(os.confstr("CS_GNU_LIBC_VERSION"), platform.python_version()[:4])
print(hashlib.sha256(pixels).hexdigest())
"""


def test_the_wheel_runs_on_the_oldest_host(install, toolchain, without, folder, daemon, tmp_path):
    """A root with only glibc 2.28, GCC's runtime and Python 3.10, and without Linux 5's calls."""
    root = tmp_path / "root"
    shutil.copytree(
        toolchain / "x86_64-conda-linux-gnu/sysroot/lib64", root / "lib64", symlinks=True
    )
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        (root / "lib64" / name).symlink_to(toolchain / "lib" / name)
    mounts = {path: path for path in ("/proc", "/sys", "/dev", str(toolchain))} | {"/data": folder}
    mounts |= {f"/site/{name}": install.packages / name for name in ("feedd", "feedd.libs")}
    for inside in [*mounts, "/tmp"]:
        (root / inside[1:]).mkdir(parents=True, exist_ok=True)
    setup = [f"mount --rbind '{outside}' '{root}{inside}'" for inside, outside in mounts.items()]
    # The daemon, which would linger, ends with the namespace of processes.
    isolated = [shutil.which("unshare"), "--pid", "--fork", "--mount-proc", "--root", root]
    old_kernel = without("openat2", "io_uring_setup", "close_range")
    python = [
        *with_own_mounts(" && ".join(setup)),
        *old_kernel,
        *isolated,
        toolchain / "bin/python",
    ]
    environment = install.environment(PYTHONPATH="/site", HOME="/tmp")
    old = output_of(*python, "-c", OLD_HOST_TRAINER, "/data", env=environment).split()
    ordinary = output_of(sys.executable, "-c", OLD_HOST_TRAINER, folder).split()
    assert old == ["glibc", "2.28", "3.10", ordinary[-1]]


def test_the_engine_loads_the_bundled_cudart(install, without_cudart, simulator, folder, tmp_path):
    """NVIDIA's runtime refuses the simulated driver, and the refusal shows that it ran."""
    (tmp_path / "libcuda.so.1").symlink_to(simulator / "libcuda.so.1")
    script = f"""{OPEN_ON_GPU}
stats = open_on_gpu({str(folder)!r}).stats()
print(stats["handoff"], stats["handoff_reason"])
"""
    variables = {"LD_LIBRARY_PATH": tmp_path, "CUDA_SIM_DIR": tmp_path}
    with loading(install, folder, script, without_cudart, **variables) as (trainer, status):
        assert re.match(r"upload the engine cannot find the GPUs: .*\(cudaError", trainer.says())
        libraries = libraries_of(status["engines"][0]["pid"])
    assert [path.parent for path in libraries if "cudart" in path.name] == [install.programs]


@pytest.fixture(scope="module")
def kit(wheel, tmp_path_factory):
    kit, tools = tmp_path_factory.mktemp("kit"), os.environ["FEEDD_KIT_TOOLS"]
    output_of(sys.executable, ROOT / "tests/gpu_kit/assemble.py", wheel, tools, kit)
    return kit


def run_kit(kit, folder, *flags, **variables):
    """Returns the exit status, each step's outcome and the report."""
    command = [sys.executable, kit / "run.py", "--quick", *flags]
    environment = Install.environment(OMP_NUM_THREADS=1, **variables)
    status = subprocess.run(command, cwd=folder, env=environment, timeout=200).returncode
    report = (folder / "feedd-gpu-report.md").read_text()
    print(report)
    rows = re.findall(r"^\| (.*?) \| (passed|skipped|\*\*FAILED\*\*) \|", report, re.MULTILINE)
    return status, dict(rows), report


def figures_under(heading, report):
    """A table's rows by their titles, each with the numbers that its other cells begin with."""
    section = report.split(f"## {heading}")[1].split("\n## ")[0]
    rows = [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("|")]
    return {
        title: [float(cell.split()[0].replace(",", "")) for cell in cells if cell]
        for title, *cells in rows[2:]
    }


def test_the_kit_runs_without_a_gpu(kit, tmp_path):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a GPU")
    status, steps, report = run_kit(kit, tmp_path)
    assert status == 0 and "NO GPU" in report and "not finished" not in report
    assert steps["check_gpu"] == steps["test_gpu"] == steps["ipc"] == "skipped"
    assert re.search(r"test_gpu .* 0 passed, 0 failed, \d\d skipped", report)
    rates, training = figures_under("Images a second", report), figures_under("ResNet-50", report)
    assert len(rates) == 3 and list(training) == ["Synthetic data (on the CPU)", *rates]
    assert all(len(row) == 2 and min(row) > 0 for row in rates.values())


def test_the_kit_labels_the_simulator_and_goes_on_past_a_failure(kit, simulator, tmp_path):
    (broken := tmp_path / "broken").mkdir()
    (broken / "torchvision.py").write_text("raise ImportError('hidden')")
    only = ["--only", "check_gpu", "ipc", "upload", "dataset_with_pytorch", "drop_in"]
    variables = {"LD_LIBRARY_PATH": simulator, "CUDA_SIM_DIR": tmp_path, "PYTHONPATH": broken}
    status, steps, report = run_kit(kit, tmp_path, *only, **variables)
    assert status == 1 and "**SIMULATED" in report and "ImportError: hidden" in report
    assert steps == {
        "host": "passed",
        "check_gpu (simulated)": "passed",
        "ipc (simulated)": "passed",
        "upload (simulated)": "passed",
        "dataset_with_pytorch (on the CPU)": "**FAILED**",
        "drop_in (on the CPU)": "**FAILED**",
    }
    rates = figures_under("Images a second", report)
    assert [title.endswith("(simulated)") for title in rates] == [True, True]
    assert not (tmp_path / "violations").exists()


def test_a_step_of_the_kit_that_hangs_or_dies_leaves_nothing_running(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "tests/gpu_kit")
    steps = import_module("kit.steps")
    monkeypatch.setattr(steps, "_PROCESSES", steps.multiprocessing.get_context("fork"))
    for ending, seconds, note in (
        ("wait", 1, "stopped after 1 s, its share of the time: raise --minutes"),
        ("kill $PPID", 60, "status -15"),
    ):
        began = time.monotonic()
        work = partial(os.system, f"sleep 100 & echo $!; {ending}")
        outcome = steps.run_step("step", work, seconds, tmp_path)
        assert outcome.status == "failed" and note in outcome.note and time.monotonic() < began + 30
        with suppress(psutil.NoSuchProcess):
            wait_for(
                partial(has_ended, psutil.Process(int(outcome.log))), "the step's child to end"
            )
