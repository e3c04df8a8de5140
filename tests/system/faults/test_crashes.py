"""Samples on which a decoder crashes or hangs."""

import io
import os
import re
import subprocess

import pytest
from daemons import PROGRAM_SOURCES, open_loader, wait_for
from loading import augmented, ids, numbered, rows
from PIL import Image
from shards import write_tar

import feedd

pytestmark = pytest.mark.plain_build_only

CRASH, HANG = 13, 17  # widths


@pytest.fixture(scope="module")
def faulty_decoder(tmp_path_factory):
    library = tmp_path_factory.mktemp("decoder") / "faulty_decoder.so"
    source = PROGRAM_SOURCES / "faulty_decoder.c"
    flags = ["-D_GNU_SOURCE", f"-DCRASH_WIDTH={CRASH}", f"-DHANG_WIDTH={HANG}", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    return library


@pytest.fixture
def fragile(start_daemon, faulty_decoder):
    daemon = start_daemon("--workers", 4, env={**os.environ, "LD_PRELOAD": str(faulty_decoder)})
    daemon.expects_faults = True
    return daemon


def png(width):
    Image.new("RGB", (width, 6)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def spoil(root, number, width):
    (path := root / "only" / f"{number:03}.png").write_bytes(png(width))
    return path


def test_the_guilty_sample_is_named_and_all_else_goes_on(fragile, folder, tmp_path):
    guilty = spoil(numbered(tmp_path, 60), 23, CRASH)
    expected = rows(augmented(folder, 2))
    bystander = iter(augmented(folder, 2))
    seen = [next(bystander)]

    loader = open_loader(tmp_path, on_error="skip")
    steps, given = iter(loader), []
    with pytest.raises(feedd.DataError, match="sample 23 crashes the feedd engine") as caught:
        given += steps
    assert caught.value.path == str(guilty)
    assert ids(given) == list(range(20)) and loader.state_dict()["position"] == 20
    assert ids(steps) == list(range(25, 60))
    assert rows([*seen, *bystander]) == expected
    assert fragile.status()["engine_failures"] == 2
    wait_for(lambda: len(fragile.status()["engines"]) == 1, "the trial engine to end")


def test_a_sample_in_a_shard_is_named_by_its_key(fragile, tmp_path):
    members = [(f"key{n}.png", png(CRASH if n >= 7 else 8)) for n in range(40)]
    loader = open_loader(shard := write_tar(tmp_path / "a.tar", members))
    with pytest.raises(feedd.DataError, match=r"a\.tar: .*key[789].* crashes") as caught:
        list(loader)
    assert caught.value.path == str(shard)


def test_a_crash_while_opening_ends_in_an_error_that_names_the_file(fragile, tmp_path):
    guilty = spoil(numbered(tmp_path, 10), 0, CRASH)
    with pytest.raises(feedd.DaemonError, match=f"gave up .* opening {re.escape(str(guilty))}"):
        open_loader(tmp_path)
    assert fragile.status()["engine_failures"] == 2


def test_a_decoder_that_hangs_is_named_by_the_timeout(fragile, tmp_path):
    guilty = spoil(numbered(tmp_path, 20), 11, HANG)
    with pytest.raises(feedd.DaemonError, match=f"stuck decoding sample 11 from {guilty}$"):
        list(loader := open_loader(tmp_path, timeout=0.5))
    fragile.engine.suspend()
    with pytest.raises(
        feedd.DaemonError, match=f"frozen .* while decoding sample 11 from {guilty}"
    ):
        loader.peek()
    fragile.engine.kill()
