"""The audio of the table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from wide.work import Files

SUBTYPES = {
    "wav": "PCM_16",
    "flac": "PCM_16",
    "ogg": "VORBIS",
    "opus": "OPUS",
    "mp3": "MPEG_LAYER_III",
}
DISTINCT_SECONDS = 60  # more files than make this much are copies, since encoding is slow


@dataclass(frozen=True)
class Sound:
    seconds: int
    rate: int
    channels: int
    count: int  # of files


def _voice(sound: Sound, seed: int) -> np.ndarray:
    """Harmonics of a gliding pitch, in syllables, over noise: it compresses much like speech."""
    random, times = np.random.default_rng(seed), np.arange(sound.seconds * sound.rate) / sound.rate
    knots = np.arange(0, sound.seconds + 1, 0.2)
    pitch, loudness = (np.interp(times, knots, random.random(len(knots))) for _ in range(2))
    phase = (np.cumsum(100 + 150 * pitch) / sound.rate % 1 * 2 * np.pi).astype(np.float32)
    voice = 0.2 * loudness**2 * sum(np.sin(number * phase) / number for number in range(1, 12))
    return voice[:, None] + 0.004 * random.standard_normal((len(times), sound.channels))


@dataclass(frozen=True)
class AudioFiles(Files):
    """Numbered files, and list.csv."""

    suffix: str
    sound: Sound

    def write(self, folder: Path, photos: list[Path]) -> None:
        sound = self.sound
        names = [f"{index:05}.{self.suffix}" for index in range(sound.count)]
        distinct = max(1, DISTINCT_SECONDS // sound.seconds)
        for index, name in enumerate(names):
            if index < distinct:
                self._encode(folder / name, _voice(sound, index))
            else:
                (folder / name).write_bytes((folder / names[index % distinct]).read_bytes())
        (folder / "list.csv").write_text("\n".join(["path", *names, ""]))

    def _encode(self, path: Path, frames: np.ndarray) -> None:
        """A second at a time, since a long write overflows the Vorbis encoder's stack."""
        sound, container = self.sound, "OGG" if self.suffix == "opus" else None
        form = {"subtype": SUBTYPES[self.suffix], "format": container}
        with soundfile.SoundFile(path, "w", sound.rate, sound.channels, **form) as file:
            for second in np.split(frames, sound.seconds):
                file.write(second)
