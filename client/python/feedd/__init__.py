"""Batches of training data from the feedd daemon."""

from importlib import import_module
from types import ModuleType

from . import (
    _progress,  # noqa: F401 (the native module needs it, perhaps after a chroot)
    transforms,
)
from ._native import version as __version__
from .batch import Batch
from .errors import DaemonError, DataError, Error, SpecError, StorageError
from .fields import Array, Audio, Bytes, Float, Image, Int, Mask, Matrix, MultiHot, Offsets, Str
from .loader import Loader
from .mixtures import Mix, Split, split
from .sources import ArrowFiles, ImageFolder, Manifest, PairedFolders, ParquetFolder, WebDataset
from .text import Text
from .tokens import Tokens

__all__ = [
    "Array",
    "ArrowFiles",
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
    "Manifest",
    "Mask",
    "Matrix",
    "Mix",
    "MultiHot",
    "Offsets",
    "PairedFolders",
    "ParquetFolder",
    "SpecError",
    "Split",
    "StorageError",
    "Str",
    "Text",
    "Tokens",
    "WebDataset",
    "__version__",
    "split",
    "transforms",
]


def __getattr__(name: str) -> ModuleType:
    """The adapters import their frameworks, so they wait until they are asked for."""
    if name not in ("accelerate", "timm", "torch"):
        raise AttributeError(f"module 'feedd' has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
