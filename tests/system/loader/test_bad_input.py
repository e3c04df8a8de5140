"""Bad options and damaged data: errors that say what to change, and skipping."""

import io
import pickle
import shutil

import pytest
from loading import augmented, ids, joined, load, numbered, place, ranks, rows, write_images
from PIL import Image

import feedd
from feedd import transforms

DAMAGED = (0, 19, 20, 49)


def path_of(root, index):
    return root / f"class{index // 10}" / f"{index:02}.ppm"


@pytest.fixture
def damaged(folder, tmp_path):
    root = shutil.copytree(folder, tmp_path / "damaged")
    for index in DAMAGED:
        path_of(root, index).write_bytes(b"not an image")
    return root


def test_paths_that_are_no_dataset(tmp_path):
    (tmp_path / "class").mkdir()
    for name in ("notes.txt", "notes.doc"):
        (tmp_path / name).write_text("no image")
    for source, named in [
        (tmp_path / "missing", "missing does not exist"),
        (tmp_path, "has no images: their names must end in"),
        (feedd.ImageFolder(tmp_path, allow_empty=True), "has no images"),
        (tmp_path / "notes.doc", "give a folder of images"),
        (tmp_path / "notes.txt", "a manifest has a path on each row"),
        ("", "is not a path"),
        ("a\0b", "is not a path"),
        (None, "must be a path or a list of paths"),
    ]:
        with pytest.raises(feedd.SpecError, match=named):
            list(load(source))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"batch_size": 0}, "batch_size must be from 1"),
        ({"batch_size": -1}, "batch_size must be at least 0"),
        ({"batch_size": 2.0}, "batch_size must be an integer"),
        ({"batch_size": 2**20, "transform": transforms.Resize((999, 999))}, "lower batch_size"),
        ({"prefetch": 0}, "prefetch must be from 1"),
        ({"seed": 2**64}, "seed must be"),
        ({"rank": 2, "world_size": 2}, "rank 2 is not below world_size 2"),
        ({"world_size": 0}, "world_size 0"),
        ({"drop_last": True, "pad_last": True}, "exclude each other"),
        ({"output": "tensorflow"}, "output must be 'torch' or"),
        ({"on_error": "ignore"}, "on_error must be 'raise' or 'skip'"),
        ({"timeout": -1}, "timeout must be"),
        ({"name": "a\0b"}, "name must be printable"),
        ({"name": "\udc80"}, "name must be printable"),
        ({"transform": "flip"}, "unsupported transform builtins.str: pass a callable"),
    ],
)
def test_bad_options(folder, options, named):
    with pytest.raises(feedd.SpecError, match=named):
        list(load(folder, **options))


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("transform", [None, transforms.Resize(4)])
def test_unequal_sizes_name_both_images_and_the_cure(tmp_path, transform, on_error):
    write_images(write_images(tmp_path, ["a.png"]), ["b.png"], size=(6, 8))
    with pytest.raises(feedd.SpecError, match=r"b\.png.*unequal size.*a\.png.*Resize.*ragged=True"):
        list(load(tmp_path, transform=transform, on_error=on_error))


def test_damage_raises_at_its_own_batch_and_the_pass_can_go_on(damaged):
    loader = load(f"{damaged}/")
    iterator = iter(loader)
    for first, culprit in [(0, 0), (8, None), (16, 19), (24, None), (32, None), (40, None)]:
        if culprit is None:
            assert next(iterator).ids[0] == first
            continue
        for take in (loader.peek, iterator.__next__):
            with pytest.raises(feedd.DataError) as caught:
                take()
            assert caught.value.path == str(path_of(damaged, culprit))
            assert caught.value.path in str(caught.value)
            assert place(loader) == (0, first)
    assert pickle.loads(pickle.dumps(caught.value)).path == caught.value.path


@pytest.mark.parametrize("kept", [0, 0.1, 0.6])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_truncated_file_is_named(folder, tmp_path, kind, kept):
    encoded = io.BytesIO()
    Image.open(path_of(folder, 7)).save(encoded, kind, quality=100)
    (tmp_path / "a.jpg").write_bytes(encoded.getvalue())
    culprit = tmp_path / "b\udcff.jpg"
    culprit.write_bytes(encoded.getvalue()[: int(encoded.tell() * kept)])
    iterator = iter(load(tmp_path, 1))
    assert next(iterator)["image"].shape == (1, 3, 40, 48)
    with pytest.raises(feedd.DataError) as caught:
        next(iterator)
    assert caught.value.path == str(culprit)


def test_skipping_replaces_marks_and_reports(folder, damaged, caplog):
    loader = augmented(damaged, on_error="skip")
    batches = list(loader)
    assert len(ids(batches)) == 50
    assert not set(ids(batches)) & set(DAMAGED)
    assert rows(batches) == [row for row in rows(augmented(folder)) if row[0] not in DAMAGED]
    assert all((batch["label"] == batch.ids // 10).all() for batch in batches)
    assert all(str(path_of(damaged, index)) in caplog.text for index in DAMAGED)
    assert loader.stats()["skipped"] == len(caplog.records) >= len(DAMAGED)


@pytest.mark.threads
def test_substitutes_ignore_workers_and_ranks(damaged, start_daemon):
    def everything(batches):
        return ids(batches), b"".join(batch["image"].tobytes() for batch in batches)

    expected = everything(list(augmented(damaged, on_error="skip")))
    start_daemon("--workers", 5)
    assert everything(joined(ranks(damaged, 5, 2, on_error="skip"))) == expected


@pytest.mark.arm
def test_golden_substitutes(damaged):
    delivered = ids(load(damaged, on_error="skip", seed=7))
    assert [delivered[index] for index in DAMAGED] == [22, 43, 35, 5]


def test_max_errors_counts_each_epoch_afresh(damaged):
    options = {"on_error": "skip", "seed": 7, "sampler": [0, 1, 2, 19, 3, 4]}
    loader = load(damaged, 2, max_errors=2, **options)
    assert [len(rows(loader)) for _ in range(2)] == [4, 4]
    iterator = iter(load(damaged, 2, max_errors=1, **options))
    next(iterator)
    with pytest.raises(feedd.DataError, match="max_errors=1") as caught:
        next(iterator)
    assert caught.value.path == str(path_of(damaged, 19))


@pytest.mark.parametrize("transform", [None, transforms.CenterCrop(4)])
def test_nothing_but_damage_is_an_error_even_when_skipping(tmp_path, transform):
    (tmp_path / "a.jpg").touch()
    with pytest.raises(feedd.DataError, match=r"a\.jpg"):
        list(load(tmp_path, transform=transform, on_error="skip", max_errors=10**9))


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda path: path.unlink(), "No such file"),
        (lambda path: path.write_bytes(b"shorter"), "has changed"),
        (lambda path: (path.unlink(), path.mkdir()), "not a regular file"),
    ],
)
def test_a_failed_read_is_never_skipped(tmp_path, spoil, named):
    loader = load(numbered(tmp_path, 10), 1, prefetch=1, on_error="skip")
    assert len(loader) == 10
    spoil(tmp_path / "only/009.png")
    with pytest.raises(feedd.DataError, match=named) as caught:
        list(loader)
    assert caught.value.path == str(tmp_path / "only/009.png")
    assert (place(loader), loader.stats()["skipped"]) == ((0, 9), 0)
