"""Runs feedd and PyTorch's DataLoader in turn, on the same images and the same cores."""

import argparse
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median, quantiles

from contenders import BATCH_SIZE, CONTENDERS, PAIRS
from formats import FORMAT_CONTENDERS, FORMAT_PAIRS, write_formats
from torchvision.datasets import ImageFolder
from trainer import Epoch, Trainer, own_daemon

ROOT = Path(__file__).resolve().parents[2]
DATA = Path(os.environ.get("FEEDD_TEST_DATA", ROOT.parent / "shared" / "data"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=DATA / "imagenet-200", help="a folder per class"
    )
    parser.add_argument("--images", type=int, default=2048, help="per epoch (default: 2048)")
    parser.add_argument("--rounds", type=int, default=7, help="timed epochs each (default: 7)")
    parser.add_argument("--takes", type=int, default=60, help="timed batches each (default: 60)")
    parser.add_argument(
        "--formats", action="store_true", help="packed datasets, against their own libraries"
    )
    parser.add_argument("--simd", help="passed to feedd")
    parser.add_argument("--io", help="passed to feedd")
    arguments = parser.parse_args()
    if not arguments.folder.is_dir():
        parser.error(f"{arguments.folder} is not there: name a folder of photos, one per class")
    if arguments.images <= BATCH_SIZE or arguments.rounds < 1 or arguments.takes < 2:
        parser.error(f"it takes over {BATCH_SIZE} images, 1 round and 2 takes")
    return arguments


def copy_images(folder: Path, target: Path, count: int) -> float:
    """Copies, not links, so that the set is far larger than the CPU's caches. Gives mean bytes."""
    samples = ImageFolder(folder).samples
    stride, total = max(1, len(samples) // count), 0
    for index in range(count):
        path, label = samples[index * stride % len(samples)]
        (target / str(label)).mkdir(exist_ok=True)
        shutil.copyfile(path, target / str(label) / f"{index}{Path(path).suffix}")
        total += os.path.getsize(path)
    os.sync()
    return total / count


def per_cpu_second(epoch: Epoch) -> float:
    return epoch.images / epoch.cpu_seconds


def print_throughput(
    epochs: dict[str, list[Epoch]], memory: dict[str, int], pairs: list[tuple[str, str]]
) -> None:
    print(f"\n{'':34}{'images/s':>10}{'images/CPU-s':>14}{'CPU µs':>9}{'memory MiB':>12}")
    for name, rounds in epochs.items():
        rate = median(epoch.images / epoch.seconds for epoch in rounds)
        efficiency = median(map(per_cpu_second, rounds))
        print(f"{name:34}{rate:10.0f}{efficiency:14.0f}{1e6 / efficiency:9.0f}", end="")
        print(f"{memory[name] / 2**20:12.0f}")
    print("\nImages per CPU-second, as the median (and range) of each round's ratio")
    for ours, peer in pairs:
        rounds = zip(epochs[ours], epochs[peer], strict=True)
        ratios = [per_cpu_second(left) / per_cpu_second(right) for left, right in rounds]
        print(f"  {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})  {ours} / {peer}")


def take_times_in_c(folder: Path, count: int) -> list[int]:
    program = Path(os.environ["FEEDD_TEST_BUILD"], "tests/bench/take")
    with own_daemon():
        output = subprocess.check_output([program, folder, str(BATCH_SIZE), str(count)])
    return [int(line) for line in output.split()]


def print_takes(takes: dict[str, list[int]]) -> None:
    print(f"\n{'Taking a ready batch, µs':34}{'median':>10}{'p90':>10}")
    for name, times in takes.items():
        print(f"{name:34}{median(times) / 1e3:10.1f}{quantiles(times, n=10)[-1] / 1e3:10.1f}")


def main() -> None:
    arguments = parse_arguments()
    flags = [f"--{name}={value}" for name in ("simd", "io") if (value := getattr(arguments, name))]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="feedd-bench-")))
        (images := folder / "images").mkdir()
        mean_size = copy_images(arguments.folder, images, arguments.images)
        if arguments.formats:
            write_formats(images, folder)
        print(
            f"{arguments.images} images of {mean_size / 1e3:.0f} kB on average, in the page cache; "
            f"batches of {BATCH_SIZE}; {len(os.sched_getaffinity(0))} CPUs",
            flush=True,
        )
        trainers = {}
        for name in FORMAT_CONTENDERS if arguments.formats else CONTENDERS:
            trainers[name] = Trainer(name, folder if arguments.formats else images, flags)
            stack.callback(trainers[name].close)
        # This first epoch also warms each up.
        memory = {name: trainer.ask("memory") for name, trainer in trainers.items()}
        for trainer in trainers.values():
            trainer.ask("epoch")

        epochs: dict[str, list[Epoch]] = {name: [] for name in trainers}
        for _ in range(arguments.rounds):
            for name, trainer in trainers.items():
                epochs[name].append(trainer.ask("epoch"))
        print_throughput(epochs, memory, FORMAT_PAIRS if arguments.formats else PAIRS)
        if arguments.formats:
            return

        takes = {"feedd, from C, after a sleep": take_times_in_c(images, arguments.takes)}
        for name, when in product(PAIRS[0], ("after a step", "after a sleep")):
            label = f"{name.partition(',')[0]}, {when}"
            takes[label] = trainers[name].ask(f"take {when}", arguments.takes)
        print_takes(takes)


if __name__ == "__main__":
    main()
