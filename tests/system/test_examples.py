"""The demo, the examples and the benchmark run as the manual says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]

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


def test_benchmark_reports_every_contender(folder, tmp_path):
    for path in folder.glob("*/?0.ppm"):
        (tmp_path / path.parent.name).mkdir()
        Image.open(path).save(tmp_path / path.parent.name / "image.jpg")
    small = ("--images=256", "--rounds=1", "--takes=2")
    result = run(sys.executable, ROOT / "tests/bench/bench.py", tmp_path, *small)
    assert result.returncode == 0, result.stderr
    assert len(re.findall(r"^(feedd|DataLoader).*( +-?\d+){4}$", result.stdout, re.MULTILINE)) == 4
    assert len(re.findall(r"\d\.\d\dx ", result.stdout)) == 2
    assert "feedd, from C" in result.stdout
