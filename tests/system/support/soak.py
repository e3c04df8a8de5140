"""Runs streams that seek, fail, close and are killed, and sees that memory is flat: ./dev soak."""

import argparse
import contextlib
import itertools
import logging
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from chaos import be_neighbour, write_dataset
from daemons import Daemon, private_mib
from loading import augmented, load
from shards import TEXT, text_tar

import feedd

TOLERANCE_MIB = 0.5
STEP_SECONDS = 0.01


def one_round(images, shard, steady):
    """Gives the number of batches."""
    neighbour = multiprocessing.get_context("fork").Process(target=be_neighbour, args=[images])
    neighbour.start()
    batches = 0
    for loader in steady:
        for _ in itertools.islice(loader, 15):
            batches += 1
            time.sleep(STEP_SECONDS)
    with augmented(images) as strict, contextlib.suppress(feedd.DataError):
        batches += len(list(strict))
    with load(shard, fields=TEXT) as brief:
        brief.peek()
    neighbour.kill()
    neighbour.join()
    return batches


def soak(scratch, daemon, seconds):
    images = write_dataset(scratch / "images")
    shard = text_tar(scratch / "a.tar", range(100))
    steady = [augmented(images, on_error="skip"), load(shard, fields=TEXT, shuffle=True)]
    batches = one_round(images, shard, steady)
    members = {
        "supervisor": psutil.Process(daemon.process.pid),
        "engine": daemon.engine,
        "trainer": psutil.Process(),
    }
    with tempfile.TemporaryFile("w+") as readings:  # so that they take none of the trainer's memory
        end, rounds = time.monotonic() + seconds, 0
        while time.monotonic() < end:
            batches, rounds = batches + one_round(images, shard, steady), rounds + 1
            time.sleep(0.2)
            for each in members.values():
                print(private_mib(each.pid), each.num_fds(), end=" ", file=readings)
            print(file=readings)
        readings.seek(0)
        columns = list(zip(*(map(float, line.split()) for line in readings), strict=True))

    print(f"{batches} batches and {3 * rounds} short streams. The median of each quarter:")
    for name, memory, descriptors in zip(members, columns[::2], columns[1::2], strict=True):
        mib, fds = quarters(memory), quarters(descriptors)
        print(f"{name}: {', '.join(f'{each:.2f}' for each in mib)} MiB; descriptors {fds}")
        assert mib[3] < mib[1] + TOLERANCE_MIB and fds[3] <= fds[1]
    assert not any(loader.stats()["recoveries"] for loader in steady)


def quarters(values):
    size = len(values) // 4
    return [statistics.median_low(values[n * size : (n + 1) * size]) for n in range(4)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    seconds = parser.parse_args().minutes * 60
    logging.getLogger("feedd").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Daemon("--workers", 2, "--cache-dir", f"{scratch}/cache")
        os.environ["FEEDD_RUNTIME_DIR"] = str(daemon.directory)
        try:
            soak(Path(scratch), daemon, seconds)
        finally:
            daemon.stop()


if __name__ == "__main__":
    main()
