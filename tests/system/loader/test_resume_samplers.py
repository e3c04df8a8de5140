"""States of loaders with a sampler: each resumes exactly, or is refused."""

import io
import itertools
import json
import random
import sys
from itertools import islice

import numpy as np
import pytest
import torch
from loading import write_images
from torch.utils import data
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import feedd
from feedd.torch import DataLoader

pytestmark = pytest.mark.plain_build_only

COUNT = 60
PLAIN = v2.Compose([v2.CenterCrop(4), v2.PILToTensor()])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("set"), [f"{n:03}/a.png" for n in range(COUNT)])


@pytest.fixture(params=["Loader", "DataLoader", "any dataset"])
def make(request, root):
    def make_loader(sampler, batch_size=4):
        if request.param == "Loader":
            return feedd.Loader(root, batch_size=batch_size, sampler=sampler)
        is_native = request.param == "DataLoader"
        dataset = ImageFolder(root, PLAIN) if is_native else [(0, n) for n in range(COUNT)]
        return DataLoader(dataset, batch_size, sampler=sampler)

    return make_loader


@pytest.fixture
def become(monkeypatch):
    def become_rank(rank, world_size):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", str(world_size))

    return become_rank


def labels(batches):
    return [label for batch in batches for label in batch[1].tolist()]


def seed_globals(seed):
    for seed_generator in torch.manual_seed, np.random.seed, random.seed:
        seed_generator(seed)


