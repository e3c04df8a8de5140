"""Images and masks with sizes of their own, which come as lists."""

import pickle

import numpy as np
import pytest
from loading import load
from members import write_tar
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder

import feedd
from feedd import transforms as T

SIZES = [(9, 7), (2, 3), (160, 120), (31, 17), (12, 40), (13, 11)]
# The pool has room for one or two of the largest image, so the others are spilled.
SPILLING = {"sampler": [2, 0, 2, 2, 2, 1, 2, 2, 3, 2, 2, 2, 4, 5], "batch_size": 6}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("ragged"), np.random.default_rng(0)
    for folder in "images/only", "masks/only":
        (root / folder).mkdir(parents=True)
    for index, (width, height) in enumerate(SIZES):
        pixels = random.integers(0, 256, (height, width, 3), np.uint8)
        Image.fromarray(pixels).save(root / f"images/only/{index}.png")
        Image.fromarray(pixels[..., 1] % 21).save(root / f"masks/only/{index}.png")
    return root


@pytest.fixture
def images(root):
    return root / "images"


def stock(images, *steps):
    return [image.numpy() for image, _ in ImageFolder(images, v1.Compose(steps))]


def assert_rows(batches, field, expected, tolerance=0.0):
    for batch in batches:
        assert type(batch[field]) is list
        for index, row in zip(batch.ids.tolist(), batch[field], strict=True):
            row, wanted = np.asarray(row), expected[index]
            assert (row.shape, row.dtype) == (wanted.shape, wanted.dtype)
            assert np.abs(row.astype(float) - wanted).max() <= tolerance


@pytest.mark.parametrize("order", [{"batch_size": 4}, SPILLING], ids=["pooled", "spilled"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_rows_equal_torchvisions_and_stay_valid(images, order, channels_last):
    steps = [v1.RandomHorizontalFlip(1), v1.ToTensor()]
    fields = {"path": feedd.Str(), "image": feedd.Image()}
    options = {"transform": steps, "fields": fields, "channels_last": channels_last, **order}
    with load(images, ragged=True, **options) as loader:
        batches = [loader.peek(), *loader, *loader, *loader]
        assert loader.stats()["copied_batches"] > 0
    assert_rows(batches, "image", stock(images, *steps), tolerance=1e-7)
    for batch in batches:
        assert batch["path"] == [f"only/{index}.png" for index in batch.ids]
        assert {row.strides[0] == row.itemsize for row in batch["image"]} == {channels_last}


@pytest.mark.parametrize("cache", [None, "decoded"])
def test_a_resize_that_keeps_the_aspect(images, cache):
    steps = [v1.Resize(24, max_size=40), v1.PILToTensor()]
    with load(images, ragged=True, transform=steps, cache=cache) as loader:
        assert_rows([*loader, *loader], "image", stock(images, *steps), tolerance=1)


@pytest.mark.parametrize("order", [{}, SPILLING], ids=["pooled", "spilled"])
def test_a_mask_follows_its_image(root, order):
    source = feedd.PairedFolders(root / "images", root / "masks")
    flips = [T.RandomHorizontalFlip(), T.RandomVerticalFlip()]
    fields = {"mask": feedd.Mask(), "image": feedd.Image(ragged=True)}
    for options in {"ragged": True}, {"fields": fields}:
        for batch in load(source, transform=flips, **options, **order):
            assert [mask.shape[::-1] for mask in batch["mask"]] == [SIZES[i] for i in batch.ids]
            for image, mask in zip(batch["image"], batch["mask"], strict=True):
                assert mask.dtype == np.int64
                assert np.array_equal(mask, image[1] % 21)


def test_the_options_alone_decide_between_a_list_and_a_tensor(images):
    fields = {
        "cropped": feedd.Image(key="image", transform=T.CenterCrop(2)),
        "whole": feedd.Image(key="image"),
        "grey": feedd.Image(key="image", transform=T.Grayscale()),
    }
    batches = list(load(images, 1, ragged=True, fields=fields))
    assert {batch["cropped"].shape for batch in batches} == {(1, 3, 2, 2)}
    assert_rows(batches, "whole", stock(images, v1.PILToTensor()))
    assert_rows(batches, "grey", stock(images, v1.Grayscale(), v1.PILToTensor()))
    with pytest.raises(feedd.SpecError, match=r"unequal size.*ragged=True"):
        list(load(images, ragged=True, fields={"image": feedd.Image(ragged=False)}))
    with pytest.raises(feedd.SpecError, match="'image' is ragged"):
        list(load(images, ragged=True, batch_transform=T.MixUp(num_classes=2)))


def test_a_damaged_image_is_replaced_by_one_of_another_size(images, tmp_path):
    files = [(images / f"only/{index}.png").read_bytes() for index in range(6)]
    files[2] = files[2][:-2000]
    path = write_tar(tmp_path / "a.tar", png=files)
    (batch,) = load(path, ragged=True, on_error="skip")
    assert batch.valid.tolist() == [index != 2 for index in range(6)]
    assert_rows([batch], "image", stock(images, v1.PILToTensor()))


@pytest.mark.plain_build_only
def test_lists_can_be_moved_pickled_and_normalised_late(images):
    steps = [T.ToTensor(), T.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])]
    options = {"ragged": True, "transform": steps, "output": "torch"}
    (batch,) = load(images, **options)
    (late,) = load(images, normalize_on_device=True, **options)
    assert_rows([late, pickle.loads(pickle.dumps(batch))], 0, [row.numpy() for row in batch[0]])
    assert {row.device.type for row in batch.to("meta")[0]} == {"meta"}


@pytest.mark.plain_build_only
@pytest.mark.parametrize("step", [T.RandomVerticalFlip(1), ImageOps.flip])
def test_jax_gets_channels_last_in_the_shape(images, step):
    batches = load(images, ragged=True, transform=step, output="jax", channels_last=True)
    expected = stock(images, ImageOps.flip, v1.PILToTensor())
    assert_rows(batches, "image", [row.transpose(1, 2, 0) for row in expected])


@pytest.mark.plain_build_only
@pytest.mark.parametrize("fields", [None, {"image": feedd.Image(key="png")}])
def test_python_steps_take_and_give_any_size(images, tmp_path, fields, monkeypatch):
    files = [(images / f"only/{index}.png").read_bytes() for index in range(6)]
    path = write_tar(tmp_path / "a.tar", png=files)
    steps = [v1.RandomHorizontalFlip(1), v1.PILToTensor(), lambda image: image[:, 1:]]
    expected, crop = stock(images, *steps), v1.CenterCrop(5)
    cropped = np.stack(stock(images, *steps, crop))
    monkeypatch.delattr(Image, "open")  # so the daemon decodes
    for workers in 0, 2:
        options = {"fields": fields, "num_workers": workers}
        batches = list(load(path, ragged=True, transform=steps, **options, **SPILLING))
        assert_rows(batches, "image", expected)
        (batch,) = load(path, transform=[*steps, crop], **options)
        assert np.array_equal(batch["image"], cropped)
