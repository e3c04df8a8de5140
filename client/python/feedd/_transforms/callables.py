"""The fallback: from the first step that the daemon lacks, a transform runs in Python."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from importlib import import_module
from typing import Any

from .._lock import Lock
from ..errors import SpecError
from .image_types import Kind
from .steps import Translator, UnknownStepError, parts_of, to_steps

_generators_lock = Lock()


def name_of(step: object) -> str:
    return getattr(step, "__qualname__", type(step).__qualname__).rpartition("<locals>.")[2]


def require(module: str, step: object) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SpecError(
            f"{name_of(step)} runs in Python, and that needs {module}: install it"
        ) from error


def _forwarding_call(self: Any, image: Any) -> Any:
    return self.chain(image)


def _unwrapped(transform: object) -> Iterator[object]:
    """Yields the steps, unwrapping presets whose `__call__` only forwards to one attribute."""
    for step in parts_of(transform):
        code = getattr(type(step).__call__, "__code__", None)
        if code and (code.co_code, code.co_argcount) == (_forwarding_call.__code__.co_code, 2):
            inner = vars(step).get(code.co_names[0]) if hasattr(step, "__dict__") else None
            yield from [step] if inner is None else _unwrapped(inner)
        else:
            yield step


def split(transform: object, after: Translator | None = None) -> tuple[list[object], list[object]]:
    """Returns the daemon's steps and Python's. `after` has translated any earlier steps."""
    steps, translator = list(_unwrapped(transform)), after.fork() if after else Translator()
    for count, step in enumerate(steps):
        try:
            translator.translate(step)
        except UnknownStepError:
            if not isinstance(step, type) and (callable(step) or _is_ours(step)):
                return steps[:count], steps[count:]
            raise
    return steps, []


def _is_fixed_after(steps: list[Any], is_fixed: bool) -> bool:
    for step in steps:
        operation, size = step["op"], step.get("size")
        if operation == "RandomChoice":
            is_fixed = all(_is_fixed_after(choice, is_fixed) for choice in step["transforms"])
        elif operation == "RandomApply":
            is_fixed = is_fixed and _is_fixed_after(step["transforms"], is_fixed)
        elif "Crop" in operation or (operation == "Resize" and isinstance(size, list) and size[1:]):
            is_fixed = True
        elif step.get("expand") or operation == "ResizeKeepRatio":
            is_fixed = False
    return is_fixed


def fixes_size(steps: list[object]) -> bool:
    """Whether `steps` give every image the same size, which a batch requires.

    Only the daemon computes sizes. This answer decides what a loader asks of the daemon, and is
    needed when the loader is made, before it may connect.
    """
    return _is_fixed_after(to_steps(steps), is_fixed=False)


def _is_ours(step: object) -> bool:
    return type(step).__module__.startswith("feedd.")


def runnable(step: Any) -> Any:
    """Replaces feedd.transforms objects, which only describe steps, with torchvision's."""
    cls = type(step)
    if cls in (list, tuple):
        return cls(map(runnable, step))
    if not _is_ours(step):
        return step
    v2 = require("torchvision.transforms.v2", step)
    if not hasattr(v2, cls.__name__):
        raise SpecError(f"{cls.__name__} runs only in the daemon: put it before any Python step")
    if isinstance(step, Enum):
        return getattr(v2, cls.__name__)(step.value)
    arguments = {key: runnable(value) for key, value in vars(step).items()}
    if isinstance(arguments.get("interpolation"), str):
        arguments["interpolation"] = v2.InterpolationMode(arguments["interpolation"])
    if isinstance(arguments.get("policy"), str):
        arguments["policy"] = v2.AutoAugmentPolicy(arguments["policy"])
    if isinstance(arguments.get("dtype"), str):
        arguments["dtype"] = getattr(require("torch", step), arguments["dtype"])
    if cls.__name__ == "ToTensor":  # which v2 deprecates
        return require("torchvision.transforms", step).ToTensor()
    if cls.__name__ in ("ToDtype", "ConvertImageDtype"):  # v2's would pass a Pillow image on
        return v2.Compose([v2.PILToTensor(), v2.ToDtype(**{"scale": True, **arguments})])
    return getattr(v2, cls.__name__)(**arguments)


def _to_pillow(row: Any) -> Any:
    pillow = import_module("PIL.Image")
    planes = [pillow.fromarray(plane) for plane in row.numpy()]
    return planes[0].copy() if len(planes) == 1 else pillow.merge("RGB", planes)


def as_left_by(steps: list[object]) -> Callable[[Any], Any]:
    """Returns a function that converts a batch row to the type that `steps` give in Python."""
    translator = Translator()
    translator.translate(steps)
    kinds = translator.image.kinds
    if Kind.PILLOW in kinds:
        return _to_pillow
    torch, tv_tensors = import_module("torch"), sys.modules.get("torchvision.tv_tensors")
    if kinds == {Kind.TV_IMAGE} and tv_tensors:
        return tv_tensors.Image  # type: ignore[no-any-return]
    return torch.Tensor.numpy if Kind.NUMPY in kinds else torch.as_tensor  # type: ignore[no-any-return]


@contextmanager
def keyed_draws(key: tuple[int, ...]) -> Iterator[None]:
    """Seeds the global generators of torch, NumPy and random by `key`, and restores them after."""
    torch, numpy = import_module("torch"), import_module("numpy")
    with _generators_lock, torch.random.fork_rng(devices=[]):
        numpy_state, python_state = numpy.random.get_state(), random.getstate()
        # All three are Mersenne Twisters, so equal seeds could give equal draws.
        torch.default_generator.manual_seed(hash(key))
        numpy.random.seed(hash((*key, 1)) % 2**32)
        random.seed(hash((*key, 2)))
        try:
            yield
        finally:
            numpy.random.set_state(numpy_state)
            random.setstate(python_state)
