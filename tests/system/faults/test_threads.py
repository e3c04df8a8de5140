"""An engine with far more workers than cores, for ThreadSanitizer above all."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemons import open_loader

from feedd import transforms

pytestmark = pytest.mark.threads


def seek_about(source, seed):
    """Ends epochs early, and closes the loader while it is busy."""
    options = {"shuffle": True, "on_error": "skip", "transform": transforms.RandomResizedCrop(16)}
    images = []
    for _ in range(2):
        with open_loader(source, batch_size=17, prefetch=12, seed=seed, **options) as loader:
            for epoch, batches in [(0, 3), (5, 1), (2, 2), (9, 1), (10, 3)]:
                loader.set_epoch(epoch)
                images += [batch[0].copy() for batch in itertools.islice(loader, batches)]
    return np.concatenate(images)


@pytest.mark.parametrize("flags", [[], ["--io", "threads"]])
def test_128_workers_give_the_bytes_of_one(start_daemon, folder, tmp_path, flags):
    source = shutil.copytree(folder, tmp_path / "images")
    (source / "class2" / "25.ppm").write_bytes(b"damaged")
    start_daemon("--workers", 1)
    expected = [seek_about(source, seed) for seed in range(4)]

    daemon = start_daemon("--workers", 128, *flags)
    with ThreadPoolExecutor(4) as pool:
        runs = [pool.submit(seek_about, source, seed) for seed in range(4)]
        while not all(run.done() for run in runs):
            daemon.status()
    for run, images in zip(runs, expected, strict=True):
        assert (run.result() == images).all()
    assert daemon.status()["engines"][0]["workers"] == 128


def test_stopping_a_busy_engine_is_clean(start_daemon, folder):
    daemon = start_daemon("--workers", 128)
    loaders = [open_loader(folder, batch_size=50, prefetch=60) for _ in range(3)]
    next(iter(loaders[-1]))
    daemon.process.terminate()
    assert daemon.process.wait(30) == 0 and "fault" not in daemon.log
