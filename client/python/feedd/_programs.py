"""The `feedd` and `feedctl` commands of a pip install. The programs live inside the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _become(name: str) -> NoReturn:
    program = Path(__file__).parent / "bin" / name
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [name, *sys.argv[1:]])


def feedd() -> NoReturn:
    _become("feedd")


def feedctl() -> NoReturn:
    _become("feedctl")
