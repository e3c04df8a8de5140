"""Array(dtype=) takes plain bytes for numbers, but never a file's header."""

import bz2
import gzip
import io
import lzma
import pickle

import numpy as np
import pytest
import soundfile
import torch
from image_files import picture, saved
from members import take

import feedd

NUMBERS = np.linspace(-1, 1, 4000, dtype=np.float32)


def made_by(write):
    write(file := io.BytesIO())
    return file.getvalue()


def sound(kind):
    return made_by(lambda file: soundfile.write(file, NUMBERS, 16000, format=kind))


HEADER = b'{"x":{"dtype":"F32","shape":[4000],"data_offsets":[0,16000]}}   '
FILES = {
    **{kind: sound(kind) for kind in ["WAV", "FLAC", "Ogg", "MP3", "AIFF", "AU", "CAF"]},
    "SPHERE": sound("NIST"),
    "npz": made_by(lambda file: np.savez(file, NUMBERS)),
    "torch.save": made_by(lambda file: torch.save(torch.ones(4), file)),
    "from torch.save": made_by(
        lambda file: torch.save(1, file, _use_new_zipfile_serialization=False)
    ),
    "pickle": pickle.dumps(NUMBERS),
    "safetensors": len(HEADER).to_bytes(8, "little") + HEADER + NUMBERS.tobytes(),
    "gzip": gzip.compress(NUMBERS.tobytes()),
    "bzip2": bz2.compress(NUMBERS.tobytes()),
    "xz": lzma.compress(NUMBERS.tobytes()),
    "flo": b"PIEH" + np.int32([50, 40]).tobytes() + NUMBERS.tobytes(),
    "JSON": b"[1, 2, 3, 4]",
}


@pytest.mark.parametrize("kind", FILES)
def test_a_file_is_named_and_refused(tmp_path, kind):
    with pytest.raises(feedd.SpecError, match=f"it is .*{kind}.*, and Array takes"):
        take(tmp_path, feedd.Array(dtype="int16"), [FILES[kind]], on_error="skip")


@pytest.mark.parametrize(
    ("extension", "dtype"),
    [
        ("json", "uint8"),
        ("meta.json", "uint8"),
        ("cls", "uint8"),
        ("txt", "int16"),
        ("wav", "int16"),
    ],
)
def test_a_members_name_rules_raw_numbers_out(tmp_path, extension, dtype):
    with pytest.raises(feedd.SpecError, match="and Array takes"):
        take(tmp_path, feedd.Array(dtype=dtype), [b"12"], extension)


@pytest.mark.parametrize("extension", ["txt", "img"])
def test_text_and_img_members_may_be_read_byte_by_byte(tmp_path, extension):
    (values,) = take(tmp_path, feedd.Array(dtype="uint8"), [b"[a note]"], extension)
    assert values.tobytes() == b"[a note]"


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "PPM"])
def test_a_cut_image_is_damage_and_not_numbers(tmp_path, kind):
    with pytest.raises(feedd.DataError):
        take(tmp_path, feedd.Array(dtype="uint8"), [saved(picture(), kind)[:900]])


def test_an_image_member_that_is_no_image_is_damage(tmp_path):
    with pytest.raises(feedd.DataError, match="HTML"):
        take(tmp_path, feedd.Array(dtype="uint8"), [b"<html>404</html>"], "depth.png")


def test_numbers_may_start_with_a_short_magic(tmp_path):
    starts = [b"BM", b"\xff\xd8", b"\xff\xd8\xff", b"\xff\xd8\xff\xe0", b"P5\n", b"II*\0", b"GIF8"]
    starts += [b"\x1f\x8b", b"PK", b"ID3", b"\xff\xfb\x90", b"\x80\2", b"[", b"{", b"RIFF", b"FORM"]
    random = np.random.default_rng(0)
    tails = [bytes(4000), b"\xff" * 4000, *(random.bytes(4000) for _ in range(4))]
    buffers = [(start + tail)[:4000] for start in starts for tail in tails]
    buffers.append(b"\xff\xfb\x94\0" * 1000)  # a constant that is also the header of an MP3 frame
    (values,) = take(tmp_path, feedd.Array(dtype="uint16"), buffers)
    assert [row.tobytes() for row in values] == buffers


@pytest.mark.parametrize("key", ["image", "record"])
def test_a_manifests_files_are_raw_unless_named_as_images(tmp_path, key):
    def first_batch(name):
        (tmp_path / name).write_bytes(np.arange(4, dtype="f4").tobytes())
        (path := tmp_path / f"{name}.csv").write_text(f"record\n{name}\n")
        fields = {"x": feedd.Array(key=key, dtype="float32")}
        with feedd.Loader(path, batch_size=1, fields=fields, output="numpy") as loader:
            return loader.peek()["x"].tolist()

    assert first_batch("a.bin") == first_batch("a.bin") == [[0, 1, 2, 3]]  # then from its index
    with pytest.raises(feedd.DataError, match="not a JPEG"):
        first_batch("a.jpg")
