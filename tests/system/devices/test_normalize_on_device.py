"""normalize_on_device, with real PyTorch on the CPU: the arithmetic is the same on any device."""

import pytest
import torch
from loading import augmented

import feedd
from feedd import transforms

NORMALIZE = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
CROP = transforms.RandomResizedCrop((24, 31))


def assert_same_batches(folder, **options):
    late, early = (
        augmented(folder, output="torch", normalize_on_device=flag, **options)
        for flag in (True, False)
    )
    for ours, theirs in zip([late.peek(), *late], [early.peek(), *early], strict=True):
        assert type(ours) is feedd.Batch and ours.names == theirs.names
        for one, other in zip((*ours, ours.ids), (*theirs, theirs.ids), strict=True):
            if isinstance(one, list):
                assert one == other
                continue
            assert (one.dtype, one.stride()) == (other.dtype, other.stride())
            assert torch.equal(*(t.contiguous().view(torch.uint8) for t in (one, other)))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("ending", [[], [NORMALIZE]], ids=["scaled", "normalized"])
def test_the_bytes_are_exactly_the_daemons(folder, dtype, channels_last, ending):
    transform = [CROP, transforms.ToDtype(dtype, scale=True), *ending]
    assert_same_batches(folder, batch_size=7, transform=transform, channels_last=channels_last)


def test_each_field_has_its_own_arithmetic_or_none(folder):
    fields = {
        "levels": feedd.Image(key="image"),
        "path": feedd.Str(),
        "normal": feedd.Image(key="image", transform=[transforms.ToTensor(), NORMALIZE]),
        "unscaled": feedd.Image(key="image", transform=transforms.ToDtype("float16")),
    }
    assert_same_batches(folder, fields=fields)


def test_geometry_after_the_conversion(folder):
    assert_same_batches(folder, transform=[transforms.ToTensor(), NORMALIZE, CROP])


def test_a_quarter_of_the_bytes_cross(folder):
    def ring_bytes(flag):
        transform = [transforms.Resize((512, 512)), transforms.ToTensor()]
        with augmented(folder, output="torch", transform=transform, normalize_on_device=flag) as it:
            return it.stats()["ring_bytes"]

    assert ring_bytes(True) / ring_bytes(False) == pytest.approx(0.25, abs=0.01)
