"""The Audio field, against soundfile and soxr."""

import json

import numpy as np
import pyarrow as pa
import pytest
import soxr
from audio_files import encode, reference
from loading import load
from members import npy, take, write_tar
from mosaic import import_streaming

import feedd

CODECS = [
    ("WAV", "PCM_16"),
    ("WAV", "FLOAT"),
    ("FLAC", "PCM_24"),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
    ("MP3", "MPEG_LAYER_III"),
]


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


def test_arrays_with_no_rate_anywhere_are_at_the_fields_rate(tmp_path):
    values = [npy([0.5, -0.25]), npy(np.float32([1, 2, 3, 4]))]
    clips, lengths = take(tmp_path, feedd.Audio(sample_rate=8000, length=3), values)
    assert (clips.tolist(), lengths.tolist()) == ([[0.5, -0.25, 0], [1, 2, 3]], [2, 3])


@pytest.mark.parametrize(
    ("file", "named"),
    [
        (b"", "an empty file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer: it is not audio"),
        (encode(100, 8000)[:20], "header is damaged"),
        (encode(100, 10), "sample rate is 10 Hz"),
        (encode(30000, 8000, 1, CODECS[2])[:-3000], "cut short|damaged"),
    ],
    ids=["empty", "pointer", "header", "rate", "cut"],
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


WAVE = np.sin(np.arange(2000) ** 1.5 / 300, dtype=np.float32)
RATES = [8000, 16000, 44100]


def arrow(folder, **columns):
    table = pa.table(columns)
    with pa.ipc.new_stream(folder / "a.arrow", table.schema) as out:
        out.write_table(table)
    return folder / "a.arrow"


def in_mds(folder):
    columns = {"wave": "ndarray", "sample_rate": "int"}
    with import_streaming().MDSWriter(out=str(folder / "mds"), columns=columns) as writer:
        for rate in RATES:
            writer.write({"wave": WAVE, "sample_rate": rate})
    return folder / "mds", "wave"


def in_npy(folder):
    np.save(folder / "wave.npy", [WAVE.astype(np.float64)] * 3)
    np.save(folder / "sr.npy", np.float32(RATES))
    return folder / "*.npy", "wave"


def in_tar(member, encode_rate):
    members = {"wave.npy": [npy(WAVE)] * 3, member: [*map(encode_rate, RATES)]}
    return lambda folder: (write_tar(folder / "a.tar", **members), "wave.npy")


def in_arrow(key="wave", **columns):
    return lambda folder: (arrow(folder, **{key: [WAVE] * 3, **columns}), key)


STORES = {
    "arrow": in_arrow(sampling_rate=RATES, orig_sr=[48000] * 3, error_rate=[0.5] * 3),
    "own column": in_arrow(wave_sr=RATES, sr=[22050] * 3),
    "flattened": in_arrow("wave.array", **{"wave.sampling_rate": RATES}),
    "struct": in_arrow(
        wave=[{"path": None, "array": WAVE, "sampling_rate": r} for r in RATES], sr=[22050] * 3
    ),
    "mds": in_mds,
    "npy": in_npy,
    "tar text": in_tar("sampling_rate.txt", lambda rate: b"%d\n" % rate),
    "tar npy": in_tar("sr.npy", npy),
    "tar json": in_tar("json", lambda rate: json.dumps({"text": "", "sample_rate": rate}).encode()),
}


def clips_of(source, key="wave", loader=None, **options):
    field = feedd.Audio(**{"key": key, "sample_rate": 16000, "length": 5000, **options})
    with load(source, fields={"x": field}, **loader or {}) as batches:
        return [clip[:length] for batch in batches for clip, length in zip(*batch, strict=True)]


def assert_resampled(clips, rates):
    for clip, rate in zip(clips, rates, strict=True):
        wanted = WAVE if rate == 16000 else soxr.resample(WAVE, rate, 16000)
        np.testing.assert_allclose(clip, wanted, atol=1e-5)


@pytest.mark.parametrize("store", STORES)
def test_an_array_is_resampled_from_the_rate_beside_it(tmp_path, store):
    source, key = STORES[store](tmp_path)
    assert_resampled(clips_of(source, key), RATES)
    assert_resampled(clips_of(source, key, stored_rate=11025), [11025] * 3)
    crops = clips_of(source, key, length=700, random_crop=True)
    for crop, clip in zip(crops, clips_of(source, key), strict=True):
        assert (np.lib.stride_tricks.sliding_window_view(clip, 700) == crop).all(axis=1).any()


def test_a_cached_array_keeps_its_own_rate(tmp_path):
    source = arrow(tmp_path, wave=[WAVE] * 3, sr=RATES, other=RATES[::-1])
    cached = {"cache": "encoded"}
    with load(source, fields={"x": feedd.Array(key="wave")}, **cached) as without_rates:
        assert len([*without_rates]) == 1
        for _ in range(2):
            assert_resampled(clips_of(source, loader=cached), RATES)
            assert_resampled(clips_of(source, loader=cached, stored_rate="other"), RATES[::-1])


def test_metadata_need_not_state_a_rate_but_one_that_is_there_is_not_overlooked(tmp_path):
    notes = ["loud", '{"snr": NaN}', "9000"]
    assert_resampled(clips_of(arrow(tmp_path, wave=[WAVE] * 3, meta=notes)), [16000] * 3)
    for member, text in ("json", b'{"audio": {"sr": 8000}}'), ("sr.pyd", b"\x80\x04M@\x1f."):
        path = write_tar(tmp_path / f"{member}.tar", wave=[npy(WAVE)], **{member: [text]})
        with pytest.raises(feedd.DataError, match=f"its rate in '{member}': .* set stored_rate="):
            clips_of(path)


def test_a_file_goes_by_its_header(tmp_path):
    file = encode(1000, 8000)
    (clip,) = clips_of(arrow(tmp_path, wave=[file], sr=[16000]))
    np.testing.assert_allclose(clip, reference(file, 16000), atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "options", "error", "named"),
    [
        ({"orig_sr": [8000]}, {}, feedd.SpecError, "'orig_sr' may or may not be .* stored_rate="),
        ({"sr": [8000], "fs": [9000]}, {}, feedd.SpecError, "different rates: set stored_rate="),
        ({"sr": [8000]}, {"stored_rate": "hz"}, feedd.SpecError, "the name of a column"),
        ({"sr": [8000]}, {"stored_rate": 8}, feedd.SpecError, "stored_rate must be from"),
        ({"sr": [[8000, 8000]]}, {}, feedd.SpecError, "'sr': it is not one number"),
        ({"sr": [44.1]}, {}, feedd.DataError, "its rate in 'sr' is 44.1"),
        ({"sr": ["16 kHz"]}, {}, feedd.DataError, "'sr': it is neither a number nor JSON"),
        ({"sr": pa.nulls(1, pa.int32())}, {}, feedd.DataError, "'sr': it is null"),
        ({"wave": [{"array": WAVE, "sampling_rate": 0}]}, {}, feedd.DataError, "out of range"),
    ],
)
def test_a_rate_in_doubt_is_an_error(tmp_path, columns, options, error, named):
    with pytest.raises(error, match=named):
        clips_of(arrow(tmp_path, **{"wave": [WAVE], **columns}), **options)
