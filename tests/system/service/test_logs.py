"""What the daemon logs."""

import contextlib
import fcntl
import os
import re
import subprocess

import pytest
from daemons import count_samples, feedctl, open_loader, program, wait_for
from raw_client import RawClient

import feedd


def send_garbage(daemon):
    with RawClient(daemon) as client:
        client.send(b"GET / HTTP/1.0\r\n\r\n")
        client.last_words()


def test_each_line_says_whose_fault_it_is_and_names_stay_text(start_daemon, tmp_path):
    daemon = start_daemon()
    (tmp_path / "a.ppm").write_bytes(b"P6 1 1 255\nabc")
    (tmp_path / os.fsdecode(b"b\n<0>\xff\x1b%s.ppm")).write_bytes(b"P6 1 1 255\na")
    with pytest.raises(feedd.SpecError):
        open_loader(tmp_path / "missing")
    with pytest.raises(feedd.DataError):
        count_samples(open_loader(tmp_path))
    _, request, data, *_ = daemon.log.splitlines()
    start = f"feedd: uid {os.geteuid()}, engine {daemon.engine.pid}: "
    assert (
        request.startswith(f"{start}client fault: client {os.getpid()}: ") and "missing" in request
    )
    assert data.startswith(rf"{start}data fault: {tmp_path}/b\x0a<0>\xff\x1b%s.ppm: ")


@pytest.mark.plain_build_only
def test_a_flood_is_counted_and_not_logged(start_daemon):
    daemon, sent = start_daemon(), 0

    def flood_is_summed_up():
        nonlocal sent
        send_garbage(daemon)
        sent += 1
        return daemon.log.endswith("more that were not logged)\n")

    wait_for(flood_is_summed_up, "the count")
    (left_out,) = re.findall(r"and (\d+) more", daemon.log)
    assert daemon.log.count("client fault") == sent - int(left_out) >= 21


@contextlib.contextmanager
def daemon_on_a_pipe(directory, as_journal):
    ours, theirs = os.pipe()
    pipe = os.fstat(theirs)
    journal = f"{pipe.st_dev}:{pipe.st_ino if as_journal else 1}"
    command = [program("feedd"), "--runtime-dir", directory]
    with (
        open(ours) as log,
        open(theirs, "wb", buffering=0) as inlet,
        subprocess.Popen(
            command, stderr=inlet, env={**os.environ, "JOURNAL_STREAM": journal}
        ) as daemon,
    ):
        daemon.directory = directory
        try:
            yield daemon, log, inlet
        finally:
            daemon.terminate()


@pytest.mark.parametrize(("as_journal", "tags"), [(True, ["<6>", "<5>"]), (False, 2 * ["feedd: "])])
def test_the_journal_gets_priorities(tmp_path, as_journal, tags):
    with daemon_on_a_pipe(tmp_path, as_journal) as (daemon, log, _):
        assert log.readline().startswith(f"{tags[0]}version ")
        send_garbage(daemon)
        assert log.readline().startswith(f"{tags[1]}client fault: ")


def test_a_log_that_nobody_reads_holds_nothing_up(tmp_path):
    with daemon_on_a_pipe(tmp_path, True) as (daemon, log, inlet):
        log.readline()
        inlet.write(bytes(fcntl.fcntl(inlet, fcntl.F_GETPIPE_SZ)))
        send_garbage(daemon)
        assert feedctl("health", "--runtime-dir", tmp_path).returncode == 0
