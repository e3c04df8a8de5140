"""Python's sources with URLs, and the secrets in those."""

import json
import multiprocessing
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import token_files
from daemons import feedctl
from loading import contents, load, write_images
from object_stores.static import Static
from shards import TEXT, encoded, text_tar, write_tar

import feedd
from feedd import _progress

SIGNED = "http://me:SECRET@127.0.0.1:1/data?sig=SECRET"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    names = [f"class{number % 2}/{number}.png" for number in range(9)]
    write_images(root / "images", names)
    write_images(root / "masks", names)
    (root / "list.csv").write_text("path,label\n" + "".join(f"{n},{n[5]}\n" for n in names))
    table = pa.table({"number": range(9)})
    for name in "train", "test":
        (root / "tables" / name).mkdir(parents=True)
        pq.write_table(table[: len(name)], root / "tables" / name / "0.parquet")
    with pa.ipc.new_file(root / "0.arrow", table.schema) as writer:
        writer.write_table(table)
    for number in range(2):
        write_tar(root / f"{number}.tar", [(f"{number}-{n}.png", encoded(n)) for n in range(9)])
        np.arange(number, 90, dtype="uint16").tofile(root / f"{number}.bin")
    token_files.npy(root / "labels.npy", [list(range(90, 0, -1))])
    return root


def tokens(root, number=0, **options):
    return feedd.Tokens(f"{root}/{number}.bin", seq_len=8, dtype="uint16", **options)


SOURCES = {
    "folder": lambda root: f"{root}/images/",
    "list": lambda root: [f"{root}/1.tar", os.fsencode(f"{root}/0.tar")],
    "ImageFolder": lambda root: feedd.ImageFolder(f"{root}/images"),
    "PairedFolders": lambda root: feedd.PairedFolders(f"{root}/images", f"{root}/masks/"),
    "Manifest": lambda root: feedd.Manifest(f"{root}/list.csv", root=f"{root}/images/"),
    "ArrowFiles": lambda root: feedd.ArrowFiles(f"{root}/*.arrow"),
    "ParquetFolder": lambda root: feedd.ParquetFolder(f"{root}/tables", "train"),
    "WebDataset": lambda root: feedd.WebDataset(f"{root}/{{0,1}}.tar"),
    "Tokens": lambda root: tokens(root, labels=f"{root}/labels.npy"),
    "Mix": lambda root: feedd.Mix([(tokens(root), 1), (tokens(root, 1), 2)]),
    "Split": lambda root: feedd.Split(f"{root}/images", fraction=(0.3, 1)),
}


@pytest.fixture(scope="module")
def bucket(files, minio):
    return minio.upload(files)


def pass_and_state(source, **options):
    with load(source, 2, shuffle=True, **options) as loader:
        return contents(loader), loader.state_dict()


@pytest.mark.parametrize("name", SOURCES)
def test_each_source_gives_its_local_copys_batches_and_state(name, files, s3, bucket):
    assert pass_and_state(SOURCES[name](bucket)) == pass_and_state(SOURCES[name](files))
    assert s3.log


def test_a_mix_may_have_files_and_objects(files, s3, bucket):
    mixed = feedd.Mix([(tokens(files), 1), (tokens(bucket, 1), 2)])
    assert pass_and_state(mixed) == pass_and_state(SOURCES["Mix"](files))


@pytest.mark.parametrize("is_local", [False, True])
def test_a_manifests_root_may_have_a_secret(files, serve, daemon, tmp_path, is_local):
    site = serve(Static(files, query="sig=SECRET/"))
    table = files / "list.csv" if is_local else f"{site.url}/list.csv?sig=SECRET/"
    manifest = feedd.Manifest(table, root=f"{site.url}/images?sig=SECRET/")
    source = feedd.Mix([(manifest, 1)])
    assert pass_and_state(source) == pass_and_state(feedd.Mix([(SOURCES["Manifest"](files), 1)]))
    load(source).save_spec(tmp_path / "spec.json")
    assert "SECRET" not in (spec := (tmp_path / "spec.json").read_text()) + daemon.log
    assert json.loads(spec)["left_out"] == ["the queries and passwords of URLs"]


