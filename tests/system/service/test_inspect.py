"""feedctl inspect and preview, and the progress of a slow open."""

import fcntl
import io
import json
import os
import shutil
import struct
import tarfile
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from daemons import feedctl, open_loader
from PIL import Image

from feedd import _progress


def encoded(kind, size=(40, 30)):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def write_shard(path, members):
    with tarfile.open(path, "w") as shard:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))
    return path


def check(source):
    result = feedctl("inspect", source, "--check", "--json")
    report = json.loads(result.stdout)
    assert report["unchecked"] == []
    assert result.returncode == bool(report["bad_samples"])
    return {(bad["id"], bad["field"]): bad["error"] for bad in report["bad_samples"]}


def test_inspect_describes_a_folder(folder):
    result = feedctl("inspect", folder)
    assert (result.returncode, result.stderr) == (0, "")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[:4] == ["format image folder", "samples 50", "fields", "image Image"]
    assert "label Int" in lines and "path Str, only if asked for" in lines
    assert "classes 5" in lines and "4 class4" in lines


def test_inspect_describes_shards_that_need_fields(tmp_path):
    members = {"a.jpg": b"", "a.txt": b"", "a.pkl": b"", "a.\x1b[2j": b""}
    shards = [write_shard(tmp_path / f"{name}.tar", members) for name in "ab"]
    report = json.loads(feedctl("inspect", *shards, "--json").stdout)
    assert (report["format"], report["samples"], report["classes"]) == ("WebDataset", 2, [])
    fields = {field["name"]: field for field in report["fields"]}
    assert [fields[name]["type"] for name in ("jpg", "txt", r"\x1b[2j")] == [
        "Image",
        "Str",
        "Bytes",
    ]
    assert fields["__key__"]["hidden"] and "pickle" in fields["pkl"]["unsupported"]
    text = feedctl("inspect", *shards).stdout
    assert "unsupported: it is a pickle" in text and text.replace("\n", "").isprintable()


def test_check_lists_every_bad_sample(tmp_path):
    sound = [encoded("JPEG", (20 + 9 * index, 300 - index)) for index in range(3)]
    contents = sound + [sound[2][:-200]] * 150 + [b""] + sound
    for index, content in enumerate(contents):
        (tmp_path / f"{index}.jpg").write_bytes(content)
    (manifest := tmp_path / "all.txt").write_text("".join(f"{i}.jpg\n" for i in range(157)))
    bad = check(manifest)
    assert list(bad) == [(index, "image") for index in range(3, 154)]
    assert f"{tmp_path}/3.jpg: line 4 of all.txt" in bad[3, "image"]
    text = feedctl("inspect", "--check", manifest)
    assert text.returncode == 1 and f"sample 3: {bad[3, 'image']}" in text.stdout


def test_check_passes_a_sound_dataset(folder):
    assert check(folder) == {}


def test_check_takes_each_field_and_lets_images_stand_in(tmp_path):
    members = {"a.jpg": encoded("JPEG"), "a.cls": b"1", "a.pkl": b""}
    members |= {"b.png": encoded("PNG"), "b.cls": b"one", "c.png": b"junk"}
    members |= {"d.jpg": encoded("JPEG"), "d.png": b"junk", "d.cls": b"2"}
    bad = check(write_shard(tmp_path / "a.tar", members))
    assert sorted(bad) == [(1, "cls"), (2, "cls"), (2, "jpg"), (3, "png")]


def test_check_takes_arrays_of_any_length_text_and_bytes(tmp_path):
    def saved(array):
        np.save(buffer := io.BytesIO(), array)
        return buffer.getvalue()

    members = {}
    for index in range(3):
        members |= {f"{index}.npy": saved(np.ones((index + 1, 2))), f"{index}.one.npy": saved(1.5)}
        members |= {f"{index}.txt": b"word " * 2000 * index, f"{index}.bin": b"\xff"}
    members["2.npy"] = members["2.npy"][:-1]
    assert list(check(write_shard(tmp_path / "a.tar", members))) == [(2, "npy")]


def test_check_decodes_listed_audio_to_its_end(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 8000 * 40)
    soundfile.write(tmp_path / "a.wav", noise[:100], 44100)
    soundfile.write(tmp_path / "b.flac", noise, 8000)
    (tmp_path / "c.flac").write_bytes((tmp_path / "b.flac").read_bytes()[:-9000])
    (manifest := tmp_path / "all.csv").write_text("a.wav,yes\nb.flac,no\nc.flac,no\n")
    assert list(check(manifest)) == [(2, "audio")]


def test_inspect_fails_on_what_is_no_dataset(tmp_path):
    result = feedctl("inspect", tmp_path / "gone")
    assert (result.returncode, result.stdout) == (1, "") and "does not exist" in result.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["inspect"],
        ["status", "x"],
        ["inspect", "x", "--output=y"],
        ["preview", "x", "--batch-size=-1"],
    ],
)
def test_usage_errors(arguments):
    assert feedctl(*arguments).returncode == 2


