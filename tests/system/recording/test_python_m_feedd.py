"""`python -m feedd` runs a script as Python would, and swaps the loaders of all its processes."""

import os
import subprocess
import sys

import pytest
from recording import encoded, photo

pytestmark = pytest.mark.plain_build_only

TRAIN = """
import os, subprocess, sys
import torch
from PIL import Image
from torch.utils.data import DataLoader

class Photos(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        return type(Image.open("a.jpg").convert("RGB")._im).__name__

def report(who, **options):
    loader = DataLoader(Photos(), **options)
    print(who, *next(iter(loader)), hasattr(loader, "state_dict"), flush=True)

if __name__ == "__main__":
    if sys.argv[1] == "install":
        import feedd.torch
        feedd.torch.install()
    report("main")
    if sys.argv[1] == "spawn":
        report("worker", num_workers=1, multiprocessing_context="spawn")
    else:
        torch.multiprocessing.spawn(report)
"""


def python(*arguments, folder, **variables):
    command = [sys.executable, *arguments]
    environment = os.environ | variables
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("command", "other"),
    [(["-m", "feedd", "train.py", "spawn"], "worker"), (["train.py", "install"], "0")],
)
def test_it_reaches_spawned_workers_and_ranks(tmp_path, command, other):
    (tmp_path / "a.jpg").write_bytes(encoded(photo()))
    (tmp_path / "train.py").write_text(TRAIN)
    done = python(*command, folder=tmp_path)
    assert done.stdout.splitlines() == ["main LazyCore False", f"{other} LazyCore False"], (
        done.stderr
    )


@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (["-m", "feedd", "sub/show.py"], ["sub/show.py"]),
        (["-O", "-X", "utf8", "-mfeedd", "sub/show.py"], ["-O", "-X", "utf8", "sub/show.py"]),
        (["-Om", "feedd", "-m", "sub.show"], ["-O", "-m", "sub.show"]),
    ],
)
def test_the_script_sees_what_python_would_show_it(tmp_path, ours, plain):
    for name in ("sub", "site"):
        (tmp_path / name).mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("mark = 7")
    (tmp_path / "sub/show.py").write_text(
        "import sys, sitecustomize\n"
        "early = {'torch', 'numpy', 'PIL', 'feedd'} & set(sys.modules)\n"
        "print(__name__, sys.argv, sys.path, sys.flags, sitecustomize.mark, early)\n"
        "1 / 0"
    )
    path = os.pathsep.join([str(tmp_path / "site"), os.environ["PYTHONPATH"]])
    got, want = (
        python(*command, "--lr", "-m", "a b", folder=tmp_path, PYTHONPATH=path)
        for command in (ours, plain)
    )
    assert want.stdout.endswith(" 7 set()\n")
    assert (got.returncode, got.stdout, got.stderr) == (1, want.stdout, want.stderr)


def test_without_a_script_it_shows_its_usage(tmp_path):
    done = python("-m", "feedd", folder=tmp_path)
    assert (done.returncode, done.stderr[:22]) == (2, "usage: python -m feedd")
