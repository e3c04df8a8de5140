import os
import socket
from types import SimpleNamespace

import pytest
from object_stores.fetchers import Fetchers
from object_stores.records import bytes_in, write_shards


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Other folders may download models. Here, a library that ignores its endpoint must fail."""
    look_up = socket.getaddrinfo

    def look_up_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"the test tried to reach {host}")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("HF_ENDPOINT", os.environ["STORAGE_EMULATOR_HOST"])  # a closed port


@pytest.fixture
def fetchers(use):
    return use(Fetchers())


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def own_daemon(start_daemon, cache):
    """With an empty cache."""
    return start_daemon("--cache-dir", cache)


@pytest.fixture(scope="session")
def shards(tmp_path_factory, minio):
    """Four of 3 MiB, on the disk and in a bucket. The tests leave both unchanged."""
    folder = tmp_path_factory.mktemp("shards")
    pattern = write_shards(folder, 4, 96)
    url = minio.upload(folder)
    return SimpleNamespace(
        folder=folder,
        pattern=pattern,
        local=f"{folder}{pattern}",
        remote=url + pattern,
        size=bytes_in(folder),
    )
