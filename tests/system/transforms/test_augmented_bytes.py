"""Warps and policies give the same bytes everywhere."""

import numpy as np
import pytest
from loading import digest, load

from feedd import transforms as own

TIMM_NAMES = ["Rotate", "ShearX", "ShearY", "TranslateX", "TranslateYRel", "GaussianBlurRand"]
TIMM_OPS = [own.TimmAugmentOp(name, 0.9, 8, 2) for name in [*TIMM_NAMES, "ColorIncreasing"]]

# Widths on both sides of a vector's, from under eight pixels up.
VARY_SIZE = own.ResizeKeepRatio(30, 1, "bicubic", 1, (0.05, 2), False, 1, (0.2, 5))


def affine(interpolation):
    return own.RandomAffine(180, (0.2, 0.2), (0.5, 2), (-30, 30, -30, 30), interpolation, (1, 2, 3))


GOLDEN = {
    "nearest": (affine("nearest"), "6ff1a29a1cc6369a"),
    "bilinear": (affine("bilinear"), "62b9b467a3e52509"),
    "bicubic": (affine("bicubic"), "daf437c20e885433"),
    "rotation": (
        [own.RandomRotation(180, "bicubic", True), own.Pad(3, 0, "reflect")],
        "1369d90d957a8541",
    ),
    "rand": (own.RandAugment(3, interpolation="bilinear"), "05dbcbfdac877ddf"),
    "trivial": (own.TrivialAugmentWide(interpolation="bicubic"), "5017947ca40608db"),
    "auto": (own.AutoAugment("svhn"), "92bfe9db3bae7294"),
    "timm": (own.TimmRandAugment(TIMM_OPS, 3), "811d01130c4d2323"),
    "weighted": (own.TimmRandAugment(TIMM_OPS, 2, range(len(TIMM_OPS))), "04f40d9f849c42d8"),
}


def open_loader(folder, steps):
    chain = [VARY_SIZE, steps, own.CenterCropOrPad(64, 9)]
    return load(folder, 25, transform=chain, shuffle=True, seed=7)


def bytes_of(batches):
    return b"".join(np.asarray(batch[0]).tobytes() for batch in batches)


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param(("--workers", 3), marks=pytest.mark.threads),
        ("--workers", 1, "--simd", "scalar"),
    ],
    ids=str,
)
@pytest.mark.arm
def test_golden_bytes(folder, start_daemon, flags):
    start_daemon(*flags)
    found = {}
    for name, (steps, _) in GOLDEN.items():
        with open_loader(folder, steps) as loader:
            found[name] = digest(bytes_of(loader) + bytes_of(loader))
    assert found == {name: expected for name, (_, expected) in GOLDEN.items()}


def test_a_resumed_loader_goes_on_with_the_same_bytes(folder):
    steps = [steps for steps, _ in GOLDEN.values()]
    with open_loader(folder, steps) as first, open_loader(folder, steps) as second:
        batches = iter(first)
        next(batches)
        second.load_state_dict(first.state_dict())
        assert bytes_of(second) == bytes_of(batches) != b""
