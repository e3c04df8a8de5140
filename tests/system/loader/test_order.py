"""Which sample goes where, and that nothing but the spec changes its bytes."""

import numpy as np
import pytest
from loading import augmented, digest, ids, joined, load, numbered, pixels_of, ranks, rows
from PIL import Image

from feedd import transforms


def two_epochs(loader):
    return rows(loader) + rows(loader)


def test_unshuffled_batches_are_the_files_in_order(folder):
    batches = list(load(folder))
    assert [len(batch.ids) for batch in batches] == [8] * 6 + [2]
    assert rows(batches) == [
        (index, pixels_of(path).tobytes()) for index, path in enumerate(sorted(folder.glob("*/*")))
    ]
    assert np.concatenate([labels for _, labels in batches]).tolist() == [
        index // 10 for index in range(50)
    ]


def test_each_seed_and_epoch_has_a_permutation_of_its_own(folder):
    orders = []
    for seed in (0, 1, 2**64 - 1):
        loader = load(folder, shuffle=True, seed=seed)
        orders += [ids(loader), ids(loader)]
    assert all(sorted(order) == list(range(50)) for order in orders)
    assert len(set(map(tuple, orders))) == 6


@pytest.mark.threads
@pytest.mark.parametrize("io", ["uring", "threads"])
@pytest.mark.parametrize("workers", [1, 2, 5])
def test_workers_and_back_ends_change_no_byte(folder, daemon, start_daemon, workers, io):
    expected = two_epochs(augmented(folder))
    if io == "uring" and daemon.status()["engines"][0]["io"] != "uring":
        pytest.skip("io_uring is not allowed on this machine")
    other = start_daemon("--workers", workers, "--io", io)
    loader = augmented(folder)
    assert two_epochs(loader) == expected
    (engine,) = other.status()["engines"]
    assert (engine["workers"], engine["io"]) == (workers, io)


@pytest.mark.parametrize(
    "options", [{"batch_size": 1}, {"batch_size": 64}, {"prefetch": 1}, {"prefetch": 62}], ids=str
)
def test_batch_size_and_prefetch_change_no_byte(folder, options):
    assert two_epochs(augmented(folder, **options)) == two_epochs(augmented(folder))


@pytest.mark.parametrize("pad_last", [False, True])
@pytest.mark.parametrize("world_size", [2, 3])
def test_ranks_joined_are_the_single_process_sequence(folder, world_size, pad_last):
    loaders = ranks(folder, 4, world_size, pad_last=pad_last)
    assert rows(joined(loaders)) + rows(joined(loaders)) == two_epochs(augmented(folder))


# These values are promised to every later release: a change needs a new order version.
@pytest.mark.arm
def test_golden_order(folder):
    loader = load(folder, shuffle=True, seed=7)
    first, second = ids(loader), ids(loader)
    assert first[:6] == [24, 30, 43, 42, 11, 37]
    assert digest(bytes(first + second)) == "48e347caae84c50b"


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (transforms.RandomCrop(16, padding=4), "938bb03ea2d1cb6d"),
        ([transforms.RandomHorizontalFlip(), transforms.RandomVerticalFlip()], "d9ac49467debaa18"),
        (transforms.RandomResizedCrop(16, interpolation="nearest"), "e2f2e2ba381ca89f"),
        (transforms.RandomResizedCrop(16), "f3a04b614848f622"),
        (
            [
                transforms.RandomResizedCrop(56, interpolation="bicubic"),
                transforms.ToTensor(),
                transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
            ],
            "6abc361bbb153369",
        ),
    ],
    ids=["crop", "flips", "boxes", "bilinear", "normalized"],
)
@pytest.mark.arm
def test_golden_draws_and_pixels(folder, transform, expected):
    delivered = two_epochs(augmented(folder, transform=transform))
    assert digest(b"".join(image for _, image in delivered)) == expected


@pytest.mark.parametrize(
    ("batch_size", "options", "last_step"),
    [
        (2, {}, [[8], [9], [None], [None]]),
        (2, {"pad_last": True}, [[8, 9], [None] * 2, [None] * 2, [None] * 2]),
        (2, {"drop_last": True}, [[0, 1], [2, 3], [4, 5], [6, 7]]),
        (3, {}, [[0, 1, 2], [3, 4, 5], [6, 7], [8, 9]]),
        (3, {"pad_last": True}, [[0, 1, 2], [3, 4, 5], [6, 7, 8], [9, None, None]]),
    ],
)
def test_ten_samples_on_four_ranks(tmp_path, batch_size, options, last_step):
    loaders = ranks(numbered(tmp_path, 10), batch_size, 4, make=load, **options)
    batches = joined(loaders)
    assert {len(loader) for loader in loaders} == {len(batches) // 4}
    assert [np.where(batch.valid, batch.ids, None).tolist() for batch in batches[-4:]] == last_step
    for batch in batches:
        assert batch["image"][:, 0, 0, 0].tolist() == batch.ids.tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[0, 1], [2, 3], [4]]),
        ({"drop_last": True}, [[0, 1], [2, 3]]),
        ({"pad_last": True}, [[0, 1], [2, 3], [4, 0]]),
    ],
)
def test_five_samples_in_batches_of_two(tmp_path, options, expected):
    loader = load(numbered(tmp_path, 5), 2, **options)
    for _ in range(2):
        batches = list(loader)
        assert [batch.ids.tolist() for batch in batches] == expected
        assert [len(labels) for _, labels in batches] == list(map(len, expected))
        assert [len(images) for images, _ in batches] == list(map(len, expected))
    assert len(loader) == len(expected)


def test_one_sample_pads_a_batch(tmp_path):
    (batch,) = load(numbered(tmp_path, 1), 3, shuffle=True, pad_last=True)
    assert (batch.ids.tolist(), batch.valid.tolist()) == ([0, 0, 0], [True, False, False])


def test_dropping_every_sample_warns(folder, caplog):
    assert list(load(folder, 64, drop_last=True)) == []
    assert "drop_last leaves no batch" in caplog.text


def test_copies_of_one_image_get_different_crops(tmp_path, start_daemon):
    start_daemon("--workers", 4)
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    for index in range(8):
        Image.fromarray(noise).save(tmp_path / f"{index}.ppm")
    delivered = two_epochs(augmented(tmp_path, 2, shuffle=False))
    assert len({image for _, image in delivered}) == 16
