"""save_to_disk folders, against the datasets library."""

import io
import json
import os
import pickle
import shutil
import time
import wave

import numpy as np
import pyarrow as pa
import pytest
from loading import contents, indexed, load
from PIL import Image
from tokenising import BYTES, stored_texts

import feedd

ROWS = 12
NAMES = ["zebra", "ant", "émeu"]


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", str(tmp_path_factory.mktemp("huggingface")))
        for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
            patch.setenv(name, "1")
        import datasets

        datasets.disable_progress_bars()
        yield datasets


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8))


def pixels(images):
    return np.stack([np.asarray(image.convert("RGB")).transpose(2, 0, 1) for image in images])


def whole(source, **fields):
    with load(source, 1000, fields=fields or None) as loader:
        (batch,) = loader
        return {name: np.array(batch[name]) for name in batch.names}


def labelled(datasets, images, names=NAMES):
    features = datasets.Features(picture=datasets.Image(), kind=datasets.ClassLabel(names=names))
    columns = {"picture": images, "kind": [n % 4 - 1 for n in range(len(images))]}
    return datasets.Dataset.from_dict(columns, features)


@pytest.fixture
def saved(datasets, tmp_path):
    dataset = labelled(datasets, [noise(n) for n in range(ROWS)]).shuffle(seed=1)
    dataset.save_to_disk(tmp_path / "saved", num_shards=3)
    return tmp_path / "saved"


def test_an_image_and_a_label_need_no_fields(datasets, saved):
    shutil.copy(saved / "data-00000-of-00003.arrow", saved / "cache-0123.arrow")
    state = json.loads((saved / "state.json").read_text())
    state["_data_files"].reverse()
    (saved / "state.json").write_text(json.dumps(state))
    expected, found = datasets.load_from_disk(saved)[:], whole(saved)
    assert np.array_equal(found["image"], pixels(expected["picture"]))
    assert found["label"].tolist() == expected["kind"]
    for source in (saved, saved / "data-*.arrow"):
        with load(source) as loader:
            assert list(loader.dataset.classes) == NAMES


