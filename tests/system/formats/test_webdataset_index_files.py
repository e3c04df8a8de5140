"""DALI's index files in place of a scan, and `feedctl index`, which writes them."""

import gzip
import json
import random
import shutil
import tarfile

import pytest
from daemons import feedctl, open_loader
from shards import TEXT, keys, link, samples, text_tar, write_tar

import feedd

FIELDS = {**TEXT, "bin": feedd.Bytes()}

# Written by wds2idx of DALI 1.53, for the shard in test_feedctl_writes_what_wds2idx_does.
FROM_WDS2IDX = r"""v1.2 3
txt 1536 5 d/a.txt seg.PNG 3584 9 d/a.seg.PNG
txt 5632 7 d/b\\c.txt seg.PNG 7680 11 d/b\\c.seg.PNG
txt 9728 5 d/d.txt seg.PNG 11776 9 d/d.seg.PNG
"""


def members(count=30, name="{}", size=5000):
    return [
        (f"{name.format(n)}.{field}", content)
        for n in range(count)
        for field, content in [("txt", f"text {n}".encode()), ("BIN", bytes([n + 1]) * (size + n))]
    ]


def write_index(shard, path=None):
    """Lists what wds2idx does: the regular files of the first archive that are not hidden."""
    with tarfile.open(shard) as tar:
        files = [file for file in tar if file.isreg() and "/." not in f"/{file.name}"]
    lines = [f"{f.name.split('.', 1)[-1]} {f.offset_data} {f.size} {f.name}\n" for f in files]
    path = path or shard.with_suffix(".idx")
    path.write_text("".join([f"v1.2 {len(lines)}\n", *lines]))
    return path


def warnings_of(*shards):
    result = feedctl("inspect", *shards, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["warnings"]


def outcome(shard):
    """All that a user can see of a dataset."""
    warnings = [warning.replace(str(shard), "") for warning in warnings_of(shard)]
    with open_loader(shard, fields=FIELDS) as loader:
        state = loader.state_dict()
    return samples(shard, FIELDS, shuffle=True, seed=1), state, warnings


def copy_into(folder, shard):
    folder.mkdir()
    return folder / shutil.copy2(shard, folder)


def insert(items, place, *more):
    return [*items[:place], *more, *items[place:]]


SHARDS = {
    "plain": members(),
    "long names": members(name="n" * 110 + "/{}"),
    "ungrouped": random.Random(0).sample(members(), 60),
    "hard links": insert(members(), 10, link("x.txt", "2.txt"), link("x.bin", "2.BIN")),
    "left out": insert(
        members(), 10, ("._5.txt", b"x"), link("s.txt", "0.txt", tarfile.SYMTYPE), ("README", b"")
    ),
    "a folder": insert(members(), 10, link("d", "", tarfile.DIRTYPE)),
    "repeated keys": members(10) + members(10, size=9),
}


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("kind", SHARDS)
def test_an_index_file_gives_what_a_scan_does(tmp_path, kind, dialect):
    scanned = write_tar(tmp_path / "a.tar", SHARDS[kind], dialect)
    theirs, ours = (copy_into(tmp_path / name, scanned) for name in ("theirs", "ours"))
    write_index(theirs)
    assert feedctl("index", scanned, "--output", ours.parent).returncode == 0
    assert outcome(theirs) == outcome(ours) == outcome(scanned)


@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("suffix", [".idx", ".tar.idx"])
def test_an_open_reads_a_few_headers_and_a_reopen_only_the_first(server, dialect, suffix):
    name = f"{dialect}{len(suffix)}"
    shard = write_tar(server.files / f"{name}.tar", members(100), dialect)
    write_index(shard, server.files / f"{name}{suffix}")
    server.take_log()
    assert warnings_of(server.mount / shard.name) == []
    assert len(server.take_reads()) < 12
    assert warnings_of(server.mount / shard.name) == []
    assert len(server.take_reads()) == 1  # which tells the format


def test_feedctl_writes_what_wds2idx_does(tmp_path):
    names = [(key, field) for key in ["a", "b\\c", "d"] for field in ["txt", "seg.PNG"]]
    shard = write_tar(tmp_path / "a.tar", [(f"d/{k}.{f}", f"{f} {k}".encode()) for k, f in names])
    result = feedctl("index", shard, "--output", tmp_path / "new", "--json")
    assert json.loads(result.stdout) == {"output": str(tmp_path / "new"), "files": 1, "samples": 3}
    assert [file.read_text() for file in (tmp_path / "new").iterdir()] == [FROM_WDS2IDX]

    other = copy_into(tmp_path / "other", shard)
    other.with_suffix(".idx").write_bytes(FROM_WDS2IDX.replace("\n", "\r\n").encode("utf-8-sig"))
    assert warnings_of(other) == []
    assert keys(other) == ["d/a", "d/b\\c", "d/d"]


def test_a_folder_of_index_files_for_odd_names_and_joined_archives(tmp_path, caplog):
    odd = write_tar(tmp_path / "a b.tar", members(name="é {}\t\\n\n"))
    joined = tmp_path / "joined"
    joined.write_bytes(write_tar(tmp_path / "part", members(9)).read_bytes() * 2)
    shards = [odd, write_tar(tmp_path / "empty.tar", []), joined]
    assert feedctl("index", *shards, "--output", tmp_path / "indexes").returncode == 0
    assert {file.name for file in (tmp_path / "indexes").iterdir()} == {"a b.idx", "joined.idx"}

    (tmp_path / "node").mkdir()
    copies = [shutil.copy(shard, tmp_path / "node") for shard in shards]
    source = feedd.WebDataset(copies, index_folder=tmp_path / "indexes")
    assert samples(source, FIELDS) == samples(shards, FIELDS)
    assert not caplog.records

    assert len(keys(feedd.WebDataset(odd, index_folder=tmp_path / "node"))) == 30
    assert "node/a b.idx: it does not exist" in caplog.text


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "v1.1 1\ntxt 1536 6\n", "version 1.1, which has no names"),
        (lambda text: "\0\0\0\0\0\0\0\0\0\2\0\0\0\0\0\0", "does not start with 'v1.2'"),
        (lambda text: "", "does not start with 'v1.2'"),
        (lambda text: text[: text.index("BIN")], "it has 1 samples, but its first line says 60"),
        (lambda text: text.replace(" 3.txt", " 3 .txt"), "line 8: a member is not"),
        (lambda text: text.replace(" 0.txt", " x.txt"), "has no x.txt of 6 bytes at byte 1536"),
        (lambda text: text.replace(" 15.txt", " x.txt"), "has no x.txt"),
        (lambda text: text.replace(" 5029 ", " 5028 "), "has no 29.BIN of 5028 bytes"),
        (lambda text: text.replace(" 5003 ", " 99999 "), "has no 4.txt"),
        (lambda text: text.replace(" 1536 ", " 1537 "), "at byte 1537"),
        (lambda text: text.replace(" 60\n", " 59\n").replace("txt 1536 6 0.txt", ""), "lacks 0.t"),
    ],
)
def test_an_index_file_that_does_not_fit_is_a_warning_and_a_scan(tmp_path, spoil, cause):
    index = write_index(shard := write_tar(tmp_path / "a.tar", members()))
    index.write_text(spoil(index.read_text()))
    (warning,) = warnings_of(shard)
    assert warning.startswith("scanned 1 of 1 shards") and f"{index}: " in warning
    assert cause in warning
    assert keys(shard) == [*map(str, range(30))]


