"""Finds a corpus's tokens in the cache, and makes the parts that are missing.

A part is a pure function of where it starts and of the text up to its end. So one that is there
serves again after an interruption, a copy of the corpus, or a change further on.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import astuple
from pathlib import Path

from .._drafts import draft, publish, remove_abandoned, write_whole
from ..errors import DataError, Error
from .corpus import Corpus
from .encoder import Encoded, Encoder
from .example_encoder import ExampleEncoder
from .ledger import Ledger, Part, files_of, read_ledger, write_ledger
from .masks import MaskWriter
from .megatron import Writer
from .progress import Log, Progress, Waiter, try_lock
from .reader import Place, Reader
from .versions import digest, digest_of_files, file_version

# Saved states record the parts, so a change to their bytes or their bounds needs a new version.
VERSION = 1
SMALLEST_PART, _LARGEST_PART = 1 << 22, 1 << 28  # tokens
_MOST_DOCUMENTS = 1 << 20
_CHECKING_THREADS = 8
_ALWAYS_CHECKED_TOKENS = 1 << 26
_DAY = 24 * 60 * 60


def _part_size(tokens_before: int) -> int:
    """The tokens in the next part. Parts grow, so a huge corpus still has few files."""
    return min(max(tokens_before // 8, SMALLEST_PART), _LARGEST_PART)


class Cache:
    def __init__(
        self, root: Path, corpus: Corpus, reader: Reader, encoder: Encoder | ExampleEncoder
    ) -> None:
        self._corpus, self._reader, self.encoder = corpus, reader, encoder
        # Corpora that start alike can share parts, so they share a folder. Each has its ledger.
        first = corpus.entries[0]
        key = digest(encoder.digest, astuple(reader), os.path.basename(first.path), first.size)
        self.folder = root / f"v{VERSION}-{key}"
        self._ledger = self.folder / f"{corpus.version}.json"
        self._notice = self.folder / "progress"
        self._progress = Progress(corpus, self._notice)
        self._verdicts: dict[tuple[str | None, ...], bool] = {}  # by name and file versions

    def files(self, name: str) -> list[Path]:
        return files_of(self.folder, name, self.encoder.has_mask)

    def is_begun(self) -> bool:
        return os.path.exists(self._ledger)

    def find(self) -> list[Part] | None:
        """Takes no lock. Reads the parts, since a failing disk leaves sizes and times alone."""
        _, parts, is_complete = read_ledger(self._ledger)
        if not is_complete:
            return None
        if sum(part.tokens for part in parts) < _ALWAYS_CHECKED_TOKENS:
            return parts if self._are_sound(parts) else None
        versions = [file_version(file) for part in parts for file in self.files(part.name)]
        # The date makes this a daily check, so that restarts do not read a large corpus again.
        proof, path = (
            digest(versions, time.time() // _DAY).encode(),
            self._ledger.with_suffix(".checked"),
        )
        with suppress(OSError):
            if path.read_bytes() == proof:
                return parts
        if not self._are_sound(parts):
            return None
        with suppress(OSError):  # the folder may be read-only
            write_whole(path, proof)
        return parts

    def _are_sound(self, parts: list[Part]) -> bool:
        log = Log()

        def is_sound(part: Part) -> bool:
            return self._is_sound(part.name, lambda: log(f"checking the tokens in {self.folder}"))

        with ThreadPoolExecutor(_CHECKING_THREADS) as threads:
            return all(threads.map(is_sound, parts))

    def make(self, timeout: float) -> list[Part]:
        waiter = Waiter(self._notice, timeout)
        while (parts := self.find()) is None:
            self.folder.mkdir(parents=True, exist_ok=True)
            if not os.access(self.folder, os.W_OK):  # a read-only copy serves once it is checked
                return self._complete()
            with try_lock(self.folder / "lock") as is_ours:
                if is_ours:
                    remove_abandoned(self.folder)
                    return self.find() or self._complete()
            waiter.wait_a_little()
        return parts

    def _complete(self) -> list[Part]:
        self._progress = Progress(self._corpus, self._notice)
        try:
            parts = self._gather_parts()
        except Error:
            self._corpus.refuse_changes(self._progress.tick)  # the likelier cause
            raise
        if not parts:
            raise DataError(f"{self._corpus.name} has no text", self._corpus.entries[0].path)
        self._record(parts, is_complete=True)
        return parts

    def _gather_parts(self) -> list[Part]:
        earlier = self._earlier_parts()
        parts: list[Part] = []
        place, encoded = Place(0, 0), None
        while place.entry < len(self._corpus.entries):
            self._progress.tokens = tokens = sum(part.tokens for part in parts)
            if part := next(filter(self._serves, earlier[place]), None):
                self._progress.enter(part.end.entry)
                parts.append(part)
                encoded = None
            else:
                if encoded is None:
                    encoded = self.encoder(self._reader, self._corpus, place, self._progress)
                if not (part := self._write_part(encoded, place, _part_size(tokens))):
                    break
                parts.append(part)
                self._record([*parts, *self._own_parts_after(part.end)], is_complete=False)
            place = part.end
        return parts

    def _own_parts_after(self, place: Place) -> list[Part]:
        """The recorded parts from `place` on, which stay useful after a damaged part."""
        return [part for part in read_ledger(self._ledger).parts if part.start >= place]

    def _earlier_parts(self) -> defaultdict[Place, list[Part]]:
        own = read_ledger(self._ledger).parts
        self._corpus.known_digests.update((part.end.entry, part.text_digest) for part in own)
        by_start = defaultdict(list)
        others = sorted({*self.folder.glob("*.json")} - {self._ledger})
        for parts in own, *(read_ledger(path).parts for path in others):
            for part in parts:
                by_start[part.start].append(part)
        return by_start

    def _is_sound(self, name: str, tick: Callable[[], None]) -> bool:
        files = self.files(name)
        with suppress(OSError):
            if (key := (name, *map(file_version, files))) not in self._verdicts:
                self._verdicts[key] = digest_of_files(files, tick) == name
            return self._verdicts[key]
        return False

    def _serves(self, part: Part) -> bool:
        if part.text_digest != self._corpus.digest_through(part.end.entry, self._progress.tick):
            return False
        return self._is_sound(part.name, self._progress.tick)

    def _write_part(self, encoded: Encoded, start: Place, size: int) -> Part | None:
        progress = self._progress
        with ExitStack() as stack:
            drafts = [stack.enter_context(draft(self.folder)) for _ in self.files("")]
            writer = Writer(drafts[0], self.encoder.vocab_size)
            masks = MaskWriter(drafts[2]) if self.encoder.has_mask else None
            end = Place(len(self._corpus.entries), 0)
            for ids, mask, place in encoded:
                writer.add(ids)
                if masks:
                    masks.add(mask)
                progress.tokens += len(ids)
                progress.tick()
                if place is not None:
                    writer.end_document()
                    if writer.tokens >= size or writer.documents >= _MOST_DOCUMENTS:
                        end = place
                        break
            if not writer.tokens:
                return None
            writer.finish(drafts[1])
            if masks:
                masks.finish()
            name = digest_of_files([file.name for file in drafts], progress.tick)
            if not self._is_sound(name, progress.tick):  # else a running job may have it open
                for file, path in zip(drafts, self.files(name), strict=True):
                    publish(file, path)
        text_digest = self._corpus.digest_through(end.entry, progress.tick)
        return Part(name, start, end, text_digest, writer.tokens)

    def _record(self, parts: list[Part], is_complete: bool) -> None:
        self._corpus.refuse_changes(self._progress.tick)
        if os.access(self.folder, os.W_OK):
            write_ledger(self._ledger, Ledger(self._corpus.name, parts, is_complete))
