"""feedd.torch.DataLoader against PyTorch's own, given the same arguments."""

import inspect
import json
import pickle
import shutil
from itertools import islice

import numpy as np
import pytest
import torch
from loading import write_images
from PIL import Image
from torch.utils import data
from torchvision import transforms as v1
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import feedd
from feedd._torch.collating import after_stacking
from feedd.torch import DataLoader

pytestmark = pytest.mark.plain_build_only

PLAIN = v2.Compose([v2.CenterCrop(8), v2.PILToTensor()])
RANDOM = v2.Compose([v2.RandomCrop(8), v2.PILToTensor()])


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
    assert inspect.signature(DataLoader).parameters == inspect.signature(data.DataLoader).parameters


@pytest.mark.parametrize("order", ORDERS)
def test_batches_are_pytorchs(dataset, order, caplog):
    assert_as_stock(ORDERS[order], dataset)
    assert not caplog.records


def test_the_daemon_does_the_work_in_one_stream(dataset, start_daemon, monkeypatch):
    daemon = start_daemon()
    monkeypatch.delattr(Image, "open")
    loader = DataLoader(dataset, 8, True, num_workers=2, persistent_workers=True)
    assert sum(len(images) for _ in range(3) for images, _ in loader) == 150
    assert [stream["samples"] for stream in daemon.status()["engines"][0]["streams"]] == [150]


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


def test_awkward_names_in_a_relative_folder(tmp_path, monkeypatch):
    names = ['.hidden/a,"b".png', "10/ lead;ing.png", "2/new\nline.png", "2/caf\udce9\\x.png"]
    write_images(tmp_path / "set", names)
    monkeypatch.chdir(tmp_path)
    assert_as_stock(ORDERS["sequential"], ImageFolder("set", PLAIN))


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


def test_set_epoch_counts_until_the_first_batch(dataset):
    sampler = data.DistributedSampler(dataset, 2, 0)
    batches = iter(DataLoader(dataset, 8, sampler=sampler))
    sampler.set_epoch(4)
    assert listed(batches) == listed(data.DataLoader(dataset, 8, sampler=sampler))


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


def test_random_python_steps_resume_and_leave_the_global_generator_alone(folder):
    noisy = v2.Compose([PLAIN, lambda image: image + torch.rand(1)])
    loader = DataLoader(ImageFolder(folder, noisy), 8)
    batches = iter(loader)
    first, _ = next(batches)
    state, untouched = loader.state_dict(), torch.get_rng_state()
    rest = listed(batches)
    assert torch.equal(torch.get_rng_state(), untouched)
    assert (first % 1).max() != (torch.tensor(rest[0][0]) % 1).max()
    loader.load_state_dict(state)
    assert listed(loader) == rest


def test_mixing_stays_within_a_batch_samplers_batches(tmp_path):
    dataset = ImageFolder(write_images(tmp_path, [f"{n}/0.png" for n in range(9)]), v1.ToTensor())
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


def test_a_damaged_file_fails_only_its_batch(folder, tmp_path):
    dataset = ImageFolder(shutil.copytree(folder, tmp_path / "copy"), PLAIN)
    expected = listed(data.DataLoader(dataset, 8))
    (tmp_path / "copy/class0/03.ppm").write_bytes(b"P6 nonsense")
    batches = iter(DataLoader(dataset, 8))
    with pytest.raises(feedd.DataError, match=r"03\.ppm"):
        next(batches)
    assert listed(batches) == expected[1:]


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
def test_mixed_labels_match_mixed_images(tmp_path, target_transform, monkeypatch):
    write_images(tmp_path, [f"{label}/0.png" for label in range(7)])  # each filled with its label
    mix = v2.RandomChoice([v2.MixUp(num_classes=7), v2.CutMix(num_classes=7)])
    if target_transform is None:
        monkeypatch.delattr(v2.RandomChoice, "forward")
    dataset = ImageFolder(tmp_path, v1.ToTensor(), target_transform)
    loader = DataLoader(dataset, 4, True, collate_fn=lambda b: mix(*data.default_collate(b)))
    batches = [batch for _ in range(8) for batch in loader]
    images, labels = map(torch.cat, zip(*batches, strict=True))
    torch.testing.assert_close(images.mean((1, 2, 3)) * 255, labels @ torch.arange(7.0))
    assert (labels.max(1).values < 1).sum() > 20


def test_a_mixer_of_the_scripts_own_runs_on_the_batch(folder):
    def mix(images, labels):
        return images.roll(1, 0) * torch.rand(1), labels + 1

    options = {"batch_size": 8, "collate_fn": lambda batch: mix(*data.default_collate(batch))}
    assert_as_stock(
        lambda: options, ImageFolder(folder, v2.Compose([PLAIN, v2.ToDtype(torch.half)]))
    )


def test_images_of_several_sizes_go_to_pytorchs_workers(tmp_path, caplog):
    write_images(tmp_path, ["a/0.png"], (8, 6))
    write_images(tmp_path, ["a/1.png"], (5, 9))
    assert_as_stock(dict, ImageFolder(tmp_path, v2.PILToTensor()))
    late = v2.Compose([lambda image: image.rotate(90), PLAIN])
    assert_as_stock(lambda: {"batch_size": 2, "num_workers": 1}, ImageFolder(tmp_path, late))
    first, second = caplog.messages
    assert "batch_size=1" in first
    assert "<lambda>" in second


class Indexed(ImageFolder):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


def test_refusals_name_their_cause(folder, dataset, caplog):
    for cause, refused, options in [
        ("TensorDataset", data.TensorDataset(torch.ones(3)), {}),
        ("ConcatDataset", dataset + dataset, {}),
        ("__getitem__ of Indexed", data.Subset(Indexed(folder), [0]), {}),
        ("loader=open", ImageFolder(folder, loader=Image.open), {}),
        ("batch_size=None", dataset, {"batch_size": None}),
        ("pin_memory_device", dataset, {"pin_memory_device": "xpu"}),
    ]:
        with pytest.raises(feedd.SpecError, match=cause):
            DataLoader(refused, **options)
    list(DataLoader(dataset, 8, num_workers=1, worker_init_fn=print))
    assert caplog.messages == ["worker_init_fn is not called, since no workers are started"]
