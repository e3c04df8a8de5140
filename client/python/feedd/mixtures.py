"""Sources that are made of other sources."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Literal, get_args

from ._checks import one_of, unsigned
from ._text.sharing import sharing_tokenizers
from .errors import SpecError
from .sources import Request, Source, SourceSpec, request_of

By = Literal["hash", "position"]


def _weight(weight: object) -> float:
    if not isinstance(weight, numbers.Real) or not 0 <= (number := float(weight)) < math.inf:
        raise SpecError(f"a weight must be a number, 0 or more, not {weight!r}")
    return number


def _total(weights: Sequence[float]) -> float:
    if not 0 < (total := math.fsum(weights)) < math.inf:
        raise SpecError("at least one weight must be above 0")
    return total


def _pair(name: str, value: Any) -> tuple[Any, Any]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise SpecError(f"{name} must be a pair, not {value!r}")
    return value[0], value[1]


@dataclass(frozen=True, repr=False)
class Mix(SourceSpec):
    """Draws samples from each `(source, weight)` in proportion to its weight.

    With `endless`, a loop never ends. With `restart`, every epoch has the same samples; this is the
    default unless the loader shuffles. With `separate_classes`, each source keeps its own label
    numbers.
    """

    sources: Sequence[tuple[Source, float]]
    _: KW_ONLY
    endless: bool = False
    restart: bool | None = None
    separate_classes: bool = False

    def _shares(self) -> Iterator[tuple[Source, float]]:
        if not isinstance(self.sources, list | tuple):
            raise SpecError(f"Mix takes a list of (source, weight), not {self.sources!r}")
        pairs = [_pair("each (source, weight) of a Mix", pair) for pair in self.sources]
        weights = [_weight(weight) for _, weight in pairs]
        total = _total(weights)
        for (source, _), weight in zip(pairs, weights, strict=True):
            inner = _as_mix(source)
            shares = inner._shares() if inner else [(source, 1.0)]
            yield from ((leaf, share * weight / total) for leaf, share in shares if weight)

    @sharing_tokenizers()
    def _request(self) -> Request:
        paths, parts = [], []
        for source, share in self._shares():
            request = request_of(source)
            paths += request.paths
            parts.append({"weight": share, "paths": len(request.paths), "options": request.options})
        options: dict[str, Any] = {"mix": parts}
        if self.endless or self.restart is not None:
            options["restart"] = bool(self.restart) and not self.endless
        if self.separate_classes:
            options["separate_classes"] = True
        return Request(paths, options)


@dataclass(frozen=True, repr=False)
class Split(SourceSpec):
    """A fixed part of `source`, independent of the loader's seed. Give `fraction` or `range`.

    By default, adding data moves no existing sample into or out of a fraction. With `by="position"`
    samples may move, but the fraction's size is exact.
    """

    source: Source
    _: KW_ONLY
    fraction: tuple[float, float] | None = None
    range: tuple[int, int | None] | None = None
    by: By = "hash"

    def _bounds(self) -> dict[str, Any]:
        if (self.fraction is None) == (self.range is None):
            raise SpecError("Split takes fraction=(start, stop) or range=(start, stop)")
        if self.range is None:
            ends = _pair("fraction", self.fraction)
            if not all(isinstance(end, numbers.Real) and 0 <= float(end) <= 1 for end in ends):
                raise SpecError(f"fraction must be two numbers from 0 to 1, not {ends!r}")
            by = {} if one_of("by", self.by, get_args(By)) == "hash" else {"by": self.by}
            return {"fraction": [*map(float, ends)], **by}
        start, stop = _pair("range", self.range)
        stop = None if stop is None else unsigned("a range's stop", stop, 63)
        return {"range": [unsigned("a range's start", start, 63), stop]}

    def _request(self) -> Request:
        if mix := _as_mix(self):
            return mix._request()
        bounds = self._bounds()
        paths, options = request_of(self.source)
        if "split" in options:
            raise SpecError("a split cannot be split again: split its source into more parts")
        return Request(paths, {**options, "split": bounds})


def _as_mix(source: Source) -> Mix | None:
    """A split of a mix is a mix of splits."""
    if isinstance(source, Mix):
        return source
    if not isinstance(source, Split) or not (mix := _as_mix(source.source)):
        return None
    if "range" in source._bounds():
        raise SpecError("a Mix has no range of samples: split it by fraction, or split its sources")
    if mix.endless:
        raise SpecError(
            "the held-out part of an endless Mix would never end: split a Mix that ends, "
            "and train on Mix([(part, 1)], endless=True)"
        )
    parts = [(replace(source, source=leaf), share) for leaf, share in mix._shares()]
    return replace(mix, sources=parts)


def is_endless(source: Source) -> bool:
    return isinstance(source, Mix) and bool(source.endless)


def split(source: Source, *weights: float, by: By = "hash") -> tuple[Split, ...]:
    """Splits `source` into disjoint parts by weight: `train, test = split(source, 9, 1)`."""
    ends = [0.0, *accumulate(map(_weight, weights))]
    _total(ends)
    fractions = pairwise(end / ends[-1] for end in ends)
    return tuple(Split(source, fraction=fraction, by=by) for fraction in fractions)
