"""Work on audio files: whole clips, random crops of long files, and resampling."""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
import torch

import feedd
from wide.audio_files import AudioFiles
from wide.work import Fetch, Way, Work


@dataclass(frozen=True, kw_only=True)
class Listening(Work):
    files: AudioFiles
    batch_size: int
    seconds: int  # of a clip
    rate: int  # of a clip
    is_random: bool = False  # whether a clip starts anywhere in its file
    formats = ("manifest",)
    tolerance = 1e-4  # releases of a lossy codec round differently

    @property
    def about(self) -> str:
        sound = self.files.sound
        return f"{sound.seconds} s, {sound.rate / 1000:g} kHz{' stereo' * (sound.channels > 1)}"

    def without_draws(self) -> Work | None:
        return replace(self, is_random=False) if self.is_random else None

    def loader_options(self, folder: Path) -> dict[str, Any]:
        length = self.seconds * self.rate
        audio = feedd.Audio(sample_rate=self.rate, length=length, random_crop=self.is_random)
        return {"source": feedd.Manifest(folder / "list.csv"), "fields": {"audio": audio}}

    def _read(self, path: str, clip: np.ndarray) -> None:
        with soundfile.SoundFile(path) as file:
            frames, rate = self.seconds * file.samplerate, file.samplerate
            if self.is_random:
                file.seek(random.randint(0, file.frames - frames))
            if file.channels == 1 and rate == self.rate:
                file.read(out=clip)
                return
            sound = file.read(frames, "float32")
        if sound.ndim == 2:
            sound = (sound[:, 0] + sound[:, 1]) * 0.5  # many times as fast as mean(axis=1)
        clip[:] = sound if rate == self.rate else soxr.resample(sound, rate, self.rate)

    def _by_soundfile(self, folder: Path) -> Fetch:
        paths = sorted(map(str, folder.glob(f"*.{self.files.suffix}")))

        def fetch(rows: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
            clips = np.empty((len(rows), self.seconds * self.rate), np.float32)
            for index, clip in zip(rows, clips, strict=True):
                self._read(paths[index], clip)
            return torch.from_numpy(clips), torch.full([len(rows)], clips.shape[1])

        return fetch

    def plain_ways(self) -> dict[str, Way]:
        resamples = self.rate != self.files.sound.rate
        name = f"soundfile{' with a seek' * self.is_random}{', soxr' * resamples}"
        return {name: self._by_soundfile}
