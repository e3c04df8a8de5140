"""Every named column of a manifest as a field, against pandas and Hugging Face's datasets."""

import csv
import io
import json
import os
import random

import datasets
import numpy as np
import pandas as pd
import pytest
import soundfile
from daemons import open_loader
from manifest_files import NAMES, read, read_fields, writer
from PIL import Image

import feedd

write = pytest.fixture(writer, name="write")


def random_frame(seed, rows=40):
    rng = random.Random(seed)
    words = ["a", "boat,", '"red"', "é😀", "x;y", "1", "\\", "it's", "two\nlines", "a\tb", "{"]
    return pd.DataFrame(
        {
            "id": [f"{rng.randrange(1000):05}" for _ in range(rows)],
            "caption": [" ".join(rng.choices(words, k=rng.randrange(5))) for _ in range(rows)],
            "count": [rng.randrange(-(2**63), 2**63) for _ in range(rows)],
            "score": [rng.gauss(0, 1) * 10 ** rng.randrange(-9, 9) for _ in range(rows)],
            "is_day": [rng.random() < 0.5 for _ in range(rows)],
            "box": [[rng.randrange(99) for _ in range(4)] for _ in range(rows)],
            "mask": rng.choices(NAMES, k=rows),
            "image": rng.choices(NAMES, k=rows),
        }
    )


