"""Python runs this at start-up, while this folder is on PYTHONPATH.

That is how `python -m feedd` reaches a script and every Python process that it starts. It imports
neither PyTorch nor feedd, since scripts set variables such as OMP_NUM_THREADS before PyTorch loads.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

_LOADER_MODULE = "torch.utils.data.dataloader"


def _swap(cls: type) -> None:
    stock = vars(cls)["_get_iterator"]

    def _get_iterator(loader: object) -> object:
        try:
            from feedd._recording.iterators import recording_iterator
        except ImportError as error:  # the script may have started another Python
            cls._get_iterator = stock  # type: ignore[attr-defined]
            print(f"feedd: loading goes on without feedd: {error}", file=sys.stderr)
            return stock(loader)
        return recording_iterator(loader)

    cls._get_iterator = _get_iterator  # type: ignore[attr-defined]


class _Finder:
    """Waits for PyTorch to import its DataLoader."""

    def find_spec(self, name: str, *_: object) -> "ModuleSpec | None":
        if name != _LOADER_MODULE:
            return None
        sys.meta_path.remove(self)
        spec = find_spec(name)
        if spec is not None and (loader := spec.loader) is not None:
            execute = loader.exec_module

            def execute_and_swap(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == _LOADER_MODULE:
                    _swap(module.DataLoader)

            loader.exec_module = execute_and_swap  # type: ignore[method-assign]
        return spec


def _run_hidden_sitecustomize() -> None:
    """This file hides the one that the system or the user has."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    spec = PathFinder.find_spec("sitecustomize")
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


sys.meta_path.insert(0, _Finder())
_run_hidden_sitecustomize()
