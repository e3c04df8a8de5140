"""Runs the steps of a Compose, and merges those that turn an image into a normalised tensor."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from PIL import Image
from torch.utils._pytree import tree_flatten, tree_unflatten
from torchvision import transforms, tv_tensors
from torchvision.transforms import functional

from .._stock import is_stock_function, is_stock_step
from .conversions import Conversion, conversion_for, convert, convert_levels
from .hooks import LIBRARIES
from .lazy import lazy_core_or_copy
from .recorder import Fetch


class _Kind(NamedTuple):
    """What a step is, by the name of its class."""

    makes_tensor: bool = False
    keeps_uint8: bool = False
    settings: tuple[str, ...] = ()  # the attributes that decide its values
    functions: tuple[str, ...] = ()  # of torchvision's functional modules, which it may call
    moves_pixels: bool = False


_TO_UINT8 = _Kind(True, True, functions=("pil_to_tensor", "to_image"))
_TO_FLOAT = _Kind(True, functions=("to_tensor",))
_DTYPE_FUNCTIONS = ("convert_image_dtype", "to_dtype")
_RESIZE = _Kind(keeps_uint8=True, moves_pixels=True, functions=("resize", "resized_crop"))
_CROP = _Kind(keeps_uint8=True, moves_pixels=True, functions=("crop", "center_crop", "pad"))
_FLIP = _Kind(keeps_uint8=True, moves_pixels=True, functions=("hflip", "horizontal_flip"))
_KINDS = {
    "ToTensor": _TO_FLOAT,
    "MaybeToTensor": _TO_FLOAT,
    "PILToTensor": _TO_UINT8,
    "MaybePILToTensor": _TO_UINT8,
    "ToImage": _TO_UINT8,
    "ToNumpy": _Kind(True),
    "ToPureTensor": _Kind(keeps_uint8=True),
    "Identity": _Kind(keeps_uint8=True),
    "ConvertImageDtype": _Kind(settings=("dtype",), functions=_DTYPE_FUNCTIONS),
    "ToDtype": _Kind(settings=("dtype", "scale"), functions=_DTYPE_FUNCTIONS),
    "Normalize": _Kind(settings=("mean", "std"), functions=("normalize",)),
    "Resize": _RESIZE,
    "RandomResizedCrop": _RESIZE,
    "CenterCrop": _CROP,
    "RandomCrop": _CROP,
    "RandomHorizontalFlip": _FLIP,
}
_MODES = {1: "L", 3: "RGB"}
_IMAGE_TENSORS = (torch.Tensor, tv_tensors.Image)
_STEP_MODULES = ("torchvision.transforms.", "timm.data.", "torch.nn.")
_FUNCTIONAL_MODULES = ("torchvision.transforms.functional", "torchvision.transforms.v2.functional")


def _kind_of(cls: type) -> _Kind | None:
    kind = _KINDS.get(cls.__name__)
    return kind if kind and cls.__module__.startswith(_STEP_MODULES) else None


def are_stock(*names: str) -> bool:
    """Whether torchvision's functions of these names are unpatched."""
    modules = [sys.modules[name] for name in _FUNCTIONAL_MODULES if name in sys.modules]
    functions = [
        getattr(module, name) for module in modules for name in names if name in vars(module)
    ]
    return all(
        is_stock_function(each, getattr(each, "__name__", ""), LIBRARIES) for each in functions
    )


def _stock_kind(step: Any, fetch: Fetch) -> _Kind | None:
    if (kind := _kind_of(type(step))) is None:
        return None
    if (is_stock := fetch.is_stock.get(id(step))) is None:
        is_stock = fetch.note_stock(step, is_stock_step(step) and are_stock(*kind.functions))
    return kind if is_stock else None


def frozen(setting: Any) -> Hashable:
    """Raises TypeError for a mean or deviation that could vary within a channel."""
    if isinstance(setting, (list, tuple)):
        return tuple(map(float, setting))
    if hasattr(setting, "tolist"):
        return frozen(setting.tolist())
    return tuple(setting.items()) if isinstance(setting, dict) else setting


