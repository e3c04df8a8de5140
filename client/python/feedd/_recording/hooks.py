"""Wraps the functions of Pillow and torchvision, once a script has imported them.

The wrappers stay for the life of the process. Outside a fetch, they only pass each call on.
"""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable
from functools import update_wrapper
from importlib import import_module
from types import FunctionType
from typing import Any

from .._stock import is_stock_function, mark_as_stock

LIBRARIES = ("PIL", "torchvision", "timm", "torch", "transformers")

# A library's module, and the module of ours whose import hooks it.
_pending = {
    "PIL.Image": "pillow_hooks",
    "torchvision.transforms": "torchvision_hooks",
    "transformers.image_processing_backends": "transformers_hooks",
}
_lock = threading.Lock()
_log = logging.getLogger("feedd")


def _import_hooks(ours: str, library: str) -> None:
    """Each hook stands alone, so those before a failure may stay."""
    try:
        import_module(f"{__package__}.{ours}")
    except (ImportError, AttributeError) as error:
        _log.warning("this version of %s is not sped up: %s", library.partition(".")[0], error)


def hook_imported_libraries() -> None:
    if sys.modules.keys().isdisjoint(_pending):
        return
    for library in [name for name in _pending if name in sys.modules]:
        # Pillow keeps its pixels behind a property since version 11.
        image_class = getattr(sys.modules.get("PIL.Image"), "Image", None)
        is_supported = isinstance(getattr(image_class, "im", None), property)
        with _lock:
            if (ours := _pending.pop(library, None)) and is_supported:
                _import_hooks(ours, library)


def _pass_on(*arguments: Any, _feedd_to: Any = None, **options: Any) -> Any:
    return _feedd_to(*arguments, **options)


def wrap(owner: Any, name: str, defined_as: str = "") -> Callable[[Callable[..., Any]], None]:
    """Decorates a function that is given the stock one, and returns its replacement.

    The function object stays the same, so names that were imported from it are reached, and it
    still pickles. A function that the script has patched is left alone, so that the patch runs.
    """

    def install(make_wrapper: Callable[..., Any]) -> None:
        function: Any = getattr(owner, name, None)
        if not is_stock_function(function, defined_as or name, LIBRARIES) or function.__closure__:
            return
        stock = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
        stock.__kwdefaults__ = function.__kwdefaults__
        update_wrapper(stock, function).__dict__.pop("__wrapped__")
        function.__kwdefaults__ = {**(stock.__kwdefaults__ or {}), "_feedd_to": make_wrapper(stock)}
        function.__wrapped__, function.__code__ = stock, _pass_on.__code__
        mark_as_stock(function)

    return install