def test_the_offset_that_wds2idx_gives_a_long_gnu_name_is_noticed_at_open(tmp_path):
    listed = insert(members(), 10, ("n" * 110 + ".txt", b"x"))
    index = write_index(shard := write_tar(tmp_path / "a.tar", listed, tarfile.GNU_FORMAT))
    with tarfile.open(shard) as tar:
        long = tar.getmembers()[10]
    index.write_text(index.read_text().replace(f" {long.offset_data} ", f" {long.offset + 512} "))
    assert "has no nnn" in warnings_of(shard)[0]


def test_a_shard_that_has_grown_or_is_cut_short(tmp_path):
    write_index(shard := write_tar(tmp_path / "a.tar", members()))
    whole = shard.read_bytes()
    shard.write_bytes(whole + text_tar(tmp_path / "more", ["new"]).read_bytes())
    assert "it lacks new.txt" in warnings_of(shard)[0]
    assert keys(shard)[-2:] == ["29", "new"]
    for damaged in whole[:-20_000], whole[:-20_000] + bytes(20_000):
        shard.write_bytes(damaged)
        with pytest.raises(feedd.DataError, match=r"a\.tar: the shard is (cut short|damaged)"):
            keys(shard)


@pytest.mark.parametrize("change", [("3.txt", b"text"), ("x.txt", b"text x")])
@pytest.mark.parametrize("dialect", [tarfile.USTAR_FORMAT, tarfile.PAX_FORMAT])
def test_a_change_that_the_open_misses_stops_the_read(tmp_path, change, dialect):
    listed = members()[::2]
    index = write_index(write_tar(tmp_path / "a.tar", listed, dialect))
    listed[3] = change
    shard = write_tar(tmp_path / "a.tar", listed, dialect)
    assert warnings_of(shard) == []
    with pytest.raises(feedd.Error, match=rf"no 3\.txt of 6 bytes .* index file {index} says"):
        keys(shard, on_error="skip")
    index.unlink()
    assert samples(shard)[3] == (change[0][0], change[1].decode())


def test_the_target_of_a_hard_link_is_checked_at_open(tmp_path):
    listed = [*members()[::2], link("x.txt", "3.txt")]
    write_index(write_tar(tmp_path / "a.tar", listed))
    listed[3] = ("3.txt", b"text")
    assert "has no 3.txt" in warnings_of(write_tar(tmp_path / "a.tar", listed))[0]


def test_feedctl_does_not_copy_a_stale_index_file(tmp_path):
    index = write_index(shard := write_tar(tmp_path / "a.tar", members()))
    index.write_text(index.read_text().replace(" 3.txt", " x.txt"))
    assert warnings_of(shard) == []
    assert feedctl("index", shard, "--output", tmp_path).returncode == 0
    assert " 3.txt" in index.read_text() and " x.txt" not in index.read_text()


def test_what_feedctl_refuses(tmp_path):
    twins = [text_tar(tmp_path / folder / "a.tar", "ab") for folder in "xy"]
    (tmp_path / "a.tgz").write_bytes(gzip.compress(twins[0].read_bytes()))
    out = ["--output", tmp_path / "out"]
    for arguments, cause in [
        ([twins[0]], "needs --output"),
        ([twins[0], "--output", twins[1]], "cannot write in"),
        ([*twins, *out], "two shards would both have the index file"),
        ([tmp_path / "a.tgz", *out], "is compressed"),
        ([tmp_path / "x", *out], "is not a WebDataset shard"),
    ]:
        result = feedctl("index", *arguments)
        assert result.returncode != 0 and cause in result.stderr
    assert not [*tmp_path.rglob("*.part")]
