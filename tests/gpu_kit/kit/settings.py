"""What one run of the kit measures, and on what."""

from dataclasses import dataclass
from pathlib import Path

KIT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Sizes:
    files: int = 4096  # copies of the kit's photos, if no folder is given
    batch_size: int = 128
    side: int = 224
    # The most telling come first, since a step may run out of time.
    workers: tuple[int, ...] = (16, 1, 4, 8, 2)
    seconds: float = 2.0  # for each figure, at least
    model_width: int = 64  # ResNet-50's
    warms_model: bool = True


FULL = Sizes()
# A CPU trains slowly, and the simulator's trainer has room for only a small batch.
WITHOUT_GPU = Sizes(files=1024, batch_size=16, side=112)
QUICK = Sizes(
    files=16, batch_size=4, side=32, workers=(2, 1), seconds=0.05, model_width=4, warms_model=False
)


@dataclass(frozen=True)
class Settings:
    gpu: str  # "real", "simulated" or "none"
    sizes: Sizes
    images: Path

    @property
    def device(self) -> str:
        """For PyTorch, which cannot use the simulator."""
        return "cuda" if self.gpu == "real" else "cpu"
