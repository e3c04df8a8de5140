"""Runs feedd and other loaders in turn, on the same JPEGs, tokens or rows and the same cores."""

import argparse
import json
import math
import os
import platform
import re
import signal
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import chart
import node
import overheads
import remote_race
import remote_report
import report
import script_race
import script_report
import table_race
import token_corpus
import token_race
import token_report
from contenders import (
    CACHE_CONTENDERS,
    CASES,
    CONTENDERS,
    FORMAT_CONTENDERS,
    RECIPE_CONTENDERS,
    REMOTE_CONTENDERS,
    TABLE_CONTENDERS,
    TOKEN_CONTENDERS,
    build_of,
    entered,
)
from environments import NotInstalledError
from loaders import CPUS, RANKS, Task, TokenTask, list_samples
from pictures import SETS, make_set, read_set
from race import FIRST_PASS_BATCHES, Race, Rules
from script_rows import ROWS
from token_checks import ROWS_TO_CHECK

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("FEEDD_TEST_DATA", ROOT.parent / "shared" / "data"))
DEFAULTS = {"rounds": 5, "megabytes": 400}
NODE_DEFAULTS = {"rounds": 3, "megabytes": 1024, "images": 1024}
TABLE_DEFAULTS = {"rounds": 3, "megabytes": 136, "images": 1024}
REMOTE_DEFAULTS = {"rounds": 3, "megabytes": 1000, "images": 6144}