SAVERS = {
    "list.csv": lambda frame: frame.to_csv(),
    "list.tsv": lambda frame: frame.to_csv(sep="\t", index=False),
    "german.csv": lambda frame: frame.to_csv(sep=";", decimal=",", index=False),
    "list.jsonl": lambda frame: "\n".join(map(json.dumps, frame.to_dict("records"))),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", SAVERS)
def test_each_column_gives_what_was_saved(write, name, seed):
    frame = random_frame(seed)
    manifest = write(SAVERS[name](frame), name)
    levels = {path: 10 + 10 * index for index, path in enumerate(NAMES)}
    got = read_fields(
        manifest,
        id=feedd.Str(),
        caption=feedd.Str(),
        count=feedd.Int(),
        score=feedd.Float(dtype="float64"),
        is_day=feedd.Int(),
        box=feedd.Array(),
        mask=feedd.Mask(),
        image=feedd.Image(),
    )
    paths = {key: frame[key].tolist() for key in ("mask", "image")}
    assert got == frame.to_dict("list") | {key: [*map(levels.get, paths[key])] for key in paths}
    assert read_fields(manifest, mask=feedd.Str(), image=feedd.Str()) == paths
    assert read(manifest) == (got["image"],)


def test_a_label_keeps_its_text(write):
    for cells in ["007", "3.0", "-1", "12"], ["dog", "cat"]:
        manifest = write("path,class\n" + "".join(f"a.png,{cell}\n" for cell in cells))
        assert read_fields(manifest, label=feedd.Str(), own=feedd.Str(key="class")) == {
            "label": cells,
            "own": cells,
        }


@pytest.mark.parametrize("name", ["path", "file_name"])
def test_the_paths_own_name_gives_the_image(write, name):
    manifest = write(f"{name}\nmy b.png\n")
    assert read_fields(manifest, image=feedd.Image(key=name)) == {"image": [20]}


def test_a_key_matches_the_header_in_any_case(write):
    manifest = write("Path,Caption,N,n\na.png,a boat,1,2\n")
    got = read_fields(manifest, caption=feedd.Str(), N=feedd.Int(), n=feedd.Int())
    assert got == {"caption": ["a boat"], "N": [1], "n": [2]}


def test_json_lines_may_differ_in_keys(write):
    rows = '{"path": "a.png", "hash": 18446744073709551615, "x": NaN}\n'
    rows += '{"note": " b ", "path": "a.png"}'
    assert read_fields(write(rows, "list.jsonl"), hash=feedd.Str(), note=feedd.Str()) == {
        "hash": ["18446744073709551615", ""],
        "note": ["", " b "],
    }


def test_columns_of_several_manifests_meet_by_name(write):
    sources = [write("path,a,b\na.png,1,2\n"), write("b\tfile\ta\n4\ta.png\t3\n", "more.tsv")]
    assert read_fields(sources, a=feedd.Int(), b=feedd.Int()) == {"a": [1, 3], "b": [2, 4]}


@pytest.mark.parametrize(
    ("cells", "field", "complaint"),
    [
        (b"1.5", feedd.Int(), "'1.5' is not a plain 64-bit integer"),
        (b"1.000", feedd.Int(), "'1.000' is not a plain 64-bit integer"),
        (b"1,234", feedd.Float(), "'1,234' is not a plain number"),
        (b"1.234\na.png;0,5", feedd.Float(), "its column has decimal commas"),
        (b"", feedd.Float(), "'' is not a plain number"),
        (b"caf\xe9", feedd.Str(), "save the manifest as UTF-8"),
    ],
)
def test_a_bad_cell_names_its_line(write, cells, field, complaint):
    with pytest.raises(feedd.DataError, match=f"line 2 of list.csv: field 'x': .*{complaint}"):
        read_fields(write(b"path;x\na.png;" + cells), x=field)


def test_a_name_for_two_columns_is_refused(write):
    manifest = write("path,note,note\na.png,x,y\n")
    assert read(manifest) == ([10],)
    with pytest.raises(feedd.SpecError, match="two columns are called 'note'"):
        read_fields(manifest, note=feedd.Str())


def test_no_column_of_paths_is_taken_for_the_image_by_chance(write):
    manifest = write("left,right,label\na.png,my b.png,1\n")
    with pytest.raises(feedd.SpecError, match="choose fields="):
        open_loader(manifest)
    with pytest.raises(feedd.SpecError, match="several columns hold paths"):
        read_fields(manifest, image=feedd.Image())
    assert read_fields(manifest, left=feedd.Image(), right=feedd.Image()) == {
        "left": [10],
        "right": [20],
    }
    assert read(feedd.Manifest(manifest, path_column="right")) == ([20], [1])


def test_further_files_are_checked_as_the_first_are(write, tmp_path, start_daemon):
    start_daemon("--cache-dir", tmp_path / "cache")
    manifest = write("image,mask\na.png,a.png\na.png,late.png\n")
    assert read(manifest) == ([10, 10],)
    assert read_fields(manifest, mask=feedd.Str()) == {"mask": ["a.png", "late.png"]}
    for level, options in (1, {}), (2, {"compress_level": 0}):
        with pytest.raises(feedd.SpecError, match=r"line 3: .*late\.png does not exist"):
            open_loader(manifest, fields={"mask": feedd.Mask()})
        Image.new("L", (4, 4), level).save(tmp_path / "late.png", **options)
        assert read_fields(manifest, mask=feedd.Mask()) == {"mask": [10, level]}
        Image.new("L", (4, 4), 9).save(tmp_path / "late.png", "BMP")
        assert read_fields(manifest, mask=feedd.Mask()) == {"mask": [10, 9]}
        os.remove(tmp_path / "late.png")


def test_the_sample_cache_follows_an_edited_caption(write):
    for caption in "a cat", "the dog":
        manifest = write(f"path,label,text\na.png,1,{caption}\n")
        fields = {"image": feedd.Image(), "text": feedd.Str()}
        assert read(manifest, fields=fields, cache="encoded") == ([10], [caption])


@pytest.mark.parametrize("kind", ["NIST:sph", "AIFF:aiff", "AU:au", "CAF:caf", "W64:w64"])
def test_audio_of_any_extension_beside_an_image(write, tmp_path, kind):
    container, extension = kind.split(":")
    frames = np.arange(8, dtype=np.float32) / 16
    soundfile.write(tmp_path / f"x.{extension}", frames, 8000, format=container)
    fields = {"audio": feedd.Audio(sample_rate=8000, length=8)}
    for content in f"x.{extension}\n", f"image,audio\na.png,x.{extension}\n":
        assert read(write(content), fields=fields) == ([frames.tolist()], [8])


@pytest.fixture(params=["metadata.csv", "metadata.jsonl"])
def described(request, tmp_path):
    """A Hugging Face folder whose metadata skips an image, and is not in the order of the names."""
    root, rng = tmp_path / "train", np.random.default_rng(0)
    (root / "masks").mkdir(parents=True)
    (exif := Image.Exif())[274] = 3  # upside down
    for n in range(5):
        Image.fromarray(rng.integers(0, 256, (4, 6, 3), np.uint8)).save(
            root / f"{n}.png", exif=exif
        )
        Image.fromarray(rng.integers(0, 9, (4, 6), np.uint8)).save(root / f"masks/{n}.png")
    frame = pd.DataFrame(
        {"path": f"/old/{n}.png", "file_name": f"{n}.png", "mask_file_name": f"masks/{n}.png"}
        | {"label": n % 2, "text": f'"cat", {n}'}
        for n in (3, 0, 4, 1)
    )
    is_csv = request.param.endswith("csv")
    text = frame.to_csv(index=False) if is_csv else frame.to_json(orient="records", lines=True)
    (root / request.param).write_text(text)
    return root


@pytest.mark.plain_build_only
def test_a_folder_with_metadata_gives_what_datasets_gives(described, tmp_path):
    rows = datasets.load_dataset(
        "imagefolder", data_dir=described, split="train", cache_dir=tmp_path / "hf"
    )
    fields = {"image": feedd.Image(), "mask": feedd.Mask(), "label": feedd.Int()}
    (batch,) = open_loader(described, fields=fields | {"text": feedd.Str(), "path": feedd.Str()})
    np.testing.assert_array_equal(np.moveaxis(batch["image"], 1, 3), [*rows["image"]])
    np.testing.assert_array_equal(batch["mask"], [*rows["mask"]])
    for name in "label", "text", "path":
        assert [*batch[name]] == [*rows[name]]
    assert open_loader(described).peek().names == ("image", "label")


@pytest.mark.plain_build_only
def test_an_audio_folder_gives_what_datasets_lists(tmp_path):
    (root := tmp_path / "clips").mkdir()
    for n in range(3):
        soundfile.write(root / f"{n}.flac", np.full(8, n / 4), 8000)
    (root / "metadata.csv").write_text("file_name,text\n2.flac,two\n1.flac,one\n")
    builder = datasets.load_dataset_builder("audiofolder", data_dir=root, cache_dir=tmp_path / "hf")
    rows = builder.as_streaming_dataset("train").with_format("arrow")
    rows = [row for table in rows.iter(9) for row in table.to_pylist()]
    fields = {"audio": feedd.Audio(sample_rate=8000, length=8), "text": feedd.Str()}
    frames, _, texts = read(root, fields=fields)
    assert frames == [soundfile.read(row["audio"]["path"])[0].tolist() for row in rows]
    assert texts == [row["text"] for row in rows]


def test_splits_with_metadata_are_not_classes(described):
    with pytest.raises(feedd.SpecError, match=f"splits, not classes: give one, as in {described}"):
        open_loader(described.parent)


def test_other_metadata_leaves_an_image_folder_alone(write, tmp_path):
    write("id,camera\n1,x\n", "metadata.csv")
    assert read(tmp_path) == ([30], [0])


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("header", ["file_name,text", "file_name,label"])
def test_a_state_of_the_image_folder_goes_on(write, tmp_path, header, is_open):
    os.remove(tmp_path / NAMES[2])
    with open_loader(tmp_path, batch_size=1) as loader:
        next(iter(loader))
        state = loader.state_dict()
    write(f"{header}\nmy b.png,7\na.png,8\n", "metadata.csv")
    assert read(tmp_path)[0] == [20, 10]
    assert read(feedd.ImageFolder(tmp_path)) == ([10, 20],)
    with open_loader(tmp_path, batch_size=1) as loader:
        own_state, own_names = loader.state_dict(), loader.peek().names
    with feedd.Loader(tmp_path, batch_size=1, output="numpy") as loader:
        with pytest.raises(feedd.SpecError, match="seed"):
            loader.load_state_dict(state | {"seed": "8"})
        assert loader.state_dict() == own_state
    with feedd.Loader(tmp_path, batch_size=1, output="numpy") as loader:
        if is_open:
            len(loader)
        loader.load_state_dict(state)
        assert [(batch.names, batch[0].max()) for batch in loader] == [(("image",), 20)]
        loader.load_state_dict(own_state)
        assert [batch.names for batch in loader] == [own_names] * 2


def test_a_state_of_the_image_folder_needs_no_usable_metadata(write, tmp_path):
    with open_loader(tmp_path / "sub", batch_size=1) as loader:
        state = loader.state_dict()
    write("file_name,text\nmissing.png,a boat\n", "sub/metadata.csv")
    with feedd.Loader(tmp_path / "sub", batch_size=1, output="numpy") as loader:
        with pytest.raises(feedd.Error, match="missing"):
            len(loader)
        loader.load_state_dict(state)
        assert [batch[0].max() for batch in loader] == [30]


@pytest.mark.parametrize(
    "text",
    [
        "label,id_code\n1,0\n0,1\n",
        ",id_code,label\n1,0,1\n0,1,0\n",
        "id_code,diagnosis\n0,7\n1,8\n",
    ],
)
def test_neither_a_label_nor_a_row_number_is_taken_for_the_id(write, tmp_path, text):
    for number, name in enumerate(["a.png", "my b.png"]):
        (tmp_path / f"{number}.png").write_bytes((tmp_path / name).read_bytes())
    assert read(feedd.Manifest(write(text), suffix=".png"))[0] == [10, 20]
    with pytest.raises(feedd.SpecError, match=r"both 'row' and 'photo_id' .* path_column="):
        read(feedd.Manifest(write("row,photo_id,label\n1,0,5\n"), suffix=".png"))


def test_a_relative_path_may_start_with_a_slash(write):
    assert read(write("/a.png 3\n/my b.png 4\n", "places.txt")) == ([10, 20], [3, 4])


def test_a_missing_first_file_names_the_options(write):
    with pytest.raises(feedd.SpecError, match=r"line 2: .*b\.png does not exist.*root="):
        read(write("image_id,label\nb.png,1\n"))
    manifest = write("0,1\na.png,5\n")
    with pytest.raises(feedd.SpecError, match="if this is a header, pass path_column="):
        read(manifest)
    assert read(feedd.Manifest(manifest, path_column="0", label_column="1")) == ([10], [5])


@pytest.mark.parametrize("quoting", [csv.QUOTE_NONE, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize("texts", [['"Go," he said.', '"Yes"'], ['"Open', 'shut"', '""']])
def test_a_tsv_keeps_the_quotes_of_its_text(write, quoting, texts):
    file, quote = io.StringIO(), None if quoting == csv.QUOTE_NONE else '"'
    rows = [("path", "sentence", "age"), *(("a.png", text, "") for text in texts)]
    csv.writer(file, "excel-tab", quoting=quoting, quotechar=quote).writerows(rows)
    assert read_fields(write(file.getvalue(), "a.tsv"), sentence=feedd.Str()) == {"sentence": texts}


@pytest.mark.parametrize("header", ["image,depth", "depth,label"])
def test_a_column_of_depth_images_as_an_array(tmp_path, header):
    depth = np.arange(12, dtype=np.uint16).reshape(3, 4) * 999
    Image.fromarray(depth).save(tmp_path / "d.png")
    cells = ["d.png" if name != "label" else "0" for name in header.split(",")]
    (tmp_path / "list.csv").write_text(f"{header}\n{','.join(cells)}\n")
    fields = {"x": feedd.Array(key="depth", dtype="float32")}
    with feedd.Loader(tmp_path / "list.csv", batch_size=1, fields=fields, output="numpy") as loader:
        assert np.array_equal(loader.peek()["x"][0], depth)
