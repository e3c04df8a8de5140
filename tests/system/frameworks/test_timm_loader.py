"""feedd.timm.create_loader against timm's own, given the same arguments."""

import inspect
import logging
import random
import shutil
from itertools import islice

import numpy as np
import pytest
import timm.data
import torch
from loading import write_images
from PIL import Image, ImageFile
from timm.data import FastCollateMixup, ImageDataset

from feedd.timm import create_loader

pytestmark = pytest.mark.plain_build_only

ONE_LEVEL = 1.01 / 255 / 0.224
# The whole picture at its own size, so that only the steps under test change it.
WHOLE = {"input_size": (3, 40, 48), "scale": (1, 1), "ratio": (1.2, 1.2)}
STILL = WHOLE | {"is_training": True, "hflip": 0, "color_jitter": None}


@pytest.fixture(scope="module")
def folder(folder, tmp_path_factory):
    """As PNGs, since timm passes over PPMs."""
    root = tmp_path_factory.mktemp("pngs")
    for path in folder.glob("*/*"):
        (root / path.parent.name).mkdir(exist_ok=True)
        Image.open(path).save(root / path.parent.name / f"{path.stem}.png")
    return root


@pytest.fixture(autouse=True)
def reasons_are_logged(caplog):
    """So a test that finds no record knows that the daemon did all the work."""
    caplog.set_level(logging.INFO, "feedd")
    caplog.handler.addFilter(lambda record: not record.getMessage().startswith("rank "))


def make(create, root, **options):
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    defaults = {"input_size": 16, "batch_size": 8, "num_workers": 0, "device": torch.device("cpu")}
    return create(ImageDataset(str(root)), **defaults | options)


def assert_as_timm(root, tolerance=ONE_LEVEL, **options):
    stock = list(make(timm.data.create_loader, root, **options))
    loader = make(create_loader, root, **options)
    assert len(loader) == len(stock)
    for ours, theirs in zip(loader, stock, strict=True):
        assert type(ours) is type(theirs)
        torch.testing.assert_close(ours[0], theirs[0], atol=tolerance, rtol=0)
        torch.testing.assert_close(ours[1], theirs[1])


def test_the_signature_is_timms():
    assert inspect.signature(create_loader) == inspect.signature(timm.data.create_loader)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"use_prefetcher": False, "crop_mode": "squash"},
        {"crop_mode": "border", "crop_border_pixels": 2, "mean": (0.5,) * 3, "std": (0.5,) * 3},
        {"mean": (0.5,), "std": (0.5,), "input_size": (3, 16, 16)},
        {"img_dtype": torch.float16, "tolerance": 2 * ONE_LEVEL},
        {"is_training": True, "no_aug": True, "re_prob": 1},
        STILL,
    ],
)
def test_batches_are_timms(folder, options, caplog):
    assert_as_timm(folder, **options)
    assert not [record for record in caplog.records if record.name == "feedd"]


def test_labels_and_order_are_natural(tmp_path):
    assert_as_timm(write_images(tmp_path, ["10/1.png", "2/10.png", "2/9.png", "x/2/0.png"]))


@pytest.mark.parametrize("options", [{}, {"num_aug_repeats": 3}, {"is_training": False}])
def test_distributed_samplers(folder, monkeypatch, options):
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 3)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 2)
    assert_as_timm(folder, **STILL | {"distributed": True} | options)


def test_a_multi_epochs_loader_moves_its_sampler_on(folder, monkeypatch):
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 0)
    options = STILL | {"distributed": True, "use_multi_epochs_loader": True}
    loaders = [
        make(create, folder, **options) for create in (create_loader, timm.data.create_loader)
    ]
    ours, theirs = ([[y.tolist() for _, y in loader] for _ in range(2)] for loader in loaders)
    assert ours == theirs
    assert ours[0] != ours[1]


@pytest.mark.parametrize("auto_augment", [None, "rand-m9-mstd0.5-inc1", "v0"])
def test_the_daemon_runs_whole_recipes(folder, auto_augment, caplog):
    options = {"is_training": True, "interpolation": "random", "re_prob": 0.5, "re_mode": "pixel"}
    options |= {"num_workers": 1, "collate_fn": FastCollateMixup(0.8, 1.0, num_classes=5)}
    batches = list(make(create_loader, folder, auto_augment=auto_augment, **options))
    assert [(x.shape, y.shape) for x, y in batches] == [((8, 3, 16, 16), (8, 5))] * 6
    assert not caplog.records


@pytest.mark.parametrize("mode", ["batch", "half"])
def test_mixing_can_be_switched_off_between_epochs(folder, mode):
    def classes_in_a_row():
        targets = torch.cat([targets for _, targets in loader])
        torch.testing.assert_close(targets.min(), torch.tensor(0.02))  # smoothed
        return (targets > 0.021).sum(1).max()

    mixer = FastCollateMixup(mode=mode, num_classes=5)
    loader = make(create_loader, folder, **STILL, collate_fn=mixer)
    assert (loader.mixup_enabled, classes_in_a_row()) == (True, 2)
    loader.mixup_enabled = False
    assert (loader.mixup_enabled, classes_in_a_row()) == (False, 1)


@pytest.mark.parametrize("re_split", [False, True])
def test_erasing_follows_mixing(folder, re_split):
    mixer = FastCollateMixup(50.0, num_classes=5)
    loader = make(create_loader, folder, **STILL, re_prob=1, re_split=re_split, collate_fn=mixer)
    erased = torch.stack([(images == 0).all(1).float().mean((1, 2)) for images, _ in loader])
    assert (erased[:, 4:] > 0.015).all()
    assert ((erased[:, :4] > 0.015) != re_split).all()


def test_only_a_file_that_timm_cannot_read_is_replaced(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    root = shutil.copytree(folder, tmp_path / "copy")
    (root / "class0/09.png").write_bytes(b"nonsense")
    with Image.open(root / "class1/10.png") as image:
        image.save(root / "class1/11.png", "GIF")
        image.convert("F").save(root / "class1/12.png", "TIFF")
        image.save(cut := root / "class1/13.png", "JPEG")
    cut.write_bytes(cut.read_bytes()[:-200])
    assert_as_timm(root)


@pytest.mark.parametrize(
    "options",
    [
        {"auto_augment": "augmix-m3-w2", "re_prob": 0.5},
        {"auto_augment": "augmix-m3-w2", "use_multi_epochs_loader": True},
        {"input_size_choices": [8, 16]},
        {"worker_seeding": lambda worker: 7, "num_workers": 1},
    ],
)
def test_what_the_daemon_lacks_has_timms_draws(folder, options):
    assert_as_timm(folder, is_training=True, **options)


def test_timms_own_prefetcher_resumes_at_the_next_batch(folder):
    def make_grey():
        dataset = ImageDataset(str(folder), input_img_mode="L")
        options = {"num_workers": 0, "device": torch.device("cpu"), "mean": (0.5,), "std": (0.5,)}
        return create_loader(dataset, (1, 16, 16), 8, is_training=True, **options)

    loader, resumed = make_grey(), make_grey()
    list(islice(batches := iter(loader), 2))
    resumed.load_state_dict(loader.state_dict())
    rest = [labels.tolist() for _, labels in batches]
    assert len(rest) == 4 and [labels.tolist() for _, labels in resumed] == rest
