"""Other users, for tests that run as root."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

from daemons import Trainer, program


def run_as_root(module):
    """Call it last, with globals(). For any other user, one test runs the module through sudo."""
    if os.geteuid() == 0:
        return
    for name in [name for name in module if name.startswith("test_")]:
        del module[name]

    def test_as_root():
        kept = [f"{name}={os.environ.get(name, '')}" for name in ("PATH", "PYTHONPATH")]
        pytest = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        subprocess.run(["sudo", "-nE", "env", *kept, *pytest, module["__file__"]], check=True)

    module["test_as_root"] = test_as_root


@dataclass(frozen=True)
class User:
    """It needs no account."""

    uid: int
    groups: tuple = ()

    def own(self, root, group=None):
        """Gives a tree to this user alone, or lets `group` read it too."""
        for path in [root, *root.rglob("*")]:
            os.chown(path, self.uid, group or self.uid, follow_symlinks=False)
            if not path.is_symlink():
                path.chmod((0o750 if path.is_dir() else 0o640) & (0o770 if group else 0o700))
        return root

    def options(self):
        return {"user": self.uid, "group": self.uid, "extra_groups": self.groups, "cwd": "/"}


def copy_programs(directory):
    """The build may be where other users cannot reach it."""
    for name in ("feedd", "feedctl"):
        shutil.copy(program(name), directory)


class Session(Trainer):
    """A user's Python prompt. Calling it gives an expression's value, or its error as a string."""

    SCRIPT = """
        import json, subprocess
        os.setgroups({user.groups}), os.setgid({user.uid}), os.setuid({user.uid}), os.chdir("/")
        kept = []
        def count(source, **options):
            kept.append(open_loader(source, **options))
            return sum(len(batch.ids) for batch in kept[-1])
        def feedctl(*arguments):
            command = [{feedctl!r}, *arguments, "--json"]
            return json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
        for line in sys.stdin:
            try:
                print(json.dumps(eval(line)))
            except (feedd.Error, OSError) as error:
                print(json.dumps(f"{{type(error).__name__}}: {{error}}"))
    """

    def __init__(self, user, programs, **options):
        script = self.SCRIPT.format(user=user, feedctl=str(programs / "feedctl"))
        super().__init__(script, **options)

    def __call__(self, expression):
        print(expression, file=self.stdin, flush=True)
        return json.loads(self.says())

    def count(self, source, **options):
        """Reads a whole pass, and keeps the loader open."""
        return self(f"count({str(source)!r}, **{options!r})")

    def status(self):
        return self("feedctl('status')")

    def stream_names(self):
        engines = self.status()["engines"]
        return sorted(stream["name"] for engine in engines for stream in engine["streams"])
