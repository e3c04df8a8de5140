"""feedctl tune, with its own real daemons. tests/unit has the rule by which it chooses."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from html.parser import HTMLParser
from pathlib import Path

import psutil
import pytest
import small_datasets
from daemons import feedctl, program, wait_for, with_own_mounts
from file_server import serving
from loading import AUGMENT, augmented, contents, load, numbered

import feedd

pytest_plugins = ["simulator"]
plain = pytest.mark.plain_build_only

BRIEF = ("--seconds", 0.02, "--warm-up", 0, "--runs", 1)
# Limits that hold on a busy machine.
LENIENT = ("--headroom", 0, "--max-swap", "999G", "--wait-budget", 10**7)
ONE_SETTING = ("--workers", 2, "--prefetch", 2, "--warm-only")
HOSTILE = "<script>alert(1)&amp;'\"<img src=x>"


@pytest.fixture(autouse=True)
def scratch(tmp_path, tmp_path_factory, monkeypatch):
    """tune must leave nothing here, and no daemon behind."""
    path = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(path))
    monkeypatch.chdir(tmp_path)
    yield path
    assert not list(path.glob("feedd-tune-*"))
    commands = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert not [command for command in commands if f"{path}/feedd-tune-" in command]


@pytest.fixture
def spec(folder, tmp_path):
    augmented(folder, 5).save_spec(path := tmp_path / "spec.json")
    return path


def tune(*arguments, status=0, **options):
    result = feedctl("tune", *arguments, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr, result.stderr
    return result


def findings(*arguments, **options):
    return json.loads(tune(*BRIEF, *LENIENT, "--json", *arguments, **options).stdout)


def settings(stage, key):
    return [trial["setting"][key] for trial in stage]


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_sweep_from_spec_to_baseline(spec, folder, tmp_path, daemon):
    ladders = ("--workers", "2,1", "--prefetch", "2,3", "--runs", 2, "--tolerance", 100)
    found = findings(spec, *ladders, "--step-time", "2ms", "--accept", "base.json")
    stages = found["stages"]
    assert settings(stages["workers"], "workers") == [1, 2]
    can_pin = len(os.sched_getaffinity(0)) > 1
    assert settings(stages["pinning"], "pin_workers") == [False, True][: 1 + can_pin]
    assert [trial["measured"]["workers"] for trial in stages["workers"]] == [1, 2]
    assert stages["pinning"][-1]["measured"]["usable_cpus"] == 1
    assert settings(stages["prefetch"], "prefetch") == [2, 3]
    assert stages["prefetch"][1]["measured"] != stages["workers"][0]["measured"]  # measured again
    assert found["fits"] and found["choice"] == stages["prefetch"][0]
    assert found["verdict"][0] == "Use 1 worker, prefetch 2."
    warm = [trial["measured"] for stage in stages.values() for trial in stage]
    for measured in (*warm, found["cold"], found["flat_out"]):
        assert len(measured["runs"]) == 2 and measured["samples_per_second"] == min(
            measured["runs"]
        )
        assert measured["epoch_gap_seconds"] >= 0 and measured["memory_bytes"] > 0
    assert all(0 < measured["samples_per_second"] <= 5 / 0.002 for measured in warm)
    assert [check["passed"] for check in found["faults"].values()] == [True, True]

    page = Page(tmp_path / "tune.html")
    assert page.tags.count("svg") == 4 and page.tags.count("circle") == 8
    assert {found["verdict"][0], *found["conditions"].values()} <= set(page.texts)
    assert found["conditions"]["Data"].startswith("50 samples")

    with augmented(folder, 5, baseline="base.json") as loader:
        len(loader)
        assert [stream["setup"]["has_baseline"] for stream in daemon.streams()] == [True]
    canary = tune("--compare", "base.json", "--runs", 1)
    assert "The baseline holds." in canary.stdout and "Runs: was 2 of" in canary.stdout


@plain
def test_only_cold_runs_read_the_disk(spec, folder):
    if subprocess.check_output(["stat", "-fc", "%T", folder], text=True).strip() == "tmpfs":
        pytest.skip("the test's files are on no disk")
    found = findings(spec, "--workers", 2, "--prefetch", 2)
    assert found["cold"]["disk_share"] > 0.5 > found["choice"]["measured"]["disk_share"]


@plain
def test_slow_storage_breaks_the_wait_budget(tmp_path):
    with serving(tmp_path) as server:
        numbered(server.files, 6)
        load(server.mount, 1, transform=AUGMENT, staging=False).save_spec("spec.json")
        tight = ("--prefetch", 1, "--step-time", "1ms", "--wait-budget", 10)
        with server.delaying(0.02):
            found = findings("spec.json", *ONE_SETTING, *tight, "--accept", "base.json", status=1)
    assert not found["fits"] and "p99 wait" in found["choice"]["unfit"]
    assert found["verdict"][0] == "No setting fits the limits."
    assert (tmp_path / "tune.html").exists() and not (tmp_path / "base.json").exists()


@plain
def test_a_node_that_is_short_of_memory(folder, tmp_path):
    """Its /proc/meminfo says that 64 MiB are available, and a batch takes nearly one."""
    info = Path("/proc/meminfo").read_text()
    (tmp_path / "meminfo").write_text(re.sub(r"MemAvailable: +\d+", "MemAvailable: 65536", info))
    load(folder, 5, transform=feedd.transforms.CenterCrop(256)).save_spec("spec.json")
    prefix = with_own_mounts(f"mount --bind {tmp_path}/meminfo /proc/meminfo")
    flags = ("spec.json", "--json", *BRIEF, *ONE_SETTING, "--prefetch", "3,62")
    command = [*prefix, program("feedctl"), "tune", *map(str, flags)]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    shallow, deep = found["stages"]["prefetch"]
    assert not found["fits"] and found["choice"] == shallow
    assert "of memory available, and 25% must be" in shallow["unfit"]
    assert deep["measured"] is None and "memory" in deep["unfit"]


@plain
def test_a_failed_recovery_fails_the_fault_check(tmp_path):
    """A file that keeps changing, though no batch has it, is noticed only by a new engine."""
    root = numbered(tmp_path / "data", 20)
    load(root, 2, epoch_size=8).save_spec("spec.json")
    is_over = threading.Event()

    def keep_touching():
        while not is_over.wait(0.0005):
            os.utime(root / "only" / "019.png", ns=(0, time.time_ns()))

    threading.Thread(target=keep_touching).start()
    try:
        found = findings("spec.json", *ONE_SETTING, "--accept", "base.json", status=1)
    finally:
        is_over.set()
    assert found["fits"] and found["verdict"][0] == "The fault check failed."
    assert not found["faults"]["killed_engine"]["passed"] and not (tmp_path / "base.json").exists()


@plain
def test_baselines_are_compared_kept_and_rolled_back(spec, folder, tmp_path):
    base, previous = tmp_path / "base.json", tmp_path / "base.json.previous"
    findings(spec, *ONE_SETTING, "--accept", base)
    first = base.read_bytes()
    assert "nothing to roll back to" in tune("--roll-back", base, status=1).stderr
    findings(spec, *ONE_SETTING, "--prefetch", 4, "--accept", base)
    assert previous.read_bytes() == first

    edit(base, lambda document: document["measured"].update(samples_per_second=1e12))
    second = base.read_bytes()
    augmented(folder, 10).save_spec("newer.json")
    canary = json.loads(tune("--compare", base, "newer.json", "--json", status=1).stdout)
    assert not canary["holds"] and canary["setting"]["prefetch"] == 4
    assert [change.split(":")[0] for change in canary["changes"]] == ["Batches"]

    assert "prefetch=2" in tune("--roll-back", base).stdout
    assert (base.read_bytes(), previous.read_bytes()) == (first, second)
    edit(base, lambda document: document["measured"].update(samples_per_second=1e-3))
    assert "The baseline holds" in tune("--compare", base).stdout
    assert "of memory available" in tune("--compare", base, "--headroom", 100, status=1).stdout

    edit(previous, lambda document: document["setting"].update(workers=0))
    assert 'previous: setting: "workers" must be' in tune("--roll-back", base, status=1).stderr


def test_hostile_names_stay_text(tmp_path):
    root = numbered(tmp_path / os.fsdecode(f"{HOSTILE}\x1b[2J\n".encode() + b"\xff"), 6)
    load(root, 2, name=HOSTILE, on_error="skip").save_spec("spec.json")
    edit(tmp_path / "spec.json", lambda document: document.update(left_out=[f"\x1b]0;{HOSTILE}"]))
    outputs = ("--output", "\x1b[1m.html", "--accept", "\x1b[1m.json")
    result = tune("spec.json", *BRIEF, *LENIENT, *ONE_SETTING, *outputs)
    shown = f"{tmp_path}/{HOSTILE}\\x1b[2J\\x0a\\xff"
    assert shown in result.stdout and "\x1b" not in result.stdout + result.stderr
    assert re.search(r"^> 2 workers, prefetch 2 +\d+ ", result.stdout, re.MULTILINE)
    assert re.search("Damaged sample +passed: .* skipped", result.stdout)
    assert "workers, run 1 of 1: 2 workers" in result.stderr

    page = Page(tmp_path / "\x1b[1m.html")
    assert {HOSTILE, shown, f"Not measured: \\x1b]0;{HOSTILE}."} <= set(page.texts)
    assert not {"script", "img", "link"} & set(page.tags) and not {"src", "href"} & page.attributes


@plain
def test_live_streams_are_left_alone(spec, folder, daemon):
    expected = contents(augmented(folder, 5))
    with augmented(folder, 5) as live:
        batches = iter(live)
        first = next(batches)
        engine, (stream,) = daemon.engine.pid, daemon.streams()
        found = findings(spec, *ONE_SETTING)
        assert found["faults"]["killed_engine"]["passed"]
        assert "1 live stream" in found["caveats"][0]
        assert contents([first, *batches]) == expected and live.stats()["recoveries"] == 0
    with augmented(folder, 5) as later:
        len(later)
        assert daemon.engine.pid == engine and daemon.streams()[-1]["id"] == stream["id"] + 1


@plain
def test_ctrl_c_leaves_nothing(spec, tmp_path):
    flags = ("--step-time", "100", "--accept", "base.json")
    # A shell's background jobs inherit an ignored SIGINT.
    command = ["env", "--default-signal=INT", program("feedctl"), "tune", spec, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        wait_for(
            lambda: len(psutil.Process(process.pid).children(recursive=True)) == 2, "an engine"
        )
        os.killpg(process.pid, signal.SIGINT)
        assert "interrupted" in process.stderr.read()
    assert process.returncode == -signal.SIGINT and list(tmp_path.iterdir()) == [spec]


@plain
@pytest.mark.parametrize("kind", ["webdataset", "audio", "mix_of_splits"])
def test_other_sources_with_several_ranks(kind, tmp_path):
    opener = small_datasets.opener(getattr(small_datasets, kind), tmp_path / "data")
    opener(cache="encoded" if kind == "audio" else None, seed=2**64 - 1).save_spec("spec.json")
    found = findings("spec.json", *ONE_SETTING, "--ranks", 2)
    assert found["conditions"]["Trainer"].startswith("2 ranks")


@plain
def test_the_drop_in_loader_saves_a_spec(folder):
    from torchvision import datasets, transforms

    from feedd.torch import DataLoader

    steps = transforms.Compose([transforms.RandomCrop(16), transforms.ToTensor()])
    DataLoader(datasets.ImageFolder(folder, steps), 4, shuffle=True).save_spec("spec.json")
    found = findings("spec.json", *ONE_SETTING)
    assert "RandomCrop" in found["conditions"]["Transform"]
    assert "prefetch_factor=1" in found["verdict"][-1]
    with pytest.raises(feedd.SpecError, match="native path can be tuned, and list is no"):
        DataLoader([1, 2]).save_spec("other.json")


@plain
@pytest.mark.parametrize(
    "options, memories",
    [({"pin_memory": True}, {"pageable", "pinned"}), ({"device_type": "cuda"}, {"device"})],
)
def test_the_ways_to_a_simulated_gpu(spec, machine, options, memories):
    edit(spec, lambda document: document.update(options))
    found = findings(spec, *ONE_SETTING, env=machine.environment())
    assert set(settings(found["stages"]["pinning"], "batch_memory")) == memories


@pytest.mark.parametrize(
    "change, complaint",
    [
        ({"format": "feedd-baseline"}, '"format" must be "feedd-spec"'),
        ({"version": 2}, "upgrade"),
        ({"batch_size": "5"}, '"batch_size" must be a whole number from 1'),
        ({"batchsize": 5}, '"batchsize" is no option'),
        ({"shuffle": 1}, "true or false"),
        ({"sources": []}, "an array of paths"),
        ({"sources": ["absent"]}, "absent"),
        ({"transform": [{"op": "Nonesuch"}]}, "Nonesuch"),
        ({"batch_size": 51, "last_step": "drop"}, "do not fill|no batch"),
    ],
)
def test_a_bad_spec_is_explained(spec, change, complaint):
    edit(spec, lambda document: document.update(change))
    assert re.search(complaint, tune(spec, status=1).stderr)


@plain
def test_wrong_arguments_and_outputs_are_refused_at_once(spec, folder):
    before = spec.read_bytes()
    for arguments, status, complaint in [
        ((), 2, "one spec"),
        ((spec, "--step-time", "0,25"), 2, "--step-time takes a time"),
        ((spec, "--workers", "0,2"), 2, "--workers takes"),
        ((spec, "--tolerance", 101), 2, "percentage"),
        ((spec, "--seconds", 0), 2, "--seconds takes"),
        (("--compare", spec, "--workers", 2), 2, "keeps the baseline's"),
        ((spec, "--roll-back", spec), 2, "measures nothing"),
        (("--compare", spec), 1, 'must be "feedd-baseline"'),
        ((folder,), 1, "not a regular file"),
        ((spec, "--output", spec), 1, "no earlier report"),
        ((spec, "--accept", spec), 1, "no baseline"),
        ((spec, "--output", folder / "a.html"), 1, "inside the dataset"),
        ((spec, "--accept", "absent/a.json"), 1, "cannot write"),
    ]:
        result = tune(*arguments, status=status)
        assert complaint in result.stderr and "runs of" not in result.stderr
    assert spec.read_bytes() == before
