"""feedd.torch.DataLoader against PyTorch's own, on datasets that PyTorch itself must run."""

import json
import multiprocessing
import random
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils import data

import feedd
from feedd.torch import DataLoader

pytestmark = pytest.mark.plain_build_only

COUNT = 12


class Noisy(data.Dataset):
    """Shows its key, a draw from each global generator, and what it knows of its worker."""

    mark = 0

    def __len__(self):
        return COUNT

    def __getitem__(self, key):
        worker = data.get_worker_info()
        draws = [torch.rand(1).item(), np.random.rand(), random.random()]
        return {
            "key": key,
            "draws": draws,
            "worker": [worker.id, worker.seed] if worker else [],
            "mark": self.mark,
        }


class Batched(Noisy):
    def __getitems__(self, keys):
        return [self[key] | {"batch": len(keys)} for key in keys]


class Stream(data.IterableDataset):
    def __iter__(self):
        return (Noisy()[key] for key in range(5))


class Eager:
    """A batch sampler that draws in `iter`, which PyTorch calls twice if it has workers."""

    def __iter__(self):
        return iter(np.random.permutation(COUNT).reshape(-1, 2))


def mark_dataset(worker):
    data.get_worker_info().dataset.mark = worker + 1


def seed_globals(seed):
    for seed_generator in torch.manual_seed, np.random.seed, random.seed:
        seed_generator(seed)


def shuffled(**options):
    return {"batch_size": 2, "shuffle": True} | options


CASES = {
    "map": lambda: (Noisy(), shuffled(worker_init_fn=mark_dataset)),
    "__getitems__": lambda: (Batched(), shuffled(batch_size=5, generator=torch.Generator())),
    "no batches": lambda: (Noisy(), shuffled(batch_size=None)),
    "keys": lambda: (
        Noisy(),
        {"batch_size": 2, "sampler": ["a", "b", ("c", 1.5)], "collate_fn": list},
    ),
    "eager sampler": lambda: (Noisy(), {"batch_sampler": Eager()}),
    "tensors": lambda: (
        data.TensorDataset(torch.arange(5)) + data.TensorDataset(torch.arange(3)),
        shuffled(),
    ),
    "iterable": lambda: (Stream(), {"batch_size": 2}),
    "DataPipe": lambda: (
        data.datapipes.iter.IterableWrapper(range(9)).shuffle().sharding_filter(),
        {},
    ),
}
WORKERS = {
    "none": {},
    "two": {"num_workers": 2},
    "persistent": {"num_workers": 1, "persistent_workers": True},
}


@pytest.mark.parametrize(
    "case, workers",
    [(case, workers) for case in CASES for workers in ("none", "two")]
    + [(case, "persistent") for case in ("map", "eager sampler")],
)
def test_batches_and_draws_are_pytorchs(case, workers, caplog):
    def run(cls):
        seed_globals(0)
        dataset, options = CASES[case]()
        loader, seen = cls(dataset, **options, **WORKERS[workers]), []
        for _ in range(2):
            batches = iter(loader)
            seen += [type(batches).__name__, Noisy()[0]]
            seen += [(batch, Noisy()[0]) for batch in batches]  # a model draws too
        return repr(seen)

    assert run(DataLoader) == run(data.DataLoader)
    assert not caplog.records


def test_workers_end_with_their_iterator():
    before = {*multiprocessing.active_children()}
    loader = DataLoader[dict](Noisy(), num_workers=1)
    next(iter(loader))
    assert {*multiprocessing.active_children()} == before


def keys(batches):
    return [repr(batch["key"] if isinstance(batch, dict) else batch[0]["key"]) for batch in batches]


def cut(loader, count):
    batches = iter(loader)
    return [*islice(batches, count)], json.loads(json.dumps(loader.state_dict())), batches


@pytest.mark.parametrize(
    "case, workers, count",
    [(case, "none", count) for case in ("no batches", "keys", "eager sampler") for count in (0, 1)]
    + [("map", "two", 2), ("eager sampler", "two", 0), ("__getitems__", "persistent", 1)],
)
def test_the_keys_resume_and_the_draws_are_fresh(case, workers, count):
    def make():
        seed_globals(0)
        dataset, options = CASES[case]()
        return DataLoader(dataset, **options, **WORKERS[workers])

    loader = make()
    taken, state, batches = cut(loader, count)
    expected = keys(batches), keys(loader)
    loader = make()
    loader.load_state_dict(state)
    rest = list(loader)
    assert (keys(rest), keys(loader)) == expected
    if taken and case != "keys":
        assert repr(taken[0]["draws"]) not in [repr(batch["draws"]) for batch in rest]


