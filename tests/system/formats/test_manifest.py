"""Manifests of paths and labels, as people and spreadsheets save them."""

import os
import re

import numpy as np
import pytest
from daemons import open_loader
from manifest_files import NAMES, read, read_fields, writer
from PIL import Image

import feedd

write = pytest.fixture(writer, name="write")

USUAL = 'path,label\na.png,7\nmy b.png,0\n"sub/é,😀.png",-1\n'
BARE = USUAL.partition("\n")[2]
TABS = "path\tlabel\na.png\t7\nmy b.png\t0\nsub/é,😀.png\t-1\n"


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
    "name of two lines": 'path,label,"my\nnote"\n' + BARE,
    "title and no header": "My own images\n" + TABS.partition("\n")[2].replace("\t", " "),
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


@pytest.mark.parametrize("content", ["scan,breed\na.png,1\n", "scan age\na.png 1\n"])
def test_a_header_of_unknown_names_is_mentioned_at_every_open(write, caplog, content):
    manifest = write(content)
    assert read(manifest) == read(manifest) == ([10],)
    assert caplog.text.count("took line 1 for a header") == 2


@pytest.mark.parametrize("top", ["", "path,label\n", "My images\n\npath,label\n", "scan,breed\n"])
@pytest.mark.parametrize("label", ["7", "cat", "audio", "y"])
@pytest.mark.parametrize("path", ["a.pgn", "apng", "a", "a.png7", "sub/a", "0001"])
def test_a_mistyped_first_row_is_no_title(write, top, path, label):
    with pytest.raises(feedd.Error, match=f"/{path} does not exist"):
        open_loader(write(f"{top}{path},{label}\nmy b.png,0\n"))


@pytest.mark.parametrize("top", ["", "image,mask\n"])
def test_masks_do_not_stand_in_for_a_mistyped_image(write, top):
    with pytest.raises(feedd.Error, match=r"a\.pgn does not exist"):
        open_loader(write(f"{top}a.pgn,a.png\na.png,a.png\n"), fields={"image": feedd.Image()})


@pytest.fixture
def ids(tmp_path):
    """A folder of 0.png, 007.png and 1.png, whose levels are 1, 2 and 3."""
    (tmp_path / "train").mkdir()
    for level, name in enumerate(["0", "007", "1"], 1):
        Image.new("L", (4, 4), level).save(tmp_path / f"train/{name}.png")
    return {"root": tmp_path / "train", "suffix": ".png"}


@pytest.mark.parametrize(
    ("name", "content", "labels"),
    [
        ("kaggle.csv", "id,label\n007,1\n1,0\n", [[1, 0]]),
        ("turned.csv", "label,image_id\n1,007\n0,1\n", [[1, 0]]),
        ("list.jsonl", '{"label": 1, "id": "007"}\n{"label": 0, "id": 1}', [[1, 0]]),
        ("cat_train.txt", "007 -1\n1  1\n", [[-1, 1]]),
        ("trainval", "007\n1\n", []),
    ],
)
def test_bare_ids_take_a_root_and_a_suffix(write, ids, name, content, labels):
    source = feedd.Manifest(write(content, name), **ids)
    assert read(source) == ([2, 3], *labels)
    assert read_fields(source, path=feedd.Str()) == {"path": ["007", "1"]}


@pytest.mark.parametrize("content", ["id,label\nx,0\n1,1\n", "x,0\n1,1\n", "x\n1\n"])
def test_a_missing_first_id_is_named(write, ids, content):
    with pytest.raises(feedd.Error, match=r"train/x\.png does not exist"):
        open_loader(feedd.Manifest(write(content), **ids))


def test_bare_ids_alone_ask_for_the_options(write):
    with pytest.raises(feedd.SpecError, match=r"'007,1'.*root=\.\.\., suffix="):
        open_loader(write("id,label\n007,1\n"))


def test_each_root_has_its_own_index(write, ids, tmp_path):
    Image.new("L", (4, 4), 99).save(tmp_path / "1.png")
    manifest = write("1.png\n")
    assert read(manifest) == ([99],)
    assert read(feedd.Manifest(manifest, root=ids["root"])) == ([3],)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"root": "/no/such/folder"}, "root: /no/such/folder does not exist"),
        ({"label_column": "kind"}, "'kind', but its columns are 'path', 'label'"),
        ({"path_column": "kind"}, "'kind', but its columns are 'path', 'label'"),
        ({"label_column": "path"}, "holds the paths"),
        ({"columns": "path"}, "must be a list of names"),
        ({"label_separator": ""}, "must not be empty"),
        ({"suffix": 3}, "a manifest takes root, suffix"),
    ],
)
def test_bad_options_are_named(write, options, complaint):
    with pytest.raises(feedd.SpecError, match=complaint):
        open_loader(feedd.Manifest(write(USUAL), **options))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('["a.png"]', "it is not a JSON object"),
        ("{'path': 'a.png'}", "a key in double quotes"),
        ('{"path": "a.png", "x": [1, }', "the value of 'x' is not valid JSON"),
        ('{"path": "a.png", "x": "\\q"}', "the value of 'x' is not valid JSON"),
        ('{"path": "a.png", "x": None}', "the value of 'x' is not valid JSON"),
        ('{"path": "a.p', "the value of 'path' is not valid JSON"),
        ('{"path": "a.png"', "a comma or a '}'"),
        ('{"path": "a.png"} {}', "'{}' follows its object"),
        ('{"path": "a.png", "path": "a.png"}', "it has the key 'path' twice"),
        ('{"file": "a.png"}', "it has no path"),
    ],
)
def test_bad_json_lines_name_the_line_and_the_cause(write, line, complaint):
    with pytest.raises(feedd.Error, match=re.escape(f"list.jsonl: line 3: {complaint}")):
        open_loader(write(f'{{"path": "a.png"}}\n\n{line}\n', "list.jsonl"))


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
        (USUAL.encode("utf-16")[:-1], "its UTF-16 text is cut short"),
        ("a.png,\ud800\n".encode("utf-16", "surrogatepass"), "its UTF-16 text is damaged"),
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


@pytest.mark.parametrize(
    ("content", "fingerprint"),
    [
        (USUAL, "5dc52614fc5ffcb0"),
        ("a.png dog\nmy b.png cat\n", "bee4a34c3ca8bbd0"),
        ("path,title\na.png,a boat\nmy b.png,Two chairs\n", "bee4a34c3ca8bbd0"),
        ("path,label,mask\na.png,cat dog,a.png\nmy b.png,cat,a.png\n", "bee4a34c3ca8bbd0"),
    ],
)
@pytest.mark.arm
def test_fingerprints_are_those_of_stored_states(write, content, fingerprint):
    state = open_loader(write(content), fields={"image": feedd.Image()}).state_dict()
    assert (state["order_version"], state["fingerprint"].partition("-")[0]) == (1, fingerprint)
