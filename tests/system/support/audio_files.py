"""Audio files, the tags that are put around them, and what soundfile reads from them."""

import io
import struct

import numpy as np
import soundfile
import soxr


def encode(frames, rate, channels=1, codec=("WAV", "PCM_16"), **options):
    time = np.arange(frames)[:, None] / rate
    chirps = 0.5 * np.sin(2000 * time * (1 + np.arange(channels) + time))
    file = io.BytesIO()
    soundfile.write(file, chirps, rate, format=codec[0], subtype=codec[1], **options)
    return file.getvalue()


def reference(file, rate=None):
    with soundfile.SoundFile(io.BytesIO(file)) as sound:
        mono = sound.read(sound.frames, dtype="float32", always_2d=True).mean(axis=1)
        return soxr.resample(mono, sound.samplerate, rate) if rate else mono


def id3v2(body, footer=False):
    frame = b"PRIV" + synchsafe(len(body)) + bytes(2) + body
    rest = bytes([4, 0, 0x10 * footer]) + synchsafe(len(frame))
    return b"ID3" + rest + frame + (b"3DI" + rest) * footer


def synchsafe(number):
    return bytes(number >> shift & 0x7F for shift in (21, 14, 7, 0))


def ape(body, header=True):
    item = struct.pack("<II", len(body), 2) + b"Cover\0" + body

    def edge(flags):
        return b"APETAGEX" + struct.pack("<IIII8x", 2000, len(item) + 32, 1, flags | header << 31)

    return edge(1 << 29) * header + item + edge(0)


ID3V1 = b"TAG" + b"a title".ljust(124, b"\0") + b"\xff"


def mp3_frames(file):
    """The frames of an MP3 at 16 kHz. The first holds the Xing header."""
    kbits = [0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160]
    frames = []
    while file:
        size = kbits[file[2] >> 4] * 9 // 2 + (file[2] >> 1 & 1)
        frames.append(file[:size])
        file = file[size:]
    return frames


def riff(*chunks):
    body = b"".join(
        name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2) for name, data in chunks
    )
    return b"RIFF" + struct.pack("<I", len(body) + 4) + b"WAVE" + body
