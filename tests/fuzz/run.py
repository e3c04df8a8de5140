#!/usr/bin/env python3
"""Runs a fuzzer from its seeds. The corpus, the log and any finding go beside the program."""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import seeds

# The largest block that feedd may ask for is 2 GiB. The timeout allows for a busy machine.
LIMITS = ["-max_len=16384", "-malloc_limit_mb=2100", "-rss_limit_mb=4096", "-timeout=60"]
FUNCTION = re.compile(
    r"COVERED_FUNC: .* edges: (\d+)/(\d+) .*?/((?:daemon|fetcher|proto)/\S+\.c):\d+"
)


def run(command: list[str | Path], log: Path, **variables: str) -> str:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as scratch, log.open("w") as output:
        environment = {**os.environ, "TMPDIR": scratch, **variables}
        status = subprocess.run(command, stderr=output, env=environment).returncode
    text = log.read_text(errors="replace")
    if status:
        lines = [line for line in text.splitlines() if "COVERED_" not in line]
        sys.exit("\n".join([*lines[-70:], f"The whole log is {log}"]))
    return text


def print_coverage(log: str) -> None:
    reached: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for some, every, file in FUNCTION.findall(log):
        reached[file] += int(some)
        total[file] += int(every)
    for file in sorted(+reached):
        print(f"  {reached[file]:5} of {total[file]:5} edges in {file}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--runs", type=int, help="from the seeds alone, with a fixed random seed")
    length.add_argument("--seconds", type=int, help="going on from the last run's corpus")
    parser.add_argument("program", type=Path)
    options = parser.parse_args()

    program = options.program.resolve()
    name = program.name.removeprefix("fuzz_")
    folder = program.parent / name
    first = folder / "seeds"
    shutil.rmtree(first, ignore_errors=True)
    first.mkdir(parents=True)
    for number, content in enumerate(getattr(seeds, name)()):
        (first / str(number)).write_bytes(content)
    command = [program, *LIMITS, f"-artifact_prefix={folder}/"]
    run([*command, *sorted(first.iterdir())], folder / "log", FEEDD_FUZZ_SEEDS="1")

    if options.runs:
        command += [f"-runs={options.runs}", "-seed=1"]
    else:
        (corpus := folder / "corpus").mkdir(exist_ok=True)
        command += [f"-max_total_time={options.seconds}", "-print_coverage=1", corpus]
    log = run([*command, first], folder / "log")
    inputs, edges = re.findall(r"#(\d+)\s+DONE\s+cov: (\d+)", log)[-1]
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{name}: {inputs} inputs, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, {edges} edges")
    print_coverage(log)


if __name__ == "__main__":
    main()
