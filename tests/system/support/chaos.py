"""Kills engines, daemons and neighbouring clients at random while two ranks run: ./dev chaos."""

import argparse
import collections
import contextlib
import itertools
import logging
import multiprocessing
import os
import random
import signal
import statistics
import tempfile
import time
from pathlib import Path

import psutil
from daemons import Daemon, private_mib, ring_mappings, wait_for
from loading import augmented, digest
from shards import encoded

import feedd

SAMPLES, BATCH_SIZE, PREFETCH = 203, 8, 3
HELD_BATCHES = 4  # more than the ring can spare, so some are copies
STEP_SECONDS = 0.004
MEMORY_TOLERANCE_MIB = 2

processes = multiprocessing.get_context("fork")


def write_dataset(root):
    for index in range(SAMPLES):
        path = root / f"class{index % 3}" / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"damaged" if index % 50 == 49 else encoded(index, "JPEG"))
    return root


def batches_of(source, rank):
    options = {"rank": rank, "world_size": 2, "on_error": "skip", "prefetch": PREFETCH}
    loader = augmented(source, BATCH_SIZE, timeout=60, **options)
    return loader, itertools.chain.from_iterable(itertools.repeat(loader))


def fingerprint(batch):
    return digest(b"".join(part.tobytes() for part in (*batch, batch.ids, batch.valid)))


class Rank:
    """Writes down each batch only as it lets go of it, so that a change to a held one shows."""

    def __init__(self, source, rank, log):
        self.source, self.rank, self.log = source, rank, log
        self.steps = processes.RawValue("q")
        self.longest_wait = processes.RawValue("d")
        self.recoveries = processes.RawValue("q")
        self.may_run, self.is_resting = processes.Event(), processes.Event()
        self.may_run.set()
        self.process = processes.Process(target=self._train, daemon=True)
        self.process.start()

    def _train(self):
        loader, batches = batches_of(self.source, self.rank)
        held = collections.deque()
        with self.log.open("w", buffering=1) as log:
            while True:
                began = time.monotonic()
                held.append(next(batches))
                self.longest_wait.value = max(self.longest_wait.value, time.monotonic() - began)
                self.recoveries.value = loader.stats()["recoveries"]
                self.steps.value += 1
                resting = not self.may_run.is_set()
                while len(held) > (0 if resting else HELD_BATCHES):
                    print(fingerprint(held.popleft()), file=log)
                if resting:
                    self.is_resting.set()
                    self.may_run.wait()
                time.sleep(STEP_SECONDS)

    def rest(self):
        self.may_run.clear()
        assert self.is_resting.wait(60), f"rank {self.rank} is stuck or dead"

    def resume(self):
        self.is_resting.clear()
        self.may_run.set()

    def check(self):
        given = self.log.read_text().split()
        assert len(given) == self.steps.value
        loader, batches = batches_of(self.source, self.rank)
        with loader:
            for step, (seen, batch) in enumerate(zip(given, batches, strict=False)):
                assert seen == fingerprint(batch), f"rank {self.rank} differs at step {step}"


def be_neighbour(source):
    loader, batches = batches_of(source, 0)

    def opens():
        try:
            return len(loader)
        except feedd.DaemonError as error:  # only a loader that has had a daemon waits for one
            assert "no feedd daemon is running" in str(error)

    wait_for(opens, "a daemon")
    for _ in batches:
        time.sleep(STEP_SECONDS)


