#!/usr/bin/env python3
"""Tests and measures feedd on this host's GPU. Run it with a Python that has PyTorch."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("feedd needs Python 3.10 or later")
    from kit.main import main

    sys.exit(main())
