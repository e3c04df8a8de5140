"""Metrics as Prometheus's own tools read them."""

import shutil
import subprocess
from collections import defaultdict

import pytest
from daemons import feedctl
from prometheus_client.parser import text_string_to_metric_families


def parse(text):
    """The samples of each name."""
    samples = defaultdict(list)
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            samples[sample.name].append(sample)
    return samples


def metrics_text():
    result = feedctl("metrics")
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def metrics():
    return parse(metrics_text())


def promtool(*arguments, **options):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not on the path, and ./dev fetches it only with apt")
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
