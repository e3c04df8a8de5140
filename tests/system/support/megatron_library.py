"""Imports Megatron's reader and writer of token files from where ./dev puts them."""

import functools
import importlib
import os
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace


@functools.cache
def import_indexed_dataset():
    """Megatron's packages import all its models, so empty ones take their places."""
    for name in ("megatron", "megatron.core", "megatron.core.datasets"):
        sys.modules[name] = package = ModuleType(name)
        package.__path__ = [str(Path(os.environ["FEEDD_TEST_MEGATRON"], *name.split(".")))]
    sys.modules["megatron.core.utils"] = SimpleNamespace(log_single_rank=lambda *_: None)
    return importlib.import_module("megatron.core.datasets.indexed_dataset")