def test_runtime_dir_chooses_the_daemon(folder, tmp_path):
    result = feedctl("inspect", folder, "--runtime-dir", tmp_path)
    assert result.returncode == 1 and str(tmp_path) in result.stderr


def test_preview_shows_a_shuffled_batch_as_levels(folder, tmp_path):
    steps = [{"op": "ToTensor"}, {"op": "Normalize", "mean": [0.5], "std": [0.2]}]
    assert feedctl("preview", folder, cwd=tmp_path).stdout == "wrote 36 images to preview.png\n"
    options = ["--transform", json.dumps(steps), "--batch-size", 5]
    assert feedctl("preview", folder, *options, cwd=tmp_path).returncode == 0
    sheet = np.asarray(Image.open(tmp_path / "preview.png"))
    assert sheet.shape == (4 + 2 * 44, 4 + 3 * 52, 3)
    images, _ = next(iter(open_loader(folder, shuffle=True, seed=0)))
    for index, image in enumerate(images):
        top, left = 4 + index // 3 * 44, 4 + index % 3 * 52
        assert np.array_equal(sheet[top : top + 40, left : left + 48], image.transpose(1, 2, 0))


@pytest.mark.parametrize("convert", [[], [{"op": "ToTensor"}]])
def test_preview_shows_one_channel_as_gray(folder, tmp_path, convert):
    options = ["--transform", json.dumps([{"op": "Grayscale"}, *convert]), "--batch-size", 1]
    assert feedctl("preview", folder, *options, cwd=tmp_path).returncode == 0
    images, _ = next(iter(open_loader(folder, shuffle=True, seed=0)))
    gray = Image.fromarray(images[0].transpose(1, 2, 0)).convert("L").convert("RGB")
    assert np.array_equal(np.asarray(Image.open(tmp_path / "preview.png"))[4:-4, 4:-4], gray)


def test_preview_leaves_the_dataset_alone(folder, tmp_path):
    copy = shutil.copytree(folder / "class0", tmp_path / "images")
    (manifest := tmp_path / "list.txt").write_text("images/00.ppm\n")
    (tmp_path / "link").symlink_to(copy)
    before = {path: path.read_bytes() for path in copy.iterdir()}
    for source, output in [(copy, tmp_path / "link/new.png"), (manifest, copy / "00.ppm")]:
        result = feedctl("preview", source, "--output", output)
        assert result.returncode == 1 and "another --output" in result.stderr
    assert {path: path.read_bytes() for path in copy.iterdir()} == before


def test_preview_names_damaged_samples_and_goes_on(folder, tmp_path):
    copy = shutil.copytree(folder / "class0", tmp_path / "images")
    (copy / "03.ppm").write_bytes(b"junk")
    result = feedctl("preview", copy, cwd=tmp_path)
    assert result.stdout.startswith("wrote 10 images") and f"skipped {copy}/03.ppm" in result.stderr


def test_preview_needs_images(tmp_path):
    result = feedctl("preview", write_shard(tmp_path / "a.tar", {"a.txt": b"x"}), cwd=tmp_path)
    assert result.returncode == 1 and "no Image field" in result.stderr


@pytest.fixture
def slow_shard(tmp_path, start_daemon):
    """Gives a shard whose index another engine seems to be building for some seconds."""
    start_daemon("--cache-dir", tmp_path / "cache")
    shard = write_shard(tmp_path / "a.tar", {"a.png": encoded("PNG")})
    open_loader(shard).close()
    (lock_path,) = (tmp_path / "cache/indexes").glob("*.lock")

    def count_up(lock, seconds):
        for tick in range(int(seconds * 20)):
            os.pwrite(lock.fileno(), struct.pack("Q", 1000 * tick), 0)
            time.sleep(0.05)
        fcntl.flock(lock, fcntl.LOCK_UN)

    @contextmanager
    def building(seconds):
        lock_path.with_suffix("").unlink()
        with lock_path.open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            (thread := threading.Thread(target=count_up, args=(lock, seconds))).start()
            yield shard
            thread.join()

    return building


def test_python_logs_only_a_slow_open_and_not_too_often(slow_shard, caplog, monkeypatch):
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 60)
    with slow_shard(0.5) as shard:
        open_loader(shard)
    assert not caplog.records
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0.1)
    with slow_shard(1.2) as shard:
        open_loader(shard)
    (record,) = caplog.records
    assert record.name == "feedd" and record.message.startswith(f"indexing '{shard}': ")


def test_an_interrupt_while_logging_stops_the_open(slow_shard, monkeypatch):
    def interrupt(self, *progress):
        raise KeyboardInterrupt

    monkeypatch.setattr(_progress.Progress, "__call__", interrupt)
    with slow_shard(0.8) as shard, pytest.raises(KeyboardInterrupt):
        open_loader(shard)


def test_feedctl_shows_progress_on_stderr(slow_shard):
    with slow_shard(3.5) as shard:
        result = feedctl("inspect", shard, "--json")
    assert json.loads(result.stdout)["samples"] == 1
    assert 1 <= result.stderr.count("feedctl: indexing: ") <= 2
