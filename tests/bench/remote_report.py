"""Prints the figures of remote_race.py."""

from statistics import median
from typing import Any

from contenders import REMOTE_CONTENDERS
from entrant import Turn
from figures import rates, ratio, shown, spread
from remote_race import LATENCY

TITLE_WIDTH = 40


def _median(turns: list[Turn], name: str) -> float:
    return median(turn[name] for turn in turns)


def _print_epoch(heading: str, turns: dict[str, list[Turn]]) -> None:
    print(f"\n{heading:{TITLE_WIDTH}}{'Images a second':>22}{'CPU us an image':>22}", end="")
    print(f"{'feedd-fetch':>13}{'Server':>8}{'Requests':>10}{'for data':>10}{'MB':>8}")
    for name, own in turns.items():
        cost = spread([1e6 / rate for rate in rates(own, "cpu_seconds")])
        fetcher, server = (
            1e6 * _median(own, f"{part}_cpu_seconds") / _median(own, "samples")
            for part in ("fetcher", "server")
        )
        print(
            f"{REMOTE_CONTENDERS[name].title:{TITLE_WIDTH}}"
            f"{shown(spread(rates(own, 'seconds')), 0):>22}{shown(cost, 0):>22}"
            f"{fetcher:13.0f}{server:8.0f}{_median(own, 'requests'):10.0f}"
            f"{_median(own, 'data_requests'):10.0f}{_median(own, 'bytes') / 1e6:8.1f}"
        )


def _print_ratios(turns: dict[str, list[list[Turn]]]) -> None:
    print()
    for name, epochs in turns.items():
        contender = REMOTE_CONTENDERS[name]
        if not (baseline := turns.get(contender.baseline)):
            continue
        if contender.is_feedd:
            for number, (own, local) in enumerate(zip(epochs, baseline, strict=True), 1):
                share = shown(ratio(own, local, "seconds"), 2)
                print(f"{contender.title}, epoch {number}: {share} of the local rate")
        else:
            lead = shown(ratio(baseline[0], epochs[0], "cpu_seconds"), 1, "x")
            wall = shown(ratio(baseline[0], epochs[0], "seconds"), 1, "x")
            print(f"feedd on shards against {contender.title}: {lead} per CPU-second, {wall} wall")


def _print_bytes(photos: dict[str, Any]) -> None:
    print()
    for name, epochs in photos["turns"].items():
        contender = REMOTE_CONTENDERS[name]
        if contender.is_feedd and _median(epochs[0], "bytes"):
            size = photos["image_bytes" if name == "feedd-images" else "shard_bytes"]
            shares = [f"{_median(turns, 'bytes') / size:.3f}x" for turns in epochs]
            line = f"{contender.title}: fetched {' and then '.join(shares)} the data"
            if contender.has_small_quota:
                used = max(turn["cache_bytes"] for turn in epochs[-1]) / photos["quota"]
                line += f", and ended with {used:.0%} of the quota in use"
            print(line)


def print_photos(photos: dict[str, Any]) -> None:
    size = f"{photos['files']} JPEGs ({photos['image_bytes'] / 1e6:.0f} MB)"
    print(f"\n== {size} in a bucket, with {LATENCY * 1000:.0f} ms added to each request")
    print("CPU time includes feedd-fetch's, and not the server's.")
    turns = photos["turns"]
    for epoch, heading in enumerate(("First epoch, from the loader's creation", "Second epoch")):
        _print_epoch(heading, {name: own[epoch] for name, own in turns.items() if own[epoch:]})
    _print_ratios(turns)
    _print_bytes(photos)


def print_resumes(resumes: dict[str, list[Turn]], megabytes: int) -> None:
    print(f"\n== {megabytes} MB of tokens, resumed at a random step with an empty cache")
    print(f"\n{'':{TITLE_WIDTH}}{'Seconds to a batch':>22}{'Requests':>10}{'MB':>8}")
    for title, turns in resumes.items():
        seconds = shown(spread([turn["seconds"] for turn in turns]), 2)
        fetched = f"{_median(turns, 'requests'):10.0f}{_median(turns, 'bytes') / 1e6:8.1f}"
        print(f"{title:{TITLE_WIDTH}}{seconds:>22}{fetched}")
