"""Turns the counts from a race on tokens into figures, and prints them."""

from collections.abc import Iterator
from dataclasses import asdict
from statistics import median, quantiles
from typing import Any

from contenders import Contender
from entrant import Turn
from figures import Spread, rates, ratio, shown, spread
from loaders import TokenTask
from token_race import Record

CLOCKS = {"per_second": "seconds", "per_cpu_second": "cpu_seconds"}


def _rates(turns: list[Turn], per_row: float) -> dict[str, Spread]:
    return {
        name: spread([rate * per_row for rate in rates(turns, clock)])
        for name, clock in CLOCKS.items()
    }


def _ratios(above: list[Turn], below: list[Turn]) -> dict[str, Spread]:
    return {name: ratio(above, below, clock) for name, clock in CLOCKS.items()}


def _figures(record: Record, task: TokenTask) -> dict[str, Any]:
    turns, takes = record.turns, [time / 1e3 for time in record.take_nanoseconds]
    costs = [1e6 * task.batch_size / rate for rate in rates(turns, "trainer_cpu_seconds")]
    figures = {
        "million_tokens": _rates(turns, task.seq_len / 1e6),
        "trainer_cpu_us_per_batch": spread(costs),
        "take_us": {"median": median(takes), "p90": quantiles(takes, n=10, method="inclusive")[-1]},
    }
    if record.memcpy_turns:
        gigabytes = record.batch_bytes / task.batch_size / 1e9
        figures["output_gigabytes"] = _rates(turns, gigabytes)
        figures["memcpy_gigabytes"] = _rates(record.memcpy_turns, gigabytes)
        figures["share_of_memcpy"] = _ratios(turns, record.memcpy_turns)
    return figures


def summarise(
    records: dict[str, Record], contenders: dict[str, Contender], task: TokenTask
) -> dict[str, Any]:
    entries = {}
    for name, record in records.items():
        contender = contenders[name]
        entries[name] = entry = {"title": contender.title, **_figures(record, task)}
        if (contender.checkout or not contender.is_feedd) and contender.baseline in records:
            entry["feedd_lead"] = _ratios(records[contender.baseline].turns, record.turns)
        entry |= asdict(record)
    shape = {"batch_size": task.batch_size, "seq_len": task.seq_len}
    return {**shape, "corpus_bytes": task.corpus.stat().st_size, "contenders": entries}


def _print_row(title: str, *cells: str) -> None:
    print(f"{title:36}" + "".join(f"{cell:>26}" for cell in cells))


def _having(key: str, figures: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return (entry for entry in figures["contenders"].values() if key in entry)


def _print_by_clock(heading: str, key: str, figures: dict[str, Any], *form: Any) -> None:
    if entries := list(_having(key, figures)):
        print()
        _print_row(heading, "a second", "a CPU-second")
    for entry in entries:
        _print_row(entry["title"], *(shown(entry[key][clock], *form) for clock in CLOCKS))


def print_shape(figures: dict[str, Any]) -> None:
    print(
        f"\n== Batches of {figures['batch_size']} x {figures['seq_len']} int64 inputs and targets, "
        f"from {figures['corpus_bytes'] / 1e6:.0f} MB of uint16 in the page cache"
    )
    _print_by_clock("Million tokens", "million_tokens", figures, 0)
    _print_by_clock("feedd against it", "feedd_lead", figures, 2, "x")
    _print_by_clock("Share of one core's memcpy", "share_of_memcpy", figures, 2)
    for entry in _having("share_of_memcpy", figures):
        ours, copied = (
            entry[f"{of}_gigabytes"]["per_second"]["median"] for of in ("output", "memcpy")
        )
        print(f"  {entry['title']}: {ours:.1f} GB/s of output; memcpy copies {copied:.1f} GB/s.")
    print()
    _print_row("Trainer's µs a batch", "CPU time, flat out", "a take after a step (p90)")
    for entry in figures["contenders"].values():
        take = "{median:.1f} ({p90:.1f})".format(**entry["take_us"])
        _print_row(entry["title"], shown(entry["trainer_cpu_us_per_batch"], 1), take)
