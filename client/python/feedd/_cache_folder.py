"""The package's entries in the cache folder: tokenised text, and lists of files or of rows.

The daemon counts and evicts them, by the rules in daemon/cache/disk/disk_cache.h.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import tempfile
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path

from ._drafts import write_once

_HOLD_FILES = 16
_SIDECAR_HEADER = bytes(128)
_ENTRY = re.compile(rb"/(?:text|manifests)/[\w-]*[0-9a-f]{16}(?:\.files$|\.rows$|(?=/))")


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="feedd-")


def scratch_folder() -> Path:
    """Lasts as long as the process."""
    return Path(_scratch().name)


def cache_folder() -> Path:
    """As common/cache_dir.h."""
    for name, below in (
        ("FEEDD_CACHE_DIR", ""),
        ("XDG_CACHE_HOME", "feedd"),
        ("HOME", ".cache/feedd"),
    ):
        if os.path.isabs(base := os.environ.get(name, "")):
            return Path(base, below)
    return scratch_folder()


class _HoldFile:
    """Opened once in a process, since closing any descriptor of a file drops all its locks."""

    def __init__(self, path: Path) -> None:
        self.fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        weakref.finalize(self, os.close, self.fd)


class Hold:
    """Keeps an entry from eviction until this object is freed or the process ends."""

    def __init__(self, entry: Path) -> None:
        offset, number = divmod(int(entry.stem[-16:], 16), _HOLD_FILES)
        path = _locks(entry) / f"holds.{number}"
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        file = _hold_files[path] = _hold_files.get(path) or _HoldFile(path)
        fcntl.lockf(file.fd, fcntl.LOCK_SH, 1, offset)
        weakref.finalize(self, _release, entry, file, offset)
        self._fd, self._offset = file.fd, offset

    def renew(self) -> None:
        with suppress(OSError):
            fcntl.lockf(self._fd, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, self._offset)

    def keep_for(self, owner: object) -> None:
        """Lasts at least as long as `owner`."""
        weakref.finalize(owner, lambda _: None, self)


_hold_files: weakref.WeakValueDictionary[Path, _HoldFile] = weakref.WeakValueDictionary()
_holds: weakref.WeakValueDictionary[Path, Hold] = weakref.WeakValueDictionary()


def _renew_holds() -> None:
    """A forked child inherits the holds, but not their locks."""
    for held in [*_holds.values()]:
        held.renew()


os.register_at_fork(after_in_child=_renew_holds)


def _locks(entry: Path) -> Path:
    return entry.parent.parent / "locks"


def _release(entry: Path, file: _HoldFile, offset: int) -> None:
    with suppress(OSError):
        if entry.exists():
            Path(f"{entry}.lock").touch()  # the entry's last use
    fcntl.lockf(file.fd, fcntl.LOCK_UN, 1, offset)


def hold(entry: Path) -> Hold | None:
    """None if the cache folder cannot be written, in which case nothing is evicted from it."""
    with suppress(OSError):
        held = _holds[entry] = _holds.get(entry) or Hold(entry)
        return held
    return None


def register(entry: Path, source: str) -> None:
    """Names a new or grown entry for `feedctl cache`, and has the daemon count the cache again."""
    with suppress(OSError):
        Path(f"{entry}.lock").write_bytes(_SIDECAR_HEADER + os.fsencode(source))
        (_locks(entry) / "total").write_bytes(b"")


def write_list(content: bytes, suffix: str, source: str) -> Path:
    """Keeps a list for the daemon to read. It is named by its content, so ranks share it."""
    name = hashlib.sha256(content).hexdigest()[:32] + suffix
    path = cache_folder() / "manifests" / name
    try:
        held = hold(path)
        if write_once(path, content) and held:
            register(path, source)
    except OSError:
        write_once(path := scratch_folder() / name, content)
    return path


class _HeldPath(bytes):
    hold: Hold | None

    def __reduce__(self) -> tuple[object, ...]:
        return with_hold, (bytes(self),)


def with_hold(path: bytes) -> bytes:
    """The same path. If it is in an entry, the entry is held for as long as the result lives."""
    if not (found := _ENTRY.search(path)):
        return path
    entry = Path(os.fsdecode(path[: found.end()]))
    if entry.parent.parent != cache_folder():
        return path
    held = _HeldPath(path)
    held.hold = hold(entry)
    return held
