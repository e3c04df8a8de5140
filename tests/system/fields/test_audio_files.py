"""Audio of every format, whole, tagged, of unknown length and cut, against soundfile."""

import contextlib
import random
import re
import struct

import numpy as np
import pytest
import soundfile
from audio_files import ID3V1, ape, encode, id3v2, mp3_frames, reference, riff
from members import take, write_tar

import feedd

RATE = 16000
FRAMES = 9000
NOISE = random.Random(0).randbytes(3000)
FIXED_RATES = {"VOC": 8000, "WVE": 8000, "XI": 44100}
STATE_NO_LENGTH = {"IRCAM", "PAF", "PVF", "XI"}  # libsndfile leaves an XI's at 0
MP3, FLAC = ("MP3", "MPEG_LAYER_III"), ("FLAC", "PCM_16")
OGGS = [("OGG", "VORBIS"), ("OGG", "OPUS")]
# RAW has no header, and SD2 keeps its header in a second file.
FORMATS = sorted(soundfile.available_formats().keys() - {"RAW", "SD2"})


def files_of(kind):
    """One in each subtype, byte order and channel count that soundfile can write and read."""
    files = {}
    for subtype in soundfile.available_subtypes(kind):
        for channels, endian in (1, "FILE"), (2, "FILE"), (1, "BIG"), (1, "LITTLE"):
            with contextlib.suppress(ValueError, soundfile.LibsndfileError):
                file = encode(FRAMES, rate_of(kind), channels, (kind, subtype), endian=endian)
                if len(reference(file)) >= FRAMES:
                    files.setdefault(file, (subtype, channels, endian))
    assert files
    return files


def rate_of(kind):
    return FIXED_RATES.get(kind, RATE)


def outcomes(folder, files, rate=RATE, length=4 * FRAMES, **options):
    """The clip of each file, or None if it is skipped as damaged."""
    substitutes = [encode(9, rate)] * len(files)
    path = write_tar(folder / f"{len(list(folder.iterdir()))}.tar", x=[*files, *substitutes])
    fields = {"x": feedd.Audio(sample_rate=rate, length=length, **options)}
    settings = {"output": "numpy", "on_error": "skip", "max_errors": 10**6}
    with feedd.Loader(path, batch_size=len(files), fields=fields, **settings) as loader:
        batch = next(iter(loader))
    rows = enumerate(zip(batch.ids, *batch, strict=True))
    return [clip[:length] if row == id_ else None for row, (id_, clip, length) in rows]


def assert_clips(clips, wanted, names=None):
    for name, clip, frames in zip(names or range(len(clips)), clips, wanted, strict=True):
        assert clip is not None, name
        np.testing.assert_allclose(clip, frames, atol=1e-5, err_msg=str(name))


def assert_damaged(folder, files, rate=RATE):
    """Even if the crop is the first frame alone."""
    clips = outcomes(folder, files, rate, length=1)
    assert [len(file) for file, clip in zip(files, clips, strict=True) if clip is not None] == []


@pytest.mark.parametrize("kind", FORMATS)
def test_every_subtype_gives_soundfiles_frames_in_any_crop(tmp_path, kind):
    files = files_of(kind)
    wanted = [reference(file) for file in files]
    assert_clips(outcomes(tmp_path, files, rate_of(kind)), wanted, files.values())
    crops = outcomes(tmp_path, files, rate_of(kind), length=50, random_crop=True)
    for name, crop, frames in zip(files.values(), crops, wanted, strict=True):
        windows = np.lib.stride_tricks.sliding_window_view(frames, 50)
        assert np.abs(windows - crop).max(axis=1).min() < 1e-5, name


BEFORE = [id3v2(NOISE), id3v2(b"a", footer=True) + id3v2(b"b"), ape(NOISE)]
PADDING_BEFORE = [bytes(1), bytes(5000), id3v2(b"a") + bytes(300)]
AFTER = [ID3V1, ape(NOISE), ape(b"a", header=False) + ID3V1, id3v2(NOISE), id3v2(b"a", footer=True)]
PADDING_AFTER = [bytes(1), bytes(5000), ID3V1 + bytes(700), NOISE, b"\xff" * 2000]


@pytest.mark.parametrize("kind", FORMATS)
def test_tags_and_padding_are_not_audio(tmp_path, kind):
    # Padding cannot be told from a header that starts with zeros, or from samples with no count.
    before = BEFORE + PADDING_BEFORE * (kind not in {"HTK", "IRCAM", "MAT4"})
    after = AFTER + PADDING_AFTER * (kind not in {*STATE_NO_LENGTH, "HTK", "VOC"})
    files = {name: file for file, name in files_of(kind).items() if name[1:] == (1, "FILE")}
    cases = {
        (*name, head[:4], len(head), tail[:4], len(tail)): (head + file + tail, file)
        for name, file in files.items()
        for head, tail in [(b, b"") for b in before] + [(b"", a) for a in after]
    }
    wanted = {file: reference(file) for file in files.values()}
    clips = outcomes(tmp_path, [tagged for tagged, _ in cases.values()], rate_of(kind), 2 * FRAMES)
    assert_clips(clips, [wanted[file] for _, file in cases.values()], cases)


