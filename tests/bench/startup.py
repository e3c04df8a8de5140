"""Times a loader from the first call to its first batch, in a new daemon."""

import hashlib
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import feedd
from daemon import Daemon


@dataclass(frozen=True)
class Start:
    seconds: float
    engine_cpu_seconds: float
    anonymous_mib: float  # the engine's, then
    peak_mib: float  # the most that it had resident, mapped files included
    stats: dict[str, Any]
    state: dict[str, Any]
    digest: bytes  # of the batch's first field


def first_batch(
    source: Any, cache: Path, state: dict[str, Any] | None = None, **options: Any
) -> Start:
    with Daemon("--cache-dir", str(cache)) as daemon:
        os.environ.update(daemon.environment)
        began = time.perf_counter()
        with feedd.Loader(source, shuffle=True, output="numpy", **options) as loader:
            if state:
                loader.load_state_dict(state)
            batch = next(iter(loader))
            seconds = time.perf_counter() - began
            engine = psutil.Process(daemon.engine()["pid"])
            status = Path(f"/proc/{engine.pid}/status").read_text()
            memory = [
                int(re.search(rf"{name}:\s*(\d+)", status)[1]) / 1024
                for name in ("RssAnon", "VmHWM")
            ]
            cpu_seconds = sum(engine.cpu_times()[:2])
            digest = hashlib.sha256(np.asarray(batch[0]).tobytes()).digest()
            return Start(seconds, cpu_seconds, *memory, loader.stats(), loader.state_dict(), digest)


def index_bytes(cache: Path) -> int:
    return sum(path.stat().st_size for path in (cache / "indexes").iterdir())
