"""Builds a manylinux_2_28 wheel that brings its libraries along, and prints its path."""

import argparse
import platform
import shutil
import sys
import tempfile
from pathlib import Path

from libraries import bundle_libraries, is_elf
from notices import write_notices
from toolchain import Toolchain, run

ROOT = Path(__file__).resolve().parents[3]
PLATFORM = "manylinux_2_28_x86_64"


def find_cuda() -> tuple[Path, Path]:
    """CUDA's root folder and its libcudart."""
    found = run(sys.executable, ROOT / "common" / "find_cuda.py").splitlines()
    if not found:
        raise SystemExit("no CUDA 12 or later was found: set CUDA_HOME")
    return Path(found[0]).parent, Path(found[1])


def compile_wheel(toolchain: Toolchain, cuda: Path, build: Path, scratch: Path) -> Path:
    """Returns the unpacked wheel, whose programs still need the toolchain's libraries."""
    # Optimised as the build that the tests run, and not as pip's is.
    options = ["buildtype=custom", "optimization=2", "debug=false", "b_ndebug=false"]
    options += [f"python={toolchain.python}", "cuda=enabled", f"toolkit={cuda}", "fetcher=enabled"]
    settings = [f"-Cbuild-dir={build}", *(f"-Csetup-args=-D{option}" for option in options)]
    command = [
        toolchain.python,
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "--skip-dependency-check",
    ]
    shutil.rmtree(build, ignore_errors=True)
    run(*command, *settings, "--outdir", scratch, ROOT, env=toolchain.environment())
    (wheel,) = scratch.glob("*.whl")
    run(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, wheel)
    (tree,) = scratch.glob("feedd-*/feedd")
    return tree.parent


def pack(tree: Path, destination: Path) -> Path:
    (tags,) = tree.glob("*.dist-info/WHEEL")
    tags.write_text(tags.read_text().replace("linux_x86_64", PLATFORM))
    destination.mkdir(parents=True, exist_ok=True)
    for outdated in destination.glob("feedd-*.whl"):
        outdated.unlink()
    run(sys.executable, "-m", "wheel", "pack", "--dest-dir", destination, tree)
    return next(destination.glob("feedd-*.whl"))


def audit(wheel: Path) -> None:
    verdict = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    if f'consistent with the following platform tag: "{PLATFORM}"' not in verdict:
        wheel.unlink()
        raise SystemExit(f"the wheel is not {PLATFORM}: {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("toolchain", type=Path, help="a folder that is kept between builds")
    parser.add_argument("build", type=Path, help="a folder for the objects, which is emptied")
    parser.add_argument("destination", type=Path, help="a folder")
    arguments = parser.parse_args()
    if platform.machine() != "x86_64" or not shutil.which("dpkg-query"):
        raise SystemExit("the wheel is built on Debian or Ubuntu, on x86-64")
    toolchain = Toolchain(arguments.toolchain.resolve())
    toolchain.install()
    cuda, cudart = find_cuda()
    with tempfile.TemporaryDirectory() as scratch:
        tree = compile_wheel(toolchain, cuda, arguments.build.resolve(), Path(scratch))
        # libcudart needs only glibc, and may not be modified.
        files = [path for path in tree.rglob("*") if path.is_file() and path.name != cudart.name]
        libraries = bundle_libraries([*filter(is_elf, files)], tree / "feedd.libs", toolchain)
        (metadata,) = tree.glob("*.dist-info")
        write_notices(libraries, cudart, toolchain, metadata / "licenses" / "bundled")
        wheel = pack(tree, arguments.destination)
    audit(wheel)
    print(wheel)


if __name__ == "__main__":
    main()