@pytest.mark.parametrize("kind", sorted({*FORMATS} - STATE_NO_LENGTH))
def test_a_cut_file_is_damaged_whatever_the_crop(tmp_path, kind):
    draw, cut = random.Random(1), []
    for file in files_of(kind):
        sizes = [draw.randrange(64), draw.randrange(len(file) - 4), len(file) // 2, len(file) - 4]
        cut += [file[:size] for size in sizes] + [file[: len(file) // 3] + ID3V1]
    assert_damaged(tmp_path, cut, rate_of(kind))


@pytest.mark.parametrize(
    ("codec", "sync"),
    [(FLAC, b"\xff\xf8"), (MP3, b"\xff\xf3"), *((ogg, b"OggS") for ogg in OGGS)],
    ids=str,
)
def test_a_cut_between_frames_and_a_zeroed_tail_are_damage(tmp_path, codec, sync):
    file = encode(4 * FRAMES, RATE, codec=codec)
    sizes = [match.start() for match in re.finditer(sync, file)]
    assert len(sizes) >= 3
    assert_damaged(tmp_path, [file[:size] for size in sizes])
    zeroed = [file[:size].ljust(len(file), b"\0") for size in [*sizes, len(file) - 600]]
    assert_damaged(tmp_path, zeroed)


def with_size(file, offset, layout, size):
    return file[:offset] + struct.pack(layout, size) + file[offset + struct.calcsize(layout) :]


def without_length(flac):
    return flac[:21] + bytes([flac[21] & 0xF0]) + bytes(20) + flac[42:]


@pytest.mark.parametrize(
    ("kind", "marker", "skip", "layout", "sizes"),
    [
        ("WAV", b"data", 4, "<I", [0, 2**32 - 1, 2**31 - 1, 2**31, 0x7FFFF000]),
        ("RF64", b"ds64", 16, "<Q", [0, 2**64 - 1]),
        ("W64", b"data", 16, "<Q", [0, 24, 2**63 - 1]),
        ("AIFF", b"SSND", 4, ">I", [0, 8, 2**32 - 1, 0x7F000008]),
        ("AU", b".snd", 8, ">I", [0, 2**32 - 1]),
        ("CAF", b"data", 4, ">q", [4, -1]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_samples_of_unknown_length_run_to_the_end(tmp_path, kind, marker, skip, layout, sizes):
    file = encode(FRAMES, RATE, 2, (kind, "PCM_16"))
    piped = [with_size(file, file.index(marker) + skip, layout, size) for size in sizes]
    if kind in ("WAV", "AIFF"):
        piped += [with_size(each, 4, layout, size) for each, size in zip(piped, sizes, strict=True)]
    piped += [each + ID3V1 for each in piped]
    assert_clips(outcomes(tmp_path, piped), [reference(file)] * len(piped))


def test_a_repeated_header_is_not_passed_off_as_samples(tmp_path):
    header = encode(0, RATE, codec=("CAF", "PCM_16"))
    with pytest.raises(feedd.DataError, match="its header is repeated"):
        take(tmp_path, feedd.Audio(sample_rate=RATE, length=1), [header * 2 + NOISE + header])


def test_chunks_around_the_samples_are_not_audio(tmp_path):
    form = (b"fmt ", struct.pack("<HHIIHH", 1, 1, RATE, 2 * RATE, 2, 16))
    note = (b"note", b"no data")
    files = [riff(form, (b"data", b""), note), riff(form, note, (b"data", NOISE), note)]
    lookalike = b"loud" + bytes(4) + NOISE
    files.append(riff(form, (b"data", b"")) + lookalike)
    wanted = [np.frombuffer(samples, "<i2") / 32768 for samples in (b"", NOISE, lookalike)]
    assert_clips(outcomes(tmp_path, files), wanted)


def test_flac_of_unknown_length(tmp_path):
    # Headers code the last blocks' sizes in four ways, and a position past 127 in two bytes.
    lengths = [1, 192, 4096, 4096 + 200, 4096 + 1152, FRAMES, 130 * 4096 + 7]
    files = [encode(length, RATE, codec=FLAC) for length in lengths]
    for tail in b"", ID3V1, bytes(999):
        clips = outcomes(tmp_path, [without_length(f) + tail for f in files], length=max(lengths))
        assert_clips(clips, [reference(file) for file in files])
    crops = [
        outcomes(tmp_path, [file] * 4, length=99, random_crop=True)
        for file in (files[-1], without_length(files[-1]))
    ]
    assert_clips(*crops)
    assert_damaged(tmp_path, [without_length(file)[:-5] for file in files])


def test_chained_ogg_gives_every_link(tmp_path):
    links = [encode(3000 + 700 * n, RATE, 1 + n // 2, OGGS[n % 2]) for n in range(4)]
    chains = [b"".join(links), links[0] * 2, (ID3V1 + bytes(9)).join(links)]
    whole = np.concatenate([reference(link) for link in links])
    assert_clips(outcomes(tmp_path, chains), [whole, np.tile(reference(links[0]), 2), whole])
    assert_damaged(tmp_path, [chains[0][:-10], links[0][:-10] + links[1]])


@pytest.mark.parametrize("codec", [MP3, OGGS[0]], ids=str)
def test_a_change_of_rate_is_refused_by_name(tmp_path, codec):
    file = encode(FRAMES, 16000, codec=codec) + encode(FRAMES, 24000, codec=codec)
    with pytest.raises(feedd.DataError, match="sample rate changes from 16000 to 24000"):
        take(tmp_path, feedd.Audio(sample_rate=RATE, length=1), [file])


def mp3_without_header(mode):
    """The file, and the frames that soundfile reads from it with the header."""
    file = encode(FRAMES, RATE, codec=MP3, bitrate_mode=mode, compression_level=0.3)
    return mp3_frames(file)[1:], reference(file)


@pytest.mark.parametrize("mode", ["CONSTANT", "VARIABLE"])
def test_mp3_that_states_no_length(tmp_path, mode):
    frames, wanted = mp3_without_header(mode)
    file = b"".join(frames)
    form = struct.pack("<HHIIHHHHIHHH", 0x55, 1, RATE, 4000, 1, 0, 12, 1, 2, 144, 1, 0)
    in_wav = riff((b"fmt ", form), (b"note", NOISE), (b"data", file))
    files = [file, in_wav, *(file + tail for tail in AFTER + PADDING_AFTER)]
    files += [head + file for head in [*BEFORE, *PADDING_BEFORE, NOISE, id3v2(b"") + NOISE[:99]]]
    clips = outcomes(tmp_path, files)
    assert_clips(clips, [clips[0]] * len(files))
    assert len(clips[0]) == 576 * len(frames)
    delay = 1105  # which only the header could have stated
    assert_clips([clips[0][delay : delay + FRAMES]], [wanted])

    crops = outcomes(tmp_path, [file] * 50, length=len(clips[0]) - 3, random_crop=True)
    assert {len(crop) for crop in crops} == {len(clips[0]) - 3}
    hole = b"".join(frames[:8]) + bytes(4096) + b"".join(frames[8:])
    assert_damaged(tmp_path, [file[:-1], file[:-1] + ID3V1, file + b"\xff", in_wav[:-99], hole])


def test_mp3_files_joined_end_to_end_give_all_their_frames(tmp_path):
    first, second = encode(FRAMES, RATE, codec=MP3), encode(FRAMES, RATE, 2, MP3)
    files = [first + first, first + ID3V1 + id3v2(NOISE) + second]
    for clip in outcomes(tmp_path, files):
        assert 2 * FRAMES <= len(clip) <= 2 * FRAMES + 6 * 576
        assert_clips([clip[:FRAMES]], [reference(first)])


def test_bytes_that_are_not_audio_are_refused(tmp_path):
    quiet = np.random.default_rng(0).integers(-20, 20, (40, 4000), "<i2")
    quiet[:, 0] = -1  # which is MPEG's sync word
    assert_damaged(tmp_path, [NOISE, bytes(999), id3v2(NOISE), *(row.tobytes() for row in quiet)])


def test_sphere_compressed_by_shorten_is_refused_by_name(tmp_path):
    file = encode(99, RATE, codec=("NIST", "PCM_16"))
    file = file.replace(b"-s3 pcm", b"-s26 pcm,embedded-shorten-v2.00")
    with pytest.raises(feedd.DataError, match="compressed by shorten"):
        take(tmp_path, feedd.Audio(sample_rate=RATE, length=1), [file])


@pytest.mark.parametrize("extra", [1, 36, 44])
def test_a_wav_whose_size_counts_its_header_is_whole(tmp_path, extra):
    file = encode(FRAMES, RATE)
    overstated = file[:40] + struct.pack("<I", 2 * FRAMES + extra) + file[44:]
    whole, *cut = outcomes(tmp_path, [overstated, overstated[:-2], file[:-extra], file[:-8]])
    assert_clips([whole], [reference(file)])
    assert cut == [None] * 3
