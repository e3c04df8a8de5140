"""feedctl trace."""

import json
import shutil
import signal
import subprocess
import time
from collections import defaultdict
from itertools import pairwise

import pytest
from daemons import feedctl, open_loader, program, wait_for
from terminals import InventedDaemon

from feedd import transforms


class Recording(subprocess.Popen):
    def __init__(self, path, *flags):
        self.path = path
        command = [program("feedctl"), "trace", "--json", "--seconds", "100", "--output", path]
        super().__init__([*command, *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        wait_for(lambda: path.exists() and path.stat().st_size, "the trace to begin")

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)

    def interrupt(self):
        self.send_signal(signal.SIGINT)
        output, self.complaints = self.communicate(timeout=30)
        assert self.returncode == 0, self.complaints
        self.events = json.loads(self.path.read_text())["traceEvents"]
        check_nesting(self.events)
        return json.loads(output)

    def named(self, name):
        return [event for event in self.events if event["name"] == name]


def end(event):
    return event["ts"] + event["dur"]


def check_nesting(events):
    parents = {"wait": "next"} | dict.fromkeys(("queued", "filling", "collate", "copy"), "batch")
    stacks = defaultdict(list)
    for event in (event for event in events if event["ph"] == "X"):
        stack = stacks[event["tid"]]
        assert event["dur"] >= 0 and (not stack or event["ts"] >= stack[-1]["ts"]), event
        while stack and end(stack[-1]) <= event["ts"]:
            stack.pop()
        assert [outer["name"] for outer in stack] == [*filter(None, [parents.get(event["name"])])]
        assert not stack or end(event) <= end(stack[-1]), event
        stack.append(event)


def microseconds():
    return time.monotonic_ns() // 1000


def test_slices_agree_with_the_trainers_clock(start_daemon, folder, tmp_path):
    start_daemon()
    source = shutil.copytree(folder, tmp_path / 'a "name"\\\x1b\n\u202e')
    loader = open_loader(source, prefetch=1, transform=[transforms.Resize(700)])
    assert len(list(loader)) == 10
    before, calls = loader.stats(), []
    with Recording(tmp_path / "trace.json") as recording:
        batches = iter(loader)
        for number in range(10):
            asked = microseconds()
            next(batches)
            calls.append((asked, microseconds()))
            time.sleep(0.04 * (number % 3 == 0))
        summary = recording.interrupt()
    assert (summary["steps"], summary["missed_steps"], summary["missed_batches"]) == (10, 0, 0)

    nexts = recording.named("next")
    assert [event["args"]["number"] for event in nexts] == list(range(10, 20))
    for event, (asked, given) in zip(nexts, calls, strict=True):
        assert asked <= event["ts"] <= end(event) <= given
    steps = [(event["ts"], end(event)) for event in recording.named("step")]
    assert steps[-9:] == [(end(one), other["ts"]) for one, other in pairwise(nexts)]
    waited = 1e6 * (loader.stats()["wait_seconds"] - before["wait_seconds"])
    assert waited > 0
    assert sum(event["dur"] for event in recording.named("wait")) == pytest.approx(waited, abs=20)
    depths = [event["args"]["depth"] for event in recording.named("queue")]
    assert depths == [event["args"]["ready_batches"] for event in nexts]

    ready = {event["args"]["number"]: event for event in recording.named("batch")}
    for event in nexts[2:]:
        batch = ready[event["args"]["number"]]
        assert end(batch) <= end(event) and batch["args"]["epoch"] == 1
        assert batch["args"]["transform_ms"] > 0 and batch["args"]["rows"] == 5
    assert len(recording.named("filling")) >= 8 and not recording.named("copy")
    assert all(0 <= max(event["args"].values()) <= 100 for event in recording.named("CPU"))
    assert recording.named("CPU") and recording.named("CPU 000")
    titles = [event["args"]["name"] for event in recording.named("process_name")]
    assert '/a "name"\\\\x1b\\x0a\u202e rank 0' in titles[-1]
    assert recording.path.read_text().isascii()


def test_what_was_missed_is_counted(start_daemon, folder, tmp_path):
    start_daemon()
    with Recording(tmp_path / "trace.json") as recording:
        recording.send_signal(signal.SIGSTOP)
        loader = open_loader(folder, batch_size=1)
        steps = sum(1 for _ in range(8) for _ in loader)
        recording.send_signal(signal.SIGCONT)
        summary = recording.interrupt()
    assert summary["steps"] == len(recording.named("next")) and summary["missed_steps"] > 0
    assert summary["steps"] + summary["missed_steps"] == steps
    last = max(event["args"]["number"] for event in recording.named("batch"))
    assert summary["batches"] + summary["missed_batches"] == last + 1 >= steps


def test_it_goes_on_with_the_next_daemon(start_daemon, folder, tmp_path):
    daemon = start_daemon()
    with Recording(tmp_path / "trace.json") as recording:
        daemon.restart(signal.SIGTERM)
        loader = open_loader(folder)
        assert len(list(loader)) == 10
        assert recording.interrupt()["steps"] == 10


def test_copies_are_shown_and_a_clients_wrong_times_still_nest(tmp_path):
    def answer(n):
        at = (n - 1) * 10**9
        times = {"requested_ns": at + 1000, "begun_ns": at + 3000, "filled_ns": at + 9000}
        batch = times | {"ready_ns": at + 20000, "collate_ns": 4000, "copy_ns": 5000, "number": n}
        step = {"number": n, "asked_ns": at // n, "given_ns": 2**64 - 1, "wait_ns": 2**62}
        stream = {"trainer": {}, "steps": [step], "batches": [batch]}
        return {"engines": [{"answering": True, "streams": [stream]}]}

    with (
        InventedDaemon(tmp_path, answer) as daemon,
        Recording(tmp_path / "trace.json", "--runtime-dir", tmp_path) as recording,
    ):
        wait_for(lambda: daemon.queries > 3, "some answers")
        recording.interrupt()
    phases = ("queued", "filling", "collate", "copy")
    assert [recording.named(phase)[0]["dur"] for phase in phases] == [2, 6, 4, 7]
    assert max(map(end, recording.named("next"))) <= daemon.queries * 10**6


def test_only_an_earlier_trace_is_replaced(tmp_path):
    def trace(*flags):
        return feedctl("trace", "--seconds", 0.01, *flags, cwd=tmp_path)

    assert "to feedd-trace.json" in trace().stdout
    path = tmp_path / "feedd-trace.json"
    path.write_text(earlier := path.read_text() + "x" * 100_000)
    assert trace("--runtime-dir", tmp_path).returncode == 1 and path.read_text() == earlier

    (tmp_path / "link").symlink_to(path)
    (tmp_path / "folder").mkdir()
    (other := tmp_path / "other.json").write_text('{"traceEvents": []}')
    for name in ("link", "folder", "other.json"):
        refusal = trace("--output", name)
        assert refusal.returncode == 1 and "is no earlier trace" in refusal.stderr
    assert (path.read_text(), other.read_text()) == (earlier, '{"traceEvents": []}')

    assert trace().returncode == 0 and "traceEvents" in json.loads(path.read_text())
    with Recording(tmp_path / "busy.json"):
        assert "another trace" in trace("--output", "busy.json").stderr
