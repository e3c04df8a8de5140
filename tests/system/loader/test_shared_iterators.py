"""Threads that share an iterator, while another saves or closes its loader."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from loading import write_images
from torch.utils.data import RandomSampler
from torchvision.datasets import ImageFolder

import feedd
from feedd.torch import DataLoader

pytestmark = pytest.mark.plain_build_only

COUNT = 200
CROP = feedd.transforms.CenterCrop(4)


def sampled():
    return RandomSampler(range(COUNT), generator=torch.Generator().manual_seed(1))


LOADERS = {
    "Loader": lambda root: feedd.Loader(root, batch_size=3, shuffle=True),
    "sampler": lambda root: feedd.Loader(root, batch_size=3, sampler=sampled()),
    "Python step": lambda root: feedd.Loader(root, batch_size=3, transform=[CROP, lambda x: x]),
    "DataLoader": lambda root: DataLoader(ImageFolder(root, CROP), 3, sampler=sampled()),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("set"), [f"{n:03}/a.png" for n in range(COUNT)])


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def labels(batches):
    return [label for batch in batches for label in batch[1].tolist()]


@pytest.mark.parametrize("kind", LOADERS)
def test_each_sample_comes_once_and_each_state_resumes(root, kind):
    make = LOADERS[kind]
    unbroken, loader = make(root), make(root)
    order = labels(unbroken) + labels(unbroken)
    batches, states = iter(loader), []
    with ThreadPoolExecutor(4) as pool:
        takers = [pool.submit(labels, batches) for _ in range(4)]
        while not all(taker.done() for taker in takers):
            states.append(loader.state_dict())
    assert sorted(label for taker in takers for label in taker.result()) == [*range(COUNT)]

    for state in states[:: len(states) // 5 + 1]:
        resumed = make(root)
        resumed.load_state_dict(state)
        rest = labels(resumed)
        assert rest in (order[COUNT - len(rest) : COUNT], order[COUNT:])


@pytest.mark.parametrize("kind", ["Loader", "sampler"])
def test_closing_stops_the_other_threads(root, kind):
    loader = LOADERS[kind](root)
    batches = iter(loader)
    seen = labels([next(batches)])

    def take():
        try:
            for batch in batches:
                seen.extend(labels([batch]))
        except feedd.SpecError as error:
            assert "closed" in str(error)

    with ThreadPoolExecutor(4) as pool:
        takers = [pool.submit(take) for _ in range(3)]
        loader.close()
    assert [taker.exception() for taker in takers] == [None] * 3
    state = loader.state_dict()
    assert len(set(seen)) == len(seen) == state["epoch"] * COUNT + state["position"]
