"""libfeedd as a C programmer finds it installed."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from daemons import PROGRAM_SOURCES

ROOT = Path(__file__).resolve().parents[3]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]

pytestmark = pytest.mark.plain_build_only


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def stage():
    if "FEEDD_TEST_BUILD" not in os.environ:
        pytest.skip("there is no installed tree: run this through ./dev")
    return Path(os.environ["FEEDD_TEST_BUILD"]) / "stage"


@pytest.fixture(scope="module")
def use_library(stage, tmp_path_factory):
    environment = {**os.environ, "PKG_CONFIG_PATH": str(stage / "lib" / "pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "feedd", env=environment).split()
    program = tmp_path_factory.mktemp("c") / "use_library"
    source = PROGRAM_SOURCES / "use_library.c"
    output_of("cc", *STRICT, "-o", program, source, *flags, f"-Wl,-rpath,{stage}/lib")
    return program


def test_exports_equal_the_header_and_the_version_script(stage):
    header = (stage / "include" / "feedd" / "feedd.h").read_text()
    declared = set(re.findall(r"^FEEDD_API[^(;]*\b(\w+)\(", header, re.MULTILINE))
    listed = set(re.findall(r"(\w+);", (ROOT / "client" / "lib" / "libfeedd.map").read_text()))
    symbols = output_of("nm", "--dynamic", "--defined-only", stage / "lib" / "libfeedd.so")
    exported = set(re.findall(r" [^A] (\w+)", symbols))
    assert "feedd_loader_next" in declared
    assert declared == listed == exported


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_the_header_compiles_alone(stage, language, standard):
    command = ["cc", "-x", language, f"-std={standard}", *STRICT, f"-I{stage}/include"]
    source = "#include <feedd/feedd.h>\n" * 2
    result = subprocess.run([*command, "-fsyntax-only", "-"], input=source, text=True)
    assert result.returncode == 0


@pytest.mark.parametrize("scenario", ["next", "poll", "peek", "state", "fork", "ragged"])
def test_from_c(use_library, folder, scenario):
    result = subprocess.run([use_library, folder, scenario], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_caller_that_polls_sees_the_timeout_and_outlives_the_daemon(
    use_library, folder, start_daemon
):
    daemon = start_daemon()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([use_library, folder, "outlive"], **pipes) as program:
        for blow in lambda: daemon.engine.suspend(), lambda: daemon.restart(signal.SIGTERM):
            assert program.stdout.readline() == "paused\n"
            blow()
            print(file=program.stdin, flush=True)
        assert program.wait(30) == 0
