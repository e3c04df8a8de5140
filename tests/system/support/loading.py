"""Short ways to open loaders and to compare what they give."""

import hashlib

import numpy as np
from PIL import Image

import feedd
from feedd import transforms

AUGMENT = (transforms.RandomResizedCrop(16), transforms.RandomHorizontalFlip())


def load(source, batch_size=8, **options):
    return feedd.Loader(source, batch_size=batch_size, **{"output": "numpy", **options})


def augmented(source, batch_size=8, **options):
    return load(source, batch_size, **{"shuffle": True, "seed": 7, "transform": AUGMENT, **options})


def ids(batches):
    return [index for batch in batches for index in batch.ids.tolist()]


def rows(batches):
    """The id and the pixels of each valid row."""
    return [
        (int(index), image.tobytes())
        for batch in batches
        for index, image, valid in zip(batch.ids, batch[0], batch.valid, strict=True)
        if valid
    ]


def contents(batches):
    """Everything in them, whatever the fields."""

    def plain(value):
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tobytes()
        return list(map(plain, value)) if isinstance(value, list) else value

    return [plain([batch.ids, batch.valid, *batch]) for batch in batches]


def epochs(loader, count=2):
    with loader:
        return [contents(loader) for _ in range(count)]


def indexed(source, count, **options):
    """It reads nothing beyond the pass, so its counts are exact."""
    return load(source, **{"sampler": range(count), **options})


def added_by_a_pass(loader, *names):
    before = loader.stats()
    assert contents(loader)
    after = loader.stats()
    return tuple(after[name] - before[name] for name in names)


def joined(loaders):
    """One pass of every rank's batches, step by step."""
    return [batch for step in zip(*loaders, strict=True) for batch in step]


def ranks(source, batch_size, world_size, make=augmented, **options):
    return [
        make(source, batch_size, rank=rank, world_size=world_size, **options)
        for rank in range(world_size)
    ]


def place(loader, **options):
    state = loader.state_dict(**options)
    return state["epoch"], state["position"]


def digest(data):
    return hashlib.sha256(data).hexdigest()[:16]


def write_images(root, names, size=(8, 6)):
    """PNGs, whatever their names, each filled with its number in `names`."""
    for number, name in enumerate(names):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (number,) * 3).save(path, "PNG")
    return root


def numbered(root, count):
    return write_images(root, [f"only/{index:03}.png" for index in range(count)])


def pixels_of(path):
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB")).transpose(2, 0, 1)
