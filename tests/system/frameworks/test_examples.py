"""The demo and the examples run as the manual says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

pytestmark = pytest.mark.plain_build_only


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_demo_makes_images_and_needs_no_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('the demo imported torch')")
    paths = f"{tmp_path}:{os.environ['PYTHONPATH']}"
    result = run(
        sys.executable, ROOT / "docs/examples/demo.py", env={**os.environ, "PYTHONPATH": paths}
    )
    assert result.returncode == 0, result.stderr
    assert "160 images in 4 classes" in result.stdout
    assert "image: float32 (32, 3, 224, 224)" in result.stdout
    assert re.search(r"stream \d+ demo", result.stdout)


def test_demo_explains_a_wrong_folder(tmp_path):
    result = run(sys.executable, ROOT / "docs/examples/demo.py", tmp_path)
    assert result.returncode == 1
    assert result.stderr.startswith(f"SpecError: {tmp_path} has no images")


def test_c_example(folder, tmp_path):
    lib = Path(os.environ["FEEDD_TEST_BUILD"], "stage/lib")
    env = {**os.environ, "PKG_CONFIG_PATH": str(lib / "pkgconfig"), "LD_LIBRARY_PATH": str(lib)}
    flags = run("pkg-config", "--cflags", "--libs", "feedd", env=env).stdout.split()
    run("cc", ROOT / "docs/examples/load.c", *flags, "-o", tmp_path / "load", check=True)
    result = run(tmp_path / "load", folder, env=env)
    assert result.stdout.splitlines() == [f"{rows} images of 3 x 224 x 224" for rows in (32, 18)]
