"""feedd.Text on URLs, against the same files on the local disk."""

import bz2
import gzip
import json
import lzma
import os
import random
import threading

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from daemons import wait_for
from loading import contents, load
from object_stores.server import Response
from object_stores.static import Static
from tokenising import BYTES, stored_texts

import feedd


def json_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts).encode()


def texts_of(name):
    return [f"{name}: café {number}" for number in range(5)]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("texts")
    for name in "plain/a b+%é.txt", "plain/deep/c.txt", "plain/.hidden":
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(name, "utf-16" if "deep" in name else "utf-8")
    (root / "plain" / "empty.txt").touch()
    packers = {"": bytes, ".gz": gzip.compress, ".xz": lzma.compress, ".bz2": bz2.compress}
    (root / "lines").mkdir()
    for number, (suffix, pack) in enumerate(packers.items()):
        (root / "lines" / f"{number}.jsonl{suffix}").write_bytes(pack(json_lines(texts_of(suffix))))
    (root / "tables").mkdir()
    (root / "tables" / "README.md").write_text("No document")
    for name in "01":
        pq.write_table(pa.table({"text": texts_of(name)}), root / "tables" / f"{name}.parquet")
    datasets.Dataset.from_dict({"text": texts_of("saved")}).save_to_disk(root / "saved")
    (root / "pairs.jsonl").write_text(json.dumps({"prompt": "1+1", "completion": "2"}))
    return root


@pytest.fixture(scope="module")
def bucket(files, minio):
    return minio.upload(files)


@pytest.fixture
def text(tmp_path):
    """Files and objects have separate caches, so neither can pass by the other's tokens."""

    def text(source, **options):
        cache_dir = tmp_path / ("far" if "://" in str(source) else "near")
        return feedd.Text(source, tokenizer=BYTES, seq_len=8, cache_dir=cache_dir, **options)

    return text


def pass_and_state(source):
    with load(source, shuffle=True) as loader:
        return contents(loader), loader.state_dict()


PATTERNS = ["plain/", "lines", "lines/{0.jsonl,1.jsonl.gz}", "*/*/c.txt", "lines/[23].*"]
PATTERNS += ["tables", "tables/{1,0}.parquet", "saved", "pairs.jsonl"]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_tokens_and_the_state_are_the_local_copys(pattern, files, bucket, s3, text):
    expected = pass_and_state(text(f"{files}/{pattern}"))
    assert pass_and_state(text(f"{bucket}/{pattern}")) == expected
    s3.clear_log()
    assert pass_and_state(text(f"{bucket}/{pattern}")) == expected
    if pattern not in ("saved", "pairs.jsonl"):  # whose catalog, or first record, is read each time
        assert s3.data_bytes <= len(s3.data_log)  # a look-up may ask for one byte


@pytest.mark.parametrize("pattern", ["lines/{0.jsonl,2.jsonl.xz}", "tables/0.parquet", "saved"])
def test_a_secret_is_sent_and_not_kept(pattern, files, serve, text, tmp_path, daemon):
    site = serve(Static(files, query="sig=SECRET/", password="me:SECRET"))
    url = f"{site.url.replace('://', '://me:SECRET@')}/{pattern}?sig=SECRET/"
    assert stored_texts(text(url)) == stored_texts(text(f"{files}/{pattern}"))
    kept = [path.read_bytes() for path in (tmp_path / "far").rglob("*") if path.is_file()]
    assert site.url.encode() in b"".join(kept) and b"SECRET" not in b"".join(kept)
    assert "SECRET" not in daemon.log


def test_the_hub(files, hub, text):
    url = hub.upload(files)
    assert stored_texts(text(f"{url}/lines/*")) == stored_texts(text(files / "lines"))


@pytest.fixture
def large(tmp_path):
    """Several of the fetcher's ranges, with few tokens in them."""
    (folder := tmp_path / "large").mkdir()
    rows = [{"text": f"{n}", "other": random.Random(n).randbytes(500_000).hex()} for n in range(20)]
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


def test_an_object_is_downloaded_once(large, serve, text):
    site = serve(Static(large))
    assert stored_texts(text(f"{site.url}/a.jsonl", column="text")) == [*map(str, range(20))]
    assert site.data_bytes <= (large / "a.jsonl").stat().st_size + len(site.data_log)


