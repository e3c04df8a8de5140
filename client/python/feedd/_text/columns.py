"""The columns of a dataset that the daemon reads, as text."""

from collections.abc import Mapping

from ..errors import DataError, SpecError
from ..fields import PlainStr, Str
from ..loader import Loader
from . import storage
from .progress import Progress
from .records import Numbered, NumberedRecords

_ROWS_AT_ONCE = 256


def _rows(path: str, after: int, fields: Mapping[str, Str], progress: Progress) -> NumberedRecords:
    source = storage.with_secret(path)
    with Loader(
        source, batch_size=_ROWS_AT_ONCE, fields=fields, rank=0, world_size=1, output="numpy"
    ) as loader:
        try:
            with progress.while_the_daemon_works():
                rows = len(loader.dataset)
        except SpecError as error:
            if str(error).endswith("has no samples"):  # one shard among many may be empty
                return
            raise
        except DataError as error:
            error.path = error.path or path  # an open names its file only in the message
            raise
        loader.load_state_dict({**loader.state_dict(), "position": after})
        for batch in loader:
            for values in zip(*batch, strict=True):
                after += 1
                yield after, dict(zip(fields, values, strict=True))
            progress.read(after / rows)


def column_of(path: str, after: int, column: str, progress: Progress) -> Numbered:
    for number, row in _rows(path, after, {column: PlainStr()}, progress):
        yield number, row[column], True


def rows_of(
    path: str, after: int, fields: Mapping[str, Str], progress: Progress
) -> NumberedRecords:
    """Rows with those of `fields` that are columns. If none is, raises SpecError."""
    present = dict(fields)
    while True:
        try:
            yield from _rows(path, after, present, progress)
            return
        except SpecError as error:
            absent = [name for name in present if f"has no Str called '{name}'" in str(error)]
            if not absent or len(present) == 1:
                raise
            del present[absent[0]]