class FirstIsSlow(data.Dataset):
    def __init__(self):
        self.may_go_on = multiprocessing.Event()

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        assert index > 0 or self.may_go_on.wait(30)
        return index


def test_batches_that_came_early_do_not_come_again():
    dataset = FirstIsSlow()
    taken, state, _workers = cut(DataLoader(dataset, 2, num_workers=2, in_order=False), 2)
    dataset.may_go_on.set()
    loader = DataLoader(dataset, 2)
    loader.load_state_dict(state)
    more, state, _ = cut(loader, 1)
    loader.load_state_dict(state)
    assert more[0].tolist() == [0, 1]
    assert sorted(torch.cat([*taken, *more, *loader]).tolist()) == [*range(COUNT)]
    with pytest.raises(feedd.SpecError, match="batch size"):
        DataLoader(dataset, 3).load_state_dict(state)


class Raising(data.Dataset):
    def __init__(self, error, bad):
        self.error, self.bad = error, bad

    def __len__(self):
        return COUNT

    def __getitem__(self, key):
        if key in self.bad:
            raise self.error
        return key


@pytest.mark.parametrize("error, next_index", [(OSError, 2), (KeyboardInterrupt, 1)])
def test_a_failed_batch_is_lost_and_an_interrupted_one_is_not(error, next_index):
    loader, resumed = DataLoader(Raising(error, [1])), DataLoader(range(COUNT))
    with pytest.raises(error):
        list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert next(iter(resumed)).item() == next_index


def test_any_map_style_dataset_can_skip(caplog):
    def samples(dataset, **options):
        return next(iter(DataLoader(dataset, 3, on_error="skip", collate_fn=list, **options)))

    assert samples(Raising(OSError, [0, 1, 11]), sampler=[0, 5, 11]) == [2, 5, 2]
    assert samples(data.Subset(Raising(OSError, [1]), range(3))) == [0, 2, 2]
    assert samples({"a": 1, "c": 3}, sampler="abc") == [1, 1, 3]
    assert "skipped sample 'b': KeyError" in caplog.text
    assert samples(Noisy(), num_workers=1, worker_init_fn=mark_dataset)[0]["mark"] == 1
    with pytest.raises(ZeroDivisionError):
        samples(Raising(ZeroDivisionError, range(COUNT)))


def test_options_without_effect_say_so(caplog):
    assert (
        len([*DataLoader(range(3), cache="decoded"), *DataLoader(Stream(), on_error="skip")]) == 8
    )
    assert ["no effect" in message for message in caplog.messages] == [True, True]
    with pytest.raises(feedd.SpecError, match="on_error"):
        DataLoader(range(3), on_error="ignore")


def test_frameworks_keep_the_options():
    from lightning.pytorch.utilities.data import _update_dataloader

    from feedd.accelerate import Accelerator

    loader = DataLoader(Raising(OSError, [0]), 4, on_error="skip", name="train")
    for made in _update_dataloader(loader, range(COUNT)), Accelerator(cpu=True).prepare(loader):
        assert (made.feedd_name, next(iter(made)).tolist()) == ("train", [1, 1, 2, 3])


@pytest.mark.parametrize("case", ["map", "iterable", "DataPipe"])
def test_accelerate_takes_any_loader(case):
    from feedd.accelerate import Accelerator

    def run(cls):
        seed_globals(0)
        dataset, options = CASES[case]()
        accelerator = Accelerator(cpu=True)
        loader = accelerator.prepare(cls(dataset, **options))
        return repr([*loader, *accelerator.skip_first_batches(loader, 1)])

    assert run(DataLoader) == run(data.DataLoader)


@pytest.mark.parametrize("case", ["map", "iterable"])
def test_lightning_trains_as_with_pytorch_and_resumes(case, tmp_path, caplog):
    import lightning

    class Model(lightning.LightningModule):
        def configure_optimizers(self):
            return None

        def training_step(self, batch, number):
            self.seen.append(batch)
            if (self.current_epoch, number) == (1, 1):
                self.trainer.save_checkpoint(tmp_path / "middle.ckpt")

    def fit(cls, start=None):
        seed_globals(0)
        dataset, options = CASES[case]()
        model = Model()
        model.seen = []
        trainer = lightning.Trainer(max_epochs=2, barebones=True, accelerator="cpu")
        trainer.fit(model, cls(dataset, **options, num_workers=1), ckpt_path=start)
        return model.seen

    stock, whole = fit(data.DataLoader), fit(DataLoader)
    assert repr(whole) == repr(stock)
    rest = keys(fit(DataLoader, tmp_path / "middle.ckpt"))
    if case == "map":
        assert rest == keys(whole)[8:]
    else:
        assert rest[0] == keys(whole)[0] and "holds no position" in caplog.text
