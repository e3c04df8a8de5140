"""Drift and a node that is short of memory reach health, the log and the metrics."""

import json
import os
import time

import pytest
from daemons import feedctl, open_loader, wait_for
from file_server import serving
from loading import AUGMENT, load, numbered
from scraping import metrics

import feedd

QUICK = "[daemon]\nalert_window = 0.1\n"


def write_baseline(path, samples=50, batch_size=1, **measured):
    figures = {"samples_per_second": 0, "wait_p99_seconds": 0, "step_seconds": 0, **measured}
    sizes = {"dataset_samples": samples, "batch_size": batch_size}
    path.write_text(
        json.dumps({"format": "feedd-baseline", "version": 1, **sizes, "measured": figures})
    )
    return path


def alerts():
    result = feedctl("health", "--json")
    kinds = [problem.split(":")[0] for problem in json.loads(result.stdout)["problems"]]
    assert result.returncode == bool(kinds)
    return kinds


def stream_alerts():
    return [(each.labels["name"], each.labels["kind"]) for each in metrics()["feedd_stream_alert"]]


def node_alerts():
    return {each.labels["kind"]: each.value for each in metrics()["feedd_node_alert"]}


def train_until(loader, condition, what):
    def run_a_pass():
        for _ in loader:
            time.sleep(0.002)
        return condition()

    wait_for(run_a_pass, what)


@pytest.mark.plain_build_only
def test_slow_storage_raises_an_alert(start_daemon, tmp_path):
    daemon = start_daemon(config=QUICK)
    baseline = write_baseline(tmp_path / "baseline.json", 25, wait_p99_seconds=0.002)
    with serving(tmp_path) as server:
        numbered(server.files, 25)
        options = {"transform": AUGMENT, "staging": False, "prefetch": 1, "name": "train"}
        with load(server.mount, 1, baseline=baseline, **options) as loader:
            with server.delaying(0.008):
                train_until(loader, lambda: "slow_waits" in alerts(), "the alert")
                train_until(
                    loader, lambda: ("train", "slow_waits") in stream_alerts(), "its metric"
                )
            assert "alert slow_waits for stream 1 (train): its p99 wait is" in daemon.log
            wait_for(lambda: not alerts(), "an idle stream's alert to end")
            assert stream_alerts() == []
    assert "alert slow_waits is over" in daemon.log


@pytest.mark.plain_build_only
def test_low_memory_and_swapping(start_daemon, folder, tmp_path):
    def record(available_gib, pages_swapped):
        for name, text in [
            ("meminfo", f"MemTotal: {64 << 20} kB\nMemAvailable: {available_gib << 20} kB\n"),
            ("vmstat", f"pswpin 0\npswpout {pages_swapped}\n"),
        ]:
            (tmp_path / "next").write_text(text)
            (tmp_path / "next").rename(tmp_path / "proc" / name)

    (tmp_path / "proc").mkdir()
    record(6, 10**9)
    environment = {**os.environ, "FEEDD_SYSFS_ROOT": str(tmp_path)}
    daemon = start_daemon(config=QUICK + "memory_reserve = 4G\n", env=environment)
    with open_loader(folder):
        time.sleep(0.5)
        assert alerts() == []
        record(4, 10**9)
        wait_for(lambda: alerts() == ["low_memory"], "low memory")
        assert node_alerts() == {"low_memory": 1}
        wait_for(lambda: record(6, time.time_ns() // 1000) or alerts() == ["swapping"], "swapping")
        wait_for(lambda: alerts() == [], "all to be well")
        assert node_alerts() == {}
    assert "4.0 GiB of memory is available, and the reserve is 4.0 GiB" in daemon.log


def test_a_baseline_for_another_loader_is_passed_over(
    start_daemon, folder, tmp_path, monkeypatch, caplog
):
    daemon = start_daemon()
    monkeypatch.setenv("FEEDD_BASELINE", str(write_baseline(tmp_path / "b.json", batch_size=5)))
    with open_loader(folder), open_loader(folder, batch_size=6):
        assert [stream["setup"]["has_baseline"] for stream in daemon.streams()] == [True, False]
    assert caplog.text.count("the baseline is for 50 samples in batches of 5") == 1


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda text: b"\xef\xbb\xbf" + text.replace(b", ", b",\r\n"), None),
        (lambda text: text.decode().encode("utf-16"), "not UTF-8"),
        (lambda text: b"", "is empty"),
        (lambda text: text[:-9], "not JSON: line 1"),
        (lambda text: b"{}", "not a file that feedctl tune"),
        (lambda text: text.replace(b'"version": 1', b'"version": 2'), "version"),
        (lambda text: text.replace(b"wait_p99", b"wait"), "wait_p99_seconds"),
        (None, "cannot read the baseline .*b.json: No such file"),
    ],
)
def test_a_baseline_is_read_or_its_fault_is_named(folder, tmp_path, change, complaint):
    path = write_baseline(tmp_path / "b.json", batch_size=5)
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    if complaint:
        with pytest.raises(feedd.SpecError, match=complaint):
            open_loader(folder, baseline=path)
    else:
        assert len(open_loader(folder, baseline=path)) == 10
