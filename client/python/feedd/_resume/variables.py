"""What a sampler's order depends on and changes as it runs: random generators and counters."""

from __future__ import annotations

import json
import random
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


def nested_samplers(sampler: Any) -> list[Any]:
    """`sampler` and those that it wraps, outermost first."""
    found = [sampler]
    for outer in found:
        inner = [value for name, value in _attributes(outer).items() if name.endswith("sampler")]
        if isinstance(several := getattr(outer, "samplers", None), list | tuple):
            inner += several
        # Lightning's DistributedSamplerWrapper keeps it there.
        inner.append(getattr(getattr(outer, "dataset", None), "_sampler", None))
        found += [each for each in inner if _attributes(each) and id(each) not in map(id, found)]
    return found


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
    """The `initial_seed()` of a generator with this state, which begins with it."""
    return int.from_bytes(bytes.fromhex(state[:16]), sys.byteorder)


def _in_json(get: Callable[[], Any], set: Callable[[Any], None]) -> Variable:
    return Variable(
        lambda: json.dumps(get(), default=lambda array: array.tolist(), separators=(",", ":")),
        lambda text: set(json.loads(text)),
    )


def _python_variable(generator: Any) -> Variable:
    return _in_json(
        generator.getstate, lambda state: generator.setstate((state[0], tuple(state[1]), state[2]))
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


def _own_variables(sampler: Any) -> Iterator[tuple[str, Variable]]:
    for name, value in _attributes(sampler).items():
        if name == "epoch" and hasattr(sampler, "set_epoch"):
            continue  # which the loader or the script sets
        if type(value) in (int, float, bool):
            yield name, _attribute_variable(sampler, name)._replace(is_generator=False)
        elif variable := _generator_variable(value):
            yield name, variable


def find_variables(sampler: Any, generator: Any = None) -> dict[str, Variable]:
    """The global generators, a DataLoader's `generator`, and the samplers' own variables."""
    found = {
        "numpy.random": _legacy_numpy_variable(numpy.random),
        "random": _python_variable(random),
    }
    if torch := sys.modules.get("torch"):
        found[GLOBAL_TORCH] = torch_variable(torch.default_generator)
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
