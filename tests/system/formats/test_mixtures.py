"""Mixes of sources by weight."""

import json
import math
import pickle
from dataclasses import replace
from itertools import islice
from random import Random

import numpy as np
import pytest
from loading import AUGMENT, digest, ids, joined, load, ranks, rows
from shards import encoded, write_tar
from token_files import arrow, counting, flat, megatron, npy
from token_rows import EXTRAS, all_rows, delivered

import feedd
from feedd import transforms


@pytest.fixture
def numbers(tmp_path):
    """Makes a source for each size. A row's input is its id in their mix, if none is left out."""

    def make(*sizes):
        paths = [npy(tmp_path / f"{d[0]}+{len(d)}.npy", [d]) for d in counting(sizes, 0)]
        return [feedd.Tokens(path, seq_len=1, shift=False) for path in paths]

    return make


@pytest.fixture
def corpora(tmp_path):
    documents = counting([n * n % 41 for n in range(150)], 10)
    marked = [[*document, 1] for document in documents[100:]]
    options = {"seq_len": 24, "extras": EXTRAS}
    return [
        feedd.Tokens(megatron(tmp_path / "web", documents[:80]), layout="packed", **options),
        feedd.Tokens(
            arrow(tmp_path / "chat", {"ids": documents[80:100]}), layout="padded", **options
        ),
        feedd.Tokens(flat(tmp_path / "code", marked), dtype="uint16", eos_id=1, **options),
    ]


def mix(sources, *weights, **options):
    return feedd.Mix(list(zip(sources, weights, strict=True)), **options)


def drawn(loader, count):
    """The ids of that many rows of numbers(), through as many epochs as it takes."""
    given = []
    while len(given) < count:
        for batch in loader:
            assert np.array_equal(batch["inputs"][:, 0], batch.ids)
            given += batch.ids.tolist()
            if len(given) >= count:
                break
    return np.array(given[:count])


def check_shares(given, parts, weights):
    """The worst run lies between the two rows where a source is furthest ahead and behind."""
    for part, weight in zip(parts, weights, strict=True):
        taken = np.cumsum([0, *((part.start <= given) & (given < part.stop))])
        lead = taken * sum(weights) - np.arange(len(taken)) * weight
        assert np.ptp(lead) < math.ceil(math.log2(len(weights))) * sum(weights), (part, weights)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 16, 33])
def test_shares_hold_in_every_run_of_rows(numbers, count):
    random = Random(count)
    sources = numbers(*random.choices(range(1, 60), k=count))
    for most in (1, 9, 9, 1000):
        weights = [random.randint(1, most) for _ in sources]
        with load(mix(sources, *weights), 128, shuffle=True, seed=most) as loader:
            check_shares(drawn(loader, 3000), loader.dataset.parts, weights)


@pytest.mark.parametrize("position", [10**9, 10**15])
def test_shares_hold_far_on(numbers, position):
    source = mix(numbers(5, 70, 11), 0.6, 0.39, 0.01, endless=True)
    early, late = load(source, 100, shuffle=True), load(source, 50, shuffle=True)
    early.load_state_dict({**early.state_dict(), "position": position})
    late.load_state_dict({**early.state_dict(), "position": position + 777})
    given = drawn(early, 2000)
    check_shares(given, early.dataset.parts, [60, 39, 1])
    assert np.array_equal(drawn(late, 100), given[777:877])


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_source_repeats_no_row_until_it_runs_out(numbers, shuffle):
    loader = load(mix(numbers(20, 31, 20), 3, 2, 3, restart=False), 16, shuffle=shuffle)
    given, orders = drawn(loader, 1000), set()
    assert list(loader.dataset.parts) == [range(20), range(20, 51), range(51, 71)]
    for part in loader.dataset.parts:
        own = given[np.isin(given, part)][: 7 * len(part)].reshape(7, -1) - part.start
        assert (np.sort(own) == np.arange(len(part))).all()
        orders |= set(map(tuple, own))
    assert len(orders) == 21 if shuffle else orders == {tuple(range(20)), tuple(range(31))}