def _suits_pillow(step: Any, kind: _Kind) -> bool:
    """Whether a step does to an image what it does to a uint8 tensor, whose layout it keeps."""
    if kind is _RESIZE:
        name = getattr(step.interpolation, "value", step.interpolation)
        is_v2 = ".v2." in type(step).__module__
        return is_v2 and step.antialias is True and name in ("bilinear", "bicubic")
    return not (getattr(step, "padding", None) or getattr(step, "pad_if_needed", False))


def _resizes_a_crop(steps: Sequence[Any]) -> bool:
    """PyTorch gives the result of that in planes, whatever the layout was before."""
    kinds = [_kind_of(type(step)) for step in steps]
    has_both = any(type(step).__name__ == "RandomResizedCrop" for step in steps)
    return has_both or any(one is _CROP and other is _RESIZE for one, other in pairwise(kinds))


class _Run(NamedTuple):
    """The steps from the one that makes a tensor, for as long as they can be merged."""

    steps: Sequence[Any]  # those and all later ones, kept so that their ids stay theirs
    moving: list[Any]  # these run first, on the image
    mapping: list[Any]
    settings: list[tuple[Any, str]]  # a step, and an attribute that decides its values

    def map(self, value: Any) -> Any:
        return _apply(self.mapping, value)

    def conversion(self, mode: str, start: Hashable = None, run: Any = None) -> Conversion | None:
        """If the steps start from a tensor, `start` describes that, and `run` makes one first."""
        try:
            values = [frozen(getattr(step, name)) for step, name in self.settings]
        except (TypeError, ValueError):
            return None
        signature = start, *map(type, self.mapping), *values
        return conversion_for(mode, signature, run or self.map) if self.mapping else None


def _find_run(steps: Sequence[Any], fetch: Fetch, may_move: bool) -> _Run:
    key = may_move, *map(id, steps)
    if key in fetch.runs:
        return fetch.runs[key]  # type: ignore[no-any-return]
    run = fetch.runs[key] = _Run(steps, [], [], [])
    may_move = may_move and type(steps[0]).__name__ != "ToNumpy"
    is_uint8 = True
    for step in steps:
        if (kind := _stock_kind(step, fetch)) is None:
            break
        if not kind.moves_pixels:
            run.mapping.append(step)
            run.settings.extend((step, name) for name in kind.settings)
            is_uint8 &= kind.keeps_uint8 or getattr(step, "dtype", None) is torch.uint8
        elif may_move and (kind is _FLIP or (is_uint8 and _suits_pillow(step, kind))):
            run.moving.append(step)
        else:
            break
    return run


def _apply(steps: Sequence[Any], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value


def _merge_for_image(steps: Sequence[Any], image: Any, fetch: Fetch) -> tuple[Any, int]:
    """The result of the first few steps, and their number."""
    run = _find_run(steps, fetch, may_move=True)
    if (conversion := run.conversion(image.mode)) is None:
        return steps[0](image), 1
    if run.moving and any(_kind_of(type(step)) is _RESIZE for step in run.moving):
        # Only the daemon resizes an image faster than PyTorch resizes a tensor.
        if (core := lazy_core_or_copy(image)) is None:
            return steps[0](image), 1
        image = image._new(core.copy())
        conversion = conversion.in_planes() if _resizes_a_crop(run.moving) else conversion
    try:
        fetch.resizes_as_torch = True
        image = _apply(run.moving, image)
    finally:
        fetch.resizes_as_torch = False
    result = convert(image, conversion, fetch)
    return run.map(image) if result is None else result, len(run.moving) + len(run.mapping)


def _merge_for_tensor(steps: Sequence[Any], tensor: Any, fetch: Fetch) -> tuple[Any, int]:
    """The same for levels that are a tensor already, as decode_image() gives them."""
    cls: Any = type(tensor)
    with torch._C.DisableTorchFunctionSubclass():
        is_plain = tensor.layout is torch.strided and tensor.is_cpu and not tensor.is_nested
        if not is_plain or tensor.dtype is not torch.uint8 or tensor.ndim != 3:
            return None, 0
        levels, (channel_step, row_step, column_step) = tensor.numpy(), tensor.stride()
    is_packed = row_step >= column_step > channel_step
    if not (is_packed or channel_step >= row_step >= column_step):
        return None, 0
    run = _find_run(steps, fetch, may_move=False)

    def mapped(image: Any) -> Any:
        ramp = functional.pil_to_tensor(image)
        return run.map((ramp if is_packed else ramp.contiguous()).as_subclass(cls))

    conversion = run.conversion(_MODES.get(len(levels), ""), (cls, is_packed), mapped)
    if conversion is None or conversion.dtype is torch.uint8:
        return None, 0
    result = convert_levels(levels, conversion, fetch)
    return result, 0 if result is None else len(run.mapping)


def _merge_for_sample(steps: Sequence[Any], sample: Any, fetch: Fetch) -> tuple[Any, int]:
    """The same for an image among boxes and masks. The steps run on those, beside one pixel."""
    leaves, structure = tree_flatten(sample)
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, Image.Image)]
    run = _find_run(steps, fetch, may_move=False)
    # After ToImage, no step can take another tensor for the image.
    names = [type(step).__name__ for step in run.mapping]
    is_v2 = all(".v2." in type(step).__module__ for step in run.mapping)
    if len(places) != 1 or names[:1] != ["ToImage"] or "ToPureTensor" in names[:-1] or not is_v2:
        return None, 0
    image = leaves[places[0]]
    conversion = run.conversion(image.mode)
    if conversion is None or (result := convert(image, conversion, fetch)) is None:
        return None, 0
    leaves[places[0]] = Image.new(image.mode, (1, 1))
    leaves, structure = tree_flatten(run.map(tree_unflatten(leaves, structure)))
    leaves[places[0]] = result
    return tree_unflatten(leaves, structure), len(run.mapping)