def test_an_index_folder_may_have_a_secret(files, serve, tmp_path):
    assert feedctl("index", files / "0.tar", "--output", tmp_path / "indexes").returncode == 0
    site = serve(Static(tmp_path, query="sig=SECRET"))
    shard = shutil.copy(files / "0.tar", tmp_path)
    source = feedd.WebDataset(shard, index_folder=f"{site.url}/indexes?sig=SECRET")
    assert pass_and_state(source) == pass_and_state(files / "0.tar")
    assert site.data_log


@pytest.mark.parametrize("flatten", [Path, os.path.abspath, lambda url: Path(url).resolve()])
def test_a_url_that_pathlib_has_spoilt_gets_advice(flatten):
    with pytest.raises(feedd.SpecError, match=r"pathlib .* give 's3://bucket/a\.tar' as a str"):
        load(flatten("s3://bucket/a.tar"))


def test_a_folder_may_be_named_like_a_scheme(tmp_path):
    assert contents(load(text_tar(tmp_path / "s3:" / "bucket" / "0.tar", "ab"), fields=TEXT))


def test_no_repr_has_a_secret():
    plain = feedd.ImageFolder("http://127.0.0.1:1/data")
    assert repr(plain) == "ImageFolder(root='http://127.0.0.1:1/data', allow_empty=False)"
    assert repr(feedd.ImageFolder(SIGNED)) == repr(plain)
    sources = [make(SIGNED) for make in SOURCES.values()]
    sources = [source for source in sources if not isinstance(source, str | list)]
    sources += [feedd.Text([SIGNED, SIGNED.encode()], tokenizer="", seq_len=1)]
    sources += [feedd.ImageFolder("s3://key:SECRET@127.0.0.1")]
    for source in sources:
        assert "SECRET" not in repr(source) and "127.0.0.1" in repr(source)


@pytest.mark.parametrize(
    "source",
    [
        Path(SIGNED),
        SIGNED + "\0",
        feedd.Mix({SIGNED: 1}),
        feedd.Mix([SIGNED]),
        feedd.Mix([(1, SIGNED)]),
        feedd.Manifest("a.csv", root=[SIGNED]),
        feedd.Tokens("a", seq_len=1, column="a", labels=[SIGNED]),
    ],
    ids=range(7),
)
def test_no_complaint_about_a_source_has_its_secret(source):
    with pytest.raises(feedd.SpecError, match=r"http://127\.0\.0\.1:1/data") as raised:
        load(source)
    assert "SECRET" not in str(raised.value)


def test_no_error_or_warning_of_a_loader_has_a_secret(files, serve, monkeypatch, caplog):
    site = serve(Static(files, query="sig=SECRET", latency=0.15))
    with pytest.raises(feedd.Error, match=r"missing\.tar") as raised:
        len(load(f"{site.url}/missing.tar?sig=SECRET"))
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    len(load(f"{site.url}/{{0,1}}.tar?sig=SECRET"))
    assert site.url in caplog.text and "SECRET" not in f"{caplog.text} {raised.value!r}"


def test_a_loader_goes_on_in_a_forked_child_and_after_pickling(files, serve):
    site = serve(Static(files, query="sig=SECRET"))
    source = feedd.Manifest(files / "list.csv", root=f"{site.url}/images?sig=SECRET")
    expected = contents(load(SOURCES["Manifest"](files), 2))
    with load(source, 2, staging=False) as loader:
        len(loader)
        results = (context := multiprocessing.get_context("fork")).SimpleQueue()
        (child := context.Process(target=lambda: results.put(contents(loader)))).start()
        child.join()
        assert child.exitcode == 0 and results.get() == expected
        assert contents(pickle.loads(pickle.dumps(loader))) == expected
        assert contents(loader) == expected
        assert loader.stats()["recoveries"] == 0