def test_the_seed_shuffles_rows_and_not_turns(numbers):
    source = mix(numbers(40, 40), 5, 3)
    one, other = (drawn(load(source, shuffle=True, seed=seed), 200) for seed in (1, 2))
    assert np.array_equal(one < 40, other < 40) and (one != other).mean() > 0.8


@pytest.mark.parametrize(("epoch_size", "size"), [(None, 37), (10, 10), (100, 100)])
def test_each_epoch_goes_on_where_the_last_ended(numbers, epoch_size, size):
    source = mix(numbers(30, 7), 0.3, 0.7)
    endless = drawn(load(replace(source, endless=True), shuffle=True), 10 * size).tolist()
    loader = load(source, shuffle=True, epoch_size=epoch_size)
    assert (len(loader), len(loader.dataset)) == (math.ceil(size / 8), 37)
    assert ids(loader) + ids(loader) + ids(loader) == endless[: 3 * size]
    loader.set_epoch(9)
    assert ids(loader) == endless[9 * size :]


@pytest.mark.parametrize("epoch_size", [None, 10])
@pytest.mark.parametrize(("shuffle", "restart"), [(False, None), (True, True)])
def test_each_epoch_of_a_mix_in_order_has_the_same_rows(numbers, shuffle, restart, epoch_size):
    source = mix(numbers(30, 7), 0.3, 0.7, restart=restart)
    endless = drawn(load(replace(source, endless=True), shuffle=shuffle), epoch_size or 37).tolist()
    loader = load(source, shuffle=shuffle, epoch_size=epoch_size)
    assert [ids(loader) for _ in range(3)] == [endless] * 3
    going_on = load(replace(source, restart=False), shuffle=shuffle, epoch_size=epoch_size)
    with pytest.raises(feedd.SpecError, match="restart"):
        going_on.load_state_dict(loader.state_dict())


def test_a_mix_of_one_makes_any_dataset_endless(folder):
    loader = load(feedd.Mix([(folder, 1)], endless=True), 20, shuffle=True)
    with pytest.raises(TypeError, match="end"):
        len(loader)
    batches = list(islice(loader, 10))
    assert [len(batch.ids) for batch in batches] == [20] * 10 and loader.epoch == 0
    assert sorted(rows(batches)) == sorted(rows(load(folder)) * 4)
    assert len({tuple(order) for order in np.reshape(ids(batches), (4, 50))}) == 4
    assert loader.dataset.classes == load(folder).dataset.classes
    assert ids(islice(pickle.loads(pickle.dumps(loader)), 1)) == ids([loader.peek()])


def test_an_endless_mix_goes_on_through_a_loop_over_epochs(numbers):
    source = mix(numbers(30, 7), 0.3, 0.7, endless=True)
    loader, given = load(source, shuffle=True), []
    for epoch in range(4):
        loader.set_epoch(epoch)
        given += ids(islice(loader, 3))
    assert given == ids(islice(load(source, shuffle=True), 12)) and loader.epoch == 0


def test_an_endless_mix_has_no_held_out_part(numbers):
    train, _ = feedd.split(mix(numbers(30, 10), 1, 1, endless=True), 9, 1)
    with pytest.raises(feedd.SpecError, match="never end"):
        load(train)


def test_weights_are_shares_and_nest(numbers, tmp_path):
    a, b, c = numbers(9, 14, 5)
    expected = drawn(load(mix([a, b, c], 0.1, 0.3, 0.6), shuffle=True), 500)
    for source in [
        mix([a, b, c], 1, 3, 6),
        mix([a, b, c], *np.array([1e20, 3e20, 6e20])),
        mix([a, tmp_path / "missing", b, c], 10, 0, 30, 60),
        mix([mix([a, b], 5, 15), c], 2, 3),
    ]:
        assert np.array_equal(drawn(load(source, shuffle=True), 500), expected)


