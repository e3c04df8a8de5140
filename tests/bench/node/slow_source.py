"""Two epochs from storage that takes milliseconds to answer, as a network file system does."""

import random
import sys
import time
from collections import Counter
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from subprocess import CalledProcessError
from typing import Any

from checks import WrongPicturesError
from loaders import CPUS

from node import Setting, UnavailableError, loading
from node.tables import Round, tabulate

DELAY = 0.005
EPOCHS = ("first", "second")
WORKERS_PER_CORE = (1, 8)  # as for a local disk, and enough to keep the cores busy
COLUMNS = {
    "rate": ("Images/s", ",.0f"),
    "feedd_lead": ("feedd's same epoch against it", ".2f"),
    "source_reads": ("Source reads", ",.0f"),
}


def _serve(stack: ExitStack, setting: Setting) -> Any:
    sys.path.append(str(Path(__file__).parents[2] / "system" / "support"))
    (root := setting.scratch / "server").mkdir()
    (root / "files").symlink_to(setting.pictures)
    try:
        return stack.enter_context(import_module("file_server").serving(root))
    except (AssertionError, CalledProcessError) as error:
        raise UnavailableError(f"nothing can be mounted: {error}") from error


class _Epochs:
    def __init__(self, setting: Setting, server: Any) -> None:
        self._setting, self._server = setting, server
        self._labels = loading.labels_of(setting.pictures)

    def _timed(self, batches: Any) -> tuple[float, int]:
        """Images a second, and a checksum."""
        began = time.perf_counter()
        checksum = loading.take_epoch(batches, self._labels)
        return len(self._labels) / (time.perf_counter() - began), checksum

    def _by_feedd(self, folder: Path, seed: int) -> tuple[Any, ...]:
        """The rates of two epochs, and their checksums."""
        with self._setting.daemon(), loading.open_feedd(folder, seed=seed) as loader:
            return tuple(zip(self._timed(loader), self._timed(loader), strict=True))

    def _reads_by_epoch(self) -> list[int]:
        """feedd reads ahead across epochs, so a file's first epoch ends once all of it was read."""
        counts, sent = [0, 0], Counter[str]()
        for path, _, size in self._server.take_reads():
            counts[sent[path] >= (self._server.files / path[1:]).stat().st_size] += 1
            sent[path] += size
        return counts

    def _feedd_rows(self) -> tuple[Round, Round]:
        seed = random.getrandbits(32)
        rates, checksums = self._by_feedd(self._server.mount, seed)
        counts = self._reads_by_epoch()
        local_rates, local_checksums = self._by_feedd(self._setting.pictures, seed)
        if checksums != local_checksums:
            raise WrongPicturesError("feedd gives other pixels from the mount than from the disk")
        first, second = (
            {
                f"feedd, {epoch} epoch": {"rate": rate, "source_reads": count},
                f"feedd, {epoch} epoch on local data": {"rate": local, "feedd_lead": rate / local},
            }
            for epoch, rate, local, count in zip(EPOCHS, rates, local_rates, counts, strict=True)
        )
        return first, second

    def round(self) -> Round:
        rows, second = self._feedd_rows()
        for workers in (CPUS * share for share in WORKERS_PER_CORE):
            rate, _ = self._timed(iter(loading.open_data_loader(self._server.mount, workers)))
            rows[f"DataLoader, {workers} workers"] = {
                "rate": rate,
                "feedd_lead": rows["feedd, first epoch"]["rate"] / rate,
                "source_reads": len(self._server.take_reads()),
            }
        return rows | second


def measure(setting: Setting) -> dict[str, Any]:
    with setting.daemon():
        loading.check_on_cards(setting.scratch)
    with ExitStack() as stack:
        server = _serve(stack, setting)
        stack.enter_context(server.delaying(DELAY))
        epochs = _Epochs(setting, server)
        rounds = [epochs.round() for _ in range(setting.rounds)]
    about = f"{setting.images:,} JPEGs through FUSE, with {DELAY * 1e3:g} ms on each open and read."
    return tabulate(about, COLUMNS, rounds)
