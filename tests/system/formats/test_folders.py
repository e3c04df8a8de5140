"""Which files of a folder are samples, with what labels and in what order."""

import os
import random

import pytest
from loading import ids, load, write_images
from torchvision.datasets import ImageFolder

import feedd

FIELDS = {"image": feedd.Image(), "label": feedd.Int(), "path": feedd.Str()}


def samples(source):
    batches = load(source, 64, fields=FIELDS)
    return [pair for _, labels, paths in batches for pair in zip(paths, labels, strict=True)]


def assert_as_torchvision(root, **options):
    theirs, source = ImageFolder(root, **options), feedd.ImageFolder(root, **options)
    assert samples(source) == [(os.path.relpath(path, root), y) for path, y in theirs.samples]
    dataset = load(source).dataset
    assert (dataset.classes, dataset.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    assert len(dataset) == len(theirs)


@pytest.mark.parametrize(
    "names",
    [
        ["10/1.jpg", "2/10.jpg", "2/9.jpg", "B/a.jpg", "a/b.jpg", "a/B.jpg", "_/a.jpg"],
        ["a/z.png", "a/b/c.png", "a/b/c/d.png", "a/b-c/a.png", "a/b c/a.png", "a-b/a.png"],
        [
            "a/1.JPG",
            "a/2.Jpeg",
            "a/3.tiff",
            "a/4.webp",
            "a/5.pgm",
            "a/6.jpg.txt",
            "a/jpg",
            "a/.bmp",
        ],
        ["a b/ c.png", "a\nb/%s\\.png", "é/猫.png", "z/😀.png", "z/\uffee.png", "z/*[a].png"],
        ["a.jpg/b.jpg/c.jpg", "a.jpg/.hidden/d.jpg", "a.jpg/.e.jpg", f"b/{'n' * 251}.png"],
    ],
    ids=["case and digits", "nesting", "extensions", "odd characters", "dots and length"],
)
def test_labels_and_order_are_torchvisions(tmp_path, names):
    assert_as_torchvision(write_images(tmp_path, names))


def test_names_that_are_not_utf8_sort_as_in_python(tmp_path):
    pieces = [
        *(character.encode() for character in "aé한\ud7ff\ue000😀\U0010ffff"),
        *(b"\x80", b"\xe9", b"\xff", b"\xc3", b"\xf0\x9f", b"\xc0\xaf", b"\xe0\x80\x80"),
        *(b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xf8\x90\x80\x80"),
    ]
    chance = random.Random(0)

    def name(count):
        return os.fsdecode(b"".join(chance.choices(pieces, k=count)))

    names = [f"{name(1)}/{name(chance.randrange(3))}/{name(2)}.png" for _ in range(200)]
    assert_as_torchvision(write_images(tmp_path, names))


def test_links_are_followed(tmp_path):
    store = write_images(tmp_path / "store", ["x/1.png", "y/2.png", "blob"])
    root = write_images(tmp_path / "root", ["b/0.png"])
    (root / "a").symlink_to(store / "x")
    (root / "b/deeper").symlink_to("../../store/y")
    (root / "b/again").symlink_to("deeper")
    (root / "b/3.png").symlink_to(store / "blob")
    (root / "b/notes.txt").symlink_to("gone")
    (tmp_path / "link").symlink_to(root)
    assert_as_torchvision(tmp_path / "link")
    assert len(samples(root)) == 5


@pytest.mark.parametrize(
    ("link", "target", "named"),
    [
        ("a/loop", ".", "a/loop is a link to a folder that holds it"),
        ("a/gone.png", "nothing", "a/gone.png is a link to something that does not exist"),
        ("class", "nothing", "class is a link to something that does not exist"),
        ("a/device.png", os.devnull, "a/device.png is not a regular file"),
    ],
)
def test_bad_links_are_named(tmp_path, link, target, named):
    (write_images(tmp_path, ["a/0.png"]) / link).symlink_to(target)
    with pytest.raises(feedd.Error, match=named):
        samples(tmp_path)


def test_a_flat_folder_has_no_labels(tmp_path):
    write_images(tmp_path, ["b.png", "a.png", ".ipynb_checkpoints/a.png", "notes/read.me"])
    loader = load(tmp_path)
    ((images,),) = loader
    assert images[:, 0, 0, 0].tolist() == [1, 0]
    assert loader.dataset.classes == []
    with pytest.raises(feedd.SpecError, match="no Int called 'label'"):
        samples(tmp_path)


def test_one_image_is_a_dataset(tmp_path):
    ((images,),) = load(write_images(tmp_path, ["a.png", "b.png"]) / "b.png")
    assert images[:, 0, 0, 0].tolist() == [1]


@pytest.mark.parametrize(
    ("stray", "said"),
    [
        (".ipynb_checkpoints/c.jpg", "not classes: .ipynb_checkpoints"),
        ("cat/._a.jpg", "macOS resource files: cat/._a.jpg"),
        ("cat/c.gif", "cat/c.gif"),
        ("c.jpg", "in no class folder: c.jpg"),
    ],
)
def test_what_is_left_out_is_said_and_shifts_no_label(tmp_path, caplog, stray, said):
    write_images(tmp_path, ["cat/a.jpg", "dog/b.jpg", stray])
    assert samples(tmp_path) == [("cat/a.jpg", 0), ("dog/b.jpg", 1)]
    assert said in caplog.text


def test_an_empty_class_is_refused_or_keeps_its_label(tmp_path):
    (write_images(tmp_path, ["a/0.png", "c/1.png"]) / "b").mkdir()
    with pytest.raises(feedd.SpecError, match=r"/b has no images.*allow_empty=True"):
        samples(tmp_path)
    assert samples(feedd.ImageFolder(tmp_path, allow_empty=True))[1] == ("c/1.png", 2)
    assert_as_torchvision(tmp_path, allow_empty=True)


def test_a_path_means_what_it_meant_when_it_was_given(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("HOME", str(folder))
    loaders = [load(path) for path in (folder.name, f"./{folder.name}/", bytes(folder), "~")]
    monkeypatch.chdir("/")
    assert [ids(loader) for loader in loaders] == [list(range(50))] * 4
