"""Records that need no decoding, stored three ways. Each page of one says which record it is."""

import io
import os
import random
import tarfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import feedd
from node.page_cache import evict

RECORD_BYTES = 100 << 10  # whole pages, as fio's direct reads must be
BATCH_SIZE = 64
_WORDS_IN_A_PAGE = 512


class WrongRecordsError(Exception):
    pass


@dataclass(frozen=True)
class Layout:
    path: Path
    key: str  # of the field
    manifest: Path | None = None  # for a folder


@dataclass(frozen=True)
class Epoch:
    megabytes_per_second: float
    ids: list[np.ndarray]  # of each batch
    stats: dict[str, Any]


class Records:
    """Each layout is written when it is first asked for."""

    def __init__(self, folder: Path, megabytes: int) -> None:
        self._folder = folder
        self.count = max(megabytes * 10**6 // RECORD_BYTES // BATCH_SIZE, 1) * BATCH_SIZE
        self.bytes = self.count * RECORD_BYTES

    def _contents(self) -> Iterator[bytes]:
        words = np.frombuffer(np.random.default_rng(0).bytes(RECORD_BYTES), np.int64).copy()
        for index in range(self.count):
            words[::_WORDS_IN_A_PAGE] = index
            yield words.tobytes()

    @cached_property
    def npy(self) -> Layout:
        header = {"descr": "|u1", "fortran_order": False, "shape": (self.count, RECORD_BYTES)}
        with (path := self._folder / "records.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(self._contents())
            file.flush()
            os.fsync(file.fileno())
        return Layout(path, "records")

    @cached_property
    def tar(self) -> Layout:
        with tarfile.open(path := self._folder / "records.tar", "w") as tar:
            for index, record in enumerate(self._contents()):
                member = tarfile.TarInfo(f"{index:08}.bin")
                member.size = RECORD_BYTES
                tar.addfile(member, io.BytesIO(record))
        os.sync()
        return Layout(path, "bin")

    @cached_property
    def files(self) -> Layout:
        (folder := self._folder / "records").mkdir()
        names = [f"{index:08}.bin" for index in range(self.count)]
        for name, record in zip(names, self._contents(), strict=True):
            (folder / name).write_bytes(record)
        (manifest := folder / "list.csv").write_text("\n".join(["record", *names, ""]))
        os.sync()
        return Layout(folder, "record", manifest)

    def check(self, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
        """Takes an epoch's rows and ids, and gives the ids."""
        taken = []
        for rows, ids in batches:
            stamps = rows.view(np.int64)[:, ::_WORDS_IN_A_PAGE]
            if rows.shape[1] != RECORD_BYTES or (stamps != ids[:, None]).any():
                raise WrongRecordsError("a row is not the record that its id names")
            taken.append(ids.copy())
        if not np.array_equal(np.sort(np.concatenate(taken)), np.arange(self.count)):
            raise WrongRecordsError("the epoch does not have each record once")
        return taken

    def epoch_by_feedd(self, layout: Layout, **options: Any) -> Epoch:
        """From a cold page cache, timed from when the loader is open."""
        fields = {"record": feedd.Array(key=layout.key, dtype="uint8")}
        options |= {"shuffle": True, "seed": random.getrandbits(32)}
        options |= {"batch_size": BATCH_SIZE, "fields": fields, "output": "numpy"}
        source = layout.manifest or layout.path
        # Indexing reads the data, so it comes first. With no indices, nothing is read ahead.
        with feedd.Loader(source, batch_size=1, fields=fields, sampler=[]) as indexing:
            indexing.stats()
        evict(layout.path)
        with feedd.Loader(source, **options) as loader:
            left = self.bytes - loader.stats()["bytes_read"]
            began = time.perf_counter()
            ids = self.check((batch[0], batch.ids) for batch in loader)
            return Epoch(left / 1e6 / (time.perf_counter() - began), ids, loader.stats())
