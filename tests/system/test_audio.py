"""The Audio field, against soundfile and soxr."""

import io

import numpy as np
import pytest
import soundfile
import soxr
from members import npy, take

import feedd

CODECS = [
    ("WAV", "PCM_16"),
    ("WAV", "FLOAT"),
    ("FLAC", "PCM_24"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", "MPEG_LAYER_III"),
]


def encode(frames, rate, channels=1, codec=CODECS[0]):
    time = np.arange(frames)[:, None] / rate
    chirps = 0.5 * np.sin(2000 * time * (1 + np.arange(channels) + time))
    file = io.BytesIO()
    soundfile.write(file, chirps, rate, format=codec[0], subtype=codec[1])
    return file.getvalue()


def reference(file, rate):
    samples, stored_rate = soundfile.read(io.BytesIO(file), dtype="float32", always_2d=True)
    mono = samples.mean(axis=1)
    return mono if rate == stored_rate else soxr.resample(mono, stored_rate, rate)


@pytest.mark.threads
@pytest.mark.parametrize("codec", CODECS, ids="-".join)
def test_clips_are_mixed_resampled_cropped_and_padded(tmp_path, codec):
    shapes = [(20000, 16000, 1), (5000, 16000, 2), (70001, 48000, 2), (3001, 8000, 1)]
    files = [encode(*shape, codec) for shape in shapes]
    batch = take(tmp_path, feedd.Audio(sample_rate=16000, length=12000), files)
    assert batch.names == ("x", "x_length")
    assert (batch["x"].shape, batch["x"].dtype) == ((4, 12000), np.float32)
    for file, clip, length in zip(files, *batch, strict=True):
        wanted = reference(file, 16000)[:12000]
        assert length == len(wanted)
        np.testing.assert_allclose(clip[:length], wanted, atol=1e-4)
        assert not clip[length:].any()


def test_extreme_rates_and_no_frames(tmp_path):
    files = [encode(100, 1000), encode(50000, 768000, 6), encode(0, 44100), encode(1, 44100)]
    batch = take(tmp_path, feedd.Audio(sample_rate=96000, length=10000), files)
    for file, clip, length in zip(files, *batch, strict=True):
        np.testing.assert_allclose(clip[:length], reference(file, 96000), atol=1e-4)


@pytest.mark.parametrize("rate", [16000, 22050])
@pytest.mark.parametrize("codec", [CODECS[0], CODECS[2], CODECS[3]], ids="-".join)
def test_a_random_crop_is_a_window_that_the_seed_picks(tmp_path, codec, rate):
    file = encode(9000, 16000, 2, codec)
    windows = np.lib.stride_tricks.sliding_window_view(reference(file, rate), 200)
    field = feedd.Audio(sample_rate=rate, length=200, random_crop=True)

    def starts(seed):
        clips, _ = take(tmp_path, field, [file] * 6, seed=seed)
        distances = np.array([np.abs(windows - clip).max(axis=1) for clip in clips])
        assert distances.min(axis=1).max() < 1e-4
        return distances.argmin(axis=1).tolist()

    first = starts(1)
    assert len(set(first)) > 3
    assert first == starts(1) != starts(2)


def test_float_arrays_are_taken_at_the_fields_rate(tmp_path):
    values = [npy([0.5, -0.25]), npy(np.float32([1, 2, 3, 4]))]
    clips, lengths = take(tmp_path, feedd.Audio(sample_rate=8000, length=3), values)
    assert (clips.tolist(), lengths.tolist()) == ([[0.5, -0.25, 0], [1, 2, 3]], [2, 3])


@pytest.mark.parametrize(
    ("file", "named"),
    [
        (b"", "not WAV, FLAC, Ogg or MP3"),
        (encode(100, 8000)[:20], "header is damaged"),
        (encode(100, 10), "sample rate is 10 Hz"),
        (encode(30000, 8000, 1, CODECS[2])[:-3000], "cut short|damaged"),
    ],
    ids=["empty", "header", "rate", "cut"],
)
def test_damaged_audio(tmp_path, file, named):
    with pytest.raises(feedd.DataError, match=f"field 'x'.*({named})"):
        take(tmp_path, feedd.Audio(sample_rate=8000, length=40000), [file])


@pytest.mark.parametrize(
    ("rate", "length", "named"),
    [(0, 1, "sample_rate must be"), (8000, 0, "length must be"), (8000, 1, "array of int16")],
)
def test_bad_requests(tmp_path, rate, length, named):
    with pytest.raises(feedd.SpecError, match=named):
        take(tmp_path, feedd.Audio(sample_rate=rate, length=length), [npy(np.int16([1]))])
