"""Turns the wheel that pip builds into one that needs only glibc from its host."""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from libraries import bundle_libraries
from notices import write_notices

FIND_CUDA = Path(__file__).resolve().parents[3] / "common" / "find_cuda.py"


def run_module(*arguments: str | Path) -> None:
    result = subprocess.run([sys.executable, "-m", *arguments], capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(result.stdout + result.stderr)


def cudart_source(tree: Path) -> dict[str, Path]:
    """Finds the origin of the bundled libcudart, which `ldd` misses since it is dlopened."""
    for copy in tree.glob("feedd/bin/libcudart.so.*"):
        found = subprocess.check_output([sys.executable, FIND_CUDA], text=True).splitlines()
        if not found or Path(found[1]).read_bytes() != copy.read_bytes():
            raise SystemExit(f"{copy.name} is from another CUDA: set CUDA_HOME as for the build")
        return {copy.name: Path(found[1])}
    return {}


def admit_older_pythons(metadata: Path) -> None:
    """meson-python names the Python that it ran on, though the extension keeps to an older ABI.

    Later builds keep their tag: from 3.12, Py_RETURN_NONE omits a reference that 3.11 needs.
    """
    oldest = re.search(r"Requires-Python: >=3\.(\d+)", (metadata / "METADATA").read_text())
    if oldest:
        tags = metadata / "WHEEL"
        tags.write_text(tags.read_text().replace("cp311-abi3", f"cp3{oldest[1]}-abi3"))


def bundle(plain_wheel: Path, destination: Path, scratch: Path) -> None:
    run_module("wheel", "unpack", "--dest", scratch, plain_wheel)
    (tree,) = scratch.iterdir()
    (metadata,) = tree.glob("*.dist-info")
    libraries = bundle_libraries(tree, tree / "feedd.libs") | cudart_source(tree)
    write_notices(libraries, metadata / "licenses" / "bundled")
    admit_older_pythons(metadata)
    run_module("wheel", "pack", "--dest-dir", scratch, tree)
    # Nothing is left to repair, but it finds the manylinux tag that the symbols allow.
    run_module("auditwheel", "repair", "--wheel-dir", destination, *scratch.glob("*.whl"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("destination", type=Path, help="a folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bundle(arguments.wheel, arguments.destination, Path(scratch))


if __name__ == "__main__":
    main()
