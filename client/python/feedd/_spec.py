"""A loader's options as the file that `feedctl tune` reads. Keys are struct feedd_options' own."""

from __future__ import annotations

import json
import os
import pathlib
from typing import TYPE_CHECKING, Any

from ._drafts import write_whole
from ._transforms.callables import name_of
from ._urls import without_secret
from .sources import Path

if TYPE_CHECKING:
    from .loader import Loader

USUAL_PREFETCH = 3  # as in libfeedd

_AS_THEY_ARE = """
    name batch_size prefetch shuffle shuffle_block own_indices repeats epoch_size channels_last
    skip_damaged max_errors pin_memory normalize_on_device staging
"""
_IN_JSON = ("source_options", "fields", "transform", "batch_transform")
_BY_NAME = {
    "last_step": ("split", "drop", "pad"),
    "handoff": ("auto", "ipc", "upload", "gds"),
    "cache": ("none", "encoded", "decoded"),
}


def _spelled(path: bytes) -> object:
    try:
        return path.decode()
    except UnicodeDecodeError:
        return {"hex": path.hex()}


def describe(loader: Loader) -> dict[str, Any]:
    options: dict[str, Any] = loader._options
    left_out = []
    if loader._finishing:
        left_out.append(f"the Python steps from {name_of(loader._finishing.first)} on")
    if options["own_indices"]:
        left_out.append("the sampler, for which a shuffle stands in")
    if loader._device.is_cuda and loader._output == "jax":
        left_out.append("JAX's copy to the GPU")
    sources = [os.fsencode(without_secret(path)) for path in options["sources"]]
    if sources != options["sources"] or options["signed_urls"]:
        left_out.append("the queries and passwords of URLs")
    is_on_gpu = loader._device.is_cuda and loader._output == "torch"
    local_ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    return {
        "format": "feedd-spec",
        "version": 1,
        "saved_by": "feedd.Loader",
        "sources": [*map(_spelled, sources)],
        **{key: json.loads(options[key]) for key in _IN_JSON if options[key]},
        **{key: options[key] for key in _AS_THEY_ARE.split()},
        "prefetch": options["prefetch"] or USUAL_PREFETCH,
        **({"ragged": True} if options["ragged"] else {}),
        **{key: names[options[key]] for key, names in _BY_NAME.items()},
        # Many readers of JSON stop at 63 bits.
        "seed": str(options["seed"]) if options["seed"] >> 63 else options["seed"],
        "timeout_seconds": options["timeout"],
        "device_type": "cuda" if is_on_gpu else "cpu",
        "device_id": -1 if loader._device.index is None else loader._device.index,
        "world_size": loader._resolve_share(need_rank=False)[1],
        "local_ranks": int(local_ranks) if local_ranks.isdecimal() else 1,
        "left_out": left_out,
    }


def absolute(path: Path) -> pathlib.Path:
    return pathlib.Path(os.fsdecode(path)).expanduser().absolute()


def save(spec: dict[str, Any], path: Path) -> None:
    """All ranks may save at once, so each replaces the file whole."""
    target = absolute(path)
    try:
        write_whole(target, f"{json.dumps(spec, indent=2)}\n".encode())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None
