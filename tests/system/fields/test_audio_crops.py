"""Random crops by seek table are exactly those of a whole decode, and read little of the file."""

import functools
import io
import random
import re

import numpy as np
import pytest
import soundfile
from audio_files import ID3V1, id3v2, mp3_frames, reference
from members import take, write_tar

import feedd

FLAC, MP3, VORBIS = ("FLAC", "PCM_16"), ("MP3", "MPEG_LAYER_III"), ("OGG", "VORBIS")
OPUS = ("OGG", "OPUS")
RATE = 16000
FRAMES = 120_000
CROPS = 60


@functools.cache
def recording(codec, rate=RATE, channels=1, frames=FRAMES, seed=0, **options):
    """Bursts of noise, a tone and silence, so that blocks and packets vary in size."""
    generator = np.random.default_rng(seed)
    loudness = generator.choice([0, 0.01, 0.3], frames // 1500 + 1).repeat(1500)[:frames, None]
    tone = np.sin(np.arange(frames) / 7)[:, None]
    sound = loudness * (tone + generator.uniform(-1, 1, (frames, channels)))
    file = io.BytesIO()
    soundfile.write(file, sound, rate, format=codec[0], subtype=codec[1], **options)
    return file.getvalue()


def as_floats(frames, rate):
    """In a container that gets no seek table, so that it can be the reference for one."""
    soundfile.write(file := io.BytesIO(), frames, rate, format="CAF", subtype="FLOAT")
    return file.getvalue()


def decoded_whole(folder, file, rate):
    """An uncompressed file of the same length, from which the same seed picks the same crops."""
    (clip,), (length,) = take(folder, feedd.Audio(sample_rate=rate, length=4 * FRAMES), [file])
    return as_floats(clip[:length], rate)


def shard(folder, file):
    return write_tar(folder / f"{len(list(folder.iterdir()))}.tar", x=[file])


def crops(path, rate=RATE, length=1000, count=CROPS, **options):
    """The crops of the shard's only file, and the share of the file that each one read."""
    fields = {"x": feedd.Audio(sample_rate=rate, length=length, random_crop=True)}
    settings = {"sampler": [0] * count, "output": "numpy", **options}
    with feedd.Loader(path, batch_size=count, fields=fields, **settings) as loader:
        ((clips, _),) = loader
        stats = loader.stats()
        return clips.copy(), stats["bytes_read"] / stats["samples_prepared"] / path.stat().st_size


def assert_same_bits(found, wanted):
    np.testing.assert_array_equal(found.view(np.uint32), wanted.view(np.uint32))


def without_xing(first=1):
    return b"".join(mp3_frames(recording(MP3))[first:])


FILES = {
    "wav": lambda: (recording(("WAV", "PCM_16")), RATE),
    "wav 8 bits, tagged": lambda: (id3v2(b"a") + recording(("WAV", "PCM_U8"), RATE, 3), RATE),
    "wav big-endian": lambda: (recording(("WAV", "FLOAT"), endian="BIG"), RATE),
    "aiff 24 bits": lambda: (recording(("AIFF", "PCM_24"), 44100, 2), 44100),
    "rf64 doubles": lambda: (recording(("RF64", "DOUBLE")), RATE),
    "flac": lambda: (recording(FLAC), RATE),
    "flac 24 bits, tagged": lambda: (
        id3v2(b"a") + recording(("FLAC", "PCM_24"), 44100, 2) + ID3V1,
        44100,
    ),
    "vorbis": lambda: (recording(VORBIS, frames=3 * FRAMES, compression_level=0), RATE),
    "vorbis stereo": lambda: (recording(VORBIS, 44100, 2, 3 * FRAMES, compression_level=0), 44100),
    "opus": lambda: (recording(OPUS, frames=3 * FRAMES, compression_level=0.5), RATE),
    "mpeg-1, tagged": lambda: (id3v2(b"a") + recording(MP3, 44100, 2, 2 * FRAMES) + ID3V1, 44100),
    "mpeg-1 at 32 kbit/s": lambda: (
        recording(MP3, 48000, 2, 3 * FRAMES, bitrate_mode="CONSTANT", compression_level=0.99),
        48000,
    ),
    "mpeg-2": lambda: (recording(MP3), RATE),
    "mpeg-2 without Xing": lambda: (without_xing(), RATE),
    "mpeg-2.5": lambda: (recording(MP3, 8000, 2), 8000),
}


@pytest.mark.threads
@pytest.mark.parametrize("name", FILES)
def test_crops_equal_a_whole_decode_and_later_ones_read_a_part(tmp_path, name):
    file, stored_rate = FILES[name]()
    path, whole = shard(tmp_path, file), shard(tmp_path, decoded_whole(tmp_path, file, stored_rate))
    for seed, (rate, length, count) in enumerate(
        [(stored_rate, 1000, CROPS), (stored_rate, 3000, 5 * CROPS), (22050, 1000, CROPS // 3)]
    ):
        found, share = crops(path, rate, length, count, seed=seed)
        assert_same_bits(found, crops(whole, rate, length, count, seed=seed)[0])
        assert seed == 0 or share < 0.3


UNUSUAL = {
    "opus for speech": lambda: recording(OPUS, frames=30_000, compression_level=0.98),
    "chained vorbis": lambda: recording(VORBIS) * 2,
    "joined mp3": lambda: recording(MP3) + recording(MP3, channels=2),
    "mp3 that turns to stereo": lambda: (
        without_xing() + b"".join(mp3_frames(recording(MP3, channels=2))[1:])
    ),
    **{f"mp3 cut at frame {n}": functools.partial(without_xing, n) for n in (20, 21, 22)},
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_crops_of_unusual_files_equal_a_whole_decode(tmp_path, name):
    file = UNUSUAL[name]()
    whole = shard(tmp_path, decoded_whole(tmp_path, file, RATE))
    assert_same_bits(crops(shard(tmp_path, file), count=12)[0], crops(whole, count=12)[0])


def flipped(file, offsets):
    damaged = bytearray(file)
    for offset in offsets:
        damaged[offset] ^= 0x55
    return bytes(damaged)


def crop_or_error(path, seed):
    try:
        return crops(path, count=1, seed=seed)[0]
    except feedd.DataError:
        return None


@pytest.mark.parametrize("harm", ["flipped", "missing"])
def test_a_lost_ogg_page_moves_later_crops_as_it_does_in_a_whole_decode(tmp_path, harm):
    file = recording(VORBIS)
    start, end = [match.start() for match in re.finditer(b"OggS", file)][3:5]
    file = flipped(file, [end - 9]) if harm == "flipped" else file[:start] + file[end:]
    frames = reference(file)
    whole = shard(tmp_path, as_floats(np.pad(frames, (0, FRAMES - len(frames))), RATE))
    path = shard(tmp_path, file)
    found = {seed: crop for seed in range(12) if (crop := crop_or_error(path, seed)) is not None}
    assert len(found) > 6
    for seed, crop in found.items():
        np.testing.assert_allclose(crop, crop_or_error(whole, seed), atol=1e-5)


def test_a_crop_of_damaged_flac_is_right_or_raises(tmp_path):
    file = recording(FLAC)
    damage = range(len(file) // 3, 2 * len(file) // 3, 500)
    intact, damaged = shard(tmp_path, file), shard(tmp_path, flipped(file, damage))
    found = {seed: crop for seed in range(16) if (crop := crop_or_error(damaged, seed)) is not None}
    assert 0 < len(found) < 16
    for seed, crop in found.items():
        assert_same_bits(crop, crop_or_error(intact, seed))


def test_crops_of_damaged_mp3_differ_from_a_whole_decode_only_in_rounding(tmp_path):
    draw, frames = random.Random(0), mp3_frames(recording(MP3))
    for number in draw.sample(range(1, len(frames)), 10):
        frames[number] = flipped(frames[number], [draw.randrange(5, len(frames[number]))])
    file = b"".join(frames)
    wanted = crops(shard(tmp_path, decoded_whole(tmp_path, file, RATE)))[0]
    np.testing.assert_allclose(crops(shard(tmp_path, file))[0], wanted, atol=1e-5)


def test_a_change_that_leaves_no_trace_in_the_file_system_is_found(tmp_path):
    """Writes through a mapping move a file's times only when a page first becomes dirty."""
    files = [recording(MP3, seed=seed) for seed in (0, 1)]
    size = max(map(len, files))
    (tmp_path / "a.mp3").write_bytes(bytes(size))
    (path := tmp_path / "list.csv").write_text("x\na.mp3\n")
    mapping = np.memmap(tmp_path / "a.mp3", mode="r+")
    for file in files:
        mapping[:] = np.frombuffer(file.ljust(size, b"\0"), np.uint8)
        assert_same_bits(crops(path)[0], crops(shard(tmp_path, file))[0])


def test_the_memory_cache_keeps_whole_files(tmp_path):
    path = shard(tmp_path, recording(FLAC))
    for seed in range(2):
        wanted = crops(path, seed=seed)[0]
        assert_same_bits(crops(path, seed=seed, cache="encoded")[0], wanted)
