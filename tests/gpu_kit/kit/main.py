"""Tests and measures feedd on this host's GPU, and writes one report. It installs nothing."""

import argparse
import os
import shutil
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from kit import checks, report
from kit.settings import FULL, KIT, QUICK, WITHOUT_GPU, Settings
from kit.steps import Outcome, Result, Work, run_step

# Each step's share of the time, in seconds of a whole run. What one leaves goes to the later ones.
SHARES = {
    "check_gpu": 60,
    "test_gpu": 100,
    "test_adapters": 20,
    "test_gpudirect": 20,
    "synthetic": 15,
    "ipc": 35,
    "upload": 35,
    "dataset_with_pytorch": 45,
    "dataset_with_feedd": 35,
    "drop_in": 35,
    "dali": 30,
}
LAUNCHER_VARIABLES = ("RANK", "WORLD_SIZE", "SLURM_", "OMPI_", "MV2_", "PMI", "PALS_", "ALPS_")
RESERVE = 0.03  # of the time, for stopping the last step and removing the scratch folder


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--report", type=Path, default=Path("feedd-gpu-report.md"))
    parser.add_argument("--images", type=Path, help="JPEGs, in a folder for each class")
    parser.add_argument("--minutes", type=float, default=8, help="the time limit (default: 8)")
    parser.add_argument("--only", nargs="+", choices=SHARES, default=SHARES, metavar="STEP")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the script")
    arguments = parser.parse_args()
    if arguments.images and not arguments.images.is_dir():
        parser.error(f"{arguments.images} is not a folder")
    try:
        arguments.report.write_text("The kit has started, and no step has ended.\n")
    except OSError as error:
        parser.error(f"cannot write the report: {error}")
    return arguments


def unpack(wheel: Path, folder: Path) -> None:
    """The host may have no pip, and its packages stay as they are."""
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            path = archive.extract(member, folder)
            if member.external_attr >> 16 & 0o100:
                os.chmod(path, 0o755)


def set_up(scratch: Path) -> None:
    unpack(next(KIT.glob("feedd-*.whl")), scratch / "feedd")
    for wheel in KIT.glob("tools/*.whl"):
        unpack(wheel, scratch / "tools")
    paths = [str(scratch / "feedd"), str(KIT / "tests" / "gpu")]
    sys.path[:0] = paths
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*paths, os.getenv("PYTHONPATH")]))
    os.environ |= {"TMPDIR": str(scratch), "FEEDD_CACHE_DIR": str(scratch / "cache")}
    # A launcher's variables would make each loader one rank of several.
    for name in list(os.environ):
        if name.startswith(LAUNCHER_VARIABLES):
            del os.environ[name]


def copy_photos(folder: Path, count: int) -> None:
    """A comment makes each file unique, since copies would share a seek table."""
    photos = [path.read_bytes() for path in sorted(KIT.glob("photos/*.jpg"))]
    for number in range(count):
        photo = photos[label := number % len(photos)]
        path = folder / f"{label:02}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photo[:2] + b"\xff\xfe\x00\x0a" + b"%8d" % number + photo[2:])


def choose_settings(host: Outcome, arguments: argparse.Namespace, scratch: Path) -> Settings:
    facts = {name: value for result in host.results for name, value in result.items()}
    gpu = "real" if facts.get("PyTorch sees a GPU") else "none"
    if facts.get("GPU", "").startswith("Simulated"):
        gpu = "simulated"
    sizes = QUICK if arguments.quick else FULL if gpu == "real" else WITHOUT_GPU
    return Settings(gpu, sizes, (arguments.images or scratch / "images").resolve())


def _measure(name: str, settings: Settings, deadline: float) -> Iterator[Result]:
    from kit.measure import measure  # imports PyTorch

    return measure(name, settings, deadline)


def work_of(name: str, settings: Settings, scratch: Path, deadline: float) -> Work:
    if name == "check_gpu":
        return checks.check_gpu
    if name.startswith("test_"):
        return partial(checks.run_tests, f"{name}.py", scratch / "tools", settings)
    return partial(_measure, name, settings, deadline)


def run(arguments: argparse.Namespace, scratch: Path, deadline: float) -> list[Outcome]:
    set_up(scratch)
    # Importing PyTorch from a cold disk can take a minute.
    outcomes = [run_step("host", checks.describe_host, (deadline - time.monotonic()) / 3, scratch)]
    settings = choose_settings(outcomes[0], arguments, scratch)
    data = f"{settings.images}, whose first epoch may not have ended"
    if not arguments.images:
        copy_photos(settings.images, settings.sizes.files)
        data = (
            f"{settings.sizes.files} generated JPEGs in the page cache, after feedd's first epoch"
        )
    waiting = [name for name in SHARES if name in arguments.only]
    while True:
        last = outcomes[-1]
        print(f"{last.name}: {last.status} in {last.seconds:.0f} s. {last.note}", flush=True)
        arguments.report.write_text(report.render(outcomes, settings, data, not waiting), "utf-8")
        if not waiting:
            return outcomes
        name, now = waiting[0], time.monotonic()
        share = (deadline - now) * SHARES[name] / sum(SHARES[later] for later in waiting)
        # A step aims to end within its share, and is stopped if it takes a third longer.
        work = work_of(waiting.pop(0), settings, scratch, now + 0.9 * share)
        outcomes.append(run_step(name, work, min(1.33 * share, deadline - now), scratch))


def main() -> int:
    arguments = parse_arguments()
    deadline = time.monotonic() + 60 * arguments.minutes * (1 - RESERVE)
    scratch = Path(tempfile.mkdtemp(prefix="feedd-kit-"))
    try:
        outcomes = run(arguments, scratch, deadline)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    print(f"The report is {arguments.report}")
    return int(any(outcome.status == "failed" for outcome in outcomes))