class Run:
    def __init__(self, scratch, daemon):
        self.daemon = daemon
        self.source = write_dataset(scratch / "images")
        self.ranks = [Rank(self.source, rank, scratch / f"{rank}.log") for rank in range(2)]
        self.neighbours = []

    def let_ranks_run(self, steps):
        targets = [(rank, rank.steps.value + steps) for rank in self.ranks]

        def arrived():
            assert all(rank.process.is_alive() for rank in self.ranks), "a rank has failed"
            return all(rank.steps.value >= target for rank, target in targets)

        wait_for(arrived, "the ranks to go on")

    def add_neighbour(self):
        self.neighbours.append(processes.Process(target=be_neighbour, args=[self.source]))
        self.neighbours[-1].start()

    def end_neighbour(self):
        (neighbour := self.neighbours.pop(0)).kill()
        neighbour.join()
        assert neighbour.exitcode == -signal.SIGKILL, "a neighbour failed by itself"

    def engines(self):
        return psutil.Process(self.daemon.process.pid).children()

    def kill_neighbour(self):
        self.end_neighbour()
        self.add_neighbour()

    def kill_engine(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            random.choice(wait_for(self.engines, "an engine")).kill()

    def kill_supervisor(self):
        self.daemon.restart(signal.SIGKILL)

    def kill_daemon(self):
        for engine in self.engines():
            with contextlib.suppress(psutil.NoSuchProcess):
                engine.kill()
        self.kill_supervisor()

    @contextlib.contextmanager
    def at_rest(self):
        """Gives the processes that stay, with no neighbour, no held batch and no read under way."""
        while self.neighbours:
            self.end_neighbour()
        self.let_ranks_run(4 * PREFETCH)
        for rank in self.ranks:
            rank.rest()

        def settled():
            filling = [stream["slots"]["filling"] for stream in self.daemon.streams()]
            return filling == [0, 0] and len(self.engines()) == 1

        wait_for(settled, "two quiet rings in one engine")
        ranks = {f"rank {rank.rank}": psutil.Process(rank.process.pid) for rank in self.ranks}
        supervisor = psutil.Process(self.daemon.process.pid)
        yield {"supervisor": supervisor, "engine": self.daemon.engine, **ranks}


def holdings(members):
    """Descriptors and rings."""
    return {name: (each.num_fds(), len(ring_mappings(each.pid))) for name, each in members.items()}


def strike(run, kills):
    """Gives the longest that a rank waited for a batch after each kill, or burst of kills."""
    blows = (
        [run.kill_engine] * 2 + [run.kill_neighbour] * 2 + [run.kill_supervisor, run.kill_daemon]
    )
    chosen = [(random.choice(blows), random.random(), random.random()) for _ in range(kills)]
    waits = []
    for blow, delay, luck in chosen:
        time.sleep(delay * 0.02)
        blow()
        if luck < 0.2:
            continue  # so that the next one lands on the recovery
        run.let_ranks_run(2 * PREFETCH + 2)
        waits.append(max(rank.longest_wait.value for rank in run.ranks))
        for rank in run.ranks:
            rank.longest_wait.value = 0
    print("kills:", dict(collections.Counter(blow.__name__[5:] for blow, _, _ in chosen)))
    return waits


def exercise(run, kills):
    run.let_ranks_run(1)
    run.kill_engine()  # so that each loader has waited, for which it opens two descriptors
    run.let_ranks_run(60)
    with run.at_rest() as members:
        time.sleep(0.1)  # for the supervisor to close what asked it for the status
        before = holdings(members)
        memory = {name: private_mib(each.pid) for name, each in members.items()}
    for rank in run.ranks:
        rank.longest_wait.value = 0
        rank.resume()
        run.add_neighbour()
    waits = strike(run, kills)

    with run.at_rest() as members:
        wait_for(lambda: holdings(members) == before, f"descriptors and rings to be {before}")
        for name, each in members.items():
            now = private_mib(each.pid)
            print(f"{name}: {before[name][0]} descriptors, {memory[name]:.1f} -> {now:.1f} MiB")
            assert now < memory[name] + MEMORY_TOLERANCE_MIB
    for rank in run.ranks:
        rank.check()
        print(f"rank {rank.rank}: {rank.steps.value} batches, {rank.recoveries.value} recoveries")
        assert rank.recoveries.value > 1
    median, longest = statistics.median(waits), max(waits)
    print(f"wait for a batch after a kill: median {median:.3f} s, longest {longest:.3f} s")
    assert longest < 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=200)
    parser.add_argument("seed", type=int, nargs="?", default=random.randrange(10**6))
    arguments = parser.parse_args()
    print("seed", arguments.seed, flush=True)
    random.seed(arguments.seed)
    logging.getLogger("feedd").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        daemon = Daemon("--workers", 2, "--cache-dir", f"{scratch}/cache")
        daemon.expects_faults = True
        os.environ["FEEDD_RUNTIME_DIR"] = str(daemon.directory)
        try:
            exercise(Run(Path(scratch), daemon), arguments.kills)
        finally:
            for child in processes.active_children():
                child.kill()
            daemon.stop()


if __name__ == "__main__":
    main()