def test_a_tiny_weight_takes_no_row_soon(numbers):
    assert (drawn(load(mix(numbers(5, 5, 5), 1e-30, 1, 1e-12), 100), 1000) // 5 != 1).sum() <= 2


def test_the_most_sources(numbers):
    (source,) = numbers(2)
    with load(feedd.Mix([(source, 1)] * 4096), 8192) as loader:
        assert sorted(ids(loader)) == list(range(8192)) and len(loader.dataset.parts) == 4096
    with pytest.raises(feedd.SpecError, match=r"4,?096"):
        len(load(feedd.Mix([(source, 1)] * 4097)))


@pytest.mark.parametrize(
    ("shuffle", "golden"), [(False, "53bf5fe3db8bdb8a"), (True, "0cd337266174bcf4")]
)
@pytest.mark.arm
def test_the_order_is_pinned(numbers, shuffle, golden):
    """Saved states count rows, so a change here makes them resume with other data."""
    source = mix(numbers(50, 3, 17, 200, 9), 0.5, 0.05, 0.15, 0.299, 0.001, restart=False)
    assert digest(drawn(load(source, 64, shuffle=shuffle, seed=7), 5000).tobytes()) == golden


def test_rows_are_their_sources_own(corpora):
    expected = [row for source in corpora for row in all_rows(source)]
    loader = load(mix(corpora, 1, 1, 1), shuffle=True, epoch_size=3 * len(expected))
    given = delivered(loader)
    assert given == [(index, expected[index]) for index, _ in given]
    assert len(dict(given)) == len(expected)


def test_padding_is_weighed_as_the_rows_are(corpora):
    shares = [load(source).stats()["padding_share"] for source in corpora]
    expected = np.average(shares, weights=[5, 3, 2])
    assert load(mix(corpora, 5, 3, 2)).stats()["padding_share"] == pytest.approx(expected)


@pytest.mark.threads
@pytest.mark.parametrize("endless", [False, True])
def test_stopped_at_four_ranks_and_resumed_at_three(start_daemon, corpora, tmp_path, endless):
    def open_rank(source, batch_size, **share):
        return load(source, batch_size, shuffle=True, seed=11, **share)

    def steps(loaders):
        while True:
            yield from zip(*loaders, strict=True)

    def take(loaders, count):
        return delivered(batch for step in islice(steps(loaders), count) for batch in step)

    source = mix(corpora, 0.6, 0.1, 0.3, endless=endless)
    unbroken = take([open_rank(source, 7)], 100)
    before = take(four := ranks(source, 3, 4, open_rank), 15)
    (saved,) = {json.dumps(loader.state_dict()) for loader in four}

    start_daemon("--workers", 3, "--cache-dir", tmp_path / "another cache")
    for loader in (three := ranks(source, 5, 3, open_rank)):
        loader.load_state_dict(json.loads(saved))
    given = before + take(three, 25)
    assert len(given) > 500 and given == unbroken[: len(given)]


def test_a_state_records_what_decides_the_order(corpora):
    web, chat, code = corpora
    loader = load(source := mix(corpora, 0.6, 0.1, 0.3))
    next(steps := iter(loader))
    state = loader.state_dict()
    for other, options, named in [
        (mix(corpora, 0.6, 0.11, 0.29), {}, "weight"),
        (mix(corpora, 0.6, 0.1, 0.3000001), {}, "weight"),
        (source, {"epoch_size": 50}, "epoch"),
        (replace(source, endless=True), {}, "endless|epoch"),
        (mix([web, chat, replace(code, layout="packed")], 0.6, 0.1, 0.3), {}, "layout"),
        (mix([replace(part, seq_len=25) for part in corpora], 0.6, 0.1, 0.3), {}, "seq_len"),
        (mix([code, chat, web], 0.6, 0.1, 0.3), {}, "layout|names"),
        (mix([web, chat], 0.6, 0.1), {}, "sources|weight"),
        (web, {}, "[Mm]ix"),
    ]:
        with pytest.raises(feedd.SpecError, match=named):
            load(other, **options).load_state_dict(state)
    (scaled := load(mix(corpora, 6, 1, 3))).load_state_dict(state)
    assert delivered(scaled) == delivered(steps)


def test_a_substitute_is_from_the_same_source(numbers):
    a, b, c = numbers(30, 10, 30)
    sound = np.array(ids(load(mix([a, b, c], 1, 2, 1), shuffle=True)))
    source = mix([a, replace(b, vocab_size=37), c], 1, 2, 1)
    (batch,) = load(source, 70, shuffle=True, on_error="skip")
    assert np.array_equal(batch.valid, ~np.isin(sound, [37, 38, 39])) and (~batch.valid).sum() > 8
    assert np.array_equal(batch.ids[batch.valid], sound[batch.valid])
    assert np.isin(batch.ids[~batch.valid], range(30, 37)).all()
    assert np.array_equal(batch["inputs"][:, 0], batch.ids)
    with pytest.raises(feedd.DataError, match=r"30\+10\.npy.*37"):
        list(load(source))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seq_len": 25}, "seq_len"),
        ({"shift": False}, "shift"),
        ({"output_dtype": "int32"}, "output_dtype"),
        ({"extras": ["positions"]}, "cu_seqlens"),
    ],
)
def test_unlike_tokens_are_refused_at_open(corpora, change, named):
    with pytest.raises(feedd.SpecError, match=named):
        len(load(mix([corpora[0], replace(corpora[2], **change)], 1, 1)))


