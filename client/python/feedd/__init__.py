"""Batches of training data from the feedd daemon."""

from . import (
    _progress,  # noqa: F401 (the native module needs it, perhaps after a chroot)
    transforms,
)
from ._native import version as __version__
from .batch import Batch
from .errors import DaemonError, DataError, Error, SpecError
from .fields import Array, Audio, Bytes, Float, Image, Int, Str
from .loader import Loader
from .sources import ImageFolder

__all__ = [
    "Array",
    "Audio",
    "Batch",
    "Bytes",
    "DaemonError",
    "DataError",
    "Error",
    "Float",
    "Image",
    "ImageFolder",
    "Int",
    "Loader",
    "SpecError",
    "Str",
    "__version__",
    "transforms",
]
