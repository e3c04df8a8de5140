"""What feedctl doctor prints, and reads again. Other machines are one real record, altered."""

import copy
import json
import re
import shutil
import socket

import pytest
from daemons import Daemon, feedctl, open_loader
from doctoring import (
    THUMBNAIL,
    add_huge_photo,
    doctor,
    expect,
    report,
    streams,
    training,
    verdict,
    verdicts,
    write_photos,
)

from feedd import transforms

HOSTILE = "secret\x1b[2J\n%n%s'\"\u009b"
ESCAPED = r"secret\x1b[2J\x0a%n%s'" + r'"\xc2\x9b'

# Ten seconds of a rank with 16 workers that keep up, on a machine with nothing else to do.
FED = {
    "ranks": 1,
    "seconds": 10,
    "steps": 100,
    "wait_seconds": 0.01,
    "client_seconds": 0.01,
    "step_seconds": 9.98,
    "epoch_gap_seconds": 0,
    "samples": 25_600,
    "batch_size": 256,
    "batch_bytes": 40e6,
    "bytes_read": 3e9,
    "storage_seconds": 0,
    "cached_read_seconds": 1,
    "decode_seconds": 20,
    "transform_seconds": 5,
    "slow_seconds": 0,
    "engine_busy_cpus": None,
    "workers": 16,
    "busy_workers": 2.6,
    "busiest_cpu_share": 0.5,
    "throttled_share": 0,
    "gpu_idle_share": None,
}
STARVED = {"wait_seconds": 6, "step_seconds": 3.99, "decode_seconds": 150, "busy_workers": 15.6}
UPLOADS = {"uploads": 1, "prefetch": 3, "mean_ready_batches": 2.5}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, cache_dir):
    """The JSON and the text of a run whose names are all hostile."""
    root = tmp_path_factory.mktemp("secret") / HOSTILE
    write_photos(root / "secret", "secret{}.jpg")
    daemon = Daemon("--workers", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDD_RUNTIME_DIR", str(daemon.directory))
        patch.setenv("MASTER_PORT", HOSTILE)
        options = {"name": "%n%s", "batch_size": 2, "rank": 0, "world_size": 2}
        try:
            with training(open_loader(root, transform=THUMBNAIL, **options)):
                return expect("decoding"), doctor("--seconds", 0.2)
        finally:
            daemon.stop()


@pytest.fixture
def node(recorded, tmp_path):
    """Writes a node's file, with a stream for each dict of figures."""

    def write(host, *changes, job="port 29500"):
        (original,) = streams(whole := copy.deepcopy(recorded[0]))
        names = original["names"] | {"host": host, "job": job}
        whole["windows"][0]["streams"] = [
            original | {"names": names, "figures": original["figures"] | FED | change}
            for change in changes
        ]
        (path := tmp_path / f"{host}.json").write_text(json.dumps(whole, indent=1))
        return path

    return write


def ranks(numbers, of, starved=()):
    return [{"rank": n, "ranks": of, **(STARVED if n in starved else {})} for n in numbers]


def has_controls(text):
    return re.search(r"[\0-\x09\x0b-\x1f\x7f-\x9f]", text)


def test_a_report_is_judged_the_same_from_its_file(recorded):
    live = recorded[0]
    again = report("/dev/stdin", input=json.dumps(live))
    assert verdicts(again) == ["decoding"]
    for part in "names", "figures":
        assert streams(again)[0][part] == streams(live)[0][part]


def test_memory_traffic_is_counted_from_sizes(recorded):
    figures = streams(recorded[0])[0]["figures"]
    least = figures["bytes_read"] + figures["samples"] * 3 * 8 * 8
    assert (
        2 * least <= figures["memory_bytes_per_second"] * figures["seconds"] * 1.001 < 2.2 * least
    )


def test_hostile_names_stay_text(recorded):
    live, text = recorded
    names = streams(live)[0]["names"]
    assert (names["name"], names["job"]) == ("%n%s", f"port {ESCAPED}")
    assert "stream 1 '%n%s'" in text and text.count(ESCAPED) >= 2 and not has_controls(text)


def test_hostile_names_in_a_file_stay_text(recorded, node):
    path = node("a", *ranks([0, 1], of=2, starved=[1]))
    whole = json.loads(path.read_text())
    for stream in streams(whole):
        stream["names"] = dict.fromkeys(["host", "job", "name", "source"], HOSTILE + "é" * 2000)
        stream["names"]["slowest"] = [{"name": HOSTILE + "€" * 2000, "seconds": 1e300}] * 5
        stream["figures"] |= {"slow_samples": 5, "slow_seconds": 100}
    path.write_text(json.dumps(whole))
    assert ESCAPED in streams(report(path))[1]["verdict"]["evidence"]
    assert not has_controls(doctor(path))


def test_public_leaves_out_paths_names_and_topology(folder, tmp_path, start_daemon, monkeypatch):
    root = shutil.copytree(folder, tmp_path / "secret")
    add_huge_photo(root / "class2" / "secret.jpg")
    monkeypatch.setenv("MASTER_PORT", "secret")
    start_daemon("--workers", 1)
    options = {"name": "secret", "rank": 0, "world_size": 2}
    scaled = [THUMBNAIL, transforms.ToDtype("float32", scale=True)]
    with open_loader(root, transform=scaled, prefetch=1, **options) as idle:
        idle.peek()
        with training(open_loader(root, transform=THUMBNAIL, **options)):
            private = expect("too_few_steps", "slow_samples")
            public = [doctor("--public", "--seconds", 0.1, *form) for form in ([], ["--json"])]
    (path := tmp_path / "private.json").write_text(json.dumps(private))
    public += [doctor("--public", path, *form) for form in ([], ["--json"])]

    secrets = "secret|class2|" + re.escape(tmp_path.name)
    assert len(re.findall(secrets, doctor(path))) > 5
    assert streams(private)[0]["names"]["host"] == socket.gethostname()
    for text in public:
        assert "normalization_differs" in text and not re.search(secrets, text)
        assert not re.search(rf"\b{re.escape(socket.gethostname())}\b", text)
    # No other place in the JSON could hold a name, an address or a list of CPUs.
    for stream in streams(json.loads(public[1])) + streams(json.loads(public[3])):
        assert stream["names"] is None
        assert all(isinstance(value, int | float | None) for value in stream["figures"].values())
        assert not [name for name in stream["figures"] if re.search("node|pid|uid|pci", name)]
    assert verdicts(report("/dev/stdin", input=public[3])) == verdicts(private)


@pytest.mark.parametrize(
    "figures, wanted",
    [
        ({"remote_page_share": 0.9}, "remote_numa"),
        ({"remote_page_share": 0.1}, "decoding"),
        ({"batch_bytes": 2e9, "memory_bytes_per_second": 120e9}, "memory_bandwidth"),
        ({"batch_bytes": 2e9, "memory_bytes_per_second": 40e9}, "decoding"),
        ({"memory_bytes_per_second": 120e9}, "decoding"),  # its own workers move little
        ({"decode_seconds": 1, "cached_read_seconds": 150}, "cached_reads"),
        ({"decode_seconds": 1, "collate_seconds": 150}, "mixing"),
        (UPLOADS | {"wait_p50_seconds": 0.06}, "host_to_device"),
        (UPLOADS | {"wait_p50_seconds": 0, "slow_samples": 9, "slow_seconds": 9}, "slow_samples"),
        ({"wait_p50_seconds": 0, "slow_samples": 2000, "slow_seconds": 12}, "decoding"),
        ({"gpu_idle_share": 0.02}, "cpu_ahead_of_gpu"),
        ({"gpu_idle_share": 0.6}, "decoding"),
        ({"wait_seconds": 0.2, "step_seconds": 0.01}, "too_few_steps"),  # a short evaluation
    ],
)
def test_a_starved_stream_on_a_larger_machine(node, figures, wanted):
    assert verdict(report(node("a", STARVED | figures)))["id"] == wanted


def test_remote_and_busy_memory_is_no_matter_while_input_keeps_up(node):
    figures = {"remote_page_share": 1, "batch_bytes": 2e9, "memory_bytes_per_second": 120e9}
    assert verdicts(report(node("a", figures))) == ["model"]


def test_the_slow_rank_among_several_nodes(node):
    paths = [node(f"n{n}", *ranks(range(4 * n, 4 * n + 4), of=12, starved=[6])) for n in range(3)]
    found = report(*paths)
    (job,) = found["jobs"]
    assert (job["straggler"], job["ranks_seen"]) == (6, 12)
    assert "Rank 6 on n1 loses 60.1 ms" in job["verdict"]["evidence"]
    assert verdicts(found) == ["decoding" if n == 6 else "waits_for_straggler" for n in range(12)]
    text = doctor(*paths)
    assert "rank 6    stall  60%  decoding on n1" in text and "and 4 that lose no more" in text

    in_a_row = "\r\n".join("\ufeff" + path.read_text() for path in paths)
    assert report("/dev/stdin", input=in_a_row) == found
    assert report("/dev/stdin", input=json.dumps(found)) == found
    public = "".join(doctor("--public", "--json", path) for path in paths)
    assert report("/dev/stdin", input=public)["jobs"][0]["straggler"] == 6


def test_a_node_that_sees_some_ranks_says_so(node):
    path = node("a", *ranks([0, 1], of=4))
    assert "Only 2 of 4 ranks were seen" in " ".join(doctor(path).split())
    assert "were seen" not in doctor(path, node("b", *ranks([2, 3], of=4)))


def test_ranks_that_starve_alike_have_no_straggler(node):
    (job,) = report(node("a", *ranks(range(4), of=4, starved=range(4))))["jobs"]
    assert (job["straggler"], job["verdict"]["id"]) == (None, "decoding")


@pytest.mark.parametrize("flags", [[], ["--public"]])
def test_two_jobs_are_not_compared(node, flags):
    fed = node("a", *ranks([0], of=2), job="port 1")
    starved = node("b", *ranks([1], of=2, starved=[1]), job="port 2")
    assert [job["straggler"] for job in report(*flags, fed, starved)["jobs"]] == [None, None]


def test_normalisation_is_compared_within_a_process_and_warned_of_once_for_a_job(node):
    def loaders(rank, eval_process):
        train = {"rank": rank, "ranks": 2, "process": 0}
        return train, train | {"process": eval_process, "gain_1": 1 / 255}

    assert len(report(node("a", *loaders(0, 0)), node("b", *loaders(1, 0)))["warnings"]) == 1
    assert report(node("a", *loaders(0, 1)))["warnings"] == []


@pytest.mark.parametrize("value", [0, 5e-324, 1e20])
def test_extreme_figures_still_give_a_report(recorded, node, value):
    figures = STARVED | {"ranks": 2}
    changes = [figures | {name: value} for name in streams(recorded[0])[0]["figures"]]
    path = node("a", *changes)
    assert len(streams(report(path))) == len(changes) and doctor(path)


@pytest.mark.parametrize(
    "spoil, complaint",
    [
        (lambda text: " \n", "it is empty"),
        (lambda text: text[:400], "not the UTF-8 JSON of feedctl doctor --json"),
        (lambda text: text.encode("utf-16"), "line 1: not the UTF-8 JSON"),
        (lambda text: text + "\nsrun: error\x1b", "after report 1: line 1: not the UTF-8 JSON"),
        (lambda text: '{"engines": []}', "it is JSON, but not that of feedctl doctor --json"),
        (lambda text: text.replace('_doctor": 1', '_doctor": 2'), "its format is version 2"),
        (lambda text: text.replace('"streams"', '"s"'), "window 1: it has no list of streams"),
        (lambda text: text.replace('"steps"', '"s"'), "stream 1: the figure 'steps' is missing"),
        (lambda text: text.replace('"steps": 100', '"steps": "1"'), "'steps' is not a number"),
        (lambda text: text.replace('"steps": 100', '"steps": -1'), "'steps' cannot be -1"),
    ],
)
def test_a_bad_file_is_refused_by_name(node, spoil, complaint):
    good, bad = node("good", {}), node("bad", {})
    content = spoil(bad.read_text())
    bad.write_bytes(content if isinstance(content, bytes) else content.encode())
    result = feedctl("doctor", good, bad)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"feedctl: {bad}: ") and complaint in result.stderr
    assert not has_controls(result.stderr)


def test_what_cannot_be_asked(tmp_path):
    for arguments, status, complaint in [
        ([tmp_path / "absent"], 1, "absent: No such file"),
        ([tmp_path], 1, "Is a directory"),
        ([tmp_path, "--seconds", 1], 2, "--seconds is for a running daemon"),
        (["--runtime-dir", tmp_path], 1, "no feedd daemon is running"),
    ]:
        result = feedctl("doctor", *arguments)
        assert result.returncode == status and complaint in result.stderr