def stored(state):
    torch.save(json.loads(json.dumps(state)), file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def cut(loader, batches=3, passes=1):
    """The state after so many whole passes and batches, and the iterator that goes on."""
    for _ in range(passes):
        list(loader)
    iterator = iter(loader)
    list(islice(iterator, batches))
    return stored(loader.state_dict()), iterator


def resumed(state, loader):
    loader.load_state_dict(state)
    return loader


class Shuffling:
    def __init__(self, generator=None):
        self.generator = generator

    def __iter__(self):
        order = [*range(COUNT)]
        (self.generator or random).shuffle(order)
        return iter(order)


class Counting:
    def __init__(self):
        self._calls = 0

    def __iter__(self):
        self._calls += 1
        return iter(Shuffling(random.Random(self._calls)))


class CountingFromTheClass(Counting):
    _calls = 0

    def __init__(self):
        pass


class DrawingLate:
    def __iter__(self):
        return (np.random.randint(COUNT) for _ in range(COUNT))


class Wrapping:
    def __init__(self, sampler):
        self._sampler = sampler

    def __iter__(self):
        return iter(self._sampler)


class Unrepeatable:
    def __iter__(self):
        return iter(Shuffling(random.SystemRandom()))


SAMPLERS = {
    "global torch": lambda: data.RandomSampler(range(COUNT)),
    "global random": Shuffling,
    "global NumPy, an index at a time": DrawingLate,
    "torch": lambda: data.SubsetRandomSampler(range(COUNT), torch.Generator()),
    "Random": lambda: Shuffling(random.Random()),
    "Generator": lambda: Shuffling(np.random.default_rng()),
    "RandomState": lambda: Shuffling(np.random.RandomState()),
    "counter": Counting,
    "counter that starts in the class": CountingFromTheClass,
    "wrapped": lambda: Wrapping(Shuffling(np.random.default_rng())),
}


@pytest.mark.parametrize("batches", [0, 3, 14])
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_the_rest_and_the_next_pass_are_exact(make, sampler, batches):
    seed_globals(0)
    loader = make(SAMPLERS[sampler]())
    state, iterator = cut(loader, batches)
    expected = labels(iterator), labels(loader)
    seed_globals(1)
    loader = resumed(state, make(SAMPLERS[sampler]()))
    assert stored(loader.state_dict()) == state
    assert (labels(loader), labels(loader)) == expected


def test_a_state_from_before_the_first_pass_is_exact(make):
    loader = make(SAMPLERS["global torch"]())
    state, expected = stored(loader.state_dict()), labels(loader)
    assert labels(resumed(state, make(SAMPLERS["global torch"]()))) == expected


@pytest.mark.parametrize("caller", ["on_save_checkpoint", "_state_dicts"])
def test_a_state_that_an_unknown_lightning_saved_is_refused(make, monkeypatch, caller):
    monkeypatch.setitem(sys.modules, "pytorch_lightning", sys)
    later_version = {"__name__": "pytorch_lightning.loops.fit_loop"}
    exec(f"def {caller}(self, loader): return loader.state_dict()", later_version)
    state = later_version[caller](object(), make(Counting()))
    with pytest.raises(feedd.SpecError, match="this version of Lightning"):
        resumed(stored(state), make(Counting()))


def test_a_resumed_run_resumes_again(make):
    loader = make(Counting())
    state, iterator = cut(loader)
    expected = labels(iterator)[8:], labels(loader)
    state, _ = cut(resumed(state, make(Counting())), batches=2, passes=0)
    loader = resumed(state, make(Counting()))
    assert (labels(loader), labels(loader)) == expected


def test_a_sampler_that_does_not_repeat_itself_resumes_only_between_passes(make):
    loader = make(Unrepeatable())
    state, iterator = cut(loader)
    refusing = resumed(state, make(Unrepeatable()))
    for _ in range(2):
        with pytest.raises(feedd.SpecError, match="did not repeat its order"):
            labels(refusing)
    labels(iterator)
    assert sorted(labels(resumed(loader.state_dict(), make(Unrepeatable())))) == [*range(COUNT)]


def test_an_iterator_goes_on_in_a_later_pass_and_cannot_go_back(make):
    loader = make(itertools.cycle(range(47)))
    labels(islice(loader, 5))
    state, iterator = cut(loader, passes=0)
    expected = labels(islice(iterator, 9))
    assert labels(islice(resumed(state, make(itertools.cycle(range(47)))), 9)) == expected
    with pytest.raises(feedd.SpecError, match="cannot go back"):
        loader.load_state_dict(state)


@pytest.mark.parametrize("batch_size", [1, 7, 64])
def test_another_batch_size_gets_the_rest(make, batch_size):
    state, iterator = cut(make(Counting()))
    assert labels(resumed(state, make(Counting(), batch_size))) == labels(iterator)


def test_another_world_size_is_exact_or_refused(make, become):
    def sharded(rank, world_size, **options):
        become(rank, world_size)
        return make(data.DistributedSampler(range(COUNT), world_size, rank, **options))

    state, _ = cut(sharded(0, 2), passes=0)
    order = [*data.DistributedSampler(range(COUNT), 1, 0)]
    for rank in range(3):
        assert labels(resumed(state, sharded(rank, 3))) == order[24 + rank :: 3]
    with pytest.raises(feedd.SpecError, match="24 samples do not divide among 5 ranks"):
        resumed(state, sharded(0, 5))
    with pytest.raises(feedd.SpecError, match="seed, shuffle or dataset"):
        resumed(state, sharded(1, 2, seed=1))

    become(0, 2)
    state, _ = cut(make(Counting()))
    become(0, 4)
    with pytest.raises(feedd.SpecError, match="inside an epoch at world size 2"):
        resumed(state, make(Counting()))


SEEDED_APART = {
    "global": lambda rank: data.WeightedRandomSampler([1] * COUNT, COUNT),
    "global random": lambda rank: Shuffling(),
    "Generator": lambda rank: Shuffling(np.random.default_rng(rank)),
}


@pytest.mark.parametrize("sampler", SEEDED_APART)
def test_a_rank_that_is_seeded_apart_finds_its_place_from_rank_0s_state(make, become, sampler):
    def start(rank):
        become(rank, 2)
        seed_globals(rank)
        return make(SEEDED_APART[sampler](rank))

    state, _ = cut(start(0), passes=2)
    loader = start(1)
    _, iterator = cut(loader, passes=2)
    expected = labels(iterator), labels(loader)
    loader = resumed(state, start(1))
    assert (labels(loader), labels(loader)) == expected


def test_rank_0s_state_is_refused_if_other_code_drew_from_the_generator(make, become):
    become(0, 2)
    seed_globals(0)
    loader = make(data.RandomSampler(range(COUNT)))
    torch.rand(1)
    state, _ = cut(loader)
    become(1, 2)
    seed_globals(1)
    loader = make(data.RandomSampler(range(COUNT)))
    with pytest.raises(feedd.SpecError, match="each rank save and load its own state"):
        loader.load_state_dict(state)
    assert sorted(labels(loader)) == [*range(COUNT)]


def test_a_loaders_position_can_be_edited_or_stepped_back(root):
    def make():
        return feedd.Loader(root, batch_size=4, sampler=Shuffling(np.random.default_rng()))

    loader = make()
    first = list(loader)
    iterator = iter(loader)
    second = [next(iterator) for _ in range(3)]
    state, before = loader.state_dict(), loader.state_dict(before=first[-1])
    second += iterator
    for position in 0, 5, 55:
        assert labels(resumed(state | {"position": position}, make())) == labels(second)[position:]
    loader = resumed(before, make())
    assert (labels(loader), labels(loader)) == (labels(first[-1:]), labels(second))


def test_a_load_drops_what_a_peek_read(root):
    saved, loader = (feedd.Loader(root, batch_size=4, sampler=SAMPLERS["Random"]()) for _ in "ab")
    saved.peek(), loader.peek()
    assert labels(resumed(saved.state_dict(), loader)) == labels(saved)


def test_a_custom_batch_sampler_must_be_the_same(root):
    def make(size):
        batches = [*data.BatchSampler(range(COUNT), size, False)]
        return DataLoader(ImageFolder(root, PLAIN), batch_sampler=batches)

    with pytest.raises(feedd.SpecError, match="did not repeat its order"):
        labels(resumed(cut(make(4))[0], make(5)))


def test_an_unseeded_split_is_refused(root):
    def make(seed):
        torch.manual_seed(seed)
        return DataLoader(data.random_split(ImageFolder(root, PLAIN), [40, 20])[0], 4)

    with pytest.raises(feedd.SpecError, match="Subset has other indices"):
        labels(resumed(cut(make(0))[0], make(1)))


def add_noise(image):
    return image + torch.rand(1) + np.random.rand() + random.random()


def test_python_draws_resume_in_a_loader(root):
    def make():
        return feedd.Loader(root, batch_size=10, transform=[PLAIN, add_noise])

    state, iterator = cut(make(), passes=0)
    expected = [batch[0].tolist() for batch in iterator]
    assert [batch[0].tolist() for batch in resumed(state, make())] == expected


@pytest.mark.parametrize("kind", ["Loader", "timm"])
def test_mixing_stops_at_the_next_batch_and_stays_off(root, kind):
    from timm.data import FastCollateMixup, create_dataset

    from feedd.timm import create_loader

    def make():
        mixer = FastCollateMixup(mixup_alpha=50.0, label_smoothing=0, num_classes=COUNT)
        if kind == "Loader":
            return feedd.Loader(root, batch_size=4, batch_transform=mixer), mixer
        options = {"collate_fn": mixer, "device": torch.device("cpu"), "is_training": True}
        return create_loader(create_dataset("", str(root)), (3, 4, 4), 4, **options), mixer

    def is_mixed(batches):
        return bool(next(batches)[1].max() < 1)

    loader, mixer = make()
    batches = iter(loader)
    assert is_mixed(batches)
    mixer.mixup_enabled = False
    assert not is_mixed(batches)
    loader = resumed(stored(loader.state_dict()), make()[0])
    assert not loader.mixup_enabled and not is_mixed(iter(loader))


def test_lightning_goes_on_with_a_new_loader_for_each_epoch(make, tmp_path):
    import lightning

    class Model(lightning.LightningModule):
        def train_dataloader(self):
            return make(SAMPLERS["global torch"](), 30)

        def configure_optimizers(self):
            return None

        def training_step(self, batch, number):
            seen.extend(batch[1].tolist())

    def fit(epochs, start=None):
        seed_globals(0)
        options = {"barebones": True, "accelerator": "cpu", "reload_dataloaders_every_n_epochs": 1}
        trainer = lightning.Trainer(max_epochs=epochs, **options)
        trainer.fit(Model(), ckpt_path=start)
        trainer.save_checkpoint(tmp_path / f"{epochs}.ckpt")

    seen = []
    fit(3)
    fit(1)
    fit(3, tmp_path / "1.ckpt")
    assert seen[3 * COUNT :] == seen[: 3 * COUNT]
