"""sampler=: the caller's own indices."""

import io
import itertools
import pickle
from itertools import islice

import numpy as np
import pytest
import torch
from loading import AUGMENT, ids, load, place, rows
from torch.utils.data import BatchSampler, DistributedSampler

import feedd


class Resumable(DistributedSampler):
    def state_dict(self):
        return {"epoch": self.epoch}


def distributed(rank=1, world_size=2, kind=DistributedSampler):
    return kind(range(50), num_replicas=world_size, rank=rank)


def indices_of(epoch):
    sampler = distributed()
    sampler.set_epoch(epoch)
    return list(sampler)


def sampled(folder, sampler, **options):
    return load(folder, 4, sampler=sampler, transform=AUGMENT, rank=1, world_size=2, **options)


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor, iter])
def test_indices_come_as_given_and_are_not_sharded(folder, kind):
    batches = list(sampled(folder, kind([49, 3, 3, 0, 17])))
    assert [batch.ids.tolist() for batch in batches] == [[49, 3, 3, 0], [17]]
    assert batches[0]["label"].tolist() == [4, 0, 0, 0]
    assert not np.array_equal(*batches[0]["image"][1:3])


@pytest.mark.parametrize(
    ("options", "count", "valid"),
    [
        ({}, 6, [4, 2]),
        ({}, 16, [4] * 4),
        ({}, 0, []),
        ({"drop_last": True}, 6, [4]),
        ({"pad_last": True}, 6, [4, 2]),
    ],
)
def test_the_last_batch(folder, options, count, valid):
    loader = sampled(folder, range(count), **options)
    for _ in range(2):
        batches = list(loader)
        assert [batch.valid.sum() for batch in batches] == valid
        assert not options or all(len(batch.ids) == 4 for batch in batches)
    assert len(loader) == len(valid)


@pytest.mark.parametrize("kind", [DistributedSampler, Resumable])
@pytest.mark.parametrize("called_on", ["sampler", "loader", "loader.sampler"])
def test_set_epoch_on_either_object(folder, called_on, kind):
    sampler = distributed(kind=kind)
    loader = sampled(folder, sampler)
    holder = {"sampler": sampler, "loader": loader, "loader.sampler": loader.sampler}[called_on]
    for epoch in (0, 1, 7, 7, 2):
        holder.set_epoch(epoch)
        reference = sampled(folder, indices_of(epoch))
        reference.set_epoch(epoch)
        assert rows(loader) == rows(reference)
    assert (loader.sampler.num_replicas, len(loader.sampler)) == (2, 25)


@pytest.mark.parametrize("kind", [DistributedSampler, Resumable])
def test_epochs_advance_when_no_one_sets_them(folder, kind):
    loader = sampled(folder, distributed(kind=kind))
    assert [ids(loader) for _ in range(3)] == [indices_of(epoch) for epoch in range(3)]


@pytest.mark.parametrize("kind", [DistributedSampler, Resumable])
def test_a_look_at_one_batch_does_not_overrule_the_script(folder, kind):
    """Else a rank that looked would shuffle differently from the others for the whole run."""
    sampler = distributed(kind=kind)
    loader = sampled(folder, sampler)
    next(iter(loader))
    for epoch in range(3):
        sampler.set_epoch(epoch)
        assert ids(loader) == indices_of(epoch)


def test_an_epoch_set_once_is_where_counting_starts(folder):
    sampler = distributed()
    loader = sampled(folder, sampler)
    loader.peek()
    sampler.set_epoch(5)
    assert [ids(loader), ids(loader)] == [indices_of(5), indices_of(6)]
    loader.peek()
    assert place(loader) == (7, 0)


def test_a_samplers_own_state_still_loads_in_torch(folder):
    sampler, checkpoint = distributed(kind=Resumable), io.BytesIO()
    loader = sampled(folder, sampler)
    loader.set_epoch(2)
    loader.peek()
    torch.save(sampler.state_dict(), checkpoint)
    assert torch.load(io.BytesIO(checkpoint.getvalue()), weights_only=True) == {"epoch": 2}


