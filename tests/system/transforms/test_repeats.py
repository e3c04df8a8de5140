"""Repeated augmentation, against timm's sampler. At whole numbers torchvision's is the same."""

import json

import pytest
from loading import augmented, ids, joined, load, ranks, rows
from timm.data.distributed_sampler import RepeatAugSampler

import feedd

pytestmark = pytest.mark.plain_build_only


@pytest.mark.parametrize(("repeats", "world_size"), [(3, 1), (3, 4), (2.5, 3), (1.1, 2)])
def test_each_rank_gets_the_indices_of_timms_sampler(folder, repeats, world_size):
    for rank in range(world_size):
        sampler = RepeatAugSampler(range(50), world_size, rank, False, repeats, selected_round=16)
        share = {"rank": rank, "world_size": world_size, "epoch_size": len(sampler) * world_size}
        with load(folder, 5, repeats=repeats, **share) as loader:
            assert ids(loader) == list(sampler)
            assert (len(loader), len(loader.sampler)) == (-(-len(sampler) // 5), len(sampler))


def test_repeats_follow_the_shuffled_order_and_have_draws_of_their_own(folder):
    repeated, once = augmented(folder, repeats=3), augmented(folder)
    for _ in range(2):
        got = rows(repeated)
        assert [index for index, _ in got] == [i for i in ids(once) for _ in range(3)][:50]
        assert len(set(got)) == 50


@pytest.mark.parametrize("last", [{}, {"pad_last": True}])
def test_a_state_resumes_at_any_world_size(folder, last):
    whole = rows(augmented(folder, repeats=3))
    before = ranks(folder, 3, 3, repeats=3)
    first = [next(iter(loader)) for loader in before]
    assert [rows([batch]) for batch in first] == [whole[rank:9:3] for rank in range(3)]
    state = json.loads(json.dumps(before[1].state_dict()))
    after = ranks(folder, 5, 4, repeats=3, **last)
    for loader in after:
        loader.load_state_dict(state)
    rest = joined(after)
    assert [rows(rest[rank::4]) for rank in range(4)] == [whole[9 + rank :: 4] for rank in range(4)]
    assert [int(batch.valid.sum()) for batch in rest[-4:]] == [1, 0, 0, 0]


def test_a_state_names_its_repeats_and_is_otherwise_as_ever(folder):
    plain, repeated = augmented(folder), augmented(folder, repeats=2.5)
    assert plain.state_dict() == {**repeated.state_dict(), "extra": ""}
    with pytest.raises(feedd.SpecError, match=r"saved with repeats=2\.5, and this loader has 1"):
        plain.load_state_dict(repeated.state_dict())
    with pytest.raises(feedd.SpecError, match=r"saved with repeats=1, and this loader has 2\.5"):
        repeated.load_state_dict(plain.state_dict())


def test_an_epoch_may_be_longer_than_the_dataset(folder):
    loader = load(folder, 40, repeats=2, epoch_size=104)
    assert ids(loader) == [position // 2 % 50 for position in range(104)]
    assert len(loader.dataset) == 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 0}, "repeats must be from 1"),
        ({"repeats": float("nan")}, "repeats must be from 1"),
        ({"repeats": "3"}, "repeats must be a number"),
        ({"epoch_size": 0}, "epoch_size must be at least 1"),
        ({"repeats": 3, "sampler": [1, 2]}, "a sampler sets the order itself"),
    ],
)
def test_mistakes_are_named(folder, options, message):
    with pytest.raises(feedd.SpecError, match=message):
        len(load(folder, **options))
