"""Turns the counts from each turn into figures, and prints them."""

from typing import Any

from contenders import CASES, Contender
from entrant import Turn
from figures import rates, ratio, shown, spread

MANY_WORKERS = 64


def _costs_per_image(turns: list[Turn]) -> dict[str, float]:
    total = {key: sum(turn[key] for turn in turns) for key in turns[0]}
    daemon, workers = total["daemon_cpu_seconds"], total["worker_cpu_seconds"]
    microseconds = 1e6 / total["samples"]
    return {
        "workers_us": workers * microseconds,
        "other_daemon_threads_us": (daemon - workers) * microseconds,
        "client_us": (total["cpu_seconds"] - daemon) * microseconds,
        "bytes_read": total["bytes_read"] / total["samples"],
    }


def summarise(case: dict[str, list[Turn]], contenders: dict[str, Contender]) -> dict[str, Any]:
    figures = {}
    for name, turns in case.items():
        contender = contenders[name]
        figures[name] = entry = {
            "title": contender.title,
            "images_per_cpu_second": spread(rates(turns, "cpu_seconds")),
            "images_per_second": spread(rates(turns, "seconds")),
        }
        if contender.baseline != name and contender.baseline in case:
            entry["baseline"] = contender.baseline
            entry["baseline_lead"] = ratio(case[contender.baseline], turns, "cpu_seconds")
        if name == "feedd-2-workers" and "feedd-1-worker" in case:
            entry["against_one_worker"] = ratio(turns, case["feedd-1-worker"], "seconds")
        if contender.is_feedd:
            entry["per_image"] = _costs_per_image(turns)
        entry["turns"] = turns
    return figures


def _print_costs(costs: dict[str, float], mean_bytes: float) -> None:
    workers, serial, client = (
        costs[key] for key in ("workers_us", "other_daemon_threads_us", "client_us")
    )
    read = costs["bytes_read"]
    print(f"  For each image feedd reads {read / 1e3:.0f} kB ({read / mean_bytes:.0%} of a file),")
    print(
        f"  and takes {workers:.0f} µs in workers, {serial:.1f} µs in the daemon's other threads "
        f"and {client:.1f} µs in the client."
    )
    print(
        f"  Images/s that each allows: {MANY_WORKERS} workers {MANY_WORKERS * 1e6 / workers:,.0f}; "
        f"the other threads {1e6 / serial:,.0f}; one client {1e6 / client:,.0f}."
    )


def _print_case(title: str, figures: dict[str, Any], mean_bytes: float) -> None:
    print(f"\n{title:36}{'images/CPU-s':>22}{'CPU µs':>9}{'images/s':>10}{'feedd against it':>24}")
    for entry in figures.values():
        efficiency, rate = entry["images_per_cpu_second"], entry["images_per_second"]["median"]
        lead = shown(entry["baseline_lead"], 2, "x") if "baseline" in entry else ""
        row = f"{entry['title']:36}{shown(efficiency, 0 if efficiency['min'] >= 100 else 1):>22}"
        print(f"{row}{1e6 / efficiency['median']:9.0f}{rate:10.0f}{lead:>24}".rstrip())
    if "feedd" in figures:
        _print_costs(figures["feedd"]["per_image"], mean_bytes)
    else:
        for entry in figures.values():
            if costs := entry.get("per_image"):
                share = costs["client_us"] / sum(v for k, v in costs.items() if k.endswith("_us"))
                print(
                    f"  {entry['title']}: {costs['client_us']:.1f} µs ({share:.1%}) in the client."
                )
    if scaling := figures.get("feedd-2-workers", {}).get("against_one_worker"):
        print(f"  Two workers give {shown(scaling, 2, 'x')} the images/s of one.")


def print_set(pictures: dict[str, Any]) -> None:
    size, mean_bytes = pictures["bytes"], pictures["bytes"] / pictures["files"]
    print(
        f"\n== {pictures['title']}: {pictures['files']} files, {size / 1e6:.0f} MB in the page "
        f"cache, {mean_bytes / 1e3:.0f} kB each, {8 * size / pictures['pixels']:.1f} bits a pixel; "
        f"batches of {pictures['batch_size']}"
    )
    if "seek_table_bytes" in pictures:
        print(f"Seek tables take {pictures['seek_table_bytes'] / size:.2%} of that.")
    for case, figures in pictures["cases"].items():
        _print_case(CASES[case], figures, mean_bytes)


def print_setting(results: dict[str, Any]) -> None:
    machine = results["machine"]
    simd = f", SIMD level {machine['simd']}" if machine["simd"] else ""
    print(f"\n{machine['cpus']} CPUs of {machine['cpu']}{simd}")
    print(", ".join(f"{package} {version}" for package, version in results["versions"].items()))
    print(f"Figures are the median (and range) of {results['rounds']} rounds.")
    for name, reason in results["left_out"].items():
        print(f"\nLeft out: {name}: {reason}")
