"""`python -m feedd script.py`: runs a script with every PyTorch DataLoader swapped."""

import os
import sys

from ._startup import reach_new_processes

_USAGE = """\
usage: python -m feedd SCRIPT [ARGUMENT]...
       python -m feedd -m MODULE [ARGUMENT]...

Runs a training script unchanged. Every PyTorch DataLoader in it, and in the Python processes that
it starts, gives the same samples, and has its images decoded and transformed by feedd."""


def _interpreter_options() -> list[str]:
    """What stood before `-m feedd`, such as -u."""
    *options, last = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    # Python also takes `-mfeedd` and `-um feedd`.
    flags = (last if last.startswith("-") else options.pop()).partition("m")[0]
    return options if flags == "-" else [*options, flags]


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        print(_USAGE)
        return
    if not arguments:
        print(_USAGE, file=sys.stderr)
        sys.exit(2)
    if sys.flags.ignore_environment or sys.flags.no_site:
        sys.exit(
            "feedd: python -I, -E and -S hide feedd from the script: call feedd.torch.install()"
        )
    reach_new_processes()
    # A new interpreter gives the script its own __main__, sys.path and tracebacks.
    os.execv(sys.executable, [sys.executable, *_interpreter_options(), *arguments])


if __name__ == "__main__":
    main()
