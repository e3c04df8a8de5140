"""What a saved state holds of a sampler."""

from __future__ import annotations

import json
from dataclasses import dataclass

from ..errors import SpecError
from .runs import History
from .variables import Values


def refuse(reason: str) -> SpecError:
    return SpecError(f"cannot resume from this state: {reason}")


@dataclass(frozen=True)
class Record:
    rank: int
    world_size: int
    strided: list[int] | None  # a DistributedSampler's dataset size, shuffle and seed
    drawn: list[str]  # the variables that decide the order
    origin: Values  # when the loader was made
    start: Values  # when the last run began
    now: Values
    history: History
    asked: int  # as in Run, like the next two; 0 if the sampler has never run
    digest: int | None
    is_exhausted: bool
    epoch: int | None = None  # for feedd.Loader: the last run's epoch, or None if it is over
    stride: int = 1  # for feedd.Loader: positions for each index of one rank

    def to_json(self) -> str:
        return json.dumps(vars(self), separators=(",", ":"))

    @staticmethod
    def from_json(text: str) -> Record:
        try:
            return Record(**json.loads(text))
        except (TypeError, ValueError) as error:
            raise SpecError(f"this state's record of its sampler is damaged: {error}") from None
