"""Installs a compiler for glibc 2.28, and libraries that run on it, in one folder.

Nearly all comes from conda-forge. The rest comes from the build host's Debian or Ubuntu.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

RECIPE = Path(__file__).resolve().parents[3] / "tests" / "requirements" / "manylinux.yml"

# These static archives use nothing new from glibc. conda-forge has no inih, its liburing's headers
# clash with a recent kernel's, and libprotobuf-c must match the host's protoc-c.
ARCHIVES = ("libinih-dev", "libprotobuf-c-dev", "liburing-dev")

# Source packages, with their CMake options. conda-forge has no spng, and its soxr links libgomp.
SOURCES = {
    "libspng": ["-DSPNG_STATIC=OFF", "-DBUILD_EXAMPLES=OFF"],
    "libsoxr": ["-DWITH_OPENMP=OFF", "-DWITH_LSR_BINDINGS=OFF", "-DBUILD_TESTS=OFF"],
}


def run(*command: str | Path, **options) -> str:
    """Returns what the command printed, and shows it only on failure."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode:
        ending = "\n".join((result.stdout + result.stderr).splitlines()[-60:])
        raise SystemExit(f"{command[0]} failed:\n{ending}")
    return result.stdout


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    origin: str  # where its source is to be had
    licence: str
    files: list[str]  # relative to the toolchain's folder


