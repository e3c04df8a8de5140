"""fields=: what to take from each sample."""

import numpy as np
import pytest
from loading import augmented, load, write_images

import feedd
from feedd import transforms


def test_names_are_the_callers_and_keys_pick_the_source(folder):
    fields = {"y": feedd.Int(key="label"), "path": feedd.Str(), "x": feedd.Image(key="image")}
    # Held together, so that some are copies.
    batches = list(load(folder, shuffle=True, fields=fields))
    for batch, plain in zip(batches, load(folder, shuffle=True), strict=True):
        assert batch.names == ("y", "path", "x")
        assert np.array_equal(batch["x"], plain["image"])
        assert np.array_equal(batch["y"], plain["label"])
        assert batch["path"] == [f"class{index // 10}/{index:02}.ppm" for index in batch.ids]


def test_the_loaders_transform_draws_once_for_all_images(folder):
    fields = {"a": feedd.Image(key="image"), "b": feedd.Image(key="image")}
    for (first, second), alone in zip(
        augmented(folder, fields=fields), augmented(folder), strict=True
    ):
        assert np.array_equal(first, second)
        assert np.array_equal(first, alone["image"])


def test_a_fields_transform_runs_afterwards_with_draws_of_its_own(folder):
    view = feedd.Image(key="image", transform=transforms.RandomVerticalFlip())
    fields = {"image": feedd.Image(), "a": view, "b": view}
    ((plain, *views),) = augmented(folder, 50, fields=fields)
    flips = [(images != plain).any(axis=(1, 2, 3)) for images in views]
    for images, flipped in zip(views, flips, strict=True):
        assert 10 < flipped.sum() < 40
        assert np.array_equal(images[flipped], plain[flipped][:, :, ::-1])
    assert not np.array_equal(*flips)


def test_each_image_has_its_own_shape_and_dtype(folder):
    small = [transforms.Resize((10, 12)), transforms.ToTensor()]
    fields = {"image": feedd.Image(), "small": feedd.Image(key="image", transform=small)}
    batch = load(folder, fields=fields).peek()
    assert [(part.shape, part.dtype) for part in batch] == [
        ((8, 3, 40, 48), np.uint8),
        ((8, 3, 10, 12), np.float32),
    ]
    assert np.array_equal(batch["small"], load(folder, transform=small).peek()["image"])


def test_without_an_image_no_file_is_read(tmp_path):
    (write_images(tmp_path, ["a/0.png"]) / "a/1.png").write_bytes(b"damaged")
    loader = load(tmp_path, fields={"path": feedd.Str(), "label": feedd.Int()})
    assert [paths for paths, _ in loader] == [["a/0.png", "a/1.png"]]
    assert loader.stats()["bytes_read"] == 0


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"fields": {"x": feedd.Image()}}, r"no Image called 'x'.*image \(Image\), path \(Str\)"),
        ({"fields": {"label": feedd.Str()}}, "no Str called 'label'"),
        ({"fields": {}}, "1 to"),
        ({"fields": ["image"]}, "must be a dict"),
        ({"fields": {"image": feedd.Image}}, "must be a dict"),
        ({"fields": {"label": feedd.Int()}, "transform": transforms.Resize(4)}, "no Image field"),
        ({"fields": {"image": feedd.Image(transform=transforms.Resize(0))}}, "field 'image'"),
    ],
)
def test_bad_fields(folder, options, named):
    with pytest.raises(feedd.SpecError, match=named):
        list(load(folder, **options))
