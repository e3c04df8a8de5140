"""A feedd that is a child of ours, unlike a private one, with a cache folder that starts empty."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from contenders import build_of


class Daemon:
    def __init__(self, *flags: str, checkout: Path | None = None, **settings: str) -> None:
        """The settings are those of the configuration's [daemon]."""
        programs = f"{build_of(checkout)}/stage/bin/" if checkout else ""
        self._feedctl = f"{programs}feedctl"
        self._directory = tempfile.TemporaryDirectory(prefix="feedd-bench-")
        root = Path(self._directory.name)
        self._runtime, self._cache, log = root / "run", root / "cache", root / "log"
        self.environment = {"FEEDD_RUNTIME_DIR": str(self._runtime)}
        command = [f"{programs}feedd", "--runtime-dir", self._runtime, "--cache-dir", self._cache]
        command += flags
        if settings:
            lines = ["[daemon]", *(f"{key} = {value}" for key, value in settings.items()), ""]
            (root / "feedd.conf").write_text("\n".join(lines))
            command += ["--config", root / "feedd.conf"]
        with log.open("w") as output:
            self._process = subprocess.Popen(command, stderr=output)
        self.pid = self._process.pid
        while "is ready" not in log.read_text():
            if self._process.poll() is not None:
                raise RuntimeError(log.read_text().strip())
            time.sleep(0.01)

    def engine(self) -> dict[str, Any]:
        command = [self._feedctl, "--runtime-dir", self._runtime, "--json", "status"]
        return json.loads(subprocess.check_output(command))["engines"][0]

    def cache_bytes(self, pattern: str = "**/*") -> int:
        """Holes in sparse files do not count."""
        files = (path.stat() for path in self._cache.glob(pattern) if path.is_file())
        return sum(min(file.st_size, file.st_blocks * 512) for file in files)

    def seek_table_bytes(self) -> int:
        return self.cache_bytes("**/seek/**/*")

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.terminate()
        self._process.wait()
        self._directory.cleanup()
