"""The daemon that a client starts when it finds none."""

import contextlib
import json
import os
import signal
import subprocess
import uuid
from pathlib import Path

import psutil
import pytest
from daemons import (
    Trainer,
    count_samples,
    has_ended,
    open_loader,
    program,
    wait_for,
    with_own_mounts,
)
from installs import FEEDCTL

import feedd

# The package starts its own daemon, which only its own feedctl takes for this job's.

pytestmark = [
    pytest.mark.plain_build_only,
    pytest.mark.skipif(Path("/run/feedd").exists(), reason="clients would use the system's daemon"),
]


class Job:
    """A batch job that no other process shares."""

    def __init__(self):
        self.environment = {**os.environ, "SLURM_JOB_ID": uuid.uuid4().hex}
        del self.environment["FEEDD_RUNTIME_DIR"]
        self.daemons = set()

    def trainer(self, script, **options):
        return Trainer(script, env=self.environment, **options)

    def status(self):
        output = subprocess.check_output([FEEDCTL, "status", "--json"], env=self.environment)
        status = json.loads(output)
        self.daemons.add(psutil.Process(status["pid"]))
        return status

    def processes(self):
        status = self.status()
        return psutil.Process(status["pid"]), psutil.Process(status["engines"][0]["pid"])

    def end(self):
        for daemon in self.daemons:
            with contextlib.suppress(psutil.NoSuchProcess):
                daemon.terminate()


@pytest.fixture
def new_job():
    with contextlib.ExitStack() as jobs:

        def make():
            job = Job()
            jobs.callback(job.end)
            return job

        yield make


@pytest.fixture
def one_epoch(folder):
    return f"loader = open_loader({str(folder)!r}); print(len(list(loader)))"


def test_eight_racing_clients_share_one_daemon(new_job, one_epoch):
    job = new_job()
    with contextlib.ExitStack() as stack:
        script = f"print('set'); sys.stdin.readline(); {one_epoch}"
        ranks = [stack.enter_context(job.trainer(script)) for _ in range(8)]
        assert [rank.says() for rank in ranks] == ["set"] * 8
        for rank in ranks:
            print(file=rank.stdin, flush=True)
        assert [rank.says() for rank in ranks] == ["10"] * 8
        (engine,) = job.status()["engines"]
        assert {stream["pid"] for stream in engine["streams"]} == {rank.pid for rank in ranks}


def test_it_inherits_nothing_and_outlives_its_starter(new_job, one_epoch, tmp_path):
    job = new_job()
    job.environment["CUDA_VISIBLE_DEVICES"] = "3"
    with open(tmp_path / "inherited", "w") as file:
        options = {"pass_fds": [file.fileno()], "cwd": tmp_path, "start_new_session": True}
        starter = job.trainer(one_epoch, stderr=file, **options)
    with starter:
        assert starter.says() == "10"
        processes = job.processes()
        assert not psutil.Process(starter.pid).children()
        for process in processes:
            assert os.getsid(process.pid) != starter.pid
            assert process.cwd() == "/"
            assert set(process.environ()) <= {"LD_LIBRARY_PATH"}
            assert file.name not in [opened.path for opened in process.open_files()]
            assert os.readlink(f"/proc/{process.pid}/fd/1") == "/dev/null"
        os.killpg(starter.pid, signal.SIGKILL)
    with job.trainer(one_epoch) as successor:
        assert successor.says() == "10"
        assert job.processes() == processes


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one CPU")
def test_workers_use_the_union_of_the_clients_cpus(new_job, one_epoch):
    job = new_job()
    first, second = sorted(os.sched_getaffinity(0))[:2]

    def pinned(cpu):
        return job.trainer(one_epoch, prefix=["taskset", "-c", str(cpu)])

    def worker_cpus():
        threads = Path(f"/proc/{engine.pid}/task").iterdir()
        workers = [path for path in threads if (path / "comm").read_text() == "feedd-work\n"]
        return {frozenset(os.sched_getaffinity(int(path.name))) for path in workers}

    with pinned(first) as starter:
        assert starter.says() == "10"
        supervisor, engine = job.processes()
        assert second in supervisor.cpu_affinity()
        assert worker_cpus() == {frozenset([first])}
        assert job.status()["engines"][0]["workers"] == 1
        with pinned(second) as other:
            assert other.says() == "10"
            assert worker_cpus() == {frozenset([first, second])}
        wait_for(lambda: worker_cpus() == {frozenset([first])}, "the workers to move back")


def test_each_batch_job_has_its_own(new_job, one_epoch):
    jobs = new_job(), new_job()
    with jobs[0].trainer(one_epoch) as first, jobs[1].trainer(one_epoch) as second:
        assert first.says() == second.says() == "10"
        assert jobs[0].status()["pid"] != jobs[1].status()["pid"]


