"""Makes the GPU kit: a folder that tests and measures feedd on a host with no network."""

import argparse
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

HERE = Path(__file__).resolve().parent
TESTS = HERE.parent
LIMIT_BYTES = 30_000_000
PHOTOS = 32
SIZES = [(500, 375), (375, 500), (500, 333), (640, 480)]  # ImageNet's commonest


def draw_photo(path: Path, number: int) -> None:
    """Noise at every scale, which costs a JPEG decoder about as much as a photo does."""
    random, size = np.random.default_rng(number), SIZES[number % len(SIZES)]
    pixels = np.full((size[1], size[0], 3), 128.0)
    for grain, channels, strength in ((64, 3, 0.5), (16, 3, 0.25), (4, 1, 0.2), (1, 1, 0.12)):
        shape = (size[1] // grain, size[0] // grain, channels)
        noise = Image.fromarray(random.integers(0, 256, shape, np.uint8).squeeze())
        pixels += strength * (np.atleast_3d(noise.resize(size)) - 128.0)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)


def assemble(wheel: Path, tools: Path, kit: Path) -> None:
    shutil.rmtree(kit, ignore_errors=True)
    caches = shutil.ignore_patterns("__pycache__", ".*")
    shutil.copytree(TESTS / "gpu", kit / "tests" / "gpu", ignore=caches)
    shutil.copytree(HERE / "kit", kit / "kit", ignore=caches)
    shutil.copytree(tools, kit / "tools", ignore=shutil.ignore_patterns("*.txt"))
    shutil.copy(TESTS / "system" / "support" / "simulated_trainer.py", kit / "kit")
    shutil.copy(HERE / "run.py", kit)
    shutil.copy(wheel, kit)
    (kit / "photos").mkdir()
    for number in range(PHOTOS):
        draw_photo(kit / "photos" / f"{number:02}.jpg", number)
    size = sum(path.stat().st_size for path in kit.rglob("*"))
    if size >= LIMIT_BYTES:
        raise SystemExit(f"the kit has {size:,} bytes, and must stay under {LIMIT_BYTES:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("tools", type=Path, help="a folder of the wheels that pytest needs")
    parser.add_argument("kit", type=Path, help="the folder to make, or to replace")
    assemble(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
