"""The command lines of feedctl and feedd."""

import json
import os
import signal
import subprocess

import psutil
import pytest
from daemons import count_samples, feedctl, open_loader, program, wait_for
from raw_client import RawClient


def run_feedd(*flags):
    return subprocess.run([program("feedd"), *flags], capture_output=True, text=True, timeout=30)


def test_status_before_any_client(start_daemon):
    daemon = start_daemon()
    assert "no engine is running" in feedctl("status").stdout
    assert daemon.status()["pid"] == daemon.process.pid
    health = feedctl("health")
    assert (health.returncode, health.stdout) == (0, "healthy\n")


def test_status_describes_a_stream(start_daemon, folder):
    daemon = start_daemon("--workers", 3, "--io", "threads", "--simd", "scalar")
    loader = open_loader(folder, name="train", rank=1, world_size=2)
    held = next(iter(loader))
    slots = {"total": 5, "filling": 0, "ready": 3, "held": 1}
    wait_for(lambda: daemon.streams()[0]["slots"] == slots, "the ring to fill")

    (stream,) = daemon.streams()
    expected = {"name": "train", "source": str(folder), "pid": os.getpid(), "state": "running"}
    expected |= {"rank": 1, "world_size": 2, "batch_size": 5, "samples": 20, "skipped": 0}
    expected["bytes_read"] = 20 * (folder / "class0" / "00.ppm").stat().st_size
    assert {key: stream[key] for key in expected} == expected
    for figure in ("samples_per_second", "read_seconds", "decode_seconds", "transform_seconds"):
        assert stream[figure] > 0
    text = feedctl("status").stdout
    assert "workers 3, io threads, simd scalar, streams 1" in text
    assert f"train: {folder}" in text and "3 ready, 0 filling, 1 held, of 5 slots" in text
    assert json.loads(feedctl("health", "--json").stdout) == {"healthy": True, "problems": []}
    del held


def test_hostile_names_stay_text(start_daemon, tmp_path):
    daemon = start_daemon()
    source = tmp_path / os.fsdecode(b"\xff\x1b[2J\n%s")
    source.mkdir()
    (source / "a.ppm").write_bytes(b"P6 1 1 255\nabc")
    with RawClient(daemon) as client:
        client.open(source, name='"\x07\x9b' + "猫" * 500)
        (stream,) = daemon.streams()
        text = feedctl("status").stdout
    assert stream["source"].endswith(r"\xff\x1b[2J\x0a%s")
    assert stream["name"].startswith(r'"\x07\xc2\x9b猫') and stream["name"].endswith("猫")
    assert stream["source"] in text and text.replace("\n", "").isprintable()


def test_health_names_a_frozen_engine_and_then_its_death(start_daemon, folder):
    daemon = start_daemon()
    daemon.expects_faults = True
    open_loader(folder)
    engine = daemon.engine
    engine.suspend()
    wait_for(lambda: engine.status() == psutil.STATUS_STOPPED, "the engine to stop")
    frozen = feedctl("health")
    engine.kill()
    assert frozen.returncode == 1
    assert frozen.stdout == f"unhealthy\n  engine {engine.pid} is not answering\n"

    wait_for(lambda: daemon.status()["engine_failures"], "the failure to be counted")
    dead = feedctl("health", "--json")
    (problem,) = json.loads(dead.stdout)["problems"]
    assert dead.returncode == 1 and f"engine {engine.pid} was ended by signal 9" in problem
    assert "engine failures: 1" in feedctl("status").stdout


def test_no_daemon_is_a_failure(tmp_path):
    complaint = f"no feedd daemon is running in {tmp_path}"
    status = feedctl("status", "--runtime-dir", tmp_path)
    assert (status.returncode, status.stdout, status.stderr) == (1, "", f"feedctl: {complaint}\n")
    health = feedctl("health", "--json", "--runtime-dir", tmp_path)
    assert health.returncode == 1
    assert json.loads(health.stdout) == {"healthy": False, "problems": [complaint]}


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([program("feedctl"), "status"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and b"cannot write" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "Usage"),
        (["dance"], "unknown verb"),
        (["status", "--loud"], "unknown option --loud"),
        (["status", "--runtime-dir"], "a value must follow"),
    ],
)
def test_feedctl_usage_errors(arguments, complaint):
    result = feedctl(*arguments)
    assert result.returncode == 2 and complaint in result.stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--workers", "0"], "--workers takes 1 to"),
        (["--workers", "2x"], "--workers takes 1 to"),
        (["--workers"], "needs a value"),
        (["--io", "mmap"], "uring or threads"),
        (["--simd", "mmx"], "mmx"),
        (["--idle-exit", "nan"], "number of seconds"),
        (["--loud"], "unknown option --loud"),
        (["start"], "unexpected argument"),
    ],
)
def test_feedd_usage_errors(tmp_path, flags, complaint):
    result = run_feedd("--runtime-dir", tmp_path, *flags)
    assert result.returncode == 2 and complaint in result.stderr
    assert not list(tmp_path.iterdir())


def test_help_and_version(daemon):
    version = daemon.status()["version"]
    assert run_feedd("--version").stdout == f"feedd {version}\n"
    assert feedctl("--version").stdout == f"feedctl {version}\n"
    assert "--workers" in run_feedd("--help").stdout and "health" in feedctl("--help").stdout


def test_a_second_daemon_leaves_the_first_alone(start_daemon, folder):
    result = run_feedd("--runtime-dir", start_daemon().directory)
    assert result.returncode == 1 and "another feedd is running" in result.stderr
    assert count_samples(open_loader(folder)) == 50


def test_the_runtime_directory_may_be_longer_than_a_socket_address(start_daemon, folder, tmp_path):
    start_daemon(directory=tmp_path / ("long" * 40))
    assert count_samples(open_loader(folder)) == 50
    assert feedctl("health").returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_is_a_clean_stop(start_daemon, folder, number):
    daemon = start_daemon(start_new_session=True)
    with open_loader(folder):
        os.killpg(daemon.process.pid, number)
        assert daemon.process.wait(30) == 0
    assert not list(daemon.directory.iterdir()) and "fault" not in daemon.log


def test_idle_exit_waits_for_the_last_client(start_daemon, folder):
    daemon = start_daemon("--idle-exit", 1)
    with open_loader(folder) as loader:
        with pytest.raises(subprocess.TimeoutExpired):
            daemon.process.wait(1.3)
        assert count_samples(loader) == 50
    assert daemon.process.wait(30) == 0


@pytest.mark.plain_build_only
def test_every_query_gives_json(folder, tmp_path):
    brief = ["--seconds", 0.05]
    queries = {"status": [], "health": [], "topo": [], "metrics": [], "cache": []}
    queries |= {"top": brief, "trace": brief, "doctor": brief}
    queries |= {"inspect": [folder], "preview": [folder]}
    answers = {
        verb: json.loads(feedctl(verb, *more, "--json", cwd=tmp_path).stdout)
        for verb, more in queries.items()
    }
    assert all(isinstance(answer, dict) for answer in answers.values())
    assert answers["preview"] == {"output": "preview.png", "images": 36}
