"""Values as the members of a tar file."""

import io
import tarfile

import numpy as np

import feedd


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.asanyarray(array), version)
    return file.getvalue()


def write_tar(path, **columns):
    with tarfile.open(path, "w") as tar:
        for index, values in enumerate(zip(*columns.values(), strict=True)):
            for name, value in zip(columns, values, strict=True):
                member = tarfile.TarInfo(f"{index:04}.{name}")
                member.size = len(value)
                tar.addfile(member, io.BytesIO(value))
    return path


def take(folder, field, values, extension="bin", **options):
    """All of `values` through `field`, as one batch whose first output is "x"."""
    path = folder / f"{len(list(folder.iterdir()))}.tar"
    write_tar(path, **{extension: values})
    fields = {"x": type(field)(**{**vars(field), "key": extension})}
    options = {"batch_size": len(values), "output": "numpy", **options}
    with feedd.Loader(path, fields=fields, **options) as loader:
        return next(iter(loader))