def test_a_peek_shows_what_a_random_sampler_then_gives(folder):
    loader = sampled(folder, torch.utils.data.RandomSampler(range(50)))
    first = rows([loader.peek()])
    delivered = rows(loader)
    assert delivered[:4] == first
    assert sorted(index for index, _ in delivered) == list(range(50))


def test_an_endless_sampler_is_read_only_a_little_ahead(folder):
    counter = itertools.count()
    loader = sampled(folder, (index % 50 for index in counter))
    assert ids(islice(loader, 30)) == [index % 50 for index in range(120)]
    assert next(counter) <= 120 + 4 * 4
    with pytest.raises(TypeError, match="no length"):
        len(loader)


@pytest.mark.parametrize("script_sets_epoch", [False, True])
def test_resume(folder, script_sets_epoch):
    loader = sampled(folder, distributed())
    loader.set_epoch(3)
    iterator = iter(loader)
    next(iterator), next(iterator)
    state, pickled = loader.state_dict(), pickle.dumps(loader)
    expected = rows(iterator) + rows(loader)

    sampler = distributed()
    loader, copy = sampled(folder, sampler), pickle.loads(pickled)
    loader.load_state_dict(state)
    if script_sets_epoch:
        sampler.set_epoch(3)
    assert rows(loader) + rows(loader) == expected
    assert rows(copy) + rows(copy) == expected


@pytest.mark.parametrize("world_size", [1, 4])
def test_a_distributed_sampler_resumes_at_another_world_size(folder, world_size):
    loader = sampled(folder, distributed())
    next(iter(loader))
    state, whole = loader.state_dict(), list(distributed(0, 1))
    loader = load(folder, sampler=distributed(0, world_size), rank=0, world_size=world_size)
    loader.load_state_dict(state)
    assert ids(loader) == whole[8::world_size]


def test_resume_far_into_an_endless_sampler(folder):
    loader = load(folder, 4, sampler=itertools.cycle(range(47)))
    loader.load_state_dict({**loader.state_dict(), "position": 3_000_000})
    assert ids(islice(loader, 2)) == [index % 47 for index in range(3_000_000, 3_000_008)]
    assert place(loader) == (0, 3_000_008)


def test_a_distributed_samplers_draws_ignore_the_world_size(folder):
    def delivered(rank, world_size):
        share = {"rank": rank, "world_size": world_size}
        return rows(load(folder, sampler=distributed(**share), transform=AUGMENT, **share))

    whole = delivered(0, 1)
    assert [delivered(0, 2), delivered(1, 2)] == [whole[0::2], whole[1::2]]


@pytest.mark.parametrize(
    ("sampler", "named"),
    [
        ([0, 50], "index 50, but the dataset has 50"),
        ([-1], "index -1"),
        ([2**70], "single dataset indices"),
        ([1.0], "single dataset indices"),
        (BatchSampler(range(8), 2, False), "single dataset indices"),
        (5, "iterable of indices"),
    ],
)
def test_bad_indices(folder, sampler, named):
    with pytest.raises(feedd.SpecError, match=named):
        list(sampled(folder, sampler))


def test_a_sampler_excludes_shuffle(folder):
    with pytest.raises(feedd.SpecError, match="leave shuffle off"):
        list(sampled(folder, [0], shuffle=True))


def test_an_interrupted_sampler_loses_no_index(folder):
    class Interrupted:
        interruptions = 1

        def __iter__(self):
            for index in range(50):
                if index == 30 and self.interruptions:
                    self.interruptions -= 1
                    raise KeyboardInterrupt
                yield index

    iterator, batches = iter(sampled(folder, Interrupted())), []
    with pytest.raises(KeyboardInterrupt):
        for batch in iterator:
            batches.append(batch)
    assert ids([*batches, *iterator]) == list(range(50))
