"""The rules for passes and ranks."""

import logging
import random
from itertools import islice

import pytest
from loading import augmented, ids, load, numbered, place, rows

import feedd


@pytest.fixture
def epoch_of(folder):
    def rows_of(epoch):
        loader = augmented(folder)
        loader.set_epoch(epoch)
        return rows(loader)

    return rows_of


def test_each_pass_is_the_next_epoch_however_the_last_ended(folder, epoch_of):
    loader = augmented(folder)
    assert rows(loader) == epoch_of(0)
    assert rows(islice(loader, 2)) == epoch_of(1)[:16]
    assert rows(islice(loader, len(loader))) == epoch_of(2)
    assert loader.epoch == 2
    assert rows(loader) == epoch_of(3)
    assert loader.epoch == 4


def test_a_pass_binds_at_its_first_next(folder, epoch_of):
    loader = augmented(folder)
    iter(loader)
    iterator = iter(loader)
    loader.set_epoch(5)
    assert rows(iterator) == epoch_of(5)
    assert rows(loader) == epoch_of(6)


def test_set_epoch_leaves_the_pass_under_way_alone(folder, epoch_of):
    loader = augmented(folder)
    iterator = iter(loader)
    first = next(iterator)
    loader.set_epoch(9)
    assert rows([first, *iterator]) == epoch_of(0)
    assert rows(loader) == epoch_of(9)


def test_set_epoch_is_everywhere_and_may_be_repeated(folder, epoch_of):
    loader = augmented(folder)
    for holder in (loader, loader.sampler, loader.batch_sampler.sampler):
        holder.set_epoch(3)
        holder.set_epoch(3)
        assert rows(loader) == epoch_of(3)


def test_older_iterators_raise(folder):
    loader = load(folder)
    older, newer = iter(loader), iter(loader)
    next(older)
    next(newer)
    with pytest.raises(feedd.SpecError, match="out of date"):
        next(older)
    assert ids(newer) == list(range(8, 50))
    assert next(newer, None) is None


def test_len_is_always_the_full_epoch(folder):
    loader = load(folder)
    iterator = iter(loader)
    next(iterator)
    loader.load_state_dict(loader.state_dict())
    assert (len(loader), len(iter(loader)), len(loader.sampler)) == (7, 7, 50)
    assert len(list(loader)) == 6


def test_peek_gives_a_copy_and_moves_nothing(folder, epoch_of):
    loader = augmented(folder)
    loader.peek()["image"][:] = 0
    assert rows([loader.peek()]) == epoch_of(0)[:8]
    assert (place(loader), loader.stats()["batches"]) == ((0, 0), 0)
    assert rows(loader) == epoch_of(0)


def test_a_closed_loader_says_so_and_keeps_its_state(folder):
    with load(folder) as loader:
        iterator = iter(loader)
        next(iterator)
    loader.close()
    for use in (loader.peek, lambda: next(iterator), lambda: list(loader), loader.stats):
        with pytest.raises(feedd.SpecError, match="closed"):
            use()
    assert place(loader) == (0, 8)


class Model:
    """The rules, for 50 samples in batches of 8."""

    def __init__(self):
        self.start(0)

    def start(self, epoch, position=0, loaded=None):
        self.epoch, self.position, self.loaded = epoch, position, loaded
        self.bound, self.chosen, self.just_chosen = False, None, False

    def following(self):
        return self.epoch + 1 if self.chosen is None else self.chosen

    def new_pass(self):
        if self.bound:
            self.start(self.following())

    def next(self):
        self.bound, self.loaded, self.just_chosen = True, None, False
        if self.position == 50:
            return self.new_pass()
        given = self.peek()
        self.position = min(self.position + 8, 50)
        return given

    def peek(self):
        return (self.following(), 0) if self.position == 50 else (self.epoch, self.position)

    def set_epoch(self, epoch):
        if self.bound:
            self.chosen, self.just_chosen = epoch, epoch != self.epoch
        elif self.loaded and self.loaded[0] == epoch:
            self.start(*self.loaded, self.loaded)
        else:
            self.start(epoch, 0, self.loaded)

    def save(self):
        return (self.chosen, 0) if self.just_chosen else (self.epoch, self.position)


