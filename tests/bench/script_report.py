"""Turns the counts from a race of scripts into figures, and prints them as a Markdown table."""

from typing import Any

from entrant import Turn
from figures import rates, ratio, shown, spread
from script_rows import Row

COLUMNS = {
    "Dataset": 32,
    "Batch": 5,
    "PyTorch, samples/CPU-s": 22,
    "With feedd": 10,
    "Gain per CPU-second": 22,
    "Gain per second": 22,
    "CPU in the daemon": 17,
}


def summarise(row: Row, turns: dict[str, list[Turn]]) -> dict[str, Any]:
    ours, stock = turns["feedd"], turns["stock"]
    shares = [turn["daemon_cpu_seconds"] / turn["cpu_seconds"] for turn in ours]
    return {
        "title": row.title,
        "batch_size": row.batch_size,
        "samples_per_cpu_second": {
            name: spread(rates(taken, "cpu_seconds")) for name, taken in turns.items()
        },
        "gain_per_cpu_second": ratio(ours, stock, "cpu_seconds"),
        "gain_per_second": ratio(ours, stock, "seconds"),
        "daemon_share": spread(shares),
        "turns": turns,
    }


def _print_cells(first: str, *others: str) -> None:
    first_width, *widths = COLUMNS.values()
    print("", first.ljust(first_width), *map(str.rjust, others, widths), "", sep="|", flush=True)


def print_heading() -> None:
    first_width, *widths = COLUMNS.values()
    _print_cells(*COLUMNS)
    _print_cells("-" * first_width, *(":".rjust(width, "-") for width in widths))


def print_row(figures: dict[str, Any]) -> None:
    speeds = figures["samples_per_cpu_second"]
    _print_cells(
        figures["title"],
        str(figures["batch_size"]),
        *(f"{speeds[name]['median']:,.0f}" for name in ("stock", "feedd")),
        shown(figures["gain_per_cpu_second"], 2, "x"),
        shown(figures["gain_per_second"], 2, "x"),
        f"{figures['daemon_share']['median']:.0%}",
    )
