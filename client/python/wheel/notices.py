"""The licence notices of bundled libraries."""

import re
import shutil
import subprocess
from pathlib import Path

COMMON_LICENCES = Path("/usr/share/common-licenses")


def dpkg_query(*arguments: str) -> str:
    if not shutil.which("dpkg-query"):
        raise SystemExit("licence notices come from dpkg: build the wheel on Debian or Ubuntu")
    return subprocess.run(["dpkg-query", *arguments], capture_output=True, text=True).stdout


def debian_notice(library: Path) -> tuple[Path, str]:
    """A copyright file, and the source package that the library was built from."""
    # dpkg knows a file under /lib or /usr/lib, though they are one folder.
    path = str(library.resolve())
    owners = dpkg_query("--search", path, path.removeprefix("/usr"))
    if not owners:
        raise SystemExit(f"no package owns {library}, so its licence is unknown")
    package = owners.split(": ")[0]
    source = dpkg_query("--show", "--showformat=${source:Package} ${source:Version}", package)
    return Path("/usr/share/doc", package.split(":")[0], "copyright"), f"source package {source}"


def nvidia_notice(cudart: Path) -> tuple[Path, str]:
    """The toolkit keeps it at its root, and pip beside the `nvidia` folder."""
    package = "nvidia_cuda_runtime-*.dist-info/**/License.txt"
    for folder in cudart.resolve().parents[:4]:
        for pattern in ("EULA.txt", package, f"dist-info/{package}"):
            for notice in folder.glob(pattern):
                return notice, "NVIDIA's CUDA runtime, unmodified"
    return debian_notice(cudart)


def write_notices(libraries: dict[str, Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    index = []
    for name, library in sorted(libraries.items()):
        find = nvidia_notice if name.startswith("libcudart.") else debian_notice
        notice, origin = find(library)
        shutil.copyfile(notice, folder / f"{name}.txt")
        index.append(f"{name}: {origin}\n")
        # Debian's files refer to the long licences instead of quoting them.
        text = notice.read_text(errors="replace")
        for licence in re.findall(rf"{COMMON_LICENCES}/([\w.+-]*\w)", text):
            if (COMMON_LICENCES / licence).is_file():
                shutil.copyfile(COMMON_LICENCES / licence, folder / licence)
    (folder / "INDEX.txt").write_text("".join(index))
