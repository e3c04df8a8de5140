"""Races loaders on tables: photos in Parquet, small rows in each format, and windows of tokens."""

import math
import os
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from contenders import PHOTO_TABLE_CONTENDERS, ROW_CONTENDERS, WINDOW_CONTENDERS, Contender
from entrant import ContenderError, Entrant, Turn
from figures import rates, ratio, shown, spread
from loaders import RowTask, Task, TokenTask
from race import Race, Rules
from token_corpus import write_corpus
from token_race import TokenRace

ROW_BYTES = 32 * 4 + 8
LARGE_BATCH, SMALL_BATCH = 4096, 256

# For each contender, those that it is measured against.
PHOTO_RIVALS = dict.fromkeys(
    ("feedd-pyarrow", "feedd-datasets", "feedd-polars", "feedd-duckdb"), ("feedd", "datasets")
)
WINDOW_RIVALS = {"feedd": ("numpy",)}
ROW_RIVALS = {
    LARGE_BATCH: {
        **dict.fromkeys(("feedd-npy", "feedd-arrow", "feedd-parquet"), ("numpy", "numpy-take")),
        "feedd-lz4": ("feedd-arrow",),
    },
    SMALL_BATCH: dict.fromkeys(("feedd-npy", "feedd-arrow", "feedd-parquet"), ("tensors",)),
}

Rivals = dict[str, tuple[str, ...]]


class WrongRowsError(Exception):
    pass


def check_rows(tensors: list[tuple[bytes, str, tuple[int, ...], bool]], task: RowTask) -> None:
    features, labels = (
        np.frombuffer(data, kind).reshape(shape) for data, kind, shape, _ in tensors
    )
    if len(set(labels.tolist())) != task.batch_size:
        raise WrongRowsError("its batch is short, or repeats rows")
    if np.mean(np.diff(labels) > 0) > 0.75:
        raise WrongRowsError("its rows are nearly in order")
    if not np.array_equal(features, np.load(task.folder / "x.npy", mmap_mode="r")[labels]):
        raise WrongRowsError("its features are not those of its labels")


def _names_in(rivals: Rivals, chosen: list[str]) -> list[str]:
    named = {*rivals, *(name for names in rivals.values() for name in names)}
    return [name for name in chosen if name in named]


def _summarise(
    title: str, turns: dict[str, list[Turn]], contenders: dict[str, Contender], rivals: Rivals
) -> dict[str, Any]:
    entries = {}
    for name, own in turns.items():
        leads = {
            rival: ratio(own, turns[rival], "cpu_seconds")
            for rival in rivals.get(name, ())
            if rival in turns
        }
        entries[name] = {"title": contenders[name].title, "leads": leads, "turns": own}
        entries[name]["per_cpu_second"] = spread(rates(own, "cpu_seconds"))
    return {"title": title, "contenders": entries}


def print_table(table: dict[str, Any]) -> None:
    entries = table["contenders"]
    print(f"\n== {table['title']}\n\n{'':40}{'Rows a CPU-second':>36}")
    for entry in entries.values():
        print(f"{entry['title']:40}{shown(entry['per_cpu_second'], 0):>36}")
        for rival, lead in entry["leads"].items():
            print(f"{'  against ' + entries[rival]['title']:40}{shown(lead, 2, 'x'):>36}")


class TableRace(ExitStack):
    def __init__(self, chosen: list[str], rules: Rules, cache: Path) -> None:
        super().__init__()
        self._chosen, self._rules, self._cache = chosen, rules, cache
        self._entrants: dict[str, Entrant] = {}
        self.versions: dict[str, str] = {}

    def _scratch(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="feedd-bench-")))

    def on_photos(self, folder: Path, batch_size: int) -> list[dict[str, Any]]:
        if not (names := _names_in(PHOTO_RIVALS, self._chosen)):
            return []
        write_photos = partial(import_module("loaders.tables").write_photos, names, self._cache)
        with Race(PHOTO_TABLE_CONTENDERS, self._rules, self._cache) as race:
            race.check(names, write_photos)
            write_photos(folder, scratch := self._scratch())
            turns = race.later_epochs(names, Task(folder, scratch, batch_size))
        self.versions |= race.versions
        title = "Shuffled photos in Parquet: later epochs, random resized crop"
        return [_summarise(title, turns, PHOTO_TABLE_CONTENDERS, PHOTO_RIVALS)]

    def _entrant(self, name: str) -> Entrant:
        if name not in self._entrants:
            contender = ROW_CONTENDERS[name]
            entrant = Entrant(contender, [sys.executable], self._rules.daemon_flags)
            self._entrants[name] = self.enter_context(entrant)
            entrant.ask("choose", contender.loader)
            self.versions[contender.version_label] = entrant.ask("version", contender.package)
        return self._entrants[name]

    def _row_turns(self, names: list[str], task: RowTask) -> dict[str, list[Turn]]:
        turns: dict[str, list[Turn]] = {name: [] for name in names}
        with ExitStack() as stack:
            for name in names:
                try:
                    stack.enter_context((entrant := self._entrant(name)).loading(task))
                    check_rows(entrant.ask("show_tensors"), task)
                    entrant.ask("take", task.rows, 10 * self._rules.seconds)  # the first epoch
                except (ContenderError, WrongRowsError) as error:
                    sys.exit(f"{name}: {error}")
            os.sync()
            for _ in range(self._rules.rounds):
                for name, taken in turns.items():
                    taken.append(self._entrant(name).turn(math.inf, self._rules.seconds))
        return turns

    def on_rows(self, rows: int) -> list[dict[str, Any]]:
        task, tables = RowTask(self._scratch(), rows, LARGE_BATCH), []
        import_module("loaders.tables").write_rows(task.folder, rows)
        for size, rivals in ROW_RIVALS.items():
            if names := _names_in(rivals, self._chosen):
                turns = self._row_turns(names, replace(task, batch_size=size))
                title = f"{rows} shuffled rows of 32 floats and a label, in batches of {size}"
                tables.append(_summarise(title, turns, ROW_CONTENDERS, rivals))
        return tables

    def on_windows(self, tokens: int, shapes: list[tuple[int, int]]) -> list[dict[str, Any]]:
        if _names_in(WINDOW_RIVALS, self._chosen) != [*WINDOW_CONTENDERS]:
            return []
        write_corpus(corpus := self._scratch() / "tokens.bin", tokens)
        tables = []
        with TokenRace(WINDOW_CONTENDERS, self._rules, takes=0) as race:
            for rows, seq_len in shapes:
                records = race.run(TokenTask(corpus, rows, seq_len))
                turns = {name: record.turns for name, record in records.items()}
                title = f"Shuffled windows of {seq_len} tokens, in batches of {rows}"
                tables.append(_summarise(title, turns, WINDOW_CONTENDERS, WINDOW_RIVALS))
        return tables
