"""What feedctl does with URLs, and what it says of streams that read them."""

import json
import re

import numpy as np
import pytest
from daemons import Daemon, count_samples, feedctl, open_loader
from doctoring import expect, report, streams, training, verdict
from object_stores.static import Static
from scraping import metrics_text, parse, promtool
from shards import TEXT, text_tar

import feedd


def output_of(*arguments):
    result = feedctl(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_inspect_and_preview_show_the_local_copy(folder, minio, s3, tmp_path):
    url = minio.upload(folder)
    assert output_of("inspect", "--check", url) == output_of("inspect", "--check", folder)
    for name, source in ("near", folder), ("far", url):
        output_of("preview", source, "--output", tmp_path / f"{name}.png")
    assert (tmp_path / "near.png").read_bytes() == (tmp_path / "far.png").read_bytes()


@pytest.fixture
def shard(serve, tmp_path):
    text_tar(tmp_path / "site" / "0.tar", range(40))
    site = serve(Static(tmp_path / "site", query="sig=SECRET"))
    return site, f"{site.url}/0.tar?sig=SECRET"


def test_warm_takes_a_url_with_a_secret(shard):
    site, url = shard
    listed = output_of("cache", "warm", url)
    assert f"{site.url}/0.tar" in listed and "SECRET" not in listed
    site.clear_log()
    assert count_samples(open_loader(url, fields=TEXT)) == 40
    assert site.data_bytes <= len(site.data_log)  # a look-up may ask for one byte


@pytest.mark.plain_build_only
def test_tune_takes_a_url_and_keeps_no_secret(shard, tmp_path):
    site, url = shard
    spec = {"format": "feedd-spec", "version": 1, "source": url, "batch_size": 4}
    spec["fields"] = [{"name": "txt", "type": "Str"}]
    (path := tmp_path / "spec.json").write_text(json.dumps(spec))
    flags = ["--step-time", "1ms", "--workers", 1, "--prefetch", 3, "--runs", 1, "--seconds", 0.02]
    flags += ["--headroom", 0, "--max-swap", "999G", "--wait-budget", 10**7]
    files = ["--output", tmp_path / "report.html", "--accept", tmp_path / "baseline.json"]
    result = feedctl("tune", path, *flags, "--warm-only", "--warm-up", 0, *files)
    assert result.returncode == 0, result.stderr
    for text in *(path.read_text() for path in files[1::2]), result.stdout:
        assert f"{site.url}/0.tar" in text and "SECRET" not in text + result.stderr


def test_status_and_metrics_count_what_the_server_saw(shard, start_daemon, folder):
    daemon, (site, url) = start_daemon(), shard
    site.fail("0.tar", "503", "500")
    with open_loader(url, fields=TEXT) as loader, open_loader(folder):
        count_samples(loader)
        far, near = daemon.streams()
        text, scraped = output_of("status"), metrics_text()
    traffic = far["remote"]["traffic"]
    assert (traffic["requests"], traffic["retries"], traffic["throttled"]) == (len(site.log), 2, 1)
    assert site.data_bytes <= traffic["bytes"] <= sum(request.sent for request in site.log)
    assert near["remote"] is None
    assert re.findall(r"fetched +0\.1 MiB in (\d+) requests", text) == [str(len(site.log))]
    assert "2 retries, 1 of them throttled" in text
    for name in "requests", "bytes", "retries", "throttled":
        (sample,) = parse(scraped)[f"feedd_fetch_{name}_total"]
        assert sample.value == traffic[name]
    promtool("check", "metrics", input=scraped)


@pytest.fixture
def corpus(serve, tmp_path):
    (tmp_path / "site").mkdir()
    np.random.default_rng(0).integers(1, 999, 16 << 20, "uint16").tofile(tmp_path / "site/0.bin")
    site = serve(Static(tmp_path / "site", latency=0.03))
    return site, feedd.Tokens(f"{site.url}/0.bin", seq_len=512, dtype="uint16")


@pytest.mark.plain_build_only
def test_doctor_blames_a_small_cache_then_the_store(corpus, start_daemon, tmp_path):
    site, tokens = corpus
    start_daemon("--cache-dir", tmp_path / "cache", config="[daemon]\ncache_size = 4M\n")
    with training(open_loader(tokens, shuffle=True)):
        (stream,) = streams(found := expect("small_cache"))
        assert [also["id"] for also in stream["also"]] == ["network_latency"]
        assert "cache_size" in (remedy := verdict(found)["remedy"]) and "shuffle_block=" in remedy
        assert 1e3 * stream["figures"]["first_byte_seconds"] / stream["figures"]["fetches"] >= 30
        site.fail_share(0.2, ["503"])
        assert "429 or 503" in verdict(expect("throttling"))["evidence"]
        site.heal()


@pytest.fixture(scope="module")
def recorded(folder, cache_dir):
    with Daemon() as daemon, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDD_RUNTIME_DIR", str(daemon.directory))
        with open_loader(folder):
            return report("--seconds", 0.05)


# Ten seconds of a trainer that waits for 1 GB in large requests, as a disk's reads would be slow.
WAITING = {"seconds": 10, "steps": 100, "wait_seconds": 8, "step_seconds": 2, "samples": 10_000}
WAITING |= {"bytes_read": 1e9, "storage_bytes": 1e9, "storage_reads": 1e4, "storage_seconds": 300}
WAITING |= {"refaulted_bytes_per_second": 1e9, "disk_bytes_per_second": 1e9, "throttled_share": 0}
WAITING |= {"busy_workers": 0, "gpu_idle_share": None, "shuffle_block": 1, "unkept_bytes": 0}
WAITING |= {"fetches": 120, "fetched_bytes": 1e9, "fetch_seconds": 160, "first_byte_seconds": 6}
WAITING |= {"retried_fetches": 0, "throttled_fetches": 0, "backoff_seconds": 0}
WAITING |= {"fetches_in_flight": 16}
STUCK = {"steps": 0, "no_progress_seconds": 20}
IDLE = dict.fromkeys(["fetches", "fetch_seconds", "fetches_in_flight"], 0)


@pytest.mark.parametrize(
    ("figures", "causes", "advice"),
    [
        ({}, ["network_bandwidth"], "cache warm"),
        ({"first_byte_seconds": 150, "fetches": 1e4}, ["network_latency"], "WebDataset shards"),
        ({"unkept_bytes": 7e8}, ["small_cache", "network_bandwidth"], "shuffle_block=64"),
        ({"retried_fetches": 30}, ["failing_requests", "network_bandwidth"], "proxy"),
        ({"retried_fetches": 1, "throttled_fetches": 1}, ["network_bandwidth"], "faster link"),
        (STUCK, ["stuck"], "whether the store answers"),
        (STUCK | {"retried_fetches": 99, "throttled_fetches": 99}, ["throttling", "stuck"], "rate"),
        (IDLE | {"disk_bytes_per_second": 0}, ["storage_bandwidth"], "the local copy"),
        ({"wait_seconds": 0}, ["model"], "Leave the loader"),
    ],
)
def test_doctors_verdicts_on_figures(figures, causes, advice, recorded):
    altered = json.loads(json.dumps(recorded))
    streams(altered)[0]["figures"] |= WAITING | figures
    (stream,) = streams(report("/dev/stdin", input=json.dumps(altered)))
    assert [finding["id"] for finding in (stream["verdict"], *stream["also"])] == causes
    assert advice in stream["verdict"]["remedy"]
