"""Which column of a manifest is the label, and what its cells mean."""

import csv
import io
import json
import random

import numpy as np
import pytest
import torch
from daemons import open_loader
from manifest_files import read, read_fields, writer
from torchvision.models import ResNet18_Weights
from torchvision.transforms import v2

import feedd

write = pytest.fixture(writer, name="write")


def table(cells, header="label"):
    text = io.StringIO()
    rows = [("path", header)] if header else []
    csv.writer(text).writerows(rows + [("a.png", cell) for cell in cells])
    return text.getvalue()


@pytest.mark.parametrize("header", ["id", "split", "title", "score", "breed", "x,y"])
def test_a_column_of_another_name_is_no_label(write, header):
    manifest = write(f"path,{header}\na.png,3\nmy b.png,3\n")
    assert read(manifest) == ([10, 20],)
    assert open_loader(manifest).dataset.classes == []
    with pytest.raises(feedd.SpecError, match="label_column="):
        read_fields(manifest, label=feedd.Int())


def test_any_column_can_be_named_as_the_label(write):
    manifest = write("path,label,breed\na.png,5,pug\nmy b.png,6,collie\n")
    assert read(manifest) == ([10, 20], [5, 6])
    source = feedd.Manifest(manifest, label_column="breed")
    assert read(source) == ([10, 20], [1, 0])
    assert read_fields(source, breed=feedd.Int()) == {"breed": [1, 0]}
    with pytest.raises(feedd.DataError, match=r"'pug' is not .* label_column="):
        read_fields(manifest, breed=feedd.Int())


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([65, 970, 230], [65, 970, 230]),
        ([0, 1, 2], [0, 1, 2]),
        ([20000, 7] * 3, [20000, 7] * 3),
        (["dog", "cat", "train"], [1, 0, 2]),
        (["n02102040", "n01440764"], [1, 0]),
        (["red fox", "polar bear"] * 2, [1, 0] * 2),
    ],
)
def test_a_plain_second_column_needs_no_header(write, cells, labels):
    assert read(write(table(cells, None)))[1] == labels


@pytest.mark.parametrize(
    ("cells", "doubt"),
    [
        ([101, 102], "ids"),
        (range(30), "ids"),
        (random.Random(0).sample(range(900), 200), "ids"),
        ([48000, 31200, 16384], "ids or sizes"),
        (["007", "012"], "ids or sizes"),
        (["user_1043", "user_2291"], "ids or paths"),
        (["train", "val", "train", "train"], "splits"),
        (["a boat", "two chairs"], "captions"),
        (["a photo of a dog"] * 4, "captions"),
        (["2020-01-02"] * 4, "dates"),
    ],
)
def test_a_doubtful_second_column_asks_for_names(write, cells, doubt):
    manifest = write(table(cells, None))
    with pytest.raises(feedd.SpecError, match=f"could be {doubt}.*columns="):
        open_loader(manifest)
    source = feedd.Manifest(manifest, columns=["path", "note"])
    assert read_fields(source, note=feedd.Str()) == {"note": [*map(str, cells)]}


def test_numbers_before_the_path_may_be_ids(write):
    manifest = write("1 a.png\n2 a.png\n", "images.txt")
    with pytest.raises(feedd.SpecError, match=r'columns=\["label", "path"\]'):
        open_loader(manifest)
    assert read(feedd.Manifest(manifest, columns=["label", "path"])) == ([10, 10], [1, 2])


@pytest.mark.parametrize(
    ("header", "cells", "separator"),
    [
        ("label", ["cat;dog", "fox"], ";"),
        ("label", ["cat|dog", "fox"], "|"),
        ("label", ["cat, dog", "fox"], ","),
        ("label", ["cat dog", "dog"], " "),
        ("label", ["cat dog", "cat"], " "),
        ("label", ["cat dog", "dog fox"], " "),
        ("label", ["cat+dog", "dog"], "+"),
        ("label", ["1 5", "7"], " "),
        ("label", ["1,0", "1"], ","),
        ("labels", ["cat dog", "fox"], " "),
    ],
)
def test_several_labels_never_become_one_class(write, header, cells, separator):
    manifest = write(table(cells, header))
    with pytest.raises(feedd.SpecError, match=rf'line 2: .*label_separator="\{separator}"'):
        open_loader(manifest)
    assert read_fields(manifest, text=feedd.Str(key=header)) == {"text": cells}
    assert open_loader(feedd.Manifest(manifest, exact_names=True)).dataset.classes == sorted(cells)


