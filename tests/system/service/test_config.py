"""feedd.conf, at the start and on a reload. tests/unit has the spellings and the mistakes."""

import re
import signal
import subprocess
from pathlib import Path

import pytest
from daemons import count_samples, feedctl, open_loader, program, wait_for

import feedd

SAMPLE = Path(__file__).resolve().parents[3] / "systemd" / "feedd.conf"


def run_feedd(config, *flags):
    command = [program("feedd"), "--config", config, "--runtime-dir", config.parent / "run", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=30)


def test_every_line_of_the_sample_can_be_used(tmp_path):
    text = re.sub(r"^#(\w+ = )", r"\1", SAMPLE.read_text(), flags=re.MULTILINE)
    (tmp_path / "all.conf").write_text(text.replace("io = uring", "io = threads"))
    result = run_feedd(tmp_path / "all.conf", "--check-config")
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (
            "[daemon]\n\nworkers = \x1b[2J\n",
            r"a.conf: line 3: workers takes 1 to 1024, not '\x1b[2J'",
        ),
        (None, "a.conf: No such file"),
        (2**20 * "\n" + "\n", "a.conf has over 1048576 bytes"),
    ],
    ids=["mistake", "missing", "huge"],
)
def test_a_bad_file_stops_the_start(tmp_path, text, complaint):
    if text:
        (tmp_path / "a.conf").write_text(text)
    result = run_feedd(tmp_path / "a.conf")
    assert result.returncode == 2 and complaint in result.stderr
    assert not (tmp_path / "run").exists()


def test_a_missing_admin_group_is_only_a_warning(start_daemon):
    assert "no group called no such" in start_daemon(config="[access]\nadmin_group = no such").log


def test_a_reload_applies_limits_at_once_and_drops_no_stream(start_daemon, folder):
    daemon = start_daemon("--simd", "scalar", config="[daemon]\nworkers = 1\nsimd = avx512")
    with open_loader(folder) as loader:
        batches, engine = iter(loader), daemon.engine
        next(batches)
        daemon.config.write_text("[daemon]\nworkers = 3\nsimd = avx512\n[node]\nmemory = 1K")
        daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in daemon.log, "the reload")
        with pytest.raises(feedd.SpecError, match=r"\[node\] memory"):
            open_loader(folder)
        assert count_samples(batches) == 45 and daemon.engine == engine
        assert [stream["id"] for stream in daemon.streams()] == [1]

    wait_for(lambda: not daemon.streams(), "the stream to end")
    daemon.config.write_text("[daemon]\nworkers = 3\nsimd = avx512\n")
    assert feedctl("reload").returncode == 0
    with open_loader(folder):
        (status,) = daemon.status()["engines"]
        assert (status["workers"], status["simd"]) == (3, "scalar")


def test_a_bad_reload_changes_nothing(start_daemon):
    daemon = start_daemon(config="[node]\nstreams = 7")
    daemon.config.write_text("[node]\nstreams = 8\nmemory = lots")
    result = feedctl("reload")
    assert result.returncode == 1 and "feedd.conf: line 3: memory takes a size" in result.stderr
    assert "line 3" in daemon.log and daemon.status()["budgets"]["streams"]["limit"] == 7


def test_a_reload_needs_a_file():
    result = feedctl("reload")
    assert result.returncode == 1 and "started without --config" in result.stderr
