"""Tensors in PyTorch, NumPy and JAX, and the Batch that carries them."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from loading import load, place
from torch.utils import _pytree
from torchvision.transforms import v2

import feedd
from feedd import transforms

JAX = pytest.param("jax", marks=pytest.mark.plain_build_only)
FIELDS = {"image": feedd.Image(), "label": feedd.Int(), "path": feedd.Str()}


def as_float32(array):
    return array.float().numpy() if torch.is_tensor(array) else np.asarray(array, np.float32)


@pytest.fixture
def batch(folder):
    return next(iter(load(folder, 4, output="torch", fields=FIELDS, sampler=[3, 14, 25, 49])))


def mapping_at(address):
    with open("/proc/self/maps") as maps:
        for line in maps:
            start, end = (int(bound, 16) for bound in line.split()[0].split("-"))
            if start <= address < end:
                return line


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
@pytest.mark.parametrize("output", ["torch", "numpy", JAX])
def test_images_are_the_rings_own_memory(folder, output, dtype, channels_last):
    options = {"output": output, "channels_last": channels_last}
    loader = load(folder, 7, transform=transforms.ToDtype(dtype), **options)
    # The last batch has one row, which frameworks like to give strides of their own.
    for (images, labels), plain in zip(loader, load(folder, 7), strict=True):
        assert str(images.dtype).removeprefix("torch.") == dtype
        assert labels.tolist() == plain["label"].tolist()
        expected = plain["image"]
        if output == "torch":
            address = images.data_ptr()
            layout = torch.channels_last if channels_last else torch.contiguous_format
            assert images.is_contiguous(memory_format=layout)
        elif output == "numpy":
            address = images.ctypes.data
            assert images.flags.writeable
            assert (images.transpose(0, 2, 3, 1) if channels_last else images).flags.c_contiguous
        else:
            address = images.unsafe_buffer_pointer()
            expected = expected.transpose(0, 2, 3, 1) if channels_last else expected
        assert np.array_equal(as_float32(images), expected)
        assert " rw-s " in mapping_at(address)
    assert loader.stats()["copied_batches"] == 0


@pytest.mark.parametrize("output", ["torch", "numpy", JAX])
def test_labels_ids_and_valid(folder, output):
    *_, last = load(folder, 4, output=output, pad_last=True, channels_last=True)
    assert last["label"].tolist() == [4, 4, 0, 0]
    assert (last.ids.tolist(), last.valid.tolist()) == ([48, 49, 0, 1], [True, True, False, False])
    integer = "int32" if output == "jax" else "int64"
    dtypes = [str(part.dtype).removeprefix("torch.") for part in (last[1], last.ids, last.valid)]
    assert dtypes == [integer, integer, "bool"]


def test_tiny_images_are_copied_whole(folder):
    options = {"transform": transforms.CenterCrop((2, 3)), "channels_last": True}
    for small, whole in zip(list(load(folder, **options)), load(folder), strict=True):
        assert np.array_equal(small["image"], whole["image"][:, :, 19:21, 22:25])


def test_a_batch_is_a_tuple_with_names(batch):
    images, labels, paths = batch
    assert batch["image"] is batch[0] is images
    assert batch[-1] is paths
    assert batch[1:] == (labels, paths)
    assert batch.asdict() == {"image": images, "label": labels, "path": paths}
    with pytest.raises(KeyError, match="only image, label, path"):
        batch["target"]


def test_to_moves_every_tensor(batch):
    moved = batch.to("meta", non_blocking=True)
    assert all(part.is_meta for part in (*moved[:2], moved.ids, moved.valid))
    assert moved["path"] == batch["path"]
    with pytest.raises(feedd.SpecError, match="takes a device"):
        batch.to(torch.float16)


@pytest.mark.parametrize(
    "rebuild",
    [
        lambda batch: pickle.loads(pickle.dumps(batch)),
        copy.deepcopy,
        lambda batch: batch.to("cpu"),
        lambda batch: _pytree.tree_map_only(torch.Tensor, torch.clone, batch),
    ],
)
def test_a_rebuilt_batch_is_whole(folder, rebuild):
    loader = load(folder, output="torch", fields=FIELDS)
    batch = list(loader)[2]
    rebuilt = rebuild(batch)
    assert type(rebuilt) is feedd.Batch
    assert torch.equal(rebuilt["image"], batch["image"])
    assert rebuilt["path"] == batch["path"]
    assert (rebuilt.ids.tolist(), rebuilt.valid.tolist()) == (list(range(16, 24)), [True] * 8)
    assert place(loader, before=rebuilt) == (0, 16)


def test_torchvision_keeps_a_batch_whole(batch):
    flipped = v2.RandomHorizontalFlip(1)(batch)
    assert torch.equal(flipped["image"], batch["image"].flip(-1))
    assert flipped["label"].tolist() == [0, 1, 2, 4]
    mixed = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.MixUp(num_classes=5)])(batch)
    assert mixed["label"].shape == (4, 5)
    assert (mixed.ids.tolist(), mixed["path"]) == ([3, 14, 25, 49], batch["path"])


@pytest.mark.plain_build_only
def test_jit_takes_batches_and_traces_once(folder):
    import jax

    traces = []

    @jax.jit
    def count(batch):
        traces.append(batch.names)
        return (batch["label"] * batch.valid).sum()

    assert sum(count(batch) for batch in load(folder, output="jax", pad_last=True)) == 100
    assert traces == [("image", "label")]


@pytest.mark.plain_build_only
def test_numpy_output_imports_no_framework(folder):
    script = (
        "import sys, feedd\n"
        "held = list(feedd.Loader(sys.argv[1], batch_size=8, output='numpy'))\n"
        "print(len(held), 'torch' in sys.modules, 'jax' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, folder], text=True)
    assert printed == "7 False False\n"


def test_a_missing_framework_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax.dlpack", None)
    with pytest.raises(feedd.SpecError, match='output="jax" needs jax'):
        list(load(folder, output="jax"))


def test_jax_does_not_wrap_an_integer_of_more_than_32_bits(tmp_path):
    np.save(tmp_path / "ids.npy", np.array([[2**31 - 1], [-(2**31)], [2**31]]))
    batches = iter(feedd.Loader(tmp_path / "ids.npy", batch_size=2, output="jax"))
    assert next(batches)[0].tolist() == [[2**31 - 1], [-(2**31)]]
    with pytest.raises(feedd.SpecError, match=r"2147483648 does not fit.*jax_enable_x64"):
        next(batches)
