"""Random Datasets give under feedd what they give under PyTorch: samples, errors and draws."""

import os
import random
import re

import numpy as np
import pytest
import torch
from PIL import ImageFile
from recording import (
    RandomDataset,
    Swapped,
    assert_alike,
    counting,
    unchanged,
    write_assorted_images,
)
from torch.utils.data import DataLoader

PROGRAMS = int(os.environ.get("FEEDD_TEST_RANDOM_DATASETS", 200))


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_assorted_images(tmp_path_factory.mktemp("assorted"))


def outcomes(cls, dataset, seed, workers):
    """Each batch or error of one pass, and then the trainer's own next draws."""
    for seeder in (random.seed, np.random.seed, torch.manual_seed):
        seeder(seed)
    collate_fn = None if dataset.has_one_size else unchanged
    loader = cls(dataset, 3, shuffle=True, num_workers=workers, collate_fn=collate_fn)
    batches, seen = iter(loader), []
    for _ in range(len(loader)):
        try:
            seen.append(next(batches))
        except Exception as error:
            seen.append(
                (
                    type(error),
                    re.sub("0x[0-9a-f]+", "", str(error).strip().splitlines()[-1])
                    if str(error)
                    else "",
                )
            )
    assert next(batches, None) is None
    return seen, random.random(), np.random.rand(), torch.rand(()).item()


def compare(paths, seed, workers, monkeypatch):
    dataset = RandomDataset(paths, seed)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", seed % 5 == 0)
    ours, theirs = (outcomes(cls, dataset, seed, workers) for cls in (Swapped, DataLoader))
    try:
        assert_alike(ours, theirs, dataset.tolerance)
    except AssertionError as error:
        raise AssertionError(f"seed {seed}") from error
    return theirs[0]


def test_without_workers(paths, monkeypatch):
    with counting() as seen:
        batches = [each for n in range(PROGRAMS) for each in compare(paths, n, 0, monkeypatch)]
    # So that the comparison is not one of Pillow with itself, or of errors alone.
    failed = sum(isinstance(batch, tuple) for batch in batches)
    assert 0.1 < failed / len(batches) < 0.7
    assert sum(counts.recorded for counts in seen) > PROGRAMS / 2
    assert sum(counts.made_real.total() for counts in seen) > PROGRAMS / 2


def test_with_two_workers(paths, monkeypatch):
    for seed in range(PROGRAMS, PROGRAMS + PROGRAMS // 10):
        compare(paths, seed, 2, monkeypatch)
