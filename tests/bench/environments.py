"""Installs a peer apart from the tests' own packages, the first time it is needed."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

RECIPES = Path(__file__).resolve().parents[1] / "requirements" / "peers"

Command = list[str | Path]


class NotInstalledError(Exception):
    pass


def python_of(name: str | None, cache: Path) -> list[str]:
    """The command that runs its Python."""
    if name is None:
        return [sys.executable]
    prefix = _installed(RECIPES / f"{name}.yml", cache, _micromamba_command)
    # Without the path, SPDL's wheel does not find the environment's FFmpeg.
    return ["env", f"LD_LIBRARY_PATH={prefix}/lib", f"{prefix}/bin/python"]


def packages_of(name: str, cache: Path) -> Path:
    """A folder for `sys.path`, for a peer that runs beside the tests' own PyTorch."""
    return _installed(RECIPES / f"{name}.txt", cache, _pip_command)


def _micromamba_command(recipe: Path, prefix: Path) -> Command:
    if not shutil.which("micromamba"):
        raise NotInstalledError("installing it takes micromamba, which is not on the PATH")
    return ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--file", recipe]


def _pip_command(recipe: Path, prefix: Path) -> Command:
    return [sys.executable, "-m", "pip", "install", "--no-deps", "--target", prefix, "-r", recipe]


def _installed(recipe: Path, cache: Path, command_for: Callable[[Path, Path], Command]) -> Path:
    prefix = cache / "peers" / recipe.stem
    stamp = prefix / f"installed{recipe.suffix}"
    if not stamp.exists() or stamp.read_text() != recipe.read_text():
        _install(command_for(recipe, prefix), prefix)
        shutil.copyfile(recipe, stamp)
    return prefix


def _install(command: Command, prefix: Path) -> None:
    print(f"Installing {prefix.name} into {prefix}", file=sys.stderr, flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    environment = {**os.environ, "PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    log = prefix.with_suffix(".log")
    with log.open("w") as output:
        status = subprocess.call(command, env=environment, stdout=output, stderr=output)
    if status != 0:
        ending = "\n".join(log.read_text(errors="replace").strip().splitlines()[-5:])
        raise NotInstalledError(f"it does not install; {log} ends:\n{ending}")
