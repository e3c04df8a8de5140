"""Detects changed files, by their size and times or by a digest of their content."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable

# Lustre and sshfs keep whole seconds, and FAT even ones.
_WHOLE_SECONDS_TICK = 2


def _wait_for_next_tick(changed_ns: int) -> None:
    """Until then, the file could be written to again without its times changing."""
    seconds, fraction = divmod(changed_ns, 10**9)
    left = seconds + _WHOLE_SECONDS_TICK - time.time()
    if fraction == 0 and 0 < left <= 2 * _WHOLE_SECONDS_TICK:  # a server's clock may be ahead
        time.sleep(left + 0.02)  # file times lag behind the clock by a kernel tick


def file_version(path: str | os.PathLike[str]) -> str | None:
    """The file's version, which vouches for whatever is read from it after this returns.

    It has ctime, since `cp -p` and rsync put mtime back, and no inode, which changes on FUSE.
    """
    try:
        status = os.stat(path)
    except FileNotFoundError:
        return None
    _wait_for_next_tick(status.st_ctime_ns)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def digest_of_files(paths: Iterable[str | os.PathLike[str]], tick: Callable[[], None]) -> str:
    state = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            while block := file.read(1 << 20):
                state.update(block)
                tick()
    return state.hexdigest()[:32]
