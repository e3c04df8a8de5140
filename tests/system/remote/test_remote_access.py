"""The cache gives no one more than the store would, and keeps no secret."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from daemons import feedctl
from loading import contents, load
from object_stores.records import FIELDS, bytes_in, one_pass, open_shards, write_shards
from object_stores.static import Static

import feedd


def write_dataset(kind, root, folder):
    """Gives its pattern and its options."""
    if kind == "images":
        shutil.copytree(folder, root)
        return "", {}
    if kind == "parquet":
        root.mkdir()
        pq.write_table(pa.table({"bin": [b"secret"] * 8, "cls": range(8)}), root / "a.parquet")
        return "/a.parquet", {"fields": FIELDS}
    pattern = write_shards(root, 2, 40, packed=kind == "gzip")
    # The keys alone come from the index, with no read of the shards.
    return pattern, {"fields": {"key": feedd.Str(key="__key__")} if kind == "index" else FIELDS}


@pytest.mark.parametrize(
    ("kind", "memory"),
    [
        *((kind, None) for kind in ("images", "tar", "gzip", "index", "parquet")),
        *(("images", "decoded"), ("tar", "encoded"), ("gzip", "encoded")),
    ],
)
def test_refused_keys_get_nothing_from_the_cache(kind, memory, folder, minio, s3, use, tmp_path):
    pattern, options = write_dataset(kind, root := tmp_path / "set", folder)
    url = minio.upload(root, bucket := minio.bucket()) + pattern
    options |= {"cache": memory, "on_error": "skip"}
    with load(url, **options) as allowed:
        expected = contents(allowed)
        for refused in minio.user(), minio.user(list=[bucket]):
            use(refused)
            with pytest.raises(feedd.Error, match=r"(?i)denied|403"), load(url, **options) as other:
                next(iter(other))
        s3.clear_log()
        use(minio.user(read=[f"{bucket}/*"], list=[bucket]))
        assert one_pass(load(url, **options)) == expected and not s3.data_log


def test_each_large_object_needs_its_own_permission(shards, s3, minio, use):
    one_pass(open_shards(shards.remote))
    folder = shards.remote.removesuffix(shards.pattern)
    use(minio.user(read=[f"{folder}/{name}.tar" for name in "013"], list=[folder.split("/")[2]]))
    with pytest.raises(feedd.Error, match=r"(?i)2\.tar.*(denied|403)"):
        one_pass(open_shards(f"{folder}/*.tar", on_error="skip"))


def test_keys_that_may_not_list_read_named_shards(shards, s3, minio, use):
    use(minio.user(read=[shards.remote.replace("{0..3}", "*")]))
    assert one_pass(open_shards(shards.remote)) == one_pass(open_shards(shards.local))


def test_a_wrong_query_or_token_gets_nothing_from_the_cache(shards, serve, hub, monkeypatch):
    web = serve(Static(shards.folder, query="sig=right")).url + shards.pattern
    gated = hub.upload(shards.folder, token="hf_right", gated=True) + shards.pattern
    monkeypatch.setenv("HF_TOKEN", "hf_right")
    assert one_pass(open_shards(f"{web}?sig=right")) == one_pass(open_shards(gated))
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    for url in f"{web}?sig=wrong", web, gated:
        with pytest.raises(feedd.Error, match=r"403|gated"), open_shards(url) as loader:
            next(iter(loader))


@pytest.mark.parametrize("store", ["s3", "hub", "web"])
def test_no_secret_is_shown_or_kept(
    store, shards, minio, s3, hub, serve, use, fetchers, own_daemon, cache, caplog, monkeypatch
):
    if store == "s3":
        keys = use(minio.user(read=["*"], list=["*"]))
        url, secrets = shards.remote, [keys.secret_key, keys.token]
    elif store == "hub":
        monkeypatch.setenv("HF_TOKEN", token := "hf_s3cr3t")
        url, secrets = hub.upload(shards.folder, token=token) + shards.pattern, [token]
    else:
        web = serve(Static(shards.folder, query="sig=s3cr3t", password="me:passw0rd"))
        url = f"{web.url.replace('//', '//me:passw0rd@')}{shards.pattern}?sig=s3cr3t"
        secrets = ["s3cr3t", "passw0rd"]
    with open_shards(url) as loader:
        contents(loader)
        shown = [repr(loader), repr(loader.dataset), loader.state_dict(), loader.stats()]
        shown += [own_daemon.status(), own_daemon.caches(), feedctl("status").stdout]
        shown += [fetcher.cmdline() for fetcher in fetchers.running()]
    with pytest.raises(feedd.Error, match=r"4\.tar") as caught:
        one_pass(open_shards(url.replace("0..3", "0..4")))
    shown += [str(caught.value), own_daemon.log, caplog.text]
    files = [path for path in cache.rglob("*") if path.is_file()]
    assert bytes_in(cache) >= shards.size
    for text in [json.dumps(shown, default=str).encode(), *map(Path.read_bytes, files)]:
        assert not [secret for secret in [*secrets, *hub.cdn.links] if secret.encode() in text]