def test_names_of_several_words_are_names(write):
    names = ["golden retriever", "Labrador retriever", "red fox", "red wolf", "[noise]", "none"]
    assert open_loader(write(table(names))).dataset.classes == sorted(names)


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        (["1", "2", "l"], "line 4: it has 'l' where other rows have an integer"),
        (["cat", "N/A"], "line 3: it has 'N/A' for a label"),
        (["Cat", "cat."], "line 3: the labels 'Cat' and 'cat.' look like one class"),
    ],
)
def test_likely_slips_are_classes_only_on_request(write, cells, complaint):
    manifest = write(table(cells))
    with pytest.raises(feedd.SpecError, match=f"{complaint}.*exact_names=True"):
        open_loader(manifest)
    assert read(feedd.Manifest(manifest, exact_names=True))[1] == [*map(sorted(cells).index, cells)]


COCO = ["dog", "hot dog", "bear", "teddy bear", "stop sign", "cell phone", "wine glass"]
SYNONYMS = ["hen", "tench, Tinca tinca", *(f"bird {n}, Avis {n}" for n in "abcd")]


@pytest.mark.parametrize("names", [COCO, SYNONYMS, ["hotdog", "not hotdog"]])
def test_a_few_names_that_read_as_lists_are_names_like_the_rest(write, names):
    assert read(write(table(names * 2)))[1] == [*map(sorted(names).index, names)] * 2


@pytest.mark.parametrize("header", ["label", None])
def test_imagenets_names_are_names_and_a_slip_among_them_is_not(write, header):
    names = ResNet18_Weights.DEFAULT.meta["categories"]
    assert open_loader(write(table(names * 2, header))).dataset.classes == sorted(names)
    with pytest.raises(feedd.SpecError, match="look like one class"):
        open_loader(write(table([*names[:200] * 3, "Tench"], header)))


@pytest.mark.parametrize("separator", [" ", ", ", "/"])
def test_many_lists_are_not_taken_for_names(write, separator):
    rng, tags = random.Random(0), ["clear", "haze", "road", "water", "slash_burn", "primary"]
    cells = [separator.join(sorted(rng.sample(tags, rng.randint(2, 3)))) for _ in range(200)]
    with pytest.raises(feedd.SpecError, match="label_separator="):
        open_loader(write(table(cells)))


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("label", ["cardigan", "Cardigan"]),
        ("class", ["hot dog", "dog"]),
        ("label", ["NA", "EU"]),
        ("label", ["2", "1", "unknown"]),
        ("label", ["1.5", "0.5"]),
        (None, ["Audi S4 Sedan 2012 red", "tench, Tinca tinca"]),
    ],
)
def test_given_classes_settle_doubts_about_the_labels_that_they_list(write, header, names):
    manifest, places = write(table(names, header)), [*range(len(names))]
    assert read(manifest, classes=names)[1] == places
    fields = {"label": feedd.Int(key=header or "label")}
    assert read(manifest, classes=names, fields=fields) == (places,)
    with pytest.raises(feedd.SpecError, match="cannot be delivered"):
        open_loader(manifest, classes=names[1:])


def test_given_classes_do_not_turn_doubtful_lists_into_single_labels(write):
    manifest, names = write(table(["NA", "EU"])), ["NA", "EU"]
    with pytest.raises(feedd.SpecError, match="exact_names=True"):
        open_loader(feedd.Manifest(manifest, label_separator=" "), classes=names)
    source = feedd.Manifest(manifest, label_separator=" ", exact_names=True)
    assert read(source, classes=names)[1] == [[1, 0], [0, 1]]


def test_integers_match_given_classes_as_they_are_written(write):
    assert read(write(table(["01", "10", "-1"])), classes=["10", "02", "01"])[1] == [2, 0, -1]
    assert read(write(table(["1.0", "2.0"])), classes=[2, 1])[1] == [1, 0]
    with pytest.raises(feedd.SpecError, match="'2' is not in classes="):
        read(write(table([1, 2])), classes=["+", "0", "1"])


def test_naming_the_classes_of_integer_labels_keeps_a_state(write):
    manifest = write(table([1, 0]))
    state = open_loader(manifest).state_dict()
    open_loader(manifest, classes=["cat", "dog"]).load_state_dict(state)
    with pytest.raises(feedd.SpecError, match="classes have changed"):
        open_loader(manifest, classes=[1, 0]).load_state_dict(state)


def test_a_mix_checks_the_label_under_its_other_name_too(write):
    first = write(table(["cat", "dog"], "class"), "first.csv")
    mix = feedd.Mix([(first, 1), (write(table(["dog", "eel"], "class")), 1)])
    with pytest.raises(feedd.SpecError, match="number their classes differently"):
        read_fields(mix, label=feedd.Int(key="class"))


def test_blanks_around_a_label_do_not_count_in_json_lines(write):
    rows = (json.dumps({"path": "a.png", "label": label}) for label in ["cat", " cat ", "dog"])
    assert read(write("\n".join(rows), "list.jsonl"))[1] == [0, 0, 1]