def test_faults_and_a_killed_fetcher_change_nothing(large, serve, text, fetchers):
    site = serve(Static(large))
    site.fail("a.jsonl", "503", "reset", "cut")
    respond, killed = site.respond, threading.Event()

    def respond_and_kill(request):
        if request.range and request.range[0] > 15_000_000 and not killed.is_set():
            killed.set()
            wait_for(fetchers.running, "the fetcher")[0].kill()
        return respond(request)

    site.respond = respond_and_kill
    assert stored_texts(text(f"{site.url}/a.jsonl")) == [*map(str, range(20))]
    assert killed.is_set()


def test_each_start_sees_changed_added_and_removed_objects(minio, s3, text):
    folder = f"s3://{minio.bucket()}/corpus"
    minio.put(f"{folder}/a.txt", b"one")
    assert stored_texts(text(folder)) == ["one"]
    minio.put(f"{folder}/a.txt", b"two")
    minio.put(f"{folder}/b.txt", b"three")
    assert stored_texts(text(folder)) == ["two", "three"]
    minio.delete(f"{folder}/b.txt")
    assert stored_texts(text(folder)) == ["two"]


def test_a_change_is_seen_on_a_server_that_gives_no_version(serve, text, tmp_path):
    site = serve(Static(tmp_path, etag=False, last_modified=False))
    for content in "one", "two":
        (tmp_path / "a.txt").write_text(content)
        assert stored_texts(text(f"{site.url}/a.txt")) == [content]


def test_a_change_after_the_look_up_is_an_error(serve, text, tmp_path):
    site = serve(Static(tmp_path))
    for name in "ab":
        (tmp_path / f"{name}.txt").write_text("one")
    respond = site.respond

    def respond_and_change(request):
        if request.path == "/a.txt" and request.range not in (None, (0, 1)):
            (tmp_path / "b.txt").write_text("two")
            os.utime(tmp_path / "b.txt", (1, 1))
        return respond(request)

    site.respond = respond_and_change
    with pytest.raises(feedd.DataError, match=r"/b\.txt changed while it was being tokenised"):
        text(f"{site.url}/{{a,b}}.txt").prepare()


@pytest.mark.parametrize("pattern", ["lines", "lines/0.jsonl"])
def test_cached_tokens_need_the_right_to_read(pattern, bucket, minio, s3, use, text):
    text(f"{bucket}/{pattern}").prepare()
    use(minio.user(list=[bucket.split("/")[2]]))
    with pytest.raises(feedd.DataError, match=rf"cannot read {bucket}/lines/\d\.jsonl.*(403|den)"):
        text(f"{bucket}/{pattern}").prepare()


@pytest.mark.parametrize(
    ("source", "kind", "complaint"),
    [
        ("{s3}/lines/{{0,9}}.jsonl", feedd.SpecError, r"lines/9\.jsonl does not exist"),
        ("{s3}/lines/*.csv", feedd.SpecError, "matches no file"),
        ("{web}/lines/*.gz", feedd.SpecError, "list"),
        ("{web}/pairs.jsonl?a=SECRET {web}/pairs.jsonl?b", feedd.SpecError, "is given twice"),
        ("s3://key:SECRET@bucket/a.txt", feedd.SpecError, "credentials in the environment"),
        ("{web}/down.txt?a=SECRET", feedd.StorageError, r"cannot read .*/down\.txt: .*500"),
    ],
)
def test_what_is_wrong_is_named(source, kind, complaint, files, bucket, s3, serve, text):
    site = serve(Static(files))
    site.fail("down", Response(500), forever=True)
    with pytest.raises(kind, match=complaint) as raised:
        text(source.format(s3=bucket, web=site.url).split(), timeout=0.5).prepare()
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda packed: packed[:-9], "is cut short"),
        (lambda packed: packed + bytes(1 << 17), "zeros"),
    ],
)
def test_a_damaged_object_is_refused(damage, complaint, serve, text, tmp_path):
    packed = gzip.compress(json_lines([random.Random(0).randbytes(100_000).hex()]))
    (tmp_path / "a.jsonl.gz").write_bytes(damage(packed))
    with pytest.raises(feedd.DataError, match=complaint):
        text(f"{serve(Static(tmp_path)).url}/a.jsonl.gz").prepare()


def test_the_cache_cannot_be_a_url(files):
    with pytest.raises(feedd.SpecError, match="cache_dir must be a folder"):
        feedd.Text(files / "lines", tokenizer=BYTES, seq_len=8, cache_dir="s3://a/b").prepare()