def shapes(text: str) -> list[tuple[int, int]]:
    found = [re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", shape) for shape in text.split(",")]
    if not all(found):
        raise argparse.ArgumentTypeError(f"it takes shapes such as 12x1024, not {text!r}")
    return [(int(shape[1]), int(shape[2])) for shape in found]


def make_parser() -> argparse.ArgumentParser:
    wide = "For one table of every format, field and transform, see ./dev bench --wide --help."
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, epilog=wide)
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=DATA / "imagenet-200", help="a folder per class")
    names: dict[str, Any] = {"type": lambda text: text.split(","), "metavar": "NAME,..."}
    add("--sets", **names, help=f"of {', '.join(SETS)} (default: all)")
    add("--cases", **names, help=f"of {', '.join(CASES)} (default: all)")
    add("--contenders", **names, help=f"of {', '.join(CONTENDERS)} (default: those for each set)")
    add("--parts", **names, help=f"of {', '.join(node.PARTS)}, for --node (default: all)")
    add("--rows", **names, help=f"of {', '.join(ROWS)}, for --datasets (default: all)")
    add(
        "--against",
        type=lambda text: Path(text).absolute(),
        metavar="DIR",
        help="another checkout, built by its ./dev: its feedd takes the place of the other loaders",
    )
    add("--images", type=int, help="files in each set (default: some hundreds of MB)")
    add("--rounds", type=int, help="turns each (default: 5; 3 for --node, --tables, --remote)")
    add("--seconds", type=float, default=0.6, help="spent taking batches in a turn (default: 0.6)")
    add("--json", type=Path, metavar="FILE", help="write every figure and turn there")
    add("--simd", help="passed to feedd")
    add("--io", help="passed to feedd")
    add("--takes", type=int, default=60, help="ready batches to time (default: 60)")
    add(
        "--shapes",
        type=shapes,
        default="12x1024,32x4096",
        metavar="ROWSxTOKENS,...",
        help="of batches, for --tokens and --tables (default: %(default)s)",
    )
    add(
        "--megabytes",
        type=int,
        help="of data, for --tokens (default: 400), --tables (136), --node (1024) or --remote's "
        "tokens (1000)",
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--chart", type=Path, metavar="FILE", help="draw the figures there, as an SVG")
    add("--formats", action="store_true", help="packed datasets, against their own libraries")
    add(
        "--recipes", action="store_true", help="whole training recipes, against their stock loaders"
    )
    add("--datasets", action="store_true", help="scripts' own Datasets, with and without feedd")
    add("--overheads", action="store_true", help="memory, and the time to take a ready batch")
    add("--tokens", action="store_true", help=f"tokens, with {', '.join(TOKEN_CONTENDERS)}")
    add("--tables", action="store_true", help="photos in Parquet, small rows, and token windows")
    add("--remote", action="store_true", help="a bucket that is 30 ms away, against its libraries")
    add("--node", action="store_true", help="storage, caches, and ranks and jobs that share cores")
    return parser


def choose(arguments: argparse.Namespace, fail: Callable[[str], None]) -> None:
    """Checks the lists of names, and fills in those that were left out."""
    known: dict[str, Collection[str]] = {"sets": SETS, "cases": CASES, "contenders": CONTENDERS}
    if arguments.formats or arguments.overheads:
        arguments.sets = arguments.sets or ["original"]
        known["cases"] = ["later"]
        known["contenders"] = FORMAT_CONTENDERS if arguments.formats else overheads.NAMES
    elif arguments.recipes:
        arguments.sets = arguments.sets or ["original"]
        known |= {"cases": ["first", "later"], "contenders": RECIPE_CONTENDERS}
    elif arguments.tokens:
        known = {"contenders": TOKEN_CONTENDERS}
    elif arguments.tables:
        known = {"sets": ["original"], "contenders": TABLE_CONTENDERS}
    elif arguments.remote:
        known = {"sets": ["original"], "contenders": REMOTE_CONTENDERS}
    elif arguments.datasets:
        known = {"rows": ROWS}
    elif arguments.node:
        known = {"sets": ["original"], "parts": node.PARTS, "contenders": CACHE_CONTENDERS}
    if arguments.parts and not arguments.node:
        fail("--parts is for --node")
    if arguments.rows and not arguments.datasets:
        fail("--rows is for --datasets")
    if arguments.datasets and (arguments.contenders or arguments.sets or arguments.cases):
        fail("--datasets takes --rows, not --contenders, --sets or --cases")
    arguments.contenders_are_named = arguments.contenders is not None
    for flag, names in known.items():
        chosen = getattr(arguments, flag) or names
        if unknown := [name for name in chosen if name not in names]:
            fail(f"--{flag} takes {', '.join(names)}, not {unknown[0]!r}")
        setattr(arguments, flag, [name for name in names if name in chosen])


def check_picture_arguments(arguments: argparse.Namespace, fail: Callable[[str], None]) -> None:
    if not arguments.folder.is_dir() or not list_samples(arguments.folder):
        fail(f"{arguments.folder} has no JPEGs: name a folder with one for each class")
    if arguments.datasets:
        batch, least = script_race.FILE_BATCH, script_race.LEAST_FILES
    else:
        batch = max(SETS[name].batch_size for name in arguments.sets)
        least = batch if arguments.node or arguments.tables else FIRST_PASS_BATCHES * batch
        if arguments.remote:
            least = batch = batch * RANKS
    if arguments.images is not None and (arguments.images < least or arguments.images % batch):
        fail(f"--images takes a multiple of {batch}, from {least} up")


def check_token_arguments(arguments: argparse.Namespace, fail: Callable[[str], None]) -> None:
    if min(seq_len for _, seq_len in arguments.shapes) < token_corpus.TOKENS_TO_LOCATE:
        fail(f"--shapes takes rows of {token_corpus.TOKENS_TO_LOCATE} tokens or more")
    tokens = max(max(rows, ROWS_TO_CHECK) * seq_len for rows, seq_len in arguments.shapes)
    least, most = math.ceil(4 * tokens * 2 / 1e6), token_corpus.MOST_TOKENS * 2 // 10**6
    if not least <= arguments.megabytes <= most:
        fail(f"with these shapes, --megabytes takes {least} to {most}")


def check_other_checkout(arguments: argparse.Namespace, fail: Callable[[str], None]) -> None:
    if any(getattr(arguments, mode) for mode in ("node", "datasets", "tables", "remote", "chart")):
        fail("--against does not go with --node, --datasets, --tables, --remote or --chart")
    if not (build_of(arguments.against) / "stage/bin/feedd").exists():
        fail(f"{arguments.against} is not a built checkout: run ./dev run true there")
    if not any("feedd" in name for name in arguments.contenders):
        fail("--against takes --contenders that are feedd's")


def parse_arguments() -> argparse.Namespace:
    parser = make_parser()
    arguments = parser.parse_args()
    defaults = TABLE_DEFAULTS if arguments.tables else DEFAULTS
    defaults = REMOTE_DEFAULTS if arguments.remote else defaults
    for name, default in (NODE_DEFAULTS if arguments.node else defaults).items():
        if getattr(arguments, name) is None:
            setattr(arguments, name, default)
    choose(arguments, parser.error)
    (check_token_arguments if arguments.tokens else check_picture_arguments)(
        arguments, parser.error
    )
    if (arguments.tables or arguments.remote) and arguments.megabytes < 1:
        parser.error("--megabytes takes 1 or more")
    if arguments.against:
        check_other_checkout(arguments, parser.error)
    if arguments.rounds < 1 or not arguments.seconds > 0 or arguments.takes < 2:
        parser.error("it takes at least 1 round, turns longer than 0 seconds, and 2 takes")
    for output in filter(None, (arguments.json, arguments.chart)):
        if not output.parent.is_dir() or output.is_dir():
            parser.error(f"cannot write a file at {output}")
    if "FEEDD_DEV_CACHE" not in os.environ:
        parser.error("run it as ./dev bench")
    arguments.cache = Path(os.environ["FEEDD_DEV_CACHE"]).absolute()
    arguments.daemon_flags = [
        f"--{name}={value}" for name in ("simd", "io") if (value := getattr(arguments, name))
    ]
    return arguments


def write_formats(folder: Path, scratch: Path) -> None:
    import_module("loaders.packed").write_formats(folder, scratch)


@contextmanager
def task_for(name: str, arguments: argparse.Namespace) -> Iterator[Task]:
    folder = make_set(name, arguments.folder, arguments.images or SETS[name].files, arguments.cache)
    with tempfile.TemporaryDirectory(prefix="feedd-bench-") as scratch:
        if arguments.formats:
            write_formats(folder, Path(scratch))
        yield Task(folder, Path(scratch), SETS[name].batch_size)


def cpu_name() -> str:
    found = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def compare(arguments: argparse.Namespace) -> dict[str, Any]:
    contenders = FORMAT_CONTENDERS if arguments.formats else CONTENDERS
    contenders = RECIPE_CONTENDERS if arguments.recipes else contenders
    contenders = entered(contenders, arguments.contenders, arguments.against)
    fields = {
        pictures: [
            name
            for name in contenders
            if arguments.contenders_are_named or pictures in contenders[name].default_sets
        ]
        for pictures in arguments.sets
    }
    names = [name for name in contenders if any(name in field for field in fields.values())]
    rules = Rules(arguments.rounds, arguments.seconds, arguments.formats, arguments.daemon_flags)
    sets = {}
    with Race(contenders, rules, arguments.cache) as race:
        race.check(names, write_formats if arguments.formats else None)
        for name, field in fields.items():
            with task_for(name, arguments) as task:
                about = {"title": SETS[name].title, "batch_size": task.batch_size}
                about |= read_set(task.folder)
                outcome = race.run(field, arguments.cases, task)
            turns = outcome.pop("turns")
            cases = {case: report.summarise(turns[case], contenders) for case in turns}
            sets[name] = about | outcome | {"cases": cases}
            report.print_set(sets[name])
            sys.stdout.flush()
    return {
        "machine": {"cpu": cpu_name(), "cpus": CPUS, "simd": race.simd},
        "versions": race.versions,
        "left_out": race.left_out,
        "rounds": rules.rounds,
        "sets": sets,
    }


def compare_on_tokens(arguments: argparse.Namespace) -> dict[str, Any]:
    rules = Rules(arguments.rounds, arguments.seconds, False, arguments.daemon_flags)
    contenders = entered(TOKEN_CONTENDERS, arguments.contenders, arguments.against)
    shapes = {}
    with (
        tempfile.TemporaryDirectory(prefix="feedd-bench-") as scratch,
        token_race.TokenRace(contenders, rules, arguments.takes) as race,
    ):
        corpus = Path(scratch, "tokens.bin")
        token_corpus.write_corpus(corpus, arguments.megabytes * 10**6 // 2)
        for rows, seq_len in arguments.shapes:
            task = TokenTask(corpus, rows, seq_len)
            figures = token_report.summarise(race.run(task), contenders, task)
            shapes[f"{rows}x{seq_len}"] = figures
            token_report.print_shape(figures)
            sys.stdout.flush()
    return {
        "machine": {"cpu": cpu_name(), "cpus": CPUS, "simd": race.simd},
        "versions": race.versions,
        "left_out": {},
        "rounds": rules.rounds,
        "shapes": shapes,
    }


def compare_on_scripts(arguments: argparse.Namespace) -> dict[str, Any]:
    rules = Rules(arguments.rounds, arguments.seconds, False, arguments.daemon_flags)
    files, rows, left_out = arguments.images or script_race.DEFAULT_FILES, {}, {}
    with script_race.ScriptRace(rules, arguments.folder, files, arguments.cache) as race:
        script_report.print_heading()
        for name in arguments.rows:
            try:
                rows[name] = script_report.summarise(ROWS[name], race.run(name))
            except NotInstalledError as error:
                left_out[name] = str(error)
            else:
                script_report.print_row(rows[name])
    return {
        "machine": {"cpu": cpu_name(), "cpus": CPUS, "simd": arguments.simd},
        "versions": race.versions,
        "left_out": left_out,
        "rounds": rules.rounds,
        "rows": rows,
    }


def compare_on_tables(arguments: argparse.Namespace) -> dict[str, Any]:
    rules = Rules(arguments.rounds, arguments.seconds, False, arguments.daemon_flags)
    photos = make_set("original", arguments.folder, arguments.images, arguments.cache)
    with table_race.TableRace(arguments.contenders, rules, arguments.cache) as race:
        tables = race.on_photos(photos, SETS["original"].batch_size)
        tables += race.on_rows(arguments.megabytes * 10**6 // table_race.ROW_BYTES)
        tables += race.on_windows(arguments.megabytes * 10**6 // 2, arguments.shapes)
    for table in tables:
        table_race.print_table(table)
    return {
        "machine": {"cpu": cpu_name(), "cpus": CPUS, "simd": arguments.simd},
        "versions": race.versions,
        "left_out": {},
        "rounds": rules.rounds,
        "tables": tables,
    }


def compare_on_a_bucket(arguments: argparse.Namespace) -> dict[str, Any]:
    rules = Rules(arguments.rounds, arguments.seconds, True, arguments.daemon_flags)
    folder = make_set("original", arguments.folder, arguments.images, arguments.cache)
    read_set(folder)
    resumes = {}
    with remote_race.RemoteRace(arguments.contenders, rules, arguments.cache) as race:
        photos = race.on_photos(folder, SETS["original"].batch_size)
        remote_report.print_photos(photos)
        sys.stdout.flush()
        if "feedd-tar" in arguments.contenders:
            resumes = race.resumes(arguments.megabytes)
            remote_report.print_resumes(resumes, arguments.megabytes)
    return {
        "machine": {"cpu": cpu_name(), "cpus": CPUS, "simd": arguments.simd},
        "versions": race.versions,
        "left_out": {},
        "rounds": rules.rounds,
        "photos": photos,
        "resumes": resumes,
    }


def measure_node(arguments: argparse.Namespace) -> dict[str, Any]:
    alike = ("rounds", "seconds", "daemon_flags", "contenders", "images", "megabytes", "cache")
    with tempfile.TemporaryDirectory(prefix="feedd-bench-") as scratch:
        chosen = {name: getattr(arguments, name) for name in alike}
        setting = node.Setting(photos=arguments.folder, scratch=Path(scratch), **chosen)
        results = node.run(arguments.parts, setting)
    machine = {"cpu": cpu_name(), "cpus": CPUS, "simd": arguments.simd}
    return {"machine": machine, "rounds": setting.rounds, **results}


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the daemons are stopped
    if any(word.startswith("--wide") for word in sys.argv):  # which has arguments of its own
        import_module("wide.command").main(DATA / "imagenet-200", cpu_name())
        return
    arguments = parse_arguments()
    if arguments.overheads:
        results: dict[str, Any] = {"sets": {}}
        contenders = entered(CONTENDERS, arguments.contenders, arguments.against)
        for name in arguments.sets:
            with task_for(name, arguments) as task:
                results["sets"][name] = overheads.measure(
                    contenders, task, arguments.takes, arguments.daemon_flags
                )
            print(f"\n== {SETS[name].title}")
            overheads.print_overheads(results["sets"][name])
    else:
        measure = compare_on_tokens if arguments.tokens else compare
        measure = compare_on_scripts if arguments.datasets else measure
        measure = compare_on_tables if arguments.tables else measure
        measure = compare_on_a_bucket if arguments.remote else measure
        results = (measure_node if arguments.node else measure)(arguments)
        report.print_setting(results)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    if arguments.chart:
        arguments.chart.write_text(chart.draw(results))


if __name__ == "__main__":
    main()
