"""Chains that hold Python callables: the daemon runs what comes before, Python the rest."""

import io
import random
import re

import numpy as np
import pytest
import torch
from loading import load, place, write_images
from PIL import Image, ImageOps
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import feedd
from feedd import transforms as own
from feedd._transforms.callables import keyed_draws

pytestmark = pytest.mark.plain_build_only


def stock_images(root, steps):
    return torch.stack([image for image, _ in ImageFolder(root, v1.Compose(steps))])


def all_images(loader):
    return torch.cat([batch[0] for batch in loader])


@pytest.mark.parametrize(
    ("before", "kind"),
    [
        ([], Image.Image),
        ([v2.Grayscale()], Image.Image),
        ([v1.PILToTensor()], torch.Tensor),
        ([v2.ToImage(), v2.ToDtype(torch.float32)], tv_tensors.Image),
        ([v2.ToImage(), v2.ToPureTensor()], torch.Tensor),
    ],
)
def test_a_callable_gets_what_it_would_have_got(folder, before, kind, caplog, monkeypatch):
    kinds = set()

    def invert(image):
        kinds.add(type(image))
        return 255 - image if torch.is_tensor(image) else ImageOps.invert(image)

    steps = [v2.CenterCrop((9, 7)), *before, invert, v2.RandomVerticalFlip(1), v2.ToImage()]
    expected = stock_images(folder, steps)
    monkeypatch.delattr(Image, "open")  # so the daemon decodes
    loader = load(folder, output="torch", transform=steps)
    for _ in range(2):
        assert torch.equal(all_images(loader), expected)
    assert kinds == {kind}
    (warning,) = caplog.messages
    assert re.search(r"transform invert, .*RandomVerticalFlip, ToImage.* \d+ µs an image", warning)


def test_feedds_own_steps_may_follow_a_callable(folder):
    def chain(T, dtype):
        resize = T.Resize(5, T.InterpolationMode.BICUBIC)
        last = [T.ToTensor(), T.Normalize([0.5], [0.2]), T.ConvertImageDtype(dtype)]
        return [T.CenterCrop(9), ImageOps.mirror, resize, *last]

    loader = load(folder, output="torch", transform=chain(own, "float16"))
    assert torch.equal(all_images(loader), stock_images(folder, chain(v1, torch.float16)))


def test_a_callable_before_any_crop_sees_images_of_every_size(tmp_path, caplog):
    write_images(tmp_path, ["a/0.png", "a/1.png"], (8, 6))
    write_images(tmp_path, ["b/0.png"], (5, 9))
    steps = [v1.Resize(4), lambda image: image.rotate(45), v1.CenterCrop(4), v1.PILToTensor()]
    (batch,) = load(tmp_path, output="torch", transform=steps)
    assert torch.equal(batch["image"], stock_images(tmp_path, steps))
    assert batch["label"].tolist() == [0, 0, 1]
    assert "decodes too" in caplog.text


@pytest.mark.parametrize("output", ["numpy", "jax"])
def test_batches_keep_the_loaders_form(folder, output):
    options = {"output": output, "channels_last": True, "pad_last": True}
    fields = {"path": feedd.Str(), "image": feedd.Image(transform=ImageOps.flip)}
    ours = load(folder, transform=own.CenterCrop(6), fields=fields, **options)
    fields["image"] = feedd.Image(transform=own.RandomVerticalFlip(1))
    native = load(folder, transform=own.CenterCrop(6), fields=fields, **options)
    assert np.array_equal(ours.peek()["image"], native.peek()["image"])
    for batch, expected in zip(ours, native, strict=True):
        assert batch["path"] == expected["path"]
        for part, wanted in (batch[1], expected[1]), (batch.valid, expected.valid):
            assert (type(part), part.dtype) == (type(wanted), wanted.dtype)
            assert np.array_equal(part, wanted)
    assert place(ours, before=batch) == (0, 48)


