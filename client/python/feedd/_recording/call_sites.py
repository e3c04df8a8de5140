"""Finds the call that needed an image's pixels, for `feedctl doctor`."""

from __future__ import annotations

import sys
from types import FrameType

from .counts import CallSite

_LIBRARIES = {
    *("PIL", "albumentations", "copy", "datasets", "numpy", "open_clip", "timm", "torch"),
    *("torchvision", "transformers", "webdataset"),
}
_STEP_METHODS = ("__call__", "forward", "transform")
_HOOKS = {
    "tobytes": "Image.tobytes",
    "decode_image": "decode_image",
    "finish": "keeping or returning a Pillow image",
}  # feedd's, that make pixels
_OUTERMOST = "feedd._recording.fetcher"


def _name(frame: FrameType) -> str:
    return getattr(frame.f_code, "co_qualname", frame.f_code.co_name)


def call_site() -> CallSite:
    """Names the innermost library step on the stack, or else what the script called."""
    frame: FrameType | None = sys._getframe(1)
    site, has_step = CallSite("Image.im", "", 0), False
    while frame is not None and (module := frame.f_globals.get("__name__", "")) != _OUTERMOST:
        package, code = module.partition(".")[0], frame.f_code
        if package == "feedd" or code.co_name == "_pass_on":
            site = site._replace(call=_HOOKS.get(code.co_name, site.call))
        elif package not in _LIBRARIES:
            return CallSite(site.call, code.co_filename, frame.f_lineno)
        elif not has_step and not module.startswith("torch."):
            has_step = package != "PIL" and code.co_name in _STEP_METHODS
            name = "numpy.array" if code.co_name == "__array_interface__" else _name(frame)
            site = CallSite(name, code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return site
