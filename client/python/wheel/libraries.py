"""Copies the libraries that a tree's programs need into that tree.

auditwheel would leave zlib and expat to the host, and would not say what it copied.
"""

import hashlib
import os
import re
from pathlib import Path

from toolchain import Toolchain, run

# glibc, and GCC's runtime, which manylinux also promises and which is under the GPL.
FROM_THE_HOST = re.compile(
    r"(ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util|gcc_s|stdc\+\+))\.so\.\d+"
)


def is_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def needed_by(binary: Path) -> list[str]:
    sonames = run("patchelf", "--print-needed", binary).split()
    return [name for name in sonames if not FROM_THE_HOST.fullmatch(name)]


def private_name(soname: str, contents: bytes) -> str:
    """A process loads each soname once, and a trainer may have its own build of the library."""
    return soname.replace(".so", f"-{hashlib.sha256(contents).hexdigest()[:8]}.so", 1)


def without_prefix(contents: bytes, prefix: Path) -> bytes:
    """OpenSSL and others look for settings and modules where they were installed.

    On another host that folder could be anyone's. No file can be below /dev/null.
    """
    return contents.replace(bytes(prefix), b"/dev/null".ljust(len(bytes(prefix)), b"/"))


def relink(binary: Path, new_names: dict[str, str], folder: Path) -> None:
    for name in needed_by(binary):
        run("patchelf", "--replace-needed", name, new_names[name], binary)
    # An RPATH, unlike a RUNPATH, comes before the $LD_LIBRARY_PATH of a cluster's modules.
    path = f"$ORIGIN/{os.path.relpath(folder, binary.parent)}"
    run("patchelf", "--force-rpath", "--set-rpath", path, binary)


def bundle_libraries(programs: list[Path], folder: Path, toolchain: Toolchain) -> dict[str, Path]:
    """Returns where each library came from, by soname."""
    folder.mkdir()
    binaries, sources, new_names = list(programs), {}, {}
    for binary in binaries:  # which grows
        for name in needed_by(binary):
            if name not in sources:
                sources[name] = (toolchain.prefix / "lib" / name).resolve(strict=True)
                contents = without_prefix(sources[name].read_bytes(), toolchain.prefix)
                new_names[name] = private_name(name, contents)
                copy = folder / new_names[name]
                copy.write_bytes(contents)
                binaries.append(copy)
    for binary in binaries:
        # Symbols stay in feedd's own programs, for backtraces and profiles.
        is_ours = binary in programs
        run(toolchain.strip, "--strip-debug" if is_ours else "--strip-unneeded", binary)
        if not is_ours:
            run("patchelf", "--set-soname", binary.name, binary)
        relink(binary, new_names, folder)
    return sources