@pytest.mark.threads
@pytest.mark.parametrize("own_indices", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_random_calls_agree_with_a_model(folder, seed, own_indices):
    order = {"shuffle": False, "sampler": range(49, -1, -1)} if own_indices else {}
    reference, epochs = augmented(folder, 50, **order), []

    def rows_at(epoch, position):
        while len(epochs) <= epoch:
            epochs.append(rows(reference))
        return epochs[epoch][position : position + 8]

    chance = random.Random(seed)
    loader, model = augmented(folder, prefetch=1 + seed, **order), Model()
    iterator, states, held = None, [loader.state_dict()], []
    for call in chance.choices(
        ["next", "break", "set_epoch", "peek", "save", "load", "release"],
        [20, 1, 2, 3, 3, 1, 1],
        k=500,
    ):
        if call == "next":
            if iterator is None:
                iterator = iter(loader)
                model.new_pass()
            batch, expected = next(iterator, None), model.next()
            assert (batch is None) == (expected is None)
            if batch is None:
                iterator = None
            else:
                held.append((batch, expected))
        elif call == "break":
            iterator = None
        elif call == "set_epoch":
            epoch = chance.randrange(3)
            loader.set_epoch(epoch)
            model.set_epoch(epoch)
        elif call == "peek" and not (own_indices and model.position == 50):
            assert rows([loader.peek()]) == rows_at(*model.peek())
        elif call == "save":
            states.append(loader.state_dict())
        elif call == "load":
            state, iterator = chance.choice(states), None
            loader.load_state_dict(state)
            saved = state["epoch"], state["position"]
            model.start(*saved, saved)
        assert place(loader) == model.save()
        while len(held) > (0 if call == "release" else 6):
            batch, expected = held.pop(chance.randrange(len(held)))
            assert rows([batch]) == rows_at(*expected)


def test_ranks_come_from_the_environment_at_first_use(folder, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "feedd")
    loaders = load(folder, 1), load(folder, 1)
    monkeypatch.setenv("RANK", "11")
    monkeypatch.setenv("WORLD_SIZE", "25")
    assert [ids(loader) for loader in loaders] == [[11, 36]] * 2
    assert caplog.text.count("rank 11 of 25") == 1
    assert ids(load(folder, world_size=1)) == list(range(50))
    assert ids(load(folder, 1, rank=3)) == [3, 28]
    with pytest.raises(feedd.SpecError, match="pass rank="):
        list(load(folder, world_size=4))


def test_a_loader_opened_before_its_ranks_were_known_follows_them(folder, monkeypatch):
    loader = load(folder, 5)
    loader.set_epoch(3)
    assert len(loader) == 10
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert ids([loader.peek()]) == [5, 6, 7, 8, 9]
    assert (len(loader), len(loader.sampler), loader.epoch) == (5, 25, 3)


def test_only_batches_need_the_rank(folder, monkeypatch):
    """Lightning starts its ranks with $WORLD_SIZE alone, and scripts size their model first."""
    monkeypatch.setenv("WORLD_SIZE", "2")
    loader = load(folder, 5)
    assert (len(loader.dataset.classes), len(loader)) == (5, 5)
    loader.load_state_dict({**loader.state_dict(), "position": 40})
    for use in (loader.peek, lambda: next(iter(loader))):
        with pytest.raises(feedd.SpecError, match="rank is unknown"):
            use()
    monkeypatch.setenv("RANK", "1")
    assert ids(loader) == [45, 46, 47, 48, 49]


def test_nonsense_in_the_environment_is_named(folder, monkeypatch):
    monkeypatch.setenv("RANK", "first")
    with pytest.raises(feedd.SpecError, match=r"\$RANK is 'first'"):
        list(load(folder))


def test_no_rank_waits_for_another(folder):
    loader = load(folder, 5, rank=1, world_size=5)
    assert [ids(loader) for _ in range(3)] == [[5, 6, 7, 8, 9, 30, 31, 32, 33, 34]] * 3


@pytest.mark.parametrize(("seed", "warned"), [(0, False), (1, True)])
def test_differing_seeds_warn(tmp_path, caplog, seed, warned):
    options = {"shuffle": True, "world_size": 2, "name": tmp_path.name}
    with (
        load(numbered(tmp_path, 4), rank=0, seed=0, **options) as first,
        load(tmp_path, rank=1, seed=seed, **options) as second,
    ):
        assert len(first) == len(second)
    assert ("rank 1 has seed 1 but rank 0 has seed 0" in caplog.text) == warned
    assert bool(caplog.text) == warned
