"""Nothing stale is served when files change, and no batch is lost when a mount misbehaves."""

import errno
import os
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from shards import write_tar
from torchvision.datasets import ImageFolder

import feedd
import feedd.torch
from feedd._text.versions import file_version

LONG = 10_010  # a listing that is kept, and not compared with each file


@pytest.fixture
def paths(server, tmp_path):
    """One folder: where to write it, and where the mount shows it."""
    (server.files / tmp_path.name).mkdir()
    return server.files / tmp_path.name, server.mount / tmp_path.name


def write_labels(path, labels, suffixes=("cls", "other")):
    cells = [{"cls": b"%d" % label, "other": b"9"} for label in labels]
    write_tar(path, [(f"{n}.{key}", row[key]) for n, row in enumerate(cells) for key in suffixes])
    return path


def label_loader(path):
    # By default, batches this small are made so far ahead that a whole epoch is ready.
    return feedd.Loader(path, batch_size=2, fields={"cls": feedd.Int()}, staging=False, prefetch=3)


def labels_of(batches):
    return [label for batch in batches for label in batch["cls"].tolist()]


def write_image(path, level, side=2):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (side, side), (level,) * 3).save(path)


def write_long_folder(folder):
    write_image(folder / "filler.ppm", 1)
    for number in range(LONG):
        os.link(folder / "filler.ppm", folder / f"filler{number}.ppm")


def test_a_rewrite_within_one_whole_second_outdates_the_index(server, paths):
    local, remote = paths
    with server.keeping_whole_seconds():
        time.sleep(1.02 - time.time() % 1)
        write_labels(local / "a.tar", [1, 2])
        with label_loader(remote / "a.tar") as loader:
            assert labels_of(loader) == [1, 2]
        write_labels(local / "a.tar", [3, 4], ("other", "cls"))
        with label_loader(remote / "a.tar") as loader:
            assert labels_of(loader) == [3, 4]


@pytest.mark.plain_build_only
def test_a_rewrite_within_one_whole_second_changes_a_text_files_version(server, paths):
    local, remote = paths
    with server.keeping_whole_seconds():
        (local / "a.txt").write_text("old")
        before = file_version(remote / "a.txt")
        (local / "a.txt").write_text("new")
        assert file_version(remote / "a.txt") != before


def test_a_running_loader_bears_chmod_and_links_but_no_replacement(tmp_path):
    path = write_labels(tmp_path / "a.tar", range(8))
    with label_loader(path) as loader:
        path.chmod(0o440)
        os.link(path, tmp_path / "link")
        assert labels_of(loader) == labels_of(loader) == [*range(8)]
        replacement = write_labels(tmp_path / "new", range(8), ("other", "cls"))
        shutil.copystat(path, replacement)
        replacement.replace(path)
        with pytest.raises(feedd.DataError, match="since it was listed"):
            for _ in range(5):  # past what was prefetched
                assert labels_of(loader) == [*range(8)]


@pytest.mark.parametrize("kind", ["folder", "manifest"])
def test_a_file_of_a_long_listing_is_mended_in_place(tmp_path, kind):
    source = folder = tmp_path / "images"
    write_long_folder(folder)
    (folder / "a.ppm").write_bytes(b"junk")
    if kind == "manifest":
        source = tmp_path / "list.csv"
        source.write_text("".join(f"images/{name},0\n" for name in sorted(os.listdir(folder))))
    time.sleep(0.05)

    def loader():
        return feedd.Loader(source, batch_size=1, sampler=[0], output="numpy")

    with loader() as first, pytest.raises(feedd.DataError):
        next(iter(first))
    write_image(folder / "a.ppm", 7)
    time.sleep(0.02)
    with loader() as second:
        assert np.unique(next(iter(second))[0]).tolist() == [7]
        write_image(folder / "a.ppm", 8, side=3)
        with pytest.raises(feedd.DataError, match="since it was listed"):
            next(iter(second))


def test_a_folder_whose_times_stand_still_gains_a_file(server, paths):
    local, remote = paths
    write_long_folder(local / "cat")

    def count():
        with feedd.Loader(remote, batch_size=1, staging=False) as loader:
            return len(loader.dataset)

    with server.freezing_folder_times():
        assert count() == LONG + 1
        write_image(local / "cat/new.ppm", 2)
        assert count() == LONG + 2


def test_a_stale_handle_is_replaced_while_opening_and_reading(server, paths):
    local, remote = paths
    write_labels(local / "a.tar", [n % 10 for n in range(60)])
    server.spoil_next_handle()
    with label_loader(remote / "a.tar") as loader:
        assert len(loader.dataset) == 60
        assert server.has_spoiled_a_handle()
        server.spoil_next_handle()
        assert labels_of(loader) == [n % 10 for n in range(60)]
        assert server.has_spoiled_a_handle()


def take_until_storage_fails(batches):
    taken = []
    with pytest.raises(feedd.StorageError, match="cannot read the file") as caught:
        taken.extend(batches)
    assert caught.value.path
    with pytest.raises(feedd.StorageError):
        next(batches)
    return taken


@pytest.mark.parametrize("code", [errno.ESTALE, errno.EIO])
def test_a_lasting_error_loses_no_batch(server, paths, code):
    local, remote = paths
    write_labels(local / "a.tar", range(40))
    with label_loader(remote / "a.tar") as loader:
        batches = iter(loader)
        taken = [next(batches)]
        with server.failing_reads(code):
            taken += take_until_storage_fails(batches)
        assert labels_of([*taken, *batches]) == [*range(40)]


def test_a_lasting_error_loses_one_batch_of_the_drop_in_as_in_pytorch(start_daemon, server, paths):
    start_daemon(config="[daemon]\nstaging = no\n")
    local, remote = paths
    for level in range(40):
        write_image(local / f"{level:02}/a.ppm", level)
    batches = iter(feedd.torch.DataLoader(ImageFolder(remote, feedd.transforms.CenterCrop(1)), 2))
    taken = [next(batches)]
    with server.failing_reads(errno.EIO), pytest.raises(OSError, match="Input/output"):
        taken.extend(batches)
    labels = [int(label) for _, labels in (*taken, *batches) for label in labels]
    assert labels == [label for label in range(40) if label // 2 != len(taken)]
