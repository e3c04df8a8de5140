"""A loader's state as a dict of builtins. The keys are fixed; `extra` is for later additions."""

import re
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from ._checks import one_of, unsigned
from .errors import SpecError

VERSION = 1
_ORDERS = ("sequential", "shuffled", "sampler")  # as enum feedd_order
# As enum order_option.
_OPTIONS = (
    "weights",
    "epoch",
    "split",
    "seq_len",
    "layout",
    "shift",
    "column",
    "mark",
    "dtype",
    "block",
)
_PACKED_OPTIONS = struct.Struct(f"{len(_OPTIONS)}I")
_EXTRA = re.compile(
    "(?:repeats=(?P<repeats>[0-9.]+);?)?"
    + "".join(f"(?:{name}=(?P<{name}>[0-9a-f]{{8}});?)?" for name in _OPTIONS)
    + "(?:mixup_enabled=(?P<mixup_enabled>[01]);?)?(?:sampler=(?P<sampler>{.*}))?"
)

# As struct feedd_state.
Numbers = tuple[int, int, int, int, int, int, int, int, float, bytes]


class State(NamedTuple):
    numbers: Numbers
    mixup_enabled: bool | None = None  # None without a batch_transform
    sampler: str | None = None  # a Record in JSON


def moved(numbers: Numbers, epoch: int, position: int) -> Numbers:
    return (epoch, position, *numbers[2:])


def to_dict(saved: State) -> dict[str, Any]:
    state = saved.numbers
    epoch, position, seed, samples, names_hash, sizes_hash, order, order_version = state[:8]
    extra = [f"repeats={state[8]}"] if state[8] else []
    options = zip(_OPTIONS, _PACKED_OPTIONS.unpack_from(state[9]), strict=True)
    extra += [f"{name}={number:08x}" for name, number in options if number]
    if saved.mixup_enabled is not None:
        extra.append(f"mixup_enabled={saved.mixup_enabled:d}")
    if saved.sampler is not None:
        extra.append(f"sampler={saved.sampler}")
    return {
        "version": VERSION,
        "epoch": epoch,
        "position": position,
        "order": _ORDERS[order],
        "order_version": order_version,
        # Text, since JSON readers and tensors would round or overflow 64 unsigned bits.
        "seed": str(seed),
        "samples": samples,
        "fingerprint": f"{names_hash:016x}-{sizes_hash:016x}",
        "extra": ";".join(extra),
    }


def from_dict(state: Mapping[str, Any]) -> State:
    try:
        if state["version"] != VERSION or not (extra := _EXTRA.fullmatch(state["extra"])):
            raise SpecError("this state was saved by a later feedd: upgrade to load it")
        names_hash, sizes_hash = (int(part, 16) for part in state["fingerprint"].split("-"))
        numbers = (
            unsigned("the state's epoch", state["epoch"], 63),
            unsigned("the state's position", state["position"], 63),
            unsigned("the state's seed", int(state["seed"]), 64),
            unsigned("the state's samples", state["samples"], 63),
            names_hash,
            sizes_hash,
            _ORDERS.index(one_of("the state's order", state["order"], _ORDERS)),
            unsigned("the state's order_version", state["order_version"]),
            float(extra["repeats"] or 0),
            _PACKED_OPTIONS.pack(*(int(extra[name] or "0", 16) for name in _OPTIONS)),
        )
        mixup_enabled = None if extra["mixup_enabled"] is None else extra["mixup_enabled"] == "1"
        return State(numbers, mixup_enabled, extra["sampler"])
    except SpecError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else error
        raise SpecError(f"this is not what Loader.state_dict() gave: {problem}") from None
