"""Checks that the loaders of one process agree on labels and splits, as train and val must."""

from __future__ import annotations

import gc
import json
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from ._urls import without_secret
from .errors import SpecError
from .sources import Request, leaves_of

_FIRST_ORDER_VERSION = 1  # order version 1 splits fractions by position, not by hash


@dataclass
class Conventions:
    """How one loader numbers its labels, and which fractions of which data it takes."""

    paths: list[bytes]
    labels: dict[str, int]
    has_given_classes: bool
    # By source paths: the bounds of each fractional split that has no explicit `by`.
    fractions: dict[tuple[bytes, ...], list[float]] = field(default_factory=dict)
    is_by_position: bool = False  # True after loading a state of order version 1
    is_open: bool = True

    @classmethod
    def of(
        cls, options: Mapping[str, Any], labels: dict[str, int], order_version: int
    ) -> Conventions:
        request = Request(options["sources"], json.loads(options["source_options"] or "{}"))
        fields = json.loads(options["fields"] or "null")
        if fields and not any(each["type"] in ("Int", "MultiHot", "Array") for each in fields):
            labels = {}
        conventions = cls(request.paths, labels, "classes" in request.options)
        for paths, own in leaves_of(request):
            if own.get("split", {}).keys() == {"fraction"}:
                conventions.fractions[tuple(paths)] = own["split"]["fraction"]
        is_first_version = order_version == _FIRST_ORDER_VERSION
        conventions.is_by_position = bool(conventions.fractions) and is_first_version
        return conventions

    @property
    def name(self) -> str:
        return repr(without_secret(self.paths[0]))


_of_loader: WeakKeyDictionary[object, Conventions] = WeakKeyDictionary()


def _label_conflicts(ours: Conventions, theirs: Conventions) -> Iterator[str]:
    is_meant = ours.has_given_classes and theirs.has_given_classes
    is_reopened = ours.paths == theirs.paths and not theirs.is_open
    if is_meant or is_reopened:
        return
    for name, number in ours.labels.items():
        if theirs.labels.get(name, number) != number:
            yield (
                f"the class {name!r} is {number} in {ours.name} but {theirs.labels[name]} in "
                f"{theirs.name}, which another loader reads. Give both loaders the same classes=, "
                "such as classes=train_loader.dataset.classes; or give each its own, if they are "
                "meant to differ"
            )


def _check_spellings(ours: Conventions) -> None:
    """A name typed on macOS may have other code points than the same name typed elsewhere."""
    spellings: dict[str, str] = {}
    for name in () if ours.has_given_classes else ours.labels:
        twin = spellings.setdefault(unicodedata.normalize("NFKC", name), name)
        if twin != name:
            raise SpecError(
                f"the classes {twin!a} and {name!a} of {ours.name} are one name in two Unicode "
                "forms: spell them alike, or list both in classes= if they are two"
            )


def _split_conflicts(ours: Conventions, theirs: Conventions) -> Iterator[str]:
    if ours.is_by_position or not theirs.is_by_position:
        return
    for paths, bounds in ours.fractions.items():
        if theirs.fractions.get(paths, bounds) != bounds:
            yield (
                f"another loader has resumed a state that splits {ours.name} by position, so this "
                'part would share samples with it: pass by="position" to feedd.split or feedd.Split'
            )


def _refuse(
    loader: object,
    ours: Conventions,
    conflicts: Callable[[Conventions, Conventions], Iterator[str]],
) -> None:
    def first_conflict() -> str | None:
        others = [theirs for other, theirs in [*_of_loader.items()] if other is not loader]
        return next((text for theirs in others for text in conflicts(ours, theirs)), None)

    if first_conflict():
        gc.collect()  # a loader that only a reference cycle holds does not count
        if text := first_conflict():
            raise SpecError(text)


def register(loader: object, conventions: Conventions) -> None:
    """Raises SpecError if the labels conflict. A loader counts until it is freed, even closed."""
    _check_spellings(conventions)
    _refuse(loader, conventions, _label_conflicts)
    _of_loader[loader] = conventions


def forget(loader: object) -> None:
    _of_loader.pop(loader, None)


def check_splits(loader: object, conventions: Conventions) -> None:
    """Call before each pass: another loader may load a state after this one has opened."""
    if conventions.fractions:
        _refuse(loader, conventions, _split_conflicts)