def test_images_are_turned_upright_unless_told_not_to(datasets, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    noise(0).save(tmp_path / "turned.png", exif=exif)
    labelled(datasets, [str(tmp_path / "turned.png")]).save_to_disk(path := tmp_path / "saved")
    upright = pixels(datasets.load_from_disk(path)[:]["picture"])
    assert upright.shape == (1, 3, 8, 6)
    assert np.array_equal(whole(path)["image"], upright)
    assert np.array_equal(whole(path, picture=feedd.Image())["picture"], upright)
    stored = whole(path, picture=feedd.Image(exif_transpose=False))["picture"]
    assert np.array_equal(stored, pixels([noise(0)]))


def test_lists_and_arrays(datasets, tmp_path):
    features = datasets.Features(
        fixed=datasets.List(datasets.Value("float32"), length=2),
        grid=datasets.Array2D((2, 3), "int16"),
        tags=datasets.List(datasets.ClassLabel(names=NAMES)),
    )
    columns = {
        "fixed": [[n, n / 2] for n in range(ROWS)],
        "grid": np.arange(ROWS * 6).reshape(ROWS, 2, 3).tolist(),
        "tags": [[2, 1, 2][: n % 4] for n in range(ROWS)],
    }
    datasets.Dataset.from_dict(columns, features).save_to_disk(tmp_path / "saved")
    expected = datasets.load_from_disk(tmp_path / "saved")[:]
    fields = {"fixed": feedd.Array(), "grid": feedd.Array(), "tags": feedd.Array(length=3)}
    found = whole(tmp_path / "saved", **fields)
    assert found["fixed"].tolist() == expected["fixed"]
    assert found["grid"].tolist() == expected["grid"]
    tags = zip(found["tags"].tolist(), found["tags_length"], strict=True)
    assert [row[:length] for row, length in tags] == expected["tags"]
    with load(tmp_path / "saved", fields=fields) as loader:
        assert list(loader.dataset.classes) == NAMES


def test_audio(datasets, tmp_path):
    samples = np.arange(-400, 400, dtype="<i2") * 40
    with wave.open(file := io.BytesIO(), "wb") as out:
        out.setparams((1, 2, 8000, 0, "NONE", ""))
        out.writeframes(samples.tobytes())
    # Cast from a table, since encoding audio takes a decoder library that is not installed.
    dataset = datasets.Dataset(pa.table({"sound": [{"bytes": file.getvalue(), "path": "a.wav"}]}))
    dataset.cast_column("sound", datasets.Audio(decode=False)).save_to_disk(tmp_path / "saved")
    found = whole(tmp_path / "saved", sound=feedd.Audio(sample_rate=8000, length=len(samples)))
    assert np.array_equal(found["sound"].ravel(), samples / 32768)


def unembedded(dataset, path):
    """As the library's cache has it: images that came as paths stay paths."""
    with pa.ipc.new_stream(path, dataset.data.schema) as out:
        out.write_table(dataset.data.table)
    return path


@pytest.mark.parametrize("cache", [None, "encoded", "decoded"])
def test_images_with_only_a_path_are_read_from_it(datasets, tmp_path, cache):
    apart = [tmp_path / "first.png", tmp_path / "last.png"]
    noise(0).save(apart[0])
    noise(2).save(apart[1])
    dataset = labelled(datasets, [str(apart[0]), noise(1), str(apart[1])])
    path = unembedded(dataset, tmp_path / "cache.arrow")
    for _ in range(2):
        with load(path, cache=cache) as loader:
            for _ in range(2):
                assert np.array_equal(next(iter(loader))["image"], pixels(dataset["picture"]))
        Image.new("RGB", (8, 6), "red").save(apart[1])
    apart[1].unlink()
    with pytest.raises(feedd.Error, match=r"last\.png.*No such file"):
        whole(path)


def test_an_image_at_a_path_may_get_a_chmod_but_no_write(datasets, tmp_path):
    noise(0).save(image := tmp_path / "apart.png")
    path = unembedded(labelled(datasets, [str(image)]), tmp_path / "cache.arrow")
    with indexed(path, 1) as loader:
        first = contents(loader)
        time.sleep(0.05)
        image.chmod(0o600)
        assert contents(loader) == first
        noise(1).save(image)
        with pytest.raises(feedd.DataError, match=r"apart\.png: .*written to since the loader"):
            contents(loader)


@pytest.mark.parametrize("name", ["apart.png", "zip://apart.png::/a.zip"])
def test_an_image_path_must_be_absolute(datasets, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    noise(0).save("apart.png")
    path = unembedded(labelled(datasets, [noise(1), name]), tmp_path / "cache.arrow")
    with pytest.raises(feedd.DataError, match=rf"cache\.arrow: row 1: .*'{name}' is not an absol"):
        whole(path)


def test_nested_and_null_values_are_the_librarys(datasets, tmp_path):
    features = datasets.Features(
        note=datasets.Value("string"),
        chat=datasets.List({"role": datasets.Value("string"), "tool": datasets.Json()}),
    )
    columns = {"note": [None, "b"], "chat": [[{"role": "user", "tool": {"a": [1, "b"]}}], []]}
    datasets.Dataset.from_dict(columns, features).save_to_disk(tmp_path)
    expected, found = datasets.load_from_disk(tmp_path)[:], whole(tmp_path)
    assert found["note"].tolist() == expected["note"]
    assert [*map(json.loads, found["chat"])] == expected["chat"]


def test_text_does_not_tokenise_the_json_of_a_nested_column(datasets, tmp_path):
    datasets.Dataset.from_dict({"text": [["one", "two"]]}).save_to_disk(tmp_path / "set")
    text = feedd.Text(tmp_path / "set", tokenizer=BYTES, seq_len=4, cache_dir=tmp_path / "cache")
    with pytest.raises(feedd.SpecError, match="'text' holds lists or structs"):
        text.prepare()


def test_a_dataset_dict_lists_its_splits(datasets, tmp_path):
    split = labelled(datasets, [noise(0)])
    datasets.DatasetDict(train=split, test=split).save_to_disk(path := tmp_path / "saved")
    with pytest.raises(feedd.SpecError, match=r"DatasetDict.*\(train, test\)"):
        whole(path)
    assert len(whole([path / "train", path / "test"])["label"]) == 2


def test_folders_must_agree_on_their_classes(datasets, saved, tmp_path):
    labelled(datasets, [noise(0)], NAMES[::-1]).save_to_disk(tmp_path / "other")
    with pytest.raises(feedd.SpecError, match="its classes for 'kind' differ"):
        whole([saved, tmp_path / "other"])


@pytest.mark.parametrize(
    ("column", "change", "named"),
    [
        ("kind", {"names": NAMES[::-1]}, "its classes for 'kind' differ"),
        ("kind", {"_type": "Value", "dtype": "int64"}, "its classes for 'kind' differ"),
        ("picture", {"mode": "L"}, "its Image feature for 'picture' differs"),
    ],
)
def test_each_folders_own_features_count(datasets, saved, tmp_path, column, change, named):
    other = shutil.copytree(saved, tmp_path / "other")
    assert len(whole([saved, other])["label"]) == 2 * ROWS
    info = json.loads((other / "dataset_info.json").read_text())
    info["features"][column] |= change
    (other / "dataset_info.json").write_text(json.dumps(info))
    for folders in [saved, other], [other, saved]:
        with pytest.raises(feedd.SpecError, match=f"{folders[1]}: {named}"):
            whole(folders)


def test_files_must_agree_on_their_image_mode(datasets, saved, tmp_path):
    grey = datasets.load_from_disk(saved).cast_column("picture", datasets.Image(mode="L"))
    grey.save_to_disk(tmp_path / "grey")
    with pytest.raises(feedd.SpecError, match="its Image feature for 'picture' differs"):
        whole([saved / "data-*.arrow", tmp_path / "grey/data-*.arrow"])


def test_columns_that_a_format_leaves_out_come_only_if_asked_for(datasets, tmp_path):
    dataset = labelled(datasets, [noise(n) for n in range(3)])
    dataset = dataset.add_column("label", [1, 0, 1], feature=datasets.ClassLabel(names=["a", "b"]))
    dataset.with_format(columns=["picture", "kind"]).save_to_disk(path := tmp_path / "saved")
    assert whole(path)["label"].tolist() == datasets.load_from_disk(path)[:]["kind"]
    assert whole(path, label=feedd.Int())["label"].tolist() == [1, 0, 1]
    with load(path) as loader:
        assert list(loader.dataset.classes) == NAMES
    dataset.with_format(columns=["picture"], output_all_columns=True).save_to_disk(tmp_path / "all")
    for source in tmp_path / "all", [path, tmp_path / "all"]:
        with pytest.raises(feedd.SpecError, match="choose fields="):
            whole(source)


def test_classes_are_those_of_the_column_that_is_read(datasets, tmp_path):
    dataset = labelled(datasets, [noise(n) for n in range(3)])
    coarse = datasets.ClassLabel(names=["a", "b"])
    dataset.add_column("coarse", [1, 0, 1], feature=coarse).save_to_disk(tmp_path / "saved")
    fields = {"label": feedd.Int(key="coarse")}
    with load(tmp_path / "saved", fields=fields) as loader:
        assert list(loader.dataset.classes) == ["a", "b"]
    with load(tmp_path / "saved", fields=fields, classes=["b", "a"]) as loader:
        assert next(iter(loader))["label"].tolist() == [0, 1, 0]


def test_damaged_folders(saved):
    shard = saved / "data-00001-of-00003.arrow"
    shard.write_bytes(shard.read_bytes()[:-8])
    with pytest.raises(feedd.DataError, match=f"{shard.name}: row 4: the file is cut short"):
        whole(saved)
    shard.unlink()
    with pytest.raises(feedd.SpecError, match=f"{shard.name} does not exist"):
        whole(saved)
    (saved / "state.json").write_text('{"_data_files": []}')
    with pytest.raises(feedd.SpecError, match="has no samples"):
        whole(saved)
    (saved / "state.json").write_text('{"_data_files": [')
    with pytest.raises(feedd.DataError, match=r"state\.json: it is not JSON"):
        whole(saved)


def test_a_real_robot_dataset(datasets, data):
    path = data / "hf" / "lerobot-xarm-image"
    expected = datasets.load_from_disk(path).with_format(None)[:]
    fields = {
        "observation.state": feedd.Array(),
        "next.reward": feedd.Float(),
        "next.done": feedd.Int(),
        "index": feedd.Int(),
    }
    found = whole(path, image=feedd.Image(key="observation.image"), **fields)
    assert np.array_equal(found["image"], pixels(expected["observation.image"]))
    for key in fields:
        assert found[key].tolist() == expected[key], key


@pytest.mark.plain_build_only
def test_text_follows_the_shards_and_nothing_else(datasets, tmp_path, monkeypatch):
    for name, words in ("set", ["one", "é\n", "three", "four"]), ("new", ["five"]):
        datasets.Dataset.from_dict({"text": words}).save_to_disk(
            tmp_path / name, num_shards=min(len(words), 2)
        )
    text = feedd.Text(tmp_path / "set", tokenizer=BYTES, seq_len=4, cache_dir=tmp_path / "cache")
    assert stored_texts(text) == ["one", "é\n", "three", "four"]

    other = tmp_path / "new/data-00000-of-00001.arrow"
    shutil.copy(other, tmp_path / "set/cache-0123.arrow")  # as Dataset.map leaves one
    with monkeypatch.context() as patch:
        patch.setattr("feedd._text.cache.Cache.make", lambda *_: pytest.fail("tokenised again"))
        text.prepare()
    shutil.copy(other, tmp_path / "set/data-00001-of-00002.arrow")
    assert stored_texts(text) == ["one", "é\n", "five"]


@pytest.fixture
def table(datasets, tmp_path):
    """A Dataset in three files."""
    columns = {
        "n": range(30),
        "word": [f"w{n}" for n in range(30)],
        "v": [[n, -n] for n in range(30)],
    }
    datasets.Dataset.from_dict(columns).save_to_disk(tmp_path / "table", num_shards=3)
    return datasets.load_from_disk(tmp_path / "table")


def columns_of(source):
    return [(name, values.tolist()) for name, values in whole(source).items()]


def test_a_dataset_object_gives_its_own_rows_and_columns(datasets, table):
    shuffled = table.shuffle(seed=1)
    swapped = table.remove_columns("n").rename_column("word", "n")
    views = [
        table,
        table.select(range(7, 23)),
        table.select(range(7, 23)).select(range(5, 9)),
        table.select([29, 3, 3, 10]),
        table.select(range(12, 30)).shuffle(seed=2, keep_in_memory=True),
        shuffled,
        shuffled.select(range(4, 9)),
        shuffled.flatten_indices(),
        shuffled.filter(lambda row: row["n"] % 3),
        *table.train_test_split(0.2, seed=3).values(),
        table.sort("word").shard(4, 1),
        table.map(lambda row: {"double": 2 * row["n"]}).shuffle(seed=4),
        swapped,
        swapped.rename_columns({"n": "v", "v": "n"}),
        table.select_columns(["v", "n"]),
        table.with_format(columns=["word"]),
        datasets.concatenate_datasets([table.select(range(25, 28)), table.select(range(2, 13))]),
        datasets.concatenate_datasets([shuffled, table]),
    ]
    assert {bool(view._indices and view.cache_files[3:]) for view in views} == {True, False}
    for number, view in enumerate(views):
        assert columns_of(view) == [*view[:].items()], number
    with pytest.raises(feedd.SpecError, match="no Str called 'word'"):
        whole(swapped, word=feedd.Str())


def test_a_dataset_object_has_its_own_features(datasets, saved):
    dataset = datasets.load_from_disk(saved).rename_columns({"picture": "a", "kind": "b"})
    dataset = dataset.cast_column("a", datasets.Image(mode="L")).select([5, 2, 7])
    found = whole(dataset)
    assert np.array_equal(found["image"], pixels(dataset["a"]))
    assert found["label"].tolist() == [*dataset["b"]]
    with load(dataset) as loader:
        assert loader.dataset.classes == NAMES


def test_a_dataset_object_can_be_split_mixed_and_pickled(table):
    odd, even = (table.select(range(start, 30, 2)) for start in (1, 0))
    parts = [whole(part)["n"].tolist() for part in feedd.split(odd, 2, 1)]
    assert sorted(parts[0] + parts[1]) == [*odd["n"]]
    assert sorted(whole(feedd.Mix([(odd, 1), (even, 1)]))["n"]) == [*range(30)]
    with pickle.loads(pickle.dumps(load(odd, 100))) as loader:
        assert next(iter(loader))["n"].tolist() == [*odd["n"]]


def test_a_state_resumes_only_the_same_view(table):
    with load(table.shuffle(seed=1).select(range(20)), 4, shuffle=True) as loader:
        next(batches := iter(loader))
        state, rest = loader.state_dict(), contents(batches)
    with load(table.shuffle(seed=1, keep_in_memory=True).take(20), 4, shuffle=True) as loader:
        loader.load_state_dict(state)
        assert contents(loader) == rest
    for other in table.shuffle(seed=2).take(20), table.take(20):
        with (
            load(other, 4, shuffle=True) as loader,
            pytest.raises(feedd.SpecError, match="dataset"),
        ):
            loader.load_state_dict(state)
    with load(table.take(20)) as first, pytest.raises(feedd.SpecError, match="dataset"):
        load(table.skip(10)).load_state_dict(first.state_dict())


def test_what_files_cannot_give_is_left_to_the_drop_in_loader(datasets, table, tmp_path):
    class Doubled(datasets.Dataset):
        def __getitem__(self, key):
            return super().__getitem__(2 * key)

    datasets.Dataset.from_dict({"s": [{"a": 1}], "path": ["a"]}).save_to_disk(tmp_path / "other")
    other = datasets.load_from_disk(tmp_path / "other")
    refused = {
        "all or part of it is in memory": datasets.Dataset.from_dict({"n": [1]}),
        "part of it is in memory": table.add_column("more", range(30)),
        "it has a transform": table.with_transform(lambda rows: rows),
        "its format has options": table.with_format("numpy", dtype="int8"),
        "it is an IterableDataset": table.to_iterable_dataset(),
        "Doubled has its own __getitem__": Doubled(table.data),
        "changed in memory, by flatten": other.flatten(),
        "'path' is stored as another type": other.cast_column("path", datasets.Image()),
        "come from different files": datasets.concatenate_datasets([table.take(1), other], axis=1),
        "store different columns": datasets.concatenate_datasets([table, other]),
    }
    for reason, dataset in refused.items():
        with pytest.raises(feedd.SpecError, match=rf"{reason}.*feedd\.torch\.DataLoader"):
            load(dataset)
    with pytest.raises(feedd.SpecError, match=r"pass one of them \(train, test\)"):
        load(table.train_test_split(0.5))


def test_a_dataset_whose_file_was_replaced_is_refused(table):
    first, second = (entry["filename"] for entry in table.cache_files[:2])
    os.replace(shutil.copy(second, f"{first}.new"), first)
    with pytest.raises(feedd.SpecError, match="removed or replaced after it was loaded"):
        load(table)
