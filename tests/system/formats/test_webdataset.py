"""WebDataset shards, against the `webdataset` library and GNU tar."""

import gzip
import random
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
import webdataset
from shards import TEXT, encoded, keys, link, samples, text_tar, write_tar

import feedd


def by_library(*shards):
    return webdataset.WebDataset([str(shard) for shard in shards], shardshuffle=False)


@pytest.fixture(scope="module")
def captioned(tmp_path_factory):
    """As CLIP's data is: an image in one of two formats, a caption, a label and a large extra."""
    root = tmp_path_factory.mktemp("captioned")
    with webdataset.ShardWriter(f"{root}/%03d.tar", maxcount=9, verbose=0) as writer:
        for index in range(30):
            name, codec = ("png", "PNG") if index % 3 else ("jpg", "JPEG")
            sample = {"txt": f"naïve 写真 {index}", "cls": index - 3, "bin": bytes(200_000)}
            writer.write({"__key__": f"d/{index:04}", name: encoded(index, codec), **sample})
    return root


CAPTIONS = {"image": feedd.Image(key="jpg;png"), **TEXT, "label": feedd.Int(key="cls")}


@pytest.mark.threads
def test_values_equal_the_librarys(captioned):
    expected = by_library(*sorted(captioned.iterdir())).decode("rgb8")
    expected = list(expected.to_tuple("jpg;png", "__key__", "txt", "cls"))
    given = samples(captioned / "{000..003}.tar", CAPTIONS)
    assert len(given) == len(expected) == 30
    for (image, *rest), (wanted, *wanted_rest) in zip(given, expected, strict=True):
        assert np.array_equal(image.transpose(1, 2, 0), wanted) and rest == wanted_rest


def test_only_the_fields_asked_for_are_read(captioned):
    with feedd.Loader(
        captioned / "*.tar", batch_size=10, fields=CAPTIONS, output="numpy"
    ) as loader:
        assert len(list(loader)) == 3
        stats = loader.stats()
        assert 500 < stats["bytes_read"] / stats["samples_prepared"] < 10_000


