"""feedd.torch.DataLoader against PyTorch's own, given the same arguments."""

import functools
import inspect
import json
import logging
import pickle
import signal
from itertools import islice

import numpy as np
import pytest
import torch
from daemons import feedctl
from loading import write_images
from PIL import Image, ImageFile, ImageOps
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import DatasetFolder, ImageFolder
from torchvision.datasets import folder as folder_module
from torchvision.io import decode_image
from torchvision.transforms import v2

import feedd
from feedd._torch.collating import after_stacking
from feedd.torch import DataLoader

pytestmark = pytest.mark.plain_build_only

PLAIN = v2.Compose([v2.CenterCrop(8), v2.PILToTensor()])
RANDOM = v2.Compose([v2.RandomCrop(8), v2.PILToTensor()])
FLOATS = v1.Compose([v1.CenterCrop(4), v1.ToTensor()])


@pytest.fixture(autouse=True)
def reasons_are_logged(caplog):
    """So a test that finds no record knows that the daemon did all the work."""
    caplog.set_level(logging.INFO, "feedd")
    caplog.handler.addFilter(lambda record: not record.getMessage().startswith("rank "))


@pytest.fixture
def dataset(folder):
    return ImageFolder(folder, PLAIN)


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def listed(batches):
    return [
        [part.tolist() if torch.is_tensor(part) else part for part in batch] for batch in batches
    ]


def assert_as_stock(make_arguments, dataset, passes=2):
    """Also that both leave the global generator in one state, so that a script goes on alike."""
    outcomes = []
    for cls in data.DataLoader, DataLoader:
        torch.manual_seed(5)
        loader = cls(dataset, **make_arguments())
        outcomes.append(([listed(loader) for _ in range(passes)], len(loader), torch.rand(1)))
    assert outcomes[0] == outcomes[1]


ORDERS = {
    "sequential": lambda: {"batch_size": 8},
    "shuffled": lambda: {"batch_size": 8, "shuffle": True, "drop_last": True},
    "generator": lambda: {"batch_size": 8, "shuffle": True, "generator": seeded(1)},
    "weighted": lambda: {"batch_size": 7, "sampler": data.WeightedRandomSampler(range(50), 70)},
    "distributed": lambda: {"batch_size": 4, "sampler": data.DistributedSampler(range(50), 3, 1)},
    "list": lambda: {"batch_size": 2, "sampler": [9, 9, -1, torch.tensor(4), 0]},
    "varied": lambda: {"batch_sampler": [[1, 2, 3], [40], [*range(9, 20)], [7, 8], [0, 5, 6]]},
    "too few": lambda: {"batch_size": 64, "drop_last": True},
}


def test_the_signature_is_pytorchs():
    *shared, cache, on_error, name = inspect.signature(DataLoader).parameters.values()
    assert shared == [*inspect.signature(data.DataLoader).parameters.values()]
    assert (cache.default, on_error.default, name.default) == (None, "raise", None)


@pytest.mark.parametrize("order", ORDERS)
def test_batches_are_pytorchs(dataset, order, caplog):
    assert_as_stock(ORDERS[order], dataset)
    assert not caplog.records


def test_the_daemon_does_the_work_in_one_stream(dataset, start_daemon):
    daemon = start_daemon()
    loader = DataLoader(dataset, 8, True, num_workers=2, persistent_workers=True)
    assert sum(len(images) for _ in range(3) for images, _ in loader) == 150
    assert [stream["samples"] for stream in daemon.status()["engines"][0]["streams"]] == [150]


@pytest.mark.parametrize("name", [None, "train"])
def test_operators_see_the_name_epoch_and_rank(dataset, folder, daemon, monkeypatch, name):
    monkeypatch.setenv("PMI_RANK", "2")
    monkeypatch.setenv("PMI_SIZE", "3")
    sampler = data.DistributedSampler(dataset, 3, 2) if name else None
    loader = DataLoader(data.Subset(dataset, range(50)), 8, sampler=sampler, name=name)
    for epoch in range(2):
        if sampler:
            sampler.set_epoch(epoch + 6)
        list(loader)
    shown = feedctl("status").stdout.rpartition("  stream ")[2]
    assert f" {name or f'ImageFolder({folder})'}: {folder}\n" in shown
    assert "rank 2 of 3" in shown and f"epoch       {7 if sampler else 1}\n" in shown


def test_the_cache_is_the_daemons(dataset, daemon):
    loader = DataLoader(dataset, 10, cache="decoded", name="cached")
    assert listed(loader) == listed(loader)
    (stream,) = (stream for stream in daemon.streams() if stream["name"] == "cached")
    assert stream["cache_hits"] == 50


