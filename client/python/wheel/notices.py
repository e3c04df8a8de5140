"""The licence notices of bundled libraries."""

import re
import shutil
from pathlib import Path

from toolchain import ARCHIVES, Package, Toolchain

GPL = re.compile(r"(?<!L)GPL")


def _owner_of(library: Path, toolchain: Toolchain, packages: list[Package]) -> Package:
    file = str(library.relative_to(toolchain.prefix))
    for package in packages:
        if file in package.files:
            return package
    raise SystemExit(f"no package owns {library}, so its licence is unknown")


def _check_licence(package: Package) -> None:
    if all(GPL.search(choice) for choice in re.split(" or ", package.licence, flags=re.I)):
        raise SystemExit(f"the wheel may not hold {package.name}, which is {package.licence}")


def _nvidia_notice(cudart: Path) -> Path:
    """The toolkit has it at its root, pip beside the `nvidia` folder, and Debian in its docs."""
    package = "nvidia_cuda_runtime-*.dist-info/**/License.txt"
    patterns = ("EULA.txt", package, f"dist-info/{package}")
    patterns += ("share/doc/libcudart*/copyright", "share/doc/cuda-cudart-[0-9]*/copyright")
    for folder in cudart.resolve().parents:
        for pattern in patterns:
            for notice in folder.glob(pattern):
                return notice
    raise SystemExit(f"the licence of {cudart} is nowhere near it")


def write_notices(
    libraries: dict[str, Path], cudart: Path, toolchain: Toolchain, folder: Path
) -> None:
    """A folder for each package, and an index. Refuses a library that is under the GPL."""
    packages = toolchain.packages()
    owners = {name: _owner_of(path, toolchain, packages) for name, path in libraries.items()}
    owners |= {
        f"{package.name}, static": package for package in packages if package.name in ARCHIVES
    }
    index = ["Library\tNotices\tLicence\tVersion\tSource\n"]
    for name, package in sorted(owners.items()):
        _check_licence(package)
        if not toolchain.notices_of(package).is_dir():
            raise SystemExit(f"{package.name} came without the text of its licence")
        shutil.copytree(toolchain.notices_of(package), folder / package.name, dirs_exist_ok=True)
        columns = (name, package.name, package.licence, package.version, package.origin)
        index.append("\t".join(columns) + "\n")
    (folder / "cuda").mkdir()
    shutil.copy(_nvidia_notice(cudart), folder / "cuda")
    index.append(f"{cudart.name}\tcuda\tNVIDIA's EULA\tunmodified\tNVIDIA\n")
    (folder / "INDEX.tsv").write_text("".join(index))
