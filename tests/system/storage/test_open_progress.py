"""The total and the time left of a slow open."""

import gzip
import logging
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from shards import keys, write_tar

from feedd import _progress

MIB = 1 << 20


@pytest.fixture(autouse=True)
def log_every_report(monkeypatch):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(_progress, "INTERVAL_SECONDS", 0)


def members(count):
    noise = os.urandom(MIB // 2 - 1536)  # so that a member and its headers take 0.5 MiB
    return [
        *((f"{n}.bin", noise) for n in range(count)),
        *((f"{n}.txt", b"") for n in range(count)),
    ]


def check_reports(records: list[logging.LogRecord], activity: str, total: int) -> None:
    pattern = rf"{activity} '.*': ([\d.]+) of {total / MIB:.1f} MiB \(\d+%\), about \d+ s left"
    matches = [re.fullmatch(pattern, record.message) for record in records]
    done = [float(match[1]) for match in matches if match]
    assert len(set(done)) >= 2 and done == sorted(done), [record.message for record in records]


def test_the_rank_that_scans_and_the_rank_that_waits_both_see_the_total(server, caplog):
    shard = write_tar(server.files / "a.tar", members(40))
    with server.delaying(0.04), ThreadPoolExecutor() as pool:
        assert [*map(len, pool.map(keys, [server.mount / "a.tar"] * 2))] == [40, 40]
    threads = {record.thread for record in caplog.records}
    assert len(threads) == 2
    for thread in threads:
        own = [record for record in caplog.records if record.thread == thread]
        check_reports(own, "indexing", shard.stat().st_size)


def test_unpacking_counts_compressed_bytes(server, tmp_path, caplog):
    packed = gzip.compress(write_tar(tmp_path / "a.tar", members(16)).read_bytes(), 1)
    (server.files / "a.tgz").write_bytes(packed)
    with server.limiting(5 * MIB):
        assert len(keys(server.mount / "a.tgz")) == 16
    check_reports(caplog.records, "unpacking", len(packed))