def test_shuffle_is_global_and_a_copy_resumes_it(captioned, tmp_path):
    options = {"batch_size": 4, "shuffle": True, "fields": TEXT, "output": "numpy"}
    with feedd.Loader(captioned / "*.tar", **options) as loader:
        batches = iter(loader)
        first = [*next(batches)["key"], *next(batches)["key"]]
        state = loader.state_dict()
        rest = [key for batch in batches for key in batch["key"]]
    assert sorted(first + rest) == [f"d/{index:04}" for index in range(30)]
    assert len({int(key[2:]) // 9 for key in first}) > 2
    with feedd.Loader(shutil.copytree(captioned, tmp_path / "copy") / "*.tar", **options) as loader:
        loader.load_state_dict(state)
        assert [key for batch in loader for key in batch["key"]] == rest


def test_an_image_and_a_label_need_no_fields(tmp_path):
    members = [("a.cls", b"3\n"), ("a.JPG", encoded(0, "JPEG")), ("b.png", encoded(1))]
    shard = write_tar(tmp_path / "a.tar", [*members, ("b.cls", b"4")])
    assert [(image.shape, label) for image, label in samples(shard, None)] == [
        ((3, 12, 16), 3),
        ((3, 12, 16), 4),
    ]


@pytest.mark.parametrize("extra", ["txt", "mask.png"])
def test_anything_more_lists_what_is_there(tmp_path, extra):
    shard = write_tar(tmp_path / "a.tar", [("a.png", encoded(0)), (f"a.{extra}", encoded(1))])
    with pytest.raises(feedd.SpecError, match=rf"choose fields= from .*png \(Image\), {extra}"):
        samples(shard, None)


@pytest.mark.parametrize("dialect", ["ustar", "pax", "gnu"])
def test_gnu_tars_dialects_read_alike(tmp_path, dialect):
    names = ["a", f"{'d' * 90}/{'n' * 60}", "é"] + ["x" * 120] * (dialect != "ustar")
    (tmp_path / ("d" * 90)).mkdir()
    for name in names:
        (tmp_path / f"{name}.txt").write_text(name[::-1])
    files = [f"{name}.txt" for name in names]
    subprocess.run(["tar", f"--format={dialect}", "-cf", "s.tar", *files], cwd=tmp_path, check=True)
    assert samples(tmp_path / "s.tar") == [(name, name[::-1]) for name in names]


def test_keys_split_at_the_first_dot_of_the_last_component(tmp_path):
    names = ["22.0/1.txt", "22.0/2.TXT", "./v1.0/3.txt", "22.0/1.txt"]
    shard = write_tar(tmp_path / "a.tar", [(name, b"x") for name in names])
    assert keys(shard) == [sample["__key__"] for sample in by_library(shard)]
    assert keys(shard) == ["22.0/1", "22.0/2", "./v1.0/3", "22.0/1"]


def test_a_missing_field_shows_the_key_and_the_fields_found(tmp_path):
    members = [("a.txt", b"x"), ("Track 2.0.txt", b"y"), ("Track 2.0.cls", b"1"), ("b.txt", b"z")]
    shard = write_tar(tmp_path / "a.tar", members)
    message = "a.tar: sample 'Track 2': field 'txt': it has no 'txt', only '0.txt', '0.cls'"
    with pytest.raises(feedd.DataError, match=message) as caught:
        samples(shard)
    assert caught.value.path == str(shard)
    assert set(keys(shard, on_error="skip")) == {"a", "b"}


def test_hidden_members_do_not_split_a_sample(tmp_path, caplog):
    members = [("d/1.txt", b"x"), ("d/._1.txt", b""), ("d/1.cls", b"5"), ("README", b"")]
    members += [("__meta__/a.txt", b""), link("2.txt", "d/1.txt", tarfile.SYMTYPE)]
    shard = write_tar(tmp_path / "a.tar", members)
    assert samples(shard, {**TEXT, "cls": feedd.Int()}) == [("d/1", "x", 5)]
    assert "left out members" in caplog.text and "(4 in all" in caplog.text


@pytest.mark.parametrize("dialect", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
def test_hard_links_are_followed(tmp_path, dialect):
    long = "l" * 130
    members = [(f"{long}.txt", b"same"), ("b.bin", bytes(100_000)), link("b.txt", f"{long}.txt")]
    shard = write_tar(tmp_path / "a.tar", [*members, link("c.txt", "b.txt")], dialect)
    assert samples(shard) == [(long, "same"), ("b", "same"), ("c", "same")]
    with pytest.raises(feedd.DataError, match=r"c\.txt is a hard link to b\.txt, which is not"):
        samples(write_tar(tmp_path / "b.tar", [link("c.txt", "b.txt")]))


def test_gzipped_members_of_a_real_shard(data):
    shard = data / "webdataset/compressed.tar"
    expected = [(sample["__key__"], sample["txt.gz"]) for sample in by_library(shard).decode()]
    assert samples(shard, {**TEXT, "txt": feedd.Str(key="txt.gz")}) == samples(shard) == expected


def test_joined_and_damaged_gzip(tmp_path):
    packed = gzip.compress(b"a" * 3000) + gzip.compress(b"b")
    assert samples(write_tar(tmp_path / "a.tar", [("a.txt.gz", packed)]))[0][1] == "a" * 3000 + "b"
    with pytest.raises(feedd.DataError, match=r"sample 'a'.*gzip data is damaged"):
        samples(write_tar(tmp_path / "b.tar", [("a.txt.gz", packed[:-3])]))


def test_shards_joined_with_cat_lose_nothing(tmp_path):
    parts = [text_tar(tmp_path / name, name).read_bytes() for name in ("ab", "cd")]
    (tmp_path / "all.tar").write_bytes(b"".join(parts))
    assert keys(tmp_path / "all.tar") == list("abcd")


def test_a_cut_shard_never_gives_fewer_samples(tmp_path):
    whole = text_tar(tmp_path / "whole.tar", "abc").read_bytes()
    for size in [*range(0, 3 * 2048 + 1, 256), 3 * 2048 + 100]:
        (shard := tmp_path / f"{size}.tar").write_bytes(whole[:size])
        with pytest.raises(feedd.DataError, match=rf"{size}\.tar: the shard is cut short"):
            samples([tmp_path / "whole.tar", shard])


def test_damaged_headers_give_an_error_or_every_sample(tmp_path):
    whole, rng, errors = text_tar(tmp_path / "a.tar", "abc").read_bytes(), random.Random(0), 0
    for trial in range(60):
        damaged = bytearray(whole)
        damaged[rng.randrange(3) * 2048 + rng.randrange(1536)] ^= 1 << rng.randrange(8)
        (shard := tmp_path / f"{trial}.tar").write_bytes(damaged)
        try:
            assert keys(shard) == list("abc")
        except feedd.DataError as error:
            errors += str(shard) in str(error)
    assert errors > 20


@pytest.mark.parametrize(
    ("members", "fields", "error", "message"),
    [
        (["a.txt", "a.TXT"], TEXT, feedd.DataError, "sample 'a' has the field 'txt' twice"),
        (["a.cls"], {"cls": feedd.Int()}, feedd.DataError, "sample 'a': field 'cls': "),
        (["a.pyd"], {"pyd": feedd.Str()}, feedd.SpecError, "it is a pickle"),
        (["a.cls"], TEXT, feedd.SpecError, r"no Str called 'txt'.* cls \(Int\)"),
        ([], TEXT, feedd.SpecError, "has no samples"),
    ],
)
def test_bad_input(tmp_path, members, fields, error, message):
    with pytest.raises(error, match=message):
        samples(write_tar(tmp_path / "a.tar", [(name, b"x") for name in members]), fields)


def test_a_pickle_that_is_not_asked_for_is_no_obstacle(tmp_path):
    assert keys(write_tar(tmp_path / "a.tar", [("a.pkl", b"x"), ("a.txt", b"y")])) == ["a"]
