"""How names become labels: classes=, and what keeps two loaders from numbering them apart."""

from random import Random

import datasets
import numpy as np
import pyarrow as pa
import pytest
from loading import contents, load, write_images
from shards import encoded, write_tar
from token_files import arrow_table, save

import feedd

LABEL = {"label": feedd.Int(key="label;cls")}
NAMES = ["fox", "cat", "fox", "eel"]


def labels(source, fields=LABEL, **options):
    return [
        label for batch in load(source, fields=fields, **options) for label in batch[0].tolist()
    ]


def folder_of(path, names):
    return write_images(path, [f"{name}/{n}.png" for n, name in enumerate(names)])


def manifest_of(path, names):
    write_images(path, [f"{n}.png" for n in range(len(names))])
    rows = [f"{n}.png,{name}" for n, name in enumerate(names)]
    (path / "list.csv").write_text("\n".join(["path,label", *rows]))
    return path / "list.csv"


def shard_of(path, names):
    members = [
        [(f"{n}.png", encoded(n)), (f"{n}.cls", f"{name}\n".encode())]
        for n, name in enumerate(names)
    ]
    return write_tar(path / "a.tar", [member for sample in members for member in sample])


def table_of(path, names):
    path.mkdir(exist_ok=True)
    return arrow_table(path / "a.arrow", pa.table({"id": range(len(names)), "label": names}))


def saved_dataset_of(path, names):
    features = datasets.Features({"label": datasets.ClassLabel(names=sorted({*names})[::-1])})
    datasets.Dataset.from_dict({"label": names}, features=features).save_to_disk(path)
    return path


WRITERS = [folder_of, manifest_of, shard_of, table_of, saved_dataset_of]


@pytest.mark.parametrize("write", WRITERS)
def test_a_label_is_its_place_in_the_given_classes(tmp_path, write):
    source, random = write(tmp_path, NAMES), Random(0)
    names = sorted(NAMES) if write is folder_of else NAMES
    for _ in range(3):
        classes = random.sample(["ant", "cat", "dog", "eel", "fox"], 5)
        assert labels(source, classes=classes) == [*map(classes.index, names)]
        assert load(source, classes=classes, fields=LABEL).dataset.classes == classes


@pytest.mark.parametrize("write", WRITERS)
def test_a_name_outside_the_classes_is_an_error_and_is_never_skipped(tmp_path, write):
    with pytest.raises(feedd.SpecError, match="'eel' is not in classes="):
        labels(write(tmp_path, NAMES), classes=["cat", "fox"], on_error="skip")


@pytest.mark.parametrize("write", [folder_of, manifest_of, shard_of, table_of])
def test_integers_are_names_if_the_classes_are_integers(tmp_path, write):
    assert labels(write(tmp_path, [10, 2, 7]), classes=[2, 7, 10]) == [2, 0, 1]


@pytest.mark.parametrize("write", [manifest_of, shard_of, table_of])
def test_integers_are_numbers_already_if_the_classes_are_words(tmp_path, write):
    source = write(tmp_path, [2, 0, 1])
    assert labels(source, classes=["a", "b", "c"]) == [2, 0, 1]
    with pytest.raises(feedd.SpecError, match="label is 2, but there are 2 classes"):
        labels(source, classes=["a", "b"])


def test_a_stored_integer_is_read_alike_with_and_without_classes(tmp_path):
    source = shard_of(tmp_path, [" 2", "0 ", "\t+1\r"])
    assert labels(source, classes=["a", "b", "c"]) == labels(source) == [2, 0, 1]


def test_lists_of_labels_and_missing_labels_keep_their_meaning(tmp_path):
    label = datasets.ClassLabel(names=["cat", "dog"])
    for name, feature, rows in (
        ("one", label, [1, -1]),
        ("many", datasets.List(label), [[1], [0, 1]]),
    ):
        features = datasets.Features({"label": feature})
        datasets.Dataset.from_dict({"label": rows}, features=features).save_to_disk(tmp_path / name)
    classes = ["dog", "eel", "cat"]
    assert labels(tmp_path / "one", classes=classes) == [0, -1]
    lists = {"label": feedd.Array(length=2, fill=-1)}
    assert labels(tmp_path / "many", lists, classes=classes) == [[0, -1], [2, 0]]


