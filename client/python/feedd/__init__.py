"""Batches of training data from the feedd daemon."""

from . import transforms
from ._native import version as __version__
from .batch import Batch
from .errors import DaemonError, DataError, Error, SpecError
from .fields import Image, Int, Str
from .loader import Loader
from .sources import ImageFolder

__all__ = [
    "Batch",
    "DaemonError",
    "DataError",
    "Error",
    "Image",
    "ImageFolder",
    "Int",
    "Loader",
    "SpecError",
    "Str",
    "__version__",
    "transforms",
]
