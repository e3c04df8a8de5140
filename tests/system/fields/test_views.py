"""Image fields on one column share a read and a decode, which changes no pixel."""

import numpy as np
import pytest
from loading import load
from members import npy, write_tar
from test_seek_tables import COUNT, cache, photo, write_folder  # noqa: F401 (a fixture)

import feedd
from feedd import transforms as T

GLOBAL = [T.RandomResizedCrop(32, scale=(0.4, 1)), T.RandomHorizontalFlip(), T.ToTensor()]
LOCAL = [T.RandomResizedCrop(12, scale=(0.02, 0.05)), T.RandomGrayscale(0.5), T.GaussianBlur(3)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("photos"), map(photo, range(COUNT)))


def views(chains, key="image"):
    return {f"view{n}": feedd.Image(key=key, transform=chain) for n, chain in enumerate(chains)}


def whole_pass(source, fields, epoch=0):
    """With a sampler, no later epoch is begun."""
    with load(source, COUNT, fields=fields, sampler=range(COUNT)) as loader:
        loader.set_epoch(epoch)
        return next(iter(loader)), loader.stats()


def alone(source, fields, name, epoch=0):
    """The other fields keep their places, which their draws depend on, but are not images."""
    others = {other: feedd.Bytes(key=fields[name].key) for other in fields}
    return whole_pass(source, {**others, name: fields[name]}, epoch)[0][name]


@pytest.mark.threads
def test_each_of_dinos_views_is_what_it_would_be_alone(photos):
    fields = views([GLOBAL] * 2 + [LOCAL] * 8)
    for epoch in range(2):
        batch = whole_pass(photos, fields, epoch)[0]
        assert len({view.tobytes() for view in batch}) == 10
        for name in ("view0", "view1", "view2", "view9"):
            assert np.array_equal(batch[name], alone(photos, fields, name, epoch))


@pytest.mark.usefixtures("cache")
def test_only_the_rows_under_the_crops_are_read_and_only_once(photos):
    fields, size = views([LOCAL] * 2), sum(path.stat().st_size for path in photos.iterdir())
    first, before = whole_pass(photos, fields, 1)
    again, after = whole_pass(photos, fields, 1)
    assert before["bytes_read"] <= size and after["bytes_read"] < 0.7 * size
    assert all(map(np.array_equal, first, again))


def test_large_raw_and_differently_turned_views(tmp_path):
    images = [np.random.default_rng(0).integers(0, 256, (700, 900, 3), np.uint8)] * 2
    shard = write_tar(tmp_path / "a.tar", npy=[*map(npy, images)])
    fields = views([T.RandomVerticalFlip(1), T.CenterCrop(2)], "npy")
    fields["turned"] = feedd.Image(key="npy", exif_transpose=True)
    flipped, middle, whole = load(shard, 2, fields=fields).peek()
    assert np.array_equal(whole, np.transpose(images, (0, 3, 1, 2)))
    assert np.array_equal(flipped, whole[:, :, ::-1])
    assert np.array_equal(middle, whole[:, :, 349:351, 449:451])


def test_an_error_names_its_view_and_damage_is_skipped_in_all(tmp_path):
    root = write_folder(tmp_path, [photo(0, 40), photo(1, 30), photo(2, 40)[:400]])
    with pytest.raises(feedd.SpecError, match=r"001\.jpg: view 'view1': images of unequal size"):
        load(root, 2, fields=views([T.CenterCrop(8), None])).peek()
    batch = load(root, 3, fields=views([T.CenterCrop(8)] * 2), on_error="skip").peek()
    assert batch.valid.tolist() == [True, True, False] and np.array_equal(*batch)
