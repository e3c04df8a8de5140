"""What `pip install .` gives."""

import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from daemons import Trainer

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.plain_build_only
@pytest.mark.skipif(Path("/run/feedd").exists(), reason="clients would use the system's daemon")
def test_pip_brings_the_daemon_along(folder, tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    pip += ["--no-build-isolation", "--no-deps", "--no-index", "--target", tmp_path]
    quick_build = [f"-Cbuild-dir={tmp_path}/build", "-Csetup-args=-Doptimization=0"]
    subprocess.run([*pip, *quick_build, ROOT], check=True)

    environment = {"PYTHONPATH": str(tmp_path), "SLURM_JOB_ID": uuid.uuid4().hex}
    script = f"loader = open_loader({str(folder)!r}); print(len(list(loader)), feedd.__file__)"
    with Trainer(script, env=environment) as trainer:
        assert trainer.says() == f"10 {tmp_path}/feedd/__init__.py"
        feedctl = [tmp_path / "bin" / "feedctl", "status", "--json"]
        status = json.loads(subprocess.check_output(feedctl, env=environment))
        assert status["engines"][0]["streams"][0]["pid"] == trainer.pid
        daemon = Path(f"/proc/{status['pid']}/exe").readlink()
        os.kill(status["pid"], signal.SIGTERM)
    assert daemon == tmp_path / "feedd" / "bin" / "feedd"
    version = subprocess.check_output([tmp_path / "bin" / "feedd", "--version"], env=environment)
    assert version.decode() == f"feedd {status['version']}\n"
    assert (tmp_path / "feedd" / "py.typed").exists()
