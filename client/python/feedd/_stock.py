"""Tells whether a library's function or step is as it was shipped, or a script has patched it."""

from __future__ import annotations

import sys
from types import FunctionType
from typing import Any, TypeVar

_Function = TypeVar("_Function")

_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks")
_METHODS = ("__call__", "forward", "transform", "make_params", "get_params")


def mark_as_stock(wrapper: _Function) -> _Function:
    """Marks one of feedd's own wrappers, which behaves like the function that it wraps."""
    vars(wrapper)["_feedd_wrapper"] = wrapper  # functools.wraps copies this, but not the identity
    return wrapper


def is_stock_function(function: Any, name: str, packages: tuple[str, ...]) -> bool:
    """Whether `function` was defined as `name`, in one of the top-level `packages`."""
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return False
    if vars(function).get("_feedd_wrapper") is function:
        return is_stock_function(vars(function)["__wrapped__"], name, packages)
    # Unlike __module__ and __name__, functools.wraps cannot copy these.
    package = function.__globals__.get("__name__", "").partition(".")[0]
    return package in packages and function.__code__.co_name == name


def has_hooks(step: object) -> bool:
    """Whether a torch.nn.Module has forward hooks: its own, or those of all modules."""
    own = getattr(step, "__dict__", {})
    if _HOOK_TABLES[0] not in own:
        return False
    module = sys.modules["torch.nn.modules.module"]
    return any(own[table] or getattr(module, f"_global{table}") for table in _HOOK_TABLES)


def is_stock_step(step: object) -> bool:
    """Whether a step of torchvision or timm has no hook, and no method replaced."""
    packages, own = ("torchvision", "timm", "torch"), getattr(step, "__dict__", {})
    for name in _METHODS:
        if name in own:
            return False
        method = getattr(type(step), name, None)
        if isinstance(method, FunctionType) and not (
            is_stock_function(method, name, packages)
            or is_stock_function(method, "_wrapped_call_impl", packages)
            or is_stock_function(method, "_forward_unimplemented", packages)
        ):
            return False
    return not has_hooks(step)