def test_subsets_of_subsets(dataset):
    part, _ = data.random_split(dataset, [0.8, 0.2], seeded(0))
    assert_as_stock(ORDERS["shuffled"], data.Subset(part, torch.arange(3, 30)))


@pytest.mark.parametrize(
    "target_transform", [lambda label: label * 0.5, str, lambda label: torch.eye(5)[label]]
)
def test_target_transforms(folder, target_transform):
    assert_as_stock(ORDERS["shuffled"], ImageFolder(folder, PLAIN, target_transform))


@pytest.mark.parametrize("relabel", [lambda label: -3 - label, lambda label: label / 4])
def test_edited_samples(dataset, relabel):
    dataset.samples = [(path, relabel(label)) for path, label in dataset.samples[::-3]] * 2
    assert_as_stock(ORDERS["shuffled"], dataset)


def test_edits_between_passes_count(dataset):
    ours, stock = DataLoader(dataset, 8), data.DataLoader(dataset, 8)
    assert listed(ours) == listed(stock)
    dataset.samples[3] = (dataset.samples[40][0], 77)
    assert listed(ours) == listed(stock)
    dataset.transform = v2.Compose([v2.CenterCrop(3), v2.PILToTensor()])
    assert listed(ours) == listed(stock)


def test_awkward_names_in_a_relative_folder(tmp_path, monkeypatch, caplog):
    names = ['.hidden/a,"b".png', "10/ lead;ing.png", "2/new\nline.png", "2/caf\udce9\\x.png"]
    names += ["2/0.png", "2/0.png ", "2/1\r.png"]
    write_images(tmp_path / "set", names)
    monkeypatch.chdir(tmp_path)
    assert_as_stock(ORDERS["sequential"], ImageFolder("set", PLAIN, is_valid_file=bool))
    assert not caplog.records


def test_a_list_of_files_is_checked(dataset, tmp_path):
    DataLoader(dataset, 8).save_spec(tmp_path / "spec.json")
    (path,) = tmp_path.glob("*.files")
    whole = path.read_bytes()
    assert len(feedd.Loader(path, batch_size=1).dataset) == 50
    for damaged in whole[:12], whole[:-1], whole + b"x\0", whole[:8] + b"\xff" * 8 + whole[16:]:
        path.write_bytes(damaged)
        with pytest.raises(feedd.DataError, match="damaged list of files"):
            feedd.Loader(path, batch_size=1).peek()


