"""What a sampler's order depends on and changes as it runs: random generators and counters."""

from __future__ import annotations

import json
import random
import struct
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy

GLOBAL_TORCH = "torch"
GLOBALS = frozenset({GLOBAL_TORCH, "numpy.random", "random"})

Values = dict[str, str]  # the states of variables as text, by name


class Variable(NamedTuple):
    get: Callable[[], str]
    set: Callable[[str], None]
    is_generator: bool = True
    is_torchs: bool = False
    is_inherited: bool = False  # a number that is still the class's default


def nested_samplers(sampler: Any) -> list[Any]:
    """`sampler` and those that it wraps, outermost first."""
    found = [sampler]
    for outer in found:
        inner = [value for name, value in _attributes(outer).items() if name.endswith("sampler")]
        if isinstance(several := getattr(outer, "samplers", None), list | tuple):
            inner += several
        # Lightning's DistributedSamplerWrapper keeps it there.
        inner.append(_attributes(_attributes(outer).get("dataset")).get("_sampler"))
        found += [each for each in inner if _attributes(each) and id(each) not in map(id, found)]
    return found


def epoch_keeper(sampler: Any) -> Any:
    """The outermost of the nested samplers that has `set_epoch` and an `epoch`, or None."""
    keepers = (each for each in nested_samplers(sampler) if hasattr(each, "set_epoch"))
    return next(
        (each for each in keepers if hasattr(getattr(each, "epoch", None), "__index__")), None
    )


def sampler_epoch(sampler: Any) -> int | None:
    return None if (keeper := epoch_keeper(sampler)) is None else int(keeper.epoch)


def is_distributed_sampler(sampler: Any) -> bool:
    """Whether it iterates as DistributedSampler does: ranks stride through one shared order."""
    iterate = getattr(type(sampler), "__iter__", None)
    return getattr(iterate, "__module__", "") == "torch.utils.data.distributed"


def is_stock(sampler: Any) -> bool:
    """Whether it is a list or one of PyTorch's own, and so draws from PyTorch alone, if at all."""
    is_torchs = type(sampler).__module__.startswith("torch.utils.data.")
    return type(sampler) in (range, list, tuple) or (is_torchs and not hasattr(sampler, "sampler"))


def _attributes(sampler: Any) -> dict[str, Any]:
    return dict(getattr(sampler, "__dict__", {}))


def torch_variable(generator: Any) -> Variable:
    torch = sys.modules["torch"]
    return Variable(
        lambda: str(generator.get_state().numpy().tobytes().hex()),
        lambda text: generator.set_state(
            torch.frombuffer(bytearray.fromhex(text), dtype=torch.uint8)
        ),
        is_torchs=True,
    )


def torch_seed(state: str) -> int:
    """The `initial_seed()` of a generator, which is the first 8 bytes of its state."""
    return int.from_bytes(bytes.fromhex(state[:16]), sys.byteorder)


def _array_to_json(array: Any) -> dict[str, str]:
    """As hex, since each pass records the generators and decimal takes ten times as long."""
    return {"dtype": array.dtype.str, "hex": array.tobytes().hex()}


def _array_from_json(value: dict[str, Any]) -> Any:
    is_array = value.keys() == {"dtype", "hex"}
    return numpy.frombuffer(bytearray.fromhex(value["hex"]), value["dtype"]) if is_array else value


_to_json = json.JSONEncoder(default=_array_to_json, separators=(",", ":")).encode


def _in_json(get: Callable[[], Any], set: Callable[[Any], None]) -> Variable:
    return Variable(
        lambda: _to_json(get()), lambda text: set(json.loads(text, object_hook=_array_from_json))
    )


def _python_variable(generator: Any) -> Variable:
    def get() -> Any:
        version, words, gauss = generator.getstate()
        return version, numpy.frombuffer(struct.pack(f"{len(words)}I", *words), "I"), gauss

    return _in_json(
        get, lambda state: generator.setstate((state[0], tuple(state[1].tolist()), state[2]))
    )


def _legacy_numpy_variable(generator: Any) -> Variable:
    return _in_json(partial(generator.get_state, legacy=False), generator.set_state)


def _attribute_variable(owner: Any, name: str) -> Variable:
    return _in_json(partial(getattr, owner, name), partial(setattr, owner, name))


def _generator_variable(value: Any) -> Variable | None:
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Generator):
        return torch_variable(value)
    if isinstance(value, numpy.random.Generator):
        return _attribute_variable(value.bit_generator, "state")
    if isinstance(value, numpy.random.RandomState):
        return _legacy_numpy_variable(value)
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return _python_variable(value)
    return None


def _class_numbers(cls: type) -> dict[str, Any]:
    """A class's int attributes, since a counter may start as a class default."""
    members = (pair for base in reversed(cls.__mro__[:-1]) for pair in vars(base).items())
    return {name: value for name, value in members if type(value) is int and name[:2] != "__"}


def _own_variables(sampler: Any) -> Iterator[tuple[str, Variable]]:
    own = _attributes(sampler)
    for name, value in (_class_numbers(type(sampler)) | own).items():
        if name == "epoch" and hasattr(sampler, "set_epoch"):
            continue  # which the loader or the script sets
        if type(value) in (int, float, bool):
            number = _attribute_variable(sampler, name)
            yield name, number._replace(is_generator=False, is_inherited=name not in own)
        elif variable := _generator_variable(value):
            yield name, variable


def global_variables() -> dict[str, Variable]:
    found = {
        "numpy.random": _legacy_numpy_variable(numpy.random),
        "random": _python_variable(random),
    }
    if torch := sys.modules.get("torch"):
        found[GLOBAL_TORCH] = torch_variable(torch.default_generator)
    return found


def find_variables(sampler: Any, generator: Any = None) -> dict[str, Variable]:
    """The global generators, a DataLoader's `generator`, and the samplers' own variables."""
    found = global_variables()
    if generator is not None:
        found["generator"] = torch_variable(generator)
    for owner in nested_samplers(sampler):
        for attribute, variable in _own_variables(owner):
            name = f"{type(owner).__name__}.{attribute}"
            while name in found:  # several samplers of one class
                name += "'"
            found[name] = variable
    return found


def get_values(variables: Mapping[str, Variable]) -> Values:
    return {name: variable.get() for name, variable in variables.items()}


def set_values(variables: Mapping[str, Variable], values: Values) -> None:
    for name in values.keys() & variables.keys():
        variables[name].set(values[name])
