"""Times every format, codec, field type and transform against the best plain Python way."""

import argparse
import json
import math
import os
import re
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import report
from figures import Spread, rates, ratio, spread
from loaders import CPUS, list_samples
from race import Rules

from wide.lanes import WideTask
from wide.race import DROP_IN, LOADER, PLAIN, C, CellError, Outcome, WideRace
from wide.rows import SECTIONS
from wide.work import Work

FEEDD_LANES = (LOADER, DROP_IN, C)
PACKAGES = ("torch", "torchvision", "pillow", "timm", "soundfile", "numpy", "pyarrow")


def _parse_arguments(photos: Path) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add(
        "--wide",
        nargs="?",
        const="",
        required=True,
        metavar="PATTERN",
        help="only the rows in whose 'Section: name' this regular expression is found, in any case",
    )
    add("--photos", type=Path, default=photos, metavar="DIR", help="a folder of JPEGs per class")
    add("--rounds", type=int, default=3, help="timed turns each (default: 3)")
    add("--seconds", type=float, default=0.06, help="spent in a turn (default: %(default)s)")
    add("--json", type=argparse.FileType("w"), metavar="FILE", help="write every turn there")
    add("--simd", help="passed to feedd")
    arguments = parser.parse_args()
    try:
        pattern = re.compile(arguments.wide, re.IGNORECASE)
    except re.error as error:
        parser.error(f"{arguments.wide!r} is not a regular expression: {error}")
    rows = ((section, row) for section, rows in SECTIONS.items() for row in rows)
    arguments.rows = [row for row in rows if pattern.search(": ".join(row))]
    if not arguments.rows:
        parser.error(f"no row matches {arguments.wide!r}: they are in tests/bench/wide/rows.py")
    if not arguments.photos.is_dir() or not list_samples(arguments.photos):
        parser.error(f"{arguments.photos} has no JPEGs: name a folder with one for each class")
    if arguments.rounds < 1 or not arguments.seconds > 0:
        parser.error("it takes at least 1 round, and turns longer than 0 seconds")
    if "FEEDD_DEV_CACHE" not in os.environ:
        parser.error("run it as ./dev bench")
    return arguments


def _summarise(work: Work, outcome: Outcome) -> dict[str, Any]:
    turns = outcome.turns
    return {
        "input": work.about,
        "values_checked": not work.is_random or work.without_draws() is not None,
        "way": next(iter(outcome.trials)),
        "trials": outcome.trials,
        "microseconds": {
            lane: spread([1e6 / rate for rate in rates(own, "cpu_seconds")])
            for lane, own in turns.items()
        },
        "speed_ups": {
            lane: ratio(turns[lane], turns[PLAIN], "cpu_seconds")
            for lane in FEEDD_LANES
            if lane in turns
        },
        "turns": turns,
    }


def _rounded(value: float) -> str:
    """To two digits, or to a whole number."""
    return f"{value:,.{max(0, 1 - math.floor(math.log10(value)))}f}"


def _with_range(values: Spread) -> str:
    return "{} ({}–{})".format(*(_rounded(values[key]) for key in ("median", "min", "max")))


def _print_line(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def _print_cell(row: str, cell: dict[str, Any]) -> None:
    costs = (_rounded(cell["microseconds"][lane]["median"]) for lane in (PLAIN, LOADER))
    speed_ups = cell["speed_ups"]
    shown = (_with_range(speed_ups[lane]) if lane in speed_ups else "" for lane in FEEDD_LANES)
    _print_line(
        row + "†" * (not cell["values_checked"]), cell["input"], cell["way"], *costs, *shown
    )


def _measure(race: WideRace, arguments: argparse.Namespace) -> tuple[dict, dict[str, str]]:
    """Prints each line when it has it. Gives the cells, and the reason for each that failed."""
    photos = [path for path, _ in list_samples(arguments.photos)]
    cache = Path(os.environ["FEEDD_DEV_CACHE"]).absolute()
    headings = ["Row", "Input", "Best plain way", "Its µs", "feedd's µs", *FEEDD_LANES]
    _print_line(*headings)
    print("|---" * len(headings) + "|")
    cells: dict[str, dict[str, list[Any]]] = {}
    failures = {}
    for section, row in arguments.rows:
        if section not in cells:
            _print_line(f"**{section}**", *[""] * (len(headings) - 1))
            cells[section] = {}
        for size, work in enumerate(SECTIONS[section][row]):
            task = WideTask(section, row, size, work.files.folder(photos, cache), race.spec)
            try:
                cell = _summarise(work, race.run(work, task))
            except CellError as error:
                failures[f"{row} ({work.about})"] = str(error)
            else:
                cells[section].setdefault(row, []).append(cell)
                _print_cell(row, cell)
    return cells, failures


def main(photos: Path, cpu: str) -> None:
    arguments = _parse_arguments(photos)
    flags = [f"--simd={arguments.simd}"] if arguments.simd else []
    with WideRace(Rules(arguments.rounds, arguments.seconds, False, flags)) as race:
        cells, failures = _measure(race, arguments)
        simd = race.daemon.engine()["simd"] if any(cells.values()) else None
    results = {
        "machine": {"cpu": cpu, "cpus": CPUS, "simd": simd},
        "versions": {package: metadata.version(package) for package in PACKAGES},
        "left_out": failures,
        "rounds": arguments.rounds,
        "rows": cells,
    }
    report.print_setting(results)
    if arguments.json:
        with arguments.json:
            print(json.dumps(results, indent=1), file=arguments.json)
    if failures:
        sys.exit(f"{len(failures)} of the cells failed")