def test_a_column_of_any_name_is_the_label_if_an_int_field_reads_its_text(tmp_path):
    table = arrow_table(tmp_path / "a.arrow", pa.table({"age": [3, 9], "species": ["dog", "cat"]}))
    fields = {"species": feedd.Int(), "age": feedd.Int()}
    (batch,) = load(table, fields=fields, classes=["cat", "dog"])
    assert (batch["species"].tolist(), batch["age"].tolist()) == ([1, 0], [3, 9])


def test_classes_serve_splits_mixes_and_mixing(tmp_path):
    first, second = folder_of(tmp_path / "a", ["cat", "fox"]), shard_of(tmp_path / "b", ["dog"])
    classes = {"fox": 0, "cat": 2, "dog": 1}
    assert labels(feedd.Split(first, range=(1, 2)), classes=classes) == [0]
    assert sorted(labels(feedd.Mix([(first, 2), (second, 1)]), classes=classes)) == [0, 1, 2]
    mixed = load(first, 1, classes=classes, batch_transform=feedd.transforms.CutMix())
    assert [batch["label"].tolist() for batch in mixed] == [[[0, 0, 1]], [[1, 0, 0]]]


def test_a_state_holds_as_long_as_each_label_keeps_its_number(tmp_path):
    source = folder_of(tmp_path, NAMES)
    state = load(source).state_dict()
    load(source, classes=["cat", "eel", "fox", "gnu"]).load_state_dict(state)
    with pytest.raises(feedd.SpecError, match="classes"):
        load(source, classes=["fox", "eel", "cat"]).load_state_dict(state)


@pytest.mark.parametrize(
    ("classes", "named"),
    [
        ([], "at least one"),
        ("cat", "list of names"),
        ({"cat"}, "list of names"),
        (["cat", "cat"], "'cat' twice"),
        ([1.5], "a name or an integer"),
        ({"cat": 0, "dog": 2}, "no gap"),
    ],
    ids=str,
)
def test_bad_classes(tmp_path, classes, named):
    with pytest.raises(feedd.SpecError, match=named):
        labels(folder_of(tmp_path, ["cat"]), classes=classes)


def test_classes_need_a_label_to_number(tmp_path):
    columns = [save(tmp_path / f"{name}.npy", np.arange(3)) for name in ("age", "year")]
    for source, named in (columns, "several"), (write_images(tmp_path / "flat", ["a.png"]), "none"):
        with pytest.raises(feedd.SpecError, match=f"classes= needs one column.*{named}"):
            len(load(source, classes=["a"]))


@pytest.mark.parametrize("write", [folder_of, manifest_of, saved_dataset_of])
def test_two_loaders_that_would_number_a_name_differently_raise(tmp_path, write):
    train, val = write(tmp_path / "t", ["cat", "dog", "fox"]), write(tmp_path / "v", ["cat", "fox"])
    with load(train, fields=LABEL) as training:
        classes = training.dataset.classes
    with pytest.raises(feedd.SpecError, match=r"class '(cat|fox)' is \d in .* classes="):
        labels(val)
    assert labels(val, classes=classes) == [classes.index("cat"), classes.index("fox")]
    del training
    assert sorted(labels(val)) == [0, 1]


def test_loaders_may_differ_if_that_is_meant_or_harmless(tmp_path):
    first, second = folder_of(tmp_path / "a", ["cat", "dog"]), folder_of(tmp_path / "b", ["dog"])
    kept = load(first, classes=["cat", "dog"])
    assert contents(kept)
    assert labels(second, classes=["dog"]) == [0]
    assert contents(load(second, fields={"image": feedd.Image()}))
    assert labels(folder_of(tmp_path / "c", ["ant", "dog", "eel"])) == [0, 1, 2]
    kept.close()


def test_a_mix_of_sources_that_number_classes_differently_raises(tmp_path):
    def mix(*lists, **options):
        sources = [folder_of(tmp_path / "".join(names), names) for names in lists]
        return feedd.Mix(
            [(source, len(n)) for source, n in zip(sources, lists, strict=True)], **options
        )

    with pytest.raises(feedd.SpecError, match=r"classes=.*separate_classes=True"):
        load(mix("ab", "b")).peek()
    assert contents(load(mix("ab", "b"), fields={"image": feedd.Image()}))
    assert sorted(labels(mix("ab", "b", separate_classes=True))) == [0, 0, 1]
    assert load(mix("a", "ab")).dataset.classes == ["a", "b"]
