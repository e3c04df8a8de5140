"""Importing this module records the standard steps of transformers' image processors.

Their default back end makes a tensor of the whole image first, and then resizes, crops and
normalises that. Processors with steps of their own only have their images decoded by the daemon.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from PIL import Image
from transformers.image_processing_backends import TorchvisionBackend
from transformers.image_processing_utils import BaseImageProcessor, BatchFeature

from .._stock import is_stock_function
from .compose import frozen
from .conversions import conversion_for, convert
from .hooks import LIBRARIES, wrap
from .lazy import LazyCore, image_of, is_size, lazy_core_or_copy
from .recorder import Fetch, active

_Function = Callable[..., Any]

_STANDARD_METHODS = (
    *("_prepare_images_structure", "_prepare_image_like_inputs", "process_image", "_preprocess"),
    *("resize", "center_crop", "rescale_and_normalize", "rescale", "normalize"),
)
_VALUE_OPTIONS = (
    *("do_convert_rgb", "do_rescale", "rescale_factor", "do_normalize", "image_mean", "image_std"),
)
_FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)


def _is_standard(processor: Any, fetch: Fetch) -> bool:
    def is_inherited(name: str) -> bool:
        method = getattr(getattr(processor, name, None), "__func__", None)
        is_base = method is getattr(TorchvisionBackend, name, None)
        return is_base and is_stock_function(method, name, LIBRARIES)

    if (verdict := fetch.is_stock.get(id(processor))) is None:
        verdict = fetch.note_stock(processor, all(map(is_inherited, _STANDARD_METHODS)))
    return verdict


def _shaped(core: LazyCore, processor: Any, options: dict[str, Any]) -> Any:
    """The image after the resize and the crop. None if the crop would pad it."""
    if options["do_resize"]:
        # The processor's own rules give the size, from a batch of no images.
        nothing = torch.empty(0, 3, core.size[1], core.size[0], dtype=torch.uint8, device="cpu")
        height, width = processor.resize(nothing, options["size"], options["resample"]).shape[-2:]
        if not is_size(width, height):
            return None
        core = core.resized_as_torch((width, height), options["resample"])
    if options["do_center_crop"]:
        width, height = options["crop_size"].width, options["crop_size"].height
        if not is_size(width, height) or width > core.size[0] or height > core.size[1]:
            return None
        left, top = (core.size[0] - width) // 2, (core.size[1] - height) // 2
        core = core.crop((left, top, left + width, top + height))
    return image_of(core)


def _pixel_values(
    image: Any, processor: Any, options: dict[str, Any], stock: _Function, fetch: Fetch
) -> Any:
    def process(image: Any, **changes: Any) -> Any:
        changed = options | changes | {"return_tensors": None}
        return stock(processor, [image], **changed)["pixel_values"][0]

    core = None if "transparency" in image.info else lazy_core_or_copy(image)
    if core is not None and core.mode == "L" and options.get("do_convert_rgb"):
        core = core.convert("RGB")
    if core is not None and (shaped := _shaped(core, processor, options)) is not None:
        signature = "processor", *[frozen(options.get(name)) for name in _VALUE_OPTIONS]
        values_only = partial(process, do_resize=False, do_center_crop=False)
        conversion = conversion_for(core.mode, signature, values_only)
        if conversion is not None and (values := convert(shaped, conversion, fetch)) is not None:
            return values
    return process(image)


def _are_known(options: dict[str, Any]) -> bool:
    needed = {"do_resize", "size", "resample", "do_center_crop", "crop_size", "return_tensors"}
    if not needed <= options.keys() or options.get("do_pad") or options.get("device"):
        return False
    resample = options["resample"]
    return not options["do_resize"] or (isinstance(resample, int) and resample in _FILTERS)


@wrap(BaseImageProcessor, "_preprocess_image_like_inputs")
def _(stock: _Function) -> _Function:
    def preprocess(self: Any, images: Any, *arguments: Any, **options: Any) -> Any:
        fetch, each = active.fetch, images if type(images) in (list, tuple) else [images]
        are_images = len(each) > 0 and all(isinstance(image, Image.Image) for image in each)
        is_ours = fetch is not None and are_images and not arguments and _are_known(options)
        if fetch is None or not is_ours or not _is_standard(self, fetch):
            return stock(self, images, *arguments, **options)
        values = [_pixel_values(image, self, options, stock, fetch) for image in each]
        return BatchFeature({"pixel_values": values}, tensor_type=options["return_tensors"])

    return preprocess
