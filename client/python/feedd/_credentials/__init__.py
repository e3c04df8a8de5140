"""The command through which the fetcher gets the credentials of botocore and google-auth."""

import os
import sys
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec

_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "script.py")


def _has_botocore() -> bool:
    return "botocore" in sys.modules or find_spec("botocore") is not None


def _has_google_auth() -> bool:
    """Imports nothing, as find_spec("google.auth") would."""
    if "google" in sys.modules:
        folders = getattr(sys.modules["google"], "__path__", None)
    else:
        folders = (google := find_spec("google")) and google.submodule_search_locations
    return any(PathFinder.find_spec("auth", [folder]) for folder in folders or ())


@cache
def credentials_command() -> tuple[bytes, ...]:
    """Empty if there is no such library to ask, or no Python to run."""
    has_python = sys.executable and not getattr(sys, "frozen", False)
    if not has_python or not (_has_botocore() or _has_google_auth()):
        return ()
    return os.fsencode(sys.executable), os.fsencode(_SCRIPT)
