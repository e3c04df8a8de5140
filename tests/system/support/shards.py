"""Small tar shards for tests."""

import io
import tarfile

import numpy as np
from PIL import Image

import feedd

TEXT = {"key": feedd.Str(key="__key__"), "txt": feedd.Str()}


def encoded(index, codec="PNG"):
    pixels = np.random.default_rng(index).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), codec)
    return file.getvalue()


def write_tar(path, members, dialect=tarfile.PAX_FORMAT):
    """A member is a name with its bytes, or a TarInfo that has none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w", format=dialect) as tar:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                tar.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size, info.mtime = len(member[1]), 1.5  # a fraction needs a PAX header
                tar.addfile(info, io.BytesIO(member[1]))
    return path


def text_tar(path, keys):
    return write_tar(path, [(f"{key}.txt", f"text {key}".encode()) for key in keys])


def link(name, target, kind=tarfile.LNKTYPE):
    info = tarfile.TarInfo(name)
    info.type, info.linkname = kind, target
    return info


def samples(source, fields=TEXT, **options):
    """Every sample of one pass, as a tuple of its fields."""
    options = {"batch_size": 7, "output": "numpy", "timeout": 60, **options}
    with feedd.Loader(source, fields=fields, **options) as loader:
        return [sample for batch in loader for sample in zip(*batch, strict=True)]


def keys(source, **options):
    return [key for key, _ in samples(source, **options)]