def _crop_with_padding(step: Any, image: Any, fetch: Fetch) -> tuple[Any, int]:
    """v1's RandomCrop in one call of Pillow, whose crop pads with black too.

    On images as small as CIFAR's, padding first takes a quarter of a sample's time.
    """
    padding = step.padding
    is_black = step.padding_mode == "constant" and type(step.fill) is int and step.fill == 0
    is_plain = type(padding) is int and padding > 0 and is_black and not step.pad_if_needed
    if not (is_plain and image.mode in ("RGB", "L") and _stock_kind(step, fetch)):
        return None, 0
    padded = Image.Image()  # of which the draws read only the size and the mode
    padded._mode, padded._size = image.mode, (image.width + 2 * padding, image.height + 2 * padding)
    top, left, height, width = step.get_params(padded, step.size)
    top, left = top - padding, left - padding
    result = image.crop((left, top, left + width, top + height))
    result.info = {}
    return result, 1


def _flip(step: Any, image: Any, fetch: Fetch) -> tuple[Any, int]:
    """v1's RandomHorizontalFlip, with its own draw. Comparing that as a tensor costs more."""
    if step.p != 0.5 or not _stock_kind(step, fetch):  # others may round differently
        return None, 0
    is_flipped = torch.rand(1).item() < 0.5
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if is_flipped else image, 1


_SHORTCUTS = {transforms.RandomCrop: _crop_with_padding, transforms.RandomHorizontalFlip: _flip}


def run_steps(steps: Sequence[Any], inputs: tuple[Any, ...], fetch: Fetch) -> Any:
    """As Compose does it. With several inputs, each step is given them unpacked."""
    is_packed = len(inputs) > 1
    value, place = inputs if is_packed else inputs[0], 0
    while place < len(steps):
        step, count = steps[place], 0
        kind = _kind_of(type(step))
        if kind is not None and "dtype" in kind.settings and type(value) in _IMAGE_TENSORS:
            result, count = _merge_for_tensor(steps[place:], value, fetch)
        elif kind is not None and type(step) in _SHORTCUTS and type(value) is Image.Image:
            result, count = _SHORTCUTS[type(step)](step, value, fetch)
        elif kind is not None and kind.makes_tensor:
            if isinstance(value, Image.Image):
                result, count = _merge_for_image(steps[place:], value, fetch)
            elif isinstance(value, tuple | list | dict) and (len(value) > 1 or not is_packed):
                result, count = _merge_for_sample(steps[place:], value, fetch)
        value = result if count else step(*value) if is_packed else step(value)
        place += count or 1
    return value