def test_it_replaces_a_killed_one_and_leaves_nothing_when_idle(new_job, folder, monkeypatch):
    job = new_job()
    monkeypatch.delenv("FEEDD_RUNTIME_DIR")
    monkeypatch.setenv("SLURM_JOB_ID", job.environment["SLURM_JOB_ID"])
    with open_loader(folder):
        killed, _ = job.processes()
        killed.kill()
    with open_loader(folder) as loader:
        assert count_samples(loader) == 50
        supervisor, engine = job.processes()
        directory = Path(supervisor.cmdline()[supervisor.cmdline().index("--runtime-dir") + 1])
        assert supervisor != killed and (directory / "feedd.sock").exists()
    wait_for(lambda: has_ended(supervisor) and has_ended(engine), "the daemon to exit")
    assert not directory.exists()


def test_ranks_start_another_and_go_on_when_it_is_killed(new_job, folder):
    job = new_job()
    script = f"""
        def images():
            return (batch[0].tobytes() for batch in open_loader({str(folder)!r}, shuffle=True))
        expected, steps = list(images()), images()
        given = [next(steps)]
        print("open")
        sys.stdin.readline()
        print([*given, *steps] == expected)
    """
    with job.trainer(script) as first, job.trainer(script) as second:
        assert first.says() == second.says() == "open"
        killed = job.processes()
        for process in killed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for rank in first, second:
            print(file=rank.stdin, flush=True)
        assert first.says() == second.says() == "True"
        assert not set(job.processes()) & set(killed)


def test_each_step_of_a_job_has_its_own(new_job, folder):
    first, second = new_job(), new_job()
    second.environment = {**first.environment, "SLURM_STEP_ID": "1"}
    first.environment["SLURM_STEP_ID"] = "0"
    script = f"loader = open_loader({str(folder)!r}); print('open')"
    with first.trainer(script) as one, second.trainer(script) as other:
        assert one.says() == other.says() == "open"
        assert first.status()["pid"] != second.status()["pid"]


def test_one_stands_in_for_a_system_daemon_that_stays_away(new_job, folder):
    job = new_job()
    script = f"""
        import json, subprocess
        def start_system_daemon():
            command = [{program("feedd")!r}, "--runtime-dir", "/run/feedd"]
            daemon = subprocess.Popen(command, stderr=subprocess.PIPE)
            daemon.stderr.readline()
            return daemon
        daemon = start_system_daemon()
        loader = feedd.Loader({str(folder)!r}, batch_size=5, output="numpy", timeout=2)
        for comes_back in True, False:
            len(loader)
            daemon.terminate()
            daemon.wait()
            daemon = start_system_daemon() if comes_back else None
            batches = len(list(loader))
            status = json.loads(subprocess.check_output([{str(FEEDCTL)!r}, "status", "--json"]))
            print(batches, bool(daemon) and status["pid"] == daemon.pid)
        os.kill(status["pid"], 15)
    """
    with job.trainer(script, prefix=with_own_mounts("mount -t tmpfs none /run")) as trainer:
        assert (trainer.says(), trainer.says()) == ("10 True", "10 False")


def test_feedctl_outside_the_job_finds_the_only_daemon_or_lists_them(new_job, folder):
    parent = f"/tmp/feedd-{os.geteuid()}"
    alone = with_own_mounts(f"mkdir -p -m 700 {parent} && mount -t tmpfs -o mode=700 none {parent}")
    script = f"""
        import json, subprocess
        def ask(job):
            environment = {{**os.environ, "SLURM_JOB_ID": job}}
            command = [{str(FEEDCTL)!r}, "status", "--json"]
            return subprocess.run(command, env=environment, capture_output=True, text=True)
        print(ask("").stderr, end="")
        loaders, pids = [], []
        for job in "ab":
            os.environ["SLURM_JOB_ID"] = job
            loaders.append(open_loader({str(folder)!r}))
            pids.append(json.loads(ask(job).stdout)["pid"])
            outside = ask("")
            print(outside.stderr.strip() or json.loads(outside.stdout)["pid"] == pids[0])
        for pid in pids:
            os.kill(pid, 15)
    """
    with new_job().trainer(script, prefix=alone) as trainer:
        assert trainer.says() == "feedctl: no feedd daemon is running"
        assert trainer.says() == "True"
        assert "2 daemons are running; choose one with --runtime-dir" in trainer.says()


def test_a_chosen_directory_starts_nothing(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(tmp_path))
    with pytest.raises(feedd.DaemonError, match="unset FEEDD_RUNTIME_DIR"):
        open_loader(folder)
    assert not list(tmp_path.iterdir())


def test_a_pytorch_loader_without_images_starts_a_daemon_to_be_seen_in(new_job):
    job = new_job()
    script = """
        import select, torch, feedd.torch
        loader = feedd.torch.DataLoader(torch.utils.data.TensorDataset(torch.arange(4)))
        print(len(list(loader)))
        while not select.select([sys.stdin], [], [], 0.01)[0]:
            list(loader)
    """

    def sources():
        with contextlib.suppress(subprocess.CalledProcessError):  # until the daemon has started
            engines = job.status()["engines"]
            return [stream["source"] for engine in engines for stream in engine["streams"]]

    with job.trainer(script) as trainer:
        assert trainer.says() == "4"
        assert wait_for(sources, "the loader to be listed") == ["TensorDataset"]