def test_a_cache_folder_that_cannot_be_written(dataset, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDD_CACHE_DIR", str(tmp_path / "file"))
    assert_as_stock(ORDERS["sequential"], dataset)


def test_the_seed_and_the_rank_decide_the_draws(folder, monkeypatch):
    def passes(seed, **options):
        torch.manual_seed(seed)
        loader = DataLoader(ImageFolder(folder, RANDOM), 25, **options)
        return listed(loader), listed(loader)

    first, second = passes(0)
    assert passes(0) == (first, second)
    assert second != first != passes(1)[0]
    assert passes(1, generator=seeded(0)) == passes(2, generator=seeded(0))
    lasting = passes(0, num_workers=1, persistent_workers=True)
    assert lasting[0] != lasting[1]
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    other = passes(0)[0]
    assert other != first
    assert [labels for _, labels in other] == [labels for _, labels in first]  # not sharded


def test_without_workers_set_epoch_counts_until_the_first_batch(dataset):
    sampler = data.DistributedSampler(dataset, 2, 0)
    batches = iter(DataLoader(dataset, 8, sampler=sampler))
    sampler.set_epoch(4)
    assert listed(batches) == listed(data.DataLoader(dataset, 8, sampler=sampler))


def test_loaders_that_are_seeded_alike_before_iter_are_paired(dataset, caplog):
    def orders(cls):
        passes = []
        for _ in range(2):
            torch.manual_seed(1)
            passes.append(iter(cls(dataset, 50, shuffle=True, num_workers=1)))
        return [next(batches)[1].tolist() for batches in passes]

    assert orders(DataLoader) == orders(data.DataLoader)
    assert not caplog.records


def test_passes_may_overlap_or_be_left(dataset):
    loader, expected = DataLoader(dataset, 8), listed(data.DataLoader(dataset, 8))
    next(iter(loader))
    for one, other in zip(loader, loader, strict=True):
        assert listed([one, other]) == [expected.pop(0)] * 2
    assert not expected
    assert listed(pickle.loads(pickle.dumps(loader))) == listed(loader)


@pytest.mark.parametrize("order", ["shuffled", "generator", "weighted", "distributed", "varied"])
def test_resume_is_exact(folder, order):
    def make(seed):
        torch.manual_seed(seed)
        return DataLoader(ImageFolder(folder, RANDOM), **ORDERS[order]())

    loader = make(0)
    if order == "distributed":
        loader.sampler.set_epoch(3)
    batches = iter(loader)
    listed(islice(batches, 2))
    state = json.loads(json.dumps(loader.state_dict()))
    expected = listed(batches) + listed(loader)
    resumed = make(1)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    assert listed(resumed) + listed(resumed) == expected


def test_a_state_between_passes_goes_on_with_persistent_workers(folder):
    def make():
        options = {"generator": seeded(1), "num_workers": 1, "persistent_workers": True}
        return DataLoader(ImageFolder(folder, RANDOM), 8, True, **options)

    loader, resumed = make(), make()
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert listed(resumed) == listed(loader)


def test_mixing_stays_within_a_batch_samplers_batches(tmp_path):
    dataset = ImageFolder(write_images(tmp_path, [f"{n}/0.png" for n in range(9)]), FLOATS)
    mix = v2.MixUp(alpha=50.0, num_classes=9)

    def make(sampler):
        return DataLoader(
            dataset, batch_sampler=sampler, collate_fn=lambda b: mix(*data.default_collate(b))
        )

    def partners(loader):
        return [sorted(set(labels.nonzero()[:, 1].tolist())) for _, labels in loader]

    varied = [[0, 1, 2, 3], [4, 5], [6, 7, 8]]
    assert partners(make(varied)) == varied

    loader, resumed = (make(data.BatchSampler(range(9), 4, False)) for _ in range(2))
    list(islice(batches := iter(loader), 2))
    resumed.load_state_dict(loader.state_dict())
    assert partners(resumed) == partners(batches) == [[8]]
    _, labels = next(iter(resumed))
    assert (labels.max(1).values < 1).all()


def test_a_state_at_the_last_batch_or_of_another_epoch_gives_a_whole_pass(dataset):
    loader = DataLoader(dataset, 8, sampler=data.DistributedSampler(dataset, 1, 0))
    states = [loader.state_dict() for _ in loader]
    loader.load_state_dict(states[-1])
    assert len(list(loader)) == 7
    loader.load_state_dict(states[2])
    loader.sampler.set_epoch(1)
    assert len(list(loader)) == 7
    with pytest.raises(feedd.SpecError, match="had 50 samples, and this one has 2"):
        DataLoader(data.Subset(dataset, [0, 1])).load_state_dict(states[0])
    with pytest.raises(feedd.SpecError, match="not what DataLoader"):
        loader.load_state_dict({"version": 1})


def test_16_bit_images_are_clipped_as_pillow_does(tmp_path):
    (tmp_path / "a").mkdir()
    Image.fromarray(np.arange(0, 640, 40, dtype=np.uint16).reshape(4, 4)).save(tmp_path / "a/0.png")
    dataset = ImageFolder(tmp_path, PLAIN)
    assert torch.equal(next(iter(DataLoader(dataset)))[0][0], dataset[0][0])


def test_any_collate_fn_gets_the_samples(folder):
    def collate(samples):
        return [[type(image).__name__, image.tobytes(), label] for image, label in samples]

    dataset = ImageFolder(folder, v2.CenterCrop(5))
    assert_as_stock(lambda: {"batch_size": 8, "collate_fn": collate}, dataset)


def test_a_mixing_collate_fn_is_recognised_only_if_it_does_nothing_else():
    mix = v2.MixUp(num_classes=5)

    def unpacking(samples):
        """A comment changes nothing."""
        x, y = data.default_collate(samples)
        return mix(x, y)

    def swapping(samples):
        x, y = data.default_collate(samples)
        return mix(y, x)

    assert after_stacking(lambda batch: mix(*data.default_collate(batch))) is mix
    assert after_stacking(unpacking) is mix
    assert after_stacking(swapping) is None
    assert after_stacking(lambda batch: mix(*data.default_collate(batch[::2]))) is None
    assert after_stacking(lambda batch: mix(*data.default_convert(batch))) is None


@pytest.mark.parametrize("target_transform", [None, int], ids=["daemon", "trainer"])
def test_mixed_labels_match_mixed_images(tmp_path, target_transform, caplog):
    write_images(tmp_path, [f"{label}/0.png" for label in range(7)])  # each filled with its label
    mix = v2.RandomChoice([v2.MixUp(num_classes=7), v2.CutMix(num_classes=7)])
    dataset = ImageFolder(tmp_path, FLOATS, target_transform)
    loader = DataLoader(dataset, 4, True, collate_fn=lambda b: mix(*data.default_collate(b)))
    batches = [batch for _ in range(8) for batch in loader]
    images, labels = map(torch.cat, zip(*batches, strict=True))
    torch.testing.assert_close(images.mean((1, 2, 3)) * 255, labels @ torch.arange(7.0))
    assert (labels.max(1).values < 1).sum() > 20
    assert bool(caplog.records) == bool(target_transform)


def test_a_mixer_of_the_scripts_own_runs_on_the_batch(folder):
    def mix(images, labels):
        return images.roll(1, 0) * torch.rand(1), labels + 1

    options = {"batch_size": 8, "collate_fn": lambda batch: mix(*data.default_collate(batch))}
    assert_as_stock(
        lambda: options, ImageFolder(folder, v2.Compose([PLAIN, v2.ToDtype(torch.half)]))
    )


def test_images_of_several_sizes_go_to_pytorch(tmp_path, caplog):
    write_images(tmp_path, ["a/0.png"], (8, 6))
    write_images(tmp_path, ["a/1.png"], (5, 9))
    assert_as_stock(dict, ImageFolder(tmp_path, v2.PILToTensor()))
    assert "one size" in caplog.text


def patch(owner, name, make):
    """Replaces a function with what `make` makes of it."""
    return lambda monkeypatch, step: monkeypatch.setattr(owner, name, make(getattr(owner, name)))


def inverting(function):
    return functools.wraps(function)(lambda *arguments: ImageOps.invert(function(*arguments)))


PATCHES = {
    "pil_loader": patch(folder_module, "pil_loader", inverting),
    "__getitem__": patch(DatasetFolder, "__getitem__", lambda get: lambda *a: (get(*a)[0], 9)),
    "a functional": patch(v1.functional, "center_crop", inverting),
    "a class's forward": patch(v1.CenterCrop, "forward", inverting),
    "Pillow's convert": patch(Image.Image, "convert", inverting),
    "a step's forward": lambda _, step: setattr(step, "forward", ImageOps.flip),
    "a hook": lambda _, step: step.register_forward_hook(lambda *a: ImageOps.flip(a[2])),
}


@pytest.mark.parametrize("name", PATCHES)
def test_patches_and_hooks_run(folder, monkeypatch, name):
    step = v1.RandomHorizontalFlip(0)
    nested = v1.RandomApply([step], 1)
    dataset = ImageFolder(folder, v1.Compose([v1.CenterCrop(8), nested, v1.PILToTensor()]))
    loader = DataLoader(dataset, 25)
    unpatched = listed(loader)
    PATCHES[name](monkeypatch, step)
    assert listed(loader) == listed(data.DataLoader(dataset, 25)) != unpatched


LANCZOS = v1.Resize((9, 9), v1.InterpolationMode.LANCZOS)
NOT_NATIVE = {
    "Lanczos": {"transform": v1.Compose([LANCZOS, v1.ToTensor()])},
    "late jitter": {"transform": v1.Compose([FLOATS, v1.Normalize(0.5, 0.5), v1.ColorJitter(0.5)])},
    "decode_image": {"transform": v1.RandomCrop(4), "loader": decode_image},
    "Python step": {"transform": v2.Compose([RANDOM, lambda image: image + torch.rand(1)])},
}


@pytest.mark.parametrize("name", NOT_NATIVE)
def test_what_the_daemon_lacks_has_pytorchs_pixels_and_draws(tmp_path, name):
    write_images(tmp_path, [f"{n % 2}/{n}.png" for n in range(20)], (9, 9))
    assert_as_stock(ORDERS["shuffled"], ImageFolder(tmp_path, **NOT_NATIVE[name]))


def test_a_transform_that_ends_in_pillow_raises_as_in_pytorch(folder):
    with pytest.raises(TypeError, match="default_collate"):
        next(iter(DataLoader(ImageFolder(folder, v1.CenterCrop(4)))))


def outcomes(loader):
    """Each batch of a loop that goes on after errors."""
    batches, seen = iter(loader), []
    while len(seen) < 99:
        try:
            seen += listed([next(batches)])
        except StopIteration:
            break
        except Exception as error:
            seen.append(type(error).__name__)
    return seen


@pytest.fixture
def twelve(tmp_path):
    return ImageFolder(write_images(tmp_path, [f"{n:02}/a.png" for n in range(12)]), PLAIN)


def failing_sampler():
    yield from [[0], [1]]
    raise KeyError


@pytest.mark.parametrize(
    "make_batches",
    [
        lambda: [[0, 1], [3, 4, 2], [5], [6, 7, 8], [9, 10, 11]],
        lambda: [[0, 1, 3], [5], [2, 6], [7, 8], [9, 10, 11]],
        lambda: [[0, 1, 3], [2]],
        lambda: [[0, 1], [], [3, 12], [4, 5]],
        lambda: [["a"], iter([6, 7]), [8]],
        failing_sampler,
    ],
)
@pytest.mark.parametrize("is_missing", [False, True])
def test_an_error_is_pytorchs_and_loses_only_its_batch(
    twelve, tmp_path, caplog, make_batches, is_missing
):
    damaged = tmp_path / "02/a.png"
    damaged.unlink() if is_missing else damaged.write_bytes(b"junk")
    ours, stock = (
        cls(twelve, batch_sampler=make_batches()) for cls in (DataLoader, data.DataLoader)
    )
    assert outcomes(ours) == outcomes(stock)
    assert "the rest of this pass" not in caplog.text


def test_a_missing_file_matters_only_if_it_is_picked(twelve, tmp_path, caplog):
    (tmp_path / "11/a.png").unlink()
    assert_as_stock(lambda: {"batch_size": 4, "sampler": range(11)}, twelve)
    assert not caplog.records
    assert outcomes(DataLoader(twelve, sampler=[11])) == ["FileNotFoundError"]
    with pytest.raises(feedd.DataError) as raised:
        list(DataLoader(twelve, sampler=[11]))
    assert isinstance(error := raised.value, FileNotFoundError)
    assert error.path == error.filename == f"{tmp_path}/11/a.png"
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert f"{tmp_path}/11/a.png: " in caplog.text and "line" not in caplog.text


def test_pillow_reads_what_the_daemon_will_not(twelve, tmp_path, monkeypatch, caplog):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    noise.save(cut := tmp_path / "01/a.png", "JPEG")
    cut.write_bytes(cut.read_bytes()[:-40])
    noise.save(tmp_path / "05/a.png", "GIF")
    noise.save(tmp_path / "09/a.png", "PCX")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_as_stock(ORDERS["generator"], twelve, passes=1)
    assert_as_stock(lambda: {"batch_size": 2}, twelve, passes=1)
    assert "Python loads a batch" in caplog.text and "the rest of this pass" not in caplog.text


def test_workers_take_over_if_pillow_is_often_needed(twelve, tmp_path, caplog):
    for number in range(1, 12):
        Image.new("RGB", (8, 8), (number,) * 3).save(tmp_path / f"{number:02}/a.png", "PCX")
    (tmp_path / "07/a.png").write_bytes(b"junk")
    expected = outcomes(data.DataLoader(twelve))
    assert outcomes(DataLoader(twelve, num_workers=1)) == expected
    assert caplog.text.count("the rest of this pass") == 1
    loader, resumed = DataLoader(twelve), DataLoader(twelve)
    list(islice(loader, 6))
    resumed.load_state_dict(loader.state_dict())
    assert outcomes(resumed) == expected[6:]


@pytest.mark.parametrize("transform", [PLAIN, feedd.transforms.CenterCrop(4)])
def test_skipping_on_the_native_path(twelve, tmp_path, caplog, transform):
    (tmp_path / "02/a.png").write_bytes(b"junk")
    twelve.transform = transform
    images, labels = next(iter(DataLoader(twelve, 4, on_error="skip")))
    assert labels.tolist() == images[:, 0, 2, 2].tolist() == [0, 1, 3, 3]
    assert "skipped sample 2" in caplog.text


def test_without_a_daemon_the_script_runs_and_is_told_once(folder, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(tmp_path / "file"))
    monkeypatch.setattr("feedd._recording.iterators._has_warned", False)
    assert_as_stock(ORDERS["shuffled"], ImageFolder(folder, RANDOM))
    (warning,) = caplog.messages
    assert "without the daemon" in warning


def test_a_pass_goes_on_if_the_daemon_is_lost_for_good(dataset, start_daemon, caplog, monkeypatch):
    daemon = start_daemon()
    monkeypatch.setattr("feedd._recording.iterators._has_warned", False)
    batches = iter(DataLoader(dataset, 2, num_workers=1, timeout=1))
    first = listed([next(batches)])
    daemon.expects_faults = True
    daemon.end(signal.SIGKILL)
    assert first + listed(batches) == listed(data.DataLoader(dataset, 2))
    assert "without the daemon" in caplog.text
