"""What `pip install .` gives, and the wheel that `./dev wheel` makes of it."""

import json
import os
import re
import signal
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from daemons import Trainer, with_own_mounts
from installs import OPEN_ON_GPU, ROOT, Install, build_wheel, empty_build_folder
from object_stores.static import Static

pytestmark = [
    pytest.mark.plain_build_only,
    pytest.mark.skipif(Path("/run/feedd").exists(), reason="clients would use the system's daemon"),
]

GLIBC = re.compile(r"ld-linux.*|lib(c|dl|m|pthread|rt)\.so\.\d")


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, timeout=120, **options)


def libraries_in(maps):
    paths = map(Path, re.findall(r"/\S+\.so[.\d]*$", maps, re.MULTILINE))
    return {path for path in paths if not GLIBC.fullmatch(path.name)}


def libraries_of(pid):
    return libraries_in(Path(f"/proc/{pid}/maps").read_text())


@pytest.fixture(scope="module")
def plain_wheel():
    return build_wheel(empty_build_folder("test-wheel"))


@pytest.fixture(scope="module")
def wheel(plain_wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    output_of(sys.executable, ROOT / "client/python/wheel/bundle.py", plain_wheel, directory)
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
def bare_host(plain_wheel, build_cudart):
    """A command prefix that empties the libraries of this machine that feedd was built with."""
    linked = output_of("ldd", plain_wheel.parent / "daemon" / "feedd")
    known = output_of("/sbin/ldconfig", "-p")
    paths = re.findall(r"=> (/\S+)", linked) + re.findall(r"=> (/\S+/libcudart\.\S+)", known)
    hidden = {Path(path).resolve() for path in paths if not GLIBC.fullmatch(Path(path).name)}
    # Python and NumPy need a few of them. The memory maps show whose copy the daemon took.
    script = "import numpy; print(open('/proc/self/maps').read())"
    hidden -= libraries_in(output_of(sys.executable, "-c", script))
    hidden.add(build_cudart)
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


def test_pip_brings_the_daemon_along(plain_wheel, folder, tmp_path):
    install = Install(plain_wheel, tmp_path)
    with loading(install, folder) as (_, status):
        version = output_of(install.bin / "feedd", "--version", env=install.environment())
        assert version == f"feedd {status['version']}\n"
    assert (install.packages / "feedd" / "py.typed").exists()


def test_feedctl_starts_a_daemon_from_a_venv_that_is_not_active(install, folder):
    said = output_of(install.bin / "feedctl", "inspect", folder, env=install.environment())
    assert re.search(r"samples +50", said)


def test_the_wheel_is_small_and_its_tag_is_honest(wheel, install):
    assert wheel.stat().st_size < 20e6
    tag = re.search(r"-cp3\d+-abi3-manylinux_2_(\d+)_", wheel.name)
    assert tag, wheel.name
    patterns = ("feedd/*.so", "feedd/bin/*", "feedd.libs/*")
    binaries = [path for pattern in patterns for path in install.packages.glob(pattern)]
    versions = re.findall(r"Name: GLIBC_2\.(\d+)", output_of("readelf", "-V", *binaries))
    assert max(map(int, versions)) <= int(tag[1])


def test_the_wheel_has_the_real_cudart_and_no_other_cuda(install, wheel, build_cudart):
    names = [Path(name) for name in zipfile.ZipFile(wheel).namelist() if "licenses/" not in name]
    (cudart,) = [name for name in names if name.name.startswith("libcuda")]
    assert (install.packages / cudart).read_bytes() == build_cudart.read_bytes()
    assert bytes(build_cudart) not in (install.programs / "feedd").read_bytes()


def test_every_bundled_library_has_its_notice(install):
    (notices,) = install.packages.glob("feedd-*.dist-info/licenses/bundled")
    libraries = list(install.packages.glob("feedd*/**/lib*.so.*[0-9]"))
    assert len(libraries) > 10
    for library in libraries:
        soname = re.sub(r"-[0-9a-f]{8}\.so", ".so", library.name)
        assert "copyright" in (notices / f"{soname}.txt").read_text().lower()


def test_the_wheel_loads_with_its_own_libraries(install, bare_host, folder):
    with loading(install, folder, prefix=bare_host) as (_, status):
        libraries = libraries_of(status["engines"][0]["pid"])
    assert {library.parent for library in libraries} == {install.packages / "feedd.libs"}


def test_the_wheel_fetches_with_its_own_libraries(install, serve, certificate, tmp_path):
    (tmp_path / "x.txt").write_text("fetched")
    web = serve(Static(tmp_path, certificate=certificate))
    fetcher = install.programs / "feedd-fetch"
    environment = install.environment(**web.environment())
    assert output_of(fetcher, "cat", input=f"{web.url}/x.txt", env=environment) == "fetched"
    libraries = libraries_in(re.sub(r" \(0x.*", "", output_of("ldd", fetcher)))
    assert {path.parent.resolve() for path in libraries} == {install.packages / "feedd.libs"}
    assert "libcurl" not in output_of("ldd", install.programs / "feedd")


def test_the_wheel_checks_a_gpu(install, bare_host, simulator, tmp_path):
    environment = install.environment(LD_LIBRARY_PATH=simulator, CUDA_SIM_DIR=tmp_path)
    feedctl = [*bare_host, install.bin / "feedctl", "check-gpu", "--json"]
    paths = json.loads(output_of(*feedctl, env=environment))["paths"]
    assert [paths[name]["busy_consumer"]["outcome"] for name in ("ipc", "upload")] == ["passed"] * 2
    assert not (tmp_path / "violations").exists()


def test_the_engine_loads_the_bundled_cudart(install, bare_host, simulator, folder, tmp_path):
    """NVIDIA's runtime refuses the simulated driver, and the refusal shows that it ran."""
    (tmp_path / "libcuda.so.1").symlink_to(simulator / "libcuda.so.1")
    script = f"""{OPEN_ON_GPU}
stats = open_on_gpu({str(folder)!r}).stats()
print(stats["handoff"], stats["handoff_reason"])
"""
    variables = {"LD_LIBRARY_PATH": tmp_path, "CUDA_SIM_DIR": tmp_path}
    with loading(install, folder, script, bare_host, **variables) as (trainer, status):
        assert re.match(r"upload the engine cannot find the GPUs: .*\(cudaError", trainer.says())
        libraries = libraries_of(status["engines"][0]["pid"])
    assert [path.parent for path in libraries if "cudart" in path.name] == [install.programs]
