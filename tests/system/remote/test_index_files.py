"""Index files of shards in object stores."""

import os

import pytest
from daemons import feedctl
from object_stores.static import Static
from shards import samples, write_tar

import feedd

FIELDS = {"key": feedd.Str(key="__key__"), "bin": feedd.Bytes()}


@pytest.fixture
def shard(tmp_path):
    members = [(f"{number}.bin", os.urandom(100_000)) for number in range(60)]
    return write_tar(tmp_path / "shards" / "a é.tar", members)


def test_an_open_with_an_index_file_reads_little_and_a_reopen_does_not_look(shard, minio, s3):
    assert feedctl("index", shard, "--output", shard.parent).returncode == 0
    url = f"{minio.upload(shard.parent)}/{shard.name}"
    assert feedctl("inspect", url).returncode == 0
    assert len(s3.log) <= 10 and s3.data_bytes < 100_000
    s3.clear_log()
    assert samples(url, FIELDS) == samples(shard, FIELDS)
    assert not [request for request in s3.log if request.path.endswith(".idx")]


def test_names_are_encoded_only_in_web_urls(shard, tmp_path, serve, caplog):
    server = serve(Static(tmp_path))
    url = f"{server.url}/shards/a%20%C3%A9.tar"
    assert feedctl("index", url, "--output", tmp_path / "indexes").returncode == 0
    assert [file.name for file in (tmp_path / "indexes").iterdir()] == ["a é.idx"]

    signed = serve(Static(tmp_path, query="signature=secret"))
    source = feedd.WebDataset(shard, index_folder=f"{signed.url}/indexes?signature=secret")
    assert samples(source, FIELDS) == samples(url, FIELDS)
    assert signed.data_bytes >= (tmp_path / "indexes/a é.idx").stat().st_size
    assert not caplog.records


def test_a_reader_who_may_not_look_for_index_files_scans(shard, minio, s3, use, caplog):
    url = f"{minio.upload(shard.parent)}/{shard.name}"
    use(minio.user(read=[f"{url.split('/')[2]}/*.tar"], list=[]))
    assert samples(url, FIELDS) == samples(shard, FIELDS)
    assert not caplog.records
