"""Copies the libraries that a tree's programs need into that tree.

auditwheel would leave zlib and the C++ runtime to the host, and would not say what it copied.
"""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

GLIBC = re.compile(r"(ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so\.\d+")


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_by(binary: Path) -> dict[str, Path]:
    """All that the dynamic linker would load but for glibc, by soname."""
    listing = subprocess.check_output(["ldd", binary], text=True, env={"PATH": os.defpath})
    if "not found" in listing:
        raise SystemExit(f"{binary.name} needs a library that is not installed:\n{listing}")
    found = re.findall(r"(\S+) => (.+) \(0x", listing)
    return {name: Path(path) for name, path in found if not GLIBC.fullmatch(name)}


def private_name(soname: str, source: Path) -> str:
    """A process loads each soname once, and a trainer may have its own build of the library."""
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:8]
    return soname.replace(".so", f"-{digest}.so", 1)


def patchelf(*arguments: str | Path) -> str:
    return subprocess.check_output(["patchelf", *arguments], text=True)


def relink(binary: Path, new_names: dict[str, str], folder: Path) -> None:
    """Leaves alone what needs only glibc, such as libcudart, which may not be modified."""
    needed = [name for name in patchelf("--print-needed", binary).split() if name in new_names]
    for name in needed:
        patchelf("--replace-needed", name, new_names[name], binary)
    if needed:
        patchelf("--set-rpath", f"$ORIGIN/{os.path.relpath(folder, binary.parent)}", binary)


def bundle_libraries(tree: Path, folder: Path) -> dict[str, Path]:
    """Returns where each library came from, by soname."""
    binaries = [path for path in tree.rglob("*") if path.is_file() and is_elf(path)]
    sources = {name: path for binary in binaries for name, path in needed_by(binary).items()}
    new_names = {name: private_name(name, source) for name, source in sources.items()}
    folder.mkdir()
    for name, source in sources.items():
        copy = folder / new_names[name]
        shutil.copyfile(source, copy)
        patchelf("--set-soname", copy.name, copy)
        binaries.append(copy)
    for binary in binaries:
        relink(binary, new_names, folder)
    return sources