class Toolchain:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.python = prefix / "bin" / "python"
        self.compiler = prefix / "bin" / "x86_64-conda-linux-gnu-gcc"
        self.strip = prefix / "bin" / "x86_64-conda-linux-gnu-strip"
        self._notices = prefix / "notices"
        self._index = prefix / "packages.json"

    def environment(self) -> dict[str, str]:
        """For a build that sees none of the host's headers and libraries."""
        ccache = "ccache " if shutil.which("ccache") else ""
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return inherited | {
            "CC": f"{ccache}{self.compiler}",
            "CFLAGS": f"-isystem{self.prefix}/include",
            "CPPFLAGS": "",
            "LDFLAGS": f"-L{self.prefix}/lib -Wl,-rpath-link,{self.prefix}/lib",
            "PKG_CONFIG_LIBDIR": f"{self.prefix}/lib/pkgconfig",
            "PKG_CONFIG_PATH": "",
            "MESON": f"{self.prefix}/bin/meson",
        }

    def packages(self) -> list[Package]:
        return [Package(**fields) for fields in json.loads(self._index.read_text())]

    def notices_of(self, package: Package) -> Path:
        return self._notices / package.name

    def install(self) -> None:
        """Does nothing if the folder is up to date."""
        versions = run("dpkg-query", "--show", *ARCHIVES, "linux-libc-dev").encode()
        key = hashlib.sha256(RECIPE.read_bytes() + Path(__file__).read_bytes() + versions)
        stamp = self.prefix / f"installed-{key.hexdigest()[:12]}"
        if stamp.exists():
            return
        print(f"Installing the wheel's compiler and libraries in {self.prefix}", file=sys.stderr)
        shutil.rmtree(self.prefix, ignore_errors=True)
        packages = self._install_conda_packages()
        self._copy_kernel_headers()
        packages += [self._copy_archive(name) for name in ARCHIVES]
        with tempfile.TemporaryDirectory() as scratch:
            packages += [self._build(tree) for tree in _fetch_sources(Path(scratch))]
        for name in ("snappy", "spng"):
            self._tell_pkg_config(name)
        self._index.write_text(json.dumps([vars(package) for package in packages]))
        stamp.touch()

    def _install_conda_packages(self) -> list[Package]:
        if not shutil.which("micromamba"):
            raise SystemExit("the wheel's libraries come from conda-forge: install micromamba")
        run("micromamba", "create", "--yes", "--prefix", self.prefix, "--file", RECIPE)
        (self.prefix / "include" / "iconv.h").unlink(missing_ok=True)  # it would hide glibc's
        packages = []
        for path in self.prefix.glob("conda-meta/*.json"):
            record = json.loads(path.read_text())
            version = f"{record['version']} ({record['build']})"
            licence, files = record.get("license", ""), record["files"]
            packages.append(Package(record["name"], version, "conda-forge", licence, files))
            notices = Path(record["extracted_package_dir"], "info", "licenses")
            if notices.is_dir():
                shutil.copytree(notices, self.notices_of(packages[-1]))
        return packages

    def _copy_kernel_headers(self) -> None:
        """The sysroot's are from Linux 4.18. feedd tries newer calls, and does without them."""
        for folder in ("linux", "asm-generic", "x86_64-linux-gnu/asm"):
            shutil.copytree(
                Path("/usr/include", folder), self.prefix / "include" / Path(folder).name
            )

    def _copy_archive(self, name: str) -> Package:
        for file in map(Path, run("dpkg-query", "--listfiles", name).splitlines()):
            if file.suffix == ".h":
                copy = self.prefix / file.relative_to("/usr")
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
            elif file.suffix == ".a":
                shutil.copy(file, self.prefix / "lib")
            elif file.suffix == ".pc":
                text = re.sub(r"/usr\b", str(self.prefix), file.read_text())
                text = text.replace("/lib/x86_64-linux-gnu", "/lib")
                (self.prefix / "lib" / "pkgconfig" / file.name).write_text(text)
        version = run("dpkg-query", "--show", "--showformat=${Version}", name)
        return self._debian_package(name, version, Path("/usr/share/doc", name, "copyright"), [])

    def _build(self, tree: Path) -> Package:
        options = [*SOURCES[tree.name], "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_INSTALL_LIBDIR=lib"]
        options += [f"-DCMAKE_{name}={self.prefix}" for name in ("INSTALL_PREFIX", "PREFIX_PATH")]
        options += ["-DCMAKE_POLICY_VERSION_MINIMUM=3.5"]  # for CMake 4
        build = tree / "built"
        run("cmake", "-S", tree, "-B", build, *options, env=self.environment())
        run("cmake", "--build", build, "--target", "install", env=self.environment())
        installed = map(Path, (build / "install_manifest.txt").read_text().splitlines())
        files = [str(path.relative_to(self.prefix)) for path in installed]
        version = run("dpkg-parsechangelog", "--show-field", "Version", cwd=tree).strip()
        return self._debian_package(tree.name, version, tree / "debian" / "copyright", files)

    def _tell_pkg_config(self, name: str) -> None:
        """For a library whose CMake build leaves no file of that name."""
        text = f"Name: {name}\nDescription:\nVersion: 0\nLibs: -l{name}\n"
        (self.prefix / "lib" / "pkgconfig" / f"{name}.pc").write_text(text)

    def _debian_package(self, name: str, version: str, notice: Path, files: list[str]) -> Package:
        text = notice.read_text()
        # In Debian's format, the first paragraph with a licence is that of the whole.
        licence = re.search(r"^License: *(.+)", text, re.MULTILINE)
        origin = run("sh", "-c", '. /etc/os-release && printf %s "$PRETTY_NAME"')
        package = Package(name, version, origin, licence[1] if licence else "", files)
        self.notices_of(package).mkdir(parents=True)
        shutil.copy(notice, self.notices_of(package))
        # Debian's files refer to the long licences instead of quoting them.
        for common in re.findall(r"/usr/share/common-licenses/[\w.+-]*\w", text):
            shutil.copy(common, self.notices_of(package))
        return package


def _fetch_sources(scratch: Path) -> list[Path]:
    """From the host's own mirrors, with lists of its own, since few hosts list source packages."""
    line = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    indexes = ["apt-get", "indextargets", "--format", line, "Identifier: Packages"]
    mirrors = "".join(run(*indexes, f"Origin: {origin}") for origin in ("Debian", "Ubuntu"))
    if not mirrors:
        raise SystemExit("apt knows no mirror of Debian or Ubuntu: run apt-get update")
    (scratch / "sources.list").write_text("\n".join(sorted(set(mirrors.splitlines()))) + "\n")
    (scratch / "lists" / "partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
    }
    apt = ["apt-get", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "source", *SOURCES, cwd=scratch)
    return [next(scratch.glob(f"{name}-*/")).rename(scratch / name) for name in SOURCES]
