"""feedd-fetch on hf://."""

import random

import pytest
from fetching import Fetcher, cat, error_of, failure, listing, stat
from object_stores.server import Response

FILES = {
    "data/train.parquet": random.Random(0).randbytes(1_500_000),
    "data/a b+é%#?.json": b"{}",
    "data/empty.txt": b"",
    "data/sub/x.bin": b"x",
}


@pytest.fixture
def folder(tmp_path):
    for name, content in FILES.items():
        (path := tmp_path / "repo" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "repo"


def resolves(hub):
    return sum("/resolve/" in request.target for request in hub.log)


@pytest.mark.parametrize("name", ["datasets/owner/name", "owner/model"])
def test_files_and_folders(hub, folder, name):
    hub.page_size = 3
    url = hub.upload(folder, name)
    for path, content in FILES.items():
        assert cat(f"{url}/{path}") == content
    entries = listing(f"{url}/data")
    assert set(entries) == {path.split("/")[1] for path in FILES}
    assert all(stat(f"{url}/data/{name}") == entry for name, entry in entries.items())
    assert [name for name, entry in entries.items() if not entry["version"]] == ["sub"]
    assert stat(url)["is_folder"] and list(listing(url)) == ["data"]


@pytest.mark.parametrize("written", ["v1.0", "refs/convert/parquet", "refs/pr/7", "my%2Fbranch"])
def test_revisions(hub, folder, written):
    hub.upload(folder, revision=written.replace("%2F", "/"))
    assert cat(f"hf://datasets/owner/name@{written}/data/sub/x.bin") == b"x"


def test_a_push_does_not_change_what_is_read(hub, folder):
    url = hub.upload(folder)
    with Fetcher() as fetcher:
        fetcher.ask("LIST", url)
        (folder / "data/sub/x.bin").write_bytes(b"pushed")
        hub.upload(folder)
        assert fetcher.read(f"{url}/data/sub/x.bin") == b"x"
    assert cat(f"{url}/data/sub/x.bin") == b"pushed"


def test_a_file_is_resolved_once_for_each_link(hub, folder):
    url = hub.upload(folder) + "/data/train.parquet"
    ranges = [(offset, 50_000) for offset in range(0, 1_500_000, 50_000)]
    with Fetcher() as fetcher:
        for links in 1, 2:
            assert b"".join(fetcher.read_all(url, ranges)) == FILES["data/train.parquet"]
            assert resolves(hub) <= links + fetcher.traffic.races
            hub.cdn.expire_links()
        hub.cdn.fail("", Response(403), forever=True)
        text = error_of(fetcher.ask("READ", url, length=1))
    assert text.startswith("EACCES: the Hub's link") and "Signature" not in text


def test_requests_that_share_a_look_up_share_its_failure(hub, folder):
    hub.latency = 0.2
    url = hub.upload(folder)
    with Fetcher() as fetcher:
        for _ in range(10):
            fetcher.send("READ", f"{url}/absent", length=1)
        assert all(error_of(fetcher.receive()).startswith("ENOENT") for _ in range(10))
    assert len(hub.log) <= 2 + fetcher.traffic.races


def test_the_rate_limit_is_waited_out(hub, folder):
    hub.reset_seconds = 1
    hub.fail("/resolve/", "429")
    assert cat(hub.upload(folder) + "/data/sub/x.bin") == b"x"
    assert hub.log[2].time - hub.log[1].time >= 1


@pytest.mark.parametrize("variable", ["HF_TOKEN", "HF_TOKEN_PATH", "HF_HOME"])
def test_tokens(hub, folder, tmp_path, monkeypatch, variable):
    """The stand-in complains if the token reaches the server of large files."""
    url = hub.upload(folder, token="hf_hush")
    (tmp_path / "token").write_text("hf_hush\n")
    values = {"HF_TOKEN": "hf_hush", "HF_TOKEN_PATH": tmp_path / "token", "HF_HOME": tmp_path}
    monkeypatch.delenv("HF_TOKEN_PATH")
    monkeypatch.setenv(variable, str(values[variable]))
    for path, content in FILES.items():
        assert cat(f"{url}/{path}") == content


def test_failures_name_their_cause(hub, folder, monkeypatch):
    url = hub.upload(folder)
    private = hub.upload(folder, "datasets/owner/private", token="hf_hush")
    gated = hub.upload(folder, "datasets/owner/gated", token="hf_hush", gated=True)
    for verb in "stat", "cat", "list":
        assert failure(verb, f"{url}/absent").startswith("ENOENT: no such file or folder")
    assert failure("list", f"{url}@v9") == 'ENOENT: owner/name has no revision "v9"'
    assert "or is private: set HF_TOKEN" in failure("stat", private)
    assert failure("stat", f"{gated}/data/empty.txt").startswith("EACCES: owner/gated is gated")
    assert failure("stat", "hf://datasets/owner").startswith("EINVAL: a URL of the Hub is")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    assert "check that the token from HF_TOKEN" in failure("stat", private)
    hub.clear_log()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert failure("stat", url).startswith("EINVAL: HF_HUB_OFFLINE is set")
    assert hub.log == []
