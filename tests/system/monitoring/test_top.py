"""feedctl top, in an emulated terminal."""

import json
import os
import re
import shlex
import signal
import threading
import time
from contextlib import contextmanager

import pytest
from daemons import feedctl, open_loader, program
from terminals import InventedDaemon, Terminal

from feedd import transforms

GIB = 1 << 30


def top(*flags, seconds=0.05, **options):
    return Terminal(program("feedctl"), "top", "--seconds", seconds, *flags, **options)


@contextmanager
def training(loader, step_seconds):
    stop = threading.Event()

    def train():
        while not stop.is_set():
            for _ in loader:
                if stop.wait(step_seconds):
                    break

    (thread := threading.Thread(target=train)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        loader.close()


def cells(lines, name):
    """A stream's row by column, of which only the trend may be blank."""
    titles = next((line.split() for line in lines if "STREAM" in line), [])
    row = next((line[2:].split() for line in lines if line[2:].startswith(f"{name} ")), [])
    return dict(zip(titles, row, strict=True)) if len(titles) == len(row) else {}


def stream(number, name, steps, wait=0.0, step=0.1, **more):
    """After `number` seconds, and `steps` steps of 100 samples."""
    trainer = {"steps": steps, "samples": 100 * steps, "depth_counts": [0, 0, steps]}
    trainer |= {"wait_seconds": wait * steps, "step_seconds": step * steps}
    stages = {"read_seconds": 0.1 * steps, "decode_seconds": 0.6 * steps}
    stages |= {"transform_seconds": 0.3 * steps, "samples": 100 * steps, "cache_hits": 25 * steps}
    known = {"id": 1, "name": name, "source": f"/data/{name}", "seconds": number}
    return (
        known | stages | {"trainer": trainer, "setup": {"prefetch": 3, "cache": "encoded"}} | more
    )


def engine(*streams):
    return {"engines": [{"pid": 7, "answering": True, "streams": streams}]}


def large_node(n):
    """256 cores of which the first half is busy, and 40 ranks of which the last is slow."""
    disk = {"name": "nvme0n1", "reads": 1000 * n, "bytes_read": 2 * GIB * n}
    node = {
        "hostname": "node1",
        "seconds": n,
        "cpus": [{"id": id, "seconds": n, "busy_seconds": n * (id < 128)} for id in range(256)],
        "runnable": 130,
        "pressure": {"io_seconds": 0.25 * n},
        "memory_bytes": 512 * GIB,
        "available_bytes": 112 * GIB,
        "swapped_out_bytes": GIB * n,
        "disks": [disk | {"read_seconds": 2.5 * n, "busy_seconds": 0.5 * n}],
        "gpus": [{"idle_share": 0.02}, {"idle_share": 0.4}],
    }
    ranks = [
        stream(n, "train", 10 * n, wait, 0.1 - wait, id=rank + 1, job_rank=rank, job_size=40)
        | {"pid": 1000 + rank}
        for rank, wait in enumerate([0] * 39 + [0.04])
    ]
    ranks[39]["alerts"] = [{"text": "its waits are long", "age_seconds": 12}]
    return {"node": node, "alerts": [{"text": "the node is swapping"}], **engine(*ranks)}


def test_a_real_daemons_streams_are_shown_and_selected(start_daemon, folder):
    start_daemon()
    idle = open_loader(folder, name="idle-one")
    hungry = open_loader(folder, name="hungry", batch_size=25, transform=[transforms.Resize(600)])
    with training(hungry, 0), top() as terminal:
        terminal.shows("> hungry", "!")
        terminal.until(lambda: cells(terminal.lines, "hungry").get("SAMPLES/S", "0") != "0")
        terminal.shows("idle-one", " idle ")
        terminal.shows("CPU", f"of {os.cpu_count()}", "run queue")
        terminal.shows("Slowest", "/class", ".ppm")
        terminal.shows("Stream", "batch 25")
        terminal.type("\x1b[B")
        terminal.shows("> idle-one")
        terminal.shows("Stream", "batch 5 ")
        idle.close()
        terminal.shows("> hungry")


def test_without_a_terminal_there_is_one_frame_or_one_window(start_daemon, folder):
    daemon = start_daemon()
    loader = open_loader(folder, name="done")
    assert len(list(loader)) == 10
    plain = feedctl("top", "--seconds", 0.05)
    assert plain.returncode == 0 and plain.stdout.replace("\n", "").isprintable()
    assert plain.stdout.count("STREAM") == 1 and "> done" in plain.stdout

    window = json.loads(feedctl("top", "--seconds", 0.05, "--json").stdout)
    (recent,), (total,) = window["engines"][0]["streams"], daemon.streams()
    assert (recent["trainer"]["steps"], total["trainer"]["steps"]) == (0, 10)
    assert 0.05 <= recent["seconds"] < total["seconds"]

    absent = feedctl("top", "--runtime-dir", folder)
    assert (absent.returncode, absent.stdout) == (1, "") and "no feedd daemon" in absent.stderr


@pytest.mark.plain_build_only
@pytest.mark.parametrize("ending", ["q", "\x03", signal.SIGTERM])
def test_the_terminal_is_restored(ending):
    with top(seconds=100) as terminal:
        terminal.until(terminal.is_taken)
        terminal.type(ending) if isinstance(ending, str) else terminal.process.send_signal(ending)
        expected = {"q": 0, "\x03": -signal.SIGINT, signal.SIGTERM: -signal.SIGTERM}[ending]
        assert terminal.exit_status() == expected
        terminal.until(terminal.is_restored)


@pytest.mark.plain_build_only
def test_ctrl_z_gives_the_terminal_back_until_fg():
    script = f"{shlex.quote(program('feedctl'))} top; echo stopped; read line; fg"
    with Terminal("sh", "-mc", script) as terminal:
        terminal.until(terminal.is_taken)
        terminal.type("\x1a")
        terminal.until(lambda: b"stopped" in terminal.received and terminal.is_restored())
        terminal.type("\n")
        terminal.until(terminal.is_taken)
        terminal.type("q")
        assert terminal.exit_status() == 0
        terminal.until(terminal.is_restored)


def test_it_outlives_its_daemon_and_takes_keys_while_that_is_frozen(start_daemon, folder):
    daemon = start_daemon()
    with top() as terminal:
        terminal.shows("No stream is open")
        daemon.end(signal.SIGTERM)
        terminal.shows("no feedd daemon is running")
        daemon.start()
        with open_loader(folder, name="afterwards"):
            terminal.shows("> afterwards")
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        terminal.type("q")
        assert terminal.exit_status() == 0 and b"timed out" not in terminal.received


@pytest.mark.parametrize(
    ("locale", "reverse", "cat"),
    [("xx_XX.UTF-8", r"\u202e", "猫"), ("C", r"\xe2\x80\xae", r"\xe7\x8c\xab")],
)
def test_hostile_names_stay_text_and_wide_ones_keep_the_columns(
    start_daemon, tmp_path, locale, reverse, cat
):
    start_daemon()
    names = ["\x1b[2J\u202e\u2066e" + "\u0301" * 9, "x" + "猫" * 80, "plain"]
    for name in names:
        (tmp_path / name).mkdir()
        (tmp_path / name / "\x1b]0;title\x07\u202egnp.ppm").write_bytes(b"P6 1 1 255\nabc")
    loaders = [open_loader(tmp_path / name) for name in names]
    loaders[0].peek()
    with top(LC_ALL=locale, columns=200) as terminal:
        terminal.shows(rf"> \x1b[2J{reverse}")
        terminal.shows("Slowest", rf"/\x1b]0;title\x07{reverse}gnp.ppm")
        wide = terminal.shows(f"  x{cat}{cat}")
        rows = (terminal.screen.buffer[y] for y in (wide - 2, wide - 1, wide))
        rank = terminal.lines[terminal.shows("STREAM")].index("RANK") + 3
        assert [row[rank].data for row in rows] == ["0"] * 3
    whole = terminal.received.rpartition(b"\x1b[0m")[0]
    text = re.sub(r"\x1b\[[?\d;]*[HKmhl]", "", whole.decode())
    assert text.isprintable() and text.isascii() == (locale == "C")


def test_the_figures_of_a_large_node(tmp_path):
    with InventedDaemon(tmp_path, large_node), top("--runtime-dir", tmp_path) as terminal:
        terminal.shows("node1", "streams 40", "1 critical", "samples/s 40.0k")
        terminal.shows("CPU", "50% of 256", "run queue 130")
        terminal.shows("Memory", "400 GiB of 512 GiB", "swapping 1.0 GiB/s")
        terminal.shows("Storage", "2.0 GiB/s", "reads 1000/s", "latency 2.5ms", "nvme0n1 50%")
        terminal.shows("Pressure", "io 25%")
        terminal.shows("GPU idle  2%  40%")
        terminal.shows("Alert", "the node is swapping")
        terminal.shows("Alert", "train rank 39: its waits are long", "for 12s")
        terminal.shows("Skew", "rank 39", "40ms", "40 ranks")
        cores = "".join(terminal.lines[terminal.shows("Cores") :][:2])
        assert (cores.count("█"), cores.count("▁")) == (64, 64) and "2 to a bar" in cores
        expected = {"RANK": "39", "SAMPLES/S": "1000", "STALL": "!40.0%", "QUEUE": "2.0/3"}
        expected |= {"STEP": "60ms", "READ": "10%", "DECODE": "60%", "CACHE": "25%"}
        terminal.until(lambda: expected.items() <= cells(terminal.lines, "train").items())
        worst = terminal.shows("!40.0%")
        assert terminal.screen.buffer[worst][terminal.lines[worst].index("!")].fg == "red"

        terminal.type("G")
        terminal.shows("> train", " 38 ")
        terminal.shows("Stream", "pid 1038")
        terminal.shows("to 40 of 40")


def test_it_follows_resizes_pauses_and_leaves_out_colour(tmp_path):
    with (
        InventedDaemon(tmp_path, large_node) as daemon,
        top("--runtime-dir", tmp_path, NO_COLOR="1") as terminal,
    ):
        terminal.shows("!40.0%")
        terminal.type(" ")
        terminal.shows("paused")
        queries = daemon.queries
        for columns, lines in ((80, 24), (1, 1), (3, 50), (40, 8), (20, 2), (250, 70)):
            terminal.resize(columns, lines)
            terminal.shows(*(["> train", "!40.0%"] if columns >= 20 else []))
            if lines >= 24 and columns >= 80:
                terminal.until(lambda: terminal.lines[0].startswith("feedd"))
                terminal.until(lambda: terminal.lines[-1].startswith("q quit"))
                terminal.shows("STREAM", "QUEUE", "STAGE" if columns == 80 else "TREND")
        time.sleep(0.2)
        assert daemon.queries <= queries + 1, "only one can have been on its way"
        terminal.type(" ")
        terminal.until(lambda: daemon.queries > queries + 1)
    assert not re.search(rb"\x1b\[[\d;]*3\d[\d;]*m", terminal.received)


def test_steps_that_are_longer_than_the_interval(tmp_path):
    """Steps of 3 intervals, a third of them waiting. At the 9th one stream hangs, and one ends."""

    def answer(n):
        slow = stream(n, "slow", 10 + n // 3, wait=1, step=2)
        hung = stream(n, "hung", 10 + min(n, 9) // 3, wait=1, step=2, id=2)
        hung["trainer"]["wait_seconds"] += max(n - 9, 0)
        return engine(slow, hung, stream(n, "ended", 10 + min(n, 9) // 3, wait=1, step=2, id=3))

    seen = set()
    with InventedDaemon(tmp_path, answer), top("--runtime-dir", tmp_path) as terminal:

        def has_stopped():
            if not terminal.is_drawn() or not (row := cells(terminal.lines, "slow")):
                return False
            seen.add((row["STALL"], row["STEP"], row["SAMPLES/S"]))
            return cells(terminal.lines, "ended").get("STALL") == "idle"

        terminal.until(has_stopped)
        terminal.shows("> hung", "!100.0%")
        terminal.shows("slow", " 12s")
    assert seen == {("!33.3%", "2.0s", "33")}