@pytest.mark.parametrize("names", [["cafe\u0301", "caf\xe9"], ["cat", "\uff43at"]])
def test_one_name_in_two_unicode_forms_is_not_two_classes(write, names):
    manifest = write(table(names))
    with pytest.raises(feedd.SpecError, match="two Unicode forms"):
        open_loader(manifest)
    assert read(manifest, classes=names)[1] == [0, 1]


def test_digits_and_letters_are_names(write):
    assert read(write(table("a0A1b")))[1] == [3, 0, 2, 1, 4]


def test_a_target_that_is_no_class_is_a_float(write):
    manifest = write(table([0.25, 3], "target"))
    with pytest.raises(feedd.SpecError, match=r"line 2: the label 0\.25 .*Float"):
        open_loader(manifest)
    assert read_fields(manifest, target=feedd.Float()) == {"target": [0.25, 3]}


def test_a_label_column_of_paths_holds_masks(write):
    manifest = write(table(["my b.png"]))
    with pytest.raises(feedd.SpecError, match="choose fields="):
        open_loader(manifest)
    assert read_fields(manifest, image=feedd.Image(), label=feedd.Mask()) == {
        "image": [10],
        "label": [20],
    }


WRITERS = {
    "json": (json.dumps, None),
    "python": (repr, None),
    "tuple": (lambda names: repr(tuple(names)), None),
    "numpy": (lambda names: str(np.array(names)), None),
    "semicolons": (";".join, ";"),
    "bars": (" | ".join, "|"),
    "bare list": (lambda names: f"[{', '.join(names)}]", ","),
    "json lines": (None, None),
}


@pytest.mark.parametrize("style", WRITERS)
def test_lists_of_labels_are_multi_hot(write, style):
    rng, classes = random.Random(style), sorted(["cat", "dog", "red fox", "it's", "é", "a\\b"])
    lists = [classes, [], *(rng.sample(classes, rng.randrange(4)) for _ in range(30))]
    spell, separator = WRITERS[style]
    if spell:
        manifest = write(table(map(spell, lists)))
    else:
        rows = (json.dumps({"image": "a.png", "labels": names}) for names in lists)
        manifest = write("\n".join(rows), "list.jsonl")
    source = feedd.Manifest(manifest, label_separator=separator)
    assert open_loader(source).dataset.classes == classes
    assert read(source)[1] == [[name in names for name in classes] for names in lists]
    given = ["other", *reversed(classes)]
    assert read(source, classes=given)[1] == [[name in names for name in given] for names in lists]
    with pytest.raises(feedd.SpecError, match="use MultiHot"):
        read_fields(source, label=feedd.Int())


def test_lists_of_integers_need_a_count(write):
    source = feedd.Manifest(write(table(["0 2", "1"])), label_separator=" ")
    with pytest.raises(feedd.SpecError, match="num_classes="):
        open_loader(source)
    assert read_fields(source, label=feedd.MultiHot(num_classes=3))["label"] == [
        [1, 0, 1],
        [0, 1, 0],
    ]
    assert read(source, classes=[*"abc"])[1] == [[1, 0, 1], [0, 1, 0]]
    with pytest.raises(feedd.Error, match="its label is 2, but num_classes is 2"):
        read_fields(source, label=feedd.MultiHot(num_classes=2))


def test_a_list_that_is_multi_hot_already_is_an_array(write):
    manifest = write(table([[0, 0, 1], [1, 1, 0]]))
    assert read_fields(manifest, label=feedd.Array())["label"] == [[0, 0, 1], [1, 1, 0]]
    with pytest.raises(feedd.Error, match="use Array"):
        read_fields(manifest, label=feedd.MultiHot(num_classes=3))


def test_multi_hot_labels_can_be_mixed(write):
    manifest = write(table([["cat", "dog"], ["dog"]]))
    _, labels = read(
        manifest, transform=v2.ToDtype(torch.float32, scale=True), batch_transform=v2.MixUp()
    )
    (cat, dog), (other_cat, other_dog) = labels
    assert [cat + other_cat, dog, other_dog] == pytest.approx([1, 1, 1])
    assert 0 < cat < 1


@pytest.mark.parametrize(("name", "is_label"), [("id", False), ("train_labels", True), ("y", True)])
def test_an_integer_of_any_format_is_the_label_only_by_name(tmp_path, name, is_label):
    np.save(tmp_path / "images.npy", np.zeros((2, 4, 4, 3), np.uint8))
    np.save(tmp_path / f"{name}.npy", np.array([5, 6]))
    if is_label:
        assert read(tmp_path / "*.npy")[1] == [5, 6]
    else:
        with pytest.raises(feedd.SpecError, match=r"choose fields= from id \(Int\)"):
            open_loader(tmp_path / "*.npy")