def test_refusals(corpora, folder, tmp_path):
    web = corpora[0]
    for sources, options, named in [
        ([], {}, "weight"),
        ([(web, 0)], {}, "weight"),
        ([(web, -1), (web, 2)], {}, "weight"),
        ([(web, math.nan)], {}, "weight"),
        ([web], {}, r"\(source, weight\)"),
        ([(web, 1)], {"sampler": [0, 1]}, "sampler"),
        ([(web, 1), (tmp_path / "missing", 1)], {}, "missing"),
        ([(web, 1), (folder, 1)], {}, str(folder)),
        ([(folder, 1), (web, 1)], {}, "web"),
    ]:
        with pytest.raises(feedd.SpecError, match=named):
            list(load(feedd.Mix(sources), **options))
    with pytest.raises(feedd.SpecError, match="epoch_size"):
        load(feedd.Mix([(web, 1)], endless=True), epoch_size=5).peek()


@pytest.fixture
def shards(tmp_path):
    for shard in range(2):
        samples = [{"jpg": encoded(n, "JPEG"), "cls": b"%d" % n} for n in range(shard, 12, 2)]
        members = [
            (f"{n}.{key}", sample[key]) for n, sample in enumerate(samples) for key in sample
        ]
        write_tar(tmp_path / f"{shard}.tar", members)
    return tmp_path / "*.tar"


@pytest.mark.parametrize(
    "fields", [None, {"x": feedd.Image(key="image;jpg"), "y": feedd.Int(key="label;cls")}]
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_folder_with_shards(folder, shards, fields, order):
    def samples(source, **options):
        batches = load(source, transform=transforms.Resize((9, 9)), **options)
        return [
            (int(index), image.tobytes(), int(label))
            for batch in batches
            for index, image, label in zip(batch.ids, *batch, strict=True)
        ]

    sources = [folder, shards][::order]
    expected = [sample[1:] for source in sources for sample in samples(source)]
    given = samples(mix(sources, 1, 1), shuffle=True, fields=fields, epoch_size=100)
    assert given == [(index, *expected[index]) for index, *_ in given]
    assert len(set(given)) == 62


@pytest.mark.parametrize("endless", [False, True])
def test_draws_are_fresh_each_time_round_and_equal_at_any_world_size(folder, shards, endless):
    source = mix([folder, shards], 1, 4, endless=endless)
    options = {"transform": AUGMENT, "shuffle": True}
    alone = rows(islice(load(source, 12, **options), 5))
    loaders = ranks(source, 4, 3, load, **options)
    assert rows(joined([islice(loader, 5) for loader in loaders])) == alone
    assert len(dict(alone)) == 24 and len(set(alone)) > 50