def test_a_step_that_holds_a_callable_moves_whole(folder, caplog):
    crops = own.RandomChoice([own.CenterCrop(9), own.CenterCrop((9, 9))])
    loader = load(folder, output="torch", transform=[crops, own.RandomApply([ImageOps.flip], 1)])
    expected = stock_images(folder, [v1.CenterCrop(9), ImageOps.flip, v1.PILToTensor()])
    assert torch.equal(all_images(loader), expected)
    assert "so Python runs RandomApply. " in caplog.text


def test_a_preset_is_looked_into_only_if_it_does_nothing_else(folder, caplog):
    class Preset:
        def __init__(self):
            self.steps = v1.Compose([v1.CenterCrop(4), v1.PILToTensor()])

        def __call__(self, picture):
            return self.steps(picture)

    class Halving(Preset):
        def __call__(self, picture):
            return self.steps(picture) // 2

    for preset, warnings in (Preset(), 0), (Halving(), 1):
        loader = load(folder, output="torch", transform=preset)
        assert torch.equal(all_images(loader), stock_images(folder, [preset]))
        assert len(caplog.records) == warnings


def test_what_cannot_follow_a_callable_is_refused(folder):
    two = {"a": feedd.Image(key="image"), "b": feedd.Image(key="image")}
    for message, options in [
        ("flip runs in Python, where images and masks", {"fields": two}),
        ("batch_transform cannot follow flip", {"batch_transform": own.MixUp(num_classes=5)}),
        ("normalize_on_device cannot follow flip", {"normalize_on_device": True}),
    ]:
        with pytest.raises(feedd.SpecError, match=message):
            load(folder, output="torch", transform=ImageOps.flip, **options)
    with pytest.raises(feedd.SpecError, match="images and masks"):
        load(feedd.PairedFolders(folder, folder), transform=ImageOps.flip)
    with pytest.raises(feedd.SpecError, match="what <lambda> gives does not make a batch"):
        list(load(folder, transform=[own.CenterCrop(4), lambda image: None]))


def test_a_hugging_face_folder_keeps_its_labels(folder, tmp_path):
    datasets = pytest.importorskip("datasets")
    images = [image for image, _ in ImageFolder(folder)][:3]
    datasets.Dataset.from_dict({"photo": images, "label": [4, 0, 2]}).save_to_disk(tmp_path)
    (batch,) = load(tmp_path, transform=ImageOps.flip)
    assert batch["label"].tolist() == [4, 0, 2]
    assert np.array_equal(batch["image"], np.stack(images).transpose(0, 3, 1, 2)[:, :, ::-1])


def test_keyed_draws_repeat_and_leave_the_trainers_alone():
    def draws():
        return torch.rand(()).item(), np.random.rand(), random.random()

    def keyed(*key):
        with keyed_draws(key):
            return draws()

    with keyed_draws((0,)):
        inner, after = keyed(1, 2), draws()
    assert (inner, after) == (keyed(1, 2), keyed(0))
    assert len({*inner, *keyed(2, 1)}) == 6


@pytest.mark.parametrize("mode", [None, "L"])
@pytest.mark.parametrize("fields", [None, {"x": feedd.Image(key="photo"), "label": feedd.Int()}])
def test_hugging_face_images_of_several_sizes(tmp_path, mode, fields):
    datasets = pytest.importorskip("datasets")
    exif, photos = Image.Exif(), []
    exif[0x112] = 6
    for width in 9, 12:
        pixels = np.random.default_rng(width).integers(0, 256, (7, width, 3), np.uint8)
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", exif=exif)
        photos.append({"bytes": file.getvalue(), "path": None})
    dataset = datasets.Dataset.from_dict({"photo": photos, "label": [4, 1]})
    dataset = dataset.cast_column("photo", datasets.Image(mode))
    dataset.save_to_disk(tmp_path)
    steps = v2.Compose([lambda image: image.convert("RGB"), v2.Resize((5, 5)), v2.PILToTensor()])
    ((images, labels),) = load(tmp_path, transform=steps, fields=fields)
    assert labels.tolist() == [4, 1]
    assert np.array_equal(images, np.stack([steps(row["photo"]) for row in dataset]))
