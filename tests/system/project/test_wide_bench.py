"""The wide table has a row for everything that feedd does, and notices a loader that does less."""

import dataclasses
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import feedd
from feedd._transforms.mixing import to_batch_steps
from feedd._transforms.steps import to_steps
from feedd.fields import Field
from feedd.sources import SourceSpec

ROOT = Path(__file__).resolve().parents[3]

pytestmark = pytest.mark.plain_build_only


@pytest.fixture
def works(bench_module):
    sections = bench_module("wide.rows").SECTIONS
    return [work for rows in sections.values() for row in rows.values() for work in row]


def public_subclasses(base):
    members = (getattr(feedd, name) for name in feedd.__all__)
    return {member for member in members if inspect.isclass(member) and issubclass(member, base)}


def names_in_daemon(struct):
    """Of the daemon's tables of that type."""
    pattern = re.compile(rf'struct {struct} \w+ = {{\s*\.name = "([^"]+)"')
    names = {
        name for path in ROOT.glob("daemon/**/*.c") for name in pattern.findall(path.read_text())
    }
    assert len(names) > 5
    return names


def test_every_field_type_and_source_has_a_row(works, tmp_path):
    options = [work.loader_options(tmp_path) for work in works]
    fields = {type(field) for each in options for field in (each["fields"] or {}).values()}
    assert public_subclasses(Field) - fields == set()
    assert public_subclasses(SourceSpec) - {type(each["source"]) for each in options} == set()


def test_every_format_and_codec_has_a_row(works):
    # These only renumber another format's samples or labels, or skip decoding.
    exempt = {"selection of rows", "dataset with given classes", "a raw Pillow image"}
    known = names_in_daemon("source_format") | names_in_daemon("codec")
    assert {name for work in works for name in work.formats} == known - exempt


def test_every_transform_has_a_row(works, tmp_path):
    covered = set()
    for options in (work.loader_options(tmp_path) for work in works):
        steps = to_steps(options.get("transform")) or []
        steps += to_batch_steps(options.get("batch_transform")) or []
        covered |= {step["op"] for step in steps}
    members = (getattr(feedd.transforms, name) for name in feedd.transforms.__all__)
    public = {member.__name__ for member in members if dataclasses.is_dataclass(member)}
    assert (public - {"Compose"}) - covered == set()


@pytest.mark.parametrize(
    ("change", "is_random"),
    [
        (lambda images, labels: [images[:, :, :, ::-1], labels], False),
        (lambda images, labels: [np.concatenate([images[:-1], images[:1]]), labels], False),
        (lambda images, labels: [images.astype(np.float32), labels], True),
        (lambda images, labels: [images[:, :, 1:], labels], True),
        (lambda images, labels: [images * 0, labels], True),
        (lambda images, labels: [images, labels[::-1]], True),
        (lambda images, labels: [images], True),
    ],
)
def test_a_different_batch_is_noticed(bench_module, change, is_random):
    checks = bench_module("wide.checks")
    batch = [np.random.default_rng(0).integers(256, size=(64, 3, 8, 8), dtype="u1"), np.arange(64)]
    checks.check_fields(batch, [batch[0] ^ 1, batch[1]], 0.01, is_random)
    with pytest.raises(checks.WrongBatchError):
        checks.check_fields(batch, change(*batch), 0.01, is_random)


def test_a_row_is_timed_in_every_way(tmp_path):
    (tmp_path / "photos" / "class").mkdir(parents=True)
    Image.radial_gradient("L").save(tmp_path / "photos" / "class" / "0.jpg")
    flags = [
        "--wide=transforms: resize, bilinear",
        "--photos=photos",
        "--rounds=1",
        "--seconds=0.01",
    ]
    result = subprocess.run(
        [sys.executable, ROOT / "tests/bench/bench.py", *flags],
        cwd=tmp_path,
        env=os.environ | {"FEEDD_DEV_CACHE": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    lines = [line.split(" | ") for line in result.stdout.splitlines() if "| Resize" in line]
    assert [line[1] for line in lines] == ["32×32", "224×224"]
    assert all(re.match(r"[\d.]+ \(", cell) for line in lines for cell in line[5:])
    # No core resizes so fast, so less means that the daemon was not counted.
    assert float(lines[1][4]) > 5
