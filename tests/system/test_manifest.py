"""Manifests of paths and labels, as people and spreadsheets save them."""

import os
import re

import numpy as np
import pytest
from daemons import open_loader
from PIL import Image

import feedd

NAMES = ["a.png", "my b.png", "sub/é,😀.png"]
USUAL = 'path,label\na.png,7\nmy b.png,0\n"sub/é,😀.png",-1\n'
BARE = USUAL.partition("\n")[2]
TABS = "path\tlabel\na.png\t7\nmy b.png\t0\nsub/é,😀.png\t-1\n"


@pytest.fixture
def write(tmp_path):
    """Writes a manifest beside three images, whose levels are 10, 20 and 30."""
    (tmp_path / "sub").mkdir()
    for index, name in enumerate(NAMES):
        Image.new("L", (4, 4), 10 + 10 * index).save(tmp_path / name)

    def write(content, name="list.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def read(source):
    with open_loader(source, batch_size=100) as loader:
        (batch,) = loader
        return batch[0][:, 0, 0, 0].tolist(), *(field.tolist() for field in batch[1:])


DIALECTS = {
    "usual": USUAL,
    "no header": BARE,
    "bom": "\ufeff" + BARE,
    "crlf": USUAL.replace("\n", "\r\n"),
    "cr": USUAL.replace("\n", "\r"),
    "no last newline": USUAL.strip(),
    "tabs": TABS,
    "utf-16 le": ("\ufeff" + TABS).encode("utf-16-le"),
    "utf-16 be": ("\ufeff" + TABS).encode("utf-16-be"),
    "semicolons": TABS.replace("\t", ";"),
    "hint": "sep=:\n" + TABS.replace("\t", ":"),
    "spaces": TABS.replace("\t", "  "),
    "blank rows": "\n,\n" + USUAL.replace("\n", "\n\n , \n"),
    "title": "Images,\nExported today; by me\n\n" + USUAL,
    "header case": " File Name , CLASS \n" + BARE,
    "quotes": '"path","label"\n"a.png","7"\n"my b.png", "0"\n"sub/é,😀.png","-1"\n',
    "pandas": ',label,note,image\n0,7.0,"x\n""y""",a.png\n1,0.0,,my b.png\n2,-1.0,,"sub/é,😀.png"',
    "empty columns": "".join(f",{line},,\n" for line in USUAL.splitlines()),
    "backslashes": USUAL.replace("/", "\\"),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects_give_the_same_samples(write, dialect, caplog):
    assert read(write(DIALECTS[dialect])) == ([10, 20, 30], [7, 0, -1])
    assert not caplog.records


@pytest.mark.parametrize("header", ["", "filename\n"])
def test_plain_lines_have_no_labels(write, tmp_path, header):
    lines = [*reversed(NAMES), str(tmp_path / "a.png")]
    assert read(write(header + "\n".join(lines), "list.txt")) == ([30, 20, 10, 10],)


def test_names_are_numbered_in_sorted_order_across_manifests(write):
    sources = [write("a.png,dog\nmy b.png,Zebra\n"), write("é,😀.png\tcat\n", "sub/more.tsv")]
    for _ in ("built", "found"):
        assert read(sources) == ([10, 20, 30], [2, 0, 1])
        assert open_loader(sources).dataset.classes == ["Zebra", "cat", "dog"]


def test_the_path_comes_when_asked_for(write):
    (batch,) = open_loader(write(USUAL), fields={"path": feedd.Str()})
    assert list(batch[0]) == NAMES


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("photo,breed\na.png,1\n", "up to line 1"),
        ("a.png,1\na.png,B\n", "line 2: the label"),
        ("a.png,Cat\na.png,cat.\n", "'Cat' and 'cat.'"),
    ],
)
def test_guesses_are_mentioned_at_every_open(write, caplog, content, warning):
    manifest = write(content)
    open_loader(manifest), open_loader(manifest)
    assert caplog.text.count(warning) == 2


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("gone.png,1\na.png,1\n", "line 1: .*/gone.png does not exist"),
        ("path,label\r\n\r\na.png,1\r\nsub,1\r\n", "line 4: .*/sub is not a regular file"),
        ('path,label,note\na.png,1,"x\ny"\na.png\n', "line 4: it has no label"),
        ("a.png,1\n,2\n", "line 2: it has no path"),
        ("a.png,1\na.png,2,3\n", "line 2: it has 3 cells"),
        ('a.png,1\n"a.png,2\na.png,3\n', "line 2: a quote is opened"),
        ('a.png,1\n"a".png,2\n', "line 2: text follows"),
        ("a.png,0.5\n", "line 1: the label 0.5"),
        ("a.png,1.2E+01\n", "line 1: the label 1.2E"),
        ("a.png,1\na.png,NaN\n", "line 2: it has 'NaN'"),
        ("a.png,1.000\n", "line 1: the label 1.000"),
        ("a.png,99999999999999999999\n", "line 1: the label 9"),
        ("a.png,1\nb.wav,1\n", "line 2: 'b.wav' mixes"),
        ("0\t3\ta.png\n", "line 1: several columns"),
        ("a.png,café\n".encode("cp1252"), "line 1: .*as UTF-8"),
        (USUAL.encode("utf-16-le"), "it holds NUL bytes"),
        ("path,label\n", "no image or audio file"),
        ("", "no image or audio file"),
    ],
)
def test_bad_manifests_name_the_line_and_the_cause(write, content, complaint):
    manifest = write(content)
    with pytest.raises(feedd.Error, match=f"{re.escape(str(manifest))}: {complaint}"):
        open_loader(manifest)


def test_the_index_is_kept_until_a_listed_file_changes(write, tmp_path, start_daemon):
    start_daemon("--cache-dir", tmp_path / "cache")
    manifest = write(USUAL)

    def index_inode():
        read(manifest)
        (index,) = (path for path in (tmp_path / "cache/indexes").iterdir() if not path.suffix)
        return index.stat().st_ino

    assert index_inode() == index_inode()
    Image.fromarray(np.full((4, 4, 3), 99, np.uint8)).save(tmp_path / "a.png", compress_level=0)
    assert read(manifest)[0] == [99, 20, 30]
    os.remove(tmp_path / "my b.png")
    with pytest.raises(feedd.Error, match=r"line 3: .*my b\.png does not exist"):
        read(manifest)


def test_a_state_fits_another_dialect_but_not_other_labels(write):
    state = open_loader(write(USUAL)).state_dict()
    open_loader(write(TABS)).load_state_dict(state)
    with pytest.raises(feedd.Error):
        open_loader(write(USUAL.replace("7", "8"))).load_state_dict(state)
