"""Corners of the engine's caches of objects, and of URLs in local datasets."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from daemons import feedctl
from loading import augmented, contents, epochs, load, numbered
from object_stores.static import Static
from shards import write_tar

import feedd

BYTES = {"bin": feedd.Bytes()}
IRIS = ["http://example.org/animals#cat", "http://example.org/animals#dog"]


def one_pass(loader):
    with loader:
        return contents(loader)


def write_manifest(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


@pytest.mark.parametrize(("kind", "cache"), [("tar", "encoded"), ("parquet", None)])
def test_a_shard_that_is_only_listed_comes_from_no_cache(kind, cache, minio, s3, use, tmp_path):
    """With this many shards, a listing of their folder answers the later look-ups."""
    (root := tmp_path / "shards").mkdir()
    for number in range(40):
        path = root / f"{'secret' if number == 39 else 'open'}-{number}.{kind}"
        value = random.Random(number).randbytes(1_200_000 if number == 39 else 10)
        if kind == "tar":
            write_tar(path, [(f"{number}.bin", value)])
        else:
            rows = [value[start : start + 10] for start in range(0, len(value), 10)]
            pq.write_table(pa.table({"bin": rows}), path)
    folder = minio.upload(root, bucket := minio.bucket())
    source, options = f"{folder}/*.{kind}", {"fields": BYTES, "cache": cache}
    with load(source, 8 if kind == "tar" else 20_000, **options) as allowed:
        list(allowed)
        use(minio.user(read=[f"{folder}/open-*"], list=[bucket]))
        with pytest.raises(feedd.Error, match=r"(?i)secret-39.*(denied|403)"):
            one_pass(load(source, **options))


def test_a_later_job_asks_no_more_for_a_cache_in_memory(minio, s3, tmp_path):
    url = minio.upload(numbered(tmp_path / "images", 200))
    with augmented(url, cache="encoded") as first:
        expected = contents(first)
        s3.clear_log()
        assert one_pass(augmented(url, cache="encoded")) == expected
    assert len(s3.log) < 100


def test_an_empty_object_is_not_asked_for_in_each_epoch(minio, s3, tmp_path):
    (root := tmp_path / "files").mkdir()
    for number in range(16):
        (root / f"{number}.jpg").write_bytes(b"x" * (number % 2))
    write_manifest(root / "list.txt", [f"{number}.jpg" for number in range(16)])
    fields = {"image": feedd.Bytes()}
    expected = epochs(load(root / "list.txt", fields=fields), 1)[0]
    with load(f"{minio.upload(root)}/list.txt", fields=fields) as loader:
        assert contents(loader) == expected
        s3.clear_log()
        assert contents(loader) == contents(loader) == expected
    assert not s3.log


@pytest.mark.parametrize("cell", ["only/{}", "/only/{}"])
def test_a_manifests_root_may_end_in_a_slash(cell, minio, s3, tmp_path):
    images = numbered(tmp_path / "images", 8)
    path = write_manifest(tmp_path / "list.txt", [cell.format(f"{n:03}.png") for n in range(8)])
    expected = one_pass(load(feedd.Manifest(path, root=f"{images}/")))
    assert one_pass(load(feedd.Manifest(path, root=f"{minio.upload(images)}/"))) == expected


def test_a_manifest_says_why_its_urls_cannot_be_fetched(s3, serve, tmp_path, monkeypatch):
    server = serve(Static(tmp_path))
    url = f"{server.url}/a.jpg"
    with pytest.raises(feedd.Error, match=r"a\.jpg does not exist") as caught:
        one_pass(load(write_manifest(tmp_path / "web.txt", [f"{url}?size=large"])))
    assert "UTF-8" not in str(caught.value)
    server.fail(r"b\.jpg", "500", forever=True)
    path = write_manifest(tmp_path / "relative.txt", ["b.jpg"])
    with pytest.raises(feedd.Error, match=r"b\.jpg.*500"):
        one_pass(load(feedd.Manifest(path, root=server.url), timeout=1))
    monkeypatch.setenv("AWS_REGION", "no region")
    with pytest.raises(feedd.Error, match="check AWS_REGION"):
        one_pass(load(write_manifest(tmp_path / "s3.txt", ["s3://bucket/a.jpg"])))


def test_labels_may_be_urls(tmp_path):
    numbered(tmp_path, 2)
    lines = ["path,label", *(f"only/{n:03}.png,{iri}" for n, iri in enumerate(IRIS))]
    path = write_manifest(tmp_path / "list.csv", lines)
    with load(path, 2) as loader:
        assert list(loader.dataset.classes) == IRIS
    assert json.loads(feedctl("inspect", "--json", path).stdout)["classes"] == IRIS


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_columns_may_be_named_by_urls(kind, tmp_path):
    path = tmp_path / f"table.{kind}"
    if kind == "parquet":
        pq.write_table(pa.table({IRIS[0]: [1], IRIS[1]: [2]}), path)
    else:
        numbered(tmp_path, 1)
        write_manifest(path, [",".join(["path", *IRIS]), "only/000.png,1,2"])
    with load(path, 1, fields={iri: feedd.Int() for iri in IRIS}) as loader:
        batch = next(iter(loader))
        assert [batch[iri].tolist() for iri in IRIS] == [[1], [2]]
